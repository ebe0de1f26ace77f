"""Stopping at a clean point: the slowdown notice, then the baton or the handoff. No turn is ever interrupted."""

from bridge.budget import queries, rules
from bridge.budget.units import same_window
from bridge.core import attention
from bridge.core.commands import Advise, LoseProbe
from bridge.core.state import CLAUDE, CODEX, Ask, Message, Pause, State, other, title
from bridge.core.steps import Steps, Wake, notice, withdraw
from protocol import control
from protocol.events.budget import Directed
from protocol.events.resumes import PauseAnnounced, PauseBegan, SlotTaken

CHECKPOINT = "write .agent/checkpoint.md (the task, what is done, what is in progress, the next step, decisions made)"


def take_reading(state: State, command: control.Quota, now: float) -> Steps:
    if command.agent not in state.agents:
        return
    yield from rules.take_reading(state.ledger, command.agent, command.reading, now)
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


def wind_down(state: State, name: str, pause: Pause, now: float) -> Steps:
    agent = state.agents[name]
    if turn := agent.turn:
        # Only a turn that was under way at the trip: a later one is the baton's, the handoff's or the person's.
        ours = turn.seq < pause.seq or (not turn.by_person and any(a.turn == turn.id for a in agent.asks.values()))
        if ours and not pause.messages and not pause.limited:
            reason = queries.pause_reason(state.ledger, name, now)
            text = f"{reason} Finish the step that you are on, {CHECKPOINT}, and end your turn. You will be resumed."
            yield notice(state, name, "budget_slowdown", text, "slowdown", mode="steer")
        return
    if (slowdown := pause.messages.get("slowdown", "")) in agent.waiting:
        yield from withdraw(state, name, slowdown, "the turn ended first")
    if agent.unread and agent.route == "turns":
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
    if has_work_in_hand(state, CODEX):
        reason = queries.pause_reason(state.ledger, CODEX, now)
        baton = notice(state, CODEX, "budget_baton", f"{reason} Start nothing new: {CHECKPOINT}, then stop.", "baton")
        yield baton
        yield SlotTaken("baton", baton.id, window)


def announce(state: State, name: str, pause: Pause, now: float) -> Steps:
    """Tell Claude once what the pause means for it. An idle pair is left in peace."""
    claude = state.agents[CLAUDE]
    if pause.announced or (claude.pause and (claude.pause.limited or name != CLAUDE)):
        return
    if not unfinished_work(state, name) and not (name == CODEX and awaits_answer(state, CLAUDE)):
        return
    reason = queries.pause_reason(state.ledger, name, now)
    yield PauseAnnounced(name, CLAUDE)
    if name == CODEX:
        text = f"{reason} Its work resumes by itself. Meanwhile, note where things stand and go on alone."
        yield notice(state, CLAUDE, "budget_pause", text)
    elif state.agents[CODEX].pause:
        if not pause.stopped:
            text = f"{reason} Codex is paused too. Start nothing new: {CHECKPOINT}, then stop. You will be resumed."
            yield notice(state, CLAUDE, "budget_pause", text, "handoff")
    else:
        passes = " The bridge passes your task to Codex by itself." if state.task else ""
        text = (
            f"{reason} Hand any work that remains to Codex in one `reply` that stands on its own, "
            f"{CHECKPOINT} if you have not, then stop. You will be resumed.{passes}"
        )
        yield notice(state, CLAUDE, "budget_handoff", text, "handoff")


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
    if agent.pause and agent.pause.stopped:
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
    """Pass the policy's advice on to Claude, and return the names of the directives."""
    window = state.settings.budget.activity_window_seconds
    running = any(agent.turns for agent in state.agents.values())
    active = running or not window or now - state.active_at <= window
    codex_busy, given = bool(state.agents[CODEX].turn), []
    for event in rules.advise(
        state.ledger, now, turn_running=codex_busy, active=active, cooldown_free=command.cooldown_free
    ):
        yield event
        if isinstance(event, Directed):
            given.append(event.name)
            yield notice(state, CLAUDE, f"budget_{event.name}", event.text, urgency="waking" if active else "quiet")
    return given
