"""Which thread is the person's, and bringing the log up to date with a thread's history."""

import contextlib
import math
import time
from collections.abc import AsyncIterator
from itertools import islice
from typing import Literal

import msgspec

from bridge.agents import checkpoints
from bridge.agents.codex import observe
from bridge.agents.codex.rpc import Rpc, RpcError
from bridge.core import commands
from bridge.core.state import CODEX, Agent, Cursor
from bridge.runtime.engine import Engine
from bridge.system import moved_projects
from protocol import codex, control
from protocol import codex_requests as requests
from protocol.errors import Refused
from protocol.events.turns import ThreadBound
from store.pairs import former_paths

# History lags a send by about 30 ms. A doubt that lasts this long is a fact.
DOUBT_SECONDS = 1.0
# Most looks need only the last turn or two, and a turn can be large.
PAGE_TURNS = 4
GREETING = {"type": "input_text", "text": "This thread is joined to Claude through AgentBridge."}


class Threads:
    """Its methods run one at a time, in the session's worker, while live frames wait."""

    def __init__(self, engine: Engine, rpc: Rpc) -> None:
        self.engine, self.rpc = engine, rpc
        self.subscribed: dict[str, codex.ThreadResult] = {}
        self.cursors: dict[str, Cursor] = {}
        self.ignored: set[str] = set()
        self.doubted: dict[str, float] = {}
        self.busy_unseen: set[str] = set()  # Active at the last look, with a turn too new for history to show.

    @property
    def agent(self) -> Agent:
        return self.engine.state.agents[CODEX]

    @property
    def misses_a_turn(self) -> bool:
        return not self.busy_unseen.isdisjoint(self.agent.threads)

    def cursor(self, thread: str) -> Cursor | None:
        """A thread that the log has let go keeps its cursor here, since its frames come until we unsubscribe."""
        if cursor := self.agent.threads.get(thread):
            self.cursors[thread] = cursor
        return self.cursors.get(thread)

    async def read(self, thread: str) -> codex.Thread:
        return (await self.rpc.call(requests.ReadThread(thread))).thread

    async def new_directory(self, thread: str) -> str | None:
        """Codex resumes a thread in the directory that it had, even if the project has moved since."""
        if not former_paths(self.engine.pair):
            return None
        return moved_projects.relocated(self.engine.pair, (await self.read(thread)).cwd or "")

    async def subscribe(self, thread: str) -> codex.Thread:
        """Resume the thread, which subscribes us. One with no turn yet must first be made to exist on disk."""
        note = {"type": "message", "role": "developer", "content": [GREETING]}
        remedies = [requests.MoveToSection(thread, None), requests.InjectItems(thread, [note])]
        resume = requests.ResumeThread(thread, exclude_turns=True, cwd=await self.new_directory(thread))
        while True:
            try:
                self.subscribed[thread] = await self.rpc.call(resume)
                return self.subscribed[thread].thread
            except RpcError as error:
                if "no rollout" not in str(error):
                    raise
            if not remedies:
                return await self.read(thread)  # We subscribe when its first turn begins.
            with contextlib.suppress(RpcError):
                await self.rpc.call(remedies.pop(0))

    async def history(
        self, thread: str, view: Literal["full", "summary"] = "full", limit: int = PAGE_TURNS
    ) -> AsyncIterator[codex.Turn]:
        """The thread's turns, newest first."""
        request = requests.ListTurns(thread, view, "desc", limit)
        while True:
            try:
                page = await self.rpc.call(request)
            except RpcError as error:
                if any(words in str(error) for words in ("not materialized", "not loaded", "not found", "no rollout")):
                    return
                raise
            for turn in page.data:
                yield turn
            if not page.next_cursor or not page.data:
                return
            request.cursor = page.next_cursor

    def has_ended(self, thread: str, turn: codex.Turn) -> bool:
        return self.engine.log.find(commands.Finish(CODEX, thread, turn.id, "completed").key) is not None

    async def start(self) -> None:
        result = await self.rpc.call(requests.StartThread(self.engine.pair.cwd))
        await self.engine.ask(commands.Note(ThreadBound(CODEX, result.thread.id)))
        await self.reconcile(result.thread.id)

    async def bind_by_hand(self, thread_id: str) -> None:
        try:
            thread = await self.subscribe(thread_id)
        except RpcError as error:
            raise Refused("unknown_thread", f"Codex cannot open thread {thread_id} ({error}): check the id.") from None
        if not thread.is_the_persons:
            raise Refused("hidden_thread", f"{thread_id} is a title, side or sub-agent thread: choose one of your own.")
        event = ThreadBound(CODEX, thread_id)
        async for turn in self.history(thread_id):
            if turn.status != "inProgress":
                event = ThreadBound(CODEX, thread_id, turn.id, turn.started_at or 0, event.old_items)
                break
            event = ThreadBound(CODEX, thread_id, old_items=tuple(item.id for item in turn.items))
        await self.engine.ask(commands.Note(event))
        await self.reconcile(thread_id)

    async def follow(self, thread_id: str, since: float, is_new: bool = False) -> None:
        """Bind a thread that the person has just made, or has worked in since `since`."""
        if thread_id in self.agent.threads or thread_id in self.ignored:
            return
        thread = await self.read(thread_id)
        if not thread.is_the_persons:
            self.ignored = {*islice(self.ignored, 1000), thread_id}
            return
        await self.subscribe(thread_id)
        boundary, news = await self.last_old_turn(thread, since)
        if is_new or news or thread.status.type == "active":
            old = (boundary.id, boundary.started_at or 0) if boundary else ("", 0)
            self.engine.tell(commands.Note(ThreadBound(CODEX, thread_id, *old)))
            await self.reconcile(thread_id)

    async def last_old_turn(self, thread: codex.Thread, since: float) -> tuple[codex.Turn | None, bool]:
        """The newest turn that must not cross, and whether any comes after it. A fork inherits its parent's turns."""
        inherited: set[str] = set()
        if thread.forked_from_id:
            since = max(since, thread.created_at or 0)
            async for turn in self.history(thread.forked_from_id, "summary"):
                inherited.add(turn.id)
                if (turn.started_at or since) < since:
                    break
        news = False
        async for turn in self.history(thread.id, "summary"):
            # Codex gives times in whole seconds. A running turn is always new, since our next message may join it.
            began = math.inf if turn.status == "inProgress" or not since else turn.started_at or -1
            if turn.id in inherited or began < math.floor(since) or self.has_ended(thread.id, turn):
                return turn, news
            news = True
        return None, news

    async def discover(self, since: float) -> None:
        """Follow the moves that the person made while we were away, in the order they made them."""
        known = {record.event.thread for record in islice(self.engine.log.select(ThreadBound, newest_first=True), 200)}
        state, moves = self.engine.state, []
        for thread_id in (await self.rpc.call(requests.ListLoadedThreads())).data:
            with contextlib.suppress(RpcError):
                if (thread := await self.read(thread_id)).is_the_persons:
                    last = await anext(self.history(thread_id, "summary", 1), None)
                    created, used = thread.created_at or 0, (last and last.started_at) or 0
                    if thread_id not in self.agent.threads:
                        is_new = thread_id not in known and created >= math.floor(since)
                        moves.append((max(created, used), True, thread_id, is_new))
                    elif last and used > since and not all(observe.is_ours(state, i) for i in observe.client_ids(last)):
                        moves.append((used, False, thread_id, True))  # They may have come back to it last of all.
        for *_, thread_id, is_new in sorted(moves):
            await self.follow(thread_id, since, is_new)

    async def reconcile(self, thread_id: str, cursor: Cursor | None = None) -> None:
        """Take in what the log lacks of this thread, and settle what is in doubt."""
        if (cursor := self.cursor(thread_id) or cursor) is None:
            return
        self.busy_unseen.discard(thread_id)
        lost = ""
        try:
            # The status comes first: absence from the history proves nothing while a turn runs.
            thread = await (self.read(thread_id) if thread_id in self.subscribed else self.subscribe(thread_id))
            active = thread.status.type == "active"
        except RpcError as error:
            active, lost = False, str(error)
        missed = await self.missed_turns(thread_id, cursor)
        if missed and observe.has_no_end_yet(self.engine.state, missed[-1]):
            missed[-1] = msgspec.structs.replace(missed[-1], status="inProgress")  # If it stays so, a doubt ends it.
        for turn in missed:
            self.take_in(thread_id, turn, self.cursor(thread_id) or cursor)
        self.settle_doubts(thread_id, active)
        if active and thread_id not in self.agent.turns:
            self.busy_unseen.add(thread_id)
        if lost and self.agent.thread == thread_id:
            text = f"Codex cannot open thread {thread_id} ({lost}), so the pair goes on in a new one."
            self.engine.tell(control.Raise("thread_lost", text, CODEX, thread_id))
            self.engine.tell(commands.Note(ThreadBound(CODEX, "")))
        elif not lost and any(turn.status != "inProgress" for turn in missed):
            # History holds no token counts. A full resume is the one call that repeats them.
            with contextlib.suppress(RpcError):
                await self.rpc.call(requests.ResumeThread(thread_id))

    async def missed_turns(self, thread: str, cursor: Cursor) -> list[codex.Turn]:
        """Oldest first. Clocks go back, so times count only once the turn that we bound after has been rolled back."""
        turns: list[codex.Turn] = []
        async for turn in self.history(thread):
            if turn.id == cursor.after_turn or self.has_ended(thread, turn):
                return turns[::-1]
            turns.append(turn)
        return [turn for turn in reversed(turns) if (turn.started_at or math.inf) > cursor.after_at]

    def take_in(self, thread: str, turn: codex.Turn, cursor: Cursor) -> None:
        for command in observe.turn_commands(self.engine.state, thread, turn, cursor):
            self.tell(thread, command)
        if turn.status != "inProgress":
            self.finish(thread, turn, forgotten=True, kept=observe.client_ids(turn))

    def tell(self, thread: str, command: commands.Command) -> None:
        # The person typing in a thread that we still watch is the only sign that they went back to it.
        if (
            isinstance(command, commands.Prompt)
            and thread != self.agent.thread
            and not self.engine.log.find(command.key)
        ):
            self.engine.tell(commands.Note(ThreadBound(CODEX, thread)))
        self.engine.tell(command)

    def finish(self, thread: str, turn: codex.Turn, **facts: object) -> None:
        checkpoint = checkpoints.written_in_turn(self.engine.pair.cwd, self.agent, thread)
        self.engine.tell(observe.finish_command(thread, turn, checkpoint=checkpoint, **facts))

    def settle_doubts(self, thread: str, active: bool) -> None:
        doubts = {} if active else observe.doubts(self.engine.state, thread)
        now, prefix = time.monotonic(), f"{thread}:"
        earlier = {key: self.doubted.pop(key) for key in list(self.doubted) if key.startswith(prefix)}
        for key, command in doubts.items():
            since = earlier.get(prefix + key, now)
            if now - since >= DOUBT_SECONDS:
                self.engine.tell(command)
            else:
                self.doubted[prefix + key] = since

    async def release_left_threads(self) -> None:
        """Our subscription alone would keep an abandoned thread loaded."""
        while thread := min(self.subscribed.keys() - self.agent.threads.keys(), default=None):
            del self.subscribed[thread]
            self.cursors.pop(thread, None)
            with contextlib.suppress(RpcError):
                await self.rpc.call(requests.Unsubscribe(thread))
