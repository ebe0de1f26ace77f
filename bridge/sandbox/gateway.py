"""The way out of a sandbox that has no network: to some ports of this machine, and through a proxy to some hosts.

It runs outside, as `gateway.py PORTS HOSTS COMMAND...`, where the command enters the sandbox and starts `OPENER`
there. That one listens on the sandbox's loopback, hands its sockets out to us, and becomes the confined command. So
nothing of ours stays inside. This file imports only the standard library, since it is run without the rest.
"""

import base64
import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass

CONNECT_SECONDS = 30
CHUNK_BYTES = 64 * 1024
# More than one message can carry anyway.
MOST_SOCKETS = 256
_CHANNEL = "AGENTBRIDGE_GATEWAY"
# Port 0 stands for the proxy.
OPENER = f"""
import contextlib, os, signal, socket, sys
channel, *ports = map(int, os.environ.pop("{_CHANNEL}").split())
servers = [socket.create_server(("127.0.0.1", port)) for port in ports]
for port in filter(None, ports):
    with contextlib.suppress(OSError):
        servers.append(socket.create_server(("::1", port), family=socket.AF_INET6))
if 0 in ports:
    port = servers[ports.index(0)].getsockname()[1]
    for name in "http_proxy https_proxy HTTP_PROXY HTTPS_PROXY YARN_HTTP_PROXY YARN_HTTPS_PROXY".split():
        os.environ[name] = "http://127.0.0.1:%d" % port
    java = [f"-D{{kind}}.proxyHost=127.0.0.1 -D{{kind}}.proxyPort={{port}}" for kind in ("http", "https")]
    os.environ["JAVA_TOOL_OPTIONS"] = " ".join([os.environ.get("JAVA_TOOL_OPTIONS", ""), *java])
    os.environ["NODE_USE_ENV_PROXY"] = "1"
with socket.socket(fileno=channel) as outside:
    socket.send_fds(outside, [b"."], [server.fileno() for server in servers])
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv(sys.argv[1], sys.argv[1:])
"""


class Proxy:
    """For HTTP and HTTPS. A host with no port stands for all its ports, and `*` for any part of a name."""

    def __init__(self, hosts: list[str]) -> None:
        self.hosts = hosts
        self.refused: dict[str, None] = {}
        self.unreachable: dict[str, OSError] = {}

    def allows(self, name: str, port: int) -> bool:
        return any(fnmatchcase(spelled, host) for host in self.hosts for spelled in (name, f"{name}:{port}"))

    def serve(self, client: socket.socket) -> None:
        with client.makefile("rb", buffering=0) as stream:  # Unbuffered, so that the body stays in the socket.
            method, target, version = stream.readline(CHUNK_BYTES).decode("latin-1").split()
            lines = iter(lambda: stream.readline(CHUNK_BYTES).decode("latin-1").rstrip(), "")
            headers = [line for line in lines if not line.lower().startswith(("proxy-", "connection:"))]
        is_tunnel = method == "CONNECT"
        url = urlsplit(f"https://{target}" if is_tunnel else target)
        name, port = url.hostname or "", url.port or (443 if is_tunnel else 80)
        if not self.allows(name, port):
            self.refused[name if port in (80, 443) else f"{name}:{port}"] = None
            client.sendall(b"HTTP/1.1 403 Not a package registry\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            return
        # One request for each connection: a second might be for another host.
        headers += [] if is_tunnel else ["Connection: close"]
        if theirs := persons_proxy(url):
            name, port, headers = theirs.hostname or "", theirs.port or 80, [*headers, *login_at(theirs)]
        else:
            target = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
        try:
            server = connected(name, port)
        except OSError as error:
            self.unreachable[f"{name}:{port}"] = error
            client.sendall(b"HTTP/1.1 502 Cannot be reached\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            return
        with server:
            if is_tunnel and not theirs:
                client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                server.sendall("\r\n".join([f"{method} {target} {version}", *headers, "", ""]).encode("latin-1"))
            join(client, server)


def persons_proxy(url: SplitResult) -> SplitResult | None:
    address = os.environ.get(f"{url.scheme}_proxy") or os.environ.get(f"{url.scheme.upper()}_PROXY")
    if not address or proxy_bypass(url.netloc):
        return None
    return urlsplit(address if "://" in address else f"http://{address}")


def login_at(proxy: SplitResult) -> list[str]:
    login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return [f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}"] if proxy.username else []


def forward(port: int, client: socket.socket) -> None:
    with connected("localhost", port) as server:
        join(client, server)


def connected(name: str, port: int) -> socket.socket:
    server = socket.create_connection((name, port), CONNECT_SECONDS)
    server.settimeout(None)
    return server


def join(one: socket.socket, other: socket.socket) -> None:
    def copy(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(CHUNK_BYTES):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    back = start(partial(copy, other, one))
    copy(one, other)
    back.join()


def accept(listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
    def serve_and_close(client: socket.socket) -> None:
        with client, contextlib.suppress(OSError, ValueError):  # The client sees the connection close.
            serve(client)

    while True:
        with contextlib.suppress(ConnectionError):
            start(partial(serve_and_close, listener.accept()[0]))


def start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def main() -> int:
    ports, proxy, command = sys.argv[1].split(), Proxy(sys.argv[2].split()), sys.argv[3:]
    ours, theirs = socket.socketpair()
    with theirs:
        wanted = " ".join([str(theirs.fileno()), *ports, *(["0"] if proxy.hosts else [])])
        child = subprocess.Popen(command, env={**os.environ, _CHANNEL: wanted}, pass_fds=[theirs.fileno()])
    for descriptor in socket.recv_fds(ours, 1, MOST_SOCKETS)[1]:
        port = (listener := socket.socket(fileno=descriptor)).getsockname()[1]
        start(partial(accept, listener, partial(forward, port) if str(port) in ports else proxy.serve))
    status = child.wait()
    for host, error in [*proxy.unreachable.items()] if status else ():
        print(f"\n[This machine cannot reach {host}: {error.strerror or error}.]")
    if proxy.refused:
        print(
            f"\n[The sandbox refused {', '.join(proxy.refused)}: a set-up on files that are not yet reviewed reaches "
            "only package registries. `--allow-host HOST` adds one.]"
        )
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    sys.exit(main())
