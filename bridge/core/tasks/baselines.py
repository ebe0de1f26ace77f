"""A run checks each commit once. A task that starts on one that has passed takes over what those checks showed.

Only a pass is shared. After a failure each task finds out for itself, and no task waits for another to.
"""

from msgspec import json

from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks.state import GreenCommit, Task
from protocol.events.files import BaselineReused, FilesLeftOut
from protocol.text import digest_of

# Tasks start on a recent commit, and one that is forgotten is only checked again.
KEPT_COMMITS = 64
# Any of these may mean that the machine has changed under the run.
DOUBTS = ("check_limit", "check_unavailable", "setup_failed", "red_base")


def key_of(task: Task, commit: str | None) -> str:
    """A timeout is no part of it, since a pass holds under any."""
    checks = [(check.label, check.command, check.lane, check.unsandboxed) for check in task.checks]
    return digest_of(json.encode((commit, checks, task.terms.access)).decode())


def remember(state: State, task: Task, commit: str | None, green: GreenCommit) -> None:
    """For the folds."""
    if (run := state.runs.get(task.run)) and task.in_worktree and not task.machine:
        run.green_commits[key_of(task, commit)] = green
        if len(run.green_commits) > KEPT_COMMITS:
            del run.green_commits[next(iter(run.green_commits))]


def is_unchecked(task: Task) -> bool:
    """Its worktree is set up, and holds a commit on which it has begun no check."""
    if not (task.in_worktree and task.is_untouched) or task.place.baseline or task.place.baseline_begun:
        return False
    setups = [task.results("setup").get(check.label) for check in task.checks if check.lane == "setup"]
    return len(setups) < len(task.checks) and all(outcome == "passed" for outcome in setups)


def reuse(state: State, now: float) -> Steps:
    for task in filter(is_unchecked, state.working_tasks):
        run = state.runs.get(task.run)
        if run and not task.parked and (green := run.green_commits.get(key_of(task, task.place.base))):
            yield BaselineReused(task.id, passed_for=green.task, skipped=dict(green.skipped))
            if left := tuple(path for path in green.left if path not in task.place.left_by_checks):
                yield FilesLeftOut(task.id, left)


def awaits_another(state: State, task: Task) -> bool:
    """Whether another task is running the same checks on the same commit, and all goes well so far."""
    if not (task.run in state.runs and is_unchecked(task)):
        return False
    key = key_of(task, task.place.base)
    begun = (other for other in state.working_tasks if other.run == task.run and is_checking(other))
    same = [other for other in begun if key_of(other, other.place.base) == key]
    return any(other.running for other in same) and not any(map(has_trouble, same))


def is_checking(task: Task) -> bool:
    has_more = any(check.label not in task.place.baseline for check in task.checks if check.lane != "setup")
    return task.is_untouched and task.place.baseline_begun and (has_more or has_trouble(task))


def has_trouble(task: Task) -> bool:
    tries, has_failed = task.place.tries, any(outcome != "passed" for outcome in task.place.baseline.values())
    return has_failed or bool(task.parked or tries.failures or tries.outages or task.phase.retries)
