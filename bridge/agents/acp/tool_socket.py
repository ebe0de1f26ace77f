"""The bridge's tools for one agent, on a socket of that agent's own.

A sandbox hides the daemon's socket, through which a command could give a verdict in another agent's name. So the agent
starts only a relay. We run its `abg mcp` outside, with the connection as its input and output.
"""

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import Iterator
from typing import Any

import anyio

from bridge.agents.acp import relay
from bridge.agents.port import Port
from bridge.system import environment
from protocol import tools
from protocol.mcp import SERVER_NAME
from store.files import make_private_dir, remove
from store.pairs import digest

# An agent needs one, and a few more for its sub-agents.
CONNECTIONS = 4


class ToolSocket:
    def __init__(self, port: Port) -> None:
        self.port = port
        self.path = port.pair.socket(digest(port.name)[:6])  # No longer than the daemon's, which is known to fit.
        self.reached = anyio.Event()

    @property
    def server(self) -> dict[str, Any]:
        """Its entry in `mcpServers`."""
        arguments = ["-I", "-S", relay.__file__, self.path]
        return {"name": SERVER_NAME, "command": sys.executable, "args": arguments, "env": []}

    @contextlib.contextmanager
    def listening(self) -> Iterator[socket.socket]:
        make_private_dir(self.port.pair.socket_dir)
        remove(self.path)
        try:
            with socket.create_server(self.path, family=socket.AF_UNIX) as listener:
                listener.setblocking(False)
                yield listener
        finally:
            remove(self.path)

    async def serve(self, listener: socket.socket) -> None:
        accepting = anyio.Lock()
        async with anyio.create_task_group() as tasks:
            for _ in range(CONNECTIONS):
                tasks.start_soon(self.serve_in_turn, listener, accepting)

    async def serve_in_turn(self, listener: socket.socket, accepting: anyio.Lock) -> None:
        pair, name = self.port.pair, self.port.name
        role = tools.role_of(self.port.agent.profile)
        command = environment.abg_command("mcp", "--agent", name, "--role", role, "--dir", pair.dir)
        # With the agent's tag, it ends with the agent's processes, even if this daemon is killed.
        env = environment.for_daemon(pair, os.environ) | {environment.TAG_VARIABLE: name}
        while True:
            async with accepting:
                link, _ = await asyncio.get_running_loop().sock_accept(listener)
            with link:
                link.setblocking(True)
                process = await anyio.open_process(
                    command, stdin=link.fileno(), stdout=link.fileno(), stderr=None, env=env
                )
            self.reached.set()
            await process.aclose()
