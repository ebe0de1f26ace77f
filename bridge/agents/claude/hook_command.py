"""`abg hook DIR`: what Claude Code runs at each hook. It never fails, and never starts a daemon."""

import os
import sys

from bridge.agents import instructions
from bridge.agents.claude import guards, readiness
from bridge.system import client
from protocol.errors import Refused
from protocol.framing import decode_frame, encode_line
from store.pairs import Pair

# The person's prompt waits for this, so a frozen daemon must not hold it long.
HOOK_SECONDS = 3
# What the daemon reads of a hook's input.
FIELDS = (
    "hook_event_name",
    "session_id",
    "transcript_path",
    "prompt_id",
    "prompt",
    "source",
    "error",
    "last_assistant_message",
    "stop_hook_active",
    "notification_type",
    "tool_name",
    "tool_input",
    "background_tasks",
    "session_crons",
)


def main(pair: Pair) -> int:
    try:
        given = decode_frame(sys.stdin.buffer.read())
    except Refused:
        return 0
    if (verdict := guards.answer(given)) or given.get("hook_event_name") == "PreToolUse":
        sys.stdout.buffer.write(encode_line(verdict))
        return 0
    hook = {name: given[name] for name in FIELDS if name in given}
    launch = os.environ.get("AGENTBRIDGE_LAUNCH", "")
    if hook.get("source") in ("startup", "resume", "fork"):
        readiness.await_tools(pair, launch)
    whose = {"agent": os.environ.get("AGENTBRIDGE_LAUNCH_AGENT") or "claude"}
    request: dict[str, object] = {"op": "hook", "input": hook, "launch": launch, **whose}
    try:
        with client.Connection(pair, HOOK_SECONDS) as connection:
            page = connection.call(request)
            show(hook, page["text"], page.get("warning"))
            if page["read"]:
                request = {"op": "read", "ids": page["read"], "receipt": "prompt", **whose}
                connection.call(request)
    except (OSError, Refused):
        leave_for_later(pair, request)
    return 0


def show(hook: dict[str, object], text: str, warning: str | None) -> None:
    """`text` goes to the model, and `warning` to the person."""
    event = hook.get("hook_event_name")
    if event == "SessionStart" and "briefed" in readiness.launch_modes():
        text = f"{instructions.CLAUDE}\n\n{text}".strip()
    output: dict[str, object] = {"systemMessage": warning} if warning else {}
    if text:
        output["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": text}
    if output:
        sys.stdout.buffer.write(encode_line(output))
        sys.stdout.buffer.flush()


def leave_for_later(pair: Pair, request: dict[str, object]) -> None:
    from store import spool

    try:
        if not pair.killed:
            spool.leave(pair, request)
    except (OSError, Refused):
        return  # The transcript still holds the receipts and the token counts.
