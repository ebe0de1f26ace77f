"""A worker's side of the exchange: home's newest assignments, its places, and the events that home still lacks."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from bridge.core.fleet import bulletins, facts, worker
from bridge.core.fleet.bulletins import Outbox
from bridge.core.fleet.rights import Allowed
from bridge.daemon.fleet.side import Side
from bridge.fleet.link import HOME, Link
from bridge.runtime.engine import Engine
from protocol.events.base import Record
from protocol.fleet import Assignments, Bulletin


class Worker(Side[Assignments]):
    def __init__(self, engine: Engine, link: Link, allowed: Allowed) -> None:
        super().__init__(engine, link, Assignments)
        self.allowed = allowed
        self.frame = Assignments()  # Until home has spoken, there is nothing to obey.
        self.outboxes: dict[int, Outbox] = {}  # By where the task was taken.
        self.reserved = -1
        engine.on_commit.append(self.fill_outboxes)

    def fill_outboxes(self, records: list[Record]) -> None:
        for outbox in self.outboxes.values():
            for record in records:
                outbox.take(record)

    def take(self, peer: str, frame: Assignments) -> None:
        lead = self.engine.clock() - frame.now
        tasks = (replace(given, until=given.until and given.until + lead) for given in frame.tasks)
        self.frame = replace(frame, tasks=tuple(tasks))

    def act(self) -> None:
        state, frame = self.engine.state, self.frame
        self.follow_hires()
        self.fetch({(HOME, commit) for given in frame.tasks for commit in worker.commits_needed(state, frame, given)})
        if frame.log:
            fetched = frozenset(commit for (_, commit), problem in self.fetched.items() if not problem)
            self.tell(facts.Obey(frame, self.allowed, fetched))
        # While home is away, nobody knows what the others spend, and no offer can be granted.
        live = frame if self.presences.get(HOME) == "present" else Assignments()
        wanted = bulletins.places_wanted(self.engine.state, live, self.allowed, self.engine.clock())
        if wanted != self.reserved:
            self.reserved = self.link.reserve(wanted)
        self.tell(facts.Share(self.allowed, self.reserved, live.shares))

    def follow_hires(self) -> None:
        state, old, self.outboxes = self.engine.state, self.outboxes, {}
        for task, hire in state.board.fleet.hires.items():
            outbox = self.outboxes[hire.seq] = old.get(hire.seq) or Outbox(task, hire.seq)
            for record in self.engine.log.read(outbox.seq) if outbox.seq < state.seq else ():
                outbox.take(record)
        for given in self.frame.tasks:
            if held := worker.hire_for(state, self.frame, given):
                self.outboxes[held.seq].confirm(given.copied)

    def bodies(self) -> Iterator[tuple[str, Bulletin]]:
        if self.presences.get(HOME) != "present":
            return
        state, now = self.engine.state, self.engine.clock()
        unfetched = {commit: problem for (_, commit), problem in self.fetched.items()}
        bulletin = Bulletin(
            capacity=bulletins.capacity(state, self.frame, self.allowed, now),
            answers=tuple(bulletins.answers(state, self.frame, self.allowed, unfetched, now)),
            holdings=tuple(bulletins.holding(state, outbox, now) for outbox in self.outboxes.values()),
        )
        yield HOME, bulletin

    def stamps(self) -> dict[str, Any]:
        return {"seen": self.frame.seq}

    def shares(self, peer: str, commit: str) -> bool:
        state = self.engine.state
        return bool(commit) and any(state.tasks[task].delivered == commit for task in state.board.fleet.hires)
