"""Putting things before the person, and taking their word on them."""

from bridge.core.state import HUMAN, Concern, State, title
from bridge.core.steps import NOTICE_PREFIX, Steps, check_agents, next_message_id, notice
from protocol import control
from protocol.errors import Refused
from protocol.events import attention as events
from protocol.events.budget import Overridden
from protocol.events.mail import MessageQueued, Mode
from protocol.events.tasks import TaskUnparked

# A parked task waits under its cause; `abg continue` lets it go on.
PARKING_KINDS = (
    "round_limit",
    "check_limit",
    "follow_up_limit",
    "no_report",
    "no_verdict",
    "check_unavailable",
)
# These are only news, so `abg continue` dismisses them.
NEWS_KINDS = ("failed", "thread_lost", "login", "stalled", "reconnect", "restarts", "blocked", "allowance_warning")
TEXT_CHARACTERS = 4000


def find(concerns: dict[str, Concern], kind: str, agent: str = "", subject: str | None = None) -> list[Concern]:
    return [c for c in concerns.values() if c.kind == kind and c.agent == agent and subject in (None, c.subject)]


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
    raised = events.AttentionRaised(f"a{state.concern_count + 1}", kind, text, agent, subject, task, key, grant)
    yield raised
    return raised.id


def clear(state: State, kind: str, agent: str = "", subject: str | None = None) -> Steps:
    for concern in find(state.attention, kind, agent, subject):
        yield cleared(concern, "settled")


def cleared(concern: Concern, how: events.Clearance, text: str = "", always: bool = False) -> events.AttentionCleared:
    return events.AttentionCleared(concern.id, how, concern.agent, concern.subject, text, always)


def place(state: State, kind: events.HoldKind, text: str, agent: str = "", task: str = "") -> Steps:
    if not any(hold.task == task for hold in find(state.holds, kind, agent)):
        yield events.HoldPlaced(f"h{state.concern_count + 1}", kind, text, agent, task)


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
    check_agents(state, *command.agents)
    for name in command.agents:
        yield from place(state, "pause", f"The person paused {title(name)}.", name)


def drain(state: State, command: control.Drain, now: float) -> Steps:
    if command.on:
        yield from place(state, "restart", f"{title(command.agent)} is being restarted.", command.agent)
    else:
        yield from lift(state, "restart", command.agent)


def go_on(state: State, command: control.Continue, now: float) -> Steps:
    """Lift one hold, and return a sentence about each thing that it did."""
    if command.override_seconds and not command.target:
        yield Overridden(now + command.override_seconds)
        return ["The budget gates are open for that long."]
    done = []
    for concern in choose(state, command.target):
        if concern.id in state.holds:
            yield events.HoldLifted(concern.id, "person")
        else:
            yield cleared(concern, "continued")
            if concern.kind in PARKING_KINDS:
                yield TaskUnparked(concern.task)
        done.append(f"Lifted {concern.id}: {concern.text}")
    if command.override_seconds:
        yield Overridden(now + command.override_seconds)
    return done


def choose(state: State, target: str) -> list[Concern]:
    blocking = [*state.holds.values(), *(c for c in state.attention.values() if c.kind in PARKING_KINDS)]
    news = [concern for concern in state.attention.values() if concern.kind in NEWS_KINDS]
    if target:
        if named := [c for c in blocking + news if c.id == target] or [
            c for c in blocking if target in (c.task, c.agent)
        ]:
            return named
        raise Refused("unknown_hold", f"{target} is nothing that can be lifted: `abg status` lists what waits.")
    # One `abg pause` holds both sides, so one `abg continue` frees them.
    if len(blocking) > 1 and any(concern.kind != "pause" for concern in blocking):
        lines = "".join(f"\n  {concern.id}  {concern.text}" for concern in blocking)
        raise Refused("several_holds", f"There are several holds: name one, as `abg continue {blocking[0].id}`.{lines}")
    return blocking or news


def entry(state: State, target: str, kind: str) -> Concern:
    concern = state.attention.get(target)
    if concern is None or concern.kind != kind:
        raise Refused("unknown_id", f"No {kind} {target} is waiting: `abg inbox` lists those that are.")
    return concern


def permit(state: State, command: control.Permit, now: float) -> Steps:
    concern = entry(state, command.target, "permission")
    if not concern.subject:
        raise Refused("in_terminal", f"{title(concern.agent)} asks this in its own terminal: answer it there.")
    if command.always and not (concern.grant and state.tasks_under_way):
        why = "No task is under way" if concern.grant else "This request is one of a kind"
        raise Refused("no_run", f"{why}, so --always has nothing to cover: run `abg approve {concern.id}`.")
    yield cleared(concern, "approved" if command.allow else "denied", command.text, command.always)
    for other in list(state.attention.values()):
        if other.grant and state.is_granted(other.agent, other.grant):
            yield cleared(other, "approved")


def answer(state: State, command: control.Answer, now: float) -> Steps:
    concern = entry(state, command.target, "question")
    if not command.text.strip():
        raise Refused("empty", "The answer is empty: give it as `abg answer ID TEXT`.")
    yield cleared(concern, "answered")
    text = f"You asked ({concern.id}): {concern.text}\n\nMy answer: {command.text}"
    # An agent that asked in its terminal did not end its turn for the answer.
    mode: Mode = "steer" if concern.subject in state.agents[concern.agent].turns else "queue"
    queued = MessageQueued(next_message_id(state), HUMAN, concern.agent, text, mode=mode)
    yield queued
    return queued.id
