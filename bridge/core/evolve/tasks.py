"""Folds for what is asked of a task, who works on it, and what they say. `bridge.core.tasks` gives the theory."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

from msgspec.structs import replace

from bridge.core.evolve.table import folds
from bridge.core.state import HUMAN, State
from bridge.core.tasks import baselines, phases
from bridge.core.tasks.phases import Asking, Building, Draft, Landing, Planning, Queued, Request, Reviewing
from bridge.core.tasks.state import (
    Counts,
    Crew,
    PersonsTree,
    Proof,
    Remote,
    Round,
    Spec,
    SpentWorktree,
    Task,
    Texts,
    Worktree,
)
from protocol.events import files
from protocol.events import tasks as events
from protocol.events.base import Event
from protocol.text import digest_of

# Enough for the inbox. The log has the whole.
WORDS_CHARACTERS = 2500

# A job that began before one of these is out of date, even if the same job is due again.
NEW_ATTEMPTS = (
    events.TaskScheduled,
    events.TaskUnparked,
    events.TaskReported,
    events.VerdictGiven,
    files.SnapshotTaken,
    files.CheckFinished,
    files.WorktreeLost,
    files.WorktreeReset,
    files.MergeQueued,
    files.TaskRebased,
)

TaskFold = TypeVar("TaskFold", bound=Callable[[State, Task, Any, float], None])


def folds_task(*kinds: type) -> Callable[[TaskFold], TaskFold]:
    """For the events of a task that is open. The fold sees it in the phase to which the event leads."""

    def register(fold: TaskFold) -> TaskFold:
        @folds(*kinds)
        def find_and_fold(state: State, event: Any, at: float) -> None:
            if (task := state.tasks.get(event.task)) and change_phase(task, event, at):
                fold(state, task, event, at)
                if isinstance(event, NEW_ATTEMPTS):
                    task.attempt = state.seq

        return fold

    return register


def change_phase(task: Task, event: Event, at: float) -> bool:
    """Return whether the event applies in the task's phase."""
    if type(event) not in phases.MOVING_EVENTS:
        return True
    target = phases.TRANSITIONS[type(task.phase)].get(trigger_of(task, event))
    if target and not isinstance(task.phase, target):
        if target is Building and task.step not in ("queued", "planning"):
            rework(task)
        task.phase = target(at)
    return target is not None


def trigger_of(task: Task, event: Event) -> phases.Trigger:
    if isinstance(event, events.TaskStarted):
        if task.round.carried:
            return type(event), "commit"
        if task.terms.kind in ("review", "fix") and not task.counts.reworks:
            return type(event), "work"
        if task.terms.plan:
            return type(event), "plan"
    return type(event)


def rework(task: Task) -> None:
    """Back to the builder. Nothing that was proven of the work holds for what comes of it."""
    if task.round.left_by_reviewers:  # These files now join the work, unless the builder deletes them.
        task.proof.earlier_writers += tuple(task.crew.reviewers)
    task.round, task.proof = Round(), replace(task.proof, results={}, approvals=[])
    task.counts.reworks += 1


def expect_move(task: Task) -> None:
    if isinstance(task.phase, Asking):
        task.phase.request = Request()


def forget_results(task: Task, forgets: Callable[[str, str], bool]) -> None:
    """Those for which `forgets(label, outcome)`, so that these checks run again."""
    for results in map(task.results, get_args(files.Purpose)):
        for label in [label for label, outcome in results.items() if forgets(label, outcome)]:
            del results[label]


def update_readiness(state: State, task: Task) -> None:
    if task.step == "queued" and not (task.after or task.running or task.machine):
        state.board.ready[task.id] = None
    else:
        state.board.ready.pop(task.id, None)
    if all(other in state.tasks for other in task.after):
        state.board.stranded.pop(task.id, None)
    else:
        state.board.stranded[task.id] = None


def ids_of(criteria: tuple[events.Criterion, ...]) -> tuple[str, ...]:
    return tuple(criterion.id for criterion in criteria)


@folds(events.CheckRegistered)
def check_registered(state: State, event: events.CheckRegistered, at: float) -> None:
    state.checks[event.check.label] = event.check


@folds(events.CheckRemoved)
def check_removed(state: State, event: events.CheckRemoved, at: float) -> None:
    state.checks.pop(event.label, None)
    for remembered in (state.board.checks_by_backlog, state.board.checks_by_branch):
        remembered |= {name: tuple(c for c in checks if c.label != event.label) for name, checks in remembered.items()}


@folds(events.TaskAdded)
def added(state: State, event: events.TaskAdded, at: float) -> None:
    state.counts.tasks += 1
    digest = digest_of(event.spec)
    spec = Spec(state.seq, event.title, ids_of(event.criteria), digest, event.by, name=event.name, root=event.root)
    state.tasks[event.task] = Task(
        event.task, spec, event.terms, event.checks, event.limits, Draft(at), run=event.run, after=list(event.after)
    )
    update_readiness(state, state.tasks[event.task])
    if event.terms.pr:  # Their work may not have reached the forge's base.
        state.tasks[event.task].texts.came_after = [*event.builds_on, *filter(None, [event.origin])]
    if event.root:
        state.board.follow_ups[event.root] = state.board.follow_ups.get(event.root, 0) + 1
    if run := state.runs.get(event.run):
        run.open[event.task] = None


@folds(events.TaskReopened)
def reopened(state: State, event: events.TaskReopened, at: float) -> None:
    state.board.last_end_seq = state.seq
    state.tasks[event.task] = Task(
        id=event.task,
        spec=Spec(event.spec, event.title, event.criteria, event.digest, HUMAN, name=event.name),
        terms=event.terms,
        checks=event.checks,
        limits=event.limits,
        phase=Queued(at),
        crew=Crew(event.builder, session_count=event.sessions),
        place=PersonsTree(base=event.base, start=event.start, left_by_checks=list(event.left_out)),
        proof=Proof(event.snapshot),
        counts=Counts(reworks=1),
        texts=Texts(notes=list(event.notes), reports=list(event.reports)),
    )
    state.board.ready[event.task] = None


@folds_task(events.TaskAmended)
def amended(state: State, task: Task, event: events.TaskAmended, at: float) -> None:
    kept = {(check.label, check.command) for check in task.checks}
    changed = {check.label for check in event.checks if (check.label, check.command) not in kept}
    forget_results(task, lambda label, _: label in changed)
    if changed:
        task.place.tries.failures.clear()
        state.board.green.pop(task.ground, None)
    task.checks, task.limits, task.terms = event.checks, event.limits, event.terms or task.terms
    if event.after is not None:
        task.after = list(event.after)
        update_readiness(state, task)


@folds_task(events.SpecReplaced)
def spec_replaced(state: State, task: Task, event: events.SpecReplaced, at: float) -> None:
    digest, criteria = digest_of(event.spec), ids_of(event.criteria)
    task.spec = replace(task.spec, seq=state.seq, title=event.title, digest=digest, criteria=criteria)
    if isinstance(task.phase, Planning):
        task.texts.plan = task.phase.critique = 0
        expect_move(task)
    elif task.has_begun and not task.is_opening:
        task.texts.findings, task.counts.rounds = [], 0
        rework(task)
        task.phase.restart(at)


@folds_task(events.TaskNoted)
def noted(state: State, task: Task, event: events.TaskNoted, at: float) -> None:
    task.texts.notes.append(state.seq)


@folds_task(events.TaskQueued)
def queued(state: State, task: Task, event: events.TaskQueued, at: float) -> None:
    task.halted = ""
    if not task.has_begun:
        task.crew.builder = event.builder
        task.phase.restart(at)
        update_readiness(state, task)


@folds_task(events.TaskScheduled, events.TaskSuspended)
def scheduled(state: State, task: Task, event: events.TaskScheduled | events.TaskSuspended, at: float) -> None:
    task.running = isinstance(event, events.TaskScheduled)
    update_readiness(state, task)
    if (task.running or task.has_begun) and not task.machine:
        state.board.working[task.id] = None
    else:
        state.board.working.pop(task.id, None)
    if not task.running:
        give_up_candidate(task)


def give_up_candidate(task: Task) -> None:
    """The tree in which it was being checked is the next task's."""
    if isinstance(task.phase, Landing) and task.candidate and task.candidate.stage == "checking":
        task.phase.candidate = None


@folds_task(events.TaskStarted)
def started(state: State, task: Task, event: events.TaskStarted, at: float) -> None:
    task.crew.builder = event.builder
    task.crew.reviewers = list(event.reviewers or (state.agents[event.builder].profile.reports_to,))
    task.place = first_place(task, event)
    task.proof = Proof(task.proof.snapshot or event.start, seq=state.seq, stale=task.step == "checking")
    task.texts.subjects, task.texts.started = event.subjects, state.seq if event.subjects or event.earlier else 0
    if isinstance(task.phase, Asking):
        task.phase.opening = bool(event.start) and not task.round.seed
    if not task.machine:
        task.running, state.board.working[task.id] = True, None
    state.board.ready.pop(task.id, None)
    if task.takes_tree:
        state.board.active_task = task.id


def first_place(task: Task, event: events.TaskStarted) -> PersonsTree | Worktree:
    """A seed lies on an older commit, so it is moved before anybody is asked for anything."""
    if task.machine:
        return Remote(base=event.base, start=event.start, machine=task.machine)
    if task.round.seed:
        onto = f"refs/heads/{task.terms.into}" if task.terms.into else task.terms.base
        return Worktree(event.cwd, event.base, event.start, moves_to=onto)
    place = Worktree if task.in_worktree else PersonsTree
    return place(event.cwd, event.base, event.start, left_by_checks=task.place.left_by_checks)


@folds_task(events.TaskRewound)
def rewound(state: State, task: Task, event: events.TaskRewound, at: float) -> None:
    task.terms, task.place, task.proof = replace(task.terms, base=event.base), PersonsTree(), Proof()
    task.texts.baseline, task.running = [], False
    state.board.working.pop(task.id, None)
    update_readiness(state, task)
    state.board.ready = {other: None for other in state.tasks if other in state.board.ready}  # In the backlog's order.


@folds_task(events.PlanDrafted)
def plan_drafted(state: State, task: Task, event: events.PlanDrafted, at: float) -> None:
    if isinstance(task.phase, Planning):
        task.texts.plan, task.phase.words = state.seq, event.text[:WORDS_CHARACTERS]
        expect_move(task)


@folds_task(events.PlanCriticised)
def plan_criticised(state: State, task: Task, event: events.PlanCriticised, at: float) -> None:
    if isinstance(task.phase, Planning):
        task.phase.critique = state.seq
        expect_move(task)


@folds_task(events.PlanApproved)
def plan_approved(state: State, task: Task, event: events.PlanApproved, at: float) -> None:
    if not task.has_sessions:  # What a reviewer wrote in the person's files before the build is not the builder's.
        reviewers = (state.agents[name] for name in task.crew.reviewers if name in state.agents)
        active = (one for one in reviewers if one.conversation.turns or one.conversation.idle_seq > task.proof.seq)
        task.proof.earlier_writers += tuple(one.profile.name for one in active)
    task.texts.plan, task.parked = state.seq if event.text else task.texts.plan, ""


@folds_task(events.TaskReported)
def reported(state: State, task: Task, event: events.TaskReported, at: float) -> None:
    task.texts.report, task.texts.met = state.seq, 0
    task.texts.reports.append(state.seq)
    if event.commit_message.strip():
        task.texts.message = state.seq
    task.place.left_by_checks = [path for path in task.place.left_by_checks if path not in event.kept]
    if task.step == "checking":
        task.texts.failures, task.texts.checkpoint, task.proof.stale = [], 0, True
        task.phase.restart(at)


@folds_task(events.TaskRemarked)
def remarked(state: State, task: Task, event: events.TaskRemarked, at: float) -> None:
    if event.agent == task.pending_verdict:
        task.texts.findings.append(state.seq)  # A reviewer's closing words often hold what its verdict left out.
    elif task.step != "planning" and (move := task.move) and move.member == event.agent:
        task.request.words = event.text[:WORDS_CHARACTERS]


@folds_task(events.VerdictGiven)
def verdict_given(state: State, task: Task, event: events.VerdictGiven, at: float) -> None:
    if event.verdict == "not_run" or not isinstance(task.phase, Reviewing):
        return
    task.texts.findings.append(state.seq)
    forget_verdict(task, event.reviewer)
    (task.proof.approvals if event.verdict == "approved" else task.round.objections).append(event.reviewer)
    task.phase.pending, task.phase.since, task.proof.stale = event.reviewer, at, True
    expect_move(task)


def forget_verdict(task: Task, member: str) -> None:
    for members in (task.proof.approvals, task.round.objections):
        if member in members:
            members.remove(member)


@folds_task(events.ChangesRequested, events.ReviewVoided)
def sent_back(state: State, task: Task, event: Event, at: float) -> None:
    """Nothing to fold but the change of phase, which `folds_task` makes."""


@folds_task(events.TaskSentBack)
def sent_back_unreviewed(state: State, task: Task, event: events.TaskSentBack, at: float) -> None:
    if isinstance(task.phase, Building):
        task.phase.sent_back = event
    if event.cause == "hidden":
        task.place.ignored.told.append(event.paths)
    else:
        findings = list(task.terms.mends) if event.cause == "findings" else []
        task.texts.findings, task.texts.failures, task.counts.rounds = findings, [], 0


@folds_task(events.TaskAccepted)
def accepted(state: State, task: Task, event: events.TaskAccepted, at: float) -> None:
    task.round.accepted, task.halted = True, ""
    task.proof.stale |= task.step != "reviewing"


@folds_task(events.TaskPassed)
def passed(state: State, task: Task, event: events.TaskPassed, at: float) -> None:
    crew, former = task.crew, state.agents.get(task.crew.builder)
    if not task.has_sessions and former and former.conversation.idle_seq > task.proof.seq:
        task.proof.earlier_writers += (crew.builder,)
    crew.reviewers = [crew.builder if member == event.builder else member for member in crew.reviewers]
    crew.passed_from, crew.builder = crew.builder, event.builder
    task.texts.checkpoint, task.texts.report = event.checkpoint, 0  # The successor has reported nothing yet.
    task.phase.restart(at)


@folds_task(events.ReviewPassed)
def review_passed(state: State, task: Task, event: events.ReviewPassed, at: float) -> None:
    task.crew.reviewers = [event.successor if member == event.reviewer else member for member in task.crew.reviewers]
    expect_move(task)


@folds_task(events.TaskNudged)
def nudged(state: State, task: Task, event: events.TaskNudged, at: float) -> None:
    request = task.request
    request.nudges, request.prompt, request.progressed = request.nudges + 1, "", False


@folds_task(events.TaskParked)
def parked(state: State, task: Task, event: events.TaskParked, at: float) -> None:
    task.parked = event.cause
    if event.cause in baselines.DOUBTS and (run := state.runs.get(task.run)):
        run.green_commits = {}
    give_up_candidate(task)


@folds_task(events.TaskUnparked)
def unparked(state: State, task: Task, event: events.TaskUnparked, at: float) -> None:
    """The limit that stopped it allows as much again, and what could not run is tried again."""
    match task.parked, task.phase:
        case "round_limit", _:
            task.counts.rounds = 0
        case "check_limit", _:
            task.counts.failed_runs = task.counts.failed_merges = 0
        case "unsettled", _:
            task.round.voided_runs = 1
        case "check_unavailable" | "setup_failed" | "red_base", _:
            try_checks_again(task)
        case "dependency", _:
            task.after = [other for other in task.after if other in state.tasks]
            update_readiness(state, task)
        case "taken", _:
            state.board.carrying[task.id] = ""
        case "no_worker", _ if task.id in state.board.fleet.trails:
            state.board.fleet.trails[task.id].refusals.clear()
        case "plan", Planning() as phase:
            phase.refused, task.texts.plan, phase.critique = (task.texts.plan, phase.critique), 0, 0
    task.parked = ""
    task.phase.restart(at)


def try_checks_again(task: Task) -> None:
    forget_results(task, lambda _, outcome: outcome != "passed")
    task.place.tries.outages = 0
    task.proof.stale |= task.step == "checking"  # The person may have mended the cause in its files.
    if task.is_opening:
        task.texts.baseline = []


@folds(events.TaskEnded)
def ended(state: State, event: events.TaskEnded, at: float) -> None:
    board = state.board
    for index in (board.working, board.ready, board.stranded, board.carrying):
        index.pop(event.task, None)
    board.last_end_seq = state.seq
    for known in (board.fleet.leases, board.fleet.trails, board.fleet.hires):
        known.pop(event.task, None)
    if board.active_task == event.task:
        board.active_task = ""
    if task := state.tasks.pop(event.task, None):
        if task.in_worktree and event.commit:
            board.spent_worktrees[task.id] = SpentWorktree(task.files, task.candidate.branch if task.candidate else "")
        leave_run(state, task, event.outcome)
        leave_branch(state, task, merged=bool(event.commit))
        move_up(state, event)
    tell_dependants(state, event)
    forget_stopped_work(state, event.task)


def leave_run(state: State, task: Task, outcome: events.Outcome) -> None:
    if run := state.runs.get(task.run):
        run.open.pop(task.id, None)
        # A commit of the person's that was only carried along is no work of the run's.
        if task.id in run.tasks and not (task.spec.as_written and task.round.carried and outcome == "accepted"):
            run.tasks[task.id] = outcome


def leave_branch(state: State, task: Task, merged: bool) -> None:
    into = task.terms.into
    if not any(other.ground == task.ground for other in state.tasks.values()):
        state.board.green.pop(task.ground, None)
    elif into and merged:
        state.board.green[into] = state.seq


def move_up(state: State, end: events.TaskEnded) -> None:
    """The branch is now at the tip of those that were next in line."""
    for task in state.working_tasks:
        if (merge := task.candidate) and (merge.behind, merge.tip) == (end.task, end.commit):
            merge.behind = ""


def tell_dependants(state: State, end: events.TaskEnded) -> None:
    board, dependants = state.board, [task for task in state.tasks.values() if end.task in task.after]
    for task in dependants:
        if end.outcome not in ("approved", "accepted"):
            board.stranded[task.id] = None
            continue
        if end.commit and not task.terms.into:  # With no branch to start from, it would lack the other's work.
            task.terms = replace(task.terms, base=end.commit)
        task.after.remove(end.task)
        task.texts.came_after.append(end.task)
        update_readiness(state, task)
    if dependants:
        board.ready = {other: None for other in state.tasks if other in board.ready}  # In the backlog's order.


def forget_stopped_work(state: State, task_id: str) -> None:
    """Where a quota pause stopped only this task, there is nothing left to resume."""
    for agent in state.agents.values():
        if agent.work.task == task_id and not agent.stopped_more_than_a_task:
            agent.work.cut = False
            if agent.pause:
                agent.pause.stopped = False
