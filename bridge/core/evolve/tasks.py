"""Folds for what is asked of a task, who works on it, and what they say. `bridge.core.tasks` gives the theory."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from bridge.core.evolve.table import folds
from bridge.core.state import State
from bridge.core.tasks.state import Step, Task
from protocol.events import tasks as events
from protocol.text import digest_of

# Enough for the inbox. The log has the whole.
WORDS_CHARACTERS = 2500

TaskFold = TypeVar("TaskFold", bound=Callable[[State, Task, Any, float], None])


def folds_task(*kinds: type) -> Callable[[TaskFold], TaskFold]:
    """For the events of a task that is open."""

    def register(fold: TaskFold) -> TaskFold:
        @folds(*kinds)
        def find_and_fold(state: State, event: Any, at: float) -> None:
            if task := state.tasks.get(event.task):
                fold(state, task, event, at)

        return fold

    return register


def enter(task: Task, step: Step, at: float) -> None:
    task.step, task.since, task.retried_jobs = step, at, 0
    expect_move(task)


def expect_move(task: Task) -> None:
    task.prompt, task.turn_over, task.nudges, task.words = "", False, 0, ""


def rework(task: Task, at: float) -> None:
    """Back to the builder. Nothing that was proven of the work holds for what comes of it."""
    task.verdicts, task.judge, task.merge, task.accepted, task.reworked = {}, "", None, False, True
    task.left_by_reviewers, task.voided_runs, task.once_approved = [], 0, ""
    task.results.pop("proof", None)
    enter(task, "building", at)


@folds(events.CheckRegistered)
def check_registered(state: State, event: events.CheckRegistered, at: float) -> None:
    state.checks[event.check.label] = event.check


@folds(events.CheckRemoved)
def check_removed(state: State, event: events.CheckRemoved, at: float) -> None:
    state.checks.pop(event.label, None)


@folds(events.TaskAdded)
def added(state: State, event: events.TaskAdded, at: float) -> None:
    state.counts.tasks += 1
    criteria = tuple(criterion.id for criterion in event.criteria)
    state.tasks[event.task] = Task(
        event.task, state.seq, event.title, event.by, criteria, event.checks, event.limits, at, event.terms,
        event.name, digest_of(event.spec), event.root, run=event.run, after=list(event.after),
    )  # fmt: skip
    if event.root:
        state.board.follow_ups[event.root] = state.board.follow_ups.get(event.root, 0) + 1
    if run := state.runs.get(event.run):
        run.open[event.task] = None


@folds(events.TaskReopened)
def reopened(state: State, event: events.TaskReopened, at: float) -> None:
    state.tasks[event.task] = Task(
        event.task, event.spec, event.title, "human", event.criteria, event.checks, event.limits, at, event.terms,
        event.name, event.digest, step="queued", builder=event.builder, session_count=event.sessions, base=event.base,
        start=event.start, snapshot=event.snapshot, reworked=True, notes=list(event.notes),
        left_by_checks=list(event.left_out),
    )  # fmt: skip
    state.board.ready[event.task] = None


@folds_task(events.TaskAmended)
def amended(state: State, task: Task, event: events.TaskAmended, at: float) -> None:
    task.checks, task.limits, task.terms = event.checks, event.limits, event.terms or task.terms
    if event.after is not None:
        task.after = list(event.after)
        review_readiness(state, task)


def review_readiness(state: State, task: Task) -> None:
    if task.step == "queued" and not task.after and not task.running:
        state.board.ready[task.id] = None
    else:
        state.board.ready.pop(task.id, None)


@folds_task(events.SpecReplaced)
def spec_replaced(state: State, task: Task, event: events.SpecReplaced, at: float) -> None:
    task.seq, task.title, task.digest = state.seq, event.title, digest_of(event.spec)
    task.criteria = tuple(criterion.id for criterion in event.criteria)
    if task.step == "planning":
        task.plan = task.critique = 0
        expect_move(task)
    elif task.has_begun and not task.unprompted:
        task.findings, task.rounds = [], 0
        rework(task, at)


@folds_task(events.TaskNoted)
def noted(state: State, task: Task, event: events.TaskNoted, at: float) -> None:
    task.notes.append(state.seq)


@folds_task(events.TaskQueued)
def queued(state: State, task: Task, event: events.TaskQueued, at: float) -> None:
    task.halted = ""
    if not task.has_begun:
        task.builder = event.builder
        enter(task, "queued", at)
        review_readiness(state, task)


@folds_task(events.TaskScheduled, events.TaskSuspended)
def scheduled(state: State, task: Task, event: events.TaskScheduled | events.TaskSuspended, at: float) -> None:
    task.running = isinstance(event, events.TaskScheduled)
    review_readiness(state, task)
    if task.running or task.has_begun:
        state.board.working[task.id] = None
    else:
        state.board.working.pop(task.id, None)
    if not task.running and task.merge and not (task.merge.failed or task.merge.intended):
        task.merge = None  # The private tree is the next task's.


@folds_task(events.TaskStarted)
def started(state: State, task: Task, event: events.TaskStarted, at: float) -> None:
    task.builder, task.base, task.cwd = event.builder, event.base, event.cwd
    task.reviewers = list(event.reviewers or (state.agents[event.builder].profile.reports_to,))
    task.running, state.board.working[task.id] = True, None
    state.board.ready.pop(task.id, None)
    if task.takes_tree:
        state.board.active_task = task.id
    task.start, task.snapshot, task.snapshot_seq = event.start, task.snapshot or event.start, state.seq
    if task.terms.kind in ("review", "fix") and not task.reworked:
        task.stale = True
        enter(task, "checking", at)
    else:
        task.unprompted = bool(event.start)
        enter(task, "planning" if task.terms.plan else "building", at)


@folds_task(events.PlanDrafted)
def plan_drafted(state: State, task: Task, event: events.PlanDrafted, at: float) -> None:
    expect_move(task)
    task.plan, task.plan_words = state.seq, event.text[:WORDS_CHARACTERS]


@folds_task(events.PlanCriticised)
def plan_criticised(state: State, task: Task, event: events.PlanCriticised, at: float) -> None:
    expect_move(task)
    task.critique = state.seq


@folds_task(events.PlanApproved)
def plan_approved(state: State, task: Task, event: events.PlanApproved, at: float) -> None:
    task.plan, task.parked = state.seq if event.text else task.plan, ""
    enter(task, "building", at)


@folds_task(events.TaskReported)
def reported(state: State, task: Task, event: events.TaskReported, at: float) -> None:
    task.report = state.seq
    task.left_by_checks = [path for path in task.left_by_checks if path not in event.kept]
    if task.step != "reviewing":
        task.failures, task.checkpoint, task.conflicts, task.stale = [], 0, (), True
        enter(task, "checking", at)


@folds_task(events.TaskRemarked)
def remarked(state: State, task: Task, event: events.TaskRemarked, at: float) -> None:
    if task.step == "reviewing" and event.agent == task.judge:
        task.findings.append(state.seq)  # A reviewer's closing words often hold what its verdict left out.
    elif task.step != "planning" and (move := task.move) and move.member == event.agent:
        task.words = event.text[:WORDS_CHARACTERS]


@folds_task(events.VerdictGiven)
def verdict_given(state: State, task: Task, event: events.VerdictGiven, at: float) -> None:
    if event.verdict == "not_run":
        return
    task.findings.append(state.seq)
    if not event.tree:  # Format 1 took a verdict at once.
        if event.verdict == "changes_requested":
            rework(task, at)
        return
    task.verdicts[event.reviewer], task.judge, task.stale, task.since = event.verdict, event.reviewer, True, at
    expect_move(task)


@folds_task(events.ReviewVoided)
def review_voided(state: State, task: Task, event: events.ReviewVoided, at: float) -> None:
    if not event.tree:
        task.builder, task.reviewers, task.report, task.stale = event.reviewer, [task.builder], 0, True
    enter(task, "checking", at)


@folds_task(events.ChangesRequested)
def changes_requested(state: State, task: Task, event: events.ChangesRequested, at: float) -> None:
    rework(task, at)


@folds_task(events.TaskAccepted)
def accepted(state: State, task: Task, event: events.TaskAccepted, at: float) -> None:
    task.accepted, task.stale, task.halted = True, task.stale or task.step != "reviewing", ""


@folds_task(events.TaskPassed)
def passed(state: State, task: Task, event: events.TaskPassed, at: float) -> None:
    task.reviewers = [task.builder if member == event.builder else member for member in task.reviewers]
    task.passed_from, task.builder, task.checkpoint = task.builder, event.builder, event.checkpoint
    task.report = 0  # The heir has reported nothing yet.
    enter(task, task.step, at)


@folds_task(events.ReviewPassed)
def review_passed(state: State, task: Task, event: events.ReviewPassed, at: float) -> None:
    task.reviewers = [event.heir if member == event.reviewer else member for member in task.reviewers]
    expect_move(task)


@folds_task(events.TaskNudged)
def nudged(state: State, task: Task, event: events.TaskNudged, at: float) -> None:
    task.nudges, task.prompt, task.progressed = task.nudges + 1, "", False


@folds_task(events.TaskParked)
def parked(state: State, task: Task, event: events.TaskParked, at: float) -> None:
    task.parked = event.cause
    if task.merge and not (task.merge.failed or task.merge.intended):
        task.merge = None  # The private tree is the next task's.


@folds_task(events.TaskUnparked)
def unparked(state: State, task: Task, event: events.TaskUnparked, at: float) -> None:
    """The limit that stopped it allows as much again, and what could not run is tried again."""
    match task.parked:
        case "round_limit":
            task.rounds = 0
        case "check_limit":
            task.failed_runs = task.failed_merges = 0
        case "unsettled":
            task.voided_runs = 1
        case "check_unavailable" | "setup_failed":
            task.results = {
                purpose: {label: outcome for label, outcome in results.items() if outcome == "passed"}
                for purpose, results in task.results.items()
            }
            task.baseline = [] if task.unprompted else task.baseline
        case "dependency":
            task.after = [other for other in task.after if other in state.tasks]
            review_readiness(state, task)
        case "plan":
            task.old_plan, task.plan, task.critique = (task.plan, task.critique), 0, 0
    task.parked = ""
    enter(task, task.step, at)


@folds(events.TaskEnded)
def ended(state: State, event: events.TaskEnded, at: float) -> None:
    task = state.tasks.pop(event.task, None)
    state.board.working.pop(event.task, None)
    state.board.ready.pop(event.task, None)
    state.board.last_end_seq = state.seq
    if state.board.active_task == event.task:
        state.board.active_task = ""
    if task and task.in_worktree and event.commit:
        state.board.spent_worktrees[task.id] = 0
    if task and (run := state.runs.get(task.run)):
        run.open.pop(task.id, None)
        if task.id in run.tasks:
            run.tasks[task.id] = event.outcome
    if event.outcome in ("approved", "accepted"):
        release_dependants(state, event.task, event.commit)
    for agent in state.agents.values():
        # What a quota pause stopped was this task, so there is nothing left to resume.
        if agent.work.task == event.task and not agent.stopped_more_than_a_task:
            agent.work.cut = False
            if agent.pause:
                agent.pause.stopped = False


def release_dependants(state: State, task_id: str, commit: str) -> None:
    for task in state.tasks.values():
        if task_id in task.after:
            if commit and not task.terms.into:  # With no branch to start from, it would lack the other's work.
                task.terms = replace(task.terms, base=commit)
            task.after.remove(task_id)
            review_readiness(state, task)
            state.board.ready = {
                other: None for other in state.tasks if other in state.board.ready
            }  # In the backlog's order.
