"""What to send next. An agent takes either turns, one message each, or pushes, many messages each."""

from collections.abc import Iterable

from bridge.core import holds, inbox, outages
from bridge.core.budget import queries
from bridge.core.evolve.mail import PUSH_INTERVAL_SECONDS
from bridge.core.pair import HELPER
from bridge.core.state import BRIDGE, Agent, Message, State
from bridge.core.steps import Steps, Wake, elapsed
from protocol.events.mail import MessagesRequeued, MessagesSent, Reminded
from protocol.events.turns import InterruptRequested

# Claude Code shows 45,000 characters of a tool result inline; pushes use the same page.
PAGE_CHARACTERS = 40_000
# What a message's header adds to a page.
HEADER_CHARACTERS = 200
# Claude Code's inbox drops what exceeds a burst of about 30.
PUSH_BURST = 20
REMINDERS = 3
# These carry on earlier work, or end it, so they go before new work.
FIRST_KINDS = ("slowdown", "baton", "handoff", "resume", "continuation", "wrap_up")


def dispatch(state: State, now: float) -> Steps:
    for name, agent in state.agents.items():
        if agent.link.attached and agent.mail.waiting:
            active = holds.holds_on(state, name, now)
            if any(may_go(agent, active, message) for message in agent.samples):
                yield from (send_turn if agent.takes_turns else send_push)(state, name, active, now)


def may_go(agent: Agent, active: list[str], message: Message) -> bool:
    behind_a_turn = agent.takes_turns and agent.turn and message.mode == "queue" and message.kind not in FIRST_KINDS
    return message.waking and not behind_a_turn and not holds.blocker_of(active, agent, message)


def send_turn(state: State, name: str, active: list[str], now: float) -> Steps:
    agent = state.agents[name]
    if not agent.conversation.thread or is_starting(agent):
        return
    for message in candidates(agent, active):
        thread = message.thread if message.thread in agent.conversation.threads else agent.conversation.thread
        turn = agent.conversation.turns.get(thread)
        if (turn and waits_for_its_end(agent, message)) or is_blocked(state, name, message):
            continue
        if (yield from is_due(message, now)):
            yield from send_to_thread(state, name, message, thread, now)
        return


def is_due(message: Message, now: float) -> Steps:
    return elapsed(message.moved_at, message.delay_seconds, now)


def send_to_thread(state: State, name: str, message: Message, thread: str, now: float) -> Steps:
    agent = state.agents[name]
    if (turn := agent.conversation.turns.get(thread)) is None:
        # A steer that an interrupt may have dropped is settled first, to keep the order.
        if not agent.mail.unread:
            yield start_turn(state, name, message, thread, now)
    elif turn.interrupting:
        return
    elif message.mode == "interrupt":
        yield InterruptRequested(name, thread, turn.id)
    else:
        yield MessagesSent(name, (message.id,), "steer", thread, turn.id)


def is_starting(agent: Agent) -> bool:
    """The turn that we asked for may begin at any moment. Where nothing can join a turn, one that runs is that one."""
    if agent.turn and not agent.traits.steers:
        return False
    return any(message.sent_as == "turn" for message in agent.mail.unread.values())


def waits_for_its_end(agent: Agent, message: Message) -> bool:
    if message.mode == "interrupt":
        # What was sent ahead of it and has no receipt would be sent again, and be interrupted again, without end.
        return any(ahead.sent_as == "turn" and ahead.sent_seq > message.seq for ahead in agent.mail.unread.values())
    return message.mode == "queue" or not agent.traits.steers


def is_blocked(state: State, name: str, message: Message) -> bool:
    """A task's prompt would be wasted until the person has acted."""
    return message.kind == "task" and bool(inbox.find(state.inbox, "blocked", name))


def candidates(agent: Agent, active: list[str]) -> list[Message]:
    """The waking messages that may go, most pressing first. An ordinary one never passes its sender's earlier one."""
    pressing, ordinary = [], []
    senders = senders_served_elsewhere(agent)
    for message in agent.mail.waiting.values():
        if not message.waking:
            continue
        passes = not holds.blocker_of(active, agent, message)
        if message.mode != "queue" or message.kind in FIRST_KINDS:
            if passes:
                pressing.append(message)
        elif message.sender not in senders:
            senders.add(message.sender)
            if passes:
                ordinary.append(message)
    return pressing + ordinary


def senders_served_elsewhere(agent: Agent) -> set[str]:
    """A sender's last message may still be running in a thread that the person has left, or be lost with it."""
    thread = agent.conversation.thread
    return {ask.sender for ask in agent.work.asks.values() if ask.forgotten or (ask.turn and ask.thread != thread)}


def uses_allowance(message: Message) -> bool:
    """A turn counts once, however often its provider makes us ask for it."""
    return not message.attempts and message.topic != outages.RETRY


def start_turn(state: State, name: str, message: Message, thread: str, now: float) -> MessagesSent:
    agent, tier = state.agents[name], queries.tier(state.ledger, now)
    tiered = agent.account == HELPER and not (agent.profile.model or agent.profile.effort)
    carries_tier = (
        tiered and tier != agent.conversation.tier and (message.sender in state.agents or message.kind == "task")
    )
    reserves = uses_allowance(message)
    if carries_tier and (mapping := queries.tier_mapping(state.ledger, tier)):
        return MessagesSent(
            to=name,
            ids=(message.id,),
            how="turn",
            thread=thread,
            turn="",
            reserves=reserves,
            tier=tier,
            model=mapping.model,
            effort=mapping.effort,
        )
    return MessagesSent(name, (message.id,), "turn", thread, reserves=reserves)


def send_push(state: State, name: str, active: list[str], now: float) -> Steps:
    agent = state.agents[name]
    if not ((yield from has_reason_to_push(agent, active, now)) and (yield from inbox_has_room(agent, now))):
        return
    slowdown = agent.pause and agent.mail.waiting.get(agent.pause.messages.get("slowdown", ""))
    if (yield from keeps_order(state, name, now)):
        batch = page(company(agent, active))
    elif slowdown and (yield from is_due(slowdown, now)):
        batch = [slowdown]  # It may overtake, but takes nothing along.
    else:
        return
    yield push_of(name, batch, in_turn=bool(agent.turn))


def push_of(name: str, batch: list[Message], in_turn: bool) -> MessagesSent:
    reserves = not in_turn and any(message.waking and uses_allowance(message) for message in batch)
    return MessagesSent(name, tuple(message.id for message in batch), "push", reserves=reserves)


def has_reason_to_push(agent: Agent, active: list[str], now: float) -> Steps:
    for message in agent.mail.waiting.values():
        if message.waking and not holds.blocker_of(active, agent, message) and (yield from is_due(message, now)):
            return True
    return False


def inbox_has_room(agent: Agent, now: float) -> Steps:
    """Stay under the inbox socket's rate."""
    free_at = agent.mail.push_clock - PUSH_BURST * PUSH_INTERVAL_SECONDS
    if agent.link.route == "socket" and now < free_at <= now + PUSH_INTERVAL_SECONDS:
        yield Wake(free_at)
        return False
    return True


def keeps_order(state: State, name: str, now: float) -> Steps:
    """Let no push overtake one that a session with receipts has not shown."""
    agent = state.agents[name]
    if not (agent.mail.gives_receipts and agent.mail.unread):
        return True
    if agent.turn:
        return False
    if not (yield from elapsed(quiet_since(agent, now), state.settings.reminder_seconds / 2, now)):
        return False
    # News gives a dropped push another chance, in its place in the order.
    last_push = max(message.sent_seq for message in agent.mail.unread.values())
    if not any(message.seq > last_push for message in agent.mail.waiting.values()) and agent.mail.reminders:
        return False
    yield MessagesRequeued(name, tuple(agent.mail.unread), "the push was dropped")
    return True


def quiet_since(agent: Agent, now: float) -> float:
    """The last send, or the last turn's end if that came later. An end in the future is from before a clock change."""
    sent_at = next(reversed(agent.mail.unread.values())).moved_at
    return agent.conversation.idle_since if sent_at < agent.conversation.idle_since <= now else sent_at


def company(agent: Agent, active: list[str]) -> Iterable[Message]:
    """What goes in a push: all that passes, and the held mail that a passing message must not overtake."""
    if not active:
        return agent.mail.waiting.values()
    passing = {m.id: m for m in agent.mail.waiting.values() if not holds.blocker_of(active, agent, m)}
    latest = {message.sender: message.seq for message in passing.values() if message.sender != BRIDGE}
    return (m for m in agent.mail.waiting.values() if m.id in passing or m.seq < latest.get(m.sender, 0))


def page(messages: Iterable[Message], characters: int = PAGE_CHARACTERS) -> list[Message]:
    """The first messages that fit one page; at least one. A task's prompt cites more text, so it ends a page."""
    batch: list[Message] = []
    for message in messages:
        cites = message.kind in ("task", "resume")
        characters -= message.size + HEADER_CHARACTERS + cites * PAGE_CHARACTERS // 2
        if batch and characters < 0:
            break
        batch.append(message)
    return batch


def fetchable(state: State, name: str, now: float) -> list[Message]:
    """What `get_messages`, or the person's prompt, may bring: oldest first."""
    agent = state.agents[name]
    held = holds.blocker(holds.holds_on(state, name, now), "fetch")
    return sorted([*agent.mail.unread.values(), *(() if held else agent.mail.waiting.values())], key=lambda m: m.seq)


def remind(state: State, now: float) -> Steps:
    """A push with no receipt earns a few short reminders, while the agent is idle and free to work."""
    for name, agent in state.agents.items():
        if not agent.mail.unread or not agent.link.attached or agent.takes_turns or agent.turn:
            continue
        if agent.mail.reminders >= REMINDERS or holds.blocker(holds.holds_on(state, name, now), "notice"):
            continue
        since = max(quiet_since(agent, now), agent.mail.reminded_at)
        if (yield from elapsed(since, state.settings.reminder_seconds * 2**agent.mail.reminders, now)):
            yield Reminded(name, len(agent.mail.unread))
