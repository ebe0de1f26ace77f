"""One task's events, folded into its view.

Salvage may have lost any one event, so no fold counts on an earlier one.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from bridge.core.fleet.state import is_elsewhere
from bridge.core.tasks import cautions, description
from bridge.views import task_view as parts
from bridge.views.open_findings import Findings
from bridge.views.task_view import CheckRun, JudgedCriterion, Judgement, LeftOut, Standing, TaskView
from bridge.views.team import Team
from protocol.events import branches, files, fleet, pulls, safeguards, tasks
from protocol.events.base import Event
from protocol.events.upgrades import upgraded

Fold = TypeVar("Fold", bound=Callable[["Story", Any, float], None])

FOLDS: dict[type[Event], list[Callable[["Story", Any, float], None]]] = {}


def folds(*kinds: type[Event]) -> Callable[[Fold], Fold]:
    def register(fold: Fold) -> Fold:
        for kind in kinds:
            FOLDS.setdefault(kind, []).append(fold)
        return fold

    return register


def unjudged(criteria: Iterable[tasks.Criterion]) -> tuple[JudgedCriterion, ...]:
    return tuple(JudgedCriterion(each.id, each.text, each.body) for each in criteria)


class Story:
    """`view` is its own working copy. Others get theirs from `look`."""

    def __init__(self, event: tasks.TaskAdded, at: float, team: Team) -> None:
        self.view = TaskView(
            id=event.task,
            name=event.name or None,
            title=event.title,
            kind=event.terms.kind,
            by=event.by,
            origin=event.origin or None,
            run=event.run or None,
            after=event.after,
            into=event.terms.into or None,
            criteria=unjudged(event.criteria),
            checks=event.checks,
            added_at=at,
        )
        self.terms, self.team = event.terms, team
        self.runs: dict[files.Purpose, list[CheckRun]] = {"setup": [], "baseline": [], "proof": [], "merge": []}
        self.open_run: files.Purpose | None = None  # A task runs one check at a time: the last of this purpose.
        self.batch: list[int] = []  # The places of the proofs that a change of files would void.
        self.standing: dict[str, Judgement] = {}  # By reviewer, the verdicts that the criteria and findings come from.
        self.findings = Findings()
        self.reports: list[tasks.TaskReported] = []
        self.outdated_reports = 0
        self.as_merged = self.view, self.standing  # Before it was last reopened.
        self.is_as_merged = False  # It shows that work again, and has made no worktree for it since.

    def take(self, event: Event, at: float) -> None:
        for meant in upgraded(event):
            for fold in FOLDS[type(meant)]:
                fold(self, meant, at)

    def look(self, standing: Standing | None, daemon_alive: bool) -> TaskView:
        """An open task has a `standing`."""
        view = replace(self.view, **(asdict(standing) if standing else {}))
        runs = {purpose: tuple(runs) for purpose, runs in self.runs.items()}
        if self.open_run and daemon_alive:
            *earlier, last = runs[self.open_run]
            runs[self.open_run] = (*earlier, replace(last, outcome="running"))
        view.open_findings = self.findings.open
        view.setup_runs, view.baseline_runs, view.check_runs, view.merge_runs = runs.values()
        return view

    def cast(self, builder: str, reviewers: Iterable[str]) -> None:
        """With no reviewers named, whom the builder reports to reviews."""
        view, profile = self.view, self.team.profiles.get(builder)
        view.builder, view.reviewers = builder or None, tuple(reviewers) or ((profile.reports_to,) if profile else ())
        view.reviewer = next(iter(view.reviewers), None)

    @folds(tasks.TaskAmended)
    def amended(self, event: tasks.TaskAmended, at: float) -> None:
        view, self.terms = self.view, event.terms or self.terms
        view.checks, view.kind, view.into = event.checks, self.terms.kind, self.terms.into or None
        if event.after is not None:
            view.after = event.after

    @folds(tasks.SpecReplaced)
    def respecified(self, event: tasks.SpecReplaced, at: float) -> None:
        view, self.standing = self.view, {}
        view.title, view.criteria, view.findings = event.title, unjudged(event.criteria), ()
        self.outdated_reports = len(self.reports)

    @folds(tasks.TaskNoted)
    def noted(self, event: tasks.TaskNoted, at: float) -> None:
        self.view.notes += (parts.Note(at, event.text),)

    @folds(tasks.TaskQueued)
    def queued(self, event: tasks.TaskQueued, at: float) -> None:
        if event.builder and not self.view.started_at:
            self.cast(event.builder, self.terms.reviewers)

    @folds(tasks.TaskStarted)
    def started(self, event: tasks.TaskStarted, at: float) -> None:
        view = self.view
        self.cast(event.builder, event.reviewers)
        view.base, view.start, view.started_at, self.is_as_merged = event.base, event.start or None, at, False
        view.snapshot = view.snapshot or view.start
        view.worktree = (event.cwd or None) if view.kind == "worktree" else None

    @folds(tasks.TaskRewound)
    def rewound(self, event: tasks.TaskRewound, at: float) -> None:
        view = self.view
        view.base = view.start = view.snapshot = view.started_at = None
        view.left_out = ()

    @folds(fleet.TaskGranted)
    def granted(self, event: fleet.TaskGranted, at: float) -> None:
        self.view.machine = event.worker
        self.view.attempts += (parts.Attempt(at, event.worker, event.withheld),)

    @folds(fleet.TaskTakenBack)
    def taken_back(self, event: fleet.TaskTakenBack, at: float) -> None:
        """Nothing that was found or proven there holds for the next builder's work."""
        view, was_granted, self.view.machine = self.view, self.view.machine and self.view.attempts, None
        if event.cause == "kept" or not (was_granted or event.reason):
            return
        *earlier, last = view.attempts if was_granted else (*view.attempts, parts.Attempt(at, event.worker))
        view.attempts = (*earlier, replace(last, cause=event.cause, reason=event.reason))
        view.base = view.start = view.snapshot = view.tree = view.started_at = view.accepted_at = None
        view.files = view.guarded = view.authors = view.findings = view.left_out = view.review_cautions = ()
        view.hidden_files = view.ignored_changes = ()
        view.criteria, view.broken_tests, self.findings = unjudged(view.criteria), None, Findings()
        self.standing, self.batch, self.open_run = {}, [], None

    @folds(fleet.WorkReceived)
    def received(self, event: fleet.WorkReceived, at: float) -> None:
        """The same files have another snapshot here, and what was proven of them goes with them."""
        view, there = self.view, self.view.snapshot

        def moved(run: CheckRun) -> CheckRun:
            return replace(run, tree=event.snapshot) if run.tree == there else run

        view.worktree, view.start, view.snapshot = event.cwd, event.start, event.snapshot
        view.tree = event.snapshot if view.tree == there else view.tree
        for runs in self.runs.values():
            runs[:] = map(moved, runs)
        view.old_test_runs = tuple(map(moved, view.old_test_runs))

    @folds(fleet.TaskTakenBack, tasks.TaskEnded)
    def workers_sessions_end(self, event: Event, at: float) -> None:
        """Home is no longer listening when they do."""
        self.end_sessions(is_elsewhere, at)

    def end_sessions(self, left: Callable[[str], bool], at: float) -> None:
        ended = (replace(each, left_at=each.left_at or at) if left(each.name) else each for each in self.view.sessions)
        self.view.sessions = tuple(ended)

    @folds(tasks.TaskPassed)
    def passed(self, event: tasks.TaskPassed, at: float) -> None:
        view, former = self.view, self.view.builder or ""
        view.handovers += (parts.Handover(at, "builder", former=former, to=event.builder),)
        self.cast(event.builder, (former if name == event.builder else name for name in view.reviewers))

    @folds(tasks.ReviewPassed)
    def review_passed(self, event: tasks.ReviewPassed, at: float) -> None:
        view = self.view
        view.handovers += (parts.Handover(at, "reviewer", former=event.reviewer, to=event.successor),)
        self.cast(view.builder or "", (event.successor if name == event.reviewer else name for name in view.reviewers))

    @folds(tasks.PlanDrafted)
    def plan_drafted(self, event: tasks.PlanDrafted, at: float) -> None:
        self.view.plan = parts.Plan(event.text, by=event.agent)

    @folds(tasks.PlanCriticised)
    def plan_criticised(self, event: tasks.PlanCriticised, at: float) -> None:
        if plan := self.view.plan:
            self.view.plan = replace(plan, criticism=event.text, critic=event.agent)

    @folds(tasks.PlanApproved)
    def plan_approved(self, event: tasks.PlanApproved, at: float) -> None:
        if plan := self.view.plan:
            self.view.plan = replace(plan, text=event.text or plan.text, approved_at=at, edited=bool(event.text))

    @folds(tasks.TaskReported)
    def reported(self, event: tasks.TaskReported, at: float) -> None:
        view = self.view
        self.reports.append(event)
        view.summary = event.summary or view.summary
        view.description = description.describe(self.reports, self.outdated_reports)
        view.left_out = tuple(each for each in view.left_out if each.path not in event.kept)

    @folds(files.SnapshotTaken)
    def snapshot_taken(self, event: files.SnapshotTaken, at: float) -> None:
        view = self.view
        view.snapshot, view.caches = event.snapshot, event.caches
        self.findings.note_change(event.changed)
        if not event.changed:
            return
        agents = tuple(dict.fromkeys(map(self.team.member_of, event.by)))
        role = "builder" if agents == (view.builder,) else "other"
        if role == "other" and len(agents) == 1 and agents[0] in view.reviewers:
            role = "reviewer"
        written = {(each.agents, each.role): each.files for each in view.authors}
        written[agents, role] = tuple(sorted({*written.get((agents, role), ()), *event.changed}))
        view.authors = tuple(parts.Author(*who, paths) for who, paths in written.items())

    @folds(files.FilesLeftOut)
    def left_out(self, event: files.FilesLeftOut, at: float) -> None:
        self.view.left_out += tuple(LeftOut(path, event.by or None) for path in event.paths)

    @folds(tasks.ChangesRequested, tasks.TaskSentBack, files.ChecksFailed, tasks.SpecReplaced, files.TaskRebased)
    def reworked(self, event: Event, at: float) -> None:
        """What a reviewer left is the builder's to keep or delete, and the person's acceptance is off."""
        self.view.left_out = tuple(each for each in self.view.left_out if not each.by)
        self.view.accepted_at, self.batch = None, []

    @folds(files.ChangesSetAside)
    def set_aside(self, event: files.ChangesSetAside, at: float) -> None:
        view = self.view
        view.set_aside += (parts.SetAside(at, event.reviewer, event.snapshot, event.changed),)
        if event.voids:
            view.verdicts += (Judgement(view.round, at, event.reviewer, "voided"),)

    @folds(files.WorktreeRemoved, fleet.WorkReturned)
    def worktree_removed(self, event: Event, at: float) -> None:
        self.view.worktree = None

    @folds(files.CheckStarted)
    def check_started(self, event: files.CheckStarted, at: float) -> None:
        self.runs[event.purpose].append(CheckRun(event.label, at, event.input_hash, event.tree))
        self.open_run = event.purpose

    @folds(files.CheckFinished)
    def check_finished(self, event: files.CheckFinished, at: float) -> None:
        runs = self.runs[event.purpose]
        if not (runs and runs[-1].label == event.label and runs[-1].seconds is None):
            runs.append(CheckRun(event.label, at))
        ended = replace(runs[-1], outcome=event.outcome, exit_code=event.exit_code, seconds=event.seconds)
        runs[-1] = replace(ended, output=event.output, changed=event.changed, skipped=event.skipped, flaky=event.flaky)
        if event.purpose == "proof":
            self.batch.append(len(runs) - 1)

    @folds(files.CheckFinished, files.MergeQueued, tasks.TaskSuspended, tasks.TaskParked)
    @folds(tasks.SpecReplaced, tasks.TaskEnded)
    def check_over(self, event: Event, at: float) -> None:
        self.open_run = None

    @folds(files.SetupRequested)
    def setup_requested(self, event: files.SetupRequested, at: float) -> None:
        self.view.requested_setups += (CheckRun(event.label, at, by=event.agent, command=event.command or None),)

    @folds(files.SetupTried)
    def setup_tried(self, event: files.SetupTried, at: float) -> None:
        runs, command = self.view.requested_setups, None
        if runs and (runs[-1].label, runs[-1].by, runs[-1].seconds) == (event.label, event.agent, None):
            runs, at, command = runs[:-1], runs[-1].at, runs[-1].command
        run = CheckRun(event.label, at, tree=event.tree, outcome=event.outcome, output=event.output, by=event.agent)
        self.view.requested_setups = (
            *runs,
            replace(run, command=command, exit_code=event.exit_code, seconds=event.seconds),
        )

    @folds(files.ChecksVoided)
    def checks_voided(self, event: files.ChecksVoided, at: float) -> None:
        for place in self.batch:
            self.runs["proof"][place] = replace(self.runs["proof"][place], voided=True)
        self.batch = []

    @folds(safeguards.IgnoredFilesSeen)
    def ignored_files_seen(self, event: safeguards.IgnoredFilesSeen, at: float) -> None:
        view = self.view
        view.hidden_files, view.ignored_changes = event.hidden, event.changed
        view.kept_in = event.kept_in or None

    @folds(safeguards.OldTestsRan)
    def old_tests_ran(self, event: safeguards.OldTestsRan, at: float) -> None:
        view = self.view
        run = CheckRun(event.label, at, tree=view.snapshot or "", outcome=event.outcome, output=event.output)
        view.old_test_runs += (replace(run, exit_code=event.exit_code, seconds=event.seconds),)

    @folds(files.ReviewOpened)
    def review_opened(self, event: files.ReviewOpened, at: float) -> None:
        view, self.batch = self.view, []
        view.round, view.tree, view.files, view.guarded = view.round + 1, event.tree, event.files, event.guarded
        view.review_cautions = tuple(cautions.of(event))
        view.broken_tests = event.broken_tests
        view.reviews += (parts.Review(view.round, at, event.tree, since=event.since or None),)
        if not event.since:  # Where only a reviewer's edit is judged, its own verdict still stands.
            self.standing = {}

    @folds(tasks.VerdictGiven)
    def verdict_given(self, event: tasks.VerdictGiven, at: float) -> None:
        verdict = Judgement(self.view.round, at, event.reviewer, event.verdict)
        verdict = replace(verdict, summary=event.summary, results=event.results, findings=event.findings)
        self.view.verdicts += (verdict,)
        if event.verdict != "not_run":
            self.standing[event.reviewer] = verdict
            self.findings.take(verdict, self.view.reviewers)
            self.sum_up_verdicts()

    @folds(tasks.ChangesRequested)
    def changes_requested(self, event: tasks.ChangesRequested, at: float) -> None:
        self.findings.send_to_builder(self.standing.values())

    def sum_up_verdicts(self) -> None:
        """A criterion is met only if no reviewer says otherwise."""
        view, verdicts = self.view, self.standing.values()
        found = ((each.reviewer, finding) for each in verdicts for finding in each.findings)
        view.findings = tuple(parts.SignedFinding(**asdict(finding), reviewer=name) for name, finding in found)
        results = [result for each in verdicts for result in each.results]
        by_id = {result.id: asdict(result) for result in sorted(results, key=lambda r: (not r.passed, bool(r.note)))}
        view.criteria = tuple(replace(criterion, **by_id.get(criterion.id, {})) for criterion in view.criteria)

    @folds(tasks.ReviewVoided)
    def review_voided(self, event: tasks.ReviewVoided, at: float) -> None:
        self.view.verdicts += (Judgement(self.view.round, at, event.reviewer, "voided"),)

    @folds(tasks.TaskAccepted)
    def accepted(self, event: tasks.TaskAccepted, at: float) -> None:
        self.view.accepted_at = at

    @folds(files.MergeBegan)
    def merge_began(self, event: files.MergeBegan, at: float) -> None:
        self.view.unsigned = event.unsigned

    @folds(files.MergeFailed)
    def merge_failed(self, event: files.MergeFailed, at: float) -> None:
        self.view.failed_merges += (parts.FailedMerge(at, event.tip or None, event.conflicts),)

    @folds(files.TaskRebased)
    def rebased(self, event: files.TaskRebased, at: float) -> None:
        view = self.view
        view.base, view.start, view.snapshot = event.base, event.start, event.snapshot

    @folds(tasks.TaskEnded)
    def ended(self, event: tasks.TaskEnded, at: float) -> None:
        view = self.view
        view.state, view.outcome, view.ended_at = event.outcome, event.outcome, at
        view.commit, view.branch = event.commit or None, event.branch or None
        if not self.is_as_merged:
            view.snapshot = event.snapshot or None
        approvers = (name for name, each in self.standing.items() if each.verdict == "approved")
        view.approved_by = tuple(approvers) if event.outcome == "approved" else ()

    @folds(tasks.TaskReopened)
    def reopened(self, event: tasks.TaskReopened, at: float) -> None:
        """Nothing that was proven before holds for what comes now."""
        self.as_merged, self.view.gone = (replace(self.view), self.standing), None
        view, self.terms, self.standing, self.is_as_merged = self.view, event.terms, {}, False
        view.earlier_ends += (parts.EarlierEnd(view.outcome, view.ended_at, view.branch, view.commit),)
        view.outcome = view.ended_at = view.accepted_at = view.started_at = view.branch = view.commit = view.run = None
        view.base, view.start, view.snapshot = event.base, event.start or None, event.snapshot or None
        view.state, view.checks, view.criteria = "queued", event.checks, unjudged(view.criteria)
        view.broken_tests = view.machine = None
        view.findings, view.approved_by, view.left_out = (), (), tuple(map(LeftOut, event.left_out))
        if not event.start:
            view.files = view.guarded = view.authors = ()

    @folds(branches.TaskCarried)
    def carried(self, event: branches.TaskCarried, at: float) -> None:
        """It is reopened only to be merged again, so its review stands."""
        merged, self.standing = self.as_merged
        view = self.view = replace(merged, state="queued", checks=self.view.checks, into=self.terms.into, gone=None)
        view.outcome = view.ended_at = view.branch = view.commit = view.run = None
        self.is_as_merged = True

    @folds(pulls.RoundDropped)
    def round_dropped(self, event: pulls.RoundDropped, at: float) -> None:
        """Its pull request is as it was, and so is what was proven of that."""
        merged, self.standing = self.as_merged
        self.view = replace(merged)

    @folds(branches.TaskDropped)
    def dropped(self, event: branches.TaskDropped, at: float) -> None:
        self.view.gone = "dropped"
