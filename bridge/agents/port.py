"""What an adapter is, and all that it sees of the daemon: a port bound to its one agent."""

import os
from itertools import islice
from typing import Any, Protocol

from bridge.core import dispatch, inbox, outages, sessions
from bridge.core.pair import AGENTS
from bridge.core.state import Agent, Entry, Message
from bridge.runtime.engine import Engine
from bridge.views import message_text
from protocol.events.agents import Access
from protocol.events.attention import EntryKind
from protocol.events.base import Event, Record
from protocol.events.mail import MessageQueued
from protocol.settings import Settings

# Enough to cover any time that the daemon was away, and few enough to read at once.
RECENT_EVENTS = 200


class Adapter(Protocol):
    """Translates between one agent and the core. It decides nothing, and remembers nothing that matters."""

    async def run(self) -> None:
        """Serve until cancelled: when the agent leaves, or the daemon stops."""

    def act_on(self, records: list[Record]) -> None:
        """Carry out what was just committed. These are the events that name this agent."""

    def tick(self) -> None:
        """Look at what sends no signal. It comes every few seconds, and whenever `Port.wanted` changes."""

    def start_over(self) -> None:
        """What was told since the last commit is lost, since the log could not be written: observe it again."""


class Port:
    def __init__(self, engine: Engine, name: str) -> None:
        self._engine, self.name, self.pair = engine, name, engine.pair
        self._last_seen = engine.state.agents[name]

    @property
    def is_open(self) -> bool:
        """False once the agent has left. From then on what is told is dropped, and what is asked is refused."""
        return self.name in self._engine.state.agents

    @property
    def agent(self) -> Agent:
        self._last_seen = self._engine.state.agents.get(self.name, self._last_seen)
        return self._last_seen

    @property
    def cwd(self) -> str:
        return self.agent.profile.cwd or self.pair.cwd

    @property
    def settings(self) -> Settings:
        return self._engine.state.settings

    @property
    def salt(self) -> str:
        """A part of every message id of this log."""
        return self._engine.state.salt

    @property
    def wanted(self) -> bool:
        """Whether a headless session is to be running now."""
        return self.is_open and sessions.is_wanted(self._engine.state, self.name)

    @property
    def access(self) -> Access:
        return sessions.access_of(self._engine.state, self.name) if self.is_open else self.agent.profile.access

    @property
    def works_for_a_run(self) -> bool:
        """For a member: whether its `access` is a run's."""
        return sessions.run_of_members(self._engine.state) is not None

    @property
    def has_open_task(self) -> bool:
        """Whether the task that it last worked on is still open."""
        return self.agent.work.task in self._engine.state.tasks

    @property
    def has_lost_login(self) -> bool:
        outage = self._engine.state.outages.get(self.agent.account)
        return outage is not None and outage.cause == "login"

    @property
    def waits_for_provider(self) -> bool:
        return self.is_open and outages.holds(self._engine.state, self.name)

    @property
    def guests(self) -> list[str]:
        """The members of the team beside the pair's two."""
        agents = self._engine.state.agents
        return [name for name, agent in agents.items() if agent.profile.role == "member" and name not in AGENTS]

    def relative(self, path: str) -> str:
        """The way from the agent's directory to where a path of its own really leads."""
        return os.path.relpath(os.path.realpath(os.path.join(self.cwd, path)), os.path.realpath(self.cwd))

    def now(self) -> float:
        return self._engine.clock()

    def tell(self, command: object) -> Any:
        """Decide on an observation at once. The answer is None if it was refused, and is not on disk yet."""
        return self._engine.tell(command) if self.is_open else None

    async def ask(self, command: object) -> Any:
        """Decide, and answer once that is on disk."""
        if not self.is_open:
            raise sessions.gone(self.name)
        return await self._engine.ask(command)

    async def committed(self) -> None:
        await self._engine.committed()

    def has_seen(self, key: str) -> bool:
        """Whether a command with this key has taken effect."""
        return self._engine.log.find(key) is not None

    def recent(self, kind: type[Event]) -> list[Record]:
        """This agent's among the last events of one type, newest first."""
        last = islice(self._engine.log.select(kind, newest_first=True), RECENT_EVENTS)
        return [record for record in last if record.event.agent == self.name]

    def entries(self, kind: EntryKind) -> list[Entry]:
        """What of this kind waits for the person, about this agent."""
        return inbox.find(self._engine.state.inbox, kind, self.name)

    def fetchable(self) -> list[Message]:
        return dispatch.fetchable(self._engine.state, self.name, self.now()) if self.is_open else []

    def queued(self, message: Message) -> MessageQueued:
        event: MessageQueued = self._engine.events([message.seq])[0]
        return event

    def text_of(self, message: Message, steer: bool = False) -> str:
        """A message as this agent is to read it: the input of a turn, or its part of a push."""
        if self.agent.takes_turns:
            return message_text.as_turn(self.pair, self._engine.log, self.queued(message), steer)
        return message_text.as_letter(self.pair, self._engine.log, self._engine.state.secret, self.queued(message))

    def letters(self, messages: list[Message]) -> list[str]:
        """The parts of one push, which cost one query at most."""
        log, secret = self._engine.log, self._engine.state.secret
        events = {event.id: event for event in self._engine.events([message.seq for message in messages])}
        return [message_text.as_letter(self.pair, log, secret, events[message.id]) for message in messages]

    def cite(self, seq: int) -> str:
        """The text of an event that is to be shown to the agent, such as its checkpoint."""
        return message_text.defuse(message_text.cite(self._engine.log, self._engine.log.event(seq)))

    def mark(self, name: str) -> str:
        """Opens a text of the adapter's own, so that `receipts` knows it for the bridge's."""
        return message_text.mark(self._engine.state.secret, name)

    def receipts(self, text: str) -> tuple[str, ...]:
        """The ids of the pushed messages that `text` proves to have arrived."""
        return message_text.receipts(self._engine.state.secret, text)
