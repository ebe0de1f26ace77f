"""One prompt, from its sending to its answer.

ACP has no receipt. The first thing that the agent does in the turn serves as one, and so does the turn's good end.
"""

import contextlib
from typing import Any

import anyio

from bridge.agents import checkpoints
from bridge.agents.acp import frames
from bridge.agents.acp.errors import RpcError
from bridge.agents.acp.frames import Update
from bridge.agents.acp.permissions import server_of
from bridge.agents.errors import Ended
from bridge.agents.port import Port
from bridge.core import commands
from bridge.core.state import Message
from protocol.events.turns import TurnStatus
from protocol.limits import MESSAGE_CHARACTERS
from protocol.mcp import SERVER_NAME

# What a message costs beside its text, so that many tiny ones count as a flood too.
MESSAGE_COST_CHARACTERS = 200
SHORT_STOPS = {
    "max_tokens": "it reached its limit of tokens",
    "max_turn_requests": "it reached its limit of requests in one turn",
    "refusal": "its model refused",
}


def begin(agent: str, message: Message, suffix: str = "") -> commands.Begin:
    """It is committed before the prompt is written. So a message whose turn never began was never sent."""
    return commands.Begin(agent, message.thread, f"{message.id}.{message.sent_seq}{suffix}")


def cut(port: Port, thread: str, turn: str, cause: str) -> commands.Finish:
    """The end of a turn whose process is gone."""
    return commands.Finish(port.name, thread, turn, "cut", cause, forgotten=not port.agent.traits.shows_history)


class Turn:
    def __init__(self, port: Port, message: Message, model: str) -> None:
        self.port, self.message_id, self.model = port, message.id, model
        self.begin = begin(port.name, message)
        self.place = (port.name, self.begin.thread, self.begin.turn)
        self.is_received = False
        self.heard_at = anyio.current_time()
        self.cancelled_at: float | None = None
        self.words: list[str] = []
        self.characters = self.items = self.responses = 0

    def take(self, update: Update) -> None:
        self.heard_at = anyio.current_time()
        meta = update.meta or {}
        if update.session_update == "agent_message_chunk":
            if meta.get("reset"):  # Gemini begins a broken response again.
                self.words.clear()
            self.hear(update.text)
            if meta.get("usage"):  # Qwen counts each request, here.
                self.spend(meta["usage"])
        elif update.session_update == "tool_call":
            self.receive()
            self.say(final=False)
            if server_of(update) != SERVER_NAME and SERVER_NAME not in (update.title or ""):
                self.port.tell(commands.Work(self.port.name))

    def receive(self) -> None:
        if not self.is_received:
            self.is_received = True
            self.port.tell(commands.Receive(self.port.name, (self.message_id,), "item", self.begin.thread))

    def hear(self, text: str) -> None:
        if not text:
            return
        self.receive()
        self.characters += len(text) if self.words else len(text) + MESSAGE_COST_CHARACTERS
        if self.characters > MESSAGE_CHARACTERS:
            raise Ended(f"it flooded the bridge with over {MESSAGE_CHARACTERS:,} characters in one turn")
        self.words.append(text)

    def say(self, final: bool) -> str:
        text, self.words = "".join(self.words).strip(), []
        if text:
            self.items += 1
            self.port.tell(commands.Say(*self.place, str(self.items), text, final))
        return text

    def spend(self, usage: object) -> None:
        self.responses += 1
        with contextlib.suppress(RpcError):  # Then its usage is unknown.
            tokens = frames.read(usage, frames.Usage).tokens
            self.port.tell(commands.Spend(*self.place, f"{self.begin.turn}:{self.responses}", self.model, tokens))

    def end(self, outcome: frames.Outcome) -> None:
        self.receive()
        if outcome.usage and not self.responses:
            self.spend(outcome.usage)
        if self.cancelled_at is not None:
            self.finish("interrupted")
        elif outcome.stop_reason == "cancelled":
            self.cut("the agent cancelled it")
        elif outcome.stop_reason in SHORT_STOPS:
            self.finish("failed", error=SHORT_STOPS[outcome.stop_reason])
        else:
            self.finish("completed", answer=self.say(final=True))

    def fail(self, error: RpcError) -> None:
        if error.meaning == "login" and not self.is_received:
            # No model has seen it, so it can wait for the login.
            self.port.tell(commands.Bounce(self.port.name, self.message_id, "the agent needs a login"))
        else:
            self.receive()
        if self.cancelled_at is not None:
            self.finish("interrupted")
        elif error.meaning in ("login", "outage", "conversation"):
            self.cut(str(error), error.meaning)
        else:
            self.finish("limited" if error.meaning == "limit" else "failed", error=str(error))

    def cut(self, cause: str, fault: commands.Fault = "") -> None:
        """An agent may drop a turn that failed from its history, so the continuation is to repeat what was asked."""
        self.finish("cut", error=cause, fault=fault, forgotten=True)

    def finish(self, status: TurnStatus, **facts: Any) -> None:
        self.say(final=False)
        checkpoint = checkpoints.written_in_turn(self.port.cwd, self.port.agent, self.begin.thread)
        self.port.tell(commands.Finish(*self.place, status, checkpoint=checkpoint, **facts))
