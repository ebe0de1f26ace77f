"""Reading Claude's quota while it is idle or paused, when it reports none by itself."""

import time

import anyio
from anyio import to_thread

from bridge.agents.claude import account
from bridge.agents.quota import questions
from bridge.core import commands, pauses, pending_work
from bridge.core.pair import CLAUDE
from bridge.runtime.engine import Engine

# Between looks at who pays and at when the account was last asked, both of which read files.
LOOK_SECONDS = 20


class UsageReader:
    def __init__(self, engine: Engine, environment: account.LentEnvironment) -> None:
        self.engine, self.environment = engine, environment
        self.looked_at = 0.0
        self.requested = False  # By an agent, and not only for the sake of the work.
        self.due, self.done = anyio.Event(), anyio.Event()

    def tick(self) -> None:
        state, now = self.engine.state, time.time()
        if 0 <= now - self.looked_at < LOOK_SECONDS or not questions.is_old(state, questions.ASK_SECONDS):
            return
        owed_a_resume = state.agents[CLAUDE].pause and pauses.unfinished_work(state, CLAUDE)
        if owed_a_resume or pending_work.work_owed(state, now):
            self.looked_at = now
            self.due.set()

    async def freshen(self) -> None:
        state = self.engine.state
        if questions.is_old(state, state.settings.budget.fresh_ttl_seconds):
            self.requested = True
            self.due.set()
            await self.done.wait()

    async def run(self) -> None:
        while True:
            await self.due.wait()
            await self.ask()
            self.done.set()
            self.due, self.done, self.requested = anyio.Event(), anyio.Event(), False

    async def ask(self) -> None:
        state = self.engine.state
        side = state.ledger.sides[CLAUDE]
        environ = questions.claude_environment(state, await to_thread.run_sync(self.environment.variables))
        # With no sign of a subscription, a process every five minutes would be for nothing.
        subscribes = side.own.latest or side.pause or await to_thread.run_sync(account.payer, environ) == "subscription"
        if not (subscribes or self.requested) or self.environment.missing():
            return
        if reading := await questions.claude_usage(self.engine.pair, state, environ):
            self.engine.tell(commands.TakeReading(CLAUDE, reading))
