"""Folds for a task's snapshots, checks and merges."""

from bridge.core.evolve.table import folds
from bridge.core.evolve.tasks import enter, folds_task, rework
from bridge.core.state import State
from bridge.core.tasks.state import Merge, Task
from protocol.events import files as events


@folds_task(events.SnapshotTaken)
def snapshot_taken(state: State, task: Task, event: events.SnapshotTaken, at: float) -> None:
    if event.snapshot != task.snapshot:
        task.progressed, task.authors = True, event.by or task.authors
        task.results.pop("proof", None)
        if task.verdicts and all(task.verdicts.get(member) == "approved" for member in task.reviewers):
            task.once_approved = task.once_approved or task.reviewed
        # No approval outlives a change. What looks like the reviewer's own edit may be a job's that the builder left.
        task.verdicts = {member: verdict for member, verdict in task.verdicts.items() if verdict != "approved"}
    task.snapshot, task.snapshot_seq, task.stale, task.judge = event.snapshot, state.seq, False, ""


@folds_task(events.FilesLeftOut)
def left_out(state: State, task: Task, event: events.FilesLeftOut, at: float) -> None:
    if event.by:
        task.left_by_reviewers += event.paths
        task.results.pop("proof", None)  # The person gets these files too, so the checks must pass beside them.
    else:
        task.left_by_checks += event.paths


@folds_task(events.ChangesSetAside)
def set_aside(state: State, task: Task, event: events.ChangesSetAside, at: float) -> None:
    task.astray = True
    if event.voids:
        task.set_aside = True
        task.verdicts.pop(event.reviewer, None)


@folds_task(events.WorktreeLost)
def worktree_lost(state: State, task: Task, event: events.WorktreeLost, at: float) -> None:
    task.lost = True


@folds_task(events.WorktreeReset)
def worktree_reset(state: State, task: Task, event: events.WorktreeReset, at: float) -> None:
    task.astray = task.lost = False
    if event.rebuilt:
        task.results.pop("setup", None)


@folds(events.WorktreeRemoved)
def worktree_removed(state: State, event: events.WorktreeRemoved, at: float) -> None:
    state.board.spent_worktrees.pop(event.task, None)


@folds_task(events.CheckFinished)
def check_finished(state: State, task: Task, event: events.CheckFinished, at: float) -> None:
    task.results.setdefault(event.purpose, {})[event.label] = event.outcome
    failed = event.outcome != "passed"
    if event.purpose == "baseline" and failed:
        task.baseline.append(state.seq)
    elif event.purpose == "merge" and failed:
        task.failures.append(state.seq)
    elif event.purpose == "proof":
        task.failures = [seq for seq in task.failures if seq != task.runs.get(event.label)]
        task.runs[event.label] = state.seq
        if failed:
            task.failures.append(state.seq)


@folds(events.JobRetried)
def job_retried(state: State, event: events.JobRetried, at: float) -> None:
    if task := state.tasks.get(event.task):
        task.retried_jobs += 1
    elif event.task in state.board.spent_worktrees:
        state.board.spent_worktrees[event.task] += 1


@folds_task(events.ChecksVoided)
def checks_voided(state: State, task: Task, event: events.ChecksVoided, at: float) -> None:
    task.results.pop("proof", None)
    task.voided_runs, task.stale, task.failures = task.voided_runs + 1, True, []
    enter(task, "checking", at)


@folds_task(events.ChecksFailed)
def checks_failed(state: State, task: Task, event: events.ChecksFailed, at: float) -> None:
    task.failed_runs += 1
    rework(task, at)


@folds_task(events.ReviewOpened)
def review_opened(state: State, task: Task, event: events.ReviewOpened, at: float) -> None:
    task.reviewed, task.review, task.failed_runs, task.failures = event.tree, state.seq, 0, []
    task.reviews, task.rounds, task.stale = task.reviews + 1, task.rounds + 1, False
    task.guarded = tuple(f"{change.path} ({change.status})" for change in event.guarded)
    task.runs = {check.label: task.runs[check.label] for check in task.checks if check.label in task.runs}
    # What still stands of the last round goes on with it.
    task.old_findings, task.findings = task.findings, list(task.findings) if task.verdicts else []
    enter(task, "reviewing", at)


@folds_task(events.MergeQueued)
def merge_queued(state: State, task: Task, event: events.MergeQueued, at: float) -> None:
    task.merge = None
    if task.step != "merging":
        enter(task, "merging", at)


@folds_task(events.MergeBegan)
def merge_began(state: State, task: Task, event: events.MergeBegan, at: float) -> None:
    task.merge, task.failures = Merge(event.commit, event.branch, event.tip, event.candidate), []
    task.results.pop("merge", None)


@folds_task(events.MergeIntended, events.MergeFailed)
def merge_decided(state: State, task: Task, event: events.MergeIntended | events.MergeFailed, at: float) -> None:
    if task.merge:
        task.merge.failed = isinstance(event, events.MergeFailed)
        task.merge.intended = not task.merge.failed


@folds_task(events.TaskRebased)
def rebased(state: State, task: Task, event: events.TaskRebased, at: float) -> None:
    task.base, task.start, task.snapshot, task.snapshot_seq = event.base, event.start, event.snapshot, state.seq
    task.conflicts, task.findings, task.baseline, task.reviewed = event.conflicts, [], [], ""
    task.failed_merges, task.rounds = task.failed_merges + 1, 0
    task.results.pop("setup", None)  # What was merged meanwhile may need other packages.
    rework(task, at)
