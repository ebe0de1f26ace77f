"""Turns: what an agent says in one, and what its end means for those who wait."""

from bridge.core import caps, inbox, mail, pauses, resumes
from bridge.core.budget import queries, rules
from bridge.core.commands import Begin, Bind, Bounce, Compact, EndJob, Finish, LoseThread, Prompt, Say, Spend, Work
from bridge.core.evolve.mail import belongs
from bridge.core.state import BRIDGE, HUMAN, Agent, Ask, State, title
from bridge.core.steps import Steps, next_message_id, notice, withdraw
from bridge.core.tasks import moves, prompts
from protocol.events import turns as events
from protocol.events.agents import SessionCompacted
from protocol.events.mail import MessageQueued, Urgency
from protocol.events.resumes import CheckpointSaved

CONTINUATIONS = 3
CONTINUE = (
    "Your last turn was cut short by a passing failure, before its work was done. "
    "Check what is already done, repeat none of it, and finish the rest."
)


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


def prompt(state: State, command: Prompt, now: float) -> Steps:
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
    if thread not in agent.conversation.threads:
        return
    if thread == agent.conversation.thread and not agent.profile.task:
        text = f"{title(name)} cannot open thread {thread} ({command.reason}), so the pair goes on in a new one."
        yield from inbox.put(state, "thread_lost", text, name, thread)
    if turn := agent.conversation.turns.get(thread):
        yield from finish(state, Finish(name, thread, turn.id, "cut", "its thread was lost"), now)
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
    if not agent.profile.reports_to and not any(ask.sender in state.agents for ask in asks):
        return "filtered"
    if state.settings.filter_mode == "full" or any(ask.require_reply for ask in asks):
        return "waking"
    if command.final and any(ask.sender in state.agents and not ask.needs_no_answer for ask in asks):
        return "waking"  # The asker was told that the answer would wake it.
    marked = mail.marker_of(command.text)
    if is_task_talk(agent, asks) and (marked != "waking" or is_the_persons_task(state, agent, asks)):
        return "filtered"  # The task's next prompt is the news, and a reviewer is to judge the files alone.
    return marked or ("waking" if command.final and any(ask.sender != HUMAN for ask in asks) else "quiet")


def is_task_talk(agent: Agent, asks: list[Ask]) -> bool:
    return bool(agent.work.task and asks) and all(ask.sender in (BRIDGE, HUMAN) for ask in asks)


def is_the_persons_task(state: State, agent: Agent, asks: list[Ask]) -> bool:
    """Then no agent waits to hear of it. One that delegated a task may be asked about it."""
    task = state.tasks.get(agent.work.task)
    return task is not None and task.spec.by == HUMAN and any(ask.sender == BRIDGE for ask in asks)


def spend(state: State, command: Spend, now: float) -> Steps:
    agent = state.agents[command.agent]
    cursor, tokens = agent.conversation.threads.get(command.thread), command.tokens
    if command.totals and cursor:
        known = cursor.totals
        if known is None and not cursor.after_turn:
            known = (0, 0, 0)  # The thread was empty when we came.
        if (
            known is None
            and command.turn == cursor.after_turn
            and agent.conversation.idle_since < agent.conversation.bound_at
        ):
            yield events.TokensBaselined(command.agent, command.thread, command.totals)
            return
        if known is not None and command.totals[0] >= known[0]:
            tokens = (
                command.totals[0] - known[0],
                command.totals[1] - known[1],
                command.totals[2] - known[2],
            )
    if any(tokens):
        yield events.TokensSpent(
            command.agent, command.thread, command.turn, command.model, *tokens, command.key,
            command.totals, agent.work.task, agent.work.step,
        )  # fmt: skip


def finish(state: State, command: Finish, now: float) -> Steps:
    name, status = command.agent, command.status
    agent = state.agents[name]
    turn = agent.conversation.turns.get(command.thread)
    if turn is None or turn.id != command.turn:
        return
    forgotten = [ask for ask in asks_in(agent, command.thread, command.turn) if is_forgotten(agent, ask, command)]
    for ask in forgotten:
        yield events.AskForgotten(name, ask.id)
    # Nobody sits at a task's own session, so what interrupts it is an accident.
    accident = (agent.link.restarted or bool(agent.profile.task)) and not turn.interrupting
    if status == "interrupted" and (forgotten or accident):
        status = "cut"
    if status == "limited":
        yield from meet_limit(state, command, now)
    elif status == "completed":
        yield from resumes.take_success(state, name, turn, now)
        yield from inbox.clear(state, "login", name)
        yield from inbox.clear_failed_prompts(state, name)
    never_resumed = status == "limited" and not state.settings.budget.enabled
    if never_resumed or (status == "cut" and agent.work.retries >= CONTINUATIONS):
        status = "failed"
    if command.checkpoint and agent.pause:
        yield CheckpointSaved(name, command.checkpoint)
    if status not in ("cut", "limited"):
        for ask in asks_in(agent, command.thread, command.turn):
            yield from settle(state, command, status, ask, expected=turn.interrupting)
    if status == "completed":
        yield from moves.take_words(state, name, command.answer or turn.words, final=not command.background)
    yield events.TurnEnded(name, command.thread, command.turn, status, command.key, command.error, command.background)
    yield from review_inbox(state, command, by_person=status == "interrupted" and not turn.interrupting)
    yield from moves.end_planning_turn(state, name)


def review_inbox(state: State, command: Finish, by_person: bool) -> Steps:
    """After a turn. `by_person` says that they interrupted it."""
    name, agent = command.agent, state.agents[command.agent]
    yield from inbox.clear(state, "stalled", name)
    if not agent.takes_turns:
        yield from inbox.clear(state, "permission", name)
    if command.login_lost:
        text = f"{title(name)} has lost its login ({command.error}). Sign in again in its terminal."
        yield from inbox.put(state, "login", text, name)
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
    if not command.forgotten or command.status not in ("interrupted", "cut"):
        return False
    return not agent.takes_turns or ask.carrier not in ("", *command.kept)


def settle(state: State, command: Finish, status: events.TurnStatus, ask: Ask, expected: bool) -> Steps:
    """Close an ask, and tell its sender if the turn left it with nothing."""
    name, agent = command.agent, state.agents[command.agent]
    outcome: events.AskOutcome = "interrupted" if status == "interrupted" else "failed"
    if status == "completed":
        outcome = "answered" if ask.answered or command.answer else "unanswered"
    detail = command.answer if outcome == "answered" and ask.sender == HUMAN else command.error
    yield events.AskSettled(name, ask.id, outcome, detail)
    turn = f"{title(name)}'s turn for message {ask.id}"
    if outcome == "failed":
        # Waking an agent to say that its answer was not read would only spend its quota.
        sender = ask.sender if agent.takes_turns else HUMAN
        if command.login_lost and sender not in state.agents:
            return  # The person is told of the login instead.
        if ask.sender != BRIDGE or not any(rest.turn == ask.turn for rest in agent.work.asks.values()):
            text = f"{turn} failed: {command.error or 'no reason was given'}"
            yield from inbox.tell_sender(state, sender, name, ask.id, "turn_aborted", text)
    elif agent.takes_turns and ask.sender in state.agents:
        if outcome == "unanswered":
            yield notice(state, ask.sender, "reply_missing", f"{turn} ended with no answer for you.")
        elif outcome == "interrupted" and not expected:
            yield notice(state, ask.sender, "turn_aborted", f"{turn} was interrupted by the person.")


def continue_cut_turns(state: State, now: float) -> Steps:
    for name, agent in state.agents.items():
        if not agent.work.asks and not agent.work.retries:
            continue
        cut = next((ask for ask in agent.work.asks.values() if not ask.turn), None)
        owed = cut is not None and not (
            agent.pause or agent.resume or queries.is_paused(state.ledger, agent.account, now)
        )
        pending = agent.message(agent.work.continuation)
        if pending and not owed:
            yield from withdraw(state, name, pending.id, "a resume takes its place")
        elif cut and owed and not pending and not agent.conversation.turns.get(cut.thread):
            if agent.work.retries >= CONTINUATIONS:
                yield from resumes.give_up_cut_asks(state, name, "its turn could not be continued")
                continue
            delay = state.settings.retry_seconds * 4**agent.work.retries
            forgotten = (ask for ask in agent.work.asks.values() if ask.forgotten and belongs(agent, ask, cut.thread))
            lost = tuple(sorted(seq for ask in forgotten for seq in (ask.seq, *ask.also)))
            if (
                (task := state.task_of(name))
                and task.request.abridged
                and task.actor == name
                and not agent.knows(task.id)
            ):
                lost = (*prompts.briefing(task), *lost)
            yield notice(
                state,
                name,
                "continue",
                CONTINUE,
                "continuation",
                thread=cut.thread,
                delay_seconds=delay,
                cites=lost,
            )
