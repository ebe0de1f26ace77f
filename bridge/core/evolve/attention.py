"""Folds for holds, and for what waits for the person."""

from bridge.core.evolve.table import folds
from bridge.core.inbox_kinds import Entry, stored_kind
from bridge.core.state import State
from bridge.core.tasks.state import AllowanceUse
from protocol.events import attention as events


@folds(events.HoldPlaced)
def hold_placed(state: State, event: events.HoldPlaced, at: float) -> None:
    state.counts.entries += 1
    state.holds[event.id] = Entry(event.id, event.kind, at, event.text, event.agent, task=event.task)


@folds(events.HoldLifted)
def hold_lifted(state: State, event: events.HoldLifted, at: float) -> None:
    hold = state.holds.pop(event.id, None)
    if hold is None or event.by != "person":
        return
    if hold.kind == "loop_guard":
        state.activity.exchanges, state.activity.speaker = 0, ""
    elif hold.kind == "allowance" and (owner := state.tasks.get(hold.task) if hold.task else state.activity):
        owner.spend = AllowanceUse()


@folds(events.AttentionRaised)
def raised(state: State, event: events.AttentionRaised, at: float) -> None:
    state.counts.entries += 1
    state.inbox[event.id] = Entry(
        id=event.id,
        kind=stored_kind(event.kind),
        since=at,
        text=event.text,
        agent=event.agent,
        subject=event.subject,
        task=event.task,
        grant=event.grant,
    )
    if state.inbox[event.id].is_outage and (agent := state.agents.get(event.agent)) and agent.account in state.outages:
        state.outages[agent.account].announced = True


@folds(events.AttentionCleared)
def cleared(state: State, event: events.AttentionCleared, at: float) -> None:
    entry = state.inbox.pop(event.id, None)
    if entry and entry.kind == "restarts" and (agent := state.agents.get(entry.agent)):
        agent.link.deaths = 0
    if entry and entry.grant and event.always and event.how == "approved":
        state.grants = {key: tasks for key, tasks in state.grants.items() if not state.tasks.keys().isdisjoint(tasks)}
        state.grants[state.grant_key(entry.agent, entry.grant)] = state.tasks_under_way


@folds(events.AllowanceWarned)
def warned(state: State, event: events.AllowanceWarned, at: float) -> None:
    if owner := state.tasks.get(event.task) if event.task else state.activity:
        owner.spend.warned = True
