"""Folds for settings, quota, pauses and resumes."""

from bridge.core.budget import ledger, queries
from bridge.core.budget.units import same_window
from bridge.core.evolve.table import folds
from bridge.core.state import Pause, Resume, Slots, State
from bridge.core.tasks.state import AllowanceUse
from protocol.events import resumes as events
from protocol.events.base import Event
from protocol.events.budget import Configured


@folds(*ledger.EVENTS)
def ledger_changed(state: State, event: Event, at: float) -> None:
    ledger.evolve(state.ledger, event, at)
    if isinstance(event, Configured):
        configured(state, event)
    for agent in state.agents.values():
        if pause := agent.pause:
            shut = queries.is_paused(state.ledger, agent.account, at)
            pause.recovered_at = None if shut else pause.recovered_at or at


def configured(state: State, event: Configured) -> None:
    if not (state.settings.pair_tokens or state.settings.pair_turns):
        state.activity.spend = AllowanceUse()  # An allowance counts from when it is first set.
    state.config.loaded, state.settings, state.config.overrides = True, event.settings, event.overrides
    state.config.warnings, state.config.error = event.warnings, event.broken


@folds(events.PauseBegan)
def pause_began(state: State, event: events.PauseBegan, at: float) -> None:
    agent = state.agents[event.agent]
    agent.pause = Pause(at, state.seq, limited=queries.hit_limit(state.ledger, agent.account))


@folds(events.PauseAnnounced, events.CheckpointSaved, events.GuardRecordFound)
def pause_noted(
    state: State, event: events.PauseAnnounced | events.CheckpointSaved | events.GuardRecordFound, at: float
) -> None:
    if pause := state.agents[event.agent].pause:
        pause.announced |= isinstance(event, events.PauseAnnounced)
        pause.guarded |= isinstance(event, events.GuardRecordFound)
        if isinstance(event, events.CheckpointSaved):
            pause.checkpoint = state.seq


@folds(events.PauseEnded)
def pause_ended(state: State, event: events.PauseEnded, at: float) -> None:
    agent = state.agents[event.agent]
    agent.pause, agent.work.cut = None, False


@folds(events.SlotTaken)
def slot_taken(state: State, event: events.SlotTaken, at: float) -> None:
    slots = state.slots.get(event.account)
    if slots is None or not same_window(event.window, slots.window):
        slots = state.slots[event.account] = Slots(event.window)
    slots.taken[event.id] = event.kind


@folds(events.ResumeClaimed)
def claimed(state: State, event: events.ResumeClaimed, at: float) -> None:
    state.agents[event.agent].resume = Resume(event.id, event.work, event.checkpoint)


@folds(events.ResumeDegraded)
def degraded(state: State, event: events.ResumeDegraded, at: float) -> None:
    if resume := state.agents[event.agent].resume:
        resume.degraded_at = at


@folds(events.ResumeTombstoned)
def tombstoned(state: State, event: events.ResumeTombstoned, at: float) -> None:
    state.agents[event.agent].resume = None
