"""A headless Claude's permission requests, from its asking to the person's word in the log."""

from typing import Any

import msgspec

from bridge.agents.runs.headless import Headless
from bridge.core.state import CLAUDE
from bridge.system import client
from protocol import control
from protocol.events.attention import AttentionCleared

DENIED = {"behavior": "deny", "message": "The person denied this."}
NO_TERMINAL = {"behavior": "deny", "message": "Nobody is at a terminal: ask with the `ask_person` tool."}


class Permissions:
    def __init__(self, claude: Headless, unattended: bool) -> None:
        self.claude, self.unattended = claude, unattended
        self.open: dict[str, dict[str, Any]] = {}

    def receive(self, frame: dict[str, Any]) -> None:
        request_id, request = str(frame.get("request_id")), frame.get("request")
        if frame.get("type") == "control_cancel_request" and self.open.pop(request_id, None):
            client.call(self.claude.pair, control.Clear("permission", CLAUDE, request_id))
        elif not isinstance(request, dict) or request.get("subtype") != "can_use_tool":
            return
        elif request.get("tool_name") == "AskUserQuestion":
            self.claude.respond(request_id, NO_TERMINAL)
        elif self.unattended:
            self.claude.respond(request_id, allowed(request))
        else:
            self.open[request_id] = request
            self.ask(request_id)

    def ask(self, request_id: str) -> None:
        client.call(self.claude.pair, control.Raise("permission", describe(self.open[request_id]), CLAUDE, request_id))

    def observe(self, event: AttentionCleared) -> None:
        if event.agent != CLAUDE or event.subject not in self.open:
            return
        if event.how in ("approved", "denied"):
            request = self.open.pop(event.subject)
            self.claude.respond(event.subject, allowed(request) if event.how == "approved" else DENIED)
        else:
            self.ask(event.subject)  # The end of a turn cleared it, yet a sub-agent still waits.


def allowed(request: dict[str, Any]) -> dict[str, Any]:
    return {"behavior": "allow", "updatedInput": request.get("input") or {}}


def describe(request: dict[str, Any]) -> str:
    """All of the input, since the person approves all of it."""
    return f"Claude asks permission: {request.get('tool_name')} {msgspec.json.encode(request.get('input')).decode()}"
