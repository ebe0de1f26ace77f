"""Putting things before the person, and holding mail."""

from bridge.core.inbox_kinds import KINDS, Entry, Stops
from bridge.core.state import State, title
from bridge.core.steps import NOTICE_PREFIX, Steps, check_agents, notice
from protocol import control
from protocol.events import attention as events
from protocol.events.attention import EntryKind

# Of an entry that only tells the person something.
TEXT_CHARACTERS = 4000


def find(entries: dict[str, Entry], kind: EntryKind, agent: str = "", subject: str | None = None) -> list[Entry]:
    return [c for c in entries.values() if c.kind == kind and c.agent == agent and subject in (None, c.subject)]


def stopping(state: State, agent: str, *stops: Stops) -> str:
    """The kind of this agent's oldest entry that stops one of these, if it has one."""
    return next(
        (entry.kind for entry in state.inbox.values() if entry.agent == agent and entry.traits.stops in stops), ""
    )


def put(
    state: State,
    kind: EntryKind,
    text: str,
    agent: str = "",
    subject: str = "",
    task: str = "",
    key: str = "",
    grant: str = "",
) -> Steps:
    """Raise an entry once per cause, and return its id."""
    if found := find(state.inbox, kind, agent, subject):
        return found[0].id
    if len(text) > TEXT_CHARACTERS and not KINDS[kind].is_judged:
        text = f"{text[:TEXT_CHARACTERS]}… [{len(text) - TEXT_CHARACTERS:,} more characters]"
    raised = events.AttentionRaised(
        id=f"a{state.counts.entries + 1}",
        kind=kind,
        text=text,
        agent=agent,
        subject=subject,
        task=task,
        key=key,
        grant=grant,
    )
    yield raised
    return raised.id


def clear(state: State, kind: EntryKind, agent: str = "", subject: str | None = None) -> Steps:
    for entry in find(state.inbox, kind, agent, subject):
        yield cleared(entry, "settled")


def cleared(entry: Entry, how: events.Clearance, text: str = "", always: bool = False) -> events.AttentionCleared:
    return events.AttentionCleared(
        id=entry.id, how=how, agent=entry.agent, subject=entry.subject, text=text, always=always
    )


def place(state: State, kind: events.HoldKind, text: str, agent: str = "", task: str = "") -> Steps:
    if not any(hold.task == task for hold in find(state.holds, kind, agent)):
        yield events.HoldPlaced(f"h{state.counts.entries + 1}", kind, text, agent, task)


def lift(state: State, kind: EntryKind, agent: str = "", task: str = "") -> Steps:
    for hold in find(state.holds, kind, agent):
        if hold.task == task:
            yield events.HoldLifted(hold.id, "bridge")


def tell_sender(state: State, sender: str, agent: str, message_id: str, name: str, text: str) -> Steps:
    """Tell a sender that its message came to nothing. For the bridge's own, tell the person."""
    if sender in state.agents:
        yield notice(state, sender, name, text)
    else:
        for older in find(state.inbox, "failed", agent):
            yield cleared(older, "settled")  # The latest failure speaks for them all; the log keeps each.
        yield from put(state, "failed", text, agent, message_id)


def clear_failed_prompts(state: State, agent: str) -> Steps:
    """The bridge asks again by itself, so a failure of its own message is over once the agent has gone on."""
    for entry in find(state.inbox, "failed", agent):
        if entry.subject.startswith(NOTICE_PREFIX):
            yield cleared(entry, "settled")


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
