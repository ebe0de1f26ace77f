"""Folds for a task's snapshots, checks and merges."""

from bridge.core.evolve.table import folds
from bridge.core.evolve.tasks import folds_task, forget_verdict
from bridge.core.state import State
from bridge.core.tasks import baselines, cautions, check_output
from bridge.core.tasks.phases import Building, Candidate, Landing, Reviewing
from bridge.core.tasks.state import GreenCommit, Proof, Task, Worktree
from protocol.events import files as events


@folds_task(events.SnapshotTaken)
def snapshot_taken(state: State, task: Task, event: events.SnapshotTaken, at: float) -> None:
    if event.snapshot != task.proof.snapshot:
        task.request.progressed = True
        if task.verdicts and set(task.crew.reviewers) <= set(task.proof.approvals):
            task.round.once_approved = task.round.once_approved or task.texts.reviewed
        # A change that no agent made, such as a formatter's, leaves the last agent the author.
        # Nor does one between the checks clear those before it, whose work nobody has yet been asked about.
        earlier = task.proof.authors if not event.by or (task.step == "checking" and task.is_looked_at) else ()
        task.proof = Proof(event.snapshot, tuple(dict.fromkeys((*event.by, *earlier))))
    task.proof.seq, task.proof.stale, task.proof.earlier_writers = state.seq, False, ()
    if isinstance(task.phase, Reviewing):
        task.phase.pending = ""


@folds_task(events.FilesLeftOut)
def left_out(state: State, task: Task, event: events.FilesLeftOut, at: float) -> None:
    if event.by:
        task.round.left_by_reviewers += event.paths
        task.proof.results.clear()  # The person gets these files too, so the checks must pass beside them.
    else:
        task.place.left_by_checks += event.paths
        note_green_base(state, task)


@folds_task(events.ChangesSetAside)
def set_aside(state: State, task: Task, event: events.ChangesSetAside, at: float) -> None:
    if isinstance(task.place, Worktree):
        task.place.damage = task.place.damage or "changed"
    if event.voids:
        task.counts.voided_verdicts += 1
        forget_verdict(task, event.reviewer)


@folds_task(events.WorktreeLost)
def worktree_lost(state: State, task: Task, event: events.WorktreeLost, at: float) -> None:
    if isinstance(task.place, Worktree):
        task.place.damage = "lost"


@folds_task(events.WorktreeReset)
def worktree_reset(state: State, task: Task, event: events.WorktreeReset, at: float) -> None:
    if isinstance(task.place, Worktree):
        task.place.damage = ""
    if event.rebuilt:
        task.results("setup").clear()


@folds_task(events.WorktreeCleaned)
def worktree_cleaned(state: State, task: Task, event: events.WorktreeCleaned, at: float) -> None:
    task.proof.cleaned, task.proof.needs_setup = True, event.needs_setup
    task.place.ignored.moved = task.place.ignored.hidden
    task.texts.cleaning = state.seq if event.moved else 0


@folds(events.WorktreeRemoved)
def worktree_removed(state: State, event: events.WorktreeRemoved, at: float) -> None:
    state.board.spent_worktrees.pop(event.task, None)


@folds_task(events.CheckStarted)
def check_started(state: State, task: Task, event: events.CheckStarted, at: float) -> None:
    task.place.baseline_begun |= event.purpose == "baseline"


@folds_task(events.BaselineReused)
def baseline_reused(state: State, task: Task, event: events.BaselineReused, at: float) -> None:
    task.place.baseline = {check.label: "passed" for check in task.checks if check.lane != "setup"}
    task.place.skipped = dict(event.skipped)
    if task.ground and not task.machine:
        state.board.green.setdefault(task.ground, state.seq)


@folds_task(events.CheckFinished)
def check_finished(state: State, task: Task, event: events.CheckFinished, at: float) -> None:
    task.place.doubtful += event.doubtful
    if event.outcome != "unavailable":
        task.place.tries.outages = 0
    if event.retried:
        check_retried(task, event)
        return
    task.results(event.purpose)[event.label] = event.outcome
    task.place.tries.failures.pop(event.label, None)
    if task.candidate:
        candidate_checked(state, task, task.candidate, event)
    if event.flaky and event.label not in task.place.tries.flaky:
        task.place.tries.flaky.append(event.label)
    is_green = has_green_base(task) if event.purpose == "baseline" else has_green_tip(task)
    if task.ground and is_green and not task.machine:
        state.board.green[task.ground] = state.seq
    note_check(state, task, event)
    if event.purpose == "baseline":
        note_green_base(state, task)


def candidate_checked(state: State, task: Task, merge: Candidate, event: events.CheckFinished) -> None:
    if any(check.label == event.label and check.lane != "setup" for check in task.checks):
        merge.left += [path for path in event.changed if not merge.has_touched(path)]
        merge.skipped[event.label] = event.skipped
    merge.touched += event.changed
    if has_passed(task, merge):
        baselines.remember(state, task, merge.id, GreenCommit(task.id, dict(merge.skipped), tuple(merge.left)))


def note_green_base(state: State, task: Task) -> None:
    if (place := task.place).baseline_begun and has_green_base(task):
        green = GreenCommit(task.id, dict(place.skipped), tuple(place.left_by_checks))
        baselines.remember(state, task, place.base, green)


def check_retried(task: Task, event: events.CheckFinished) -> None:
    tree, count = task.place.tries.failures.get(event.label, ("", 0))
    task.place.tries.failures[event.label] = task.checked_tree, count + 1 if tree == task.checked_tree else 1
    if merge := task.candidate:
        merge.results, merge.touched, merge.left = {}, [], []  # It may have left files, so a new tree is made.


def has_passed(task: Task, merge: Candidate) -> bool:
    return all(merge.results.get(check.label) == "passed" for check in task.checks)


def has_green_tip(task: Task) -> bool:
    merge = task.candidate
    return merge is not None and merge.is_bare and has_passed(task, merge)


def has_green_base(task: Task) -> bool:
    results = (task.place.baseline.get(check.label) for check in task.checks if check.lane != "setup")
    return task.is_untouched and all(outcome == "passed" for outcome in results)


def note_check(state: State, task: Task, event: events.CheckFinished) -> None:
    texts, failed = task.texts, event.outcome != "passed"
    if event.purpose == "proof":
        texts.failures = [seq for seq in texts.failures if seq != texts.runs.get(event.label)]
        texts.runs[event.label] = state.seq
        task.proof.skipped[event.label] = event.skipped
    elif event.purpose == "baseline":
        task.place.skipped[event.label] = event.skipped
    if failed and event.purpose != "setup":
        (texts.baseline if event.purpose == "baseline" else texts.failures).append(state.seq)
    if failed and event.purpose in ("proof", "merge"):
        texts.last_failure = failure_of(task, event)


def failure_of(task: Task, event: events.CheckFinished) -> str:
    before = ", as it did before the work" if task.place.baseline.get(event.label, "passed") != "passed" else ""
    return f"Check {event.label} fails{before}:\n{check_output.end_of(event.output)}"


@folds_task(events.JobCut)
def job_cut(state: State, task: Task, event: events.JobCut, at: float) -> None:
    tries = task.place.tries
    tries.cuts, tries.cut_attempt = tries.cuts + 1 if tries.cut_attempt == task.attempt else 1, task.attempt


@folds(events.JobRetried)
def job_retried(state: State, event: events.JobRetried, at: float) -> None:
    if task := state.tasks.get(event.task):
        task.attempt = state.seq
        if event.outage:
            task.place.tries.outages += 1
        else:
            task.phase.retries, task.place.tries.outages = task.phase.retries + 1, 0
    elif event.task in state.board.spent_worktrees:
        state.board.spent_worktrees[event.task].retries += 1


@folds_task(events.ChecksVoided)
def checks_voided(state: State, task: Task, event: events.ChecksVoided, at: float) -> None:
    task.proof.results, task.proof.stale, task.texts.failures = {}, True, []
    task.round.voided_runs += 1
    task.phase.restart(at)


@folds_task(events.ChecksFailed)
def checks_failed(state: State, task: Task, event: events.ChecksFailed, at: float) -> None:
    task.counts.failed_runs += 1


@folds_task(events.ReviewOpened)
def review_opened(state: State, task: Task, event: events.ReviewOpened, at: float) -> None:
    texts, counts = task.texts, task.counts
    counts.reviews, counts.rounds, counts.failed_runs = counts.reviews + 1, counts.rounds + 1, 0
    texts.reviewed, texts.review, texts.failures, task.proof.stale = event.tree, state.seq, [], False
    texts.guarded = tuple(f"{change.path} ({change.status})" for change in event.guarded)
    texts.cautions, texts.withheld = (
        (*cautions.of(event), *cautions.flaky(task.place.tries.flaky)),
        list(event.withheld),
    )
    task.round.to_judge = event.broken_tests.paths if event.broken_tests else ()
    task.round.too_big = event.too_big
    texts.runs = {check.label: texts.runs[check.label] for check in task.checks if check.label in texts.runs}
    # What still stands of the last round goes on with it.
    texts.old_findings, texts.findings = texts.findings, list(texts.findings) if task.verdicts else []


@folds_task(events.MergeQueued)
def merge_queued(state: State, task: Task, event: events.MergeQueued, at: float) -> None:
    if isinstance(task.phase, Landing):
        task.phase.candidate, task.phase.checked_out = None, event.checked_out


@folds_task(events.MergeBegan)
def merge_began(state: State, task: Task, event: events.MergeBegan, at: float) -> None:
    if isinstance(task.phase, Landing):
        task.phase.candidate = Candidate(
            commit=event.commit,
            branch=event.branch,
            tip=event.tip,
            id=event.candidate,
            conflicts=event.conflicts,
            behind=event.behind,
            slot=event.slot,
        )
        task.phase.checked_out, task.phase.delivered = False, ""
        task.texts.failures, task.texts.last_failure = [], ""


@folds_task(events.MergeIntended, events.MergeFailed)
def merge_decided(state: State, task: Task, event: events.MergeIntended | events.MergeFailed, at: float) -> None:
    if task.candidate:
        task.candidate.stage = "failed" if isinstance(event, events.MergeFailed) else "intended"
        task.candidate.conflicts = event.conflicts if isinstance(event, events.MergeFailed) else ()


@folds_task(events.TaskRebased)
def rebased(state: State, task: Task, event: events.TaskRebased, at: float) -> None:
    task.place.base, task.place.start = event.base, event.start
    task.proof = Proof(event.snapshot, task.proof.authors, seq=state.seq)
    task.texts.met = state.seq if event.met else 0
    task.texts.baseline, task.texts.reviewed = [], ""
    if not event.requested:
        task.texts.findings = []
        task.counts.failed_merges, task.counts.rounds = task.counts.failed_merges + 1, 0
    elif isinstance(task.place, Worktree):
        task.place.moves_to = ""
    task.results("setup").clear()  # What was merged meanwhile may need other packages.
    if isinstance(phase := task.phase, Building):  # A second move leaves the conflicts of the first in the files.
        phase.conflicts = tuple(dict.fromkeys((*phase.conflicts, *event.conflicts)))
        phase.clashes = tuple({clash.path: clash for clash in (*phase.clashes, *event.clashes)}.values())
