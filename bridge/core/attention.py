"""Putting things before the person, and holding mail."""

from typing import get_args

from bridge.core.state import Concern, State, title
from bridge.core.steps import NOTICE_PREFIX, Steps, check_agents, notice
from protocol import control
from protocol.events import attention as events
from protocol.events.tasks import ParkCause

# A parked task waits under its cause; `abg continue` lets it go on. A plan needs a word of its own.
PARKING_KINDS = tuple(cause for cause in get_args(ParkCause) if cause != "plan")
# While one of these stands, the agent can do no work.
BLOCKING_KINDS = ("login", "blocked", "restarts", "doubt")
# These are only news, so `abg continue` dismisses them.
NEWS_KINDS = (
    "failed",
    "thread_lost",
    "login",
    "stalled",
    "reconnect",
    "restarts",
    "blocked",
    "allowance_warning",
    "spend_cap",
)
TEXT_CHARACTERS = 4000


def find(concerns: dict[str, Concern], kind: str, agent: str = "", subject: str | None = None) -> list[Concern]:
    return [c for c in concerns.values() if c.kind == kind and c.agent == agent and subject in (None, c.subject)]


def first_of(state: State, kinds: tuple[str, ...], agent: str) -> str:
    """The kind of this agent's oldest entry among these kinds, if it has one."""
    return next((c.kind for c in state.attention.values() if c.agent == agent and c.kind in kinds), "")


def put(
    state: State,
    kind: str,
    text: str,
    agent: str = "",
    subject: str = "",
    task: str = "",
    key: str = "",
    grant: str = "",
) -> Steps:
    """Raise attention once per cause, and return the entry's id."""
    if found := find(state.attention, kind, agent, subject):
        return found[0].id
    if len(text) > TEXT_CHARACTERS:
        text = f"{text[:TEXT_CHARACTERS]}… [{len(text) - TEXT_CHARACTERS:,} more characters]"
    raised = events.AttentionRaised(f"a{state.counts.concerns + 1}", kind, text, agent, subject, task, key, grant)
    yield raised
    return raised.id


def clear(state: State, kind: str, agent: str = "", subject: str | None = None) -> Steps:
    for concern in find(state.attention, kind, agent, subject):
        yield cleared(concern, "settled")


def cleared(concern: Concern, how: events.Clearance, text: str = "", always: bool = False) -> events.AttentionCleared:
    return events.AttentionCleared(concern.id, how, concern.agent, concern.subject, text, always)


def place(state: State, kind: events.HoldKind, text: str, agent: str = "", task: str = "") -> Steps:
    if not any(hold.task == task for hold in find(state.holds, kind, agent)):
        yield events.HoldPlaced(f"h{state.counts.concerns + 1}", kind, text, agent, task)


def lift(state: State, kind: str, agent: str = "", task: str = "") -> Steps:
    for hold in find(state.holds, kind, agent):
        if hold.task == task:
            yield events.HoldLifted(hold.id, "bridge")


def tell_sender(state: State, sender: str, agent: str, message_id: str, name: str, text: str) -> Steps:
    """Tell a sender that its message came to nothing. For the bridge's own, tell the person."""
    if sender in state.agents:
        yield notice(state, sender, name, text)
    else:
        for older in find(state.attention, "failed", agent):
            yield cleared(older, "settled")  # The latest failure speaks for them all; the log keeps each.
        yield from put(state, "failed", text, agent, message_id)


def clear_failed_prompts(state: State, agent: str) -> Steps:
    """The bridge asks again by itself, so a failure of its own message is over once the agent has gone on."""
    for concern in find(state.attention, "failed", agent):
        if concern.subject.startswith(NOTICE_PREFIX):
            yield cleared(concern, "settled")


def raise_for(state: State, command: control.Raise, now: float) -> Steps:
    if command.grant and state.is_granted(command.agent, command.grant):
        yield events.AttentionCleared("", "approved", command.agent, command.subject, command.grant, always=True)
        return ""
    return (yield from put(state, command.kind, command.text, command.agent, command.subject, grant=command.grant))


def clear_for(state: State, command: control.Clear, now: float) -> Steps:
    yield from clear(state, command.kind, command.agent, command.subject)


def pause(state: State, command: control.Pause, now: float) -> Steps:
    """Return who is paused: with none named, every member."""
    check_agents(state, *command.agents)
    names = command.agents or [name for name, agent in state.agents.items() if not agent.profile.task]
    for name in names:
        yield from place(state, "pause", f"The person paused {title(name)}.", name)
    return names


def drain(state: State, command: control.Drain, now: float) -> Steps:
    if command.on:
        yield from place(state, "restart", f"{title(command.agent)} is being restarted.", command.agent)
    else:
        yield from lift(state, "restart", command.agent)
