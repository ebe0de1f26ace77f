"""One Claude agent's seat: who holds it, and the pushes that go to it.

The holder is the `abg mcp` of a Claude Code in a terminal, of our own headless one, or of any other MCP client.
"""

import asyncio
import contextlib

import anyio

from bridge.agents.claude import mailbox
from bridge.agents.claude.headless import Headless
from bridge.agents.claude.hooks import Hooks
from bridge.agents.claude.machine import Machine
from bridge.agents.claude.mailbox import Page
from bridge.agents.claude.watcher import Watcher
from bridge.agents.mcp import routes
from bridge.agents.port import Port
from bridge.core import commands
from bridge.runtime.peers import Peer
from protocol import control
from protocol.errors import Refused
from protocol.events.attention import AttentionCleared
from protocol.events.base import Record
from protocol.events.mail import MessagesSent, Reminded

# Claude Code ends its servers a moment before it ends itself.
RECONNECT_SECONDS = 3
# A terminal's Claude that still runs has this long to attach again, before a headless one may take its place.
REJOIN_SECONDS = 10
RECONNECT = "Claude Code has lost the bridge, so its mail waits. In its terminal, type `/mcp reconnect agentbridge`."


class ClaudeAdapter:
    def __init__(self, port: Port, machine: Machine) -> None:
        self.port, self.machine, self.name = port, machine, port.name
        self.loop = asyncio.get_running_loop()
        self.watcher = Watcher(port, machine)
        self.hooks = Hooks(self.watcher)
        self.headless = Headless(self.hooks, self.seat_is_taken)
        self.holder: Peer | None = None
        self.launch = ""
        self.guests: list[str] = []
        self.left_at = self.loop.time()
        self.contest = anyio.Lock()
        self.outbox: asyncio.Queue[tuple[Peer, Record]] = asyncio.Queue()

    async def run(self) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                for part in (self.watcher.run, self.headless.supervise, self.keep_pushing):
                    tasks.start_soon(part)
        finally:
            self.watcher.read_transcript()
            if not self.port.is_open:
                self.machine.keep_bookmark(self.name, None)

    # The seat

    @property
    def has_terminal(self) -> bool:
        """Or any other client that is not our own."""
        return self.holder is not None and self.port.agent.link.route != "stdin"

    def seat_is_taken(self) -> bool:
        agent = self.port.agent
        may_rejoin = (
            self.loop.time() - self.left_at < REJOIN_SECONDS and agent.link.launched and not agent.link.headless
        )
        return self.has_terminal or (may_rejoin and self.machine.is_alive(agent.link.process))

    def take_call(self, peer: Peer | None) -> None:
        if peer is None or peer is not self.holder:
            raise Refused("not_attached", "This Claude is not attached to the pair.")
        self.watcher.notice_call()

    async def attach(self, peer: Peer, request: control.Attach) -> None:
        async with self.contest:
            is_ours = self.headless.owns(request.launch)
            if not is_ours and self.headless.opening:
                await self.make_room()
            if (holder := self.holder) and holder is not peer:
                await self.unseat(holder, request)
            self.watcher.look()  # A receipt that is already in the transcript spares a second push.
            await self.watcher.catch_up()
            if not peer.writer.is_closing():
                await self.seat(peer, request, is_ours)

    async def seat(self, peer: Peer, request: control.Attach, is_ours: bool) -> None:
        command = commands.Connect(
            agent=self.name,
            route="stdin" if is_ours else request.route,
            pid=request.pid,
            birth=self.machine.birth_of(request.pid),
            instance=request.instance,
            headless=request.headless,
            unattended=request.unattended,
            config_dir=request.config_dir,
            launched=bool(request.launch),
            pushed_through=self.headless.pushed_through if is_ours else request.pushed_through,
        )
        self.holder, self.launch, self.guests = peer, request.launch, []
        try:
            await self.port.ask(command)
        except Refused:
            self.holder = None
            raise
        self.headless.seat_changed(ours=is_ours)
        self.tell_of_guests()

    async def unseat(self, holder: Peer, request: control.Attach) -> None:
        if request.instance != self.port.agent.link.instance:
            await self.refuse_if_taken()
            self.watcher.lose_turn("another Claude took its place")
        holder.send({"push": "evicted"})
        self.holder = None

    async def make_room(self) -> None:
        """For a terminal. It takes a task's session over at any moment, but the pair's own Claude between turns."""
        agent = self.port.agent
        if self.headless.opening and agent.turn and not agent.profile.task:
            raise Refused(
                "not_attached",
                "Claude is at work on a run in this pair, with no terminal: try again when its turn is over, "
                "or start this one in a pair of its own with `abg claude --pair NAME`.",
            )
        await self.refuse_if_taken()
        await self.headless.give_way()
        if self.holder and not self.has_terminal:
            self.on_close(self.holder)

    async def refuse_if_taken(self) -> None:
        holder, process = self.holder, self.port.agent.link.process
        if holder is None or not self.has_terminal or self.machine.is_stopped(process):
            return
        if await holder.answers_ping(self.port.settings.liveness_seconds):
            raise Refused(
                "not_attached",
                f"Another Claude (pid {process and process.pid}) is already attached to this pair: "
                "close it, or start this one in a pair of its own with `abg claude --pair NAME`.",
            )

    def on_close(self, peer: Peer) -> None:
        if peer is self.holder:
            self.holder, self.left_at = None, self.loop.time()
            self.watcher.read_transcript()
            self.port.tell(commands.Disconnect(self.name, "its server closed the connection"))
            self.headless.seat_changed(ours=False)

    def start_over(self) -> None:
        self.watcher.start_over()
        if self.holder and not self.port.agent.link.attached:
            self.holder.writer.close()  # It attaches again by itself.

    # What comes in

    def hook(self, request: control.Hook, live: bool) -> Page:
        is_another = (
            self.holder and request.launch != self.launch and self.machine.is_alive(self.port.agent.link.process)
        )
        if is_another or self.headless.opening:
            return Page()  # It comes from a Claude that was refused the seat.
        page = self.hooks.handle(request.input, live)
        if request.input.get("hook_event_name") == "UserPromptSubmit":
            page.warning = " ".join(entry.text for entry in self.port.entries("reconnect"))
        return page

    def tick(self) -> None:
        self.watcher.tick()
        self.headless.tick()
        self.tell_of_guests()
        if self.holder is None:
            self.watch_empty_seat()

    def watch_empty_seat(self) -> None:
        agent = self.port.agent
        if agent.link.attached:
            self.port.tell(commands.Disconnect(self.name, "its server closed the connection"))
        if not (self.launch or self.port.entries("reconnect")):
            return
        if agent.link.headless or not self.machine.is_alive(agent.link.process):
            self.launch = ""
            self.port.tell(control.Clear("reconnect", self.name))
        elif self.launch and self.loop.time() - self.left_at > RECONNECT_SECONDS:
            self.launch = ""
            self.port.tell(control.Raise("reconnect", RECONNECT, self.name))

    # What goes out

    def tell_of_guests(self) -> None:
        if self.holder and not self.port.agent.profile.task and self.guests != (guests := self.port.guests):
            self.guests = guests
            self.holder.send({"push": "team", "guests": guests})

    def act_on(self, records: list[Record]) -> None:
        for record in records:
            match event := record.event:
                case MessagesSent() | Reminded() if self.holder:
                    self.outbox.put_nowait((self.holder, record))
                case AttentionCleared() if self.headless.conversation:
                    self.headless.conversation.permissions.observe(event)
        if self.headless.opening or self.port.wanted:
            self.headless.review()  # Before the push, which may be for a task with other permissions.

    async def keep_pushing(self) -> None:
        """Bodies are read only when the socket has room, so a Claude that stops reading grows no buffer."""
        while True:
            peer, record = await self.outbox.get()
            if peer is not self.holder or not (push := mailbox.compose(self.port, record)):
                continue
            if not self.has_terminal:
                self.headless.push(routes.text_of(push), record.seq)
                continue
            peer.send(push)
            while peer is self.holder and peer.writer.transport.get_write_buffer_size():
                with anyio.move_on_after(1), contextlib.suppress(ConnectionError):
                    await peer.writer.drain()
                    break
