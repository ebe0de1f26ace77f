"""Accepting messages, and taking in what becomes of them."""

from bridge.core import allowances, holds, inbox, pauses, resumes
from bridge.core.budget import queries
from bridge.core.commands import Bounce, Doubt, Post, Receive
from bridge.core.state import BRIDGE, HUMAN, Agent, Message, State, title
from bridge.core.steps import Steps, next_message_id, notice
from protocol import control
from protocol.errors import Refused
from protocol.events import mail as events
from protocol.events.resumes import SlotTaken
from protocol.limits import MESSAGE_CHARACTERS, QUEUE_DEPTH

# Older mail is history to a new session, not news.
STALE_SECONDS = 3600
# An agent that refuses a message this often will not take it.
SEND_ATTEMPTS = 6
MARKERS: dict[str, events.Urgency] = {"[IMPORTANT]": "waking", "[STATUS]": "quiet", "[FYI]": "filtered"}
REFUSAL_CODES = {"budget": "budget_paused", "admission": "budget_admission"}


def check_text(text: str, what: str = "message") -> None:
    if not text.strip():
        raise Refused("empty", f"The {what} is empty: give 1 to {MESSAGE_CHARACTERS:,} characters.")
    if len(text) > MESSAGE_CHARACTERS:
        raise Refused(
            "too_large",
            f"The {what} has {len(text):,} characters, over the limit of {MESSAGE_CHARACTERS:,}: "
            "put it in a file and send the path.",
        )


def marker_of(text: str) -> events.Urgency | None:
    """The urgency that a marker at the start asks for, in bold, in backticks or bare."""
    start = text[:100].lstrip(" \t\r\n*_`").upper()
    return next((urgency for marker, urgency in MARKERS.items() if start.startswith(marker)), None)


def recipient(state: State, sender: str, named: str) -> str:
    """An agent writes to the other members, and by default to the one that it reports to."""
    to = named.strip().lower() or state.agents[sender].profile.reports_to
    others = [name for name, agent in state.agents.items() if name != sender and not agent.profile.task]
    if to not in others:
        raise Refused("unknown_agent", f"Nothing was sent: `to` must be {' or '.join(others)}.")
    return to


def post(state: State, command: Post, now: float) -> Steps:
    check_text(command.text)
    agent = state.agents[command.to]
    if agent.mail.count >= QUEUE_DEPTH:
        raise Refused(
            "queue_full",
            f"{title(command.to)} already has the limit of {QUEUE_DEPTH:,} messages waiting: `abg status` says why.",
        )
    window = queries.window_key(state.ledger, now, agent.account)
    kind = yield from admit(state, command, window, now)
    if command.on_busy == "reject" and is_busy(agent):
        raise Refused(
            "busy_reject",
            f"{title(command.to)} is busy, so nothing was sent: try again later, or use on_busy queue or steer.",
        )
    sender = state.agents.get(command.sender)
    queued = message_of(state, command, kind)
    if sender and command.in_reply_to in sender.mail.unread:
        yield from receive(
            state, Receive(command.sender, (command.in_reply_to,), "reply", sender.conversation.thread), now
        )
    yield queued
    if kind == "wrap_up" and window is not None:
        yield SlotTaken("wrap_up", queued.id, window, agent.account)
    # The answer names any hold, so this sender needs no notice of it.
    yield from allowances.enforce(state, now)
    if hold := holds.blocker_of(holds.holds_on(state, command.to, now), agent, agent.mail.waiting[queued.id]):
        yield events.MessagesHeld(command.to, (queued.id,), hold)
    return queued


def message_of(state: State, command: Post, kind: events.MessageKind) -> events.MessageQueued:
    sender = state.agents.get(command.sender)
    return events.MessageQueued(
        id=next_message_id(state),
        sender=command.sender,
        to=command.to,
        text=command.text,
        key=command.key,
        kind=kind,
        mode="queue" if command.on_busy == "reject" else command.on_busy,
        require_reply=command.require_reply,
        in_reply_to=command.in_reply_to,
        attended=bool(sender and sender.turn and sender.turn.by_person),
        needs_no_answer=command.needs_no_answer or marker_of(command.text) == "filtered",
    )


def admit(state: State, command: Post, window: float | None, now: float) -> Steps:
    """Return the kind that the message goes as, or refuse it at a budget gate."""
    agent = state.agents[command.to]
    active = holds.holds_on(state, command.to, now)
    row = holds.row_for(agent, command.sender, "message", command.on_busy)
    hold = next((hold for hold in active if holds.TABLE[row][hold] == holds.REFUSE), "")
    if not hold or command.sender == HUMAN:  # The person's mail waits: nobody could wake them to send it again.
        return "message"
    quota = state.settings.budget.wrap_up_quota
    left = 0 if window is None else quota - pauses.slots_taken(state, agent.account, "wrap_up", window)
    if command.wrap_up and hold == "admission" and left > 0:
        return "wrap_up"
    if command.defer:
        return "message"
    yield from refuse(state, command, hold, left, now)


def refuse(state: State, command: Post, hold: str, wrap_ups_left: float, now: float) -> Steps:
    if command.sender not in state.agents[command.to].mail.refused:
        yield events.SenderRefused(command.sender, command.to, REFUSAL_CODES[hold])
    advice = "Nothing was sent. You will be told when the gate opens; `defer: true` holds a message until then."
    if hold == "admission":
        advice += f" Wrap-up turns (`wrap_up: true`) left in this window: {max(wrap_ups_left, 0)}."
    raise Refused(REFUSAL_CODES[hold], f"{holds.explain(state, command.to, hold, now)} {advice}")


def is_busy(agent: Agent) -> bool:
    return bool(agent.turn or agent.mail.unread or any(message.waking for message in agent.samples))


def repeat(command: Post, first: events.MessageQueued) -> events.MessageQueued:
    if (first.to, first.text) != (command.to, command.text):
        raise Refused(
            "duplicate_key",
            f"That key was used for another message ({first.id}): give each message its own key.",
        )
    return first


def receive(state: State, command: Receive, now: float) -> Steps:
    agent = state.agents[command.agent]
    messages = [message for message_id in dict.fromkeys(command.ids) if (message := agent.message(message_id))]
    if not messages:
        return
    yield events.MessagesDelivered(command.agent, tuple(m.id for m in messages), command.receipt, command.thread)
    if agent.resume and agent.resume.message in command.ids and not agent.traits.acks_resume:
        yield from resumes.tombstone(state, command.agent, "resumed")
    if any(message.sender == HUMAN for message in messages):
        yield from inbox.lift(state, "esc", command.agent)


def bounce(state: State, command: Bounce, now: float) -> Steps:
    message = state.agents[command.agent].mail.unread.get(command.id)
    if message is None:
        return
    if has_lost_its_point(state, state.agents[command.agent], message):
        yield events.MessageCancelled(command.agent, message.id, "it is no longer needed", events.end_key(message.id))
        return
    if command.for_good or (command.refused and message.attempts >= SEND_ATTEMPTS):
        yield events.MessageFailed(command.agent, command.id, command.reason, events.end_key(command.id))
        text = f"{title(command.agent)} refused message {command.id}: {command.reason}"
        yield from inbox.tell_sender(state, message.sender, command.agent, command.id, "send_failed", text)
        return
    # A first loss is usually a race, and is mended at once.
    backoff = state.settings.retry_seconds * 2 ** min(message.attempts - 2, 5) if message.attempts > 1 else 0
    yield events.MessagesRequeued(command.agent, (command.id,), command.reason, backoff)


def doubt(state: State, command: Doubt, now: float) -> Steps:
    """The bridge's own messages only name work that remains, so they are safe to repeat. No other is known to be."""
    name, agent = command.agent, state.agents[command.agent]
    if (message := agent.mail.unread.get(command.id)) is None:
        return
    if message.sender == BRIDGE or (command.searched and agent.traits.shows_history):
        yield from bounce(state, Bounce(name, message.id, "its history does not show it"), now)
        return
    entry = f"a{state.counts.entries + 1}"
    text = (
        f"{title(name)} ended just after message {message.id} was sent, and cannot show whether it acted on it. "
        f"`abg approve {entry}` sends it again, and `abg deny {entry}` drops it. Until then its mail waits."
    )
    yield from inbox.put(state, "doubt", text, name, message.id)


def settle_doubt(state: State, name: str, message_id: str, again: bool, now: float) -> Steps:
    if again:
        yield from bounce(state, Bounce(name, message_id, "the person sent it again"), now)
    elif message := state.agents[name].mail.unread.get(message_id):
        yield events.MessageCancelled(name, message_id, "the person dropped it", events.end_key(message_id))
        if state.awaits_answers(message.sender):
            text = f"{title(name)} ended before it answered {message_id}, and the person chose not to send that again."
            yield notice(state, message.sender, "cancelled", text)


def has_lost_its_point(state: State, agent: Agent, message: Message) -> bool:
    """It would have been withdrawn by now, had it not been on its way."""
    if message.kind == "resume":
        return not (agent.resume and agent.resume.message == message.id)
    return message.kind == "task" and not (
        (task := state.tasks.get(message.task)) and task.request.prompt == message.id
    )


def push_again(state: State, name: str, is_new: bool, pushed_through: int, now: float) -> Steps:
    """Whatever the instance of the agent's server that has just attached has not passed on goes out again."""
    box, through = state.agents[name].mail, 0 if is_new else pushed_through
    if unseen := tuple(message.id for message in box.unread.values() if message.sent_seq > through):
        yield events.MessagesRequeued(name, unseen, "a new session" if is_new else "the push was lost")
    if is_new and (stale := tuple(each.id for each in box.waiting.values() if is_stale(state, name, each, now))):
        yield events.MessagesQuieted(name, stale)
    yield from inbox.clear(state, "reconnect", name)


def is_stale(state: State, name: str, message: Message, now: float) -> bool:
    """Too old to wake a new session for, unless the person or a task waits for it."""
    goes_on_with_task = message.kind == "continuation" and state.task_of(name) is not None
    owed = message.sender == HUMAN or message.kind in ("task", "resume") or goes_on_with_task
    return message.waking and not owed and now - message.at > STALE_SECONDS


def cancel(state: State, command: control.Cancel, now: float) -> Steps:
    for name, agent in state.agents.items():
        message = agent.message(command.message) or agent.message(f"{command.message}-{state.salt}")
        if message is None:
            continue
        if message.id in agent.mail.unread:
            raise Refused("already_sent", f"Message {message.id} was already sent, so it cannot be taken back.")
        yield events.MessageCancelled(name, message.id, "the person cancelled it", events.end_key(message.id))
        if message.kind == "resume":
            yield from resumes.tombstone(state, name, "cancelled")
        elif message.kind == "continuation":
            yield from resumes.give_up_cut_asks(state, name, "the person cancelled its continuation")
        elif state.awaits_answers(message.sender):
            text = f"The person cancelled your message {message.id} before it was sent."
            yield notice(state, message.sender, "cancelled", text, urgency="quiet")
        return message.id
    raise Refused("not_waiting", f"No message {command.message} is waiting: `abg history` shows ids and states.")


def follow_holds(state: State, now: float) -> Steps:
    """Keep each waiting message's `held` state true, and tell the senders what they need to know."""
    for name, agent in state.agents.items():
        if not (agent.mail.waiting or agent.mail.refused):
            continue
        active = holds.holds_on(state, name, now)
        if any(holds.blocker_of(active, agent, message) != message.hold for message in agent.samples):
            yield from mark_held(state, name, active, now)
        if agent.mail.refused and not {"budget", "admission"} & set(active):
            for sender in tuple(agent.mail.refused):
                yield events.SenderWoken(sender, name)
                text = f"{title(name)} takes messages again. Send what was refused, if it is still needed."
                yield notice(state, sender, "budget_resume", text)


def mark_held(state: State, name: str, active: list[str], now: float) -> Steps:
    agent = state.agents[name]
    changes: dict[str, list[Message]] = {}
    for message in agent.mail.waiting.values():
        if (hold := holds.blocker_of(active, agent, message)) != message.hold:
            changes.setdefault(hold, []).append(message)
    for hold, messages in changes.items():
        untold = [m for m in messages if not m.hold]
        ids = tuple(message.id for message in messages)
        yield events.MessagesHeld(name, ids, hold) if hold else events.MessagesReleased(name, ids)
        if hold not in ("", "budget", "restart", "outage"):  # A pause and an outage have notices of their own.
            yield from tell_held(state, untold, holds.explain(state, name, hold, now))


def tell_held(state: State, messages: list[Message], reason: str) -> Steps:
    for sender in filter(state.awaits_answers, dict.fromkeys(message.sender for message in messages)):
        theirs = [message.id for message in messages if message.sender == sender]
        text = f"Held, to be sent later without your help: {', '.join(theirs[:20])}. {reason}"
        yield notice(state, sender, "held", text)
