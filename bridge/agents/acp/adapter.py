"""Keeping an agent's process running while it has work, and no longer: each takes hundreds of megabytes.

    away ── it has work, and nothing blocks it ──▶ running ── it `Ended` ──▶ `Die`, and the core counts
     ▲                                               │  └──── an `Obstacle` ──▶ an entry for the person
     └── idle for a while, not wanted, or it needs other rights

Whatever ends a process, its turn is reported as cut, and the next process loads the same session.
"""

import logging
import os
import shutil
from collections.abc import Mapping

import anyio
import anyio.to_thread

from bridge.agents.acp import launch, turn
from bridge.agents.acp.conversation import Conversation
from bridge.agents.acp.errors import Ended, Obstacle
from bridge.agents.acp.rpc import Rpc
from bridge.agents.acp.tool_socket import ToolSocket
from bridge.agents.port import Port
from bridge.core.commands import Die, Note
from bridge.core.inbox_kinds import KINDS
from bridge.core.state import title
from bridge.system import processes, session_processes
from protocol import control
from protocol.errors import Refused
from protocol.events.base import Record
from protocol.events.process import Attached, Detached, ServerExited

# The subject of the inbox entries that say why it cannot start.
START = "start"

logger = logging.getLogger(__name__)


class AcpAdapter:
    def __init__(self, port: Port, lent: Mapping[str, str]) -> None:
        """`lent` is the environment of the person's latest command, which may hold a key that the daemon lacks."""
        self.port, self.lent = port, lent
        self.conversation: Conversation | None = None
        self.is_outdated = False  # The person has changed something since the process was started.
        self.changed = anyio.Event()
        self.scope = anyio.CancelScope()  # Cancelled to end the process on purpose.

    async def run(self) -> None:
        try:
            while True:
                self.forget_the_last_process("the daemon stopped")
                if self.port.wanted and self.port.agent.has_work and not self.is_blocked:
                    await self.serve()
                else:
                    await self.next_change()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(shutil.rmtree, launch.temp_dir(self.port.pair, self.port.name), True)

    @property
    def is_blocked(self) -> bool:
        return any(self.port.entries(kind) for kind, traits in KINDS.items() if traits.stops == "agent")

    async def next_change(self) -> None:
        self.changed = anyio.Event()
        await self.changed.wait()

    async def serve(self) -> None:
        port, problem, self.is_outdated = self.port, None, False
        try:
            with anyio.CancelScope() as self.scope:
                await self.converse()
        except* (Ended, Obstacle, Refused, OSError, UnicodeError) as errors:
            problem = first_of(errors)
            logger.warning("%s: %s", port.name, problem)
        self.forget_the_last_process(str(problem or "it is not needed for now"))
        if isinstance(problem, Obstacle) and self.is_outdated:
            return
        if isinstance(problem, Obstacle):
            again = f"then run `{port.pair.command('start')}`. Its mail is kept."
            port.tell(
                control.Raise(problem.kind, f"{title(port.name)} cannot work: {problem}, {again}", port.name, START)
            )
        elif problem and not port.pair.killed:
            port.tell(Die(port.name, str(problem)))
        if problem:
            await anyio.sleep(port.settings.retry_seconds)

    def forget_the_last_process(self, cause: str) -> None:
        port, agent = self.port, self.port.agent
        if agent.link.process:
            port.tell(Note(ServerExited(port.name, cause)))
        if port.entries("permission"):
            port.tell(control.Clear("permission", port.name))
        for thread, running in list(agent.conversation.turns.items()):
            port.tell(turn.cut(port, thread, running.id, cause))

    async def converse(self) -> None:
        port, tools = self.port, ToolSocket(self.port)
        await port.committed()
        with tools.listening() as listener:
            environ = {**os.environ, **self.lent}
            ready = await anyio.to_thread.run_sync(
                launch.prepare, port.pair, port.agent.profile, port.access, environ, tools.path
            )
            async with (
                session_processes.running(port.pair, port.name, ready.argv, env=ready.env, cwd=port.cwd) as process,
                anyio.create_task_group() as tasks,
            ):
                rpc = Rpc(port.name, process)
                conversation = Conversation(port, rpc, ready, tools)
                tasks.start_soon(tools.serve, listener)
                tasks.start_soon(rpc.keep_sending)
                tasks.start_soon(rpc.log_errors)
                tasks.start_soon(listen, conversation)
                tasks.start_soon(self.watch, conversation)
                await self.talk(conversation)
                self.scope.cancel()

    async def talk(self, conversation: Conversation) -> None:
        port, pid = self.port, conversation.rpc.process.pid
        await conversation.open()
        self.conversation = conversation
        try:
            unattended = conversation.launch.access.permissions == "all"
            attached = Attached(port.name, "turns", pid, processes.birth_of(pid), headless=True, unattended=unattended)
            await port.ask(Note(attached))
            await conversation.keep_prompting()
        finally:
            self.conversation = None
            # At once, since ending the processes takes a while, and no mail is to be sent meanwhile.
            port.tell(Note(Detached(port.name, "its process is ending")))

    async def watch(self, conversation: Conversation) -> None:
        """An idle agent stays a little while, since a start takes seconds and the next message often follows."""
        port, needed_at = self.port, anyio.current_time()
        while not self.is_blocked and (port.wanted or port.agent.starts_on_mail):
            conversation.look()
            now = anyio.current_time()
            if port.agent.has_work:
                needed_at = now
            elif now - needed_at > port.settings.idle_shutdown_seconds or port.access != conversation.launch.access:
                break
            await self.next_change()
        self.scope.cancel()

    def act_on(self, records: list[Record]) -> None:
        if self.conversation:
            for record in records:
                self.conversation.act_on(record.event)
        self.changed.set()

    def tick(self) -> None:
        self.changed.set()

    def start_over(self) -> None:
        self.scope.cancel()

    def try_again(self) -> None:
        """The person has lent another environment, or changed the agent's command."""
        self.is_outdated = True
        for kind in ("blocked", "login"):
            if self.port.entries(kind):
                self.port.tell(control.Clear(kind, self.port.name))


async def listen(conversation: Conversation) -> None:
    """A program that ends by itself before it has answered anything would do the same again."""
    rpc = conversation.rpc
    try:
        await rpc.read(conversation.receive)
    except Ended as end:
        if rpc.has_answered or rpc.was_killed:
            raise
        raise conversation.is_no_agent(str(end)) from None


def first_of(error: BaseException) -> BaseException:
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
