"""The agent's threads: opening them, and bringing the log up to date with their history."""

import contextlib
import logging
import math
from typing import Any

import msgspec

from bridge.agents import checkpoints
from bridge.agents.codex import history, observe
from bridge.agents.codex.limits import Limits
from bridge.agents.codex.rpc import Rpc, RpcError
from bridge.agents.codex.worker import elapsed_seconds
from bridge.agents.port import Port
from bridge.core import commands
from bridge.core.state import Agent, Cursor
from bridge.system import moved_projects
from protocol import codex, control
from protocol import codex_requests as requests
from store.pairs import former_paths

# History lags a send by about 30 ms. A doubt that lasts this long is a fact.
DOUBT_SECONDS = 1.0
GREETING = "This thread is joined to AgentBridge."

logger = logging.getLogger(__name__)


class Threads:
    """Its methods run one at a time, in the connection's worker, while live frames wait."""

    def __init__(self, port: Port, rpc: Rpc, config: dict[str, Any] | None = None) -> None:
        self.port, self.rpc, self.config = port, rpc, config
        self.limits = Limits(port, rpc)
        self.subscribed: dict[str, codex.ThreadResult] = {}
        self.cursors: dict[str, Cursor] = {}
        self.counted: dict[str, set[str]] = {}  # By thread, the turns whose tokens were read from its rollout.
        self.doubted: dict[str, float] = {}
        self.busy_unseen: set[str] = set()  # Active at the last look, with a turn too new for history to show.
        self.unwritten: set[str] = set()  # Mail that the log calls sent, and that waits for the worker.
        self.expected: dict[str, tuple[str, float]] = {}  # By thread: a turn that was asked for, and until when.
        self.sub_agents: set[str] = set()  # Their threads, while they are at work.
        self.without_tools: set[str] = set()  # Ours have failed there, and no call has worked since.

    @property
    def agent(self) -> Agent:
        return self.port.agent

    @property
    def in_doubt(self) -> bool:
        return bool(self.doubted) or not self.busy_unseen.isdisjoint(self.agent.conversation.threads)

    def cursor(self, thread: str) -> Cursor | None:
        """A thread that the log has let go keeps its cursor here, since its frames come until we unsubscribe."""
        if cursor := self.agent.conversation.threads.get(thread):
            self.cursors[thread] = cursor
        return self.cursors.get(thread)

    async def read(self, thread: str) -> codex.Thread:
        return (await self.rpc.call(requests.ReadThread(thread))).thread

    async def new_directory(self, thread: str) -> str | None:
        """Codex resumes a thread in the directory that it had, even if the project has moved since."""
        if not former_paths(self.port.pair):
            return None
        return moved_projects.relocated(self.port.pair, (await self.read(thread)).cwd or "")

    async def subscribe(self, thread: str) -> codex.Thread:
        """Resume the thread, which subscribes us. One with no turn yet must first be made to exist on disk."""
        remedies = [requests.MoveToSection(thread, None), requests.note(thread, GREETING)]
        cwd = await self.new_directory(thread)
        resume = requests.ResumeThread(thread, exclude_turns=True, cwd=cwd, config=self.config)
        while True:
            try:
                self.subscribed[thread] = await self.rpc.call(resume)
                return self.subscribed[thread].thread
            except RpcError as error:
                if "no rollout" not in str(error) or (found := await self.read(thread)).status.type == "notLoaded":
                    raise
            if not remedies:
                return found  # We subscribe when its first turn begins.
            with contextlib.suppress(RpcError):
                await self.rpc.call(remedies.pop(0))

    async def can_open(self, thread: str) -> bool:
        try:
            await self.subscribe(thread)
        except RpcError:
            return False
        return True

    def only_plans(self, thread: str) -> bool:
        opened = self.subscribed.get(thread)
        return bool(opened and opened.collaboration_mode and opened.collaboration_mode.mode == "plan")

    def review_mode(self) -> None:
        if self.port.entries("blocked") and not self.only_plans(self.agent.conversation.thread):
            self.port.tell(control.Clear("blocked", self.port.name, "plan_mode"))

    def has_ended(self, thread: str, turn: str) -> bool:
        return self.port.has_seen(commands.Finish(self.port.name, thread, turn, "completed").key)

    def expect_turn(self, thread: str, turn: str, seconds: float) -> None:
        self.expected[thread] = turn, elapsed_seconds() + seconds

    def awaits_a_turn(self, thread: str) -> bool:
        """Then it proves nothing that the thread is idle, or that its history lacks our message."""
        turn, until = self.expected.get(thread, ("", 0))
        return bool(self.unwritten) or (elapsed_seconds() < until and not self.has_ended(thread, turn))

    async def bind_new(self, thread: str) -> None:
        await self.subscribe(thread)  # One that cannot be opened would give way to the next, without end.
        await self.port.ask(commands.Bind(self.port.name, thread))
        await self.reconcile(thread)

    async def reconcile(self, thread_id: str, cursor: Cursor | None = None) -> None:
        """Take in what the log lacks of this thread, and settle what is in doubt."""
        if (cursor := self.cursor(thread_id) or cursor) is None:
            return
        self.busy_unseen.discard(thread_id)
        try:
            # The status comes first: absence from the history proves nothing while a turn runs.
            thread = await (self.read(thread_id) if thread_id in self.subscribed else self.subscribe(thread_id))
            missed = await self.missed_turns(thread_id, cursor)
        except RpcError as error:
            if error.is_unsupported:
                raise
            await self.give_up(thread_id, str(error))
            return
        for turn in missed:
            self.take_in(thread_id, turn, self.cursor(thread_id) or cursor)
        if thread.status.type == "active":
            self.settle_doubts(thread_id, {})
            if thread_id not in self.agent.conversation.turns:
                self.busy_unseen.add(thread_id)
            return
        self.settle_doubts(thread_id, observe.doubts(self.agent, thread_id))
        if missed and missed[-1].status != "inProgress" and (usage := history.last_usage(thread.path or "")):
            self.spend(thread_id, missed[-1].id, usage)
            self.counted[thread_id] = {turn.id for turn in missed}

    def spend(self, thread: str, turn: str, usage: codex.TokenUsage) -> None:
        if turn in self.counted.get(thread, ()):
            return  # A frame that was held back, with an older count.
        known = self.subscribed.get(thread) or self.subscribed.get(self.agent.conversation.thread)
        model, totals = (known and known.model) or "", usage.total.triple
        response = f"{thread}:{totals[0]}:{totals[2]}"
        self.port.tell(commands.Spend(self.port.name, thread, turn, response, model, usage.last.triple, totals))

    async def give_up(self, thread: str, reason: str) -> None:
        """Its history cannot be read. A loaded thread may still be running a turn, or be about to."""
        logger.warning("%s: cannot read thread %s: %s", self.port.name, thread, reason)
        try:
            status = (await self.read(thread)).status.type
        except RpcError:
            status = await self.status_of_unreadable(thread)
        loss = commands.LoseThread(self.port.name, thread, reason)
        # Without frames or history, we could never tell what became of a further message.
        is_deaf = thread not in self.subscribed and not self.agent.mail.unread
        if status == "notLoaded" or (is_deaf and status != "active"):
            self.port.tell(loss)
        else:
            self.settle_doubts(thread, {} if status == "active" else {"lost": loss})
        if thread not in self.agent.conversation.threads:
            self.cursors.pop(thread, None)

    async def status_of_unreadable(self, thread: str) -> str:
        """A turn outlives its thread's file. Its work must not begin again in a new thread while it runs."""
        if thread not in (await self.rpc.call(requests.ListLoadedThreads())).data:
            return "notLoaded"
        if turn := self.agent.conversation.turns.get(thread):
            if thread in self.subscribed:
                return "active"  # Its frames will tell of its end.
            with contextlib.suppress(RpcError):
                await self.rpc.call(requests.InterruptTurn(thread, turn.id))
        return "idle"

    async def missed_turns(self, thread: str, cursor: Cursor) -> list[codex.Turn]:
        """Oldest first. Clocks go back, so times count only once the turn that we bound after has been rolled back."""
        turns: list[codex.Turn] = []
        async for turn in history.turns(self.rpc, thread):
            if turn.id == cursor.after_turn or self.has_ended(thread, turn.id):
                break
            turns.append(turn)
        else:
            turns = [turn for turn in turns if (turn.started_at or math.inf) > cursor.after_at]
        if turns and observe.has_no_end_yet(self.agent, turns[0]):
            turns[0] = msgspec.structs.replace(turns[0], status="inProgress")  # If it stays so, a doubt ends it.
        return [await history.with_items(self.rpc, thread, turn) for turn in reversed(turns)]

    def take_in(self, thread: str, turn: codex.Turn, cursor: Cursor) -> None:
        for command in observe.turn_commands(self.agent, self.port.salt, thread, turn, cursor):
            self.tell(thread, command)
        for item in turn.items:
            self.watch_tools(thread, item)
        if turn.status != "inProgress":
            self.finish(thread, turn, forgotten=True, kept=observe.client_ids(turn))

    def tell(self, thread: str, command: commands.Command) -> None:
        # The person typing in a thread that we still watch is the only sign that they went back to it.
        if (
            isinstance(command, commands.TypeIn)
            and thread != self.agent.conversation.thread
            and not self.port.has_seen(command.key)
        ):
            self.port.tell(commands.Bind(self.port.name, thread))
        self.port.tell(command)

    def finish(self, thread: str, turn: codex.Turn, live: bool = False, **facts: object) -> None:
        facts |= self.limits.facts_of(turn, live) | {"background": tuple(sorted(self.sub_agents))}
        checkpoint = checkpoints.written_in_turn(self.port.cwd, self.agent, thread)
        end = observe.finish_command(self.port.name, thread, turn, checkpoint=checkpoint, **facts)
        if thread in self.without_tools and end.status == "completed" and observe.needs_tools(self.agent):
            # It could not make its move, which must not count as a failure to make it.
            end = msgspec.structs.replace(end, status="cut", error="the bridge's tools had stopped")
        self.without_tools.discard(thread)
        self.port.tell(end)

    def watch_tools(self, thread: str, item: codex.Item) -> None:
        if item.found_no_bridge:
            self.without_tools.add(thread)
        elif item.server == codex.BRIDGE_SERVER:
            self.without_tools.discard(thread)

    def end_sub_agent(self, thread: str) -> None:
        """Unlike Claude Code, Codex starts no turn for the parent then."""
        self.sub_agents.discard(thread)
        if thread in self.agent.conversation.background:
            self.port.tell(commands.EndJob(self.port.name, thread))

    def settle_doubts(self, thread: str, doubts: dict[str, commands.Command]) -> None:
        now, prefix = elapsed_seconds(), f"{thread}:"
        earlier = {key: self.doubted.pop(key) for key in list(self.doubted) if key.startswith(prefix)}
        if earlier and self.awaits_a_turn(thread):
            earlier = {}
        for key, command in doubts.items():
            since = earlier.get(prefix + key, now)
            if now - since >= DOUBT_SECONDS:
                self.port.tell(command)
            else:
                self.doubted[prefix + key] = since

    def forget_old_doubts(self) -> None:
        self.doubted = {
            key: at for key, at in self.doubted.items() if key.partition(":")[0] in self.agent.conversation.threads
        }

    async def release_left_threads(self) -> None:
        """Our subscription alone would keep an abandoned thread loaded."""
        while thread := min(self.subscribed.keys() - self.agent.conversation.threads.keys(), default=None):
            del self.subscribed[thread]
            self.cursors.pop(thread, None)
            self.counted.pop(thread, None)
            self.expected.pop(thread, None)
            with contextlib.suppress(RpcError):
                await self.rpc.call(requests.Unsubscribe(thread))
