"""The sentences about a task that its page shares with the lists, the report and a run's result."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from bridge.core.state import title
from bridge.core.tasks.cautions import flaky
from bridge.views import pulls, safeguard_words
from bridge.views.phrases import counted, listed, spaced
from bridge.views.task_view import Judgement, Standing, TaskView
from protocol.events.files import FileChange, GuardedChange
from protocol.events.tasks import Finding

AnyFinding = TypeVar("AnyFinding", bound=Finding)

SEVERITIES = ("high", "medium", "low", "")
HALTS = {"deadline": "stopped at the deadline", "interrupted": "stopped"}
TAKEN_BACK = {
    "gone": "It could not be reached for too long, so the task was taken back.",
    "forgotten": "It no longer had the task.",
    "refused": "The task was taken back.",
}
NO_CHECKS = "This task has no checks, so nothing but a review speaks for it."
UNSIGNED = "Its commit is unsigned: your key did not sign without a prompt."
NO_PROOF = "This task has no checks."


def who(agents: Sequence[str]) -> str:
    return listed([title(name) for name in agents])


def standing(view: Standing) -> str:
    """In a few words, which begin with its `state`."""
    words = state_in_words(view)
    return f"{words}, on {view.machine}" if view.machine and not view.built_on else words


def state_in_words(view: Standing) -> str:
    if view.gone:
        return f"{view.state}, then {view.gone}"
    if view.state == "accepted":
        return "accepted by you"
    if view.needs_you:
        return f"{view.state}, waits for you"
    if view.halted and not view.running:
        return f"{view.state}, {HALTS[view.halted]}"
    if view.waits_for and view.state == "queued":
        return f"queued after {listed(view.waits_for, 3)}"
    if view.worker_wait:
        return f"{view.state}, waits for its worker"
    if view.provider_wait:
        return f"{view.state}, waits for its provider"
    if view.quota_wait:
        return f"{view.state}, waits for quota"
    if view.step not in (None, "draft", "queued") and not view.running:
        return f"{view.state}, waits its turn"
    return view.state


def cautions(view: TaskView) -> Iterator[str]:
    """What a reader who sees only the outcome would wrongly take for granted. Every page and report shows these."""
    if broken := safeguard_words.broken_tests(view):
        yield broken
    if view.outcome == "accepted":
        yield "The person accepted this work as it was. That is their word, and no review's."
    if view.approval_holds is False or view.gone:
        yield lapse(view)
    if view.started_at and view.outcome != "cancelled" and all(check.lane == "setup" for check in view.checks):
        yield NO_CHECKS if view.outcome == "approved" else NO_PROOF
    if view.unsigned and view.commit:
        yield UNSIGNED
    yield from pulls.cautions(view.pull)
    yield from view.review_cautions
    yield from safeguard_words.unseen_files(view)
    runs = (*view.baseline_runs, *view.check_runs, *view.merge_runs)
    yield from flaky(dict.fromkeys(run.label for run in runs if run.flaky))


def skipping(count: int | None) -> str:
    return f"{counted(count, 'test')} skipped" if count else ""


def lapse(view: TaskView) -> str:
    if view.gone in ("dropped", "reverted"):
        return f"The person {view.gone} this work after it was merged. Its spec is not built again."
    if view.commit:
        return f"The approved commit {view.commit[:10]} is no longer on the branch {view.branch}."
    named = f": {listed(view.changed_since_approval)}" if view.changed_since_approval else ""
    return f"The files have changed since the approval, which no longer matches them{named}."


def totals(view: TaskView) -> str:
    added, removed = sum(each.added or 0 for each in view.files), sum(each.removed or 0 for each in view.files)
    return f"{counted(len(view.files), 'file')}, +{added} -{removed}"


def changed_files(view: TaskView) -> list[FileChange]:
    """Those that decide what the checks prove come first."""
    guarded = {each.path for each in view.guarded}
    return sorted(view.files, key=lambda change: change.path not in guarded)


def changes_tests(guarded: Iterable[GuardedChange]) -> str:
    """To follow a subject."""
    return f"changes tests, or what the checks run: {listed([f'{each.path} ({each.status})' for each in guarded])}."


def files_in_brief(view: TaskView) -> Iterator[str]:
    if unproven := safeguard_words.unproven(view):
        yield f"It {changes_tests(unproven)}"
    if view.files:
        yield f"{totals(view)}: {listed([change.path for change in changed_files(view)])}."


def by_severity(findings: Iterable[AnyFinding]) -> list[AnyFinding]:
    return sorted(findings, key=lambda each: (SEVERITIES.index(each.severity), each.file, each.line or 0))


def verdict_words(verdict: Judgement) -> str:
    words = {"voided": "the files changed under the review", "not_run": "no verdict"}
    return words.get(verdict.verdict) or spaced(verdict.verdict)
