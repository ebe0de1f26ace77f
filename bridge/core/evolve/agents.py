"""Folds for who is in the team."""

from bridge.core.budget.ledger import Side
from bridge.core.evolve.table import folds
from bridge.core.fleet.state import is_elsewhere
from bridge.core.state import Agent, State
from protocol.events import agents as events


@folds(events.AgentJoined)
def joined(state: State, event: events.AgentJoined, at: float) -> None:
    if is_elsewhere(event.name):
        return
    state.agents[event.name] = Agent(event)
    if task := state.tasks.get(event.task):
        task.crew.sessions[f"{event.role}:{event.member}"] = event.name
        task.crew.session_count += 1
    state.ledger.sides.setdefault(event.account, Side())


@folds(events.AgentLeft)
def left(state: State, event: events.AgentLeft, at: float) -> None:
    agent = state.agents.pop(event.name, None)
    state.outages = {account: outage for account, outage in state.outages.items() if outage.member != event.name}
    if agent and (task := state.tasks.get(agent.profile.task)):
        task.crew.sessions = {key: name for key, name in task.crew.sessions.items() if name != event.name}
    if agent and all(other.account != agent.account for other in state.agents.values()):
        state.ledger.sides.pop(agent.account, None)


@folds(events.SessionDied)
def died(state: State, event: events.SessionDied, at: float) -> None:
    agent = state.agents[event.agent]
    agent.link.deaths, agent.conversation.background = agent.link.deaths + 1, {}
    if (task := state.tasks.get(agent.profile.task)) and task.step == "building":
        task.proof.stale = True  # Its worktree may be what is gone.


@folds(events.SessionCompacted)
def compacted(state: State, event: events.SessionCompacted, at: float) -> None:
    state.agents[event.agent].conversation.briefed_task = ""
