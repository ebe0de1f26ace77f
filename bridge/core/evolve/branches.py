"""Folds for a branch that starts again, and for the tasks that are carried onto it."""

from msgspec.structs import replace

from bridge.core.evolve.table import folds
from bridge.core.evolve.tasks import folds_task, update_readiness
from bridge.core.state import State
from bridge.core.tasks.state import Task, Worktree
from protocol.events import branches as events


@folds(events.ResetIntended)
def reset_intended(state: State, event: events.ResetIntended, at: float) -> None:
    state.board.resets[event.branch] = event
    state.board.green.pop(event.branch, None)


@folds(events.ResetEnded)
def reset_ended(state: State, event: events.ResetEnded, at: float) -> None:
    state.board.resets.pop(event.branch, None)
    state.board.last_end_seq = state.seq


@folds_task(events.TaskCarried)
def carried(state: State, task: Task, event: events.TaskCarried, at: float) -> None:
    task.round.carried, task.round.accepted, task.after = event.commit, event.accepted, list(event.after)
    task.spec = replace(task.spec, as_written=event.commit if event.as_written else "")
    state.board.carrying[task.id] = event.commit
    state.board.spent_worktrees.pop(task.id, None)  # Its worktree is made anew.
    update_readiness(state, task)


@folds_task(events.RebaseRequested)
def rebase_requested(state: State, task: Task, event: events.RebaseRequested, at: float) -> None:
    if isinstance(task.place, Worktree):
        task.place.moves_to = event.onto
        task.proof.stale |= task.step == "building"  # The person may have been at its files while it waited.


@folds(events.ChecksRemembered)
def checks_remembered(state: State, event: events.ChecksRemembered, at: float) -> None:
    state.board.checks_by_backlog[event.backlog] = state.board.checks_by_branch[event.branch] = event.checks
