"""Whether a pair would do anything if it were left to itself. Idle exit and the watchdog both go by this."""

from bridge.core import caps, holds, inbox, pauses
from bridge.core.fleet import places
from bridge.core.pulls import effects, standing
from bridge.core.state import Agent, State, title
from bridge.core.tasks import jobs, scheduling
from bridge.core.tasks.state import Task

# These lift with time. Every other hold waits for the person, who starts the daemon by lifting it.
PASSING_HOLDS = ("budget", "admission", "restart", "outage")


def work_owed(state: State, now: float) -> str:
    """What the pair owes and can do with nobody attached, in words; empty if nothing."""
    ours = {name: agent for name, agent in state.agents.items() if works_unattended(state, name)}
    if any(agent.conversation.turns or agent.mail.unread for agent in ours.values()):
        return "a turn is running"
    owed = (owed_to(state, name, agent, now) for name, agent in ours.items())
    return task_work_owed(state, now) or next(filter(None, owed), "")


def task_work_owed(state: State, now: float) -> str:
    if any(not (run.stalled or places.waits_for_home(state, run)) for run in state.runs.values()):
        return "a run is under way"
    if places.is_awaited(state):
        return "a worker has a task"
    if next(effects.due(state), None) and not standing.is_refused(state):
        return "a pull request is to be brought up to date"
    if next(jobs.due(state, now), None):
        return "a task is to be started or checked"
    if any(goes_on_alone(state, state.tasks[task]) for task in (*state.board.working, *state.board.ready)):
        return "a task has sessions of its own"
    return ""


def works_unattended(state: State, name: str) -> bool:
    """An agent that takes pushes runs in a terminal, where it stays for as long as the person likes."""
    agent = state.agents[name]
    waits_for_the_person = agent.starts_on_mail and inbox.stopping(state, name, "agent")
    return agent.takes_turns and not (agent.profile.task or waits_for_the_person)


def goes_on_alone(state: State, task: Task) -> bool:
    stalled = task.run in state.runs  # No run is under way, so any that is open is stalled.
    alone = task.has_sessions or task.step == "planning"
    return alone and not (stalled or task.halted or scheduling.obstacle(state, task))


def is_owed_a_resume(state: State, name: str, agent: Agent) -> bool:
    return bool(agent.resume or (agent.pause and pauses.unfinished_work(state, name)))


def owed_to(state: State, name: str, agent: Agent, now: float) -> str:
    if caps.stops(state, name):
        return ""
    lasting = [hold for hold in holds.holds_on(state, name, now) if hold not in PASSING_HOLDS]
    if not lasting and is_owed_a_resume(state, name, agent):
        return "a resume is owed"
    if any(message.waking and not holds.blocker_of(lasting, agent, message) for message in agent.samples):
        return f"mail waits for {title(name)}"
    return ""
