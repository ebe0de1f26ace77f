"""The daemon's one loop: take commands, decide, commit in one transaction, and only then answer and act."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from typing import Any

from bridge import replay
from bridge.core.decide import decide, react
from bridge.core.state import State
from protocol.errors import Refused
from protocol.events.base import Event, Record
from store import schema
from store.pairs import Pair
from store.writer import SNAPSHOT_SPACING, LogWriter

# A query replays at most this many events once the daemon has had a quiet moment.
SNAPSHOT_EVENTS = 200
# How soon to try again after the log could not be written.
RECOVERY_SECONDS = 1

logger = logging.getLogger(__name__)


class Engine:
    """Commands are decided at once, and all that arrive within one pass of the event loop share a commit.

    So `state` may be ahead of the disk. Nothing may leave the daemon on the strength of it: effects
    belong in `on_commit`, or after `await committed()`.
    """

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.log = LogWriter(pair.log)
        self.loop = asyncio.get_running_loop()
        self.on_commit: list[Callable[[list[Record]], None]] = []
        self.on_loss: list[Callable[[], None]] = []  # What was observed since the last commit is forgotten.
        self.trouble: Refused | None = None
        self.batch: list[Record] = []
        self.waiters: list[asyncio.Future[None]] = []
        self.commit_due = False
        self.timer: asyncio.TimerHandle | None = None
        self.wake_at: float | None = None
        self.now = time.time()
        self.state = replay.nearest_snapshot(self.log)
        self.snapshot_seq = self.state.seq
        replay.catch_up(self.state, self.log)

    def tell(self, command: object) -> None:
        """Decide on an observation. If it is lost, `on_loss` says so."""
        try:
            self.decide(command)
        except Refused as refusal:
            if refusal is not self.trouble:
                logger.warning("%s was refused: %s", type(command).__name__, refusal)

    async def ask(self, command: object) -> Any:
        """Decide, and answer once that is on disk."""
        try:
            return self.decide(command)
        finally:
            await self.committed()

    def decide(self, command: object) -> Any:
        self.now = time.time()
        self.commit_soon()
        try:
            key = getattr(command, "key", "")
            first = self.log.find(key) if key else None
            return decide(self.state, command, self.now, self.append, first and first.event)
        except Refused:
            raise
        except Exception as error:
            raise self.abandon(error) from None

    def append(self, event: Event) -> None:
        self.log.append(self.state.seq, self.now, event)
        self.batch.append(Record(self.state.seq, self.now, event))

    async def committed(self) -> None:
        self.commit_soon()
        self.waiters.append(waiter := self.loop.create_future())
        await waiter

    def commit_soon(self) -> None:
        if not self.commit_due:
            self.commit_due = True
            self.loop.call_soon(self.commit)

    def commit(self) -> None:
        self.commit_due, self.now = False, time.time()
        try:
            wake_at = react(self.state, self.now, self.append)
            self.log.commit()
        except Exception as error:
            self.abandon(error)
            return
        batch, self.batch = self.batch, []
        if batch:
            self.trouble = None
            for listener in self.on_commit:
                listener(batch)
        self.release(None)
        self.wake(wake_at)
        self.snapshot(SNAPSHOT_SPACING)

    def abandon(self, error: Exception) -> Refused:
        """Forget all that is not on disk, and fail everyone who waited for it."""
        if isinstance(error, sqlite3.Error):
            refusal = schema.explain(error, self.log.path)
        else:
            refusal = Refused("internal_error", f"The daemon failed ({error!r}), and recorded nothing: see `abg logs`.")
        if self.trouble is None:
            logger.error("%s", refusal, exc_info=error)
        self.trouble, self.batch = refusal, []
        self.release(refusal)
        try:
            self.log.rollback()
            self.state = replay.replay(self.log)
        except (sqlite3.Error, Refused):
            logger.exception("The log cannot be read back")
            raise SystemExit(1) from None  # With no state to trust, the next daemon must start afresh.
        for listener in self.on_loss:
            listener()
        self.wake(time.time() + RECOVERY_SECONDS)
        return refusal

    def release(self, refusal: Refused | None) -> None:
        waiters, self.waiters = self.waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_exception(refusal) if refusal else waiter.set_result(None)

    def wake(self, at: float | None) -> None:
        if at == self.wake_at and self.timer and self.timer.when() > self.loop.time():
            return
        if self.timer:
            self.timer.cancel()
        self.wake_at = at
        self.timer = None if at is None else self.loop.call_later(max(at - time.time(), 0.001), self.commit_soon)

    def tick(self) -> None:
        """The loop's clock stands still while a laptop sleeps, so the wall clock is checked too."""
        if self.wake_at is not None and not self.now <= time.time() < self.wake_at:
            self.commit_soon()
        self.snapshot(SNAPSHOT_EVENTS)

    def snapshot(self, after_events: int) -> None:
        state: State = self.state
        if self.batch or state.seq - self.snapshot_seq < after_events:
            return
        self.snapshot_seq = state.seq
        try:
            self.log.save_snapshot(state.seq, state.at, replay.code_mark(), replay.encode_snapshot(state))
        except sqlite3.Error as error:
            logger.warning("No snapshot was saved: %s", error)

    def close(self) -> None:
        self.snapshot(SNAPSHOT_EVENTS)
        self.log.db.close()
