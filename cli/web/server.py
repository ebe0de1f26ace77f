"""The HTTP side: which requests are answered, with what, and the server's own life."""

import asyncio
import contextlib
import errno
import logging
import os
import signal
import socket
from collections.abc import Callable
from http import HTTPStatus
from importlib.resources import files
from urllib.parse import urlsplit

from websockets.asyncio.server import ServerConnection, serve
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from cli.web.access import LINK_SECONDS, OPENER, Access, hashed
from cli.web.visits import Visits
from protocol.errors import Refused
from protocol.limits import MESSAGE_CHARACTERS
from store import web
from store.files import remove, take_lock, write_atomically

HOST = "127.0.0.1"
SOCKET_PATH, STATIC_PATH, SHELL = "/socket", "/static/", "index.html"
TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    "Connection": "close",
}


def public_origin(url: str) -> str:
    """As a browser would name it."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.strip())
        is_bare = parts.path in ("", "/") and not (parts.query or parts.fragment or parts.username or " " in url)
        if parts.scheme == "https" and parts.hostname and parts.port != 0 and is_bare:
            return f"https://{parts.netloc.encode('idna').decode().lower().removesuffix(':443')}"
    raise Refused(
        "usage",
        f"{url!r} cannot be the public address. Give https:// and a host with no path, such as "
        "https://laptop.example.ts.net: over plain HTTP, others could read a device's token.",
    )


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        why = "another program has it" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0).lower()
        raise Refused("port_busy", f"Cannot listen on port {port}: {why}. Name another with --port.") from None


class Site:
    def __init__(self, origins: list[str]) -> None:
        self.origins, self.hosts = origins, [urlsplit(origin).netloc for origin in origins]
        self.files = {file.name: file.read_bytes() for file in files("cli.web").joinpath("static").iterdir()}
        self.version = hashed(repr(sorted(self.files.items())))[:12]

    def answer(self, connection: ServerConnection, request: Request) -> Response | None:
        """None lets a WebSocket open. A foreign `Host` is a site that has pointed its own name at this machine."""
        path, hosts, origins = request.path.partition("?")[0], *map(request.headers.get_all, ("Host", "Origin"))
        if len(hosts) != 1 or hosts[0].lower() not in self.hosts:
            remedy = f"abg web does not answer to this name. Open {self.origins[0]}, or see --public-url.\n"
            return response(HTTPStatus.FORBIDDEN, remedy.encode())
        if path == SOCKET_PATH:
            is_ours = len(origins) == 1 and origins[0] in self.origins
            return None if is_ours else response(HTTPStatus.FORBIDDEN, b"Only the page itself may connect.\n")
        name = path.removeprefix(STATIC_PATH) if path.startswith(STATIC_PATH) else SHELL
        if name not in self.files:
            return response(HTTPStatus.NOT_FOUND, b"There is no such file.\n")
        return response(HTTPStatus.OK, self.files[name], TYPES[name.rpartition(".")[2]])


def response(status: HTTPStatus, body: bytes, kind: str = "text/plain") -> Response:
    headers = HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
    return Response(status.value, status.phrase, Headers(headers), body)


def run(access: Access, port: int, public: str, first_pair: str, on_ready: Callable[[str], None]) -> None:
    """Serve until a signal comes. `on_ready` gets the address on this machine."""
    if take_lock(access.path(web.LOCK)) is None:
        where = web.address(access.base)
        raise Refused(
            "already_serving", f"`abg web` is running already, at {where}. `abg web link` makes a link to it."
        )
    listener = listen(port)
    # Never `localhost`. A browser tries ::1 for that, where another program may listen even while we do.
    address = f"http://{HOST}:{listener.getsockname()[1]}".removesuffix(":80")
    for name, value in ((web.ADDRESS, address), (web.PUBLIC_ADDRESS, public)):
        write_atomically(access.path(name), value.encode(), durable=False)
    # Browsers open connections that they never use, and each would be reported.
    logging.getLogger("websockets").setLevel(logging.CRITICAL)
    try:
        site = Site([address, public] if public else [address])
        asyncio.run(serve_until_stopped(access, listener, site, first_pair, lambda: on_ready(address)))
    finally:
        access.void_links()


async def serve_until_stopped(
    access: Access, listener: socket.socket, site: Site, first_pair: str, on_ready: Callable[[], None]
) -> None:
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            loop.add_signal_handler(number, stopped.set)
    async with asyncio.TaskGroup() as tasks:
        visits = Visits(access, tasks, first_pair, site.version)
        async with serve(
            visits.receive,
            sock=listener,
            process_request=site.answer,
            server_header=None,
            max_size=8 * MESSAGE_CHARACTERS,
            ping_interval=None,  # A page that is in sight asks whether the link holds. Others need not know.
            close_timeout=1,
        ):
            on_ready()
            loop.call_later(LINK_SECONDS, remove, access.path(OPENER))
            await stopped.wait()
        visits.listener.want(False)
