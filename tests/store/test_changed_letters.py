"""One changed letter or timestamp, in either format: no command is stuck on it, or ends in a traceback."""

import contextlib
import json
import re
import shlex
import sqlite3
from pathlib import Path
from random import Random

import pytest

from bridge.runtime import integrity, replay
from protocol.events import DECODERS
from store.reader import Log
from store.writer import LogWriter
from tests.core.driver import Driver
from tests.releases import asking, pins
from tests.store import logs

STORIES = pins.stories(pins.RELEASES[0])
QUERIES = ("status", "budget", "inbox", "history --all", "task list", "stats", "report --since 0", "export")
TIMES = (-1.0, 1e300, 1e12, "noon", b"\0")
CHANGES = 30


def write(path, rows, version):
    asking.write_log(path, 1, rows if version == 1 else [])
    if version > 1:
        with LogWriter(path) as log:
            for seq, at, kind, body in rows:
                log.append(seq, at, DECODERS[kind](body))
            log.commit()


def change_time(path, seq, value):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("DROP TRIGGER events_stay")
        db.execute("UPDATE events SET at = ? WHERE seq = ?", (value, seq))


def change_letter(path, random):
    """The first of a value, where it is the hardest to notice."""
    bodies, data = logs.sql(path, "SELECT CAST(body AS BLOB) FROM events"), Path(path).read_bytes()
    body = random.choice([body for (body,) in bodies if body in data])  # A long one may span pages.
    place = random.choice([found.end() for found in re.finditer(rb'":[\["]*', body)][1:])
    letter = random.choice([other for other in b"x7" if other != body[place]])
    Path(path).write_bytes(data.replace(body, body[:place] + bytes([letter]) + body[place + 1 :]))


def refusals():
    found = (asking.run(*query.split(), "--json") for query in QUERIES)
    return [json.loads(output)["error"] for status, output in found if status]


def mend_or_go_on(pair, now):
    """Return whether verify found damage."""
    problems = integrity.verify(pair.log)
    assert all(problems and "`abg log salvage`" in refusal for refusal in refusals())
    if problems:
        assert asking.run("log", "salvage")[0] == 0
        assert integrity.verify(pair.log) == refusals() == []
    with Log(pair.log) as log:
        asking.go_on(replay.replay(log), now + 100)
    return bool(problems)


@pytest.mark.parametrize("version", [1, 2])
def test_verify_finds_what_any_command_would_and_salvage_mends_it(tmp_path, version):
    found = []
    with asking.new_pair(tmp_path) as pair:
        for seed in range(CHANGES):
            rows = (random := Random(seed)).choice(STORIES).rows
            write(pair.log, rows, version)
            if seed < len(TIMES):
                change_time(pair.log, random.randint(1, len(rows)), TIMES[seed])
            else:
                change_letter(pair.log, random)
            found.append(mend_or_go_on(pair, rows[-1][1]))
    assert all(found) if version > 1 else any(found)


def a_run_in_place(tmp_path):
    return 1, pins.Story(pins.RELEASES[0] / "ends-in-review.log.jsonl").rows


def a_night_in_worktrees(tmp_path):
    night = Driver(tmp_path / "night.db")
    with night.log as log:
        night.run("a", "b", "c<a")
        night.finish("t1")
        night.build(task="t2")
        night.begin(night.get("t3").actor)
        return 2, [row[:4] for row in log.rows()]


@pytest.mark.parametrize("story", [a_run_in_place, a_night_in_worktrees])
def test_tasks_outlive_the_loss_of_an_event_of_any_type(tmp_path, story):
    version, rows = story(tmp_path)
    with asking.new_pair(tmp_path) as pair:
        for seq in {kind: seq for seq, _, kind, _ in reversed(rows)}.values():
            write(pair.log, rows, version)
            change_time(pair.log, seq, -1)
            assert mend_or_go_on(pair, rows[-1][1])
            assert asking.run("task", "show", "t2")[0] == 0


@pytest.mark.parametrize("version", [1, 2])
def test_the_advised_command_mends_a_named_pair(standin, version):
    standin.abg("--pair", "night", "start")
    standin.abg("--pair", "night", "kill")
    path = standin.status("--pair", "night")["log"]
    rows = pins.Story(pins.RELEASES[0] / "ends-with-mail-in-flight.log.jsonl").rows
    write(path, rows, version)
    with open(path, "r+b") as file:
        file.seek(file.read().rindex(b'"to":"codex","text":"Then this."'))
        file.write(b'"to":"cmdex"')
    refusal = standin.abg("--pair", "night", "send", "claude", "Hello", check=False).stderr
    assert f"event {len(rows)} " in refusal
    assert standin.abg("--pair", "night", "log", "verify", check=False).stderr == refusal
    assert "1 message.queued" in standin.run(*shlex.split(refusal.split("`")[1])).stdout
    assert standin.abg_json("--pair", "night", "send", "claude", "Hello")["id"] == "m11-salt"


def test_a_long_list_that_meets_damage_ends_in_a_line_with_the_error(sandbox):
    path = logs.write(logs.pair_in(sandbox).log, logs.conversation(1000))
    assert len(sandbox.history()) == len(sandbox.abg_json("export")["messages"]) == 1000
    change_time(path, 2999, 1.0)
    result = sandbox.abg("history", "--all", "--json", check=False)
    listed, error = result.stdout.splitlines()
    assert (result.returncode, listed[0], json.loads(error)["code"]) == (1, "[", "damaged_log")
