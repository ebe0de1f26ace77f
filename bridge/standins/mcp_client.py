"""A small synchronous MCP client over a child's stdio, shared by both stand-ins."""

import contextlib
import itertools
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import msgspec

from protocol import __version__

Json = dict[str, Any]

PROTOCOL_VERSION = "2025-11-25"  # What Claude Code asks for.
DEADLINE_S = 60.0  # Only a hung server takes this long, even on a loaded machine.
EXIT_GRACE_S = 5.0  # A server should leave at the end of its input; after this it is killed.


class McpError(Exception):
    """The server answered with a JSON-RPC error, or went away."""


class Pending:
    """A request in flight."""

    def __init__(self, request_id: int | str) -> None:
        self.id = request_id
        self.future: Future[Json] = Future()

    def result(self, timeout_s: float = DEADLINE_S) -> Json:
        return self.future.result(timeout_s)


class McpClient:
    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        cwd: str,
        on_notification: Callable[[Json], None] = lambda _: None,
    ) -> None:
        self.process = subprocess.Popen(command, env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self._stdin, self._stdout = self.process.stdin, self.process.stdout
        self._on_notification = on_notification
        self._ids = itertools.count()
        self._pending: dict[int | str, Pending] = {}
        self._ended = False
        self._write_lock = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def initialize(self, client_name: str) -> Json:
        client = {"name": client_name, "version": __version__}
        params = {"protocolVersion": PROTOCOL_VERSION, "clientInfo": client, "capabilities": {}}
        result = self.request("initialize", params).result()
        self.notify("notifications/initialized", {})
        return result

    def request(self, method: str, params: Json, request_id: str | None = None) -> Pending:
        pending = Pending(request_id or next(self._ids))
        self._pending[pending.id] = pending
        self._send({"id": pending.id, "method": method, "params": params})
        if self._ended:
            self._fail(pending.id)
        return pending

    def notify(self, method: str, params: Json) -> None:
        self._send({"method": method, "params": params})

    def write(self, data: bytes) -> None:
        """Raw bytes. If the server has gone, the reader fails whatever waits for it."""
        with self._write_lock, contextlib.suppress(BrokenPipeError):
            self._stdin.write(data)
            self._stdin.flush()

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._stdin.close()
        try:
            self.process.wait(EXIT_GRACE_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._reader.join(EXIT_GRACE_S)

    def _send(self, frame: Json) -> None:
        self.write(msgspec.json.encode({"jsonrpc": "2.0", **frame}) + b"\n")

    def _read(self) -> None:
        try:
            with self._stdout:
                for line in self._stdout:
                    self._receive(msgspec.json.decode(line))
        finally:
            self._ended = True
            for request_id in list(self._pending):
                self._fail(request_id)

    def _receive(self, frame: Json) -> None:
        if "method" not in frame:
            if pending := self._pending.pop(frame.get("id", ""), None):
                if "error" in frame:
                    pending.future.set_exception(McpError(frame["error"]))
                else:
                    pending.future.set_result(frame["result"])
        elif "id" not in frame:
            self._on_notification(frame)
        elif frame["method"] == "ping":
            self._send({"id": frame["id"], "result": {}})
        else:
            self._send({"id": frame["id"], "error": {"code": -32601, "message": "Method not found"}})

    def _fail(self, request_id: int | str) -> None:
        if pending := self._pending.pop(request_id, None):
            pending.future.set_exception(McpError("the server closed the connection"))
