"""One connection to the app-server: live frames in, sends out, and a worker that does one thing at a time."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio

from bridge import letters
from bridge.codex import observe
from bridge.codex.permissions import Approvals, set_unattended
from bridge.codex.rpc import Rpc, RpcError, decode
from bridge.codex.threads import DOUBT_SECONDS, Threads
from bridge.core import commands
from bridge.core.state import CODEX, Agent
from bridge.daemon.engine import Engine
from protocol import __version__, codex, control, quota
from protocol.errors import Refused
from protocol.events.attention import AttentionCleared
from protocol.events.mail import MessagesSent
from protocol.events.process import Attached
from protocol.events.turns import InterruptRequested, ThreadBound, TurnEnded

# When a turn has been silent this long, we ask the server whether it still runs.
SILENCE_SECONDS = 10
# A status change tells of a turn that began at most this long ago.
NOTICE_SECONDS = 2
INVALID_PARAMS = -32602

Job = Callable[[], Awaitable[Any]]

logger = logging.getLogger(__name__)


class Session:
    def __init__(self, engine: Engine, rpc: Rpc, unattended: Callable[[], bool | None]) -> None:
        self.engine, self.rpc, self.wants_unattended = engine, rpc, unattended
        self.threads, self.approvals = Threads(engine, rpc), Approvals(engine, rpc)
        self.jobs: asyncio.Queue[tuple[Job, bool, asyncio.Future[Any] | None]] = asyncio.Queue()
        # Live frames wait here while history is read, so that the log keeps Codex's order.
        self.backlog: list[codex.Frame] | None = []
        self.look: asyncio.TimerHandle | None = None
        self.heard_at = self.asked_at = time.monotonic()
        self.rate_limits: dict[str, Any] = {}
        self.user_agent = ""
        self.ready = anyio.Event()

    @property
    def agent(self) -> Agent:
        return self.engine.state.agents[CODEX]

    async def run(self) -> None:
        """Ends only with an error: the link's, or the log's."""
        self.later(self.open, reads_history=True)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.rpc.read, self.receive)
                await self.work()
        finally:
            self.rpc.close()
            if self.look:
                self.look.cancel()
            while not self.jobs.empty():
                fail(self.jobs.get_nowait()[2], gone())

    async def open(self) -> None:
        client = {"name": "agentbridge", "title": "AgentBridge", "version": __version__}
        params = {"clientInfo": client, "capabilities": {"experimentalApi": True}}
        self.user_agent = str((await self.rpc.call("initialize", params, dict[str, Any])).get("userAgent"))
        await self.rpc.send({"method": "initialized"})
        await self.reconcile()
        await self.threads.discover()
        await self.apply_unattended()
        await self.engine.ask(commands.Note(Attached(CODEX, "turns")))
        self.ready.set()
        self.look_soon()  # By then the server has repeated the requests that are still open.

    def later(self, job: Job, reads_history: bool = False) -> None:
        self.jobs.put_nowait((job, reads_history, None))

    async def now(self, job: Job) -> Any:
        """Run a job in its turn, and return its result."""
        result = asyncio.get_running_loop().create_future()
        self.jobs.put_nowait((job, True, result))
        return await result

    async def work(self) -> None:
        while True:
            job, reads_history, result = await self.jobs.get()
            if reads_history and self.backlog is None:
                self.backlog = []
            try:
                value = await job()
                if result and not result.done():
                    result.set_result(value)
            except (RpcError, Refused) as error:
                if not self.ready.is_set():
                    raise
                logger.warning("Codex: %s", error)
                fail(
                    result,
                    error if isinstance(error, Refused) else Refused("codex_error", f"Codex refused: {error}."),
                )
            finally:
                fail(result, gone())
            if reads_history:
                backlog, self.backlog = self.backlog or [], None
                for frame in backlog:
                    self.handle(frame, may_wait=False)
                if self.threads.doubted:
                    self.look_soon()

    def look_soon(self) -> None:
        """Reconcile in a moment, unless live frames have cleared everything up by then."""
        if self.look is None:
            self.look = asyncio.get_running_loop().call_later(DOUBT_SECONDS, self.look_now)

    def look_now(self) -> None:
        self.look = None
        self.approvals.clear_settled()
        if self.agent.unread or self.agent.turns:
            self.later(self.reconcile, reads_history=True)

    async def reconcile(self) -> None:
        self.asked_at = time.monotonic()
        for thread in list(self.agent.threads):
            await self.threads.reconcile(thread)
        for thread, turn in list(self.agent.turns.items()):
            if turn.interrupting:
                await self.interrupt(thread, turn.id)

    async def apply_unattended(self) -> None:
        if (wanted := self.wants_unattended()) is not None:
            await set_unattended(self.threads, wanted)
        await self.threads.release_left_threads()

    def tick(self) -> None:
        if not (self.agent.turns or self.agent.unread):
            return
        silence = time.monotonic() - self.heard_at
        if min(silence, time.monotonic() - self.asked_at) > SILENCE_SECONDS and self.jobs.empty():
            self.asked_at = time.monotonic()
            self.later(self.reconcile, reads_history=True)
        if self.agent.turns and not self.approvals.open and silence > self.engine.state.settings.stall_seconds:
            text = f"Codex has been silent for {silence / 60:.0f} minutes in mid-turn. Look at it with `abg codex`."
            self.engine.tell(control.Raise("stalled", text, CODEX))
        elif self.engine.state.attention:
            self.engine.tell(control.Clear("stalled", CODEX))

    # From Codex.

    def receive(self, frame: codex.Frame) -> None:
        if str(frame.method).startswith(("item/", "turn/")):
            self.heard_at = time.monotonic()
        if frame.id is None and frame.method not in codex.NOTIFICATIONS:
            return
        if self.backlog is None:
            self.handle(frame)
        else:
            self.backlog.append(frame)

    def handle(self, frame: codex.Frame, may_wait: bool = True) -> None:
        try:
            if frame.id is not None:
                self.approvals.receive(frame)
                return
            news = decode(frame.params, codex.NOTIFICATIONS[str(frame.method)])
        except RpcError as error:
            logger.warning("%s: %s", frame.method, error)
            self.look_soon()
            return
        if not isinstance(news, codex.ItemCompleted | codex.TurnChanged):
            self.take_news(news)
            return
        thread, turn = news.thread_id, news.turn_id if isinstance(news, codex.ItemCompleted) else news.turn.id
        if (cursor := self.agent.threads.get(thread)) is None:
            return  # A sub-agent's frames arrive unasked.
        running = self.agent.turns.get(thread)
        if running is None or running.id != turn:
            begin = commands.Begin(CODEX, thread, turn)
            if not self.engine.log.find(begin.key):
                if turn == cursor.after_turn:
                    return  # It ended before the thread was bound.
                if running and may_wait:  # We missed the end of the turn before.
                    self.backlog = [frame]
                    self.later(self.reconcile, reads_history=True)
                    return
                self.engine.tell(begin)
        if isinstance(news, codex.ItemCompleted):
            if command := observe.item_command(self.engine.state, thread, turn, news.item):
                self.threads.tell(thread, command)
        elif frame.method == "turn/completed":
            self.threads.finish(thread, news.turn, reset_at=observe.limit_reset(self.rate_limits))
            self.rate_limits = {}

    def take_news(self, news: codex.Wire) -> None:
        match news:
            case codex.ThreadResult(thread=thread) if thread.is_the_persons:
                self.later(partial(self.threads.follow, thread.id, 0, is_new=True), reads_history=True)
            case codex.StatusChanged(thread_id=thread_id, status=status):
                if status.type == "notLoaded":
                    self.threads.subscribed.pop(thread_id, None)
                if status.type != "active":
                    if thread_id in self.agent.turns:
                        self.look_soon()  # In case `turn/completed` is lost.
                elif thread_id not in self.agent.threads:
                    self.later(
                        partial(self.threads.follow, thread_id, time.time() - NOTICE_SECONDS),
                        reads_history=True,
                    )
                elif thread_id not in self.threads.subscribed:
                    self.later(self.reconcile, reads_history=True)
            case codex.TokenUsageUpdated(thread_id=thread_id, token_usage=usage):
                known = self.threads.subscribed.get(thread_id) or self.threads.subscribed.get(self.agent.thread)
                model, totals = (known and known.model) or "", usage.total.triple
                response = f"{thread_id}:{totals[0]}:{totals[2]}"
                self.engine.tell(
                    commands.Spend(CODEX, thread_id, news.turn_id, response, model, usage.last.triple, totals)
                )
            case codex.SettingsUpdated(thread_id=thread_id, thread_settings=settings):
                if known := self.threads.subscribed.get(thread_id):
                    known.model = str(settings.get("model") or known.model or "")
                    known.approval_policy = settings.get("approvalPolicy", known.approval_policy)
                    known.sandbox = settings.get("sandboxPolicy", known.sandbox)
            case codex.RateLimitsUpdated(rate_limits=limits):
                self.rate_limits = limits
                if reading := quota.from_codex(limits, time.time()):
                    self.engine.tell(control.Quota(CODEX, reading))
            case codex.RequestResolved():
                self.approvals.resolve(news.request_id)

    # To Codex.

    def act_on(self, event: object) -> None:
        """Carry out what the log now says."""
        match event:
            case MessagesSent(to="codex"):
                self.later(partial(self.send, event))
            case InterruptRequested(agent="codex"):
                self.later(partial(self.interrupt, event.thread, event.turn))
            case AttentionCleared(agent="codex", how="approved" | "denied"):
                self.later(partial(self.approvals.answer, event.subject, event.how == "approved"))
            case ThreadBound(agent="codex"):
                self.later(self.apply_unattended)
            case TurnEnded(agent="codex") if self.threads.subscribed.keys() - self.agent.threads.keys():
                self.later(self.threads.release_left_threads)

    async def send(self, event: MessagesSent) -> None:
        if (message := self.agent.unread.get(event.ids[0])) is None:
            return
        steer = event.how == "steer"
        text = letters.as_turn(self.engine.pair, self.engine.log, self.engine.log.event(message.seq), steer)
        params: dict[str, Any] = {
            "threadId": event.thread,
            "clientUserMessageId": message.id,
            "input": [{"type": "text", "text": text}],
        }
        options = {"expectedTurnId": event.turn, "model": event.model, "effort": event.effort}
        params |= {name: value for name, value in options.items() if value}
        try:
            await self.rpc.do("turn/steer" if steer else "turn/start", params)
        except RpcError as error:
            self.engine.tell(
                commands.Bounce(CODEX, message.id, str(error), error.code == INVALID_PARAMS, refused=not steer)
            )
            self.threads.subscribed.pop(event.thread, None)
            self.later(self.reconcile, reads_history=True)
        self.look_soon()

    async def interrupt(self, thread: str, turn: str) -> None:
        try:
            await self.rpc.do("turn/interrupt", {"threadId": thread, "turnId": turn})
        except RpcError:
            self.look_soon()  # It has just ended by itself.


def gone() -> Refused:
    return Refused("codex_down", "Codex's app-server is not running: `abg status` says why.")


def fail(result: asyncio.Future[Any] | None, refusal: Refused) -> None:
    if result and not result.done():
        result.set_exception(refusal)
