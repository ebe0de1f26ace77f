"""Limits on spending that the person sets: allowances of tokens and turns, and the loop guard."""

from bridge.core import holds, inbox
from bridge.core.fleet import places
from bridge.core.state import Entry, State
from bridge.core.steps import Steps
from bridge.core.tasks.state import AllowanceUse
from protocol.events.attention import AllowanceWarned

WARNING_SHARE = 0.8


def enforce(state: State, now: float) -> Steps:
    settings = state.settings
    if settings.pair_tokens or settings.pair_turns or state.activity.spend.warned:
        yield from watch(state, "", state.activity.spend, settings.pair_tokens, settings.pair_turns)
    for task in state.working_tasks:
        tokens = settings.task_tokens if task.limits.tokens is None else task.limits.tokens
        turns = settings.task_turns if task.limits.turns is None else task.limits.turns
        yield from watch(state, task.id, task.spend, tokens, turns)
    # A round trip is two changes of speaker. The message that would begin one too many is held.
    if settings.loop_guard_rounds and state.activity.exchanges > 2 * settings.loop_guard_rounds:
        text = f"The agents have traded {settings.loop_guard_rounds} rounds of messages without doing any work."
        yield from inbox.place(state, "loop_guard", text)
    elif state.holds:
        yield from inbox.lift(state, "loop_guard")


def watch(state: State, task: str, spend: AllowanceUse, tokens: float, turns: float) -> Steps:
    uses = (spend.tokens, tokens, "tokens"), (spend.turns, turns, "turns")
    shares = [(used / limit, used, limit, unit) for used, limit, unit in uses if limit]
    share, used, limit, unit = max(shares, default=(0, 0, 0, ""))
    text = f"{f'Task {task}' if task else 'The pair'} has used {used:,} of its allowance of {limit:,.0f} {unit}."
    if share >= WARNING_SHARE and not spend.warned:
        yield AllowanceWarned(text, task)
        yield from inbox.put(state, "allowance_warning", text, subject=task, task=task)
    if share < WARNING_SHARE:  # The allowance was raised or turned off.
        yield from inbox.clear(state, "allowance_warning", subject=task)
    if share < 1:
        yield from inbox.lift(state, "allowance", task=task)
    elif next_turn_waits(state, task):
        yield from inbox.clear(state, "allowance_warning", subject=task)
        yield from inbox.place(state, "allowance", text, task=task)


def next_turn_waits(state: State, task: str) -> bool:
    """A spent allowance troubles nobody until there is something to hold."""
    return (not task and places.is_awaited(state)) or any(
        message.waking and holds.blocker_of(["allowance"], agent, message)
        for agent in state.agents.values()
        if holds.binds(state, Entry("", "allowance", 0, "", task=task), agent)
        for message in agent.samples
    )
