"""A stand-in for Claude Code: the MCP client side, with both ways of receiving a push."""

import contextlib
import itertools
import os
import secrets
import shutil
import socketserver
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Self

import msgspec

from bridge.standins.mcp_client import DEADLINE_S, Json, McpClient, McpError, Pending

SHUTDOWN_POLL_S = 0.02  # How soon the inbox notices that it is closed.


class Push(msgspec.Struct, frozen=True):
    route: Literal["channel", "socket"]
    text: str
    meta: dict[str, str] = {}


class ToolResult(msgspec.Struct, frozen=True):
    text: str
    is_error: bool
    raw: Json

    @classmethod
    def of(cls, result: Json) -> Self:
        text = "\n".join(part.get("text", "") for part in result["content"])
        return cls(text, bool(result.get("isError")), result)


class StandinClaude:
    """Spawns an MCP server and shakes hands as Claude Code does. It sends no receipts by itself.

    The bridge uses the inbox only for `client_name="claude-code"` together with `inbox=True`.
    """

    def __init__(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: str,
        client_name: str = "standin-claude",
        inbox: bool = False,
    ) -> None:
        self.pushes: list[Push] = []
        self._arrived = threading.Condition()
        self._calls = itertools.count(1)
        with contextlib.ExitStack() as stack:
            if inbox:
                env = {**env, **stack.enter_context(contextlib.closing(Inbox(self._collect))).env}
            self.mcp = stack.enter_context(contextlib.closing(McpClient(command, env, cwd, self._notified)))
            with contextlib.suppress(McpError):  # Claude Code probes for a newer protocol first.
                self.mcp.request("server/discover", {}, "server-discover-probe-1").result()
            self.server_info = self.mcp.initialize(client_name)
            self.tools = {tool["name"]: tool for tool in self.mcp.request("tools/list", {}).result()["tools"]}
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def call(self, tool: str, /, **arguments: object) -> ToolResult:
        return self.finish(self.start(tool, **arguments))

    def start(self, tool: str, /, **arguments: object) -> Pending:
        """Calls a tool without waiting; `finish` or `cancel` follows."""
        number = next(self._calls)
        meta = {"claudecode/toolUseId": f"toolu_{secrets.token_hex(8)}", "progressToken": number}
        return self.mcp.request("tools/call", {"name": tool, "arguments": arguments, "_meta": meta})

    def finish(self, call: Pending) -> ToolResult:
        return ToolResult.of(call.result())

    def cancel(self, call: Pending) -> None:
        self.mcp.notify("notifications/cancelled", {"requestId": call.id, "reason": "interrupted"})

    def hook(self, tool: str, /, **arguments: str) -> ToolResult:
        """Calls a tool as an `mcp_tool` hook does: every value is a string, and there is no `_meta`."""
        return self.finish(self.mcp.request("tools/call", {"name": tool, "arguments": arguments}))

    def wait_for_push(self, text: str) -> Push:
        """The first push, past or future, that holds the text."""
        with self._arrived:
            push = self._arrived.wait_for(lambda: next((p for p in self.pushes if text in p.text), None), DEADLINE_S)
        if push is None:
            recent = [push.text[:200] for push in self.pushes[-5:]]
            raise TimeoutError(f"no push held {text!r} within {DEADLINE_S} s; the last were {recent}")
        return push

    def _notified(self, frame: Json) -> None:
        if frame["method"] == "notifications/claude/channel":
            self._collect(Push("channel", frame["params"]["content"], frame["params"].get("meta", {})))

    def _collect(self, push: Push) -> None:
        with self._arrived:
            self.pushes.append(push)
            self._arrived.notify_all()


class Inbox:
    """Claude Code's inbox socket: a token line, then messages, and never an answer. It has no rate limit."""

    def __init__(self, collect: Callable[[Push], None]) -> None:
        self._directory = tempfile.mkdtemp(prefix="inbox-")
        path, token = os.path.join(self._directory, "s"), secrets.token_hex(16)
        self.env = {"CLAUDE_CODE_MESSAGING_SOCKET": path, "CLAUDE_CODE_MESSAGING_TOKEN": token}

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                frames = (msgspec.json.decode(line) for line in self.rfile)
                if next(frames, None) == {"type": "auth", "token": token}:
                    for frame in frames:
                        collect(Push("socket", frame["message"]["content"]))

        self._server = socketserver.UnixStreamServer(path, Handler)
        threading.Thread(target=self._server.serve_forever, args=[SHUTDOWN_POLL_S], daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        shutil.rmtree(self._directory)
