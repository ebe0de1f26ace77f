"""What the result of each job means."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bridge.core import inbox
from bridge.core.fleet import gate
from bridge.core.pulls import landing
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks import (
    bases,
    branch_resets,
    check_output,
    crew,
    jobs,
    merge_queue,
    old_tests,
    results,
    retries,
    safeguards,
    skips,
)
from bridge.core.tasks.endings import check_rounds, end, park, unpark
from bridge.core.tasks.results import NAMED_FILES, Changes, Checked, Failed, JobResult, Taken
from bridge.core.tasks.state import Move, Task
from protocol.events import files as events
from protocol.events.tasks import ParkCause, ReviewVoided, TaskStarted
from protocol.text import digest_of

# A formatter settles in one run, and two that disagree never do.
VOIDED_RUNS = 3
RETRIED_JOBS = 2
OUTPUT_CHARACTERS = 1500


class Begin(Struct, frozen=True):
    job: jobs.Job


class Conclude(Struct, frozen=True):
    job: jobs.Job
    result: JobResult


class KeepLastSnapshot(Struct, frozen=True):
    """The result of `jobs.last_snapshot`."""

    job: jobs.TakeSnapshot
    result: Taken


class LoseWorktree(Struct, frozen=True):
    """One of the `expected_worktrees` is not there."""

    task: str


def begin(state: State, command: Begin, now: float) -> Steps:
    """Return whether the job may start."""
    if not jobs.is_due(state, job := command.job, now):
        return False
    if isinstance(job, jobs.RunCheck):
        tree = job.candidate if isinstance(job, jobs.CheckCandidate) else job.files.snapshot
        given = digest_of(f"{job.check.command}\0{job.check.unsandboxed}\0{tree}")
        yield events.CheckStarted(job.task, job.check.label, given, tree, job.purpose)
    return True


def conclude(state: State, command: Conclude, now: float) -> Steps:
    if not jobs.is_due(state, job := command.job, now):
        return
    result = retries.owned(state, job, command.result)
    if isinstance(result, results.Blocked):
        yield from blocked(state, job, result.text)
    elif isinstance(job, jobs.ResetBranch):
        yield from branch_resets.conclude(state, job, result)
    elif isinstance(job, jobs.Remove):
        yield removed(job, result)
    elif isinstance(job, jobs.AwaitBranch):  # If git failed, the merge will say why.
        yield from unpark(state, state.tasks[job.task])
    elif not (yield from retry(state, state.tasks[job.task], job, result)):
        yield from HANDLERS[type(result)](state, state.tasks[job.task], job, result, now)


def retry(state: State, task: Task, job: jobs.Job, result: JobResult) -> Steps:
    """Return whether the job is to be done again."""
    if isinstance(job, jobs.RunCheck) and isinstance(result, Checked) and retries.is_outage(state, job, result):
        if is_retried := retries.may_wait_out(state, task):
            yield from retries.wait_out(state, task, job.check, result.output)
    elif is_retried := bool(error := transient_error(job, result)) and task.phase.retries < RETRIED_JOBS:
        yield events.JobRetried(job.task, error[-OUTPUT_CHARACTERS:])
    return is_retried


def keep_last_snapshot(state: State, command: KeepLastSnapshot, now: float) -> Steps:
    job, result = command.job, command.result
    is_due = job == jobs.last_snapshot(state, job.task)
    if is_due and result.snapshot != job.files.snapshot:
        yield events.SnapshotTaken(job.task, result.snapshot, result.changes.paths)
    if is_due:
        yield from safeguards.note_ignored(state.tasks[job.task], result)


def expected_worktrees(state: State) -> list[str]:
    return [task.id for task in state.working_tasks if task.in_worktree and task.has_begun and task.damage != "lost"]


def lose_worktree(state: State, command: LoseWorktree, now: float) -> Steps:
    if command.task in expected_worktrees(state):
        yield events.WorktreeLost(command.task)


def blocked(state: State, job: jobs.Job, text: str) -> Steps:
    """Keep the inbox's one entry about a busy work tree true."""
    if text and [entry.text for entry in inbox.find(state.inbox, "tree_busy")] != [text]:
        yield from inbox.clear(state, "tree_busy")
        yield from inbox.put(state, "tree_busy", text, subject=job.task)


def clear_tree_busy(state: State, now: float) -> Steps:
    for entry in inbox.find(state.inbox, "tree_busy"):
        task = state.tasks.get(entry.subject)
        if not (task and task.step == "queued" and task.running):
            yield inbox.cleared(entry, "settled")


def removed(job: jobs.Remove, result: JobResult) -> events.JobRetried | events.WorktreeRemoved:
    """A worktree that cannot be removed is left for `abg task prune`."""
    if isinstance(result, Failed) and job.attempt < RETRIED_JOBS:
        return events.JobRetried(job.task, result.text[-OUTPUT_CHARACTERS:])
    return events.WorktreeRemoved(job.task)


def transient_error(job: jobs.Job, result: JobResult) -> str:
    """What went wrong, if it is no fault of the work's. It may pass, and trying again costs no tokens."""
    if isinstance(result, Failed):
        return result.text
    if isinstance(job, jobs.MoveBranch) and result == results.Moved("checked_out"):
        return f"The branch {job.branch} is checked out."
    if isinstance(job, jobs.RunCheck) and isinstance(result, Checked):
        set_up_failed = job.check.lane == "setup" and result.outcome == "failed"
        if set_up_failed or result.outcome == "unavailable":
            return f"{job.check.label}: {result.output}"
    return ""


def prepared(state: State, task: Task, job: jobs.Prepare, result: results.Prepared, now: float) -> Steps:
    if task.machine:
        yield from gate.receive(state, task, result)
        return
    builder, reviewers = crew.choose(state, task.terms, task.crew.builder, now, task)
    yield TaskStarted(
        task.id,
        builder,
        result.base,
        result.start,
        cwd=result.cwd,
        reviewers=reviewers,
        subjects=result.subjects,
        earlier=result.earlier,
    )
    if result.snapshot:  # Any of them may have changed the person's files since a reopened task ended.
        yield events.SnapshotTaken(task.id, result.snapshot, by=() if task.in_worktree else tuple(task.agents))


def taken(state: State, task: Task, job: jobs.TakeSnapshot, result: Taken, now: float) -> Steps:
    by = crew.possible_authors(state, task)
    builder = task.agent_for(Move("builder", task.crew.builder))
    # What a reviewer alone leaves in a worktree is nobody's work.
    if task.step != "reviewing" or task.takes_tree or builder in by:
        yield from safeguards.note_ignored(task, result)
    if task.step == "reviewing":
        yield from taken_after_review(state, task, result)
        return
    if builder in by and not (task.is_looked_at or task.in_worktree):
        by = (builder,)  # Up to its report the person's tree is the builder's, whatever else the others were doing.
    yield snapshot_taken(task, result, tuple(dict.fromkeys((*by, *task.proof.earlier_writers))))
    yield from safeguards.send_back_early(task)


def snapshot_taken(task: Task, result: Taken, by: tuple[str, ...]) -> events.SnapshotTaken:
    changed = result.changes.paths
    return events.SnapshotTaken(task.id, result.snapshot, changed, by if changed else (), result.caches)


def taken_after_review(state: State, task: Task, result: Taken) -> Steps:
    reviewer, by = task.pending_verdict or task.panel[-1], crew.possible_authors(state, task)
    if result.snapshot != task.proof.snapshot:
        if not (apart := kept_apart(task, reviewer, result, by)):
            yield snapshot_taken(task, result, by)
            if not task.round.objections:
                yield ReviewVoided(task.id, reviewer, tree=result.snapshot)
                yield from check_rounds(state, task)
            return
        yield apart
    yield events.SnapshotTaken(task.id, task.proof.snapshot, caches=result.caches)


def kept_apart(
    task: Task, reviewer: str, result: Taken, by: tuple[str, ...]
) -> events.ChangesSetAside | events.FilesLeftOut | None:
    """How what changed during a review stays out of the work, if it can."""
    changes = result.changes
    if task.in_worktree:
        # It may have approved its own mended version. Once it has been told, its word is for the files as they are.
        voids = bool(changes.altered) and reviewer in task.proof.approvals and not task.counts.voided_verdicts
        return events.ChangesSetAside(task.id, reviewer, result.snapshot, changes.paths, voids)
    if task.proof.snapshot and not changes.altered and set(by) <= {reviewer} and not task.has_sessions:
        return events.FilesLeftOut(task.id, changes.added, reviewer)
    return None


def candidate_checked(state: State, task: Task, job: jobs.CheckCandidate, result: Checked) -> Steps:
    """The commit is what it is, so a check that changes its files has not passed on it."""
    retried = retries.is_worth_another(state, task, job, result)
    altered = [path for path in result.changes.altered if not (task.candidate and task.candidate.has_touched(path))]
    if job.check.lane != "setup" and altered and result.outcome == "passed":
        output = f"{result.output}\nIt passed only by changing {', '.join(altered[:20])}."
        result = replace(result, outcome="failed", output=output)
    yield check_finished(task, job, result, retried)
    yield from park_if_it_cannot_run(state, task, job, result)


def checked(state: State, task: Task, job: jobs.RunCheck, result: Checked, now: float) -> Steps:
    if isinstance(job, jobs.CheckCandidate):
        yield from candidate_checked(state, task, job, result)
        return
    # New files are a check's own only if no agent can have made them.
    alone = not crew.possible_writers(state, task)
    finished = check_finished(task, job, result, retries.is_worth_another(state, task, job, result))
    yield replace(finished, doubtful=() if alone else result.changes.added[:NAMED_FILES])
    left = (*result.changes.added, *rewritten(task, result.changes)) if alone else ()
    if left:
        yield events.FilesLeftOut(task.id, left)
    yield from park_if_it_cannot_run(state, task, job, result)
    if job.purpose == "proof" and not task.parked and not counts(task, result, left):
        yield from void_checks(state, task, job.check.label, result.changes)


def rewritten(task: Task, changes: Changes) -> list[str]:
    """A doubtful file that the check keeps writing is its own after all. A formatter would have settled."""
    return [path for path in changes.altered if task.round.voided_runs and path in task.place.doubtful]


def check_finished(task: Task, job: jobs.RunCheck, result: Checked, retried: bool) -> events.CheckFinished:
    return events.CheckFinished(
        task=job.task,
        label=job.check.label,
        outcome=result.outcome,
        exit_code=result.exit_code,
        output=result.output,
        seconds=result.seconds,
        purpose=job.purpose,
        changed=result.changes.paths,
        skipped=skips.count(result.output),
        retried=retried,
        flaky=retries.is_flaky(task, job, result),
    )


def park_if_it_cannot_run(state: State, task: Task, job: jobs.RunCheck, result: Checked) -> Steps:
    if result.outcome == "unavailable":
        text = f"Check {job.check.label} of task {task.id} cannot run. {check_output.end_of(result.output)}"
        yield from park(state, task, "check_unavailable", text)
    elif job.purpose == "setup" and result.outcome != "passed":
        text = f"The set-up of task {task.id} failed: {job.check.command}\n{check_output.end_of(result.output)}"
        yield from park(state, task, "setup_failed", text)
    elif job.purpose == "baseline" and task.place.baseline.get(job.check.label, "passed") != "passed":
        yield from bases.park_if_red(state, task, job.check, result)


def counts(task: Task, result: Checked, left: tuple[str, ...]) -> bool:
    """A check counts for the snapshot that it ran on. One that left files counts once it has run with them there."""
    if result.snapshot != task.proof.snapshot or result.changes.altered:
        return False
    return not result.changes.added or (bool(left) and task.round.voided_runs > 0)


def void_checks(state: State, task: Task, label: str, changes: Changes) -> Steps:
    yield events.ChecksVoided(task.id)
    if task.round.voided_runs > VOIDED_RUNS:
        named = f": {', '.join(changes.paths[:10])}" if changes.paths else ""
        text = (
            f"The files of task {task.id} keep changing while its check {label} runs{named}. "
            "Stop whatever writes them, or have git ignore them."
        )
        yield from park(state, task, "unsettled", text)


def tried_old_tests(
    state: State, task: Task, job: jobs.RunOldTests, result: results.TriedOldTests, now: float
) -> Steps:
    run = result.run
    if run.snapshot == task.proof.snapshot:
        yield from old_tests.record(task, job.check.label, result)
    alone = run.snapshot == task.proof.snapshot and not crew.possible_writers(state, task)
    if alone and run.changes.added:
        yield events.FilesLeftOut(task.id, run.changes.added)
    if run.snapshot != task.proof.snapshot or run.changes.paths:
        yield from void_checks(state, task, job.check.label, run.changes)


def diffed(state: State, task: Task, job: jobs.Diff, result: results.Diffed, now: float) -> Steps:
    faults = (
        ("protect", result.protected, "The person forbade changes to these files. Put them back as they were:"),
        ("conflicts", result.marked, "These files still have conflict markers. Settle what each of them shows:"),
        ("secrets", result.copies, "These files hold a copy of a secret of the person's. Take it out:"),
    )
    for label, paths, text in faults:
        if paths:
            yield events.CheckStarted(task.id, label, "", task.proof.snapshot)
            yield events.CheckFinished(task.id, label, "failed", None, "\n".join([text, *paths[:NAMED_FILES]]), 0)
    if not jobs.must_fix(task):
        yield old_tests.call_for(task, result) or review_opened(task, job, result)


def review_opened(task: Task, job: jobs.Diff, result: results.Diffed) -> events.ReviewOpened:
    return events.ReviewOpened(
        task=task.id,
        reviewer=task.next_reviewer.member if task.next_reviewer else task.crew.reviewers[0],
        tree=task.proof.snapshot,
        diff=result.diff,
        files=result.files,
        guarded=old_tests.still_in_doubt(task, result.guarded),
        since="" if job.since == task.place.start else job.since,
        news=result.news if len(result.news) < len(result.diff) else "",
        withheld=result.withheld[:NAMED_FILES],
        exposed=result.exposed[:NAMED_FILES],
        packages=result.packages[:NAMED_FILES],
        more_skipped=skips.risen(task.place.skipped, task.proof.skipped),
        broken_tests=old_tests.broken(task),
        too_big=result.too_big[:NAMED_FILES],
        empty=not result.files,
    )


def cleaned(state: State, task: Task, job: jobs.Clean, result: results.Cleaned, now: float) -> Steps:
    to = result.to if result.moved else ""
    yield events.WorktreeCleaned(task.id, moved=result.moved[:NAMED_FILES], to=to, needs_setup=result.needs_setup)


def built(state: State, task: Task, job: jobs.BuildCandidate, result: results.Built, now: float) -> Steps:
    if result.empty and job.behind:  # One of those ahead does the same, and may yet fail.
        yield merge_began(state, job, replace(result, tip=job.onto, candidate=""))
    elif result.empty and landing.end_before_round(state, task):  # Its reviewer agrees that nothing need change.
        yield from end(state, task, "approved")
    elif result.empty and not job.may_be_empty:
        yield from safeguards.park_unchanged(state, task)
    elif result.taken_by and not result.empty:
        yield from safeguards.park_taken(state, task, result)
    else:
        yield merge_began(state, job, result)
        if result.is_there:  # The branch does not move, so there is nothing to check, and no builder to blame.
            yield from end(state, task, "accepted" if task.round.accepted else "approved")


def merge_began(state: State, job: jobs.BuildCandidate, result: results.Built) -> events.MergeBegan:
    return events.MergeBegan(
        task=job.task,
        commit=result.commit,
        branch=result.branch,
        tip=result.tip,
        candidate=result.candidate,
        unsigned=result.unsigned,
        behind=job.behind,
        conflicts=result.conflicts[:NAMED_FILES],
        slot=merge_queue.free_slot(state),
    )


def candidate_lost(state: State, task: Task, job: jobs.Job, result: results.CandidateLost, now: float) -> Steps:
    yield events.MergeQueued(task.id)


def moved(state: State, task: Task, job: jobs.MoveBranch, result: results.Moved, now: float) -> Steps:
    if result.how == "moved":
        yield from end(state, task, "accepted" if task.round.accepted else "approved")
        return
    yield events.MergeQueued(task.id, checked_out=result.how == "checked_out")
    if result.how == "checked_out":
        text = (
            f"Task {task.id} is ready to merge, but the branch {job.branch} is checked out, so it is not moved. "
            "Switch that checkout to another branch, and the task goes on by itself."
        )
        yield from park(state, task, "merge_blocked", text)


def rebased(state: State, task: Task, job: jobs.Rebase, result: results.Rebased, now: float) -> Steps:
    yield events.TaskRebased(
        task.id,
        result.base,
        result.start,
        result.snapshot,
        result.conflicts[:NAMED_FILES],
        clashes=result.clashes[:NAMED_FILES],
        met=result.met,
        requested=(requested := task.step != "merging"),
    )
    if not requested and (failures := task.counts.failed_merges) >= state.settings.failed_check_runs:
        text = f"Task {task.id} has failed to merge {failures} times. {task.texts.last_failure}"
        yield from park(state, task, "check_limit", text.rstrip())


def reset(state: State, task: Task, job: jobs.Reset | jobs.Rebuild, result: results.Done, now: float) -> Steps:
    yield events.WorktreeReset(task.id, rebuilt=isinstance(job, jobs.Rebuild))


def tree_lost(state: State, task: Task, job: jobs.Job, result: results.TreeLost, now: float) -> Steps:
    yield events.WorktreeLost(task.id)


def failed(state: State, task: Task, job: jobs.Job, result: Failed, now: float) -> Steps:
    cause: ParkCause = "merge_blocked" if task.step == "merging" else "check_unavailable"
    yield from park(state, task, cause, f"Task {task.id}: {result.text}")


HANDLERS: dict[type, Callable[[State, Task, Any, Any, float], Steps]] = {
    results.Prepared: prepared,
    Taken: taken,
    Checked: checked,
    results.TriedOldTests: tried_old_tests,
    results.Diffed: diffed,
    results.Cleaned: cleaned,
    results.Built: built,
    results.CandidateLost: candidate_lost,
    results.Moved: moved,
    results.Rebased: rebased,
    results.Done: reset,
    results.TreeLost: tree_lost,
    Failed: failed,
}
