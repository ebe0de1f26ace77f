"""A model of Claude Code with its `abg mcp`: the inbox, the hooks, the transcript and the status file."""

import re
from datetime import UTC, datetime
from functools import partial

import msgspec

from bridge.agents.claude.hook_command import HOOK_SECONDS
from bridge.agents.claude.mailbox import Page
from bridge.agents.claude.transcript import Body, Row, Usage
from protocol import control
from protocol.errors import Refused
from protocol.framing import encode_line
from tests.simulation.daemon import Link
from tests.simulation.mind import Mind
from tests.simulation.world import Script

RESUME = re.compile(r'resume_id "([^"]+)"')


class Claude:
    def __init__(self, world):
        self.world, self.account, self.mind = world, world.accounts["claude"], Mind(world, "claude")
        self.transcripts, self.bookmarks = {}, {}
        self.pid = self.link = self.turn = self.status_line = None

    def start(self):
        world = self.world
        self.pid, self.route = next(world.serial), world.random.choice(("socket", "socket", "channel"))
        self.inbox, self.resumes, self.must_fetch, self.pushed_through = [], [], False, 0
        self.has_hooks = not world.strikes("Claude starts with hooks off")
        self.link = Link(world, self.greeting, self.take_push)
        self.new_session("startup")

    def greeting(self):
        return control.Attach(f"mcp{self.pid}", self.route, self.pid, self.pushed_through, f"launch{self.pid}")

    def new_session(self, source):
        self.session = self.world.name("S")
        self.transcripts[self.session] = []
        self.turn = Script(self.world, self.greet(source))

    def greet(self, source):
        yield from self.hook("SessionStart", source=source)
        self.rest()

    def kill(self):
        self.escape()
        self.pid = None
        self.link.end()

    def escape(self):
        """No hook fires: only the status file shows it."""
        if self.turn:
            self.turn.stop()
        self.rest()

    def rest(self):
        self.turn = None
        self.world.after(0.05, self.wake)

    def session_file(self, pid):
        return {"sessionId": self.session, "status": "busy" if self.turn else "idle"} if pid == self.pid else {}

    def take_push(self, push):
        self.pushed_through = push.get("seq", self.pushed_through)
        if self.world.strikes("dropped push"):
            self.world.watch.dropped(push)
            return
        self.world.count(f"push by {self.route}")
        self.inbox.append("\n\n".join([push.get("preface", ""), *(letter["text"] for letter in push["letters"])]))
        self.world.after(0.1, self.wake)

    def type(self, text):
        self.inbox.append(text)
        self.wake()

    def wake(self):
        if self.pid and self.inbox and not self.turn:
            self.world.count("Claude turn")
            self.turn = Script(self.world, self.work(self.world.name("P")))

    def write(self, session, kind, **body):
        row = Row(kind, datetime.fromtimestamp(self.world.time(), UTC), Body(**body))
        self.transcripts[session].append(row)

    def hook(self, name, **fields):
        """Return what the hook tells Claude. One that gets no answer leaves its input in the spool."""
        if not self.has_hooks:
            yield 0.01
            return None
        given = {"hook_event_name": name, "session_id": self.session, "transcript_path": self.session, **fields}
        request = control.Hook(given, f"launch{self.pid}")
        self.world.say("claude", f"hook {name} {fields.get('prompt_id', '')}")
        page = yield lambda done: self.run_hook(request, done)
        if page and page.text:
            self.read(page.text)
            if page.read:
                yield lambda done: self.run_hook(control.Read(page.read, "prompt"), done)
        return page and page.text

    def run_hook(self, request, done):
        """A hook that gives up on a slow daemon is heard twice: by the socket, and from the spool."""
        world, over = self.world, []

        def end(page=None):
            if over:
                return
            over.append(True)
            if peer:
                peer.hang_up()
            if page is None or isinstance(page, Refused):
                world.count("hook left in the spool")
                world.daemon.spool[f"{next(world.serial):08}.json"] = encode_line(msgspec.to_builtins(request))
            done(None if isinstance(page, Refused) else page)

        if peer := world.daemon.dial(lambda frame: end(frame["result"] or Page()), end):
            peer.request(1, request)
        world.after(HOOK_SECONDS if peer else 0.02, end)

    def read(self, text):
        self.world.say("claude", f"reads {re.findall(r'<[0-9]+>|system_[a-z_0-9]+(?= Agent)', text) or text[:60]}")
        self.world.watch.seen(text)
        self.mind.read(text)
        self.resumes += RESUME.findall(text)
        self.must_fetch |= "get_messages" in text

    def work(self, prompt_id):
        world = self.world
        steps, nagged = world.random.randrange(3), False
        while steps >= 0:
            while self.inbox:
                # Once it has left the inbox, the text is in the session, whatever becomes of the turn.
                text = self.inbox.pop(0)
                self.read(text)
                self.world.after(0.01, partial(self.write, self.session, "user", content=text))
                if not ("[abg:" in text and world.strikes("lost receipt")):
                    yield from self.hook("UserPromptSubmit", prompt=text, prompt_id=prompt_id)
            yield world.between(0.05, 4)
            if error := self.ask_model():
                if error == "rate_limit" and world.chance(0.3):
                    world.after(self.account.reset - world.time() + 1, self.resume_itself, self.session)
                yield from self.hook("StopFailure", error=error)
                break
            yield from self.use_tools()
            steps -= 1
            if steps < 0:
                yield from self.mind.do_duty(self.link)
                if (yield from self.hook("Stop", stop_hook_active=nagged, last_assistant_message="Done.")):
                    steps, nagged = 0, True
        self.rest()

    def resume_itself(self, session):
        def steps():
            yield from self.hook("Notification", notification_type="quota_auto_resume_fired")
            yield from self.work(self.world.name("P"))

        if self.world.stormy and self.pid and self.session == session and not self.turn:
            self.world.count("Claude resumes itself")
            self.inbox.append("<task-notification>The limit has reset.")
            self.turn = Script(self.world, steps())

    def ask_model(self):
        if self.world.strikes("model overloaded"):
            return "overloaded"
        served = self.account.spend()
        self.status_line = self.account.for_status_line()
        if not served:
            return "rate_limit"
        content = [{"type": "tool_use", "name": "Bash"}] if self.world.chance(0.2) else []
        self.write(self.session, "assistant", id=self.world.name("msg"), model="m", usage=Usage(100), content=content)
        return None

    def use_tools(self):
        world = self.world
        while self.resumes:
            yield self.mind.tool(self.link, "ack_resume", resume_id=self.resumes.pop())
        while self.must_fetch:
            self.must_fetch = False
            page = yield self.mind.tool(self.link, "get_messages")
            if not isinstance(page, Refused) and page.read:
                self.read(page.text)
                self.link.request(control.Read(page.read, "get_messages"))
        if world.stormy and world.chance(0.4):
            text = world.watch.new_text()
            on_busy = world.random.choice(("queue", "queue", "queue", "steer", "steer", "interrupt", "reject"))
            flags = {flag: True for flag in ("require_reply", "defer", "wrap_up") if world.chance(0.25)}
            answer = yield self.mind.tool(self.link, "reply", text=text, on_busy=on_busy, **flags)
            world.watch.answered(text, answer)
