"""Which thread is the person's: the pair goes wherever they go in Codex's terminal."""

import contextlib
import math
from itertools import islice

from bridge.agents.codex import history, observe
from bridge.agents.codex.rpc import RpcError
from bridge.agents.codex.threads import Threads
from bridge.core import commands
from bridge.core.state import Cursor
from protocol import codex
from protocol import codex_requests as requests
from protocol.errors import Refused
from protocol.events.turns import ThreadBound


class Following:
    """Its methods run one at a time, in the connection's worker, while live frames wait."""

    def __init__(self, threads: Threads) -> None:
        self.threads, self.port, self.rpc = threads, threads.port, threads.rpc
        self.ignored: set[str] = set()

    async def bind(self, thread_id: str) -> None:
        try:
            thread = await self.threads.subscribe(thread_id)
        except RpcError as error:
            raise Refused("unknown_thread", f"Codex cannot open thread {thread_id} ({error}): check the id.") from None
        if not thread.is_the_persons:
            raise Refused(
                "hidden_thread", f"{thread_id} is a title, side, sub-agent or task thread: choose one of your own."
            )
        cursor = Cursor()
        async for turn in history.turns(self.rpc, thread_id):
            if turn.status != "inProgress":
                cursor = Cursor(turn.id, turn.started_at or 0, cursor.old_items)
                break
            running = await history.with_items(self.rpc, thread_id, turn)
            cursor = Cursor(old_items=tuple(item.id for item in running.items))
        await self.port.ask(commands.Bind(self.port.name, thread_id, cursor))
        await self.threads.reconcile(thread_id)

    async def follow(self, thread_id: str, since: float, is_new: bool = False) -> None:
        """Bind a thread that the person has just made, or has worked in since `since`."""
        if thread_id in self.port.agent.conversation.threads or thread_id in self.ignored:
            return
        thread = await self.threads.read(thread_id)
        if not thread.is_the_persons:
            self.ignored = {*islice(self.ignored, 1000), thread_id}
            return
        await self.threads.subscribe(thread_id)
        boundary, news = await self.last_old_turn(thread, since)
        if is_new or news or thread.status.type == "active":
            cursor = Cursor(boundary.id, boundary.started_at or 0) if boundary else Cursor()
            self.port.tell(commands.Bind(self.port.name, thread_id, cursor))
            await self.threads.reconcile(thread_id)

    async def last_old_turn(self, thread: codex.Thread, since: float) -> tuple[codex.Turn | None, bool]:
        """The newest turn that must not cross, and whether any comes after it. A fork inherits its parent's turns."""
        inherited: set[str] = set()
        if thread.forked_from_id:
            since = max(since, thread.created_at or 0)
            async for turn in history.turns(self.rpc, thread.forked_from_id):
                inherited.add(turn.id)
                if (turn.started_at or since) < since:
                    break
        news = False
        async for turn in history.turns(self.rpc, thread.id):
            # Codex gives times in whole seconds. A running turn is always new, since our next message may join it.
            began = math.inf if turn.status == "inProgress" or not since else turn.started_at or -1
            if turn.id in inherited or began < math.floor(since) or self.threads.has_ended(thread.id, turn.id):
                return turn, news
            news = True
        return None, news

    async def discover(self, since: float) -> None:
        """Follow the moves that the person made while we were away, in the order they made them."""
        known = {record.event.thread for record in self.port.recent(ThreadBound)}
        moves = []
        for thread_id in (await self.rpc.call(requests.ListLoadedThreads())).data:
            with contextlib.suppress(RpcError):
                if (thread := await self.threads.read(thread_id)).is_the_persons:
                    last = await anext(history.turns(self.rpc, thread_id, "summary", 1), None)
                    created, used = thread.created_at or 0, (last and last.started_at) or 0
                    if thread_id not in self.port.agent.conversation.threads:
                        is_new = thread_id not in known and created >= math.floor(since)
                        moves.append((max(created, used), True, thread_id, is_new))
                    elif last and used > since and not self.is_ours(last):
                        moves.append((used, False, thread_id, True))  # They may have come back to it last of all.
        for *_, thread_id, is_new in sorted(moves):
            await self.follow(thread_id, since, is_new)

    def is_ours(self, turn: codex.Turn) -> bool:
        return all(observe.is_ours(self.port.salt, sender) for sender in observe.client_ids(turn))
