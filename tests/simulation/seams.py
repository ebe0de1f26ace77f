"""Where the production code meets the machine, and what it meets instead. All that is not named here is real."""

import contextlib
import logging
import secrets
import time
import uuid
from unittest.mock import patch

import anyio

from bridge.agents.claude import machine, transcript
from bridge.agents.codex import rpc, server
from bridge.core import commands, task_flow
from bridge.core.budget import queries
from bridge.core.state import AGENTS, CODEX
from bridge.daemon import main, service
from bridge.runtime import engine, opening
from bridge.system import processes
from protocol import control
from protocol.events.budget import Configured
from protocol.events.files import CheckFinished
from protocol.events.process import ServerExited
from store import spool
from store.writer import LogWriter

# Far more often than in production, so that most restarts begin from a snapshot.
SNAPSHOT_EVENTS = 25
POLL_SECONDS = 90

world = None


class Log(LogWriter):
    """The real log in memory, with a crash on each side of every commit."""

    def __init__(self, path):
        self.life, self.written = world.daemon.life, []
        super().__init__(path)

    def connect(self):
        return world.daemon.db

    def append(self, seq, at, event):
        if self.life.alive:
            super().append(seq, at, event)
            self.written.append((seq, at, event))

    def commit(self):
        if self.written and self.life.may_crash("crash before a commit"):
            super().commit()
            written, self.written = self.written, []
            world.watch.committed(written)
            self.life.stir()
            self.life.may_crash("crash after a commit")

    def save_snapshot(self, *snapshot):
        if self.life.alive:
            world.counts["snapshot"] += 1
            super().save_snapshot(*snapshot)


def open_log(path):
    return opening.resume(Log(path), needs_mending=False)


class Engine(engine.Engine):
    def abandon(self, error):
        """The simulated disk never fails, so this is a bug, and must not be recovered from."""
        if self.log.life.alive:
            world.after(0, fail, error)
        raise error


def fail(error):
    raise error


class Server(server.Server):
    unreachable = has_other_access = False

    def __init__(self, port):
        super().__init__(port, "")

    async def start(self):
        pid, life = next(world.serial), world.daemon.life
        await self.note_start(pid)
        if life and life.alive:
            world.codex.start(pid)

    async def stop(self, reason):
        if self.port.agent.process:
            await self.port.ask(commands.Note(ServerExited(CODEX, reason)))

    async def connect(self):
        return rpc.Rpc(world.codex.accept(world.daemon.life))


class SettingsWatcher:
    def __init__(self, engine, overrides):
        self.engine, self.overrides = engine, overrides

    def refresh(self):
        if not self.engine.state.configured:
            self.engine.tell(commands.Note(Configured(world.settings)))


class QuotaFeed:
    """Claude's status line, and a probe of both accounts where the seed has one."""

    def __init__(self, engine, codex, environment):
        self.engine, self.seen = engine, None

    def refresh(self):
        if (reading := world.claude.status_line) is not self.seen:
            self.seen = reading
            self.engine.tell(control.Quota("claude", reading))

    tick = refresh

    async def run(self):
        while world.has_probe:
            for name in AGENTS:
                reading = world.accounts[name].probe()
                self.engine.tell(control.Quota(name, reading) if reading else commands.LoseProbe(name, "no answer"))
            self.engine.tell(commands.Advise(cooldown_free=False))
            await anyio.sleep(max(POLL_SECONDS, queries.poll_delay(self.engine.state.ledger, time.time())))


class Jobs:
    """A work tree whose hash is a counter, and a check that fails now and then."""

    def __init__(self, engine):
        self.engine, self.changed = engine, anyio.Event()
        engine.on_commit.append(lambda records: engine.state.tasks and self.changed.set())

    async def tree_hash(self):
        return world.tree

    async def run(self):
        while True:
            self.changed = anyio.Event()
            if (task := task_flow.next_job(self.engine.state)) is None:
                await self.changed.wait()
            elif task.step == "queued":
                await self.engine.ask(commands.BeginTask(task.id, None))
            else:
                await anyio.sleep(world.between(0.1, 5))
                passed = world.chance(0.8)
                finished = CheckFinished(task.id, "tests", "passed" if passed else "failed", int(not passed), "", 1)
                await self.engine.ask(commands.Note(finished))
                await self.engine.ask(commands.ConcludeChecks(task.id, world.tree if passed else ""))


class Transcript(transcript.Transcript):
    def new_rows(self):
        rows = world.claude.transcripts.get(self.path, ())
        for row in rows[self.offsets.get(self.path, 0) :]:
            self.offsets[self.path], self.grew_at = self.offsets.get(self.path, 0) + 1, row.at
            yield row


class ClaudeMachine(machine.Machine):
    follow = Transcript

    def __init__(self, pair):
        self.pair, self.environment = pair, None

    def read_session(self, config_dir, pid):
        return world.claude.session_file(pid)

    def find_transcript(self, config_dir, session):
        return session

    def bookmark(self, agent):
        return world.claude.bookmarks.get(agent) or machine.Bookmark()

    def keep_bookmark(self, agent, bookmark):
        if world.daemon.life:
            world.claude.bookmarks[agent] = bookmark


def take_from_spool(path):
    if world.daemon.life:
        world.daemon.spool.pop(path, None)


@contextlib.contextmanager
def installed():
    """Within this, `enter` says which world the production code lives in."""
    swaps = {
        time: {"time": lambda: world.time(), "monotonic": lambda: world.now},
        uuid: {"uuid4": lambda: world.name("uuid")},
        secrets: {"choice": lambda letters: letters[0], "token_hex": lambda size: "00" * size},
        processes: {
            "is_alive": lambda pid, birth: pid in (world.codex.pid, world.claude.pid),
            "is_stopped": lambda pid: False,
            "birth_of": lambda pid: "",
        },
        spool: {"waiting": lambda pair: iter(list(world.daemon.spool.items()))},
        engine: {"open_log": open_log, "SNAPSHOT_EVENTS": SNAPSHOT_EVENTS},
        main: {"Engine": Engine, "register": lambda pair: None},
        service: {
            "SettingsWatcher": SettingsWatcher,
            "QuotaFeed": QuotaFeed,
            "Jobs": Jobs,
            "Machine": ClaudeMachine,
            "MemberServer": Server,
            "Alerts": lambda *_: None,
            "Indexer": lambda *_: None,
            "remove": take_from_spool,
        },
        service.Service: {"check_grant": lambda *_: None},
    }
    with contextlib.ExitStack() as stack:
        for target, names in swaps.items():
            stack.enter_context(patch.multiple(target, **names))
        logging.disable()
        stack.callback(logging.disable, logging.NOTSET)
        yield


def enter(new_world):
    global world
    world = new_world
