"""Damaged caches are rebuilt. A damaged or newer log is reported, and not one byte of it changes."""

import json
import os
import shutil

import pytest

from bridge.runtime import integrity
from bridge.runtime.opening import ALWAYS_CHECKED_BYTES
from protocol.events.mail import MessageQueued
from store.reader import Log
from store.schema import FORMAT_VERSION
from store.search import Indexer
from store.writer import LogWriter
from tests.store import logs

CACHES = ("events_by_type", "events_by_key", "snapshots", "search_data")


@pytest.fixture
def pair(standin):
    pair = logs.pair_in(standin)
    with LogWriter(pair.log) as log:
        logs.append(log, logs.conversation(40))
        logs.snapshot(log)
        for _ in range(3):
            Indexer(log).catch_up(log.last_seq)
    return pair


def answers(sandbox):
    return sandbox.history(), sandbox.history("--search", "needle7")


def refusal(sandbox, *command):
    result = sandbox.abg(*command, "--json", check=False)
    assert result.returncode == 1, result.stdout + result.stderr
    return json.loads(result.stdout)


def test_damaged_caches_change_no_answer_and_are_rebuilt(standin, pair):
    before = answers(standin)
    for page in [logs.root_page(pair.log, name) for name in CACHES]:
        logs.wipe(pair.log, page)
    assert answers(standin) == before
    assert "every event is whole" in refusal(standin, "log", "verify")["error"]
    standin.abg("start")
    assert standin.abg_json("log", "verify")["ok"]
    assert answers(standin) == before


def test_deleted_caches_change_no_answer_and_are_rebuilt(standin, pair):
    before = answers(standin)
    for cache in ("INDEX events_by_type", "INDEX events_by_key", "TABLE snapshots", "TABLE search"):
        logs.sql(pair.log, f"DROP {cache}")
    assert answers(standin) == before
    standin.abg("start")
    standin.wait_for(lambda: {name for (name,) in logs.sql(pair.log, "SELECT name FROM sqlite_master")} > set(CACHES))


@pytest.mark.parametrize("index", CACHES[:2])
def test_a_reader_does_without_a_damaged_index(tmp_path, index):
    def read():
        with Log(str(path)) as log:
            lists = [list(log.select(MessageQueued, newest_first=order)) for order in (False, True)]
            return lists, [log.find(f"key:human:{number}") for number in range(0, 601, 50)]

    path = logs.write(tmp_path / "events.db", logs.conversation(600))
    before = read()
    # A leaf in the middle, so that the damage shows only after some rows have been read.
    logs.wipe(path, logs.page_with(path, "message.queued\x03\x53" if index == CACHES[0] else "key:human:300\x03"))
    assert "every event is whole" in integrity.verify(str(path))[0]
    assert read() == before


def test_a_large_log_is_mended_once_its_index_shows_damage(standin, pair):
    with LogWriter(pair.log) as log:
        text = "x" * ALWAYS_CHECKED_BYTES
        logs.append(log, [MessageQueued(f"m41-{logs.SALT}", "codex", "claude", text, urgency="filtered")])
    logs.wipe(pair.log, logs.root_page(pair.log, "events_by_key"))
    assert standin.abg_json("send", "codex", "Hello", "--wait")["answer"] == "echo: Hello"
    assert integrity.verify(pair.log) == []


def crash_with_a_wal(path):
    """Leave a commit in the WAL, which any writer would move into the log as it closed."""
    with LogWriter(path) as log:
        logs.append(log, [MessageQueued(f"m41-{logs.SALT}", "human", "claude", "The last")])
        for suffix in ("", "-wal"):
            shutil.copy(path + suffix, f"{path}{suffix}.crashed")
    for suffix in ("", "-wal"):
        os.replace(f"{path}{suffix}.crashed", path + suffix)


def test_a_damaged_log_is_reported_and_left_untouched(standin, pair):
    crash_with_a_wal(pair.log)
    logs.wipe(pair.log, logs.page_with(pair.log, "needle15 "))
    before = logs.contents(pair.log)
    for command in (["send", "codex", "Hello"], ["log", "verify"], ["log", "backup", "copy.db"]):
        assert "abg log salvage" in refusal(standin, *command)["error"]
    assert "abg log salvage" in standin.abg("status", check=False).stdout
    assert logs.contents(pair.log) == before and all(before)
    assert not (standin.project / "copy.db").exists()


def test_a_newer_log_is_refused_and_left_untouched(standin, pair):
    logs.sql(pair.log, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = logs.contents(pair.log)
    for command in (["send", "codex", "Hello"], ["status"], ["log", "verify"], ["log", "salvage"]):
        assert "upgrade abg" in refusal(standin, *command)["error"]
    assert logs.contents(pair.log) == before


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("DELETE FROM events WHERE seq = 5", "event 5 is missing"),
        ("UPDATE events SET body = '{}' WHERE seq = 5", "event 5 does not match its checksum"),
        ("UPDATE events SET body = '{}', crc = NULL WHERE seq = 5", "event 5: Object missing"),
        ("UPDATE events SET type = 'message.qeued' WHERE seq = 5", "event 5 has the unknown type"),
        ("PRAGMA user_version = 0", "no format version"),
    ],
)
def test_verify_names_the_damage(tmp_path, damage, words):
    path = str(logs.write(tmp_path / "events.db", logs.conversation(3)))
    assert integrity.verify(path) == []
    for statement in ("DROP TRIGGER events_stay", "DROP TRIGGER events_last", damage):
        logs.sql(path, statement)
    assert words in integrity.verify(path)[0]


def test_a_backup_of_a_live_log_is_whole_and_replaces_nothing(standin, pair):
    standin.abg("send", "claude", "Still in the WAL")
    copy = standin.project / "copy.db"
    count = standin.abg_json("log", "backup", "copy.db")["events"]
    assert standin.abg_json("log", "verify", "copy.db")["events"] == count
    assert logs.sql(copy, "SELECT count(*) FROM events WHERE body LIKE '%Still in the WAL%'") == [(1,)]
    assert list(standin.project.iterdir()) == [copy] and copy.stat().st_mode & 0o077 == 0
    before = copy.read_bytes()
    assert refusal(standin, "log", "backup", "copy.db")["code"] == "file_exists"
    assert copy.read_bytes() == before
    copy.write_bytes(before.replace(b"Still in", b"Stall in"))
    assert f"`abg log salvage --backup {copy}`" in refusal(standin, "log", "verify", "copy.db")["error"]
