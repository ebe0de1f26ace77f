"""The daemon's one loop: take commands, decide, commit in one transaction, and only then answer and act."""

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, NoReturn

from bridge.core.commands import RecoverLog
from bridge.core.decide import decide, react
from bridge.core.state import State
from bridge.core.tasks.state import Task
from bridge.runtime import past, replay
from bridge.runtime.opening import open_log
from bridge.runtime.orphans import end_orphans
from protocol.errors import Refused
from protocol.events.base import Event, Record
from protocol.events.tasks import TaskEnded
from store import schema, trouble
from store.async_reader import AsyncLog, reading
from store.pairs import Pair
from store.writer import SNAPSHOT_SPACING, LogWriter

# How soon to try again after the log could not be written.
RECOVERY_SECONDS = 1

logger = logging.getLogger(__name__)


class Engine:
    """Commands are decided at once, and all that arrive within one pass of the event loop share a commit.

    So `state` may be ahead of the disk. Nothing may leave the daemon on the strength of it: effects
    belong in `on_commit`, or after `await committed()`.

    After a failed write nothing is decided until a later one succeeds. Otherwise the small event that
    ends a turn could be stored where the turn's long answer was not, and nobody would look for it again.
    """

    # A query replays at most this many events once the daemon has had a quiet moment.
    snapshot_events = 200

    def __init__(
        self,
        pair: Pair,
        clock: Callable[[], float] = time.time,
        opener: Callable[[str], tuple[LogWriter, State, int]] = open_log,
        reader: past.Reader = reading,
        screen: Callable[[Any], Any] = lambda command: command,
    ) -> None:
        """`screen` takes the secrets out of each command."""
        self.pair, self.clock, self.reader, self.screen = pair, clock, reader, screen
        self.log, self.state, self.snapshot_seq = opener(pair.log)
        self.loop = asyncio.get_running_loop()
        self.on_commit: list[Callable[[list[Record]], None]] = []
        self.on_loss: list[Callable[[], None]] = []  # What was observed since the last commit is forgotten.
        self.trouble: Refused | None = None
        self.trouble_since = 0.0
        self.batch: list[Record] = []
        self.last_batch: list[Record] = []  # On disk. Most mail is sent from here, without being read back.
        self.waiters: list[asyncio.Future[None]] = []
        self.commit_due = False
        self.timer: asyncio.TimerHandle | None = None
        self.wake_at: float | None = None
        self.now = self.clock()

    def tell(self, command: object) -> Any:
        """Decide on an observation. If it is lost, `on_loss` says so."""
        if self.trouble:
            self.announce_loss()
            return None
        try:
            return self.decide(command)
        except Refused as refusal:
            if refusal is not self.trouble:
                logger.warning("%s was refused: %s", type(command).__name__, refusal)
            return None

    async def ask(self, command: object) -> Any:
        """Decide, and answer once that is on disk."""
        if self.trouble:
            await self.next_commit()  # There may be room again by now.
        try:
            return self.decide(command)
        finally:
            await self.committed()

    def decide(self, command: object) -> Any:
        if self.trouble:
            raise self.trouble.with_traceback(None)
        self.now = self.clock()
        self.commit_soon()
        try:
            command = self.screen(command)
            key = getattr(command, "key", "")
            first = self.log.find(key) if key else None
            return decide(self.state, command, self.now, self.append, first and first.event)
        except schema.Damaged as damage:
            self.quit(damage)
        except Refused:
            raise
        except Exception as error:
            raise self.abandon(error) from None

    @property
    def seq_on_disk(self) -> int:
        return self.state.seq - len(self.batch)

    def reading(self) -> AbstractAsyncContextManager[AsyncLog]:
        """For a read whose size has no bound."""
        return self.reader(self.pair.log)

    async def ended_task(self, task_id: str) -> tuple[Task, TaskEnded]:
        return await past.ended_task(self.pair, task_id, self.reader)

    def append(self, event: Event) -> None:
        self.log.append(self.state.seq, self.now, event)
        self.batch.append(Record(self.state.seq, self.now, event))

    def events(self, seqs: list[int]) -> list[Any]:
        """The events at these places, in the log's order."""
        last = self.last_batch
        if last and all(last[0].seq <= seq <= last[-1].seq for seq in seqs):
            return [last[seq - last[0].seq].event for seq in sorted(seqs)]
        return self.log.events(seqs)

    async def committed(self) -> None:
        if self.trouble:
            raise self.trouble.with_traceback(None)
        self.commit_soon()
        await self.next_commit()

    async def next_commit(self) -> None:
        self.waiters.append(waiter := self.loop.create_future())
        await waiter

    def commit_soon(self) -> None:
        if not self.commit_due:
            self.commit_due = True
            self.loop.call_soon(self.commit_if_well)

    def commit_if_well(self) -> None:
        self.commit_due = False
        if not self.trouble:
            self.commit()

    def commit(self) -> None:
        self.now = self.clock()
        try:
            if self.trouble:
                decide(self.state, RecoverLog(self.trouble_since, str(self.trouble)), self.now, self.append)
            wake_at = react(self.state, self.now, self.append)
            self.log.commit()
        except Exception as error:
            self.abandon(error)
            return
        if self.trouble:
            logger.info("The log is written again")
            self.trouble = None
            trouble.record(self.log.path, None)
        batch, self.batch = self.batch, []
        self.last_batch = batch or self.last_batch
        waiters, self.waiters = self.waiters, []
        self.wake(wake_at)
        try:
            # Sends go before answers, since it is the recipient that the pair waits for.
            for listener in self.on_commit if batch else ():
                listener(batch)
        finally:
            release(waiters, None)
        self.snapshot(SNAPSHOT_SPACING)

    def abandon(self, error: Exception) -> Refused:
        """Forget all that is not on disk, and fail everyone who waited for it."""
        self.leave_if_removed()
        if isinstance(error, sqlite3.Error):
            refusal = schema.explain(error, self.log.path)
        else:
            refusal = Refused("internal_error", f"The daemon failed ({error!r}), and recorded nothing: see `abg logs`.")
        if isinstance(refusal, schema.Damaged):
            self.quit(refusal)
        if self.trouble is None:
            logger.error("%s", refusal, exc_info=error)
            self.trouble_since = self.now
            trouble.record(self.log.path, trouble.Trouble(refusal.code, str(refusal), self.now))
        self.trouble, self.batch = refusal, []
        waiters, self.waiters = self.waiters, []
        release(waiters, refusal)
        try:
            self.log.rollback()
            self.state = replay.replay(self.log)
        except sqlite3.Error as failure:
            self.quit(schema.explain(failure, self.log.path))
        except Refused as failure:
            self.quit(failure)
        self.announce_loss()
        self.wake(None)
        self.timer = self.loop.call_later(RECOVERY_SECONDS, self.commit)
        return refusal

    def announce_loss(self) -> None:
        for listener in self.on_loss:
            listener()

    def quit(self, refusal: Refused) -> NoReturn:
        """End as in a crash, since closing the log would write to it. The next daemon checks all of it."""
        logger.error("%s", refusal)
        trouble.record(self.log.path, trouble.Trouble(refusal.code, str(refusal), self.clock()))
        os._exit(1)

    def leave_if_removed(self) -> None:
        """Nothing is answered, so callers ask the next daemon. Nothing is tidied, since the paths may be its by now."""
        if self.log.is_removed():
            logger.error("%s", schema.Removed(self.log.path))
            try:
                end_orphans(self.pair.dir, self.state)
            finally:
                os._exit(1)

    def wake(self, at: float | None) -> None:
        if at == self.wake_at and self.timer and self.timer.when() > self.loop.time():
            return
        if self.timer:
            self.timer.cancel()
        self.wake_at = at
        self.timer = None if at is None else self.loop.call_later(max(at - self.clock(), 0.001), self.commit_soon)

    def tick(self) -> None:
        """The loop's clock stands still while a laptop sleeps, so the wall clock is checked too."""
        self.leave_if_removed()
        self.last_batch = []
        if self.log.cache_damaged:
            self.quit(schema.Damaged(self.log.path, "SQLite cannot read an index or a snapshot"))
        if self.wake_at is not None and not self.now <= self.clock() < self.wake_at:
            self.commit_soon()
        self.snapshot(self.snapshot_events)

    def snapshot(self, after_events: int) -> None:
        state = self.state
        if self.batch or state.seq - self.snapshot_seq < after_events:
            return
        self.snapshot_seq = state.seq
        try:
            self.log.save_snapshot(state.seq, state.at, replay.code_mark(), replay.encode_snapshot(state))
        except sqlite3.Error as error:
            logger.warning("No snapshot was saved: %s", error)
            self.log.cache_damaged |= schema.is_damage(error)

    def close(self) -> None:
        self.snapshot(self.snapshot_events)
        self.log.db.close()


def release(waiters: list[asyncio.Future[None]], refusal: Refused | None) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_exception(refusal) if refusal else waiter.set_result(None)
