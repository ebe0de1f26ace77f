"""Asking about a frozen log: the real commands, run in this process at the time of the log's last event."""

import contextlib
import io
import json
import os
import sqlite3
import subprocess
import sys
import time
from unittest.mock import patch

from bridge.core.decide import react
from bridge.system import processes
from cli.dispatch import dispatch
from store.files import remove
from store.pairs import find_pair, register
from tests.releases import manual, pins

FORMAT_1 = """
CREATE TABLE events (seq INTEGER PRIMARY KEY, at REAL NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL);
CREATE TRIGGER events_stay BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER events_last BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE INDEX events_by_type ON events (type);
CREATE INDEX events_by_key ON events (json_extract(body, '$.key')) WHERE json_extract(body, '$.key') IS NOT NULL;
CREATE TABLE snapshots (
    seq INTEGER PRIMARY KEY, at REAL NOT NULL, code INTEGER NOT NULL, crc INTEGER NOT NULL, state BLOB NOT NULL
);
"""
SCHEMAS = {1: FORMAT_1, 2: f"{FORMAT_1} ALTER TABLE events ADD COLUMN crc INTEGER;"}
MOST_EVENTS = 300
HOLD_LOCK = "import fcntl, sys; fcntl.lockf(file := open(sys.argv[1], 'w'), fcntl.LOCK_EX); print(flush=True); input()"


def write_log(path, version, rows):
    """As the release of that format wrote it, whatever the writer does today."""
    for suffix in ("", "-wal", "-shm"):
        remove(path + suffix)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; {SCHEMAS[version]}")
        db.execute(f"PRAGMA user_version = {version}")
        db.executemany(f"INSERT INTO events VALUES (?, ?, ?, ?{', ?' * (version > 1)})", rows)


def go_on(state, now):
    """Let the core's rules run until they rest. One whose event changes nothing would go on for ever."""
    events = []

    def record(event):
        events.append(event)
        assert len(events) < MOST_EVENTS, f"the core never comes to rest: {event}"

    react(state, now, record)


class Asker:
    def __init__(self, pair):
        self.pair, self.shown = pair, None

    def show(self, story, seq):
        if self.shown != (story, seq):
            write_log(self.pair.log, story.format, story.rows[:seq])
            self.shown = (story, seq)

    def ask(self, story, seq, question):
        """The facts of the answer to a command."""
        self.show(story, seq)
        with patch.object(time, "time", lambda: story.rows[seq - 1][1]):
            answer = json.loads(run(*question.split(), "--json")[1])
        return pins.facts(manual.shown(answer, manual.shape_of(question)), question)


def run(*arguments):
    """The exit status and the standard output of `abg`."""
    with contextlib.redirect_stdout(io.TextIOWrapper(output := io.BytesIO(), encoding="utf-8")):
        return dispatch(list(arguments)), output.getvalue()


@contextlib.contextmanager
def new_pair(directory):
    """This process moves into a new project, with a home and a state directory of its own."""
    (directory / "project").mkdir()
    environ = {"HOME": str(directory), "AGENTBRIDGE_STATE_DIR": str(directory / "state"), "PATH": os.defpath}
    with patch.dict(os.environ, environ, clear=True), contextlib.chdir(directory / "project"):
        register(pair := find_pair())
        yield pair


@contextlib.contextmanager
def running_pair(directory):
    """An `Asker` for whom the daemon, and every process that a log names, seem to be running."""
    with new_pair(directory) as pair, patch.object(processes, "is_alive", lambda pid, birth: True):
        holder = [sys.executable, "-c", HOLD_LOCK, pair.path("daemon.lock")]
        with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
            daemon.stdout.readline()
            try:
                yield Asker(pair)
            finally:
                daemon.kill()
