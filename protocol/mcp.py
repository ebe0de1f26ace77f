"""The MCP tools that the agents see, and what the server says of itself."""

from typing import Any

SERVER_NAME = "agentbridge"
# Newest first. Claude Code never takes a server of a later revision as a channel.
PROTOCOL_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")


def field(kind: str, description: str = "", **more: Any) -> dict[str, Any]:
    return {"type": kind, **({"description": description} if description else {}), **more}


def record(required: list[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required}


def tool(name: str, description: str, schema: dict[str, Any], read_only: bool = False) -> dict[str, Any]:
    hints = {"annotations": {"readOnlyHint": True}} if read_only else {}
    return {
        "name": name,
        "description": description,
        "inputSchema": schema,
        "_meta": {"anthropic/alwaysLoad": True},
        **hints,
    }


MAIL_TOOLS = [
    tool(
        "reply",
        "Send a message to Codex, which runs it as a turn. It is stored first, so it is never lost and needs no retry. "
        "Codex's answer wakes you: end your turn instead of polling.",
        record(
            ["text"],
            text=field("string", "The message. Codex sees nothing else of your conversation."),
            in_reply_to=field("string", "The id of the message that this answers."),
            require_reply=field("boolean", "Be woken by everything that Codex says in this turn."),
            on_busy=field(
                "string",
                "If Codex is in a turn: queue (default) waits for its end, steer joins it, interrupt stops it, "
                "reject sends nothing.",
                enum=["queue", "reject", "steer", "interrupt"],
            ),
            idempotency_key=field("string", "A repeat with the same key returns the first result."),
            wrap_up=field("boolean", "Finishes work in hand. A few of these pass when Codex takes no new work."),
            defer=field("boolean", "If a quota gate is closed, hold the message until it opens."),
            chat_id=field("string", "Accepted and ignored."),
        ),
    ),
    tool(
        "get_messages",
        "Read unread messages, oldest first, one page at a time. With message_id, read that message from offset on.",
        record([], message_id=field("string"), offset=field("integer", "In characters.")),
    ),
    tool(
        "ack_resume",
        "Confirm a resume after a quota pause, so that it is not sent again.",
        record(
            ["resume_id"],
            resume_id=field("string"),
            status=field("string", enum=["resumed", "declined", "already_running"]),
        ),
    ),
]

SHARED_TOOLS = [
    tool(
        "get_budget",
        "Both agents' quota: use, pause lines, runway, and who should take more work.",
        record([]),
        True,
    ),
    tool(
        "delegate_task",
        "Create a task that one agent builds and the other reviews. The same origin and title give the same task.",
        record(
            ["title", "spec"],
            title=field("string"),
            spec=field("string", 'Markdown. List what must hold under an "Acceptance criteria" heading.'),
            builder=field("string", "By default, the agent with more quota left.", enum=["claude", "codex"]),
            checks=field(
                "array",
                "Labels of checks that the person registered. By default, all.",
                items=field("string"),
            ),
            origin=field("string", "The id of the task that this one follows up."),
        ),
    ),
    tool(
        "report_done",
        "Report that the task you build meets every criterion, then end your turn. Checks and a review follow.",
        record(["task_id", "summary"], task_id=field("string"), summary=field("string", "What you changed.")),
    ),
    tool(
        "give_verdict",
        "Conclude your review of a task.",
        record(
            ["task_id", "verdict", "results"],
            task_id=field("string"),
            verdict=field("string", enum=["approved", "changes_requested"]),
            results=field(
                "array",
                "One for each criterion.",
                items=record(["id", "passed"], id=field("string"), passed=field("boolean"), note=field("string")),
            ),
            findings=field(
                "array",
                items=record(["text"], file=field("string"), line=field("integer"), text=field("string")),
            ),
            summary=field("string"),
        ),
    ),
    tool(
        "list_tasks",
        "List the tasks and the registered checks. With task_id, show that task's spec and open findings.",
        record([], task_id=field("string")),
        True,
    ),
    tool(
        "ask_person",
        "Ask the person something that only they can settle, then end your turn. Their answer wakes you.",
        record(["question"], question=field("string")),
    ),
    tool(
        "search_history",
        "Search everything that the pair has said, for instance to recall what was agreed. Newest matches first.",
        record(["query"], query=field("string", "Words that must all occur."), limit=field("integer")),
        True,
    ),
]

TOOLS = {"claude": MAIL_TOOLS + SHARED_TOOLS, "codex": SHARED_TOOLS}
