"""Claude's permission requests: as the person reads them, and from a headless session's asking to their word."""

import difflib
from collections.abc import Callable
from typing import Any

import msgspec

from bridge.agents.claude.guards import OURS
from bridge.agents.port import Port
from bridge.core import grants
from protocol import control
from protocol.events.agents import Access
from protocol.events.attention import AttentionCleared

Json = dict[str, Any]

EDITS = ("Edit", "Write")
KINDS: dict[str, grants.Kind] = {
    "Bash": "command",
    "AskUserQuestion": "question",
    **dict.fromkeys(EDITS, "edit"),
    **dict.fromkeys(("SandboxNetworkAccess", "WebFetch", "WebSearch"), "network"),
}


class Permissions:
    def __init__(self, port: Port, access: Access, respond: Callable[[str, Json], None]) -> None:
        self.port, self.access, self.respond = port, access, respond
        self.open: dict[str, Json] = {}

    def receive(self, request_id: str, request: Json) -> None:
        if answer := grants.answer_unasked(self.access, as_request(request, self.port.relative)):
            self.respond(request_id, allow(request) if answer.allowed else deny(answer.reason))
        else:
            self.open[request_id] = request
            self.ask(request_id)

    def ask(self, request_id: str) -> None:
        request = as_request(self.open[request_id], self.port.relative)
        self.port.tell(grants.for_the_person(self.port.name, request_id, request))

    def withdraw(self, request_id: str) -> None:
        if self.open.pop(request_id, None):
            self.port.tell(control.Clear("permission", self.port.name, request_id))

    def observe(self, event: AttentionCleared) -> None:
        if event.subject not in self.open:
            return
        if event.how == "approved":
            self.respond(event.subject, allow(self.open.pop(event.subject)))
        elif event.how == "denied":
            del self.open[event.subject]
            self.respond(event.subject, deny(f"The person denied this. {event.text}".strip()))
        else:
            self.ask(event.subject)  # The end of a turn cleared it, yet a sub-agent still waits.


def as_request(request: Json, relative: Callable[[str], str]) -> grants.Request:
    """Claude Code asks only for what its sandbox would not hold."""
    tool, given = str(request.get("tool_name")), request.get("input")
    fields = given if isinstance(given, dict) else {}
    is_plain_command = tool == "Bash" and not fields.get("dangerouslyDisableSandbox")
    return grants.Request(
        kind="our_tool" if tool.startswith(OURS) else KINDS.get(tool, "other"),
        text=describe(tool, given),
        command=str(fields.get("command")) if is_plain_command else "",
        paths=(relative(str(fields.get("file_path"))),) if tool in EDITS else (),
    )


def allow(request: Json) -> Json:
    return {"behavior": "allow", "updatedInput": request.get("input") or {}}


def deny(reason: str) -> Json:
    return {"behavior": "deny", "message": reason}


def describe(tool: str, given: object) -> str:
    """All of the input, since the person approves all of it. A command or an edit keeps its white space."""
    rest = dict(given) if isinstance(given, dict) else {}
    heading, body = tool, ""
    if tool in EDITS:
        heading = f"{tool} {rest.pop('file_path', '')}"
        new = rest.pop("new_string" if tool == "Edit" else "content", "")
        body = diff(str(rest.pop("old_string", "")), str(new))
    elif tool == "Bash":
        body = str(rest.pop("command", ""))
    shown = {name: value for name, value in rest.items() if value is not False}
    options = f" {msgspec.json.encode(shown).decode()}" if shown else ""
    return f"{heading}{options}\n{body}" if body else f"{heading}{options}"


def diff(old: str, new: str) -> str:
    before, after = old.split("\n") if old else [], new.split("\n")
    lines = difflib.unified_diff(before, after, n=len(before), lineterm="")
    return "\n".join(list(lines)[3:])  # Its three lines of heading name no file, and count from the fragment.
