"""A model of an agent that speaks ACP: one process, as bytes on its standard streams, and its sessions."""

import asyncio
import itertools
import json
from dataclasses import dataclass, field

import anyio

from bridge.core.state import BRIDGE
from protocol.framing import encode_line
from tests.simulation.daemon import Link
from tests.simulation.mind import Mind
from tests.simulation.world import Pipe, Script

OPTIONS = [{"optionId": word, "kind": f"{word}_once"} for word in ("allow", "reject")]
# A continuation repeats what was asked, in case the agent has dropped it. That is no second arrival.
REPEATED = "\n## What"


@dataclass
class Session:
    mind: Mind
    prompts: list = field(default_factory=list)


class Output:
    """One of a process's outputs, as the daemon reads it."""

    def __init__(self):
        self.chunks = asyncio.Queue()

    async def receive(self, max_bytes=0):
        if (data := await self.chunks.get()) is None:
            raise anyio.EndOfStream
        return data

    async def __aiter__(self):
        while data := await self.chunks.get():
            yield data


class AcpAgent:
    """It stands in for anyio's `Process` too. If the daemon dies, it works on until it needs an answer."""

    reports_jobs = False

    def __init__(self, life, profile, cwd, access):
        self.life, self.world, self.name, self.cwd = life, life.world, profile.name, cwd
        self.account, self.shows_history = self.world.accounts[profile.account], profile.traits.shows_history
        self.may_write = access.permissions != "read-only"
        self.pid, self.returncode = next(self.world.serial), None
        self.stdin, self.stdout, self.stderr = self, Output(), Output()
        self.inward, self.link, self.jobs = Pipe(self.world), Link(self.world), []
        self.session_id = self.turn = self.prompt_id = None
        self.asked, self.ids = {}, itertools.count()

    # As a process

    async def send(self, data):
        if self.life.may_crash("crash before a send"):
            frame = json.loads(data)
            if frame.get("method") == "session/prompt":
                self.world.watch.wrote(self.message_in(frame["params"]["prompt"][0]["text"]).id)
            self.inward.put(self.receive, frame)
            self.life.may_crash("crash after a send")

    async def wait(self):
        return self.returncode

    def kill(self):
        if self.pid:
            self.end_turn(completed=False)
            self.pid, self.returncode, self.jobs = None, -9, []
            self.link.end()
            for output in (self.stdout, self.stderr):
                output.chunks.put_nowait(None)

    def job_done(self):
        pass

    def write(self, **frame):
        if self.world.strikes("ACP agent prints a banner"):
            self.stdout.chunks.put_nowait(b"A newer version is out!\n")
        self.stdout.chunks.put_nowait(encode_line({"jsonrpc": "2.0", **frame}))

    def update(self, kind, /, **fields):
        update = {"sessionUpdate": kind, **fields}
        self.write(method="session/update", params={"sessionId": self.session_id, "update": update})

    # As an agent

    @property
    def session(self):
        return self.world.acp_sessions[self.session_id]

    def message_in(self, text):
        heading = text.partition("\n")[0]
        messages = reversed(self.world.watch.messages.values())
        return next(message for message in messages if message.id in heading.split())

    def receive(self, frame):
        if not self.pid:
            return
        if "method" in frame:
            getattr(self, frame["method"].removeprefix("session/"))(frame.get("id"), **frame["params"])
        elif answered := self.asked.pop(frame["id"], None):
            answered()

    def initialize(self, request, **params):
        self.write(id=request, result={"protocolVersion": 1, "agentCapabilities": {"loadSession": True}})

    def new(self, request, **params):
        self.session_id = self.world.name("A")
        self.world.acp_sessions[self.session_id] = Session(Mind(self.world, self))
        self.write(id=request, result={"sessionId": self.session_id})

    def load(self, request, sessionId, **params):
        if self.world.strikes("ACP agent has lost its session"):
            self.write(id=request, error={"code": -32002, "message": "No such session"})
            return
        self.session_id = sessionId
        self.session.mind.body = self
        for text in self.session.prompts:
            for part in (text[:20], text[20:]):
                self.update("user_message_chunk", content={"text": part})
        self.write(id=request, result={})

    def prompt(self, request, sessionId, prompt):
        assert not self.turn, f"{self.name} was prompted in mid-turn"
        self.world.count("ACP turn")
        self.prompt_id, self.turn = request, Script(self.world, self.work(prompt[0]["text"]))
        self.world.watch.turn_begins()

    def cancel(self, request, sessionId):
        if self.turn and not self.world.strikes("ACP agent ignores a cancel"):
            self.answer(result={"stopReason": "cancelled"})

    def answer(self, **outcome):
        self.end_turn(completed=outcome.get("result", {}).get("stopReason") == "end_turn")
        self.write(id=self.prompt_id, **outcome)

    def end_turn(self, completed):
        if turn := self.turn:
            self.turn = None
            turn.stop()
            self.session.mind.end_turn(completed)
            if not (completed or self.shows_history):
                self.session.prompts[-1:] = []  # As Gemini erases a turn that was cancelled or failed.

    def work(self, text):
        world = self.world
        if world.strikes("ACP agent dies as it takes a prompt"):
            world.after(world.between(0.001, 0.1), self.kill)
        yield 0.01
        self.take(text)
        for step in reversed(range(world.random.randint(1, 3))):
            yield world.between(0.05, 3)
            if error := self.ask_model():
                self.answer(error={"code": -32603, "message": error})
                return
            if step:
                yield self.use_a_tool
        self.update("tool_call", title="ls", kind="execute")
        yield from self.session.mind.act()
        self.update("agent_message_chunk", content={"text": world.watch.new_text()})
        self.answer(result={"stopReason": "end_turn", "usage": {"inputTokens": 100, "totalTokens": 100}})

    def take(self, text):
        """The bridge's own prompts only name work that remains, so it repeats one that no history shows."""
        world, message = self.world, self.message_in(text)
        world.say(self.name, f"{self.session_id} runs {text[:150]!r}")
        is_shown = self.shows_history and any(self.message_in(old) is message for old in self.session.prompts)
        if is_shown or message.sender != BRIDGE or message.id not in world.watch.client_ids:
            world.watch.ran(self.name, message.id, text.partition(REPEATED)[0])
        self.session.prompts.append(text)
        self.session.mind.read(text)

    def ask_model(self):
        if self.account.trouble():  # Of a lost login, it passes on no more than that.
            return "503 Service Unavailable"
        if self.session.mind.is_refused():
            return "400 Bad Request"
        if self.world.strikes("turn fails for good"):
            return "The context window is full."
        return None if self.account.spend() else "429 Too Many Requests"

    def use_a_tool(self, done):
        """One of ours, which it asks about as it does about any."""
        call, request = {"title": "agentbridge_get_budget"}, next(self.ids)
        self.asked[request] = done
        self.update("tool_call", **call)
        self.write(id=request, method="session/request_permission", params={"toolCall": call, "options": OPTIONS})
