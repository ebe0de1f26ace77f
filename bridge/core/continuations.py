"""Continuations: going on with the work of a turn that was cut, and repeating what the agent has forgotten."""

from bridge.core import outages, resumes
from bridge.core.budget import queries
from bridge.core.evolve.mail import belongs
from bridge.core.state import Agent, Ask, State
from bridge.core.steps import Steps, notice, withdraw
from bridge.core.tasks import prompts

CONTINUATIONS = 3
CONTINUE = (
    "Your last turn was cut short by a passing failure, before its work was done. "
    "Check what is already done, repeat none of it, and finish the rest."
)


def continue_cut_turns(state: State, now: float) -> Steps:
    for name, agent in state.agents.items():
        if not agent.work.asks and not agent.work.retries:
            continue
        cut, pending = agent.work.cut_asks, agent.message(agent.work.continuation)
        if not cut or awaits_resume(state, agent, now):
            if pending:
                yield from withdraw(state, name, pending.id, "a resume takes its place")
        elif not pending and cut[0].thread not in agent.conversation.turns:
            yield from continue_turn(state, name, cut[0].thread)


def awaits_resume(state: State, agent: Agent, now: float) -> bool:
    return bool(agent.pause or agent.resume) or queries.is_paused(state.ledger, agent.account, now)


def continue_turn(state: State, name: str, thread: str) -> Steps:
    retries = state.agents[name].work.retries
    if retries >= CONTINUATIONS:
        yield from resumes.give_up_cut_asks(state, name, "its turn could not be continued")
        return
    delay, (text, cites) = state.settings.retry_seconds * 4**retries, continuation(state, name, thread)
    topic = "continue"
    if state.agents[name].account in state.outages:
        topic, delay = outages.RETRY, 0  # The account's own wait holds it.
    yield notice(state, name, topic, text, "continuation", thread=thread, delay_seconds=delay, cites=cites)


def continuation(state: State, name: str, thread: str) -> tuple[str, tuple[int, ...]]:
    """Its text, and where those are that it repeats. A new session may get it, so a short prompt is made whole."""
    agent, task = state.agents[name], state.task_of(name)
    forgotten = [ask for ask in agent.work.asks.values() if ask.forgotten and belongs(agent, ask, thread)]
    if forgotten and task and (whole := prompts.in_place_of_abridged(state, task, name)):
        others = (seq for ask, seq in texts_of(forgotten) if seq not in ask.prompts)
        return f"{CONTINUE}\n\n{whole.text}", (*whole.cites, *others)
    return CONTINUE, tuple(seq for ask, seq in texts_of(forgotten) if still_holds(state, ask, seq))


def texts_of(asks: list[Ask]) -> list[tuple[Ask, int]]:
    return sorted(((ask, seq) for ask in asks for seq in (ask.seq, *ask.also)), key=lambda each: each[1])


def still_holds(state: State, ask: Ask, seq: int) -> bool:
    """A prompt for a move that is over would show another spec, or other files, than the task now has."""
    if seq not in ask.prompts:
        return True
    task = state.tasks.get(ask.prompts[seq])
    return task is not None and task.still_asks(seq)
