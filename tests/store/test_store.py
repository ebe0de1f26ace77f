import os
import shutil
import sqlite3
import subprocess
import sys

import anyio
import pytest

from bridge.core.state import State
from bridge.runtime import integrity, replay
from protocol.events.mail import MessageQueued, MessagesSent
from store.async_reader import reading
from store.reader import Log
from store.writer import LogWriter
from tests.store import logs

EVENTS = list(logs.conversation(30))


@pytest.fixture
def log(tmp_path):
    with LogWriter(str(tmp_path / "events.db")) as log:
        yield log


def test_events_read_back_as_written(log):
    logs.append(log, EVENTS)
    assert [(record.seq, record.event) for record in log.read()] == list(enumerate(EVENTS, 1))
    assert [record.seq for record in log.select(MessageQueued, MessagesSent, after=2, through=6)] == [3, 5, 6]
    assert (log.find("key:human:2").seq, log.find("key:human:31")) == (5, None)


def test_commits_are_synced(log):
    settings = {"journal_mode": "wal", "synchronous": 2, "fullfsync": 1}
    assert {name: log.db.execute(f"PRAGMA {name}").fetchone()[0] for name in settings} == settings


def test_a_message_is_found_by_its_id_on_the_daemons_reader(log):
    async def find(*ids):
        async with reading(log.path) as reader:
            return [await reader.find_message(asked) for asked in ids]

    logs.append(log, logs.conversation(300))
    found = anyio.run(find, "m1", f"m30-{logs.SALT}", "m301", "m1-z", "m", "", "%")
    assert [record and record.seq for record in found] == [2, 89, None, None, None, None, None]


def test_readers_see_only_what_is_committed(log):
    log.append(1, 0, EVENTS[0])
    with Log(log.path) as reader:
        assert reader.last_seq == 0
        log.commit()
        assert reader.last_seq == 1
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            reader.db.execute("DELETE FROM snapshots")


@pytest.mark.parametrize("statement", ["UPDATE events SET at = 0", "DELETE FROM events"])
def test_the_log_is_append_only(log, statement):
    logs.append(log, EVENTS)
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        logs.sql(log.path, statement)


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 shell")
def test_the_sqlite_shell_reads_a_live_log(log):
    logs.append(log, EVENTS)
    query = "SELECT seq, type, json_extract(body, '$.from') FROM events WHERE seq = 2"
    shell = subprocess.run(["sqlite3", "-init", "/dev/null", "-readonly", log.path, query], capture_output=True)
    assert shell.stdout == b"2|message.queued|human\n"


def test_replay_is_the_same_with_and_without_snapshots(log):
    logs.append(log, EVENTS[:41])
    logs.snapshot(log)
    logs.append(log, EVENTS[41:])
    assert replay.nearest_snapshot(log).seq == 41
    for seq in (0, 40, 41, 42, len(EVENTS)):
        plain = replay.catch_up(State(), log, through=seq)
        assert plain.seq == seq
        assert replay.replay(log, through=seq) == replay.replay(log, until=logs.START + seq) == plain


def test_a_snapshot_is_marked_with_all_the_code_that_folds():
    script = "import sys, bridge.core.evolve\nfor module in sys.modules.values(): print(vars(module).get('__file__'))"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=replay.ROOT, text=True).splitlines()
    folding = {path for path in loaded if os.path.relpath(path, replay.ROOT).startswith(("bridge/", "protocol/"))}
    assert folding - set(replay.folding_paths()) == {f"{replay.ROOT}/bridge/__init__.py"}


def test_a_snapshot_of_other_code_is_discarded(log):
    logs.append(log, EVENTS[:5])
    logs.snapshot(log, code=replay.code_mark() + 1)
    assert replay.nearest_snapshot(log).seq == 0
    logs.append(log, EVENTS[5:])
    logs.snapshot(log)
    assert logs.sql(log.path, "SELECT seq, code FROM snapshots") == [(len(EVENTS), replay.code_mark())]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE snapshots SET state = CAST(replace(state, 'secret', 'forged') AS BLOB)",
        "UPDATE snapshots SET state = 'text'",
        "UPDATE snapshots SET state = x'', crc = 0",
        "DROP TABLE snapshots",
    ],
)
def test_a_bad_snapshot_changes_nothing(log, damage):
    logs.append(log, EVENTS)
    before = replay.replay(log)
    logs.snapshot(log)
    logs.sql(log.path, damage)
    assert replay.nearest_snapshot(log).seq == 0
    assert replay.replay(log) == before


def test_a_missing_log_reads_as_empty_and_stays_missing(tmp_path):
    with Log(str(tmp_path / "events.db")) as log:
        assert replay.replay(log) == State()
    assert not list(tmp_path.iterdir())


def test_a_path_is_not_read_as_a_uri(tmp_path):
    path = logs.write(tmp_path / "a?b#c%41 d.db", EVENTS)
    assert integrity.backup(str(path), str(tmp_path / "copy?.db")) == len(EVENTS)
