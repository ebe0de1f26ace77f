"""Feeds quota readings into the log from every source, and shares this pair's own with the others."""

import math
import os
import time
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from anyio import to_thread

from bridge.agents.claude.account import LentEnvironment
from bridge.agents.codex.member import MemberCodex
from bridge.agents.quota.account import Account
from bridge.agents.quota.pending import pending_record
from bridge.agents.quota.probe import read_probe
from bridge.agents.quota.questions import claude_environment
from bridge.core import commands, pauses
from bridge.core.budget import queries
from bridge.core.pair import AGENTS, CLAUDE
from bridge.daemon.usage import UsageReader
from bridge.runtime.engine import Engine
from protocol import quota
from protocol.events.base import Record
from protocol.events.budget import Configured, QuotaRead
from protocol.events.process import Attached
from protocol.events.resumes import PauseBegan
from protocol.events.turns import TurnEnded

# `get_budget` waits this long for fresh figures, and then makes do.
REFRESH_SECONDS = 3


def share(account: Account, reading: quota.Reading, at: float) -> None:
    """The status line shares its own readings, and a probe is each pair's to ask."""
    if reading != account.latest():
        account.publish(reading, at)


class QuotaFeed:
    def __init__(self, engine: Engine, codex: MemberCodex, environment: LentEnvironment) -> None:
        self.engine, self.codex = engine, codex
        self.usage = UsageReader(engine, environment)
        self.accounts: dict[str, Account] = {}
        self.stamps: dict[str, object] = {}
        self.polled_at = 0.0
        self.next_poll_at = 0.0
        self.polling = False
        self.poll_due, self.poll_done = anyio.Event(), anyio.Event()
        # Writing to an account may wait for another process's lock, so it is done in a thread, one at a time.
        self.chores, self.due_chores = anyio.create_memory_object_stream[Callable[[], Awaitable[None]]](math.inf)
        self.choose_accounts()
        engine.on_commit.append(self.act_on)
        engine.on_loss.append(self.stamps.clear)

    def choose_accounts(self) -> None:
        """Claude's account is that of the session that attached last, whoever started the daemon."""
        environ = claude_environment(self.engine.state, os.environ)
        self.accounts = {agent: Account(self.engine.pair.base, agent, environ) for agent in AGENTS}

    def refresh(self) -> None:
        """Copy what the status line and other pairs have shared into our own log."""
        for agent, account in self.accounts.items():
            if (stamp := account.stamp()) != self.stamps.get(agent):
                self.stamps[agent] = stamp
                if reading := account.latest():
                    self.engine.tell(commands.TakeReading(agent, reading))

    def act_on(self, records: list[Record]) -> None:
        advise = False
        for record in records:
            match event := record.event:
                case QuotaRead():
                    advise = True
                    if account := self.accounts.get(event.agent):
                        self.chores.send_nowait(partial(to_thread.run_sync, share, account, event.reading, record.at))
                    self.schedule()
                case TurnEnded():
                    advise |= queries.window_key(self.engine.state.ledger, record.at) is not None
                case Attached() | Configured():
                    self.choose_accounts()
                    self.stamps.clear()
                    self.poll_due.set()
                case PauseBegan():
                    self.chores.send_nowait(self.look_for_guard_records)
                    self.schedule()
        if advise:
            self.advise()

    def advise(self) -> None:
        if pauses.needs_cooldown(self.engine.state, time.time()):
            self.chores.send_nowait(self.advise_after_cooldown)
        else:
            self.engine.tell(commands.Advise(cooldown_free=False))

    async def advise_after_cooldown(self) -> None:
        """The cooldown is won first, since pairs that share a reading come to the same advice at the same time."""
        seconds = self.engine.state.settings.budget.advice_cooldown_seconds
        won = await to_thread.run_sync(self.accounts[CLAUDE].cooldown.take, time.time(), seconds)
        self.engine.tell(commands.Advise(won))

    async def look_for_guard_records(self) -> None:
        pair = self.engine.pair
        for name in AGENTS:
            pause = self.engine.state.agents[name].pause
            record = await to_thread.run_sync(pending_record, name, pair.cwd, os.environ) if pause else None
            # A record of an earlier window is of work that has long since gone on.
            if not (pause and record) or 0 < record.reset_epoch < pause.since:
                continue
            if await to_thread.run_sync(self.accounts[name].claim, record.identity, pair.id):
                self.engine.tell(commands.FindGuardRecord(name, f"guard:{record.identity}"))

    def schedule(self) -> None:
        now = time.time()
        self.next_poll_at = min(self.next_poll_at, now + queries.poll_delay(self.engine.state.ledger, now))

    def tick(self) -> None:
        """By the wall clock, so that a poll that fell due while the laptop slept runs on waking."""
        self.refresh()
        self.usage.tick()
        if not self.polled_at <= time.time() < self.next_poll_at:
            self.poll_due.set()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.keep_polling)
            tasks.start_soon(self.usage.run)
            async for chore in self.due_chores:
                await chore()

    async def keep_polling(self) -> None:
        while True:
            await self.poll_due.wait()
            self.poll_due, self.polled_at, self.next_poll_at = anyio.Event(), time.time(), float("inf")
            self.polling = True
            if self.engine.state.settings.budget.enabled:
                await self.look_for_guard_records()
                await self.poll()
                self.advise()
            self.schedule()
            self.poll_done.set()
            self.poll_done, self.polling = anyio.Event(), False

    async def poll(self) -> None:
        """The probe's two readings are taken in together, so that a pause is judged on both."""
        found: list[object] = []

        async def probe(agent: str) -> None:
            probed = await read_probe(agent, os.environ)
            if probed.reading:
                found.append(commands.TakeReading(agent, probed.reading))
            elif probed.problem:
                found.append(commands.LoseProbe(agent, probed.problem))

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.codex.read_rate_limits)
            for agent in AGENTS:
                tasks.start_soon(probe, agent)
        for command in found:
            self.engine.tell(command)

    async def freshen(self) -> None:
        """For somebody who asks."""
        if time.time() - self.polled_at >= self.engine.state.settings.budget.fresh_ttl_seconds:
            self.poll_due.set()
        with anyio.move_on_after(REFRESH_SECONDS):
            await self.usage.freshen()
            if self.poll_due.is_set() or self.polling:
                await self.poll_done.wait()
