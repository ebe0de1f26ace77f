"""Codex's `abg mcp`. Codex neither starts it again when it dies, nor says that it has."""

import contextlib

import anyio

from bridge.agents.codex.rpc import Rpc, RpcError
from bridge.agents.port import Port
from protocol import codex_requests as requests
from protocol import control
from protocol.mcp import SERVER_NAME

# The answer takes milliseconds, unless the process is frozen.
LOOK_SECONDS = 2
# Dead at this many looks in a row, it does not start at all.
ATTEMPTS = 3
RESTARTED = f"[abg: the `{SERVER_NAME}` tools had stopped, and work again. Repeat the call that failed.]"


class ToolServer:
    def __init__(self, port: Port, rpc: Rpc) -> None:
        self.port, self.rpc = port, rpc
        self.failures = 0

    async def revive(self, thread: str) -> None:
        status = await self.status(thread)
        if status == "failed":
            self.failures += 1
            await self.rpc.call(requests.ReloadToolServers())
        elif status == "connected":
            self.failures = 0
        name = self.port.name
        if self.failures >= ATTEMPTS:
            advice = f"`{self.port.pair.command('logs --codex')}` says why"
            self.port.tell(control.Raise("server", f"Codex cannot start the bridge's tools: {advice}.", name, "tools"))
        elif not self.failures and self.port.entries("server"):
            self.port.tell(control.Clear("server", name, "tools"))

    async def mend_after_call(self, thread: str) -> None:
        await self.revive(thread)
        await self.rpc.call(requests.note(thread, RESTARTED))

    async def status(self, thread: str) -> str | None:
        with anyio.move_on_after(LOOK_SECONDS), contextlib.suppress(RpcError):
            servers = await self.rpc.call(requests.ListToolServers(thread, SERVER_NAME, "toolsAndAuthOnly"))
            return next((server.runtime_status for server in servers.data), None)
        return None
