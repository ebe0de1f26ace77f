"""Codex's turns and items as commands for the core. Live frames and history take this same path.

Each command has a key, so seeing a turn again changes nothing. There is no I/O here.
"""

from collections.abc import Iterator
from typing import Any

from bridge.core import commands
from bridge.core.state import Agent, Cursor
from protocol import codex
from protocol.events.turns import TurnStatus


def is_ours(salt: str, client_id: object) -> bool:
    return isinstance(client_id, str) and client_id.startswith(("m", "system_")) and salt in client_id


def item_command(agent: Agent, salt: str, thread: str, turn: str, item: codex.Item) -> commands.Command | None:
    name, cursor = agent.profile.name, agent.conversation.threads.get(thread)
    if cursor is None or item.id in cursor.old_items:
        return None
    if item.type in codex.SPEECH_ITEMS:
        return speech_command(name, thread, turn, item)
    if item.type == "userMessage":
        if is_ours(salt, item.client_id):
            return commands.Receive(name, (item.client_id,), "item", thread)
        return commands.TypeIn(name, thread, turn, item.id)
    if item.type == "contextCompaction":
        return commands.Compact(name, commands.InTurn(name, thread, turn).key_of("compacted", item.id))
    if item.type in codex.TOOL_ITEMS and item.server != codex.BRIDGE_SERVER:
        return commands.Work(name)
    return None


def speech_command(name: str, thread: str, turn: str, item: codex.Item) -> commands.Command | None:
    """Codex cuts a proposed plan out of its answer, as an item of its own. It shows a question as an answer."""
    if not isinstance(item.text, str):
        return None
    said = commands.Say(name, thread, turn, item.id, item.text, item.phase != "commentary")
    return commands.Question(name, item.text, said.key, thread) if item.questions else said


def finish_command(name: str, thread: str, turn: codex.Turn, **facts: Any) -> commands.Finish:
    error = turn.error or codex.TurnError()
    status: TurnStatus
    if turn.status == "completed":
        status = "completed"
    elif turn.status == "interrupted":
        status = "interrupted"
    elif error.kind == "usageLimitExceeded":
        status = "limited"
    else:
        facts["fault"] = fault_of(error)
        status = "cut" if facts["fault"] or error.is_passing else "failed"
    return commands.Finish(name, thread, turn.id, status, error.message, **facts)


def needs_tools(agent: Agent) -> bool:
    """Whether it works on a task's prompt, which only a tool call answers."""
    return bool(agent.profile.task) or any(ask.prompts for ask in agent.work.asks.values())


def fault_of(error: codex.TurnError) -> commands.Fault:
    if error.is_lost_login:
        return "login"
    if error.is_bad_request:
        return "conversation"
    # With a full context, the next turn compacts first.
    return "outage" if error.is_passing and error.kind != "contextWindowExceeded" else ""


def turn_commands(agent: Agent, salt: str, thread: str, turn: codex.Turn, cursor: Cursor) -> Iterator[commands.Command]:
    """All that one turn of the history shows, short of its end."""
    yield commands.Begin(agent.profile.name, thread, turn.id, cursor)
    for item in turn.items:
        if command := item_command(agent, salt, thread, turn.id, item):
            yield command


def has_no_end_yet(agent: Agent, turn: codex.Turn) -> bool:
    """While the thread is not `active`, history calls any turn with no recorded end `interrupted`.

    That includes one that is just starting or just finishing. Only on a new server is it known to be over.
    """
    return turn.status == "interrupted" and turn.completed_at is None and not agent.link.restarted


def client_ids(turn: codex.Turn) -> tuple[str, ...]:
    return tuple(item.client_id for item in turn.items if isinstance(item.client_id, str))


def doubts(agent: Agent, thread: str) -> dict[str, commands.Command]:
    """What the log believes of a thread that is at rest and whose history has been taken in, and how to undo each.

    History lags a little, so a doubt is acted on only if a second look still finds it.
    """
    name = agent.profile.name
    found: dict[str, commands.Command] = {
        f"{message.id}:{message.attempts}": commands.Bounce(name, message.id, "Codex's history does not have it")
        for message in agent.mail.unread.values()
        if message.thread == thread
    }
    if turn := agent.conversation.turns.get(thread):
        found[turn.id] = commands.Finish(name, thread, turn.id, "cut", "Codex lost the turn", forgotten=True)
    return found
