"""A model of Codex's app-server: its threads and turns. `codex_link` is the socket to it."""

from dataclasses import dataclass, field

from protocol.codex import BRIDGE_SERVER
from tests.simulation.codex_link import Socket
from tests.simulation.daemon import Link
from tests.simulation.mind import Mind
from tests.simulation.world import EPOCH, OLD_TEXT, Script

# History lags what the live frames say by this much, and a crash meanwhile forgets it.
SAVE_SECONDS = 0.03
TROUBLES = {"outage": "serverOverloaded", "login": "unauthorized"}
MARKERS = ("", "", "", "[IMPORTANT] ", "[STATUS] ", "[FYI] ")


@dataclass
class Turn:
    id: str
    started_at: int
    status: str = "inProgress"
    error: dict | None = None
    items: list = field(default_factory=list)
    inputs: list = field(default_factory=list)  # Acknowledged, but in no history yet.
    unsaved: list = field(default_factory=list)
    saved: bool = False
    script: Script | None = None

    def wire(self, items=()):
        return {"id": self.id, "status": self.status, "error": self.error, "startedAt": self.started_at, "items": items}


@dataclass
class Thread:
    id: str
    created_at: int
    status: str = "idle"
    turns: list = field(default_factory=list)
    responses: int = 0
    on_disk: bool = False
    mind: Mind | None = None
    accepted: Turn | None = None  # It has yet to begin, and shows nowhere.

    @property
    def running(self):
        return self.turns[-1] if self.status == "active" else None

    def wire(self):
        thread = {"id": self.id, "status": {"type": self.status}, "createdAt": self.created_at}
        return {"thread": thread, "activePermissionProfile": {"id": "default"}}


class Codex:
    """One agent's threads, and the server that has them while it has a `pid`. It says nothing of background jobs."""

    reports_jobs = False

    def __init__(self, world, profile):
        self.world, self.name, self.account = world, profile.name, world.accounts[profile.account]
        self.may_write = profile.access.permissions != "read-only"
        self.link, self.jobs, self.cwd = None, [], ""
        # From before the pair. The person may go back to it.
        old = Turn(
            "U0", EPOCH - 60, "completed", items=[{"type": "agentMessage", "id": "i0", "text": OLD_TEXT}], saved=True
        )
        self.threads = {"T0": Thread("T0", EPOCH - 60, "notLoaded", [old], on_disk=True)}
        self.pid = self.socket = None
        self.thaws_at = 0

    def start(self, pid, cwd):
        self.pid, self.cwd, self.link, self.has_tools = pid, cwd, Link(self.world), True

    def job_done(self):
        pass

    @property
    def turn(self):
        return next((thread.running for thread in self.threads.values() if thread.running), None)

    def accept(self, life):
        if not (self.pid and life.alive):
            raise ConnectionRefusedError
        self.socket = Socket(self, life)
        return self.socket

    def crash(self):
        self.pid, self.thaws_at, self.jobs = None, 0, []
        self.world.watch.server_died(self.name)
        if self.link:
            self.link.end()
        if self.socket:
            self.socket.close()
        for thread in list(self.threads.values()):
            if turn := thread.running:
                turn.script.stop()
                turn.status = "interrupted"
                thread.mind.end_turn(completed=False)
                if turn.unsaved:
                    self.world.count("input forgotten in a crash")
            thread.accepted = None
            thread.status, thread.turns = "notLoaded", [turn for turn in thread.turns if turn.saved]
            if not thread.on_disk:
                del self.threads[thread.id]

    def notify(self, method, thread, params, to_all=False):
        if self.socket and (to_all or thread.id in self.socket.subscribed):
            self.socket.notify(method, {"threadId": thread.id, **params})

    def set_status(self, thread, status):
        thread.status = status
        self.notify("thread/status/changed", thread, {"status": {"type": status}}, to_all=True)

    def new_thread(self):
        thread = Thread(self.world.name("T"), int(self.world.time()))
        self.threads[thread.id] = thread
        self.notify("thread/started", thread, thread.wire(), to_all=True)
        return thread

    def load(self, thread):
        if thread.status == "notLoaded":
            self.set_status(thread, "idle")

    def submit(self, thread, text, client_id, delay=0):
        """Input to a busy thread steers it, whoever sends it. A client id is never deduplicated."""
        if not (turn := thread.running or thread.accepted):
            turn = thread.accepted = Turn(self.world.name("U"), int(self.world.time()))
            self.world.after(delay, self.begin, thread, turn) if delay else self.begin(thread, turn)
        turn.inputs.append((text, client_id))
        return turn

    def begin(self, thread, turn):
        if thread.accepted is turn:
            thread.turns.append(turn)
            thread.accepted, thread.mind = None, thread.mind or Mind(self.world, self)
            self.world.count("Codex turn")
            self.set_status(thread, "active")
            self.notify("turn/started", thread, {"turn": turn.wire()})
            turn.script = Script(self.world, self.work(thread, turn))
            self.world.watch.turn_begins()

    def end(self, thread, status, error=None):
        turn = thread.running
        turn.script.stop()
        if turn.unsaved:
            self.save_input(thread, turn)
        if turn.inputs:
            self.world.count("acknowledged input dropped")
        self.world.say(self.name, f"{thread.id} {turn.id} {status} {error or ''}")
        thread.mind.end_turn(status == "completed")
        turn.status, turn.error, turn.saved = status, error and {"message": error, "codexErrorInfo": error}, True
        thread.on_disk = True
        self.set_status(thread, "systemError" if error else "idle")
        self.notify("turn/completed", thread, {"turn": turn.wire()})

    def work(self, thread, turn):
        world = self.world
        steps = world.random.randrange(3)
        while turn.inputs or steps >= 0:
            yield max(0.005, self.thaws_at - world.now)
            while turn.inputs:
                self.take_input(thread, turn)
                yield SAVE_SECONDS
                self.save_input(thread, turn)
            yield world.between(0.05, 3)
            if error := self.ask_model(thread, turn):
                self.end(thread, "failed", error)
                return
            if steps <= 0:
                yield from self.act(thread, turn)
                if world.chance(0.9):
                    self.speak(thread, turn, "final_answer")
            elif world.chance(0.5):
                self.speak(thread, turn, "commentary")
            else:
                yield world.between(0.2, 25)
                self.add(thread, turn, {"type": "commandExecution", "id": world.name("i")})
            steps -= 1
        self.end(thread, "completed")

    def act(self, thread, turn):
        """Its `abg mcp` stays dead until it is reloaded, and the model gives up at the first call that fails."""
        self.has_tools &= not (thread.mind.duty and self.world.strikes("Codex's tools die"))
        if not thread.mind.duty:
            yield from thread.mind.act()
            return
        call = {"type": "mcpToolCall", "id": self.world.name("i"), "server": BRIDGE_SERVER}
        if self.has_tools:
            self.world.watch.without_tools.discard(turn.id)
            self.add(thread, turn, call)
            yield from thread.mind.act()
        else:
            self.world.watch.without_tools.add(turn.id)
            self.add(thread, turn, call | {"error": {"message": "Transport closed"}})

    def take_input(self, thread, turn):
        text, client_id = turn.inputs.pop(0)
        item = {"type": "userMessage", "id": self.world.name("i"), "clientId": client_id}
        self.notify("item/completed", thread, {"turnId": turn.id, "item": item})
        turn.unsaved.append((item, text))
        if self.world.strikes("app-server dies as it takes a message"):
            self.world.after(self.world.between(0.001, 0.06), self.crash)

    def save_input(self, thread, turn):
        item, text = turn.unsaved.pop()
        self.world.say(self.name, f"{thread.id} {turn.id} runs {text[:150]!r}")
        turn.items.append(item)
        turn.saved = thread.on_disk = True
        thread.mind.read(text)
        self.world.watch.ran(self.name, item["clientId"], text)

    def ask_model(self, thread, turn):
        if trouble := self.account.trouble():
            return TROUBLES[trouble]
        if self.name != "codex" and thread.mind.is_refused():
            return "badRequest"
        if self.world.strikes("turn fails for good"):
            return "contextWindowExceeded"
        served = self.account.spend()
        self.notify("account/rateLimits/updated", thread, {"rateLimits": self.account.for_codex()})
        if not served:
            return "usageLimitExceeded"
        thread.responses += 1
        usage = {"total": {"inputTokens": 100 * thread.responses}, "last": {"inputTokens": 100}}
        self.notify("thread/tokenUsage/updated", thread, {"turnId": turn.id, "tokenUsage": usage})
        return None

    def speak(self, thread, turn, phase):
        text = self.world.random.choice(MARKERS) + self.world.watch.new_text()
        self.world.say(self.name, f"{thread.id} {turn.id} says {text}")
        self.world.watch.said(self.name, text, thread.id)
        self.add(thread, turn, {"type": "agentMessage", "id": f"msg_{len(turn.items)}", "text": text, "phase": phase})

    def add(self, thread, turn, item):
        turn.items.append(item)
        self.notify("item/completed", thread, {"turnId": turn.id, "item": item})
