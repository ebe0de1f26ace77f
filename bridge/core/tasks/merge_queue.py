"""The queue of a branch's approved tasks, whose candidates are checked side by side.

Each candidate lies on the one ahead of it, in the hope that this one passes. Its own results mean nothing until the
branch has reached its tip: only then does it move the branch, or go back to its builder. If the one ahead leaves the
line, it is built again without that. A task with no branch to join is a queue of its own.
"""

import itertools

from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks.state import Task
from protocol.events.files import MergeQueued


def queue_of(state: State, task: Task) -> list[Task]:
    tasks = state.working_tasks if task.terms.into else [task]
    return [other for other in tasks if other.terms.into == task.terms.into and is_queued(other)]


def is_queued(task: Task) -> bool:
    goes_back = task.candidate is not None and task.candidate.stage == "failed"
    return task.step == "merging" and task.running and not (task.parked or task.is_held_back or goes_back)


def hope_of(task: Task | None) -> str:
    """Its candidate, while that may yet become the tip of its branch."""
    merge = task.candidate if task and is_queued(task) else None
    return merge.id if merge and not (merge.has_failed or merge.is_bare) else ""


def last_in_line(state: State, task: Task) -> Task | None:
    line = [other for other in queue_of(state, task) if hope_of(other)]
    covered = {other.candidate.behind for other in line if other.candidate}
    return next((other for other in line if other.id not in covered), None)


def is_next(state: State, task: Task) -> bool:
    """Whether its candidate is to be built now. They join the line in the order in which they were approved."""
    queue = queue_of(state, task)
    waiting = [other for other in queue if not other.candidate]
    if min(waiting, key=lambda other: other.phase.since) is not task:
        return False
    # A carried commit is sought on the real branch, and checks that take turns would gain nothing.
    needs_empty_line = task.round.carried or task.terms.access.serial_checks
    return not (needs_empty_line and len(waiting) < len(queue)) and has_local_place(state, task)


def has_local_place(state: State, task: Task) -> bool:
    """Workers may deliver more at once than this machine can check."""
    if (run := state.runs.get(task.run)) is None or run.local_jobs is None:
        return True
    merging = sum(other.run == run.id and is_queued(other) and bool(other.candidate) for other in state.working_tasks)
    return merging < max(1, run.local_jobs)


def free_slot(state: State) -> int:
    """The lowest, since a tree that has been used before is cheap to fill."""
    taken = {task.candidate.slot for task in state.working_tasks if task.candidate and is_queued(task)}
    return next(slot for slot in itertools.count() if slot not in taken)


def close_gaps(state: State, now: float) -> Steps:
    for task in state.working_tasks:
        if (merge := task.candidate) and merge.behind and hope_of(state.tasks.get(merge.behind)) != merge.tip:
            yield MergeQueued(task.id, without=merge.behind)
