"""Metering: who is at work on each account, and what their steps cost. It sees each event before its fold does."""

from collections.abc import Callable
from typing import Any

from bridge.core.budget.costs import TASKS_KEPT, OpenStep, StepCosts, TaskCost, rise
from bridge.core.budget.usage import MAX_AGE_SECONDS
from bridge.core.fleet.state import is_elsewhere
from bridge.core.state import State
from protocol.events.agents import AgentLeft
from protocol.events.budget import QuotaRead
from protocol.events.mail import MessagesSent
from protocol.events.tasks import TaskEnded, TaskScheduled, TaskStarted, TaskSuspended
from protocol.events.turns import TurnEnded, TurnStarted


def turn_started(state: State, event: TurnStarted, at: float) -> None:
    state.ledger.sides[state.agents[event.agent].account].working[event.agent] = None


def prompted(state: State, event: MessagesSent, at: float) -> None:
    """A step begins with its prompt."""
    task = state.task_of(event.to)
    if task and task.request.prompt in event.ids and (move := task.move):
        step = state.costs.open_steps.get(event.to)
        if not (step and task.request.nudges):
            state.costs.open_steps[event.to] = OpenStep(task.id, move.role)


def quota_read(state: State, event: QuotaRead, at: float) -> None:
    side = state.ledger.sides[event.agent]
    began = [turn.started_at for name in side.working for turn in state.agents[name].conversation.turns.values()]
    last = side.own.latest
    # After a long silence, a rise may be anybody's.
    if not began or last is None or last.at < min(began) - MAX_AGE_SECONDS or event.reading.source == "probe":
        return
    risen = rise(last.windows(), side.own.news(event.reading, at))
    share = {name: points / (len(side.working) + side.steps_elsewhere) for name, points in risen.items()}
    for name in side.working:
        state.costs.charge(name, event.agent, share)


def turn_ended(state: State, event: TurnEnded, at: float) -> None:
    if is_elsewhere(event.agent):
        return
    agent, costs = state.agents[event.agent], state.costs
    side = state.ledger.sides[agent.account]
    if not agent.conversation.turns.keys() - {event.thread}:
        side.working.pop(event.agent, None)
    if (step := costs.open_steps.get(event.agent)) is None:
        return
    if (
        (task := state.task_of(event.agent))
        and task.id == step.task
        and task.actor == event.agent
        and task.request.prompt
    ):
        return  # Its move is still to be made.
    del costs.open_steps[event.agent]
    if side.own.latest:
        costs.steps.setdefault(agent.account, {}).setdefault(step.role, StepCosts()).add(step.used)


def left(state: State, event: AgentLeft, at: float) -> None:
    state.costs.open_steps.pop(event.name, None)
    if agent := state.agents.get(event.name):
        state.ledger.sides[agent.account].working.pop(event.name, None)


def task_runs(state: State, event: TaskScheduled | TaskStarted, at: float) -> None:
    cost = state.costs.open_tasks.setdefault(event.task, TaskCost())
    cost.stop(at)
    cost.running_since = at


def task_suspended(state: State, event: TaskSuspended, at: float) -> None:
    if cost := state.costs.open_tasks.get(event.task):
        cost.stop(at)


def task_ended(state: State, event: TaskEnded, at: float) -> None:
    """A review alone, or a task that was given up, tells nothing of what building one costs."""
    costs, task = state.costs, state.tasks.get(event.task)
    cost = costs.open_tasks.pop(event.task, None)
    if event.task in state.board.fleet.trails:  # A worker's steps are not metered here.
        return
    if cost and task and task.terms.kind in ("in_place", "worktree") and event.outcome in ("approved", "accepted"):
        cost.stop(at)
        costs.tasks = [*costs.tasks[1 - TASKS_KEPT :], cost]


METERS: dict[type, Callable[[State, Any, float], None]] = {
    TurnStarted: turn_started,
    MessagesSent: prompted,
    QuotaRead: quota_read,
    TurnEnded: turn_ended,
    AgentLeft: left,
    TaskScheduled: task_runs,
    TaskStarted: task_runs,
    TaskSuspended: task_suspended,
    TaskEnded: task_ended,
}
