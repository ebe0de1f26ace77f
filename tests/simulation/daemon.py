"""The production daemon on the simulated machine: its lives, its disk and the links to it."""

import asyncio
import contextlib
import sqlite3

from bridge.daemon import main
from bridge.daemon.requests import Requests
from bridge.daemon.service import Service
from protocol.errors import Refused
from store import schema
from tests.simulation.loop import Loop
from tests.simulation.parts import parts_for
from tests.simulation.world import Pipe

# A daemon with nothing to do is looked after less often, which makes hours of waiting cheap.
BUSY_SECONDS, IDLE_TICK_SECONDS = 15, 30
REDIAL_SECONDS = 0.7
# A cancelled task may wait again as it cleans up.
UNWINDINGS = 4


class Daemon:
    """What outlives a crash: the log, the spool and the bookmarks. `life` is the process that runs now, if any."""

    def __init__(self, world):
        self.world = world
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        self.db.executescript(schema.EVENTS + schema.CACHES)
        self.spool, self.bookmarks = {}, {}
        self.life = None

    def start(self):
        self.world.say("daemon", "starts")
        if self.world.strikes("person types as the daemon starts"):
            self.world.person.type_in_codex()
        self.life = Life(self.world)

    def crash(self, down_seconds=None):
        """From this instant nothing that the process does has any effect, though its stack has yet to unwind."""
        if life := self.life:
            self.life = None
            self.db.rollback()
            life.die()
            self.world.after(down_seconds or self.world.between(0.05, 30), lambda: self.start())

    def dial(self, on_frame, on_close):
        if self.life and self.life.service:
            return Peer(self.life, on_frame, on_close)
        return None


class Life:
    def __init__(self, world):
        self.world, self.loop = world, Loop(world)
        self.alive = True
        self.service = self.tick_timer = None
        self.links, self.tasks = [], {}
        self.busy_at = world.now
        self.spawn(self.serve())

    def spawn(self, coroutine):
        task = self.loop.create_task(coroutine)
        self.tasks[task] = None
        task.add_done_callback(self.ended)

    def ended(self, task):
        del self.tasks[task]
        if not task.cancelled() and task.exception() and self.alive:
            raise task.exception()

    async def serve(self):
        service = Service(parts_for(self))
        self.requests = Requests(service)
        await service.begin()
        await self.requests.take_spool()
        if not self.alive:
            return
        self.world.end_left_overs()
        self.service = service
        self.spawn(service.run())
        self.stir()

    def stir(self):
        self.busy_at = self.world.now
        if self.service and (not self.tick_timer or self.tick_timer.when() > self.world.now + main.TICK_SECONDS):
            self.tick_after(main.TICK_SECONDS)

    def tick_after(self, seconds):
        if self.tick_timer:
            self.tick_timer.cancel()
        self.tick_timer = self.loop.call_later(seconds, self.tick)

    def tick(self):
        if not self.alive:
            return
        self.service.tick()
        if self.world.daemon.spool:
            self.spawn(self.requests.take_spool())
        self.tick_after(main.TICK_SECONDS if self.world.now - self.busy_at < BUSY_SECONDS else IDLE_TICK_SECONDS)

    def may_crash(self, hazard):
        """Return whether the process still lives."""
        if self.alive and self.world.strikes(hazard):
            self.world.daemon.crash()
        return self.alive

    def die(self):
        self.alive = False
        for link in self.links:
            link.close()
        self.world.after(0, self.bury)

    def bury(self):
        for _ in range(UNWINDINGS):
            # What a dead process would have gone on to do is of no account.
            with contextlib.suppress(Exception):
                self.loop.drain()
            for task in self.tasks:
                task.cancel()
        self.loop.closed = True


class Peer:
    """A connection to the control socket. It stands in for the daemon's `Peer`, and for that one's stream."""

    def __init__(self, life, on_frame, on_close):
        self.life, self.on_frame, self.on_close = life, on_frame, on_close
        self.inward, self.outward = Pipe(life.world), Pipe(life.world)
        self.writer = self.transport = self
        self.pid, self.closed = 0, False
        life.links.append(self)

    def request(self, number, request):
        self.inward.put(self.arrive, number, request)

    def arrive(self, number, request):
        if not self.closed:
            self.life.spawn(self.answer(number, request))

    async def answer(self, number, request):
        try:
            self.send({"id": number, "result": await self.life.requests.handle(self, request)})
        except Refused as refusal:
            self.send({"id": number, "result": refusal})

    def send(self, frame):
        if self.closed or ("push" in frame and not self.life.may_crash("crash before a send")):
            return
        if "letters" in frame:
            self.life.world.watch.pushed(frame)
        self.outward.put(self.on_frame, frame)
        if "push" in frame:
            self.life.may_crash("crash after a send")

    def hang_up(self):
        self.inward.put(self.life.loop.call_soon, self.close)

    def close(self):
        if not self.closed:
            self.closed = True
            self.outward.put(self.on_close)
            if self.life.alive:
                self.life.loop.call_soon(self.life.service.on_close, self)

    async def answers_ping(self, seconds):
        await asyncio.sleep(0.005)
        return not self.closed

    def is_closing(self):
        return self.closed

    def get_write_buffer_size(self):
        return 0


class Link:
    """A client that redials and repeats its unanswered requests, as `abg mcp` does."""

    def __init__(self, world, greeting=None, on_push=None):
        self.world, self.greeting, self.on_push = world, greeting, on_push
        self.peer, self.pending, self.count = None, {}, 0
        self.ready = self.ended = self.waits = False
        self.dial()

    def dial(self):
        self.waits = False
        if self.ended or self.peer or not (self.pending or self.greeting):
            return
        self.peer = self.world.daemon.dial(self.receive, self.closed)
        if not self.peer:
            self.closed()
        elif self.greeting:
            self.peer.request(0, self.greeting())
        else:
            self.resend()

    def closed(self):
        self.peer, self.ready = None, False
        if not self.waits:
            self.waits = True
            self.world.after(REDIAL_SECONDS, self.dial)

    def resend(self):
        self.ready = True
        for number, (request, _) in self.pending.items():
            self.peer.request(number, request)

    def request(self, request, done=lambda result: None):
        self.count += 1
        self.pending[self.count] = request, done
        if self.ready:
            self.peer.request(self.count, request)
        elif not self.waits:
            self.dial()

    def call(self, request):
        """For a `Script` to yield."""
        return lambda done: self.request(request, done)

    def receive(self, frame):
        if self.ended:
            return
        if "letters" in frame:
            self.on_push(frame)
        elif frame.get("id") == 0:
            self.peer.hang_up() if isinstance(frame["result"], Refused) else self.resend()
        elif entry := self.pending.pop(frame.get("id"), None):
            entry[1](frame["result"])

    def end(self):
        self.ended = True
        if self.peer:
            self.peer.hang_up()
