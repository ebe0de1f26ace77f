"""Stopping at a clean point: the slowdown notice, then the baton or the handoff. No turn is ever interrupted."""

from collections.abc import Iterator

from bridge.core import attention
from bridge.core.budget import queries, rules
from bridge.core.budget.units import same_window
from bridge.core.commands import Advise, LoseProbe
from bridge.core.state import CLAUDE, CODEX, Ask, Message, Pause, State, other, title
from bridge.core.steps import Steps, Wake, notice, withdraw
from protocol import control
from protocol.events.base import Event
from protocol.events.budget import Directed, Fingerprinted
from protocol.events.resumes import PauseAnnounced, PauseBegan, SlotTaken

CHECKPOINT = "write .agent/checkpoint.md (the task, what is done, what is in progress, the next step, decisions made)"
# A turn's last response, or its limit error, brings a reading just before the turn ends. That needs no slowdown.
SLOWDOWN_DELAY_SECONDS = 0.25
ADVICE = ("budget_admission", "budget_balance", "budget_underutilized")


def take_reading(state: State, command: control.Quota, now: float) -> Steps:
    if command.agent not in state.agents:
        return
    seq = state.seq
    yield from rules.take_reading(state.ledger, command.agent, command.reading, now)
    if state.seq == seq:
        return
    yield from rules.review(state.ledger, now)
    for name in state.agents:
        yield from begin_pause(state, name, now)


def lose_probe(state: State, command: LoseProbe, now: float) -> Steps:
    yield from rules.take_probe_failure(state.ledger, command.agent, command.problem)


def review(state: State, now: float) -> Steps:
    yield from rules.review(state.ledger, now)
    if (due := rules.next_review(state.ledger, now)) is not None:
        yield Wake(due)
    for name, agent in state.agents.items():
        yield from begin_pause(state, name, now)
        if agent.pause and queries.is_paused(state.ledger, name, now):
            yield from wind_down(state, name, agent.pause, now)


def begin_pause(state: State, name: str, now: float) -> Steps:
    if not state.agents[name].pause and queries.is_paused(state.ledger, name, now):
        yield PauseBegan(name, queries.pause_reason(state.ledger, name, now))
        yield from retract(state, ADVICE, "a pause began")


def wind_down(state: State, name: str, pause: Pause, now: float) -> Steps:
    agent = state.agents[name]
    if pause.limited:
        for message_id in pause.messages.values():
            yield from withdraw(state, name, message_id, "the limit came first")
    if turn := agent.turn:
        # Only a turn that was under way at the trip: a later one is the baton's, the handoff's or the person's.
        ours = turn.seq < pause.seq or (not turn.by_person and any(a.turn == turn.id for a in agent.asks.values()))
        if ours and not pause.messages and not pause.limited:
            reason = queries.pause_reason(state.ledger, name, now)
            text = f"{reason} Finish the step that you are on, {CHECKPOINT}, and end your turn. You will be resumed."
            yield notice(
                state, name, "budget_slowdown", text, "slowdown", mode="steer", delay_seconds=SLOWDOWN_DELAY_SECONDS
            )
        return
    if (slowdown := pause.messages.get("slowdown", "")) in agent.waiting:
        yield from withdraw(state, name, slowdown, "the turn ended first")
    if (agent.unread and agent.route == "turns") or slowdown in agent.unread:
        return  # A turn may be about to begin.
    if name == CODEX:
        yield from pass_baton(state, pause, now)
    yield from announce(state, name, pause, now)


def pass_baton(state: State, pause: Pause, now: float) -> Steps:
    agent = state.agents[CODEX]
    if pause.limited or pause.stopped or "baton" in pause.messages or not agent.attached:
        return
    window = queries.window_key(state.ledger, now)
    if window is None or slots_taken(state, "baton", window) or attention.find(state.holds, "pause", CODEX):
        return
    if pause.guarded or has_work_in_hand(state, CODEX):
        reason = queries.pause_reason(state.ledger, CODEX, now)
        baton = notice(state, CODEX, "budget_baton", f"{reason} Start nothing new: {CHECKPOINT}, then stop.", "baton")
        yield baton
        yield SlotTaken("baton", baton.id, window)


def announce(state: State, name: str, pause: Pause, now: float) -> Steps:
    """Tell Claude once what the pause means for it. An idle pair is left in peace."""
    claude, task = state.agents[CLAUDE], state.task
    if pause.announced or (claude.pause and (claude.pause.limited or name != CLAUDE)):
        return
    if task and task.step == "reviewing" and task.actor == name and not awaits_answer(state, CLAUDE):
        return  # A review cannot be handed over. It waits, and costs the builder nothing.
    if not unfinished_work(state, name) and not (name == CODEX and awaits_answer(state, CLAUDE)):
        return
    reason = queries.pause_reason(state.ledger, name, now)
    yield PauseAnnounced(name, CLAUDE)
    if name == CODEX:
        text = f"{reason} Its work resumes by itself. Meanwhile, note where things stand and go on alone."
        yield notice(state, CLAUDE, "budget_pause", text, urgency="waking" if claude.attached else "quiet")
    elif state.agents[CODEX].pause:
        if not pause.stopped:
            text = f"{reason} Codex is paused too. Start nothing new: {CHECKPOINT}, then stop. You will be resumed."
            yield notice(state, CLAUDE, "budget_pause", text, "handoff")
    else:
        passes = " The bridge passes your task to Codex by itself." if task else ""
        text = (
            f"{reason} Hand any work that remains to Codex in one `reply` that stands on its own, "
            f"{CHECKPOINT} if you have not, then stop. You will be resumed.{passes}"
        )
        yield notice(state, CLAUDE, "budget_handoff", text, "handoff")


def retract(state: State, names: tuple[str, ...], reason: str) -> Steps:
    """Take back the notices of these names that have not gone to Claude yet. Return whether there were any."""
    prefixes = tuple(f"system_{name}_" for name in names)
    unsent = [m.id for m in state.agents[CLAUDE].waiting.values() if m.kind == "notice" and m.id.startswith(prefixes)]
    for message_id in unsent:
        yield from withdraw(state, CLAUDE, message_id, reason)
    return bool(unsent)


def slots_taken(state: State, kind: str, window: float) -> int:
    if not same_window(window, state.slots.window):
        return 0
    return list(state.slots.taken.values()).count(kind)


def awaits_answer(state: State, name: str) -> bool:
    if name != CLAUDE:
        return False  # What Codex says is overheard, and is no request.
    peer = state.agents[other(name)]
    asked: tuple[Ask | Message, ...] = (*peer.asks.values(), *peer.unread.values(), *peer.waiting.values())
    return any(entry.sender == name for entry in asked)


def has_work_in_hand(state: State, name: str) -> bool:
    """Whether the agent knows something about open work that a checkpoint could save."""
    agent, task = state.agents[name], state.task
    return bool(agent.asks or (task and task.actor == name and agent.task == task.id and not task.parked))


def unfinished_work(state: State, name: str) -> list[str]:
    """What a paused agent is to pick up again, in words. With none, it is owed no resume."""
    agent, task, work = state.agents[name], state.task, []
    if agent.cut or any(not ask.turn for ask in agent.asks.values()):
        ids = [ask.id for ask in agent.asks.values() if not ask.turn]
        work.append("the turn that was cut short" + (f" (for {', '.join(ids)})" if ids else ""))
    # A notice to stop that is on its way will be obeyed, however late it comes.
    if agent.pause and (agent.pause.stopped or any(sent in agent.unread for sent in agent.pause.messages.values())):
        work.append("the work that you stopped for the pause")
    if agent.pause and agent.pause.guarded:
        work.append("the work that agent-quota-guard stopped")
    if task and not task.parked and task.actor == name and not agent.message(task.prompt):
        work.append(f"{'the review of ' if task.step == 'reviewing' else ''}task {task.id}")
    elif task and task.passed_from == name and task.builder != name:
        work = [f"task {task.id}, which passed to {title(other(name))}: do not build on it, but review it when asked"]
    if name == CLAUDE:
        if awaits_answer(state, name):
            work.append(f"the answer that you await from {title(other(name))}")
        if any(m.waking and m.kind not in ("slowdown", "handoff", "resume") for m in agent.waiting.values()):
            work.append("the mail that waited for you")
    return work


def advise(state: State, command: Advise, now: float) -> Steps:
    """Pass the policy's advice on to Claude. Advice that has not reached it yet is dropped when its episode ends."""
    # In a task the bridge shares out the work, and its next prompt brings the advice along.
    waking = is_active(state, now) and state.agents[CLAUDE].attached and not state.task
    for event in advice(state, now, command.cooldown_free):
        yield event
        if isinstance(event, Directed):
            yield notice(state, CLAUDE, f"budget_{event.name}", event.text, urgency="waking" if waking else "quiet")
        elif isinstance(event, Fingerprinted):
            yield from retract(state, ADVICE[:1] if event.topic == "admission" else ADVICE[1:], "it no longer holds")


def needs_cooldown(state: State, now: float) -> bool:
    """Whether advice is due that only one pair of an account may give."""
    return any(isinstance(event, Directed) and event.name == "underutilized" for event in advice(state, now, True))


def advice(state: State, now: float, cooldown_free: bool) -> Iterator[Event]:
    busy, active = bool(state.agents[CODEX].turn), is_active(state, now)
    return rules.advise(state.ledger, now, turn_running=busy, active=active, cooldown_free=cooldown_free)


def is_active(state: State, now: float) -> bool:
    window = state.settings.budget.activity_window_seconds
    return not window or now - state.active_at <= window or any(agent.turns for agent in state.agents.values())
