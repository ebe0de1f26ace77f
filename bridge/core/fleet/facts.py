"""What the daemon tells the core of other machines, and the rules that follow."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from bridge.core.fleet import copies, home, quota, troubles, worker
from bridge.core.fleet.rights import Allowed
from bridge.core.fleet.state import Worker
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks import jobs
from protocol.events import fleet as events
from protocol.events.budget import QuotaShared
from protocol.fleet import Answer, Assignments, Bulletin


class See(Struct, frozen=True):
    """The broker's word. One that is missing has been so for these `seconds`, in which home never looked away."""

    worker: str
    presence: events.Whereabouts
    seconds: float = 0


class Read(Struct, frozen=True):
    worker: str
    bulletin: Bulletin


class Grant(Struct, frozen=True):
    """The worker has made this `claim`, and a worktree would start at `base`, unless there is a `problem`."""

    worker: str
    claim: Answer
    base: str
    problem: str = ""


class Fetch(Struct, frozen=True):
    """Home has the commit of this attempt, unless there is a `problem`."""

    task: str
    attempt: int
    commit: str
    problem: str = ""


class Obey(Struct, frozen=True):
    frame: Assignments
    allowed: Allowed
    fetched: frozenset[str]


class Share(Struct, frozen=True):
    """What the worker's owner allows, the `places` that its other projects leave, and what other machines spend."""

    allowed: Allowed
    places: int
    shares: tuple[QuotaShared, ...]


def see(state: State, fact: See, now: float) -> Steps:
    is_gone = fact.presence == "missing" and fact.seconds >= state.settings.worker_seconds
    presence = "gone" if is_gone else fact.presence
    if presence != state.board.fleet.workers.get(fact.worker, Worker()).presence:
        yield events.WorkerSeen(fact.worker, presence)


def grant(state: State, fact: Grant, now: float) -> Steps:
    lease = copies.lease_for(state, fact.worker, fact.claim)
    if lease is None or lease.stage != "offered" or jobs.waits_for_branch(state, task := state.tasks[fact.claim.task]):
        return
    if fact.problem:
        yield from home.take_back(state, task, "refused", fact.problem)
    elif not task.halted:
        yield events.TaskGranted(task.id, lease.worker, lease.attempt, fact.base, fact.claim.withheld)


def fetch(state: State, fact: Fetch, now: float) -> Steps:
    lease = state.board.fleet.leases.get(fact.task)
    if not (lease and (lease.attempt, lease.stage) == (fact.attempt, "granted") and not lease.unheard):
        return
    if (task := state.tasks[fact.task]).delivered != fact.commit:
        return
    if fact.problem:
        yield from home.take_back(state, task, "refused", fact.problem)
    else:
        yield events.WorkFetched(task.id, fact.commit)


def share(state: State, fact: Share, now: float) -> Steps:
    yield from worker.keep_within(state, fact.allowed)
    if fact.places != state.board.fleet.places:
        yield events.PlacesHeld(fact.places)
    yield from quota.take_shares(state, fact.shares)


DECIDERS: dict[type, Callable[[State, Any, float], Steps]] = {
    See: see,
    Read: lambda state, fact, now: copies.take_bulletin(state, fact.worker, fact.bulletin),
    Grant: grant,
    Fetch: fetch,
    Obey: lambda state, fact, now: worker.obey(state, fact.frame, fact.allowed, fact.fetched, now),
    Share: share,
}
# The first go before a task's next step is taken, and the others once this machine has filled its own places.
FIRST_RULES = (worker.deliver, home.follow_leases, quota.share_at_home)
LAST_RULES = (home.give_out, troubles.call_for_help)
