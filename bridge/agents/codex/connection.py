"""One connection to an app-server: opening it, and carrying out what the log says."""

from abc import ABC, abstractmethod
from functools import partial

import anyio

from bridge.agents.codex.approvals import Approvals
from bridge.agents.codex.intake import Intake
from bridge.agents.codex.reconciler import Reconciler
from bridge.agents.codex.rpc import INVALID_PARAMS, Rpc, RpcError
from bridge.agents.codex.server import Server
from bridge.agents.codex.threads import Threads
from bridge.agents.codex.tool_server import ToolServer
from bridge.agents.codex.worker import Worker, elapsed_seconds
from bridge.core import commands
from bridge.core.state import BRIDGE, Agent, Message, title
from protocol import codex_requests as requests
from protocol import control
from protocol.events.attention import AttentionCleared
from protocol.events.mail import MessagesSent
from protocol.events.process import ServerStarted
from protocol.events.turns import InterruptRequested, TurnEnded

# When a turn has been silent this long, we ask the server whether it still runs.
SILENCE_SECONDS = 10
# A turn that Codex has accepted reads as idle until it begins, which on a busy machine takes seconds.
ACCEPTED_SECONDS = 30
# The same for one that an earlier connection asked for. That request may never have left, so the wait is shorter.
UNANSWERED_SECONDS = 5
# Codex gives the model a message a moment before history shows it, so a crash can leave it there unseen.
SENT_AGAIN = "[abg: sent again after a restart. If it also stands above, it is one request.]"


class Connection(ABC):
    def __init__(self, server: Server, rpc: Rpc) -> None:
        self.server, self.port, self.rpc = server, server.port, rpc
        self.worker = Worker()
        self.later, self.now = self.worker.later, self.worker.now
        self.threads = Threads(self.port, rpc, server.thread_config)
        self.approvals, self.tools = Approvals(self.port, rpc, self.worker), ToolServer(self.port, rpc)
        self.reconciler = Reconciler(self.threads, self.worker, self.approvals)
        self.intake = Intake(self.reconciler, self.tools, self.notice_thread)
        self.user_agent = ""
        self.ready = anyio.Event()

    @property
    def agent(self) -> Agent:
        return self.port.agent

    async def run(self) -> None:
        """Ends only with an error: the link's, or the log's."""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.rpc.read, self.intake.receive)
                tasks.start_soon(self.threads.limits.keep_reading)
                await self.worker.run(self.open, after_history=self.reconciler.look_if_in_doubt)
        finally:
            self.rpc.close()
            self.reconciler.close()

    async def open(self) -> None:
        self.user_agent = await self.rpc.initialize()
        for message in () if self.agent.link.restarted else self.agent.mail.unread.values():
            self.threads.expect_turn(message.thread, "", UNANSWERED_SECONDS)
        await self.catch_up()
        await self.port.ask(commands.Connect(self.port.name, "turns"))
        self.ready.set()
        self.reconciler.look_soon()  # By then the server has repeated the requests that are still open.

    async def catch_up(self) -> None:
        """Take in what happened while we were away."""
        await self.reconciler.reconcile()

    @abstractmethod
    async def create_thread(self) -> str: ...

    async def start_thread(self) -> None:
        await self.threads.bind_new(await self.create_thread())

    @abstractmethod
    def notice_thread(self, thread: str, since: float, is_new: bool) -> None:
        """A thread that is not the agent's was made, or has been at work since then."""

    @abstractmethod
    async def policy_for_turn(self) -> dict[str, str]:
        """Get ready for a turn of ours, and return the permissions to start it with, if they are ours to set."""

    def leave_for_restart(self) -> bool:
        """Drop the link if the server has to be replaced, and no turn runs."""
        if (
            self.agent.conversation.turns
            or not self.agent.link.attached
            or not (reason := self.server.reason_to_restart())
        ):
            return False
        self.port.tell(commands.Disconnect(self.port.name, reason))
        self.rpc.close()
        return True

    def tick(self) -> None:
        if self.ready.is_set():
            self.threads.review_mode()  # The person may have gone to another thread.
        if not (self.agent.conversation.turns or self.agent.mail.unread):
            return
        now = elapsed_seconds()
        silence = now - self.intake.heard_at
        if self.worker.jobs.empty():
            if min(silence, now - self.reconciler.asked_at) > SILENCE_SECONDS:
                self.reconciler.look()
            for thread in self.agent.conversation.turns:
                self.later(partial(self.tools.revive, thread))
        self.port.tell(commands.Hear(self.port.name, silence))

    def act_on(self, event: object) -> None:
        match event:
            case MessagesSent():
                self.threads.unwritten.add(event.ids[0])
                self.later(partial(self.send, event))
            case InterruptRequested():
                self.later(partial(self.reconciler.interrupt, event.thread, event.turn))
            case AttentionCleared(how="approved" | "denied"):
                self.later(partial(self.approvals.answer, event.subject, event.how == "approved", event.text))
            case TurnEnded() if self.threads.subscribed.keys() - self.agent.conversation.threads.keys():
                self.later(self.threads.release_left_threads)

    async def send(self, event: MessagesSent) -> None:
        self.threads.unwritten.discard(event.ids[0])
        if (message := self.agent.mail.unread.get(event.ids[0])) is None:
            return
        steer = event.how == "steer"
        if not steer and (obstacle := self.obstacle(message, event.thread)):
            self.port.tell(commands.Bounce(self.port.name, message.id, obstacle))
            return
        words = [requests.Text(self.text_of(message, steer))]
        try:
            if steer:
                await self.rpc.call(requests.SteerTurn(event.thread, message.id, words, event.turn))
            else:
                await self.start_turn(event, message, words)
        except RpcError as error:
            for_good = error.code == INVALID_PARAMS
            self.port.tell(commands.Bounce(self.port.name, message.id, str(error), for_good, refused=not steer))
            self.threads.subscribed.pop(event.thread, None)
            self.reconciler.look()
        self.reconciler.look_soon()

    async def start_turn(self, event: MessagesSent, message: Message, words: list[requests.Text]) -> None:
        self.threads.without_tools.discard(event.thread)
        if message.sender == BRIDGE:  # Its prompts are answered with a tool, and are worth a moment's delay.
            await self.tools.revive(event.thread)
        policy = await self.policy_for_turn()
        approval, profile = policy.get("approvalPolicy"), policy.get("permissions")
        request = requests.StartTurn(event.thread, message.id, words, event.model, event.effort, approval, profile)
        self.threads.expect_turn(event.thread, (await self.rpc.call(request)).turn.id, ACCEPTED_SECONDS)

    def text_of(self, message: Message, steer: bool) -> str:
        text = self.port.text_of(message, steer)
        if message.attempts > 1 and any(start.seq > message.seq for start in self.port.recent(ServerStarted)):
            return f"{SENT_AGAIN}\n{text}"
        return text

    def obstacle(self, message: Message, thread: str) -> str:
        """Why this message must wait, though the core saw no reason."""
        if self.leave_for_restart():
            return "the app-server is being restarted"
        if message.kind != "task" or not self.threads.only_plans(thread):
            return ""
        terminal = f"abg task open {message.task}" if self.agent.profile.task else "abg codex"
        text = (
            f"Task {message.task} cannot go on: {title(self.port.name)}'s thread is in Plan mode, where it changes "
            f"nothing. Press Shift+Tab in its terminal (`{terminal}`) to leave that mode."
        )
        self.port.tell(control.Raise("blocked", text, self.port.name, "plan_mode"))
        return "the thread is in Plan mode"
