import os
from pathlib import Path
from random import Random

import pytest

from bridge.runtime import integrity, replay
from bridge.runtime.salvage import salvage
from protocol.errors import Refused
from protocol.events.repairs import EventLost
from protocol.events.tasks import TaskEnded
from store.pairs import pair_at, register
from store.reader import Log
from store.schema import FORMAT_VERSION, PAGE_BYTES
from tests.core.driver import Driver
from tests.store import logs
from tests.store.test_damage import crash_with_a_wal

MESSAGES = 40
EVENTS = list(logs.conversation(MESSAGES))


@pytest.fixture
def pair(tmp_path):
    pair = pair_at(str(tmp_path), "main", str(tmp_path / "state"))
    register(pair)
    logs.write(pair.log, EVENTS)
    return pair


def salvaged(pair, backup=None):
    """Salvages, checks what must always hold, and returns the report and the new log's events."""
    before = logs.contents(pair.log)
    report = salvage(pair, backup)
    assert report.damaged is None or logs.contents(report.damaged) == before
    assert integrity.verify(pair.log) == []
    with Log(pair.log) as log:
        state, events = replay.replay(log), [record.event for record in log.read()]
    assert state.counts.messages >= MESSAGES, "an id would be used again"
    assert not state.agents["codex"].mail.waiting and not state.agents["codex"].mail.unread, "a message would run again"
    holes = [seq for hole in report.holes for seq in range(hole.first, hole.last + 1)]
    assert holes == [seq for seq, event in enumerate(events, 1) if isinstance(event, EventLost)]
    return report, events


def test_the_loss_of_any_one_page_costs_only_that_page(pair):
    whole = Path(pair.log).read_bytes()
    losses = []
    for page in range(1, len(whole) // PAGE_BYTES + 1):
        Path(pair.log).write_bytes(whole)
        logs.wipe(pair.log, page)
        report, events = salvaged(pair)
        assert all(new == old or isinstance(new, EventLost) for new, old in zip(events, EVENTS, strict=False))
        assert len(report.holes) <= 1 and report.kept + report.lost == len(EVENTS)
        assert not any("unknown" in hole.types for hole in report.holes)
        losses.append(report.lost)
    assert 0 < max(losses) < 40 and losses[0] == losses[1] == 0  # The header, and the root of the events' tree.


@pytest.mark.parametrize("seed", range(25))
def test_any_garbage_leaves_a_log_that_replays(pair, seed):
    random, data = Random(seed), bytearray(Path(pair.log).read_bytes())
    for _ in range(200):
        # Half of it in the pages' headers, where it misleads the most.
        place = random.randrange(0, len(data), PAGE_BYTES) + random.randrange(random.choice([40, PAGE_BYTES]))
        data[place] = random.randrange(256)
    data[60:64] = FORMAT_VERSION.to_bytes(4)  # A higher format version is rightly refused.
    Path(pair.log).write_bytes(data)
    assert salvaged(pair)[0].lost < 1000


def test_commits_in_the_wal_are_kept(pair):
    crash_with_a_wal(pair.log)
    logs.wipe(pair.log, logs.page_with(pair.log, "needle15 "))
    assert salvaged(pair)[1][len(EVENTS)].text == "The last"


def test_a_log_cut_short_says_that_its_end_is_unknown(pair):
    os.truncate(pair.log, os.path.getsize(pair.log) // 2)
    report, _ = salvaged(pair)
    assert not report.end_known and 0 < report.kept < len(EVENTS)


def test_a_backup_fills_the_holes(pair, tmp_path):
    integrity.backup(pair.log, backup := str(tmp_path / "copy.db"))
    logs.wipe(pair.log, logs.page_with(pair.log, "needle15 "))
    report, events = salvaged(pair, backup)
    assert (report.lost, report.end_known, events[:-1]) == (0, True, EVENTS)


def test_a_backup_restores_a_deleted_log(pair, tmp_path):
    integrity.backup(pair.log, backup := str(tmp_path / "copy.db"))
    os.remove(pair.log)
    report, events = salvaged(pair, backup)
    assert (report.end_known, events[:-1]) == (False, EVENTS)


def test_a_whole_log_and_a_wrong_backup_are_refused(pair, tmp_path):
    other = logs.write(tmp_path / "other.db", EVENTS[::-1][:2])
    before = logs.contents(pair.log)
    for backup, code in ((None, "log_whole"), (str(other), "no_backup"), (str(tmp_path / "none"), "no_backup")):
        with pytest.raises(Refused) as refusal:
            salvage(pair, backup)
        assert refusal.value.code == code
    assert logs.contents(pair.log) == before


def test_a_task_whose_start_is_lost_is_not_merged_unreviewed(tmp_path):
    register(pair := pair_at(str(tmp_path), "main", str(tmp_path / "state")))
    night = Driver(pair.log)
    with night.log as log:
        night.run("a", "b")
        night.build(task="t1")
        log.commit()
    logs.sql(pair.log, "DROP TRIGGER events_stay")
    logs.sql(pair.log, "UPDATE events SET at = 0 WHERE type = 'task.started' AND body LIKE '%t1%'")
    assert salvage(pair).cancelled_tasks == ["t1"]
    with Log(pair.log) as log:
        assert [(end.event.task, end.event.outcome) for end in log.select(TaskEnded)] == [("t1", "cancelled")]
        assert list(replay.replay(log).tasks) == ["t2"]


def test_a_daemon_goes_on_with_the_salvaged_log(standin):
    pair = logs.pair_in(standin)
    logs.write(pair.log, EVENTS)
    for lost in ("log.created{", f'"message.delivered","to":"codex","ids":["m30-{logs.SALT}"]'):
        logs.wipe(pair.log, logs.page_with(pair.log, lost))
    told = standin.abg("log", "salvage").stdout
    assert "1 log.created" in told and "may or may not have run" in told and "kept as" in told
    sent = standin.abg_json("send", "codex", "Hello", "--wait")
    assert sent["answer"] == "echo: Hello" and standin.codex_script.inputs() == ["Hello"]
    number, salt = sent["id"][1:].split("-")
    assert int(number) > MESSAGES and salt == logs.SALT
    assert "abg kill" in standin.abg("log", "salvage", check=False).stderr
