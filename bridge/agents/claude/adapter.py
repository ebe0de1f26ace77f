"""Claude's seat: who holds it, and the pushes that go to it through `abg mcp`."""

import asyncio
import contextlib
import functools
import time
from datetime import UTC, datetime
from typing import Any

import anyio

from bridge.agents.claude.hooks import Hooks
from bridge.agents.claude.mailbox import Page
from bridge.agents.claude.watcher import Watcher
from bridge.core import commands
from bridge.core.state import CLAUDE, Agent
from bridge.runtime.engine import Engine
from bridge.runtime.peers import Peer
from bridge.system import processes
from bridge.views import message_text
from protocol import control
from protocol.errors import Refused
from protocol.events.base import Record
from protocol.events.mail import MessageQueued, MessagesSent, Reminded
from protocol.events.process import Attached, Detached

# Claude Code ends its servers a moment before it ends itself.
RECONNECT_SECONDS = 3
RECONNECT = "Claude Code has lost the bridge, so its mail waits. In its terminal, type `/mcp reconnect agentbridge`."
PREFACE = "AgentBridge mail; answer by `reply`."


class ClaudeAdapter:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.watcher = Watcher(engine)
        self.hooks = Hooks(engine, self.watcher)
        self.holder: Peer | None = None
        self.launch = ""
        self.left_at: float | None = None
        self.contest = anyio.Lock()
        self.outbox: asyncio.Queue[tuple[Peer, Record]] = asyncio.Queue()
        engine.on_commit.append(self.act_on)
        engine.on_loss.append(self.check_seat)

    @property
    def agent(self) -> Agent:
        return self.engine.state.agents[CLAUDE]

    async def attach(self, peer: Peer, request: control.Attach) -> None:
        async with self.contest:
            if (holder := self.holder) and holder is not peer:
                await self.unseat(holder, request)
            if peer.writer.is_closing():
                return
            self.watcher.look()  # A receipt that is already in the transcript spares a second push.
            event = Attached(
                CLAUDE, request.route, request.pid, processes.birth_of(request.pid), request.instance,
                request.headless, request.unattended, request.config_dir, bool(request.launch),
            )  # fmt: skip
            self.holder, self.launch, self.left_at = peer, request.launch, None
            try:
                await self.engine.ask(commands.Connect(event, request.pushed_through))
            except Refused:
                self.holder = None
                raise

    async def unseat(self, holder: Peer, request: control.Attach) -> None:
        if request.instance != self.agent.instance:
            await self.refuse_if_taken()
            self.watcher.lose_turn("another Claude took its place")
        holder.send({"push": "evicted"})
        self.holder = None

    async def refuse_if_taken(self) -> None:
        holder, process = self.holder, self.agent.process
        if holder is None or (process and processes.is_stopped(process.pid)):
            return
        if await holder.answers_ping(self.engine.state.settings.liveness_seconds):
            raise Refused(
                "not_attached",
                f"Another Claude (pid {process and process.pid}) is already attached to this pair: "
                "close it, or start this one in a pair of its own with `abg claude --pair NAME`.",
            )

    def on_close(self, peer: Peer) -> None:
        if peer is self.holder:
            self.holder, self.left_at = None, time.monotonic()
            self.watcher.read_transcript()
            self.engine.tell(commands.Note(Detached(CLAUDE, "its server closed the connection")))

    def check_seat(self) -> None:
        if self.holder and not self.agent.attached:
            self.holder.writer.close()  # It attaches again by itself.

    def is_seated(self, peer: Peer | None) -> bool:
        return peer is not None and peer is self.holder

    def hook(self, request: control.Hook, live: bool) -> Page:
        if self.holder and request.launch != self.launch and self.is_running():
            return Page()  # It comes from a Claude that was refused the seat.
        page = self.hooks.handle(request.input, live)
        lost = any(concern.kind == "reconnect" for concern in self.engine.state.attention.values())
        if lost and request.input.get("hook_event_name") == "UserPromptSubmit":
            page.warning = RECONNECT
        return page

    def is_running(self) -> bool:
        process = self.agent.process
        return process is not None and processes.is_alive(process.pid, process.birth)

    def tick(self) -> None:
        self.watcher.tick()
        if self.holder is None and self.agent.attached:
            self.engine.tell(commands.Note(Detached(CLAUDE, "its server closed the connection")))
        if self.left_at is None:
            return
        if not self.is_running():
            self.left_at = None
            self.engine.tell(control.Clear("reconnect", CLAUDE))
        elif self.launch and not self.agent.headless and time.monotonic() - self.left_at > RECONNECT_SECONDS:
            self.launch = ""
            self.engine.tell(control.Raise("reconnect", RECONNECT, CLAUDE))

    def act_on(self, records: list[Record]) -> None:
        for record in records:
            event = record.event
            if self.holder and (
                isinstance(event, Reminded) or (isinstance(event, MessagesSent) and event.to == CLAUDE)
            ):
                self.outbox.put_nowait((self.holder, record))

    async def run(self) -> None:
        """Bodies are read only when the socket has room, so a Claude that stops reading grows no buffer."""
        while True:
            peer, record = await self.outbox.get()
            if peer is self.holder and (push := self.compose(record)):
                peer.send(push)
                while peer is self.holder and peer.writer.transport.get_write_buffer_size():
                    with anyio.move_on_after(1), contextlib.suppress(ConnectionError):
                        await peer.writer.drain()
                        break

    def compose(self, record: Record) -> dict[str, Any] | None:
        event, agent = record.event, self.agent
        if isinstance(event, Reminded):
            name = f"system_reminder_{record.seq}"
            mark = message_text.mark(self.engine.state.secret, name)
            text = f"{mark} AgentBridge: {event.unread} unread. Call `get_messages`."
            return {"push": "reminder", "letters": [envelope(name, "bridge", record.at, text)]}
        messages = [message for message_id in event.ids if (message := agent.unread.get(message_id))]
        if not messages:
            return None
        preface = PREFACE
        if next(iter(agent.unread)) not in event.ids:
            preface += " Earlier mail is unconfirmed: if you have not seen it, call `get_messages` first."
        queued = self.engine.log.events([message.seq for message in messages])
        pages = [self.letter(event, message.at) for event, message in zip(queued, messages, strict=True)]
        # The number keeps Claude Code from dropping a second attempt as a repeat. A channel shows each letter alone.
        for page in pages if agent.route == "channel" else pages[-1:]:
            page["text"] += f"\n[abg:end {record.seq}]"
        return {"push": "mail", "seq": record.seq, "preface": preface, "letters": pages}

    def letter(self, event: MessageQueued, at: float) -> dict[str, str]:
        engine = self.engine
        letter = envelope(
            event.id, event.sender, at, message_text.as_letter(engine.pair, engine.log, engine.state.secret, event)
        )
        if event.resume_id:
            letter["resume_id"] = event.resume_id
        return letter


def envelope(message_id: str, sender: str, at: float, text: str) -> dict[str, str]:
    return {"id": message_id, "from": sender, "ts": timestamp(int(at)), "text": text}


@functools.lru_cache(maxsize=1)
def timestamp(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat()
