"""Reading Codex's history where live frames leave a gap: at once by `reconcile`, or in a moment by `look_soon`."""

import asyncio

from bridge.agents.codex.approvals import Approvals
from bridge.agents.codex.rpc import RpcError
from bridge.agents.codex.threads import DOUBT_SECONDS, Threads
from bridge.agents.codex.worker import Worker, elapsed_seconds
from protocol import codex_requests as requests


class Reconciler:
    def __init__(self, threads: Threads, worker: Worker, approvals: Approvals) -> None:
        self.threads, self.worker, self.approvals = threads, worker, approvals
        self.timer: asyncio.TimerHandle | None = None
        self.asked_at = elapsed_seconds()
        self.count = 0  # How many have begun. A frame from before one need not wait for another.

    def look_if_in_doubt(self) -> None:
        if self.threads.in_doubt:
            self.look_soon()

    def look_soon(self) -> None:
        """Read the history shortly, unless live frames have settled every doubt by then."""
        if self.timer is None:
            self.timer = asyncio.get_running_loop().call_later(DOUBT_SECONDS, self.look_if_needed)

    def look_if_needed(self) -> None:
        self.timer, agent = None, self.threads.agent
        self.approvals.clear_settled()
        if agent.mail.unread or agent.conversation.turns or self.threads.in_doubt:
            self.look()

    def look(self) -> None:
        self.worker.later(self.reconcile, reads_history=True)

    async def reconcile(self) -> None:
        self.count += 1
        self.asked_at = elapsed_seconds()
        self.threads.forget_old_doubts()
        for thread, cursor in list(self.threads.agent.conversation.threads.items()):
            await self.threads.reconcile(thread, cursor)
        for thread, turn in list(self.threads.agent.conversation.turns.items()):
            if turn.interrupting:
                await self.interrupt(thread, turn.id)

    async def interrupt(self, thread: str, turn: str) -> None:
        try:
            await self.threads.rpc.call(requests.InterruptTurn(thread, turn))
        except RpcError:
            self.look_soon()  # It has just ended by itself.

    def close(self) -> None:
        if self.timer:
            self.timer.cancel()
