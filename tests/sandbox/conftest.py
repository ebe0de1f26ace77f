import codecs
import contextlib
import http.server
import os
import threading
from pathlib import Path

import anyio
import pytest

from bridge.sandbox import confine
from bridge.worktree import checks
from bridge.worktree.trees import Trees
from protocol.events.agents import Access
from protocol.events.tasks import Check
from store.pairs import Pair
from tests.harness.package_index import PackageIndex
from tests.real.lifelike import ROT13, Models, need_a_sandbox
from tests.worktree.helpers import COMMIT, sh


class Project:
    """A repository whose checks and set-ups run as a task's do, in the environment of a scratch machine."""

    def __init__(self, sandbox):
        self.dir, self.home, self.root = sandbox.project, sandbox.home, sandbox.root
        write(self.home, {".gitconfig": "[user]\nname = A\nemail = a@example.com\n"})
        self.commit({"a": "one"})
        self.trees = self.trees_of(self.dir)

    def trees_of(self, dir):
        return Trees(Pair("main-0123abcd", "main", str(dir), os.environ["AGENTBRIDGE_STATE_DIR"]))

    def commit(self, files):
        write(self.dir, files)
        sh(self.dir, f"git init -q; {COMMIT}")

    def tree(self, name="t1"):
        self.trees.create(name, self.trees.repository.resolve("HEAD"))
        return Path(self.trees.dir(name))

    def run(self, command, tree="t1", lane="behavior", reviewed=True, **access):
        if tree:
            self.tree(tree)
        check = Check("it", command, lane, timeout_seconds=120)
        return anyio.run(lambda: checks.run_for(self.trees, tree, check, Access(**access), reviewed=reviewed))

    def output(self, *args, **options):
        result = self.run(*args, **options)
        assert result.outcome == "passed", result.output
        return result.output

    def seen(self, command, **options):
        """What a command can read, which the mask on its output would otherwise hide from a test."""
        return codecs.decode(self.output(f"({command}) 2>&1 | {ROT13}", **options), "rot13")


def write(dir, files):
    for name, text in files.items():
        (path := Path(dir, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


@pytest.fixture
def project(sandbox, monkeypatch):
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)
    if trouble := confine.probe(os.environ):
        pytest.skip(trouble)
    return Project(sandbox)


@pytest.fixture
def models(sandbox):
    need_a_sandbox(sandbox)
    return Models(sandbox)


@pytest.fixture
def index():
    with contextlib.closing(PackageIndex()) as index:
        yield index


@pytest.fixture
def serve():
    """Starts a web server on loopback. Its `seen` has the target and the headers of each request."""
    servers = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.seen.append((self.path, self.headers))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"served")

        def log_message(self, *_):
            pass

    def start(address="127.0.0.1"):
        servers.append(server := http.server.ThreadingHTTPServer((address, 0), Handler))
        server.seen, server.host = [], f"{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
