"""The parts that the daemon is passed in place of the computer's. All that is not named here or in `disk` is real."""

import contextlib
import random
from functools import partial

import anyio

from bridge.agents.acp import membership
from bridge.agents.acp.launch import Invocation
from bridge.agents.acp.machine import Running
from bridge.agents.acp.rpc import FRAMING
from bridge.agents.claude import machine, transcript
from bridge.agents.codex import rpc, server
from bridge.agents.pipes import Pipes
from bridge.config.agents import AgentSetting
from bridge.core import commands
from bridge.core.budget import queries
from bridge.core.pair import AGENTS
from bridge.daemon.parts import Parts
from bridge.runtime import engine, opening
from bridge.views import alerts
from protocol.events.tasks import TaskEnded
from store.async_reader import AsyncLog
from store.pairs import Pair
from store.writer import LogWriter
from tests.simulation.checkers import Reader
from tests.simulation.disk import Disk
from tests.simulation.world import fail

PAIR = Pair("simulated", "main", "/project", "/nonexistent/state")
POLL_SECONDS = 90
# Members that the person may have added. The first one's history shows what it received, and the second one's does not.
ADDED = {"third": AgentSetting(("opencode", "acp")), "fourth": AgentSetting(("gemini", "--acp"))}
GUESTS = tuple(membership.profile(name, setting) for name, setting in ADDED.items())


def parts_for(life):
    its_engine = Engine(life)
    return Parts(
        engine=its_engine,
        host=Host(life),
        disk=Disk(life),
        settings=SettingsWatcher(life.world, its_engine),
        quota=lambda codex: QuotaFeed(life.world, its_engine),
        notifier=Notifier(life),
        claude=ClaudeMachine(life),
        acp=AcpMachine(life),
        member_server=partial(Server, life),
        session_server=partial(Server, life),
        forge=lambda repository: life.world.forge.connect(life),
        link=partial(life.world.link_for, life),
    )


class Log(LogWriter):
    """The real log in memory, with a crash on each side of every commit."""

    def __init__(self, life, path):
        self.life, self.world, self.written = life, life.world, []
        super().__init__(path)

    def connect(self):
        return self.world.daemon.db

    def append(self, seq, at, event):
        if self.life.alive:
            super().append(seq, at, event)
            self.written.append((seq, at, event))

    def commit(self):
        if self.written and self.life.may_crash("crash before a commit"):
            super().commit()
            written, self.written = self.written, []
            self.world.watch.committed(written)
            self.life.stir()
            self.life.may_crash("crash after a commit")

    def save_snapshot(self, *snapshot):
        if self.life.alive:
            self.world.counts["snapshot"] += 1
            super().save_snapshot(*snapshot)


class Rows:
    """What `AsyncLog` uses of aiosqlite, with no thread."""

    def __init__(self, db, rows=()):
        self.db, self.rows = db, list(rows)

    async def execute(self, query, values):
        await anyio.sleep(0.002)
        return Rows(self.db, self.db.execute(query, values))

    async def execute_fetchall(self, query, values):
        return (await self.execute(query, values)).rows

    async def fetchmany(self, count):
        some, self.rows = self.rows[:count], self.rows[count:]
        return some


class Engine(engine.Engine):
    # Far more often than in production, so that most restarts begin from a snapshot.
    snapshot_events = 40

    def __init__(self, life):
        self.life, rows = life, Rows(life.world.daemon.db)
        super().__init__(
            PAIR,
            life.world.time,
            lambda path: opening.resume(Log(life, path), needs_mending=False),
            lambda path: contextlib.nullcontext(AsyncLog(path, rows)),
        )

    def abandon(self, error):
        """The simulated disk never fails, so this is a bug, and must not be recovered from."""
        if self.life.alive:
            self.life.world.after(0, fail, error)
        raise error


class Host:
    pid, installed_at = -1, 0

    def __init__(self, life):
        self.life, self.spool, self.random = life, life.world.daemon.spool, random.Random(life.world.entropy)

    def is_alive(self, pid, birth):
        return self.life.world.is_alive(pid)

    def lineage(self, pid):
        return {pid}

    def has_launchers(self):
        return False

    in_maintenance = has_launchers

    def spooled(self):
        return iter(list(self.spool.items()))

    def unspool(self, path):
        if self.life.alive:
            self.spool.pop(path, None)


class SettingsWatcher:
    def __init__(self, world, its_engine):
        self.world, self.engine, self.overrides = world, its_engine, {}

    def refresh(self):
        if not self.engine.state.config.loaded:
            self.engine.tell(commands.Configure(self.world.settings))
            self.engine.tell(commands.Enrol(self.world.guests))


class QuotaFeed:
    """Claude's status line, and a probe of the pair's accounts where the seed has one."""

    def __init__(self, world, its_engine):
        self.world, self.engine, self.seen = world, its_engine, None

    def refresh(self):
        if (reading := self.world.claude.status_line) is not self.seen:
            self.seen = reading
            self.engine.tell(commands.TakeReading("claude", reading))

    tick = refresh

    async def run(self):
        while self.world.has_probe:
            for name in AGENTS:
                reading = self.world.accounts[name].probe()
                self.engine.tell(
                    commands.TakeReading(name, reading) if reading else commands.LoseProbe(name, "no answer")
                )
            self.engine.tell(commands.Advise(cooldown_free=False))
            await anyio.sleep(max(POLL_SECONDS, queries.poll_delay(self.engine.state.ledger, self.world.time())))


class Notifier:
    """The person's alert command, which fails at times."""

    def __init__(self, life):
        self.life, self.world = life, life.world

    async def news_of_end(self, record):
        log = Reader(self.world.daemon.db)
        is_tasks = isinstance(record.event, TaskEnded)
        return alerts.task_news(log, record) if is_tasks else alerts.run_news(PAIR, log, record)

    def calls_for(self, alert):
        return {"command": alert}

    async def place(self, alert):
        await anyio.sleep(self.world.between(0.01, 1))
        if not self.life.alive or self.world.strikes("alert command fails"):
            return "it exited with status 1"
        self.world.alerts[alert["seq"]] = alert
        return ""


class Server(server.Server):
    """The app-server of any agent of Codex's kind."""

    unreachable = has_old_login = has_other_access = is_stopped = False

    def __init__(self, life, port):
        super().__init__(port, "")
        self.life, self.world = life, life.world
        self.codex = self.world.server_of(port.agent.profile)

    @property
    def alive(self):
        process = self.port.agent.link.process
        return process is not None and process.pid == self.codex.pid

    def obstacle(self):
        return None

    def reason_for_death(self):
        return "it died"

    async def start(self):
        pid = next(self.world.serial)
        await self.port.ask(commands.ServerUp(self.port.name, pid, "", self.socket))
        if self.life.alive and self.world.can_start(self.port.name, self.port.cwd):
            self.codex.start(pid, self.port.cwd)

    async def stop(self, reason):
        if self.life.alive and self.codex.pid:
            self.codex.crash()
        self.port.tell(commands.ServerDown(self.port.name, reason))

    async def clean_up(self):
        if self.life.alive:  # A dead daemon's state may be ahead of the log, where the session goes on.
            self.world.servers.pop(self.port.name, None)

    async def connect(self):
        return rpc.Rpc(self.codex.accept(self.life))


class Transcript(transcript.Transcript):
    def __init__(self, world, path, offsets):
        super().__init__(path, offsets)
        self.rows = world.transcripts[path]

    def new_rows(self):
        for row in self.rows[self.offsets.get(self.path, 0) :]:
            self.offsets[self.path], self.grew_at = self.offsets.get(self.path, 0) + 1, row.at
            yield row


class ClaudeMachine(machine.Machine):
    def __init__(self, life):
        self.life, self.world = life, life.world

    def new_id(self):
        return self.world.name("uuid")

    def birth_of(self, pid):
        return ""

    def is_alive(self, known):
        return known is not None and self.world.is_alive(known.pid)

    def is_stopped(self, known):
        return False

    def follow(self, path, offsets):
        return Transcript(self.world, path, offsets)

    def read_session(self, config_dir, pid):
        return self.world.claude.session_file(pid)

    def find_transcript(self, config_dir, session):
        return session

    async def has_conversation(self, path):
        await anyio.sleep(0.002)
        return bool(self.world.transcripts.get(path))

    def bookmark(self, agent):
        return self.world.daemon.bookmarks.get(agent) or machine.Bookmark()

    def keep_bookmark(self, agent, bookmark):
        if self.life.alive:
            self.world.daemon.bookmarks[agent] = bookmark

    def obstacle(self, profile, access):
        return None

    @contextlib.asynccontextmanager
    async def start(self, opening):
        await anyio.sleep(self.world.between(0.05, 2))
        if not (self.life.alive and self.world.can_start(opening.profile.name, opening.cwd)):
            raise OSError("it did not start")
        claude = self.world.headless_claude(self.life, opening)
        try:
            yield claude
        finally:
            if self.life.alive:
                claude.kill()


class AcpMachine:
    def __init__(self, life):
        self.life, self.world = life, life.world

    def obstacle(self, port):
        return None

    @contextlib.asynccontextmanager
    async def start(self, port):
        await anyio.sleep(self.world.between(0.05, 5))
        if not (self.life.alive and self.world.can_start(port.name, port.cwd)):
            raise OSError("it did not start")
        agent = self.world.acp_agent(self.life, port.agent.profile, port.cwd, port.access)
        launch, tools_reached = Invocation([], {}, port.access, ADDED[port.agent.member]), anyio.Event()
        tools_reached.set()
        try:
            async with Pipes(port.name, agent, FRAMING).open() as pipes:
                yield Running(launch, pipes, "", {}, tools_reached)
        finally:
            if self.life.alive:
                agent.kill()

    async def clean_up(self, port):
        pass
