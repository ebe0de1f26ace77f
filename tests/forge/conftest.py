import contextlib
import functools
import inspect
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from anyio.from_thread import start_blocking_portal

from bridge.forge import connection, preflight
from bridge.forge import github as dialect
from protocol.forge import ForgeError
from tests.harness.forges import git


class Clone:
    """A project on the person's machine, and our client of its forge, whose calls here wait for their answer."""

    def __init__(self, root, portal):
        self.dir, self.home, self.portal, self.clients = root / "project", root / "home", portal, []
        self.environ = {"PATH": os.environ["PATH"], "HOME": str(self.home)}
        git(root, "init", "-q", self.dir)
        self.start = self.commit({"a.txt": "a\n"}, None)

    def git(self, *arguments):
        return git(self.dir, *arguments)

    def commit(self, files, parent="main"):
        if parent:
            self.git("checkout", "-q", "--detach", parent)
        for name, text in files.items():
            (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
            (self.dir / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "-qm", "Work")
        return self.git("rev-parse", "HEAD")

    def join(self, forge):
        self.environ |= forge.adopt_at(self.dir, self.home)
        return self.connect()

    def connect(self, expected=None, **variables):
        self.clients.append(self.portal.call(connection.connect, str(self.dir), self.environ | variables, expected))
        return Waiting(self.clients[-1], self.portal)


class Waiting:
    def __init__(self, client, portal):
        self.client, self.portal = client, portal

    def __getattr__(self, name):
        found = functools.partial(preflight.check, self.client) if name == "check" else getattr(self.client, name)
        if not inspect.iscoroutinefunction(found):
            return found
        return lambda *arguments, **named: self.portal.call(functools.partial(found, *arguments, **named))


@pytest.fixture
def clone(tmp_path, monkeypatch):
    monkeypatch.setattr(dialect, "WRITE_GAP_SECONDS", 0)
    with start_blocking_portal() as portal:
        yield (made := Clone(tmp_path, portal))
        for client in made.clients:
            portal.call(client.aclose)


@contextlib.contextmanager
def trouble(kind, text=""):
    with pytest.raises(ForgeError, match=text or None) as raised:
        yield raised
    assert raised.value.trouble.kind == kind, raised.value


@pytest.fixture
def bystander():
    """Another host. It notes the headers of each request, and gives its `reply`: a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(f"{self.path}\n{self.headers}")
            status, headers, body = server.reply(self.path)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_CONNECT = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.reply = [], lambda path: (404, {}, b"")
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
