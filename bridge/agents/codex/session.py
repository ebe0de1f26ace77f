"""One connection to the app-server: opening it, carrying out what the log says, and asking when in doubt."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

import anyio

from bridge.agents.codex.intake import Intake
from bridge.agents.codex.permissions import Approvals, set_unattended
from bridge.agents.codex.rpc import Rpc, RpcError
from bridge.agents.codex.threads import DOUBT_SECONDS, Threads
from bridge.agents.codex.worker import Worker
from bridge.core import commands
from bridge.core.state import CODEX, Agent
from bridge.runtime.engine import Engine
from bridge.views import message_text
from protocol import __version__, control
from protocol import codex_requests as requests
from protocol.events.attention import AttentionCleared
from protocol.events.mail import MessagesSent
from protocol.events.process import Attached, ServerStarted
from protocol.events.turns import InterruptRequested, ThreadBound, TurnEnded

# When a turn has been silent this long, we ask the server whether it still runs.
SILENCE_SECONDS = 10
INVALID_PARAMS = -32602
# Codex gives the model a message a moment before history shows it, so a crash can leave it there unseen.
SENT_AGAIN = "[abg: sent again after a crash. If it also stands above, it is one request.]"


class Session:
    def __init__(self, engine: Engine, rpc: Rpc, unattended: Callable[[], bool | None]) -> None:
        self.engine, self.rpc, self.wants_unattended = engine, rpc, unattended
        self.threads, self.approvals, self.worker = Threads(engine, rpc), Approvals(engine, rpc), Worker()
        self.later, self.now = self.worker.later, self.worker.now
        self.intake = Intake(self.threads, self.approvals, self.worker, self.reconcile, self.look_soon)
        self.look: asyncio.TimerHandle | None = None
        self.asked_at = time.monotonic()
        self.user_agent = ""
        self.ready = anyio.Event()

    @property
    def agent(self) -> Agent:
        return self.engine.state.agents[CODEX]

    async def run(self) -> None:
        """Ends only with an error: the link's, or the log's."""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.rpc.read, self.intake.receive)
                await self.worker.run(self.open, after_history=self.look_if_in_doubt)
        finally:
            self.rpc.close()
            if self.look:
                self.look.cancel()

    async def open(self) -> None:
        client = requests.ClientInfo("agentbridge", "AgentBridge", __version__)
        welcome = await self.rpc.call(requests.Initialize(client, requests.Capabilities(experimental_api=True)))
        self.user_agent = welcome.user_agent
        await self.rpc.send({"method": "initialized"})
        last_move_at = self.agent.bound_at  # Reconciling may bind again.
        await self.reconcile()
        await self.threads.discover(last_move_at)
        await self.apply_unattended()
        await self.engine.ask(commands.Note(Attached(CODEX, "turns")))
        self.ready.set()
        self.look_soon()  # By then the server has repeated the requests that are still open.

    def look_if_in_doubt(self) -> None:
        if self.threads.doubted or self.threads.misses_a_turn:
            self.look_soon()

    def look_soon(self) -> None:
        """Reconcile in a moment, unless live frames have cleared everything up by then."""
        if self.look is None:
            self.look = asyncio.get_running_loop().call_later(DOUBT_SECONDS, self.look_now)

    def look_now(self) -> None:
        self.look = None
        self.approvals.clear_settled()
        if self.agent.unread or self.agent.turns or self.threads.misses_a_turn:
            self.later(self.reconcile, reads_history=True)

    async def reconcile(self) -> None:
        self.intake.reconcilings += 1
        self.asked_at = time.monotonic()
        for thread, cursor in list(self.agent.threads.items()):
            await self.threads.reconcile(thread, cursor)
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
        silence = time.monotonic() - self.intake.heard_at
        if min(silence, time.monotonic() - self.asked_at) > SILENCE_SECONDS and self.worker.jobs.empty():
            self.asked_at = time.monotonic()
            self.later(self.reconcile, reads_history=True)
        if self.agent.turns and not self.approvals.open and silence > self.engine.state.settings.stall_seconds:
            text = f"Codex has been silent for {silence / 60:.0f} minutes in mid-turn. Look at it with `abg codex`."
            self.engine.tell(control.Raise("stalled", text, CODEX))
        elif self.engine.state.attention:
            self.engine.tell(control.Clear("stalled", CODEX))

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
        text = message_text.as_turn(self.engine.pair, self.engine.log, self.engine.log.event(message.seq), steer)
        if message.attempts > 1 and next(self.engine.log.select(ServerStarted, after=message.seq), None):
            text = f"{SENT_AGAIN}\n{text}"
        words = [requests.Text(text)]
        try:
            if steer:
                await self.rpc.call(requests.SteerTurn(event.thread, message.id, words, event.turn))
            else:
                await self.rpc.call(requests.StartTurn(event.thread, message.id, words, event.model, event.effort))
        except RpcError as error:
            self.engine.tell(
                commands.Bounce(CODEX, message.id, str(error), error.code == INVALID_PARAMS, refused=not steer)
            )
            self.threads.subscribed.pop(event.thread, None)
            self.later(self.reconcile, reads_history=True)
        self.look_soon()

    async def interrupt(self, thread: str, turn: str) -> None:
        try:
            await self.rpc.call(requests.InterruptTurn(thread, turn))
        except RpcError:
            self.look_soon()  # It has just ended by itself.
