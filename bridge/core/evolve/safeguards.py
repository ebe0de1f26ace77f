"""Folds for a task's ignored files, and for its old tests."""

from bridge.core.evolve.tasks import folds_task
from bridge.core.state import State
from bridge.core.tasks.state import OldTests, Task
from protocol.events import safeguards as events


@folds_task(events.IgnoredFilesSeen)
def ignored_files_seen(state: State, task: Task, event: events.IgnoredFilesSeen, at: float) -> None:
    ignored = task.place.ignored
    ignored.hidden, ignored.changed = event.hidden, event.changed
    ignored.moved = tuple(path for path in ignored.moved if path in event.hidden)


@folds_task(events.OldTestsDue)
def old_tests_due(state: State, task: Task, event: events.OldTestsDue, at: float) -> None:
    task.round.old_tests = OldTests(event.tree, event.paths, event.checks)


@folds_task(events.OldTestsRan)
def old_tests_ran(state: State, task: Task, event: events.OldTestsRan, at: float) -> None:
    task.round.old_tests.results[event.label] = event.outcome
    if event.outcome not in ("passed", "unavailable"):
        task.round.old_tests.failures.append(state.seq)
