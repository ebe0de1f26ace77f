"""Reading Claude's quota while it is idle or paused, when it reports none by itself."""

import time
from collections.abc import Callable

import anyio
from anyio import to_thread

from bridge.agents.claude import account
from bridge.agents.quota.account import Account
from bridge.agents.quota.questions import claude_usage
from bridge.core import pauses, pending_work
from bridge.core.pair import CLAUDE
from bridge.runtime.engine import Engine
from bridge.system.environment import config_dir
from protocol import control

# For each account, whichever pair asks: the provider throttles the question.
ASK_SECONDS = 300
# Finding out who pays reads Claude Code's settings, which may be large.
CONSIDER_SECONDS = 60


class UsageReader:
    def __init__(self, engine: Engine, environment: account.LentEnvironment, shared: Callable[[], Account]) -> None:
        self.engine, self.environment, self.shared = engine, environment, shared
        self.considered_at = self.tried_at = 0.0
        self.requested = False  # By the person or an agent, and not only for the sake of the work.
        self.due, self.done = anyio.Event(), anyio.Event()

    def tick(self) -> None:
        state, now = self.engine.state, time.time()
        if 0 <= now - self.considered_at < CONSIDER_SECONDS or not self.may_ask(ASK_SECONDS):
            return
        owed_a_resume = state.agents[CLAUDE].pause and pauses.unfinished_work(state, CLAUDE)
        if owed_a_resume or pending_work.work_owed(state, now):
            self.considered_at = now
            self.due.set()

    async def freshen(self) -> None:
        if self.may_ask(self.engine.state.settings.budget.fresh_ttl_seconds):
            self.requested = True
            self.due.set()
            await self.done.wait()

    def may_ask(self, age_seconds: float) -> bool:
        """If the figures are as old as that."""
        state, now = self.engine.state, time.time()
        latest = state.ledger.sides[CLAUDE].own.latest
        is_fresh = latest is not None and 0 <= now - latest.at < age_seconds
        return state.settings.budget.enabled and not is_fresh and not 0 <= now - self.tried_at < ASK_SECONDS

    async def run(self) -> None:
        while True:
            await self.due.wait()
            await self.ask()
            self.done.set()
            self.due, self.done, self.requested = anyio.Event(), anyio.Event(), False

    async def ask(self) -> None:
        side, environ = self.engine.state.ledger.sides[CLAUDE], await to_thread.run_sync(self.environ)
        # With no sign of a subscription, a process every five minutes would be for nothing.
        subscribes = side.own.latest or side.pause or await to_thread.run_sync(account.payer, environ) == "subscription"
        if not (subscribes or self.requested) or self.environment.missing():
            return
        won = await to_thread.run_sync(self.shared().usage_cooldown.take, time.time(), ASK_SECONDS)
        self.tried_at = time.time()
        if won and (reading := await claude_usage(self.engine.pair, environ, uncached=bool(side.pause or side.pace))):
            self.engine.tell(control.Quota(CLAUDE, reading))

    def environ(self) -> dict[str, str]:
        """Naming the default directory would make Claude Code look for another login."""
        variables = self.environment.variables()
        attached = self.engine.state.agents[CLAUDE].config_dir
        if attached not in ("", config_dir(CLAUDE, variables)):
            variables["CLAUDE_CONFIG_DIR"] = attached
        return variables
