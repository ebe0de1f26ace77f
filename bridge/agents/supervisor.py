"""Keeping one agent's process running for as long as it is due, whatever kind of agent it is.

    away ── it is due, and has no obstacle ──▶ running ── it `Ended` ──▶ `Die`, and the core counts
     ▲                                           │  └──── an `Obstacle` ──▶ an entry for the person
     └────────────── `stop` ─────────────────────┘

Whatever ends a process, its turn is reported as cut, and the next process goes on with the same conversation.
"""

import logging
from abc import ABC, abstractmethod

import anyio

from bridge.agents.errors import LOGGED_OUT, Ended, Obstacle, ProviderDown
from bridge.agents.port import Port
from bridge.core.commands import Die, FailToOpen
from bridge.core.state import title
from protocol import control
from protocol.errors import Refused

# The subjects of an obstacle's entry. One that is seen before a start goes by itself, as soon as it is mended. One
# that only a process could show stays until the person has it tried again.
SEEN, MET = "start", "started"
UNNEEDED = "it is not needed for now"

logger = logging.getLogger(__name__)


class Supervisor(ABC):
    def __init__(self, port: Port) -> None:
        self.port = port
        self.changed = anyio.Event()
        self.scope = anyio.CancelScope()
        self.problem_found: Exception | None = None
        self.is_outdated = False  # The person has changed something since the process was started.

    @property
    def is_due(self) -> bool:
        return self.port.wanted

    @abstractmethod
    def obstacle(self) -> Obstacle | None: ...

    @abstractmethod
    async def serve(self) -> None:
        """Run one process, and leave nothing of it running. Returning is no failure, but raising is."""

    @abstractmethod
    def cut_turns(self, cause: str) -> None:
        """Tell the core of what the last process left open."""

    async def supervise(self) -> None:
        while True:
            if self.may_start():
                await self.attempt()
            else:
                self.rest()
                await self.next_change()

    def rest(self) -> None:
        self.forget_the_last_process(UNNEEDED)

    async def next_change(self) -> None:
        self.changed = anyio.Event()
        await self.changed.wait()

    def stop(self, failure: str = "") -> None:
        """End the process, if there is one. Another is started if it is still due."""
        self.problem_found = self.problem_found or (Ended(failure) if failure else None)
        self.scope.cancel()

    def may_start(self) -> bool:
        port = self.port
        raised = [entry for kind in ("login", "blocked") for entry in port.entries(kind) if entry.subject == SEEN]
        if not (self.is_due or raised):
            return False
        found = (obstacle := self.obstacle()) and self.entry_for(obstacle, SEEN)
        for entry in raised:
            if not found or found.text != entry.text:
                port.tell(control.Clear(entry.kind, port.name, SEEN))
        if found:
            port.tell(found)
        return self.is_due and not found

    async def attempt(self) -> None:
        port = self.port
        self.problem_found, self.is_outdated = None, False
        self.forget_the_last_process("the daemon stopped")
        try:
            with anyio.CancelScope() as self.scope:
                await self.serve()
        except* (Ended, Refused, OSError, UnicodeError) as errors:
            self.problem_found = first_of(errors)
        finally:
            self.forget_the_last_process(str(self.problem_found or UNNEEDED))
        if (problem := self.problem_found) is None or port.pair.killed:
            return
        logger.warning("%s: %s", port.name, problem)
        if isinstance(problem, ProviderDown):
            port.tell(FailToOpen(port.name, str(problem)))
        elif not isinstance(problem, Obstacle):
            port.tell(Die(port.name, str(problem)))
        elif not self.is_outdated:
            port.tell(self.entry_for(problem, MET))
        if port.agent.link.deaths != 1:  # A first death is most often an accident, and is mended at once.
            await anyio.sleep(port.settings.retry_seconds)

    def forget_the_last_process(self, cause: str) -> None:
        if self.port.entries("permission"):
            self.port.tell(control.Clear("permission", self.port.name))
        self.cut_turns(cause)

    def entry_for(self, obstacle: Obstacle, subject: str) -> control.Raise:
        port = self.port
        text = f"{title(port.name)} cannot work: {obstacle}, then run `{port.pair.command('start')}`. Its mail is kept."
        return control.Raise("login" if obstacle.code == LOGGED_OUT else "blocked", text, port.name, subject)

    def try_again(self) -> None:
        """The person has lent another environment, or changed the agent's command."""
        self.is_outdated, agent = True, self.port.agent
        if self.port.has_lost_login and not agent.conversation.turns:
            self.stop()  # The new environment may hold the key that this process lacks.
        for kind in ("login", "blocked"):
            self.port.tell(control.Clear(kind, self.port.name, MET))
        self.changed.set()


def first_of(error: Exception) -> Exception:
    return first_of(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error
