"""Codex's live frames, on their way to the core."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from bridge.agents.codex import observe
from bridge.agents.codex.reconciler import Reconciler
from bridge.agents.codex.rpc import RpcError, decode
from bridge.agents.codex.tool_server import ToolServer
from bridge.agents.codex.worker import elapsed_seconds
from bridge.core import commands
from bridge.core.state import Agent
from protocol import codex

# A status change tells of a turn that began at most this long ago.
NOTICE_SECONDS = 2

logger = logging.getLogger(__name__)


class Intake:
    def __init__(
        self, reconciler: Reconciler, tools: ToolServer, notice_thread: Callable[[str, float, bool], None]
    ) -> None:
        self.reconciler, self.tools, self.notice_thread = reconciler, tools, notice_thread
        self.threads, self.worker, self.approvals = reconciler.threads, reconciler.worker, reconciler.approvals
        self.port, self.heard_at = self.threads.port, elapsed_seconds()
        self.retrying_since = 0.0
        self.clock = asyncio.get_running_loop().time  # Finding the loop for each frame would cost a system call.

    @property
    def agent(self) -> Agent:
        return self.port.agent

    def receive(self, frame: codex.Frame) -> None:
        if str(frame.method).startswith(("item/", "turn/")):
            self.heard_at = self.clock()
        if frame.id is None and frame.method not in codex.NOTIFICATIONS:
            return
        if self.worker.held is None:
            self.handle(frame, may_wait=True)
        else:
            self.take(frame, self.reconciler.count)

    def take(self, frame: codex.Frame, reconcilings: int) -> None:
        self.worker.in_order(lambda: self.handle(frame, may_wait=reconcilings == self.reconciler.count))

    def read_history_before(self, frame: codex.Frame) -> None:
        self.worker.held = [partial(self.take, frame, self.reconciler.count)]
        self.reconciler.look()

    def handle(self, frame: codex.Frame, may_wait: bool) -> None:
        try:
            if frame.id is not None:
                self.approvals.receive(frame)
                return
            news = decode(frame.params, codex.NOTIFICATIONS[str(frame.method)])
        except RpcError as error:
            logger.warning("%s: %s", frame.method, error)
            self.reconciler.look_soon()
            return
        if isinstance(news, codex.ItemCompleted | codex.TurnChanged):
            self.take_turn_news(frame, news, may_wait)
        else:
            self.take_news(news, frame)

    def take_turn_news(self, frame: codex.Frame, news: codex.ItemCompleted | codex.TurnChanged, may_wait: bool) -> None:
        thread, turn = news.thread_id, news.turn_id if isinstance(news, codex.ItemCompleted) else news.turn.id
        ends = frame.method == "turn/completed"
        if ends:
            self.threads.end_sub_agent(thread)
        elif frame.method == "turn/started" and self.threads.cursor(thread) is None:
            self.threads.sub_agents.add(thread)
        if not self.enter_turn(frame, thread, turn, may_wait):
            return
        speaks = isinstance(news, codex.ItemCompleted) and news.item.type in codex.SPEECH_ITEMS
        if (
            may_wait
            and (speaks or ends)
            and any(message.thread == thread for message in self.agent.mail.unread.values())
        ):
            self.read_history_before(frame)  # We may have missed the receipt of what it answers.
        elif isinstance(news, codex.ItemCompleted):
            self.take_item(thread, turn, news.item)
        elif ends:
            self.threads.finish(thread, news.turn, live=True)

    def enter_turn(self, frame: codex.Frame, thread: str, turn: str, may_wait: bool) -> bool:
        """See that the log knows of this turn. Return whether its frame is to be taken in now."""
        if (cursor := self.threads.cursor(thread)) is None:
            return False  # A sub-agent's frames arrive unasked.
        running = self.agent.conversation.turns.get(thread)
        if running and running.id == turn:
            return True
        begin = commands.Begin(self.port.name, thread, turn, cursor)
        if self.port.has_seen(begin.key):
            return True
        if turn == cursor.after_turn:
            return False  # It ended before the thread was bound.
        if may_wait and (running or thread in self.threads.busy_unseen):
            self.read_history_before(frame)  # We missed the end of the turn before, or all of it.
            return False
        self.port.tell(begin)
        return True

    def take_item(self, thread: str, turn: str, item: codex.Item) -> None:
        self.threads.watch_tools(thread, item)
        if command := observe.item_command(self.agent, self.port.salt, thread, turn, item):
            self.threads.tell(thread, command)
        elif item.found_no_bridge:
            self.worker.later(partial(self.tools.mend_after_call, thread))

    def take_news(self, news: codex.Wire, frame: codex.Frame) -> None:
        match news:
            case codex.ThreadResult(thread=thread) if thread.is_the_persons:
                self.notice_thread(thread.id, 0, True)
            case codex.StatusChanged():
                # The frame's own time, since it may have waited long for a frozen or sleeping daemon.
                emitted = frame.emitted_at_ms
                at = emitted / 1000 if isinstance(emitted, int | float) else self.port.now()
                self.take_status(news.thread_id, news.status.type, at)
            case codex.TokenUsageUpdated():
                self.threads.spend(news.thread_id, news.turn_id, news.token_usage)
            case codex.SettingsUpdated():
                self.take_settings(news.thread_id, news.thread_settings)
            case codex.RateLimitsUpdated(rate_limits=limits):
                self.threads.limits.take(limits)
            case codex.ToolServerChanged(name=codex.BRIDGE_SERVER, status="failed", thread_id=str(thread_id)):
                self.threads.without_tools.add(thread_id)
            case codex.RequestResolved():
                self.approvals.resolve(news.request_id)
            case codex.ErrorMet(will_retry=True):
                self.take_retry(news)

    def take_retry(self, news: codex.ErrorMet) -> None:
        if self.retrying_since < self.heard_at:
            self.retrying_since = elapsed_seconds()
        error, seconds = news.error.additional_details or news.error.message, elapsed_seconds() - self.retrying_since
        self.port.tell(commands.Retry(self.port.name, news.thread_id, news.turn_id, error, seconds))

    def take_settings(self, thread: str, settings: codex.ThreadSettings) -> None:
        if known := self.threads.subscribed.get(thread):
            known.model = settings.model or known.model
            known.approval_policy = settings.approval_policy or known.approval_policy
            known.sandbox = settings.sandbox_policy or known.sandbox
            known.active_permission_profile = settings.active_permission_profile
            known.collaboration_mode = settings.collaboration_mode
            self.threads.review_mode()

    def take_status(self, thread: str, status: str, at: float) -> None:
        if status == "notLoaded":
            self.threads.subscribed.pop(thread, None)
        if status != "active":
            self.threads.end_sub_agent(thread)
            if thread in self.agent.conversation.turns:
                self.reconciler.look_soon()  # In case `turn/completed` is lost.
        elif thread not in self.agent.conversation.threads:
            self.notice_thread(thread, at - NOTICE_SECONDS, False)
        elif thread not in self.threads.subscribed:
            self.reconciler.look()
