"""All that is said to one process: the greeting, opening its session, and then one prompt at a time."""

import asyncio
import logging

import anyio
import anyio.lowlevel

from bridge.agents import instructions
from bridge.agents.acp import frames, turn
from bridge.agents.acp.errors import INVALID_PARAMS, METHOD_NOT_FOUND, RpcError
from bridge.agents.acp.frames import Json, Session, Update
from bridge.agents.acp.machine import Running
from bridge.agents.acp.permissions import Permissions
from bridge.agents.acp.rpc import Rpc
from bridge.agents.acp.turn import Turn
from bridge.agents.errors import LOGGED_OUT, Ended, Obstacle, ProviderDown
from bridge.agents.port import Port
from bridge.core import commands
from bridge.core.state import HUMAN, Message
from protocol import __version__
from protocol.events.attention import AttentionCleared
from protocol.events.base import Event
from protocol.events.mail import MessagesSent
from protocol.events.turns import InterruptRequested

# On a busy machine the slowest agent takes 20 s to start.
START_SECONDS = 90
# It starts our relay as its session opens, if it does at all.
TOOLS_SECONDS = 20
# An agent obeys `session/cancel` within a second.
CANCEL_SECONDS = 5
# Enough of a replayed chunk's end to hold a mark that the next chunk completes.
MARK_CHARACTERS = 200

logger = logging.getLogger(__name__)


class Conversation:
    def __init__(self, port: Port, running: Running) -> None:
        self.port, self.rpc, self.launch = port, Rpc(running.pipes), running.launch
        self.tools_reached = running.tools_reached
        self.permissions = Permissions(port, self.rpc, self.launch.access)
        self.place = {"cwd": port.cwd, "mcpServers": [running.tool_server]}
        self.session = self.model = self.replayed = ""
        self.history: set[str] = set()  # The ids of our messages that its session is known to hold.
        self.turn: Turn | None = None
        self.sent: asyncio.Queue[str] = asyncio.Queue()

    # Opening

    async def open(self) -> None:
        seconds = min(START_SECONDS, self.port.settings.stall_seconds)
        try:
            with anyio.fail_after(seconds):
                session = await self.load(await self.greet())
                await self.configure(session or await self.begin_anew())
        except TimeoutError:
            raise self.is_no_agent(f"it did not answer within {seconds:g} s") from None
        except RpcError as error:
            if error.meaning == "login":
                raise self.needs_login(error) from None
            if error.meaning == "outage":
                raise ProviderDown(str(error)) from None
            raise Obstacle(f"{self.launch.program} cannot open a session: {error}. Mend that") from None

    async def greet(self) -> frames.Capabilities:
        client = {"name": "agentbridge", "version": __version__}
        greeting = {"protocolVersion": frames.VERSION, "clientCapabilities": {}, "clientInfo": client}
        try:
            welcome = frames.read(await self.rpc.call("initialize", greeting), frames.Welcome)
        except RpcError as error:
            raise self.is_no_agent(f"its greeting failed: {error}") from None
        if welcome.protocol_version != frames.VERSION:
            raise self.is_no_agent(f"it speaks version {welcome.protocol_version}, and the bridge {frames.VERSION}")
        return welcome.agent_capabilities

    def is_no_agent(self, cause: str) -> Obstacle:
        pipes = self.rpc.pipes
        printed = f" It printed {pipes.first_output!r}." if pipes.first_output and pipes.noise else ""
        remedy = f"Correct the command with `abg agent add {self.port.agent.member} -- COMMAND`"
        if self.launch.access.is_confined:
            remedy += ", or if its sandbox is the cause, add --writable PATH there"
        return Obstacle(f"{self.launch.program} does not work as an ACP agent: {cause}.{printed} {remedy}")

    def needs_login(self, error: RpcError) -> Obstacle:
        return Obstacle(
            f"{self.launch.program} needs a login ({str(error).rstrip('.')}). {self.launch.dialect.login}", LOGGED_OUT
        )

    async def load(self, capabilities: frames.Capabilities) -> Session | None:
        """The last session, if it can be had. Its replay shows what the last process received."""
        port, thread = self.port, self.port.agent.conversation.thread
        session, problem = None, "it keeps no sessions"
        if thread and capabilities.load_session:
            try:
                session = frames.read(await self.rpc.call("session/load", {"sessionId": thread, **self.place}), Session)
                self.session = thread
            except RpcError as error:
                if error.meaning in ("login", "outage"):
                    raise
                problem = str(error)
        for message in list(port.agent.mail.unread.values()):
            self.settle(message, searched=session is not None and self.launch.dialect.shows_history)
        if thread and not session and (capabilities.load_session or port.agent.work.asks):
            # In the same commit. After a crash the session might load again, and get a prompt that it has run.
            port.tell(commands.LoseThread(port.name, thread, problem, unless_in_doubt=True))
        await port.committed()
        if port.agent.mail.unread:
            await anyio.sleep_forever()  # The person is asked, and the adapter ends this process.
        return session

    def settle(self, message: Message, searched: bool) -> None:
        port = self.port
        if not port.has_seen(turn.begin(port.name, message).key):
            port.tell(commands.Bounce(port.name, message.id, "the agent ended before it was written"))
        elif message.id in self.history:
            # Stored is not answered, and no agent takes a turn up again by itself. The core has it continued.
            port.tell(found := turn.begin(port.name, message, ".found"))
            port.tell(commands.Receive(port.name, (message.id,), "history", found.thread))
            port.tell(turn.cut(port, found.thread, found.turn, "its process ended"))
        else:
            port.tell(commands.Doubt(port.name, message.id, searched))

    async def begin_anew(self) -> Session:
        session = frames.read(await self.rpc.call("session/new", self.place), Session)
        if not session.session_id:
            raise RpcError("its answer names no session")
        self.session, self.history = session.session_id, set()
        await self.port.ask(commands.Bind(self.port.name, self.session))
        return session

    async def configure(self, session: Session) -> None:
        """After a load too, since that resets the mode and the model."""
        model, mode = self.port.agent.profile.model, self.launch.dialect.mode
        self.model = model or session.model or self.port.agent.member
        if mode:
            await self.rpc.call("session/set_mode", {"sessionId": self.session, "modeId": mode})
        if model:
            await self.rpc.call("session/set_model", {"sessionId": self.session, "modelId": model})

    # What goes out

    def act_on(self, event: Event) -> None:
        match event:
            case MessagesSent():
                self.sent.put_nowait(event.ids[0])
            case InterruptRequested() if self.turn and self.turn.begin.turn == event.turn:
                self.turn.cancelled_at = anyio.current_time()
                self.rpc.send({"method": "session/cancel", "params": {"sessionId": self.session}})
                self.permissions.withdraw_all()
            case AttentionCleared():
                self.permissions.observe(event)

    async def keep_prompting(self) -> None:
        """The core sends the next message only once a turn is over. Return if one needs a process with other rights."""
        while True:
            message = self.port.agent.mail.unread.get(await self.sent.get())
            if self.port.access != self.launch.access:
                return
            if message:
                await self.prompt(message)

    async def prompt(self, message: Message) -> None:
        if message.kind == "task":
            await self.await_tools()
        await anyio.lowlevel.checkpoint()  # If this process is being ended, the message is not to be put in doubt.
        text, current = self.text_of(message), Turn(self.port, message, self.model)
        self.turn = current
        await self.port.ask(current.begin)
        params = {"sessionId": self.session, "prompt": [{"type": "text", "text": text}]}
        self.rpc.request("session/prompt", params, self.answered)

    async def await_tools(self) -> None:
        with anyio.move_on_after(min(TOOLS_SECONDS, self.port.settings.stall_seconds)):
            await self.tools_reached.wait()
        if (trust := self.launch.dialect.trust) and not self.tools_reached.is_set():
            raise Obstacle(
                f"{self.launch.program} left out the bridge's tools, as it does in a folder that you have not trusted. "
                f"Trust {self.port.cwd} there, or set {trust}=true"
            )

    def text_of(self, message: Message) -> str:
        """Our mark comes first: it finds the message in a replay, and keeps `/init` from running as a command."""
        port = self.port
        heading = f"{port.mark(message.id)} {'from the person:' if message.sender == HUMAN else ''}"
        text = f"{heading}\n{port.text_of(message)}"
        if self.history:
            return text
        # ACP has no system prompt, and not every agent shows its model an MCP server's instructions.
        return f"{text}\n\n[abg: {instructions.for_guest(port.agent.profile, port.guests)}]"

    # What comes in

    def answered(self, result: object, error: RpcError | None) -> None:
        assert self.turn
        current, self.turn = self.turn, None
        self.permissions.withdraw_all()
        try:
            if error:
                raise error
            current.end(frames.read(result, frames.Outcome))
            self.history.add(current.message_id)
        except RpcError as failure:
            current.fail(failure)

    def receive(self, frame: Json) -> None:
        method, params = frame["method"], frame.get("params")
        try:
            if method == "session/update" and isinstance(params, dict):
                self.take_update(params.get("sessionId"), frames.read(params.get("update"), Update))
            elif method == "session/request_permission":
                self.take_request(frame.get("id"), frames.read(params, frames.PermissionRequest))
            elif "id" in frame:
                self.rpc.send({"id": frame["id"], "error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}})
        except RpcError as error:
            logger.debug("%s: %s", self.port.name, error)
            if "id" in frame:
                self.rpc.send({"id": frame["id"], "error": {"code": INVALID_PARAMS, "message": str(error)}})

    def take_update(self, session: object, update: Update) -> None:
        if self.turn and session == self.session:
            self.turn.take(update)
        elif not self.session and update.session_update == "user_message_chunk":
            self.replayed = self.replayed[-MARK_CHARACTERS:] + update.text
            self.history.update(self.port.receipts(self.replayed))

    def take_request(self, request_id: object, request: frames.PermissionRequest) -> None:
        if self.turn and self.turn.cancelled_at is None:
            self.turn.receive()
            self.permissions.receive(request_id, request)
        else:
            self.permissions.answer(request_id, request, None)

    async def look(self) -> None:
        """At what sends no signal."""
        if self.session and self.rpc.process.returncode is not None:  # A child of its own holds the pipes open.
            raise Ended(await self.rpc.pipes.last_words())
        if not (current := self.turn):
            return
        now = anyio.current_time()
        if self.permissions.open:
            current.heard_at = now
        self.port.tell(commands.Hear(self.port.name, now - current.heard_at))
        if current.cancelled_at is not None and now - current.cancelled_at > CANCEL_SECONDS:
            current.end(frames.Outcome())
            raise Ended("it did not stop when it was interrupted")
