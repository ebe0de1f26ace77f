"""A headless Claude Code runs for as long as the core wants one and no terminal has the seat."""

import asyncio
from collections.abc import Callable

import anyio

from bridge.agents.claude.conversation import TOO_LONG, Conversation
from bridge.agents.claude.hooks import Hooks
from bridge.agents.claude.process import Opening
from bridge.agents.errors import Ended, Obstacle
from bridge.agents.supervisor import Supervisor

# Claude Code gives an MCP server 30 s to start, and on a busy machine is itself slow to.
JOIN_SECONDS = 90
# It never restarts a server. One that only lost its connection is back at once.
REJOIN_SECONDS = 5
# A terminal that has been promised the seat has this long to take it: it may first ask whether to trust the folder.
RESERVED_SECONDS = 60
# After these, only a fresh conversation can go on.
DEAD_ENDS = ("No conversation found", TOO_LONG)


class Headless(Supervisor):
    def __init__(self, hooks: Hooks, seat_is_taken: Callable[[], bool]) -> None:
        super().__init__(hooks.port)
        self.hooks, self.watcher = hooks, hooks.watcher
        self.machine, self.seat_is_taken = hooks.watcher.machine, seat_is_taken
        self.loop = asyncio.get_running_loop()
        self.opening: Opening | None = None
        self.conversation: Conversation | None = None
        self.ended = anyio.Event()
        self.ended.set()
        self.joining = anyio.CancelScope()  # Runs out while the process has no `abg mcp` attached.
        self.goes_on = False  # The last session belongs to the work that is wanted now.
        self.unresumable = ""
        self.reserved_until = 0.0
        self.pushed_through = 0

    @property
    def is_due(self) -> bool:
        return self.port.wanted and not self.seat_is_taken() and self.loop.time() >= self.reserved_until

    def obstacle(self) -> Obstacle | None:
        return None if self.seat_is_taken() else self.machine.obstacle(self.port.agent.profile, self.port.access)

    def rest(self) -> None:
        """A turn that runs now is a terminal's."""
        self.goes_on &= self.port.wanted

    def cut_turns(self, cause: str) -> None:
        self.watcher.read_transcript()
        self.watcher.lose_turn()

    async def serve(self) -> None:
        self.ended = anyio.Event()
        try:
            cause = await self.converse()
        finally:
            self.opening = self.conversation = None
            self.ended.set()
        if any(words in cause for words in DEAD_ENDS):
            self.unresumable = self.port.agent.conversation.thread
        raise Ended(cause)

    async def converse(self) -> str:
        """Return why the process ended."""
        opening = self.opening = await self.choose()
        self.goes_on = True
        self.watcher.enter_session(opening.session, "")
        await self.port.committed()
        async with self.machine.start(opening) as stream:
            self.conversation = Conversation(self.hooks, opening, stream)
            with anyio.move_on_after(JOIN_SECONDS) as self.joining:
                return await self.conversation.follow()
            return "its `abg mcp` did not start, or ended"

    async def choose(self) -> Opening:
        """The last session, if it knows of open work. For new work its context would only cost tokens."""
        port, agent = self.port, self.port.agent
        in_hand = self.goes_on or agent.profile.task or agent.work.asks or port.has_open_task
        resumes = bool(in_hand) and agent.conversation.thread != self.unresumable
        resumes = resumes and await self.machine.has_conversation(agent.conversation.transcript)
        session = agent.conversation.thread if resumes else self.machine.new_id()
        return Opening(agent.profile, port.cwd, port.access, session, resumes, self.machine.new_id())

    def owns(self, launch: str) -> bool:
        return self.opening is not None and self.opening.launch == launch

    def seat_changed(self, ours: bool) -> None:
        self.joining.deadline = float("inf") if ours else self.loop.time() + REJOIN_SECONDS
        if self.seat_is_taken():
            self.reserved_until = 0
        self.changed.set()

    def push(self, text: str, seq: int) -> None:
        if self.conversation and not self.scope.cancel_called and self.port.agent.conversation.thread:
            self.conversation.say(text)
            self.pushed_through = seq

    def review(self) -> None:
        self.changed.set()
        port = self.port
        is_dropped = self.conversation and not port.agent.conversation.thread  # The next one begins afresh.
        if self.opening and (
            is_dropped or not port.wanted or (self.opening.access != port.access and not port.agent.turn)
        ):
            self.stop()

    def tick(self) -> None:
        self.review()
        if self.conversation and self.conversation.stream.has_lost_its_sockets():
            self.stop()

    async def give_way(self) -> None:
        """End the process, and start no other until a terminal has had time to come."""
        self.reserved_until = self.loop.time() + RESERVED_SECONDS
        if not self.ended.is_set():
            self.stop()
            await self.ended.wait()
