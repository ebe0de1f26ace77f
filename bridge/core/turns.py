"""Turns: what an agent says in one, and what its end means for those who wait."""

from bridge.core import caps, continuations, inbox, mail, outages, pauses, resumes, sessions
from bridge.core.budget import rules
from bridge.core.commands import Begin, Bind, Bounce, Compact, Die, EndJob, Finish, LoseThread, Say, Spend, TypeIn, Work
from bridge.core.state import BRIDGE, HUMAN, Agent, Ask, Cursor, State, Turn, title
from bridge.core.steps import Steps, next_message_id, notice, withdraw
from bridge.core.tasks import moves
from protocol.events import turns as events
from protocol.events.agents import SessionCompacted
from protocol.events.mail import MessageQueued, Urgency
from protocol.events.resumes import CheckpointSaved


def bind(state: State, command: Bind, now: float) -> Steps:
    yield events.ThreadBound(
        agent=command.agent,
        thread=command.thread,
        after_turn=command.cursor.after_turn,
        after_at=command.cursor.after_at,
        old_items=command.cursor.old_items,
        transcript=command.transcript,
    )


def begin(state: State, command: Begin, now: float) -> Steps:
    agent = state.agents[command.agent]
    if stale := agent.conversation.turns.get(command.thread):
        # A thread runs one turn at a time. A server's history would have shown us the end of the one before,
        # unless a crash wiped that turn out. Elsewhere it is the person's Esc that leaves no trace.
        lost = agent.takes_turns
        end = Finish(command.agent, command.thread, stale.id, "cut" if lost else "interrupted", forgotten=lost)
        yield from finish(state, end, now)
    if (cursor := command.cursor) and command.thread not in agent.conversation.threads:
        # The end of its last turn let the thread go, but the person has gone on in it.
        yield events.ThreadBound(command.agent, command.thread, cursor.after_turn, cursor.after_at)
        if cursor.totals:
            yield events.TokensBaselined(command.agent, command.thread, cursor.totals)
    yield events.TurnStarted(command.agent, command.thread, command.turn, command.key)


def prompt(state: State, command: TypeIn, now: float) -> Steps:
    yield from resumes.end_pause(state, command.agent, now, patient=False)
    yield events.PersonSpoke(command.agent, command.thread, command.key)
    yield from inbox.lift(state, "esc", command.agent)
    yield from inbox.clear(state, "question", command.agent, command.thread)
    if not state.agents[command.agent].pause:
        yield from resumes.tombstone(state, command.agent, "person")


def compact(state: State, command: Compact, now: float) -> Steps:
    yield SessionCompacted(command.agent, command.key)


def lose_thread(state: State, command: LoseThread, now: float) -> Steps:
    """Whatever was under way there is asked for again, whole, in the next thread."""
    name, thread, agent = command.agent, command.thread, state.agents[command.agent]
    if thread not in agent.conversation.threads or (command.unless_in_doubt and agent.mail.unread):
        return
    if thread == agent.conversation.thread and not agent.profile.task:
        text = f"{title(name)} cannot open thread {thread} ({command.reason}), so the pair goes on in a new one."
        yield from inbox.put(state, "thread_lost", text, name, thread)
    if turn := agent.conversation.turns.get(thread):
        yield from finish(state, Finish(name, thread, turn.id, "cut", "its thread was lost"), now)
    yield from drop_thread(state, command, now)


def drop_thread(state: State, command: LoseThread, now: float) -> Steps:
    name, thread, agent = command.agent, command.thread, state.agents[command.agent]
    for message in [message for message in agent.mail.unread.values() if message.thread == thread]:
        yield from mail.bounce(state, Bounce(name, message.id, "its thread was lost"), now)
    yield from withdraw(state, name, agent.work.continuation, "the next one repeats what was asked")
    yield events.ThreadLost(name, thread, command.reason)


def work(state: State, command: Work, now: float) -> Steps:
    if state.activity.exchanges and not state.agents[command.agent].profile.task:
        yield events.ToolUsed(command.agent)


def end_job(state: State, command: EndJob, now: float) -> Steps:
    if command.job in state.agents[command.agent].conversation.background:
        yield events.JobEnded(command.agent, command.job)


def asks_in(agent: Agent, thread: str, turn: str) -> list[Ask]:
    return [ask for ask in agent.work.asks.values() if ask.turn == turn and ask.thread == thread]


def say(state: State, command: Say, now: float) -> Steps:
    if not command.text.strip():
        return
    agent = state.agents[command.agent]
    asks = asks_in(agent, command.thread, command.turn)
    asked = [ask for ask in asks if ask.sender != BRIDGE] or asks
    to = hearer_of(state, agent, asks)
    yield MessageQueued(
        next_message_id(state),
        command.agent,
        to,
        command.text,
        command.key,
        kind="answer" if any(ask.attended for ask in asks) else "message",
        urgency="quiet" if to == HUMAN and agent.starts_on_mail else urgency_of(state, command, asks),
        in_reply_to=asked[-1].id if asked else "",
        interim=not command.final,
    )


def hearer_of(state: State, agent: Agent, asks: list[Ask]) -> str:
    """Whoever asked. An agent with a terminal shows the person its answer there, and its colleague overhears it."""
    if askers := [ask.sender for ask in asks if ask.sender in state.agents]:
        return askers[-1]
    if agent.starts_on_mail and any(ask.sender == HUMAN for ask in asks):
        return HUMAN
    return agent.profile.reports_to or HUMAN


def urgency_of(state: State, command: Say, asks: list[Ask]) -> Urgency:
    agent = state.agents[command.agent]
    if hearer_of(state, agent, asks) == HUMAN and not agent.profile.reports_to:
        return "filtered"
    if state.settings.filter_mode == "full" or any(is_awaited(state, ask, command.final) for ask in asks):
        return "waking"
    marked = mail.marker_of(command.text)
    if is_task_talk(agent, asks) and (marked != "waking" or is_the_persons_task(state, agent, asks)):
        return "filtered"  # The task's next prompt is the news, and a reviewer is to judge the files alone.
    return marked or unmarked_urgency(asks, command.final)


def is_awaited(state: State, ask: Ask, final: bool) -> bool:
    """Whether the asker was told that these words would wake it."""
    return ask.require_reply or (final and ask.sender in state.agents and not ask.needs_no_answer)


def unmarked_urgency(asks: list[Ask], final: bool) -> Urgency:
    return "waking" if final and any(ask.sender != HUMAN for ask in asks) else "quiet"


def is_task_talk(agent: Agent, asks: list[Ask]) -> bool:
    return bool(agent.work.task and asks) and all(ask.sender in (BRIDGE, HUMAN) for ask in asks)


def is_the_persons_task(state: State, agent: Agent, asks: list[Ask]) -> bool:
    """Then no agent waits to hear of it. One that delegated a task may be asked about it."""
    task = state.tasks.get(agent.work.task)
    return task is not None and task.spec.by == HUMAN and any(ask.sender == BRIDGE for ask in asks)


def spend(state: State, command: Spend, now: float) -> Steps:
    agent, tokens = state.agents[command.agent], command.tokens
    if (totals := command.totals) and (cursor := agent.conversation.threads.get(command.thread)):
        known = cursor.totals or (None if cursor.after_turn else (0, 0, 0))  # The thread was empty when we came.
        if known is None and is_from_before_binding(agent, cursor, command.turn):
            yield events.TokensBaselined(command.agent, command.thread, totals)
            return
        if known is not None and totals[0] >= known[0]:
            tokens = (totals[0] - known[0], totals[1] - known[1], totals[2] - known[2])
    if any(tokens):
        yield from outages.take_response(state, command)
        yield events.TokensSpent(
            agent=command.agent,
            thread=command.thread,
            turn=command.turn,
            model=command.model,
            input=tokens[0],
            cached=tokens[1],
            output=tokens[2],
            key=command.key,
            totals=command.totals,
            task=agent.work.task,
            step=agent.work.step,
        )


def is_from_before_binding(agent: Agent, cursor: Cursor, turn: str) -> bool:
    return turn == cursor.after_turn and agent.conversation.idle_since < agent.conversation.bound_at


def finish(state: State, command: Finish, now: float) -> Steps:
    name, agent = command.agent, state.agents[command.agent]
    turn = agent.conversation.turns.get(command.thread)
    if turn is None or turn.id != command.turn:
        return
    status = yield from take_status(state, command, turn, now)
    if command.checkpoint and agent.pause:
        yield CheckpointSaved(name, command.checkpoint)
    if status not in ("cut", "limited"):
        for ask in asks_in(agent, command.thread, command.turn):
            yield from settle(state, command, status, ask, expected=turn.interrupting)
    if status == "completed":
        yield from moves.take_words(state, name, command.answer or turn.words, final=not command.background)
    yield events.TurnEnded(
        agent=name,
        thread=command.thread,
        turn=command.turn,
        status=status,
        key=command.key,
        error=command.error,
        background=command.background,
    )
    yield from update_inbox(state, command, by_person=status == "interrupted" and not turn.interrupting)
    yield from leave_if_refused(state, command, status, now)
    yield from moves.end_planning_turn(state, name)


def take_status(state: State, command: Finish, turn: Turn, now: float) -> Steps:
    """Act on how the agent says that its turn ended. Return the status that counts."""
    name, status = command.agent, command.status
    if status in ("completed", "limited"):
        yield from outages.take_success(state, name, turn)
    if command.fault:
        return (yield from take_fault(state, command, turn))
    if status == "limited":
        yield from meet_limit(state, command, now)
        return status if state.settings.budget.enabled else "failed"  # Nothing would resume it.
    if status == "completed":
        yield from resumes.take_success(state, name, turn, now)
        yield from inbox.clear_failed_prompts(state, name)
    elif status in ("interrupted", "cut") and (yield from is_cut(state.agents[name], command, turn)):
        return "failed" if state.agents[name].work.retries >= continuations.CONTINUATIONS else "cut"
    return status


def take_fault(state: State, command: Finish, turn: Turn) -> Steps:
    """The work is not to blame, so it is continued however often this happens. Return the status that counts."""
    agent = state.agents[command.agent]
    if command.fault in ("outage", "login"):
        yield from outages.take_failure(state, command.agent, command.fault, command.error)
    elif not (agent.profile.task or agent.link.headless):
        return "failed"  # The conversation is the person's, and theirs to leave.
    yield from is_cut(agent, command, turn)
    return "cut"


def leave_if_refused(state: State, command: Finish, status: events.TurnStatus, now: float) -> Steps:
    """Every later request would be refused too. If fresh conversations fare no better, the deaths tell the person."""
    if status == "cut" and command.fault == "conversation":
        name, cause = command.agent, f"its provider refused the conversation: {command.error}"
        yield from drop_thread(state, LoseThread(name, command.thread, command.error), now)
        yield from sessions.die(state, Die(name, cause), now)


def is_cut(agent: Agent, command: Finish, turn: Turn) -> Steps:
    """Whether a turn that stopped early is to be continued. What it has forgotten is noted on the way."""
    forgotten = [ask for ask in asks_in(agent, command.thread, command.turn) if is_forgotten(agent, ask, command)]
    for ask in forgotten:
        yield events.AskForgotten(command.agent, ask.id)
    # Nobody sits at a task's own session, so what interrupts it is an accident.
    accident = (agent.link.restarted or bool(agent.profile.task)) and not turn.interrupting
    return any((command.status == "cut", forgotten, accident, turn.let_down))


def update_inbox(state: State, command: Finish, by_person: bool) -> Steps:
    """After a turn. `by_person` says that they interrupted it."""
    name, agent = command.agent, state.agents[command.agent]
    yield from inbox.clear(state, "stalled", name)
    if not agent.takes_turns:
        yield from inbox.clear(state, "permission", name)
    if by_person and agent.takes_turns:
        text = f"The person interrupted {title(name)}, so its mail waits for their next turn there."
        yield from inbox.place(state, "esc", text, name)


def meet_limit(state: State, command: Finish, now: float) -> Steps:
    cap = (command.error or "it gave no reason") if command.capped else ""
    yield from rules.take_limit(state.ledger, state.agents[command.agent].account, command.reset_at, now, cap)
    yield from caps.put(state, command.agent)
    yield from pauses.begin_pause(state, command.agent, now)


def is_forgotten(agent: Agent, ask: Ask, command: Finish) -> bool:
    """A thread keeps what its earlier turns saved. A new session of an agent that takes pushes keeps nothing."""
    return command.forgotten and (not agent.takes_turns or ask.carrier not in ("", *command.kept))


def settle(state: State, command: Finish, status: events.TurnStatus, ask: Ask, expected: bool) -> Steps:
    """Close an ask, and tell its sender if the turn left it with nothing."""
    name, outcome = command.agent, outcome_of(status, answered=ask.answered or bool(command.answer))
    detail = command.answer if outcome == "answered" and ask.sender == HUMAN else command.error
    yield events.AskSettled(name, ask.id, outcome, detail)
    turn = f"{title(name)}'s turn for message {ask.id}"
    if outcome == "failed":
        yield from tell_failure(state, command, ask, turn)
    elif state.agents[name].takes_turns and ask.sender in state.agents:
        if outcome == "unanswered":
            yield notice(state, ask.sender, "reply_missing", f"{turn} ended with no answer for you.")
        elif outcome == "interrupted" and not expected:
            yield notice(state, ask.sender, "turn_aborted", f"{turn} was interrupted by the person.")


def outcome_of(status: events.TurnStatus, answered: bool) -> events.AskOutcome:
    if status == "completed":
        return "answered" if answered else "unanswered"
    return "interrupted" if status == "interrupted" else "failed"


def tell_failure(state: State, command: Finish, ask: Ask, turn: str) -> Steps:
    agent = state.agents[command.agent]
    # Waking an agent to say that its answer was not read would only spend its quota.
    sender = ask.sender if agent.takes_turns else HUMAN
    if ask.sender != BRIDGE or not any(rest.turn == ask.turn for rest in agent.work.asks.values()):
        text = f"{turn} failed: {command.error or 'no reason was given'}"
        yield from inbox.tell_sender(state, sender, command.agent, ask.id, "turn_aborted", text)
