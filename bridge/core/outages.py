"""An account whose provider fails, or has dropped its login, waits as it does for quota. No task is charged.

    a turn fails ──▶ all mail is held ──▶ after a wait, one probe ── it is answered ──▶ all work goes on
                            ▲                     │
                            └──── it fails ───────┘  the wait grows

A probe is no request of our own: it is the work of one task or member, let through. `probes` chooses whose. A brief
outage only holds mail. In one that lasts, the person is told, and tasks pass to another agent or give up their places.
"""

from bridge.core.commands import FailToOpen, Retry, Spend
from bridge.core.state import Agent, Outage, State, Turn, title
from bridge.core.steps import Steps
from protocol.events import outages as events
from protocol.events.turns import InterruptRequested

# The topic of a continuation that an outage calls for.
RETRY = "retry"
GROWTH, LONGEST_WAIT_SECONDS = 4, 300
# An outage lasts once this many tries have failed, which by default takes three minutes, or once one fails this late.
LASTING_FAILURES, LASTING_SECONDS = 5, 300
# An agent's own retries get this many times `timers.retrySeconds`, by default a minute.
OWN_RETRIES = 30


def claimant(agent: Agent) -> str:
    """To whom a probe is granted. A task's sessions come and go, so it is the task."""
    return agent.profile.task or agent.profile.name


def of(state: State, name: str) -> Outage | None:
    """The outage that this agent's account waits out now."""
    outage = state.outages.get(state.agents[name].account) if state.outages else None
    return outage if outage and outage.answered_at is None else None


def holds(state: State, name: str) -> bool:
    return (outage := of(state, name)) is not None and outage.probe != claimant(state.agents[name])


def lasts(outage: Outage) -> bool:
    return outage.failures >= LASTING_FAILURES or outage.failed_at - outage.since >= LASTING_SECONDS


def is_lasting(state: State, name: str) -> bool:
    return (outage := of(state, name)) is not None and lasts(outage)


def wait_of(state: State, outage: Outage) -> float:
    first = state.settings.retry_seconds
    return max(first, min(first * float(GROWTH) ** min(outage.failures - 1, 16), LONGEST_WAIT_SECONDS))


def is_due(state: State, outage: Outage, now: float) -> bool:
    """A clock that went back never prolongs a wait."""
    wait = wait_of(state, outage)
    return not outage.failed_at - wait <= now < outage.failed_at + wait


def turns_away(state: State, member: str, task: str, now: float) -> bool:
    """Whether this task's sessions must wait. A probe that is due, and that nobody has claimed, is for any."""
    if (outage := of(state, member)) is None:
        return False
    return outage.probe != task if outage.probe else not is_due(state, outage, now)


def headline(member: str, cause: events.OutageCause, error: str) -> str:
    what = " has lost its login" if cause == "login" else "'s provider is failing"
    return f"{title(member)}{what} ({error.rstrip('. ')})."


def describe(member: str, outage: Outage) -> str:
    advice = " If that lasts, sign in again." if outage.cause == "login" else ""
    return f"{headline(member, outage.cause, outage.error)} Its work waits, and is tried again by itself.{advice}"


def explain(state: State, name: str) -> str:
    """Empty if its account is served."""
    return describe(state.agents[name].member, outage) if (outage := of(state, name)) else ""


def is_news(outage: Outage, turn: Turn) -> bool:
    """A turn that was under way when the last one failed tells us nothing new."""
    return turn.seq > outage.failed_seq


def take_failure(state: State, name: str, cause: events.OutageCause, error: str) -> Steps:
    yield events.ProviderFailed(
        account=state.agents[name].account, agent=name, cause=cause, error=error or "it gave no reason"
    )


def take_retry(state: State, command: Retry, now: float) -> Steps:
    """Codex would try a server that it cannot reach for ever, in one turn. The person's own turn is theirs to end."""
    turn = state.agents[command.agent].conversation.turns.get(command.thread)
    if turn is None or turn.id != command.turn or turn.by_person or turn.interrupting:
        return
    if command.seconds >= OWN_RETRIES * state.settings.retry_seconds:
        yield InterruptRequested(agent=command.agent, thread=command.thread, turn=turn.id)
        yield from take_failure(state, command.agent, "outage", command.error)


def take_failure_to_open(state: State, command: FailToOpen, now: float) -> Steps:
    yield from take_failure(state, command.agent, "outage", command.error)


def take_response(state: State, response: Spend) -> Steps:
    """A turn may take an hour, so the others do not wait for its end."""
    agent, outage = state.agents[response.agent], of(state, response.agent)
    turn = agent.conversation.turns.get(response.thread)
    if outage and turn and turn.id == response.turn and is_news(outage, turn):
        yield events.ProviderAnswered(agent.account)


def take_success(state: State, name: str, turn: Turn) -> Steps:
    account = state.agents[name].account
    if (outage := state.outages.get(account)) and is_news(outage, turn):
        yield events.OutageEnded(account, "recovered")
