"""Claude's permission requests: as the person reads them, and from a headless session's asking to their word."""

import difflib
import os
from collections.abc import Callable
from typing import Any

import msgspec

from bridge.agents.claude.guards import OURS
from bridge.agents.port import Port
from bridge.core.state import title
from protocol import control
from protocol.events.agents import Access
from protocol.events.attention import AttentionCleared

Json = dict[str, Any]

EDITS = ("Edit", "Write")
NETWORK_TOOLS = ("SandboxNetworkAccess", "WebFetch", "WebSearch")
NO_TERMINAL = "Nobody is at a terminal: ask with the `ask_person` tool."
READ_ONLY = "This session may only read. `run_checks` runs the task's checks, if it has that tool."
NO_NETWORK = "The sandbox has no network. If the task needs it, ask the person to run it with --network."
OUTSIDE = (
    "The sandbox does not allow this: work inside the working directory, and leave git and Claude's own settings "
    "alone. If the task needs another place, ask the person to run it with --writable PATH."
)


class Permissions:
    def __init__(self, port: Port, access: Access, respond: Callable[[str, Json], None]) -> None:
        self.port, self.access, self.respond = port, access, respond
        self.open: dict[str, Json] = {}

    def receive(self, request_id: str, request: Json) -> None:
        if answer := answer_unasked(self.access, request):
            self.respond(request_id, answer)
        else:
            self.open[request_id] = request
            self.ask(request_id)

    def ask(self, request_id: str) -> None:
        request, name = self.open[request_id], self.port.name
        tool, given = str(request.get("tool_name")), request.get("input")
        text = f"{title(name)} asks permission: {describe(tool, given)}"
        self.port.tell(control.Raise("permission", text, name, request_id, grant_of(tool, given, self.port.cwd)))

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


def answer_unasked(access: Access, request: Json) -> Json | None:
    """The answer that follows from the session's permissions, or None if it is the person's to give."""
    tool = str(request.get("tool_name"))
    if tool == "AskUserQuestion":
        return deny(NO_TERMINAL)
    if tool.startswith(OURS) or access.permissions == "all":
        return allow(request)
    if access.permissions == "read-only":
        return deny(READ_ONLY)
    if access.permissions == "sandbox" and tool in NETWORK_TOOLS:
        return allow(request) if access.network else deny(NO_NETWORK)
    return deny(OUTSIDE) if access.permissions == "sandbox" else None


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


def grant_of(tool: str, given: object, cwd: str) -> str:
    """What `abg approve --always` then allows: all edits to the project's ordinary files, or this very call."""
    fields = given if isinstance(given, dict) else {}
    if tool in EDITS:
        path = os.path.relpath(os.path.realpath(os.path.join(cwd, str(fields.get("file_path")))), os.path.realpath(cwd))
        return f"edit:{path}" if any(part.startswith(".") for part in path.split(os.sep)) else "edit"
    if tool == "Bash" and not fields.get("dangerouslyDisableSandbox"):
        return f"command:{fields.get('command')}"
    return f"{tool}:{msgspec.json.encode(given, order='sorted').decode()}"
