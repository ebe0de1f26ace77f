"""Watching over the agents' sessions: one that dies, one that falls silent, and one that would stop too soon."""

from bridge.core import inbox, outages
from bridge.core.commands import ComeToRest, Die, Hear
from bridge.core.state import State, title
from bridge.core.steps import Steps
from bridge.core.tasks.state import Run, Task
from protocol.errors import Refused
from protocol.events.agents import Access, SessionDied

# Deaths with no completed turn between them. More than this is no accident.
RESTARTS = 3


def is_wanted(state: State, name: str) -> bool:
    """Whether the daemon is to keep a headless session of this agent running, where no terminal has it."""
    agent = state.agents[name]
    if inbox.find(state.inbox, "restarts", name):
        return False
    if task := state.tasks.get(agent.profile.task):
        needed = agent.link.attached or agent.has_work or task.actor == name
        return task.running and task.damage != "lost" and needed
    if agent.starts_on_mail:
        return agent.has_work and not inbox.stopping(state, name, "agent")
    return is_needed_in_place(state, name)


def is_needed_in_place(state: State, member: str) -> bool:
    run = run_in_place(state)
    return run is not None and any(may_need(state, state.tasks[task], member) for task in run.open)


def may_need(state: State, task: Task, member: str) -> bool:
    """Whether the task may need this member: it has a role, a role is open, or the builder has to wait."""
    reviewers = task.crew.reviewers or task.terms.reviewers
    builder = task.crew.builder
    if not (builder and reviewers) or state.agents[builder].pause or outages.is_lasting(state, builder):
        return True
    return member in (task.crew.builder, task.terms.fallback, *reviewers)


def run_in_place(state: State) -> Run | None:
    """The run for which the team's members work now, or will once the person's files are free."""
    live = [run for run in state.runs.values() if run.open and not run.stalled]
    in_place = [run for run in live if not state.tasks[next(iter(run.open))].has_sessions]
    return next((run for run in in_place if state.board.active_task in run.open), next(iter(in_place), None))


def gone(name: str) -> Refused:
    return Refused("unknown_agent", f"{name!r} is not an agent of this pair, or its task is over.")


def run_of_members(state: State) -> Run | None:
    """A run's rights are the members' only while its own task has the person's files."""
    run = run_in_place(state)
    return run if run and (not state.task or state.board.active_task in run.open) else None


def access_of(state: State, name: str) -> Access:
    profile = state.agents[name].profile
    if task := state.tasks.get(profile.task):
        return profile.access if profile.access.permissions == "read-only" else task.terms.access
    run = run_of_members(state)
    return run.access if run else Access()


def die(state: State, command: Die, now: float) -> Steps:
    yield SessionDied(command.agent, command.cause)
    yield from inbox.clear(state, "permission", command.agent)
    if (deaths := state.agents[command.agent].link.deaths) > RESTARTS:
        text = f"{title(command.agent)} ended {deaths} times in a row without finishing a turn: {command.cause}"
        yield from inbox.put(state, "restarts", text, command.agent)


def hear(state: State, command: Hear, now: float) -> Steps:
    """A turn is stalled for as long as it is silent, unless it is the person that it waits for."""
    name = command.agent
    asking = inbox.stopping(state, name, "turn")
    if state.agents[name].conversation.turns and not asking and command.silent_seconds > state.settings.stall_seconds:
        text = f"{title(name)} has been silent for {command.silent_seconds / 60:.0f} minutes in mid-turn."
        yield from inbox.put(state, "stalled", f"{text} {where_to_look(state, name)}", name)
    else:
        yield from inbox.clear(state, "stalled", name)


def where_to_look(state: State, name: str) -> str:
    agent = state.agents[name]
    if not agent.traits.steers:
        return f"`abg send {name} 'Go on.' --on-busy interrupt` ends that turn and starts another."
    if agent.profile.task:
        return f"Look at it with `abg task open {agent.profile.task}`."
    if agent.link.headless:
        return "`abg logs` shows what it last said."
    return f"Look at it with `abg {name}`." if agent.takes_turns else "Look at its terminal."


def stop(state: State, command: ComeToRest, now: float) -> Steps:
    """Return why the agent must not end its turn yet: it would leave mail unread that nothing will wake it for."""
    yield from ()
    agent = state.agents[command.agent]
    if command.again or agent.pause or state.holds:
        return ""
    # A push that is in the agent's own queue, or on its way there, starts the next turn by itself.
    began = agent.turn.seq if agent.turn else 0
    missed = any(m.waking and m.sent_seq < began and m.id not in command.enqueued for m in agent.mail.unread.values())
    return f"AgentBridge: {len(agent.mail.unread)} unread. Call `get_messages` before you stop." if missed else ""
