"""Folds for the outages of accounts."""

from bridge.core.evolve.table import folds
from bridge.core.outages import claimant
from bridge.core.state import Outage, State
from protocol.events import outages as events


@folds(events.ProviderFailed)
def failed(state: State, event: events.ProviderFailed, at: float) -> None:
    if (agent := state.agents.get(event.agent)) is None:
        return
    agent.work.retries = 0  # Those count what may be the conversation's own fault.
    for turn in agent.conversation.turns.values():
        turn.let_down = turn.interrupting
    outage = state.outages.setdefault(event.account, Outage(member=agent.member, since=at))
    outage.tried[claimant(agent)] = state.seq
    # Turns that were under way fail together, and count as one try.
    if outage.probe == claimant(agent) or outage.answered_at is not None or not outage.failures:
        outage.failures, outage.failed_at, outage.failed_seq = outage.failures + 1, at, state.seq
        outage.probe, outage.answered_at = "", None
    if event.cause == "login" and outage.cause != "login":
        outage.cause, outage.announced = "login", False  # It asks something else of the person.
    if event.cause == outage.cause:
        outage.error = event.error


@folds(events.ProbeGranted)
def granted(state: State, event: events.ProbeGranted, at: float) -> None:
    if outage := state.outages.get(event.account):
        outage.probe, outage.probed_at, outage.tried[event.to] = event.to, at, state.seq


@folds(events.ProviderAnswered)
def answered(state: State, event: events.ProviderAnswered, at: float) -> None:
    if outage := state.outages.get(event.account):
        outage.probe, outage.answered_at = "", at


@folds(events.OutageEnded)
def ended(state: State, event: events.OutageEnded, at: float) -> None:
    state.outages.pop(event.account, None)
