"""Folds for tasks.

draft → queued → building → checking → reviewing → approved
                    ↑___________|___________|
"""

from typing import Any

from bridge.core.evolve.table import folds
from bridge.core.state import State, Task
from protocol.events import tasks as events


@folds(events.CheckRegistered)
def check_registered(state: State, event: events.CheckRegistered, at: float) -> None:
    state.checks[event.check.label] = event.check


@folds(events.CheckRemoved)
def check_removed(state: State, event: events.CheckRemoved, at: float) -> None:
    state.checks.pop(event.label, None)


@folds(events.TaskAdded)
def added(state: State, event: events.TaskAdded, at: float) -> None:
    state.task_count += 1
    criteria = tuple(criterion.id for criterion in event.criteria)
    state.tasks[event.task] = Task(
        event.task, state.seq, event.title, event.by, criteria, event.checks, event.limits, at
    )


@folds(events.TaskEnded)
def ended(state: State, event: events.TaskEnded, at: float) -> None:
    state.tasks.pop(event.task, None)
    if state.active_task == event.task:
        state.active_task = ""
    for agent in state.agents.values():
        # What a quota pause stopped was this task, so there is nothing left to resume.
        if agent.task == event.task and not agent.stopped_more_than_a_task:
            agent.cut = False
            if agent.pause:
                agent.pause.stopped = False


@folds(
    events.TaskQueued, events.TaskStarted, events.TaskReported, events.CheckFinished, events.ChecksFailed,
    events.ReviewOpened, events.VerdictGiven, events.ReviewVoided, events.TaskPassed, events.TaskNudged,
    events.TaskParked, events.TaskUnparked, events.TaskAmended,
)  # fmt: skip
def moved(state: State, event: Any, at: float) -> None:
    if (task := state.tasks.get(event.task)) is None:
        return
    match event:
        case events.TaskAmended():
            task.checks, task.limits = event.checks, event.limits
        case events.TaskQueued():
            task.builder = event.builder
            enter(task, "queued", at)
        case events.TaskStarted():
            state.active_task, task.builder, task.base = task.id, event.builder, event.base
            task.reviewer = state.agents[event.builder].profile.reports_to
            enter(task, "building", at)
        case events.TaskReported():
            task.report, task.failures, task.checkpoint = state.seq, [], 0
            enter(task, "checking", at)
        case events.CheckFinished():
            task.failures = [seq for seq in task.failures if seq != task.runs.get(event.label)]
            task.runs[event.label] = state.seq
            if event.outcome != "passed":
                task.failures.append(state.seq)
        case events.ChecksFailed():
            task.failed_runs, task.reworked = task.failed_runs + 1, True
            enter(task, "building", at)
        case events.ReviewOpened():
            task.tree, task.review, task.failed_runs, task.failures = event.tree, state.seq, 0, []
            task.reviews, task.rounds = task.reviews + 1, task.rounds + 1
            enter(task, "reviewing", at)
        case events.VerdictGiven(verdict="changes_requested"):
            task.verdict, task.reworked = state.seq, True
            enter(task, "building", at)
        case events.ReviewVoided():
            task.builder, task.reviewer, task.report = event.reviewer, task.builder, 0
            enter(task, "checking", at)
        case events.TaskPassed():
            task.passed_from, task.builder, task.checkpoint = task.builder, event.builder, event.checkpoint
            task.reviewer = task.passed_from
            task.report = 0  # The heir has reported nothing yet.
            enter(task, "building", at)
        case events.TaskNudged():
            task.nudged, task.prompt = True, ""
        case events.TaskParked():
            task.parked = event.cause
        case events.TaskUnparked():
            if task.parked == "round_limit":
                task.rounds = 0
            elif task.parked == "check_limit":
                task.failed_runs = 0
            task.parked = ""
            enter(task, task.step, at)


def enter(task: Task, step: str, at: float) -> None:
    task.step, task.since = step, at
    task.prompt, task.turn_over, task.nudged = "", False, False
