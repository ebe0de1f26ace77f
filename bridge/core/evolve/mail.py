"""Folds for mail: a message is `waiting` until it is sent, `unread` until its receipt, and then gone."""

import math

from bridge.core.evolve.table import folds
from bridge.core.fleet.state import is_elsewhere
from bridge.core.state import BRIDGE, HUMAN, Activity, Agent, Ask, Message, State
from bridge.core.tasks.phases import Asking, Request
from bridge.core.tasks.state import Task
from protocol.events import mail as events

# Claude Code's inbox takes one push every 2 s once a burst is used up.
PUSH_INTERVAL_SECONDS = 2.5
STOPPING_KINDS = ("slowdown", "baton", "handoff")


@folds(events.MessageQueued)
def queued(state: State, event: events.MessageQueued, at: float) -> None:
    state.counts.messages += 1
    sender, waking = event.sender, event.urgency == "waking"
    if speaker := state.agents.get(sender):
        note_speech(speaker, event)
    if event.to == HUMAN:
        return  # The person reads it in the log.
    if is_elsewhere(event.to):
        if event.kind == "task" and (task := state.tasks.get(event.task)):
            note_prompt(task, event, state.seq)
        return
    agent = state.agents[event.to]
    count_exchange(state.activity, sender, waking, at)
    if event.urgency != "filtered":
        if event.id in agent.mail.waiting:  # A salvaged log may have lost the end of an earlier one with this id.
            unshelve(agent, event.id)
        shelve(
            agent,
            Message(
                id=event.id,
                seq=state.seq,
                at=at,
                sender=sender,
                kind=event.kind,
                mode=event.mode,
                waking=waking,
                size=len(event.text),
                require_reply=event.require_reply,
                attended=event.attended,
                thread=event.thread,
                task=event.task,
                step=event.step,
                topic=event.topic,
                needs_no_answer=event.needs_no_answer,
                delay_seconds=event.delay_seconds,
                moved_at=at,
            ),
        )
    if sender == BRIDGE:
        note_purpose(state, agent, event)


def note_speech(speaker: Agent, event: events.MessageQueued) -> None:
    if speaker.work.task and speaker.turn and speaker.traits.overheard:
        speaker.turn.words = event.text
    mark_answered(speaker, event.in_reply_to, event.urgency == "waking" or not event.interim)


def count_exchange(activity: Activity, sender: str, waking: bool, at: float) -> None:
    if sender == HUMAN:
        activity.exchanges, activity.speaker = 0, ""
    elif sender != BRIDGE:
        activity.at = at
        if waking and sender != activity.speaker:
            activity.exchanges, activity.speaker = activity.exchanges + 1, sender


def shelve(agent: Agent, message: Message) -> None:
    agent.mail.waiting[message.id] = message
    agent.mail.sorts.setdefault(message.sort, {})[message.id] = None


def unsort(agent: Agent, message: Message) -> None:
    """Before a waiting message changes, or leaves."""
    ids = agent.mail.sorts[sort := message.sort]
    del ids[message.id]
    if not ids:
        del agent.mail.sorts[sort]


def unshelve(agent: Agent, message_id: str) -> Message | None:
    if message := agent.mail.waiting.pop(message_id, None):
        unsort(agent, message)
    return message


def mark_answered(agent: Agent, ask_id: str, is_answer: bool) -> None:
    """One answer serves every message that went into that turn. Quiet commentary is none to an agent that sleeps."""
    if answered := agent.work.asks.get(ask_id):
        for ask in agent.work.asks.values():
            ask.answered |= ask.turn == answered.turn and (is_answer or ask.sender == HUMAN)


def note_purpose(state: State, agent: Agent, event: events.MessageQueued) -> None:
    if event.kind in STOPPING_KINDS and agent.pause:
        agent.pause.messages[event.kind] = event.id
    elif event.kind == "resume" and (resume := agent.resume):
        resume.message, resume.pushes, resume.pushed_at = event.id, resume.pushes + 1, None
    elif event.kind == "continuation":
        agent.work.retries, agent.work.continuation = agent.work.retries + 1, event.id
        for ask in agent.work.asks.values():
            if ask.seq in event.cites or (ask.forgotten and ask.seq in ask.prompts):  # An outdated one is left out.
                ask.carrier = event.id
    elif event.kind == "task" and (task := state.tasks.get(event.task)):
        note_prompt(task, event, state.seq)


def note_prompt(task: Task, event: events.MessageQueued, seq: int) -> None:
    if isinstance(phase := task.phase, Asking):
        last, abridged = phase.request, task.spec.seq not in event.cites
        phase.request = Request(event.id, last.first_seq or seq, abridged, nudges=last.nudges, words=last.words)
        phase.opening = False


@folds(events.MessagesSent)
def sent(state: State, event: events.MessagesSent, at: float) -> None:
    agent = state.agents[event.to]
    for message_id in event.ids:
        if message := unshelve(agent, message_id):
            message.attempts += 1
            message.moved_at, message.sent_seq, message.sent_as = at, state.seq, event.how
            message.thread, message.hold = event.thread, ""
            agent.mail.unread[message_id] = message
    if event.how == "push":
        agent.mail.push_clock = max(agent.mail.push_clock, at) + PUSH_INTERVAL_SECONDS
    if event.tier:
        agent.conversation.tier = event.tier
    if agent.resume and agent.resume.message in event.ids:
        agent.resume.pushed_at = at
    if event.reserves:
        state.activity.spend.turns += 1
        if task := state.task_of(event.to):
            task.spend.turns += 1


@folds(events.MessagesDelivered)
def delivered(state: State, event: events.MessagesDelivered, at: float) -> None:
    agent = state.agents[event.to]
    agent.mail.reminders = 0
    agent.mail.gives_receipts |= event.receipt == "hook"
    for message_id in event.ids:
        if message := take(agent, message_id):
            if message.sender == BRIDGE:
                note_arrival(agent, message, at)
            if event.thread in agent.conversation.turns and message.waking:
                open_ask(state, agent, message, event.thread)
            elif event.receipt == "transcript" and message.waking:
                agent.conversation.idle_seq = state.seq  # A turn that no hook told of may have changed files.
    if event.receipt == "item":
        state.activity.at = at


def take(agent: Agent, message_id: str) -> Message | None:
    return agent.mail.unread.pop(message_id, None) or unshelve(agent, message_id)


def note_arrival(agent: Agent, message: Message, at: float) -> None:
    if message.kind in STOPPING_KINDS and agent.pause:
        agent.pause.stopped = True
    elif message.kind == "task":
        agent.work.task, agent.work.step = message.task, message.step
        agent.conversation.briefed_task, agent.conversation.briefed_seq = message.task, message.seq
    elif agent.resume and agent.resume.message == message.id and agent.resume.pushed_at is None:
        agent.resume.pushed_at = at


def open_ask(state: State, agent: Agent, message: Message, thread: str) -> None:
    turn = agent.conversation.turns[thread].id
    if message.kind in ("continuation", "resume"):
        adopt_cut_asks(agent, thread, message)
    if message.kind in STOPPING_KINDS:
        return
    agent.conversation.turns[thread].for_others |= message.sender != BRIDGE
    prompts = {message.seq: message.task} if message.kind == "task" else {}
    if first := shared_ask(state, agent, message.sender, turn):
        if message.kind not in ("continuation", "resume"):
            first.also.append(message.seq)
            first.prompts |= prompts
        return
    agent.work.asks[message.id] = Ask(
        id=message.id,
        seq=message.seq,
        sender=message.sender,
        thread=thread,
        turn=turn,
        require_reply=message.require_reply,
        attended=message.attended,
        needs_no_answer=message.needs_no_answer,
        carrier="" if message.kind == "continuation" else message.id,  # The next continuation says the same.
        prompts=prompts,
    )


def shared_ask(state: State, agent: Agent, sender: str, turn: str) -> Ask | None:
    """Pushes come by the thousand. Those that await no answer share an entry, and so one event settles them all."""
    if agent.takes_turns or sender == HUMAN or state.awaits_answers(sender):
        return None
    return next((ask for ask in agent.work.asks.values() if ask.turn == turn), None)


def belongs(agent: Agent, ask: Ask, thread: str) -> bool:
    """Whether a turn in this thread can go on with that work. Each of a server's threads knows only its own."""
    return not agent.takes_turns or ask.thread in (thread, "")  # The work of a lost thread is for any.


def adopt_cut_asks(agent: Agent, thread: str, message: Message | None = None) -> None:
    """The running turn takes over the work of those that were cut: a forgotten one, only if the message repeats it."""
    # A resume names only what had been cut when it was worded. The rest is left for a continuation.
    worded_seq = message.seq if message and message.kind == "resume" and agent.takes_turns else math.inf
    for ask in agent.work.cut_asks:
        is_known = not ask.forgotten or (message and ask.carrier == message.id)
        if is_known and ask.cut_seq < worded_seq and belongs(agent, ask, thread):
            ask.thread, ask.turn, ask.forgotten = thread, agent.conversation.turns[thread].id, False


@folds(events.MessagesRequeued)
def requeued(state: State, event: events.MessagesRequeued, at: float) -> None:
    agent = state.agents[event.to]
    for message_id in event.ids:
        if message := agent.mail.unread.pop(message_id, None):
            message.moved_at, message.delay_seconds = at, event.delay_seconds
            if message.kind not in ("continuation", "resume"):
                message.thread = ""
            if message.sent_as == "turn" and state.settings.budget.tier_control:
                agent.conversation.tier = ""  # The tier that went with it may or may not have been taken.
            shelve(agent, message)
    agent.mail.waiting = dict(sorted(agent.mail.waiting.items(), key=lambda entry: entry[1].seq))
    if agent.resume and agent.resume.message in event.ids:
        agent.resume.pushed_at = None


@folds(events.MessagesHeld, events.MessagesReleased)
def hold_changed(state: State, event: events.MessagesHeld | events.MessagesReleased, at: float) -> None:
    agent = state.agents[event.to]
    hold = event.hold if isinstance(event, events.MessagesHeld) else ""
    if not hold:
        agent.mail.released_at = at
    for message_id in event.ids:
        if message := agent.mail.waiting.get(message_id):
            unsort(agent, message)
            # The turn that it was to steer or interrupt will be long over when the hold lifts.
            message.hold, message.mode = hold, "queue"
            shelve(agent, message)


@folds(events.MessagesQuieted)
def quieted(state: State, event: events.MessagesQuieted, at: float) -> None:
    agent = state.agents[event.to]
    for message_id in event.ids:
        if message := agent.mail.waiting.get(message_id):
            unsort(agent, message)
            message.waking = False
            shelve(agent, message)
        elif message := agent.mail.unread.get(message_id):
            message.waking = False


@folds(events.MessageCancelled, events.MessageFailed)
def dropped(state: State, event: events.MessageCancelled | events.MessageFailed, at: float) -> None:
    agent = state.agents[event.to]
    if (message := take(agent, event.id)) and message.kind == "continuation" and not message.attempts:
        agent.work.retries = max(agent.work.retries - 1, 0)  # It was never tried.
    for slots in state.slots.values():
        slots.taken.pop(event.id, None)
    if (task := state.task_of(event.to)) and task.request.prompt == event.id:
        task.request.turn_over = True


@folds(events.Reminded)
def reminded(state: State, event: events.Reminded, at: float) -> None:
    agent = state.agents[event.agent]
    agent.mail.reminders, agent.mail.reminded_at = agent.mail.reminders + 1, at


@folds(events.SenderRefused)
def sender_refused(state: State, event: events.SenderRefused, at: float) -> None:
    state.agents[event.to].mail.refused.append(event.sender)


@folds(events.SenderWoken)
def sender_woken(state: State, event: events.SenderWoken, at: float) -> None:
    agent = state.agents[event.to]
    agent.mail.refused = [sender for sender in agent.mail.refused if sender != event.sender]
