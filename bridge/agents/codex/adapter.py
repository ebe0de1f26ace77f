"""Keeps an app-server running and a connection to it open, whatever dies."""

import contextlib
import logging
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import anyio

from bridge.agents.codex.connection import Connection
from bridge.agents.codex.rpc import Rpc, RpcError
from bridge.agents.codex.server import Server
from bridge.agents.codex.worker import elapsed_seconds
from bridge.agents.port import Port
from bridge.core.commands import Disconnect
from protocol import control
from protocol.errors import Refused
from protocol.events.base import Record

FIRST_BACKOFF_SECONDS = 0.1
# The longest wait after a lost link, and after a failure that has a cause.
LINK_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 2, 30
# A connection that lasted this long was a healthy one, so the backoff starts afresh.
HEALTHY_SECONDS = 10
# A server is ready within a second. One that takes this long is put before the person.
START_SECONDS = 20

Link = TypeVar("Link", bound=Connection)

logger = logging.getLogger(__name__)


class CodexAdapter(ABC, Generic[Link]):
    silence = "Codex's app-server does not answer."

    def __init__(self, port: Port, server: Server) -> None:
        self.port, self.server = port, server
        self.connection: Link | None = None
        self.problem: Refused | None = None
        self.starting_thread = False

    @abstractmethod
    def open(self, rpc: Rpc) -> Link: ...

    @abstractmethod
    def note_ready(self) -> None: ...

    @abstractmethod
    def note_failure(self, problem: Refused | None) -> None:
        """With no `problem`, the link was lost."""

    async def keep_connected(self) -> None:
        backoff = FIRST_BACKOFF_SECONDS
        while True:
            began = elapsed_seconds()
            try:
                await self.server.ensure_running()
                await self.converse(await self.connect())
            except* (OSError, RpcError, Refused) as errors:
                with contextlib.suppress(Refused):  # The log may be what failed.
                    self.take_failure(errors)
            if elapsed_seconds() - began > HEALTHY_SECONDS:
                backoff = FIRST_BACKOFF_SECONDS
            await anyio.sleep(backoff)
            backoff = min(backoff * 2, LONGEST_BACKOFF_SECONDS if self.problem else LINK_BACKOFF_SECONDS)

    async def connect(self) -> Rpc:
        deadline = elapsed_seconds() + START_SECONDS
        while True:
            try:
                return await self.server.connect()
            except OSError:
                if not self.server.alive:
                    raise Refused(
                        "codex_died", f"Codex's app-server ends as it starts. {self.server.last_words()}"
                    ) from None
                if elapsed_seconds() > deadline:
                    raise Refused("codex_silent", self.silence) from None
            await anyio.sleep(0.01)

    async def converse(self, rpc: Rpc) -> None:
        self.connection, self.starting_thread = self.open(rpc), False
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.connection.run)
                await self.connection.ready.wait()
                self.problem = None
                self.port.tell(control.Clear("server", self.port.name))
                self.note_ready()
                self.start_thread_if_needed()
        finally:
            self.connection = None

    def take_failure(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        logger.warning("%s: %s", self.port.name, error)
        self.port.tell(Disconnect(self.port.name, "the link was lost"))
        if isinstance(error, ConnectionError):
            self.note_failure(None)
            return
        if isinstance(error, RpcError):
            error = Refused("codex_broken", f"Codex is too old or broken for the bridge ({error}): update it.")
        self.problem = error if isinstance(error, Refused) else Refused("codex_broken", str(error))
        self.note_failure(self.problem)

    def start_over(self) -> None:
        """The next connection reads from history whatever the log has lost."""
        if self.connection:
            self.connection.rpc.close()

    def act_on(self, records: list[Record]) -> None:
        if self.connection:
            for record in records:
                self.connection.act_on(record.event)
            self.start_thread_if_needed()

    def tick(self) -> None:
        if self.connection is None:
            return
        if not self.server.alive:
            self.start_over()  # Only npm's wrapper died, and its child must not run on unrecorded.
        elif self.port.agent.mail.unread or not self.connection.leave_for_restart():
            self.connection.tick()
            self.start_thread_if_needed()

    def needs_thread(self) -> bool:
        agent = self.port.agent
        return not agent.conversation.thread and bool(agent.mail.waiting) and agent.link.attached

    def start_thread_if_needed(self) -> None:
        if (connection := self.connection) is None or self.starting_thread or not self.needs_thread():
            return

        async def start() -> None:
            try:
                if not self.port.agent.conversation.thread:
                    await connection.start_thread()
            except RpcError as error:
                self.port.tell(control.Raise("server", f"Codex cannot start a thread: {error}", self.port.name))
            else:
                self.port.tell(control.Clear("server", self.port.name))
            finally:
                self.starting_thread = False

        self.starting_thread = True
        connection.later(start, reads_history=True)

    async def read_rate_limits(self) -> None:
        if self.connection:
            await self.connection.threads.limits.read()
