"""Which job on a task's files is due. The daemon carries it out, and tells `outcomes` what it found.

A job is due until its result is in the log, so one that a crash cut is simply done again. A result for a job that
is no longer due is ignored.
"""

from collections.abc import Iterator

from msgspec import Struct

from bridge.core.state import State
from bridge.core.tasks import crew
from bridge.core.tasks.state import Task
from protocol.events.files import Purpose
from protocol.events.tasks import Check, Lane

LANES: dict[Purpose, tuple[Lane, ...]] = {
    "setup": ("setup",),
    "baseline": ("static", "behavior"),
    "proof": ("static", "behavior"),
    "merge": ("setup", "static", "behavior"),
}


class Job(Struct, frozen=True):
    task: str


class Prepare(Job, frozen=True):
    """Make the worktree, or win the person's tree from other pairs, and take the first snapshot."""


class Look(Job, frozen=True):
    """Take a snapshot. `after` is when the agents came to rest: one that was begun before that is of no use."""

    after: int


class RunCheck(Job, frozen=True):
    check: Check
    purpose: Purpose


class Describe(Job, frozen=True):
    """Say what the work changes, with the diff from `since` for the reviewer."""

    since: str
    snapshot: str


class Reset(Job, frozen=True):
    """Put the task's snapshot back into its worktree, or make that again if it is lost."""


class Combine(Job, frozen=True):
    """Commit the work, and put it on the tip of the run's branch in a clean tree."""


class MoveBranch(Job, frozen=True):
    branch: str
    new: str
    old: str | None


class Rebase(Job, frozen=True):
    """Carry the work onto `tip` in its worktree."""

    tip: str


class Remove(Job, frozen=True):
    """Remove the worktree of a task that is merged."""


def due(state: State, now: float) -> Iterator[Job]:
    for task in state.working_tasks:
        if job := due_for(state, task, now):
            yield job
    yield from map(Remove, state.board.spent_worktrees)


def due_for(state: State, task: Task, now: float) -> Job | None:
    if task.parked or not task.running:
        return None
    if task.step == "queued":
        return Prepare(task.id)
    if task.damage:
        return Reset(task.id)
    if task.step == "merging":
        return merge_job(state, task)
    if check := preparation(task):
        return check
    if needs_look(state, task):
        return look(state, task, now)
    if task.step in ("checking", "reviewing") and (check := next_check(task, "proof")):
        return check
    if task.step == "checking" and (task.terms.kind == "review" or not has_failed(task, "proof")):
        only_an_edit = task.round.once_approved and task.crew.builder in task.panel
        return Describe(task.id, task.round.once_approved if only_an_edit else task.place.start, task.proof.snapshot)
    return None


def preparation(task: Task) -> RunCheck | None:
    """What comes before anybody is asked for anything."""
    if task.in_worktree and (setup := next_check(task, "setup")):
        return setup
    return next_check(task, "baseline") if task.is_opening else None


def needs_look(state: State, task: Task) -> bool:
    if task.proof.stale:
        return True
    # The last verdict is in, and the snapshot must be newer than anything that an agent did.
    concluding = task.step == "reviewing" and not task.move and not task.in_worktree and task.terms.kind != "review"
    return concluding and any(state.agents[name].conversation.idle_seq > task.proof.seq for name in task.agents)


def look(state: State, task: Task, now: float) -> Look | None:
    """A reviewer's other business delays only the end of the review."""
    awaited = [
        name for name in task.agents if task.has_sessions or task.step == "reviewing" or name == task.crew.builder
    ]
    if not all(crew.is_still(state, task, name, now) for name in awaited):
        return None
    return Look(task.id, max((state.agents[name].conversation.idle_seq for name in awaited), default=0))


def next_check(task: Task, purpose: Purpose) -> RunCheck | None:
    """Every check of a lane runs, so that the builder learns all at once. A failed lane spares the next."""
    results = task.results(purpose)
    spares = purpose != "baseline" and task.terms.kind != "review"
    for lane in LANES[purpose]:
        checks = [check for check in task.checks if check.lane == lane]
        if check := next((check for check in checks if check.label not in results), None):
            return RunCheck(task.id, check, purpose)
        if spares and any(results[check.label] != "passed" for check in checks):
            break
    return None


def has_failed(task: Task, purpose: Purpose) -> bool:
    return any(outcome != "passed" for outcome in task.results(purpose).values())


def merge_job(state: State, task: Task) -> Job | None:
    merge = task.candidate
    if merge is None:
        return Combine(task.id) if is_next_to_merge(state, task) else None
    if merge.stage == "failed":
        return Rebase(task.id, merge.tip or task.place.base or "")
    if merge.stage == "intended":
        return MoveBranch(task.id, task.terms.into, merge.id, merge.tip)
    return next_check(task, "merge")


def is_next_to_merge(state: State, task: Task) -> bool:
    """One merge at a time has the private tree, and the rest wait in the order in which they were approved."""
    queue = [other for other in state.working_tasks if other.step == "merging" and other.running and not other.parked]
    if any(other.candidate and other.candidate.stage != "failed" for other in queue):
        return False
    return min((other for other in queue if not other.candidate), key=lambda other: other.phase.since) is task
