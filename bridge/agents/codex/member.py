"""The pair's own Codex, which the person may be using in a terminal at the same time."""

from functools import partial
from typing import Any, Protocol

import anyio

from bridge.agents.codex import config, overrides
from bridge.agents.codex.adapter import START_SECONDS, CodexAdapter
from bridge.agents.codex.briefing import Briefing
from bridge.agents.codex.connection import Connection
from bridge.agents.codex.following import Following
from bridge.agents.codex.rpc import Rpc
from bridge.agents.codex.server import Server
from bridge.agents.codex.worker import gone
from bridge.agents.port import Port
from protocol import codex_requests as requests
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import SessionCompacted
from protocol.events.base import Record
from protocol.events.mail import MessageQueued
from protocol.events.turns import ThreadBound, TurnEnded


class Terminals(Protocol):
    """What the daemon knows of the launchers that are connected to it."""

    def wants_unattended(self) -> bool | None:
        """None while it is too early to tell."""

    def terminal_opening(self) -> bool: ...


class MemberConnection(Connection):
    def __init__(self, server: Server, rpc: Rpc, terminals: Terminals) -> None:
        super().__init__(server, rpc)
        self.terminals, self.following = terminals, Following(self.threads)
        self.briefing = Briefing(self.threads, server.briefing)
        self.applied: dict[str, Any] | None = None

    async def catch_up(self) -> None:
        last_move_at = self.agent.conversation.bound_at  # Reconciling may bind again.
        await self.reconciler.reconcile()
        await self.following.discover(last_move_at)
        await self.apply_override()
        self.brief()

    async def create_thread(self) -> str:
        return (await self.rpc.call(requests.StartThread(self.port.cwd))).thread.id

    def notice_thread(self, thread: str, since: float, is_new: bool) -> None:
        self.later(partial(self.following.follow, thread, since, is_new), reads_history=True)
        if is_new:
            self.later(partial(overrides.keep_profile, self.threads, thread))

    def wanted_override(self) -> dict[str, Any] | None:
        """Empty if the person's own settings are to hold, and None if that cannot be known or done yet."""
        access = self.port.access
        if self.server.has_other_access:
            return None
        if access.is_confined:
            return config.thread_settings(access)
        if access.permissions == "all" or (unattended := self.terminals.wants_unattended()):
            return overrides.UNATTENDED
        return None if unattended is None else {}

    @property
    def override_is_due(self) -> bool:
        return self.wanted_override() not in (None, self.applied)

    async def apply_override(self) -> None:
        if (wanted := self.wanted_override()) is not None:
            await (overrides.override(self.threads, wanted) if wanted else overrides.restore(self.threads))
            self.applied = wanted
        await self.threads.release_left_threads()

    async def policy_for_turn(self) -> dict[str, str]:
        if self.override_is_due:
            await self.apply_override()
        return self.applied if self.applied and "permissions" in self.applied else {}

    def tick(self) -> None:
        super().tick()
        if self.override_is_due and self.worker.jobs.empty():
            self.later(self.apply_override)

    def act_on(self, event: object) -> None:
        match event:
            case ThreadBound():
                self.brief()
                self.later(self.apply_override)
            case SessionCompacted():
                self.brief(again=True)
            case TurnEnded() if event.status != "completed":  # It drops what it had not yet passed on to the model.
                self.brief(again=True)
        super().act_on(event)

    def brief(self, *, again: bool = False) -> None:
        if self.briefing.text:
            for thread in self.agent.conversation.threads:
                self.later(partial(self.briefing.renew if again else self.briefing.give, thread))


class MemberCodex(CodexAdapter[MemberConnection]):
    silence = "Codex's app-server does not answer: run `abg restart codex --now`."

    def __init__(self, port: Port, server: Server, terminals: Terminals) -> None:
        super().__init__(port, server)
        self.terminals = terminals
        self.settled = anyio.Event()  # Codex is up, or known to be unavailable.

    async def run(self) -> None:
        await self.keep_connected()

    def open(self, rpc: Rpc) -> MemberConnection:
        return MemberConnection(self.server, rpc, self.terminals)

    def note_ready(self) -> None:
        self.settled.set()

    def note_failure(self, problem: Refused | None) -> None:
        if problem:
            self.settled.set()
            self.tell_of(problem)
        elif not self.problem:
            self.unsettle()

    def tell_of(self, problem: Refused) -> None:
        """Whoever has only Claude lacks nothing until there is mail for Codex."""
        if problem.code != "codex_missing" or self.port.agent.mail.waiting:
            self.port.tell(control.Raise("server", str(problem), self.port.name))

    def act_on(self, records: list[Record]) -> None:
        super().act_on(records)
        has_mail = any(isinstance(record.event, MessageQueued) for record in records)
        if has_mail and self.problem and self.problem.code == "codex_missing":
            self.tell_of(self.problem)

    def unsettle(self) -> None:
        if self.settled.is_set():
            self.settled = anyio.Event()

    def needs_thread(self) -> bool:
        """A terminal makes its own thread as it opens. Ours would only be left behind."""
        return super().needs_thread() and not self.terminals.terminal_opening()

    async def wait_settled(self) -> None:
        with anyio.move_on_after(START_SECONDS + 5):
            await self.settled.wait()

    async def ready_connection(self) -> MemberConnection:
        if self.connection and self.connection.leave_for_restart():
            self.unsettle()
        await self.wait_settled()
        if self.connection is None or not self.connection.ready.is_set():
            raise Refused("codex_down", str(self.problem)) if self.problem else gone()
        return self.connection

    async def bind(self, thread: str) -> str:
        connection = await self.ready_connection()
        await connection.now(partial(connection.following.bind, thread) if thread else connection.start_thread)
        await connection.now(connection.apply_override)
        return self.port.agent.conversation.thread

    async def admit_terminal(self) -> dict[str, str]:
        """The socket that a terminal is to join, and the thread that it can resume there, if any."""
        connection = await self.ready_connection()
        if self.server.unreachable:
            raise Refused(
                "codex_down",
                "Codex's socket was deleted, and it gets a new one when its turn ends: try again then, "
                f"or cut the turn short with `{self.port.pair.command('restart codex --now')}`.",
            )
        await connection.now(connection.apply_override)
        thread = self.port.agent.conversation.thread
        opens = thread and await connection.now(partial(connection.threads.can_open, thread))
        return {"socket": self.server.socket, "thread": thread if opens else ""}

    def launchers_changed(self) -> None:
        if self.connection:
            self.connection.later(self.connection.apply_override)

    def health(self) -> dict[str, Any]:
        connection = self.connection
        return {
            "ready": bool(connection and connection.ready.is_set()),
            "problem": str(self.problem or ""),
            "userAgent": connection and connection.user_agent,
            "restartDue": self.server.reason_to_restart() if connection else "",
        }
