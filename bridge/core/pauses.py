"""Stopping at a clean point: the slowdown notice, then the baton or the handoff. No turn is ever interrupted."""

from collections.abc import Iterator

from bridge.core import inbox
from bridge.core.budget import queries, rules, stops
from bridge.core.budget.units import same_window
from bridge.core.commands import Advise, FindGuardRecord, LoseProbe, TakeReading
from bridge.core.pair import HELPER, LEAD
from bridge.core.state import Agent, Ask, Message, Pause, State, Turn, title
from bridge.core.steps import Steps, Wake, notice, withdraw
from bridge.core.tasks.state import Task
from protocol.events.base import Event
from protocol.events.budget import Directed, Fingerprinted
from protocol.events.resumes import GuardRecordFound, PauseAnnounced, PauseBegan, SlotTaken

CHECKPOINT = "write .agent/checkpoint.md (the task, what is done, what is in progress, the next step, decisions made)"
# A turn's last response, or its limit error, brings a reading just before the turn ends. That needs no slowdown.
SLOWDOWN_DELAY_SECONDS = 0.25
WAITING_MAIL = "the mail that waited for you"
ADVICE = ("budget_admission", "budget_balance", "budget_underutilized")


def take_reading(state: State, command: TakeReading, now: float) -> Steps:
    if command.agent not in state.agents:
        return
    seq = state.seq
    yield from rules.take_reading(state.ledger, state.agents[command.agent].account, command.reading, now)
    if state.seq == seq:
        return
    yield from rules.update_gates(state.ledger, now)
    for name in state.agents:
        yield from begin_pause(state, name, now)


def take_guard_record(state: State, command: FindGuardRecord, now: float) -> Steps:
    if state.agents[command.agent].pause:
        yield GuardRecordFound(command.agent, command.key)


def lose_probe(state: State, command: LoseProbe, now: float) -> Steps:
    yield from rules.take_probe_failure(state.ledger, state.agents[command.agent].account, command.problem)


def follow_budget(state: State, now: float) -> Steps:
    if not any(side.is_known for side in state.ledger.sides.values()):
        return
    yield from rules.update_gates(state.ledger, now)
    if (due := rules.next_change(state.ledger, now)) is not None:
        yield Wake(due)
    for name, agent in state.agents.items():
        yield from begin_pause(state, name, now)
        if agent.pause and queries.is_paused(state.ledger, agent.account, now):
            yield from wind_down(state, name, agent.pause, now)


def begin_pause(state: State, name: str, now: float) -> Steps:
    agent = state.agents[name]
    if not agent.pause and queries.is_paused(state.ledger, agent.account, now):
        yield PauseBegan(name, queries.pause_reason(state.ledger, agent.account, now))
        yield from retract(state, LEAD, ADVICE, "a pause began")


def wind_down(state: State, name: str, pause: Pause, now: float) -> Steps:
    agent = state.agents[name]
    if pause.limited:
        for message_id in pause.messages.values():
            yield from withdraw(state, name, message_id, "the limit came first")
    if agent.turn:
        yield from slow_down(state, name, pause, agent.turn, now)
        return
    if (slowdown := pause.messages.get("slowdown", "")) in agent.mail.waiting:
        yield from withdraw(state, name, slowdown, "the turn ended first")
    turn_may_begin = (agent.mail.unread and agent.takes_turns) or slowdown in agent.mail.unread
    if turn_may_begin or agent.profile.task:
        return
    if agent.traits.overheard:
        yield from pass_baton(state, name, pause, now)
    yield from announce(state, name, pause, now)


def slow_down(state: State, name: str, pause: Pause, turn: Turn, now: float) -> Steps:
    agent = state.agents[name]
    # Only a turn that was under way at the trip: a later one is the baton's, the handoff's or the person's.
    ours = turn.seq < pause.seq or (not turn.by_person and any(a.turn == turn.id for a in agent.work.asks.values()))
    if ours and not (pause.messages or pause.limited or stops.turns_may_finish(state.ledger, agent.account, now)):
        reason = queries.pause_reason(state.ledger, agent.account, now)
        # A task's own session needs no checkpoint: its snapshot and the log are one.
        save = "" if agent.profile.task else f", {CHECKPOINT},"
        text = f"{reason} Finish the step that you are on{save} and end your turn. You will be resumed."
        yield notice(
            state, name, "budget_slowdown", text, "slowdown", mode="steer", delay_seconds=SLOWDOWN_DELAY_SECONDS
        )


def pass_baton(state: State, name: str, pause: Pause, now: float) -> Steps:
    """One short turn in which an agent that was stopped between turns saves what it knows."""
    agent = state.agents[name]
    if pause.limited or pause.stopped or "baton" in pause.messages or not agent.link.attached:
        return
    window = queries.window_key(state.ledger, now, agent.account)
    if window is None or slots_taken(state, agent.account, "baton", window):
        return
    if (pause.guarded or has_work_in_hand(state, name)) and not inbox.find(state.holds, "pause", name):
        reason = queries.pause_reason(state.ledger, agent.account, now)
        baton = notice(state, name, "budget_baton", f"{reason} Start nothing new: {CHECKPOINT}, then stop.", "baton")
        yield baton
        yield SlotTaken("baton", baton.id, window, agent.account)


def listener_of(agent: Agent) -> str:
    """Who is told of this agent's pause. One that sends on purpose is told itself, so that it can hand over."""
    return agent.profile.reports_to if agent.traits.overheard else agent.profile.name


def announce(state: State, name: str, pause: Pause, now: float) -> Steps:
    """Say once what the pause means. An idle pair is left in peace."""
    agent = state.agents[name]
    if pause.announced or not is_news(state, name):
        return
    reason, listener = queries.pause_reason(state.ledger, agent.account, now), listener_of(agent)
    peer = agent.profile.reports_to
    yield PauseAnnounced(name, listener)
    if listener != name:
        text = f"{reason} Its work resumes by itself. Meanwhile, note where things stand and go on alone."
        urgency = "waking" if state.agents[listener].link.attached else "quiet"
        yield notice(state, listener, "budget_pause", text, urgency=urgency)
    elif pause.stopped and not stops.fits_another_stop(state.ledger, agent.account, now):
        return  # It has saved what it knows, and the limit would cut a handoff short.
    elif not state.agents[peer].pause:
        passes = f" The bridge passes your task to {title(peer)} by itself." if state.task_of(name) else ""
        text = (
            f"{reason} Hand any work that remains to {title(peer)} in one `reply` that stands on its own, "
            f"{CHECKPOINT} if you have not, then stop. You will be resumed.{passes}"
        )
        yield notice(state, name, "budget_handoff", text, "handoff")
    elif not pause.stopped:
        text = f"{reason} {title(peer)} is paused too. Start nothing new: {CHECKPOINT}, then stop. You will be resumed."
        yield notice(state, name, "budget_pause", text, "handoff")


def is_news(state: State, name: str) -> bool:
    """Whether this agent's pause leaves work undone that its listener can hear of and act on."""
    listener, task = listener_of(state.agents[name]), task_to_move(state, name)
    if not can_hear(state.agents[listener], of_itself=listener == name):
        return False
    if task and task.proof.stale:
        return False  # Once its snapshot is in, the news and the take-over go together.
    awaited = awaited_by(state, listener)
    if state.agents[name].starts_on_mail:
        return name in awaited  # Its other work is none of the listener's business.
    if task and task.step == "reviewing" and not awaited:
        return False  # A review cannot be handed over. It waits, and costs the builder nothing.
    # Mail that it has not read is nothing that it could hand over or save.
    return bool(set(unfinished_work(state, name)) - {WAITING_MAIL}) or name in awaited


def can_hear(listener: Agent, of_itself: bool) -> bool:
    return listener.pause is None or (of_itself and not listener.pause.limited)


def task_to_move(state: State, name: str) -> Task | None:
    """The task that waits for this agent."""
    return task if (task := state.task_of(name)) and task.actor == name else None


def retract(state: State, name: str, topics: tuple[str, ...], reason: str) -> Steps:
    """Take back the notices on these topics that have not gone to the agent yet. Return whether there were any."""
    unsent = [m.id for m in state.agents[name].mail.waiting.values() if m.kind == "notice" and m.topic in topics]
    for message_id in unsent:
        yield from withdraw(state, name, message_id, reason)
    return bool(unsent)


def slots_taken(state: State, account: str, kind: str, window: float) -> int:
    slots = state.slots.get(account)
    return list(slots.taken.values()).count(kind) if slots and same_window(window, slots.window) else 0


def awaited_by(state: State, name: str) -> list[str]:
    """The agents from which this one awaits an answer."""
    if state.agents[name].traits.overheard:
        return []  # What it says is no request.
    return [peer for peer, agent in state.agents.items() if any(entry.sender == name for entry in open_mail(agent))]


def open_mail(agent: Agent) -> Iterator[Ask | Message]:
    yield from agent.work.asks.values()
    yield from agent.mail.unread.values()
    yield from agent.samples


def has_work_in_hand(state: State, name: str) -> bool:
    """Whether the agent knows something about open work that a checkpoint could save."""
    agent, task = state.agents[name], state.task_of(name)
    return bool(agent.work.asks or (task and task.actor == name and agent.work.task == task.id and not task.parked))


def unfinished_work(state: State, name: str) -> list[str]:
    """What a paused agent is to pick up again, in words. With none, it is owed no resume."""
    agent, task = state.agents[name], state.task_of(name)
    passed_on = task is not None and task.crew.passed_from == name != task.crew.builder
    work = [] if passed_on and not agent.stopped_more_than_a_task else list(stopped_work(agent))
    if task:
        work += task_work(agent, task, passed_on)
    work += [f"the answer that you await from {title(peer)}" for peer in awaited_by(state, name)]
    waited = (m.waking and m.kind not in ("slowdown", "handoff", "resume") for m in agent.samples)
    if not agent.takes_turns and any(waited):
        work.append(WAITING_MAIL)
    return work


def task_work(agent: Agent, task: Task, passed_on: bool) -> Iterator[str]:
    was_asked = task.actor == agent.profile.name and task.request.prompt and not agent.message(task.request.prompt)
    if was_asked and not task.parked:
        yield f"{'the review of ' if task.step == 'reviewing' else ''}task {task.id}"
    elif passed_on:
        builder = title(task.crew.builder)
        yield f"task {task.id}, which passed to {builder}: do not build on it, but review it when asked"


def stopped_work(agent: Agent) -> Iterator[str]:
    """What the limit, or our own notice, took the agent away from."""
    if cut := agent.work.cut_asks:
        yield f"the turn that was cut short (for {', '.join(ask.id for ask in cut)})"
    elif agent.work.cut:
        yield "the turn that was cut short"
    # A task's own session has only its move to make, and may have made it as it stopped.
    if (pause := agent.pause) and (not agent.profile.task or agent.stopped_more_than_a_task):
        # A notice to stop that is on its way will be obeyed, however late it comes.
        if pause.stopped or is_being_stopped(agent, pause):
            yield "the work that you stopped for the pause"
        if pause.guarded:
            yield "the work that agent-quota-guard stopped"


def is_being_stopped(agent: Agent, pause: Pause) -> bool:
    return any(sent in agent.mail.unread for sent in pause.messages.values())


def advise(state: State, command: Advise, now: float) -> Steps:
    """Pass the policy's advice on to the lead. Advice that has not reached it yet is dropped when its episode ends."""
    # In a task the bridge shares out the work, and its next prompt brings the advice along.
    waking = is_active(state, now) and state.agents[LEAD].link.attached and not state.task
    for event in advice(state, now, command.cooldown_free):
        yield event
        if isinstance(event, Directed):
            yield notice(state, LEAD, f"budget_{event.name}", event.text, urgency="waking" if waking else "quiet")
        elif isinstance(event, Fingerprinted):
            topics = ADVICE[:1] if event.topic == "admission" else ADVICE[1:]
            yield from retract(state, LEAD, topics, "it no longer holds")


def needs_cooldown(state: State, now: float) -> bool:
    """Whether advice is due that only one pair of an account may give."""
    return any(isinstance(event, Directed) and event.name == "underutilized" for event in advice(state, now, True))


def advice(state: State, now: float, cooldown_free: bool) -> Iterator[Event]:
    busy, active = bool(state.agents[HELPER].turn), is_active(state, now)
    return rules.advise(state.ledger, now, turn_running=busy, active=active, cooldown_free=cooldown_free)


def is_active(state: State, now: float) -> bool:
    window = state.settings.budget.activity_window_seconds
    return (
        not window
        or now - state.activity.at <= window
        or any(agent.conversation.turns for agent in state.agents.values())
    )
