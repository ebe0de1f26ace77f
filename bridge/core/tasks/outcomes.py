"""What the result of each job means."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks import crew, jobs
from bridge.core.tasks.endings import check_rounds, end, park
from bridge.core.tasks.state import Move, Task
from protocol.events import files as events
from protocol.events.files import CheckOutcome, FileChange, GuardedChange
from protocol.events.tasks import ReviewVoided, TaskStarted

# A formatter settles in one run, and two that disagree never do.
VOIDED_RUNS = 3
RETRIED_JOBS = 2
# An event names at most this many files, where it only tells of them.
NAMED_FILES = 200
OUTPUT_CHARACTERS = 1500


class Changes(Struct, frozen=True):
    """`added` may name a whole new directory."""

    added: tuple[str, ...] = ()
    altered: tuple[str, ...] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        return (*self.altered, *self.added)[:NAMED_FILES]


class Prepared(Struct, frozen=True):
    cwd: str
    base: str | None
    start: str


class Looked(Struct, frozen=True):
    """`changes` are from the task's snapshot, or from its start if it has none."""

    snapshot: str
    changes: Changes
    caches: tuple[str, ...] = ()


class Checked(Struct, frozen=True):
    """The check began on `snapshot`, and `changes` came while it ran."""

    outcome: CheckOutcome
    exit_code: int | None
    output: str
    seconds: float
    snapshot: str
    changes: Changes = Changes()


class Described(Struct, frozen=True):
    """`news` is the diff from the snapshot that was last reviewed. `marked` still have conflict markers."""

    diff: str
    files: tuple[FileChange, ...] = ()
    guarded: tuple[GuardedChange, ...] = ()
    protected: tuple[str, ...] = ()
    marked: tuple[str, ...] = ()
    news: str = ""


class Combined(Struct, frozen=True):
    """With `conflicts` there is no `candidate`. With no branch to merge into, the candidate is the commit itself."""

    commit: str
    branch: str
    tip: str | None
    candidate: str
    conflicts: tuple[str, ...] = ()


class Moved(Struct, frozen=True):
    how: Literal["moved", "stale", "checked_out"]


class Rebased(Struct, frozen=True):
    start: str
    snapshot: str
    conflicts: tuple[str, ...] = ()


class Done(Struct, frozen=True):
    """All that `Reset` and `Remove` have to say."""


class Rebuilt(Struct, frozen=True):
    """The worktree was gone and has been made again, in place of the job."""


class Failed(Struct, frozen=True):
    """`text` gives the cause and the remedy."""

    text: str


Result = Prepared | Looked | Checked | Described | Combined | Moved | Rebased | Done | Rebuilt | Failed


class Conclude(Struct, frozen=True):
    job: jobs.Job
    result: Result


def conclude(state: State, command: Conclude, now: float) -> Steps:
    job = command.job
    if isinstance(job, jobs.Remove):
        if job.task in state.board.spent_worktrees:
            yield removal(job.task, command.result, state.board.spent_worktrees[job.task])
    elif (task := state.tasks.get(job.task)) and job == jobs.due_for(state, task, now):
        if (mishap := mishap_in(job, command.result)) and task.phase.retries < RETRIED_JOBS:
            yield events.JobRetried(task.id, mishap[-OUTPUT_CHARACTERS:])
        else:
            yield from TAKERS[type(command.result)](state, task, job, command.result, now)


def removal(task_id: str, result: Result, retries: int) -> events.JobRetried | events.WorktreeRemoved:
    """A worktree that cannot be removed is left for `abg task prune`."""
    if isinstance(result, Failed) and retries < RETRIED_JOBS:
        return events.JobRetried(task_id, result.text[-OUTPUT_CHARACTERS:])
    return events.WorktreeRemoved(task_id)


def mishap_in(job: jobs.Job, result: Result) -> str:
    """What went wrong, if it is no fault of the work's. It may pass, and trying again costs no tokens."""
    if isinstance(result, Failed):
        return result.text
    if isinstance(job, jobs.RunCheck) and isinstance(result, Checked):
        set_up_failed = job.check.lane == "setup" and result.outcome == "failed"
        if set_up_failed or result.outcome == "unavailable":
            return f"{job.check.label}: {result.output}"
    return ""


def prepared(state: State, task: Task, job: jobs.Prepare, result: Prepared, now: float) -> Steps:
    builder, reviewers = crew.choose(state, task, now)
    yield TaskStarted(task.id, builder, result.base, result.start, result.cwd, reviewers)


def looked(state: State, task: Task, job: jobs.Look, result: Looked, now: float) -> Steps:
    if task.step == "reviewing":
        yield from looked_after_review(state, task, result)
        return
    by = crew.possible_authors(state, task)
    builder = task.agent_for(Move("builder", task.crew.builder))
    if builder in by and not (task.round.voided_runs or task.in_worktree):
        by = (builder,)  # Up to its report the person's tree is the builder's, whatever else the others were doing.
    yield taken(task, result, by)


def taken(task: Task, result: Looked, by: tuple[str, ...]) -> events.SnapshotTaken:
    changed = result.changes.paths
    return events.SnapshotTaken(task.id, result.snapshot, changed, by if changed else (), result.caches)


def looked_after_review(state: State, task: Task, result: Looked) -> Steps:
    reviewer, changes, by = task.pending_verdict or task.panel[-1], result.changes, crew.possible_authors(state, task)
    as_reviewed = events.SnapshotTaken(task.id, task.proof.snapshot, caches=result.caches)
    if result.snapshot == task.proof.snapshot:
        yield as_reviewed
    elif task.in_worktree:
        # It may have approved its own mended version. Once it has been told, its word is for the files as they are.
        voids = bool(changes.altered) and task.verdicts.get(reviewer) == "approved" and not task.counts.voided_verdicts
        yield events.ChangesSetAside(task.id, reviewer, result.snapshot, changes.paths, voids)
        yield as_reviewed
    elif task.proof.snapshot and not changes.altered and set(by) <= {reviewer} and not task.has_sessions:
        yield events.FilesLeftOut(task.id, changes.added, reviewer)
        yield as_reviewed
    else:
        yield taken(task, result, by)
        if "changes_requested" not in task.verdicts.values():
            yield ReviewVoided(task.id, reviewer, tree=result.snapshot)
            yield from check_rounds(state, task)


def checked(state: State, task: Task, job: jobs.RunCheck, result: Checked, now: float) -> Steps:
    label, changes, outcome, output = job.check.label, result.changes, result.outcome, result.output
    if job.purpose == "merge" and job.check.lane != "setup" and changes.altered and outcome == "passed":
        outcome, output = "failed", f"{output}\nIt passed only by changing {', '.join(changes.altered[:20])}."
    yield events.CheckFinished(
        task.id, label, outcome, result.exit_code, output, result.seconds, job.purpose, changes.paths
    )
    # New files are a check's own only if no agent can have made them.
    litters = bool(changes.added) and job.purpose != "merge" and (task.is_opening or not crew.stirred(state, task))
    if litters:
        yield events.FilesLeftOut(task.id, changes.added)
    if outcome == "unavailable":
        yield from park(state, task, "check_unavailable", f"Check {label} of task {task.id} cannot run. {output}")
    elif job.purpose == "setup" and outcome != "passed":
        text = f"The set-up of task {task.id} failed: {job.check.command}\n{output[-OUTPUT_CHARACTERS:]}"
        yield from park(state, task, "setup_failed", text)
    elif job.purpose == "proof" and not counts(task, result, litters):
        yield from void_checks(state, task, label, changes)


def counts(task: Task, result: Checked, litters: bool) -> bool:
    """A check counts for the snapshot that it ran on. One that left files counts once it has run with them there."""
    if result.snapshot != task.proof.snapshot or result.changes.altered:
        return False
    return not result.changes.added or (litters and task.round.voided_runs > 0)


def void_checks(state: State, task: Task, label: str, changes: Changes) -> Steps:
    yield events.ChecksVoided(task.id)
    if task.round.voided_runs > VOIDED_RUNS:
        named = f": {', '.join(changes.paths[:10])}" if changes.paths else ""
        text = (
            f"The files of task {task.id} keep changing while its check {label} runs{named}. "
            "Stop whatever writes them, or have git ignore them."
        )
        yield from park(state, task, "unsettled", text)


def described(state: State, task: Task, job: jobs.Describe, result: Described, now: float) -> Steps:
    faults = (
        ("protect", result.protected, "The person forbade changes to these files. Put them back as they were:"),
        ("conflicts", result.marked, "These files still have conflict markers:"),
    )
    for label, paths, text in faults:
        if paths:
            yield events.CheckStarted(task.id, label, "", task.proof.snapshot)
            yield events.CheckFinished(task.id, label, "failed", None, "\n".join([text, *paths[:NAMED_FILES]]), 0)
    if task.terms.kind == "review" or not jobs.has_failed(task, "proof"):
        reviewer = next((member for member in task.panel if member not in task.verdicts), task.crew.reviewers[0])
        since = "" if job.since == task.place.start else job.since
        news = result.news if len(result.news) < len(result.diff) else ""
        yield events.ReviewOpened(
            task.id, reviewer, task.proof.snapshot, result.diff, result.files, result.guarded, since, news
        )


def combined(state: State, task: Task, job: jobs.Combine, result: Combined, now: float) -> Steps:
    yield events.MergeBegan(task.id, result.commit, result.branch, result.tip, result.candidate)
    if result.conflicts:
        yield events.MergeFailed(task.id, result.tip or "", result.conflicts[:NAMED_FILES])


def moved(state: State, task: Task, job: jobs.MoveBranch, result: Moved, now: float) -> Steps:
    if result.how == "moved":
        yield from end(state, task, "accepted" if task.round.accepted else "approved")
        return
    yield events.MergeQueued(task.id)
    if result.how == "checked_out":
        text = (
            f"Task {task.id} is ready to merge, but the branch {job.branch} is checked out, so it is not moved. "
            "Switch that checkout to another branch."
        )
        yield from park(state, task, "merge_blocked", text)


def rebased(state: State, task: Task, job: jobs.Rebase, result: Rebased, now: float) -> Steps:
    yield events.TaskRebased(task.id, job.tip, result.start, result.snapshot, result.conflicts[:NAMED_FILES])
    if task.counts.failed_merges >= state.settings.failed_check_runs:
        yield from park(
            state, task, "check_limit", f"Task {task.id} has failed to merge {task.counts.failed_merges} times."
        )


def reset(state: State, task: Task, job: jobs.Job, result: Done | Rebuilt, now: float) -> Steps:
    yield events.WorktreeReset(task.id, isinstance(result, Rebuilt))


def failed(state: State, task: Task, job: jobs.Job, result: Failed, now: float) -> Steps:
    merging = task.step == "merging"
    if merging and task.candidate and task.candidate.stage == "checking":
        yield events.MergeQueued(task.id)  # The private tree is the next task's.
    yield from park(state, task, "merge_blocked" if merging else "check_unavailable", f"Task {task.id}: {result.text}")


TAKERS: dict[type, Callable[[State, Task, Any, Any, float], Steps]] = {
    Prepared: prepared,
    Looked: looked,
    Checked: checked,
    Described: described,
    Combined: combined,
    Moved: moved,
    Rebased: rebased,
    Done: reset,
    Rebuilt: reset,
    Failed: failed,
}
