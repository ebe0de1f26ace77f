"""Proving whether the work has weakened its tests, by running the old ones on the new code.

If they pass, the change to them hides nothing, and nobody is warned of it. If they fail, that may be just what was
asked for, so the work does not fail: no approval counts that has not judged each changed file by name.
"""

from bridge.core.steps import Steps
from bridge.core.tasks.cautions import NAMED_FILES
from bridge.core.tasks.results import Diffed, TriedOldTests
from bridge.core.tasks.state import OldTests, Task
from protocol.errors import Refused
from protocol.events.files import BrokenTests, GuardedChange
from protocol.events.safeguards import OldTestsDue, OldTestsRan
from protocol.events.tasks import Check, Result


def of(task: Task) -> OldTests:
    """Blank, unless it is about the task's snapshot."""
    return task.round.old_tests if task.round.old_tests.tree == task.proof.snapshot else OldTests()


def call_for(task: Task, diff: Diffed) -> OldTestsDue | None:
    """A review alone may change no file. A set-up runs only if it also builds, and so may compile the tests."""
    if not diff.swappable or of(task).tree or task.terms.kind == "review":
        return None
    lanes = ("setup", "static", "behavior") if task.proof.needs_setup else ("static", "behavior")
    checks = [check for lane in lanes for check in task.checks if check.lane == lane]
    if all(check.lane == "setup" for check in checks):
        return None
    return OldTestsDue(task.id, task.proof.snapshot, diff.swappable, tuple(check.label for check in checks))


def next_check(task: Task) -> Check | None:
    old, by_label = of(task), {check.label: check for check in task.checks}
    return next((by_label[label] for label in old.checks if label in by_label and label not in old.results), None)


def record(task: Task, label: str, result: TriedOldTests) -> Steps:
    run = result.run
    yield OldTestsRan(
        task=task.id,
        label=label,
        outcome="unavailable" if result.fails_anyway else run.outcome,
        exit_code=run.exit_code,
        output=run.output,
        seconds=run.seconds,
    )


def still_in_doubt(task: Task, guarded: tuple[GuardedChange, ...]) -> tuple[GuardedChange, ...]:
    old = of(task)
    cleared = set(old.paths) if set(old.results.values()) == {"passed"} else set()
    return tuple(change for change in guarded if change.path not in cleared)


def broken(task: Task) -> BrokenTests | None:
    old = of(task)
    failed = tuple(label for label, outcome in old.results.items() if outcome not in ("passed", "unavailable"))
    return BrokenTests(checks=failed, paths=old.paths[:NAMED_FILES]) if failed else None


def check_judged(task: Task, results: tuple[Result, ...]) -> None:
    """For an approval."""
    judged = {result.id for result in results if result.note.strip()}
    if missing := [path for path in task.round.to_judge if path not in judged]:
        raise Refused(
            "bad_results",
            f"The old tests fail on this work, so judge each change to them. Add a result for {', '.join(missing)}, "
            'with the path as its "id", and a "note" on why the spec calls for that change.',
        )
