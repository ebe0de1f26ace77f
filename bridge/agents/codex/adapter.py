"""Keeps an app-server running and a session with it open, whatever dies."""

import contextlib
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio

from bridge.agents.codex.rpc import Rpc, RpcError
from bridge.agents.codex.server import Server
from bridge.agents.codex.session import Session
from bridge.agents.codex.worker import gone
from bridge.core.commands import Note
from bridge.core.state import CODEX
from bridge.runtime.engine import Engine
from protocol import control
from protocol.codex_requests import ReadRateLimits
from protocol.errors import Refused
from protocol.events.base import Record
from protocol.events.process import Detached

FIRST_BACKOFF_SECONDS = 0.1
LONGEST_BACKOFF_SECONDS = 30
# A session that lasted this long was a healthy one, so the backoff starts afresh.
HEALTHY_SECONDS = 10
# A server is ready within a second. One that takes this long is put before the person.
START_SECONDS = 20

logger = logging.getLogger(__name__)


class CodexAdapter:
    def __init__(
        self, engine: Engine, unattended: Callable[[], bool | None], terminal_opening: Callable[[], bool]
    ) -> None:
        self.engine, self.unattended, self.terminal_opening = engine, unattended, terminal_opening
        self.server = Server(engine)
        self.session: Session | None = None
        self.problem = self.problem_code = ""
        self.settled = anyio.Event()  # Codex is up, or known to be unavailable.
        self.starting_thread = False
        engine.on_commit.append(self.act_on)
        engine.on_loss.append(self.drop_link)

    async def run(self) -> None:
        backoff = FIRST_BACKOFF_SECONDS
        while True:
            began = time.monotonic()
            try:
                await self.server.ensure_running()
                await self.converse(await self.connect())
            except* (OSError, RpcError, Refused) as errors:
                with contextlib.suppress(Refused):  # The log may be what failed.
                    self.note_failure(errors)
            if time.monotonic() - began > HEALTHY_SECONDS:
                backoff = FIRST_BACKOFF_SECONDS
            await anyio.sleep(backoff)
            backoff = min(backoff * 2, LONGEST_BACKOFF_SECONDS if self.problem else 2)

    async def connect(self) -> Rpc:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                return await Rpc.connect(self.engine.pair.socket(CODEX))
            except OSError:
                if not self.server.alive:
                    raise Refused(
                        "codex_died", f"Codex's app-server ends as it starts. {self.server.last_words()}"
                    ) from None
                if time.monotonic() > deadline:
                    raise Refused(
                        "codex_silent", "Codex's app-server does not answer: run `abg restart codex --now`."
                    ) from None
            await anyio.sleep(0.01)

    async def converse(self, rpc: Rpc) -> None:
        self.session, self.starting_thread = Session(self.engine, rpc, self.unattended), False
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.session.run)
                await self.session.ready.wait()
                self.problem = self.problem_code = ""
                self.engine.tell(control.Clear("server", CODEX))
                self.settled.set()
        finally:
            self.session = None

    def note_failure(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        logger.warning("Codex: %s", error)
        if self.engine.state.agents[CODEX].attached:
            self.engine.tell(Note(Detached(CODEX, "the link was lost")))
        if isinstance(error, ConnectionError):
            if self.settled.is_set() and not self.problem:
                self.settled = anyio.Event()
            return
        self.problem = (
            f"Codex is too old or broken for the bridge ({error}): update it."
            if isinstance(error, RpcError)
            else str(error)
        )
        self.problem_code = error.code if isinstance(error, Refused) else "codex_broken"
        self.settled.set()
        self.engine.tell(control.Raise("server", self.problem, CODEX))

    def drop_link(self) -> None:
        """The next session reads from history whatever the log has lost."""
        if self.session:
            self.session.rpc.close()

    def act_on(self, records: list[Record]) -> None:
        if self.session:
            for record in records:
                self.session.act_on(record.event)
            self.start_thread_if_needed()

    def tick(self) -> None:
        if self.session and not self.server.alive:
            self.drop_link()  # Only npm's wrapper died, and its child must not run on unrecorded.
        elif self.session:
            self.session.tick()
            if self.engine.state.agents[CODEX].unattended_threads and self.unattended() is False:
                self.launchers_changed()
            self.start_thread_if_needed()

    def start_thread_if_needed(self) -> None:
        agent, session = self.engine.state.agents[CODEX], self.session
        if agent.thread or not agent.waiting or not agent.attached or not session:
            return
        if self.starting_thread or self.terminal_opening():
            return

        async def start() -> None:
            try:
                if not self.engine.state.agents[CODEX].thread:
                    await session.threads.start()
            except RpcError as error:
                self.engine.tell(control.Raise("server", f"Codex cannot start a thread: {error}", CODEX))
            else:
                self.engine.tell(control.Clear("server", CODEX))
            finally:
                self.starting_thread = False

        self.starting_thread = True
        session.later(start, reads_history=True)

    async def wait_settled(self) -> None:
        with anyio.move_on_after(START_SECONDS + 5):
            await self.settled.wait()

    async def ready_session(self) -> Session:
        await self.wait_settled()
        if self.session is None or not self.session.ready.is_set():
            raise Refused("codex_down", self.problem) if self.problem else gone()
        return self.session

    async def bind(self, thread: str) -> str:
        session = await self.ready_session()
        await session.now(partial(session.threads.bind_by_hand, thread) if thread else session.threads.start)
        await session.now(session.apply_unattended)
        return self.engine.state.agents[CODEX].thread

    def launchers_changed(self) -> None:
        if self.session:
            self.session.later(self.session.apply_unattended)

    async def read_rate_limits(self) -> Any:
        """None unless Codex is up and its login allows it."""
        if session := self.session:
            try:
                return (await session.rpc.call(ReadRateLimits())).rate_limits
            except (RpcError, ConnectionError):
                return None
        return None
