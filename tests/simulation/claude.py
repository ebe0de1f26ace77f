"""A model of Claude Code with its `abg mcp`: in the person's terminal, and headless."""

import asyncio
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
from tests.core.files import PROJECT
from tests.simulation.daemon import Link
from tests.simulation.mind import Mind
from tests.simulation.world import Script

TROUBLES = {"outage": "overloaded", "login": "authentication_failed"}
RESUME = re.compile(r'resume_id "([^"]+)"')


class Claude:
    """What Claude Code does wherever it runs. It has a `pid` for as long as it does."""

    reports_jobs = may_write = True

    def __init__(self, world, name, cwd):
        self.world, self.name, self.cwd, self.account = world, name, cwd, world.accounts["claude"]
        self.pid = self.link = self.turn = self.mind = None
        self.jobs = []

    def start(self):
        self.pid = next(self.world.serial)
        self.inbox, self.resumes, self.must_fetch, self.pushed_through = [], [], False, 0
        self.link = Link(self.world, self.greeting, self.take_push)

    def enter(self, session):
        self.session = session
        self.mind = self.world.minds.setdefault(session, Mind(self.world, self))
        self.mind.body = self

    def kill(self):
        if self.pid:
            self.world.watch.turn_lost(self)
            self.escape()
            self.pid, self.jobs = None, []
            self.link.end()

    def job_done(self):
        self.type("<task-notification>Your job is done.")

    def escape(self):
        """No hook fires: only the status file shows it."""
        if self.turn:
            self.turn.stop()
        self.rest()

    def rest(self, completed=False):
        self.turn = None
        self.mind.end_turn(completed)
        self.world.after(0.05, self.wake)

    def type(self, text):
        self.inbox.append(text)
        self.wake()

    def wake(self):
        if self.pid and self.inbox and not self.turn:
            self.world.count("Claude turn")
            self.mind.body = self  # A headless Claude may have resumed the same conversation meanwhile.
            self.turn = Script(self.world, self.work(self.world.name("P")))
            self.world.watch.turn_begins()

    def write(self, session, kind, prompt_id=None, error=None, **body):
        at = datetime.fromtimestamp(self.world.time(), UTC)
        row = Row(kind, at, Body(**body), prompt_id=prompt_id, error=error)
        self.world.transcripts[session].append(row)

    def write_ending(self, **fields):
        """It may be in the transcript before or after the hook is heard."""
        self.world.after(self.world.between(0.001, 0.01), partial(self.write, self.session, "assistant", **fields))

    def hook_input(self, name, fields):
        self.world.say(self.name, f"hook {name} {fields.get('prompt_id', '')}")
        return {"hook_event_name": name, "session_id": self.session, "transcript_path": self.session, **fields}

    def read(self, text):
        self.world.say(self.name, f"reads {re.findall(r'<[0-9]+>|system_[a-z_0-9]+(?= Agent)', text) or text[:60]}")
        self.world.watch.seen(self, text)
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
                self.world.after(0.01, partial(self.write, self.session, "user", prompt_id, content=text))
                if not (self.loses_receipts and "[abg:" in text and world.strikes("lost receipt")):
                    yield from self.hook("UserPromptSubmit", prompt=text, prompt_id=prompt_id)
            yield world.between(0.05, 4)
            if error := self.ask_model():
                self.write_ending(error=error, content=error)
                yield from self.hook("StopFailure", error=error, prompt_id=prompt_id)
                self.fail(error)
                return
            yield from self.use_tools()
            steps -= 1
            if steps < 0:
                yield from self.mind.act()
                self.world.watch.worked_on[self.name].update(self.mind.in_hand)
                ending = {"last_assistant_message": "Done.", "background_tasks": [{"id": job} for job in self.jobs]}
                self.write_ending(stop_reason="end_turn", content="Done.")
                if (yield from self.hook("Stop", stop_hook_active=nagged, prompt_id=prompt_id, **ending)):
                    steps, nagged = 0, True
        self.rest(completed=True)

    def fail(self, error):
        self.rest()

    def ask_model(self):
        if trouble := self.account.trouble():
            return TROUBLES[trouble]
        if isinstance(self, HeadlessClaude) and self.mind.is_refused():
            return "invalid_request"
        served = self.account.spend()
        self.show_quota()
        if not served:
            return "rate_limit"
        content = [{"type": "tool_use", "name": "Bash"}] if self.world.chance(0.2) else []
        self.write(self.session, "assistant", id=self.world.name("msg"), model="m", usage=Usage(100), content=content)
        return None

    def use_tools(self):
        world = self.world
        while self.resumes:
            yield self.mind.tool("ack_resume", resume_id=self.resumes.pop())
        while self.must_fetch:
            self.must_fetch = False
            page = yield self.mind.tool("get_messages")
            if not isinstance(page, Refused) and page.read:
                self.read(page.text)
                self.link.request(control.Read(page.read, "get_messages", self.name))
        if self.name == "claude" and world.stormy and world.chance(world.chattiness):
            text = world.watch.new_text()
            on_busy = world.random.choice(("queue", "queue", "queue", "steer", "steer", "interrupt", "reject"))
            to = world.random.choice(["codex", *world.members[1:]])
            flags = {flag: True for flag in ("require_reply", "defer", "wrap_up") if world.chance(0.25)}
            answer = yield self.mind.tool("reply", text=text, to=to, on_busy=on_busy, **flags)
            world.watch.answered(text, answer)


class TerminalClaude(Claude):
    """It has an inbox, hooks that are processes, a status line and a status file."""

    loses_receipts = True

    def __init__(self, world):
        super().__init__(world, "claude", PROJECT)
        self.status_line = None

    def start(self):
        self.route = self.world.random.choice(("socket", "socket", "channel"))
        self.has_hooks = not self.world.strikes("Claude starts with hooks off")
        super().start()
        self.new_session("startup")

    def greeting(self):
        return control.Attach(f"mcp{self.pid}", self.route, self.pid, self.pushed_through, f"launch{self.pid}")

    def new_session(self, source):
        self.enter(self.world.name("S"))
        self.turn = Script(self.world, self.greet(source))

    def greet(self, source):
        yield from self.hook("SessionStart", source=source)
        self.rest()

    def session_file(self, pid):
        return {"sessionId": self.session, "status": "busy" if self.turn else "idle"} if pid == self.pid else {}

    def show_quota(self):
        self.status_line = self.account.for_status_line()

    def take_push(self, push):
        self.pushed_through = push.get("seq", self.pushed_through)
        if self.world.strikes("dropped push"):
            self.world.watch.dropped(push)
            return
        self.world.count(f"push by {self.route}")
        self.inbox.append("\n\n".join([push.get("preface", ""), *(letter["text"] for letter in push["letters"])]))
        self.world.after(0.1, self.wake)

    def hook(self, name, **fields):
        """Return what the hook tells Claude. One that gets no answer leaves its input in the spool."""
        if not self.has_hooks:
            yield 0.01
            return None
        request = control.Hook(self.hook_input(name, fields), f"launch{self.pid}")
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

    def fail(self, error):
        if error == "rate_limit" and self.world.chance(0.3):
            self.world.after(self.account.reset - self.world.time() + 1, self.resume_itself, self.session)
        super().fail(error)

    def resume_itself(self, session):
        def steps():
            yield from self.hook("Notification", notification_type="quota_auto_resume_fired")
            yield from self.work(self.world.name("P"))

        if self.world.stormy and self.pid and self.session == session and not self.turn:
            self.world.count("Claude resumes itself")
            self.inbox.append("<task-notification>The limit has reset, so go back to what it cut short.")
            self.turn = Script(self.world, steps())


class HeadlessClaude(Claude):
    """One process of the daemon's, and the `Stream` to it. If the daemon dies, it works on until its next hook."""

    loses_receipts, has_hooks = False, True

    def __init__(self, life, opening):
        super().__init__(life.world, opening.profile.name, opening.cwd)
        self.life, self.opening, self.may_write = life, opening, opening.access.permissions != "read-only"
        self.written, self.asked = asyncio.Queue(), {}
        self.world.count("Claude resumed headless" if opening.resumes else "Claude started headless")
        self.enter(opening.session)
        self.start()

    def greeting(self):
        return control.Attach(f"mcp{self.pid}", "channel", self.pid, 0, self.opening.launch, True, agent=self.name)

    def take_push(self, push):
        raise AssertionError(f"{self.name} takes its mail on standard input, and was pushed {push}")

    def show_quota(self):
        self.written.put_nowait({"type": "rate_limit_event", "rate_limit_info": self.account.for_stream()})

    def hook(self, name, **fields):
        request = {"subtype": "hook_callback", "input": self.hook_input(name, fields)}
        frame = {"type": "control_request", "request_id": self.world.name("hook"), "request": request}

        def ask(done):
            self.asked[frame["request_id"]] = done
            self.written.put_nowait(frame)

        yield ask

    def rest(self, completed=False):
        self.written.put_nowait({"type": "result", "subtype": "success"})
        super().rest(completed)

    def kill(self):
        if self.pid:
            self.written.put_nowait(None)
            super().kill()

    def send(self, frame):
        if not self.life.alive:
            return
        if frame["type"] == "user":
            self.world.after(0.001, self.type, frame["message"]["content"])
        elif frame["type"] == "control_response":
            self.world.after(0.001, self.asked.pop(frame["response"]["request_id"]))

    async def frames(self):
        while frame := await self.written.get():
            yield frame

    async def last_words(self):
        return "it was killed"

    def has_lost_its_sockets(self):
        return False
