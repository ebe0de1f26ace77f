import sqlite3
import threading

import anyio
import pytest

from bridge.runtime import past, replay
from protocol.errors import Refused
from protocol.events.mail import MessageQueued
from protocol.events.tasks import TaskEnded
from store import async_reader
from store.pairs import pair_at, register
from tests.core.driver import Driver
from tests.store import logs

MESSAGES = 10 * async_reader.CHUNK_ROWS
# A condition that SQLite never finishes testing.
ENDLESS = "(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n)"


@pytest.fixture
def path(tmp_path):
    return str(logs.write(tmp_path / "events.db", logs.conversation(MESSAGES)))


def test_the_loop_runs_during_a_read_and_a_cancelled_one_leaves_no_thread(path):
    async def read(began):
        async with async_reader.reading(path) as log:
            await log.db.set_progress_handler(began.set, 1000)
            await anext(log.where(ENDLESS))

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read, began := threading.Event())
            while not began.is_set():
                await anyio.sleep(0.001)
            threads = set(threading.enumerate()) - before
            tasks.cancel_scope.cancel()
        return threads

    before = set(threading.enumerate())
    [thread] = anyio.run(main)
    thread.join(30)
    assert not thread.is_alive()


def test_it_reads_newest_first_cannot_write_and_names_damage(path):
    async def seqs():
        async with async_reader.reading(path) as log:
            with pytest.raises(sqlite3.OperationalError, match="readonly"):
                await log.db.execute("DELETE FROM snapshots")
            return [record.seq async for record in log.select(MessageQueued, after=2)]

    assert anyio.run(seqs) == list(range(3 * MESSAGES - 1, 2, -3))
    logs.wipe(path, logs.page_with(path, "needle15 "))
    with pytest.raises(Refused, match="abg log salvage"):
        anyio.run(seqs)


def test_an_ended_task_is_read_back_with_any_snapshot(tmp_path):
    register(pair := pair_at(str(tmp_path), "main", str(tmp_path / "state")))
    night = Driver(pair.log)
    with night.log as log:
        night.run("a", "b")
        log.commit()
        logs.snapshot(log)
        for task in ("t1", "t2"):
            night.finish(task)
        log.commit()
        seq = next(record.seq for record in log.read() if isinstance(record.event, TaskEnded))
        expected = replay.replay(log, seq - 1).tasks["t1"], log.event(seq)
    for damage in ("", "UPDATE snapshots SET crc = 0", "DROP TABLE snapshots"):
        logs.sql(pair.log, damage)
        assert anyio.run(past.ended_task, pair, "t1") == expected
    with pytest.raises(Refused, match="no task 't9'"):
        anyio.run(past.ended_task, pair, "t9")
