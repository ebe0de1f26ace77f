"""Folds for who is in the team."""

from bridge.core.budget.ledger import Side
from bridge.core.evolve.table import folds
from bridge.core.state import Agent, State
from protocol.events import agents as events


@folds(events.AgentJoined)
def joined(state: State, event: events.AgentJoined, at: float) -> None:
    state.agents[event.name] = Agent(event)
    state.ledger.sides.setdefault(event.account, Side())


@folds(events.AgentLeft)
def left(state: State, event: events.AgentLeft, at: float) -> None:
    state.agents.pop(event.name, None)


@folds(events.SessionDied)
def died(state: State, event: events.SessionDied, at: float) -> None:
    agent = state.agents[event.agent]
    agent.deaths, agent.background = agent.deaths + 1, {}
