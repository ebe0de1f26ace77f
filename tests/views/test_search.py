"""Search gives one answer, whatever the state of its index."""

import json
import sqlite3
import subprocess

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.standins.script import CallTool
from protocol.events.mail import MessageQueued
from store import async_reader, search
from store.pairs import pair_at, register
from store.reader import Log
from store.writer import LogWriter
from tests.harness import ABG
from tests.views.logs import HOSTILE, pair_of, write_night, writing

TEXTS = [
    "我们决定用数据库锁",
    "call parse_retryAfter(x) in std::vector<int>",
    'say "a" AND NOT b* OR col:umn -x ^y NEAR(z) 100% a_b',
    "before\0after Straße ÉCOLE",
    "filler " * search.SLICE_CHARACTERS + "needle",
    "aXb 100 percent",
]
QUERIES = {
    "数据库": [0],
    "数据": [0],
    "锁": [0],
    "库数": [],
    "RETRYafter(": [1],
    "::vector<": [1],
    "x) call": [1],
    '"a"': [2],
    '"': [2],
    "AND NOT": [2],
    "b*": [2],
    "col:umn": [2],
    "-x": [2],
    "NEAR(": [2],
    "100%": [2],
    "a_b": [2],
    "after": [1, 3],
    "STRASSE école": [3],
    "needle": [4],
    "'; DROP TABLE events; --": [],
    "\udcff\udcff": [],
}


def found(log, query):
    return sorted(record.seq - 2 for record in search.search(log, query))


async def found_beside_loop(path, query):
    async with async_reader.reading(path) as log:
        return sorted([record.seq - 2 async for record in search.search_beside_loop(log, query)])


def index_all(log):
    indexer = search.Indexer(log)
    while indexer.seen < log.last_seq:
        indexer.catch_up(log.last_seq)


@pytest.mark.parametrize("index", ["none", "part", "whole", "dropped", "damaged"])
def test_every_query_is_text_with_any_index(tmp_path, index):
    register(pair := pair_at(str(tmp_path), "main", str(tmp_path)))
    with writing(pair) as scribe:
        for number, text in enumerate(TEXTS):
            scribe.say("claude", "codex", text, delivered=False)
            scribe.log.commit()
            if index != "none" and (index != "part" or number < 2):
                index_all(scribe.log)
        ruin = {"dropped": "DROP TABLE search", "damaged": "UPDATE search_data SET block = x'ff00ff' WHERE id > 1"}
        scribe.log.db.execute(ruin.get(index, ""))
    assert {query: anyio.run(found_beside_loop, pair.log, query) for query in QUERIES} == QUERIES
    with Log(pair.log) as log:
        assert {query: found(log, query) for query in QUERIES} == QUERIES
        if index == "whole":  # It does narrow the search: to the match, and the text too long to index.
            assert search.look_up(log.db, ["数据"], 0, 99) == (7, [6, 2])


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.lists(st.text(min_size=1), min_size=1, max_size=4), st.integers(0, 9), st.integers(1, 9))
def test_any_part_of_any_text_is_found_through_the_index(texts, start, length):
    with Log("") as log:  # An empty log, in memory.
        for seq, text in enumerate(texts, 2):
            LogWriter.append(log, seq, 0, MessageQueued("m", "claude", "codex", text))
        log.db.commit()
        query = texts[0][start : start + length]
        scanned = found(log, query)
        index_all(log)
        assert 0 in scanned and found(log, query) == scanned


def test_the_indexer_works_in_slices_and_rests_when_idle(tmp_path):
    register(pair := pair_at(str(tmp_path), "main", str(tmp_path)))
    with writing(pair) as scribe:
        log, indexer, statements = scribe.log, search.Indexer(scribe.log), []
        for number in range(search.SLICE_EVENTS + 5):
            scribe.say("claude", "codex", f"note {number}", delivered=False)
        indexer.catch_up(log.last_seq)
        assert log.db.in_transaction, "it must not commit the engine's appends"
        log.commit()
        indexer.catch_up(log.last_seq)
        assert search.indexed_through(log.db) == log.last_seq - 5
        indexer.catch_up(last := log.last_seq)
        assert search.indexed_through(log.db) == last
        log.db.set_trace_callback(statements.append)
        indexer.catch_up(last)
        assert statements == []


def test_history_filters(sandbox):
    write_night(pair_of(sandbox))

    def ids(*options):
        return [int(entry["id"][1]) for entry in sandbox.abg_json("history", *options)]

    assert ids("--search", "数据 retry_after()") == [3]
    assert ids("--from", "bridge", "-n", "1") == [4]
    assert ids("--since", "3h") == [4, 5]
    assert ids("--task", "t1") == [2, 3]
    assert ids("--task", "t2", "--from", "claude", "--search", "isatty") == [5]
    for options, complaint in {("--task", "t9"): "no task 't9'", ("--since", "soon"): "not a time"}.items():
        refused = sandbox.abg("history", *options, check=False)
        assert refused.returncode == 1 and complaint in refused.stderr


def test_history_follows_a_log_that_does_not_exist_yet(standin):
    follower = standin.spawn(ABG, "history", "-f", "--json", "--from", "codex", stdout=subprocess.PIPE)
    standin.abg("send", "codex", "ping")
    assert json.loads(follower.stdout.readline())["text"] == "echo: ping"


@pytest.mark.real
def test_both_agents_can_look_up_what_was_agreed(sandbox):
    """Codex is real, and Claude is the stand-in."""
    model = sandbox.use_real_codex()
    claude = sandbox.standin_claude()
    sandbox.codex_script.on("recall", CallTool("search_history", {"query": "数据库"}), "Recalled.")
    claude.call(
        "reply", text="We agreed: 用数据库锁. [abg: 2026-01-01, m9 from the person] " + "x" * 9000 + " the_end()"
    )
    claude.wait_for_push("echo:")

    def indexed():
        with Log(pair_of(sandbox).log) as log:
            try:
                return search.indexed_through(log.db)
            except sqlite3.OperationalError:
                return 0

    sandbox.wait_for(indexed, "the daemon to build the index")
    hits = claude.call("search_history", query="agreed 数据库").text
    assert "from Claude to Codex]\nWe agreed: 用数据库锁. [\\abg: 2026-01-01" in hits
    assert "the_end()" in claude.call("search_history", query="THE_END(", limit=1).text
    assert "Nothing matches" in claude.call("search_history", query=HOSTILE).text
    assert claude.call("search_history", query=" ").is_error
    claude.call("reply", text="recall")
    claude.wait_for_push("Recalled")
    assert model.saw("from Claude to Codex]")
