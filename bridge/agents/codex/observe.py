"""Codex's turns and items as commands for the core. Live frames and history take this same path.

Each command has a key, so seeing a turn again changes nothing. There is no I/O here.
"""

from collections.abc import Iterator
from typing import Any

from bridge.core import commands
from bridge.core.state import CODEX, Cursor, State
from protocol import codex
from protocol.events.turns import TurnStatus


def is_ours(state: State, client_id: object) -> bool:
    return isinstance(client_id, str) and client_id.startswith(("m", "system_")) and state.salt in client_id


def item_command(state: State, thread: str, turn: str, item: codex.Item) -> commands.Command | None:
    cursor = state.agents[CODEX].threads.get(thread)
    if cursor is None or item.id in cursor.old_items:
        return None
    if item.type == "agentMessage" and isinstance(item.text, str):
        return commands.Say(CODEX, thread, turn, item.id, item.text, item.phase != "commentary")
    if item.type == "userMessage":
        if is_ours(state, item.client_id):
            return commands.Receive(CODEX, (item.client_id,), "item", thread)
        return commands.Prompt(CODEX, thread, turn, item.id)
    if item.type in codex.TOOL_ITEMS and item.server != codex.BRIDGE_SERVER:
        return commands.Work(CODEX)
    return None


def finish_command(thread: str, turn: codex.Turn, **facts: Any) -> commands.Finish:
    error = turn.error or codex.TurnError()
    status: TurnStatus
    if turn.status == "completed":
        status = "completed"
    elif turn.status == "interrupted":
        status = "interrupted"
    elif error.kind == "usageLimitExceeded":
        status = "limited"
    else:
        status = "cut" if error.is_passing else "failed"
    return commands.Finish(CODEX, thread, turn.id, status, error.message, error.is_lost_login, **facts)


def turn_commands(state: State, thread: str, turn: codex.Turn, cursor: Cursor) -> Iterator[commands.Command]:
    """All that one turn of the history shows, short of its end."""
    yield commands.Begin(CODEX, thread, turn.id, cursor)
    for item in turn.items:
        if command := item_command(state, thread, turn.id, item):
            yield command


def has_no_end_yet(state: State, turn: codex.Turn) -> bool:
    """While the thread is not `active`, history calls any turn with no recorded end `interrupted`.

    That includes one that is just starting or just finishing. Only on a new server is it known to be over.
    """
    return turn.status == "interrupted" and turn.completed_at is None and not state.agents[CODEX].restarted


def client_ids(turn: codex.Turn) -> tuple[str, ...]:
    return tuple(item.client_id for item in turn.items if isinstance(item.client_id, str))


def doubts(state: State, thread: str) -> dict[str, commands.Command]:
    """What the log believes of a thread that is at rest and whose history has been taken in, and how to undo each.

    History lags a little, so a doubt is acted on only if a second look still finds it.
    """
    agent = state.agents[CODEX]
    found: dict[str, commands.Command] = {
        f"{message.id}:{message.attempts}": commands.Bounce(CODEX, message.id, "Codex's history does not have it")
        for message in agent.unread.values()
        if message.thread == thread
    }
    if turn := agent.turns.get(thread):
        found[turn.id] = commands.Finish(CODEX, thread, turn.id, "cut", "Codex lost the turn", forgotten=True)
    return found


def limit_reset(rate_limits: dict[str, Any]) -> float | None:
    """When the fullest window resets. A limit error gives its reset only in the update just before it."""
    windows = [rate_limits.get(name) for name in ("primary", "secondary")]
    known = [
        (min(window["usedPercent"], 100), window["resetsAt"])
        for window in windows
        if isinstance(window, dict)
        and all(isinstance(window.get(key), int | float) for key in ("usedPercent", "resetsAt"))
    ]
    return float(max(known)[1]) if known else None
