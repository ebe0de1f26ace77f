"""Talking to one headless Claude Code in stream-json: mail goes in as prompts, and its hooks come out as requests.

Hooks that are registered in this way start no process, come in order with all else, and cannot be turned off.
"""

from contextlib import suppress
from typing import Any

import anyio

from bridge.agents.claude import guards
from bridge.agents.claude.hooks import Hooks
from bridge.agents.claude.permissions import Permissions
from bridge.agents.claude.process import Opening, Stream
from bridge.core import commands
from protocol import quota
from protocol.errors import Refused

Json = dict[str, Any]

# Claude Code writes its transcript every tenth of a second.
FLUSH_SECONDS, FLUSH_POLL_SECONDS = 10, 0.02
# Claude Code says this once it has failed to compact a full conversation, and then says it of every later prompt.
TOO_LONG = "Prompt is too long"
ENDINGS = ("Stop", "StopFailure")


class Conversation:
    def __init__(self, hooks: Hooks, opening: Opening, stream: Stream) -> None:
        self.hooks, self.watcher, self.port = hooks, hooks.watcher, hooks.port
        self.opening, self.stream = opening, stream
        self.permissions = Permissions(self.port, opening.access, self.respond)
        self.ending: Json | None = None
        self.last_response = ""
        self.errors = ""  # Why it refuses to run at all.

    async def follow(self) -> str:
        """Until Claude Code ends, or its conversation cannot go on. Return why."""
        hooks: Json = {name: [{"hookCallbackIds": [name]}] for name in ("UserPromptSubmit", *ENDINGS)}
        # A sub-agent with a worktree of its own would make a branch, which the sandbox is there to prevent.
        guarded = guards.GUARDED + ("|Agent" if self.opening.access.permissions == "sandbox" else "")
        hooks["PreToolUse"] = [{"matcher": guarded, "hookCallbackIds": ["PreToolUse"]}]
        request = {"subtype": "initialize", "hooks": hooks}
        self.stream.send({"type": "control_request", "request_id": "initialize", "request": request})
        async for frame in self.stream.frames():
            self.watcher.heard_at = self.port.now()
            if frame.get("type") == "result" and frame.get("is_error") and TOO_LONG in str(frame.get("result")):
                return str(frame["result"])
            await self.receive(frame)
        return self.errors or await self.stream.last_words()

    def say(self, text: str) -> None:
        """As `client_composed`, an `@path` or a `/command` in the text stays text."""
        message = {"role": "user", "content": text}
        self.stream.send({"type": "user", "message": message, "client_composed": True})

    def respond(self, request_id: str, response: Json) -> None:
        answer = {"subtype": "success", "request_id": request_id, "response": response}
        self.stream.send({"type": "control_response", "response": answer})

    async def receive(self, frame: Json) -> None:
        match frame:
            case {"type": "control_request", "request_id": str(request_id), "request": dict(request)}:
                await self.answer(request_id, request)
            case {"type": "control_cancel_request", "request_id": str(request_id)}:
                self.permissions.withdraw(request_id)
            case {"type": "assistant", "message": {"id": str(response), "model": model}} if model != "<synthetic>":
                self.last_response = self.last_response if frame.get("parent_tool_use_id") else response
            case {"type": "result"}:
                await self.end_turn(frame)
            case {"type": "system", "subtype": "compact_boundary"} if not frame.get("parent_tool_use_id"):
                self.port.tell(commands.Compact(self.port.name))
            case {"type": "rate_limit_event", "rate_limit_info": limits}:
                if reading := quota.from_rate_limit_event(limits, self.port.now(), self.port.name):
                    self.port.tell(commands.TakeReading(self.port.agent.account, reading))

    async def answer(self, request_id: str, request: Json) -> None:
        match request:
            case {"subtype": "can_use_tool"}:
                self.permissions.receive(request_id, request)
            case {"subtype": "hook_callback", "input": dict(hook)}:
                if hook.get("hook_event_name") in ENDINGS:
                    self.ending = hook  # A Stop hook of the person's may yet make the turn go on.
                elif hook.get("hook_event_name") == "UserPromptSubmit":
                    self.hooks.handle(hook, live=False)
                    with suppress(Refused):  # The transcript holds the receipt too.
                        await self.port.committed()
                self.respond(request_id, guards.answer(hook))
            case _:
                refusal = {"subtype": "error", "request_id": request_id, "error": "Nobody is at a terminal."}
                self.stream.send({"type": "control_response", "response": refusal})

    async def end_turn(self, result: Json) -> None:
        """The session may be ended as soon as the turn is, so its last tokens are counted first."""
        with anyio.move_on_after(FLUSH_SECONDS):
            while self.last_response and not self.watcher.has_read(self.last_response):
                await anyio.sleep(FLUSH_POLL_SECONDS)
        ending, self.ending, self.last_response = self.ending, None, ""
        errors = "; ".join(map(str, result.get("errors") or ()))
        if ending:
            self.hooks.handle(ending, live=False)
        elif self.port.agent.turn:
            self.watcher.read_transcript()
            self.watcher.end_turn(
                "cut", error=errors or str(result.get("result") or result.get("subtype")), background=()
            )
        else:
            self.errors = errors
