"""Codex's live frames, on their way to the core."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from bridge.agents.codex import observe
from bridge.agents.codex.permissions import Approvals
from bridge.agents.codex.rpc import RpcError, decode
from bridge.agents.codex.threads import Threads
from bridge.agents.codex.worker import Job, Worker
from bridge.core import commands
from bridge.core.state import CODEX, Agent
from protocol import codex, control, quota

# A status change tells of a turn that began at most this long ago.
NOTICE_SECONDS = 2

logger = logging.getLogger(__name__)


class Intake:
    """Where frames leave a gap, it has the history read: at once by `reconcile`, or in a moment by `look_soon`."""

    def __init__(
        self, threads: Threads, approvals: Approvals, worker: Worker, reconcile: Job, look_soon: Callable[[], None]
    ) -> None:
        self.engine, self.threads, self.approvals, self.worker = threads.engine, threads, approvals, worker
        self.reconcile, self.look_soon = reconcile, look_soon
        self.heard_at = time.monotonic()
        self.reconcilings = 0  # How many have begun. A frame from before one need not wait for another.
        self.rate_limits: dict[str, Any] = {}

    @property
    def agent(self) -> Agent:
        return self.engine.state.agents[CODEX]

    def receive(self, frame: codex.Frame) -> None:
        if str(frame.method).startswith(("item/", "turn/")):
            self.heard_at = time.monotonic()
        if frame.id is None and frame.method not in codex.NOTIFICATIONS:
            return
        self.take(frame, self.reconcilings)

    def take(self, frame: codex.Frame, reconcilings: int) -> None:
        if self.worker.held is None:
            self.handle(frame, may_wait=reconcilings == self.reconcilings)
        else:
            self.worker.held.append(partial(self.take, frame, reconcilings))

    def read_history_before(self, frame: codex.Frame) -> None:
        self.worker.held = [partial(self.take, frame, self.reconcilings)]
        self.worker.later(self.reconcile, reads_history=True)

    def handle(self, frame: codex.Frame, may_wait: bool) -> None:
        try:
            if frame.id is not None:
                self.approvals.receive(frame)
                return
            news = decode(frame.params, codex.NOTIFICATIONS[str(frame.method)])
        except RpcError as error:
            logger.warning("%s: %s", frame.method, error)
            self.look_soon()
            return
        if isinstance(news, codex.ItemCompleted | codex.TurnChanged):
            self.take_turn_news(frame, news, may_wait)
        else:
            self.take_news(news, frame)

    def take_turn_news(self, frame: codex.Frame, news: codex.ItemCompleted | codex.TurnChanged, may_wait: bool) -> None:
        thread, turn = news.thread_id, news.turn_id if isinstance(news, codex.ItemCompleted) else news.turn.id
        if (cursor := self.threads.cursor(thread)) is None:
            return  # A sub-agent's frames arrive unasked.
        running = self.agent.turns.get(thread)
        if running is None or running.id != turn:
            begin = commands.Begin(CODEX, thread, turn, cursor)
            if not self.engine.log.find(begin.key):
                if turn == cursor.after_turn:
                    return  # It ended before the thread was bound.
                # We missed the end of the turn before, or all of it.
                if may_wait and (running or thread in self.threads.busy_unseen):
                    self.read_history_before(frame)
                    return
                self.engine.tell(begin)
        speaks = isinstance(news, codex.ItemCompleted) and news.item.type == "agentMessage"
        unconfirmed = any(message.thread == thread for message in self.agent.unread.values())
        if may_wait and unconfirmed and (speaks or frame.method == "turn/completed"):
            self.read_history_before(frame)  # We may have missed the receipt of what it answers.
        elif isinstance(news, codex.ItemCompleted):
            if command := observe.item_command(self.engine.state, thread, turn, news.item):
                self.threads.tell(thread, command)
        elif frame.method == "turn/completed":
            self.threads.finish(thread, news.turn, reset_at=observe.limit_reset(self.rate_limits))
            self.rate_limits = {}

    def take_news(self, news: codex.Wire, frame: codex.Frame) -> None:
        match news:
            case codex.ThreadResult(thread=thread) if thread.is_the_persons:
                self.worker.later(partial(self.threads.follow, thread.id, 0, is_new=True), reads_history=True)
            case codex.StatusChanged():
                # The frame's own time, since it may have waited long for a frozen or sleeping daemon.
                emitted = frame.emitted_at_ms
                at = emitted / 1000 if isinstance(emitted, int | float) else time.time()
                self.take_status(news.thread_id, news.status.type, at)
            case codex.TokenUsageUpdated(thread_id=thread_id, token_usage=usage):
                known = self.threads.subscribed.get(thread_id) or self.threads.subscribed.get(self.agent.thread)
                model, totals = (known and known.model) or "", usage.total.triple
                response = f"{thread_id}:{totals[0]}:{totals[2]}"
                self.engine.tell(
                    commands.Spend(CODEX, thread_id, news.turn_id, response, model, usage.last.triple, totals)
                )
            case codex.SettingsUpdated(thread_id=thread_id, thread_settings=settings):
                if known := self.threads.subscribed.get(thread_id):
                    known.model = settings.model or known.model
                    known.approval_policy = settings.approval_policy or known.approval_policy
                    known.sandbox = settings.sandbox_policy or known.sandbox
            case codex.RateLimitsUpdated(rate_limits=limits):
                self.rate_limits = limits
                if reading := quota.from_codex(limits, time.time()):
                    self.engine.tell(control.Quota(CODEX, reading))
            case codex.RequestResolved():
                self.approvals.resolve(news.request_id)

    def take_status(self, thread: str, status: str, at: float) -> None:
        if status == "notLoaded":
            self.threads.subscribed.pop(thread, None)
        if status != "active":
            if thread in self.agent.turns:
                self.look_soon()  # In case `turn/completed` is lost.
        elif thread not in self.agent.threads:
            self.worker.later(partial(self.threads.follow, thread, at - NOTICE_SECONDS), reads_history=True)
        elif thread not in self.threads.subscribed:
            self.worker.later(self.reconcile, reads_history=True)
