"""An MCP client with no thread of its own, so that it adds next to nothing to what it times."""

import subprocess
import time
from typing import Any, Self

import msgspec

from bridge.standins.stage import Stage
from protocol.framing import encode_line

PUSH = b"notifications/claude/channel"


class TimedClient:
    def __init__(self, command: list[str], stage: Stage) -> None:
        began = time.monotonic()
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env=stage.env, cwd=stage.project, stdin=pipe, stdout=pipe)
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.count = 0
        self.request("initialize", {"protocolVersion": "2025-11-25", "clientInfo": {"name": "benchmark"}})
        self.initialize_seconds = time.monotonic() - began
        self.write({"method": "notifications/initialized", "params": {}})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()
        self.process.wait()
        self.output.close()

    def write(self, frame: dict[str, Any]) -> None:
        self.input.write(encode_line({"jsonrpc": "2.0", **frame}))
        self.input.flush()

    def request(self, method: str, params: dict[str, Any]) -> Any:
        self.count += 1
        self.write({"id": self.count, "method": method, "params": params})
        while (frame := msgspec.json.decode(self.output.readline())).get("id") != self.count:
            pass
        if frame["result"].get("isError"):
            raise RuntimeError(frame["result"])
        return frame["result"]

    def call(self, tool: str, **arguments: object) -> str:
        return str(self.request("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"])

    def await_pushes(self, count: int) -> float:
        """When the last of them came."""
        while count:
            if not (line := self.output.readline()):
                raise RuntimeError("the server has gone")
            count -= PUSH in line
        return time.monotonic()

    def read_all(self) -> None:
        while "No unread" not in self.call("get_messages"):
            pass
