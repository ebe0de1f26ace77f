"""All that the ACP adapter needs of the computer. The simulator passes one of its own."""

import contextlib
import os
import shutil
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import anyio
import anyio.to_thread

from bridge.agents import obstacles
from bridge.agents.acp import launch
from bridge.agents.acp.rpc import FRAMING
from bridge.agents.acp.tool_socket import ToolSocket
from bridge.agents.errors import Obstacle
from bridge.agents.pipes import Pipes
from bridge.agents.port import Port
from bridge.system import processes, session_processes


class Running(NamedTuple):
    launch: launch.Invocation
    pipes: Pipes
    birth: str
    tool_server: dict[str, Any]  # Its entry in `mcpServers`.
    tools_reached: anyio.Event


class Machine:
    def __init__(self) -> None:
        # The environment of the person's latest command, which may hold a key that the daemon lacks.
        self.lent: dict[str, str] = {}

    @property
    def environ(self) -> dict[str, str]:
        return {**os.environ, **self.lent}

    def obstacle(self, port: Port) -> Obstacle | None:
        return obstacles.in_sight(port.pair, port.agent.profile, port.access, self.environ)

    @contextlib.asynccontextmanager
    async def start(self, port: Port) -> AsyncIterator[Running]:
        """On leaving, all that it started has ended."""
        tools = ToolSocket(port)
        with tools.listening() as listener:
            ready = await anyio.to_thread.run_sync(
                launch.prepare, port.pair, port.agent.profile, port.access, self.environ, tools.path
            )
            async with (
                session_processes.running(port.pair, port.name, ready.argv, env=ready.env, cwd=port.cwd) as process,
                Pipes(port.name, process, FRAMING).open() as pipes,
                anyio.create_task_group() as tasks,
            ):
                tasks.start_soon(tools.serve, listener)
                yield Running(ready, pipes, processes.birth_of(process.pid), tools.server, tools.reached)
                tasks.cancel_scope.cancel()

    async def clean_up(self, port: Port) -> None:
        await anyio.to_thread.run_sync(shutil.rmtree, launch.temp_dir(port.pair, port.name), True)
