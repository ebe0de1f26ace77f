"""Home's side of the exchange: who is there, where a task starts, and the commits that were delivered."""

from collections.abc import Iterator
from typing import Any

import anyio

from bridge.core.admission.facts import Inquiry
from bridge.core.fleet import assignments, copies, facts, quota
from bridge.daemon.disk import Disk
from bridge.daemon.fleet.side import Side
from bridge.fleet.link import Link, Presence
from bridge.runtime.engine import Engine
from protocol.errors import Refused
from protocol.events.tasks import Terms
from protocol.fleet import Answer, Assignments, Bulletin

# A worker's absence is counted in so many steps.
STEPS = 20


class Home(Side[Bulletin]):
    def __init__(self, engine: Engine, link: Link, disk: Disk) -> None:
        super().__init__(engine, link, Bulletin)
        self.disk = disk
        self.granting: set[int] = set()
        self.absences: dict[str, anyio.CancelScope] = {}
        self.missed: dict[str, float] = {}

    def presence(self, peer: str, presence: Presence) -> None:
        if presence != "missing" and peer in self.absences:
            self.absences.pop(peer).cancel()
            self.missed.pop(peer, None)
        elif presence == "missing" and peer not in self.absences:
            self.absences[peer] = anyio.CancelScope()
            self.tasks.start_soon(self.count_absence, peer, self.absences[peer])
        super().presence(peer, presence)

    async def count_absence(self, peer: str, scope: anyio.CancelScope) -> None:
        """By a clock that nobody sets. A step that overran by either clock means that home itself was away."""
        with scope:
            while (missed := self.missed.get(peer, 0)) < (most := self.engine.state.settings.worker_seconds):
                began, dated = anyio.current_time(), self.engine.clock()
                await anyio.sleep(step := most / STEPS)
                took = anyio.current_time() - began
                self.missed[peer] = missed + took if max(took, self.engine.clock() - dated) < 2 * step + 5 else 0
            self.changed.set()

    def act(self) -> None:
        known = self.engine.state.board.fleet.workers
        for peer, presence in self.presences.items():
            if presence == "missing" or peer not in known or known[peer].presence != presence:
                self.tell(facts.See(peer, presence, self.missed.get(peer, 0)))
        delivered = list(assignments.to_fetch(self.engine.state))
        self.fetch({(lease.worker, task.delivered) for task, lease in delivered})
        for task, lease in delivered:
            if (problem := self.fetched.get((lease.worker, task.delivered))) is not None:
                self.tell(facts.Fetch(task.id, lease.attempt, task.delivered, problem))

    def take(self, peer: str, frame: Bulletin) -> None:
        self.tell(facts.Read(peer, frame))
        state = self.engine.state
        for claim in (each for each in frame.answers if each.word == "claim" and each.attempt not in self.granting):
            if (lease := copies.lease_for(state, peer, claim)) and lease.stage == "offered":
                self.granting.add(claim.attempt)
                self.tasks.start_soon(self.grant, peer, claim, state.tasks[claim.task].terms)

    async def grant(self, peer: str, claim: Answer, terms: Terms) -> None:
        inquiry = Inquiry(terms.base or "HEAD", terms.into, may_be_checked_out=True)
        try:
            found = await self.disk.call(self.disk.ancestry, inquiry)
            self.tell(facts.Grant(peer, claim, found.tip or found.base))
        except Refused as refusal:
            self.tell(facts.Grant(peer, claim, "", f"Git failed here at home. {refusal}"))
        finally:
            self.granting.discard(claim.attempt)

    def bodies(self) -> Iterator[tuple[str, Assignments]]:
        state, uses = self.engine.state, quota.uses(self.engine.state, self.engine.clock())
        for peer in (peer for peer, presence in self.presences.items() if presence == "present"):
            yield peer, assignments.for_worker(state, peer, uses, self.engine.log.event)

    def stamps(self) -> dict[str, Any]:
        return {"now": self.engine.clock()}

    def shares(self, peer: str, commit: str) -> bool:
        return assignments.shares(self.engine.state, peer, commit)
