"""Folds for tasks on other machines. `bridge.core.fleet` gives the theory."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from bridge.core.evolve.table import folds
from bridge.core.evolve.tasks import folds_task, update_readiness
from bridge.core.fleet.state import Hire, Lease, Trail, Worker
from bridge.core.state import State
from bridge.core.tasks.phases import Landing, Queued
from bridge.core.tasks.state import (
    Counts,
    Crew,
    PersonsTree,
    Proof,
    Remote,
    Round,
    SpentWorktree,
    Task,
    Texts,
    Worktree,
)
from protocol.events import fleet as events

LeaseFold = TypeVar("LeaseFold", bound=Callable[[State, Task, Lease, Any, float], None])


def folds_lease(*kinds: type) -> Callable[[LeaseFold], LeaseFold]:
    def register(fold: LeaseFold) -> LeaseFold:
        @folds_task(*kinds)
        def find_and_fold(state: State, task: Task, event: Any, at: float) -> None:
            if lease := state.board.fleet.leases.get(task.id):
                fold(state, task, lease, event, at)

        return fold

    return register


@folds(events.WorkerSeen)
def seen(state: State, event: events.WorkerSeen, at: float) -> None:
    fleet = state.board.fleet
    worker = fleet.workers.setdefault(event.worker, Worker())
    if worker.presence == "present":
        fleet.alone_since = at
    worker.presence = event.presence


@folds(events.WorkerHeard)
def heard(state: State, event: events.WorkerHeard, at: float) -> None:
    state.board.fleet.workers.setdefault(event.worker, Worker()).capacity = event.capacity


@folds_task(events.TaskOffered)
def offered(state: State, task: Task, event: events.TaskOffered, at: float) -> None:
    fleet = state.board.fleet
    fleet.workers.setdefault(event.worker, Worker())
    fleet.leases[task.id] = Lease(event.worker, event.attempt, at)
    fleet.trails.setdefault(task.id, Trail("", bool(task.counts.reworks))).builder = task.crew.builder
    task.place, task.running = Remote(machine=event.worker), True
    update_readiness(state, task)


@folds_lease(events.TaskGranted)
def granted(state: State, task: Task, lease: Lease, event: events.TaskGranted, at: float) -> None:
    texts = task.texts
    lease.stage, lease.bases, lease.conditions = "granted", [event.base], (task.terms, task.checks, task.limits)
    lease.brief = [seq for seq in (task.spec.seq, texts.plan, *texts.notes, task.spec.feedback, *texts.failures) if seq]
    lease.told = list(lease.brief)


@folds_lease(events.TaskTakenBack)
def taken_back(state: State, task: Task, lease: Lease, event: events.TaskTakenBack, at: float) -> None:
    fleet = state.board.fleet
    del fleet.leases[task.id]
    if event.cause == "lapsed":
        fleet.workers[lease.worker].lapsed_at = at
    elif event.cause == "refused":
        fleet.trails[task.id].refusals[lease.worker] = event.reason
    if event.cause != "kept":
        queue_again(state, task, fleet.trails[task.id], at)


def queue_again(state: State, task: Task, trail: Trail, at: float) -> None:
    """What the person has said stays, and so does work that once reached home, as the next builder's seed."""
    old = task.texts
    plan = old.plan if task.step != "planning" else 0
    task.texts = Texts(notes=old.notes, came_after=old.came_after, plan=plan)
    if trail.commit:
        task.texts.reports, task.texts.failures = old.reports, old.failures
    task.terms = replace(task.terms, plan=task.terms.plan and not plan)
    task.crew = Crew(trail.builder, session_count=task.crew.session_count)
    task.phase, task.place, task.proof, task.round = Queued(at), PersonsTree(), Proof(), Round(seed=trail.commit)
    task.counts = Counts(reworks=int(trail.is_rework))
    task.running, task.parked = False, ""
    update_readiness(state, task)
    state.board.ready = {other: None for other in state.tasks if other in state.board.ready}  # In the backlog's order.


@folds_lease(events.WorkerInstructed)
def instructed(state: State, task: Task, lease: Lease, event: events.WorkerInstructed, at: float) -> None:
    given = event.instruction
    lease.unheard.append(given)
    lease.told += given.cites
    lease.entries.pop(given.entry, None)
    lease.stage, lease.may_accept = "granted", lease.may_accept or given.verb == "accept"
    if given.tip:
        lease.bases.append(given.tip)
    if given.verb == "terms":
        lease.conditions = task.terms, task.checks, task.limits


@folds_lease(events.EventsCopied)
def copied(state: State, task: Task, lease: Lease, event: events.EventsCopied, at: float) -> None:
    lease.log, lease.copied, lease.stage = event.log, event.through, "granted"


@folds_lease(events.ProgressCopied)
def progressed(state: State, task: Task, lease: Lease, event: events.ProgressCopied, at: float) -> None:
    del lease.unheard[: event.progress.heard - lease.progress.heard]
    lease.log, lease.seq, lease.progress, lease.entries = event.log, event.seq, event.progress, dict(event.entries)


@folds_lease(events.WorkFetched)
def fetched(state: State, task: Task, lease: Lease, event: events.WorkFetched, at: float) -> None:
    lease.stage, task.attempt = "fetched", state.seq


@folds_lease(events.WorkReceived)
def received(state: State, task: Task, lease: Lease, event: events.WorkReceived, at: float) -> None:
    """The proof is of the commit's files. Each machine has snapshots of its own, so it takes this one's name."""
    trail = state.board.fleet.trails[task.id]
    lease.stage, trail.commit, trail.is_rework = "received", event.commit, True
    task.place, task.phase = Worktree(event.cwd, event.base, event.start), Landing(at)
    task.proof.snapshot, task.attempt = event.snapshot, state.seq
    state.board.working[task.id], state.board.fleet.workers[lease.worker].lapsed_at = None, 0


@folds_lease(events.WorkReturned)
def returned(state: State, task: Task, lease: Lease, event: events.WorkReturned, at: float) -> None:
    lease.stage, task.place = "granted", Remote(base=task.place.base, start=task.place.start, machine=lease.worker)
    state.board.working.pop(task.id, None)
    if isinstance(task.phase, Landing):
        task.phase = Landing(at)


@folds(events.PlacesHeld)
def places_held(state: State, event: events.PlacesHeld, at: float) -> None:
    state.board.fleet.places = event.places


@folds_task(events.TaskTaken)
def taken(state: State, task: Task, event: events.TaskTaken, at: float) -> None:
    fleet = state.board.fleet
    fleet.is_used, fleet.hires[task.id] = True, Hire(event.log, event.attempt, state.seq, event.is_round)
    task.crew.session_count = fleet.past[task.id][1] if task.id in fleet.past else 0  # No name may come twice.
    task.round.seed, task.counts.reworks = event.seed, int(event.is_rework)
    task.spec = replace(task.spec, feedback=event.feedback)
    task.texts.plan, task.texts.came_after = event.plan, list(event.came_after)


@folds(events.TaskCleared, events.InstructionHeard)
def hire_changed(state: State, event: events.TaskCleared | events.InstructionHeard, at: float) -> None:
    if (hire := state.board.fleet.hires.get(event.task)) and isinstance(event, events.TaskCleared):
        hire.may_run = event.may_run
    elif hire:
        hire.heard += 1


@folds_task(events.TaskDelivered)
def delivered(state: State, task: Task, event: events.TaskDelivered, at: float) -> None:
    if isinstance(task.phase, Landing):
        task.phase.candidate, task.phase.delivered = None, event.commit


@folds_task(events.TaskReleased)
def released(state: State, task: Task, event: events.TaskReleased, at: float) -> None:
    """Nobody looks after a worker's disk, so the worktree goes in any case. A ref keeps what it held."""
    fleet = state.board.fleet
    if hire := fleet.hires.pop(task.id, None):
        fleet.past[task.id] = hire, task.crew.session_count
    if task.has_begun:
        state.board.spent_worktrees[task.id] = SpentWorktree(task.files, "")
