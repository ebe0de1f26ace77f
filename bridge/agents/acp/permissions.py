"""An agent's requests for permission: answered by what its session may do, or else by the person."""

import difflib
import itertools
import re
from collections.abc import Callable

import msgspec

from bridge.agents.acp.frames import Json, PermissionRequest, Update
from bridge.agents.acp.rpc import Rpc
from bridge.agents.errors import Ended
from bridge.agents.port import Port
from bridge.core import grants
from protocol import control
from protocol.events.agents import Access
from protocol.events.attention import AttentionCleared
from protocol.mcp import SERVER_NAME

# More than any person would answer.
OPEN_REQUESTS = 50
OUR_TITLE = re.compile(rf"(?:mcp\W*_*)?{SERVER_NAME}(?:__?|[./:])\w+")


def server_of(call: Update) -> str:
    """The MCP server whose tool this is, if any. The model writes a command's title, so that title proves nothing."""
    meta = call.meta or {}
    match meta:
        case {"gemini-cli": {"mcp": {"server_name": str(server)}}}:
            return server
        case {"toolName": str(tool)}:
            return tool.removeprefix("mcp__").rpartition("__")[0]
    return SERVER_NAME if call.kind in (None, "other") and OUR_TITLE.fullmatch(call.title or "") else ""


def as_request(call: Update, relative: Callable[[str], str]) -> grants.Request:
    """The whole agent is in the sandbox. That stops what a command may not do, but no server's remote work."""
    server, paths = server_of(call), tuple(relative(str(edit.get("path"))) for edit in edits_of(call))
    if server:
        return grants.Request(kind="our_tool" if server == SERVER_NAME else "other", text=describe(call))
    kind: grants.Kind = "edit" if paths else "command" if call.kind == "execute" else "other"
    return grants.Request(kind=kind, text=describe(call), paths=paths, stays_in_sandbox=True)


class Permissions:
    def __init__(self, port: Port, rpc: Rpc, access: Access) -> None:
        self.port, self.rpc, self.access = port, rpc, access
        self.open: dict[str, tuple[object, PermissionRequest]] = {}
        # An answer that was meant for an earlier process must match no request of this one.
        self.subjects = (f"{rpc.process.pid}:{number}" for number in itertools.count(1))

    def receive(self, request_id: object, request: PermissionRequest) -> None:
        described = as_request(request.tool_call, self.port.relative)
        if answer := grants.answer_unasked(self.access, described):
            self.answer(request_id, request, answer.allowed)
            return
        if len(self.open) >= OPEN_REQUESTS:
            raise Ended(f"it flooded the bridge with over {OPEN_REQUESTS} requests for permission")
        self.open[subject := next(self.subjects)] = request_id, request
        self.port.tell(grants.for_the_person(self.port.name, subject, described))

    def observe(self, event: AttentionCleared) -> None:
        if event.subject in self.open:
            self.answer(*self.open.pop(event.subject), allow=event.how == "approved")

    def answer(self, request_id: object, request: PermissionRequest, allow: bool | None) -> None:
        """Only ever for this once: an agent's own "always" may be written into the person's settings."""
        kind = None if allow is None else "allow_once" if allow else "reject_once"
        chosen = next((option.option_id for option in request.options if option.kind == kind), None)
        outcome = {"outcome": "cancelled"} if chosen is None else {"outcome": "selected", "optionId": chosen}
        self.rpc.send({"id": request_id, "result": {"outcome": outcome}})

    def withdraw_all(self) -> None:
        while self.open:
            subject, (request_id, request) = self.open.popitem()
            self.answer(request_id, request, None)
            self.port.tell(control.Clear("permission", self.port.name, subject))


def edits_of(call: Update) -> list[Json]:
    parts = call.content if isinstance(call.content, list) else []
    return [part for part in parts if isinstance(part, dict) and part.get("type") == "diff"]


def describe(call: Update) -> str:
    """All that the agent shows of it, since the person approves all of it."""
    heading = call.title or call.kind or "a tool"
    if edits := edits_of(call):
        return "\n".join([heading, *map(as_diff, edits)])
    return f"{heading}\n{msgspec.json.encode(call.raw_input).decode()}" if call.raw_input else heading


def as_diff(edit: Json) -> str:
    old, new = (str(edit.get(side) or "").splitlines() for side in ("oldText", "newText"))
    return "\n".join(difflib.unified_diff(old, new, str(edit.get("path")), str(edit.get("path")), lineterm=""))
