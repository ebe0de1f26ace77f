"""Logs to damage, written by the production writer, and ways to damage them."""

import contextlib
import os
import sqlite3
from pathlib import Path

from bridge.runtime import replay
from protocol.events.mail import MessageQueued, MessagesDelivered, MessagesSent
from protocol.events.process import LogCreated
from store.pairs import pair_at, register
from store.schema import PAGE_BYTES
from store.writer import LogWriter

SALT, START = "z00000", 1_700_000_000.0


def conversation(messages):
    """The person's messages to Codex, all delivered. Every tenth is long enough to span pages."""
    yield LogCreated("pair", SALT, "secret")
    for number in range(1, messages + 1):
        id, filler = f"m{number}-{SALT}", "né " * (4000 if number % 10 == 0 else 30)
        yield MessageQueued(id, "human", "codex", f"needle{number} {filler}", f"key:human:{number}")
        yield MessagesSent("codex", (id,), "turn")
        yield MessagesDelivered("codex", (id,), "item")


def append(log, events):
    for seq, event in enumerate(events, log.last_seq + 1):
        log.append(seq, START + seq, event)
    log.commit()


def snapshot(log, code=None):
    state = replay.replay(log)
    log.save_snapshot(state.seq, state.at, code or replay.code_mark(), replay.encode_snapshot(state))


def pair_in(sandbox):
    pair = pair_at(str(sandbox.project), "main", str(sandbox.state))
    register(pair)
    return pair


def write(path, events):
    with LogWriter(str(path)) as log:
        append(log, events)
        snapshot(log)
    return Path(path)


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def root_page(path, name):
    return sql(path, f"SELECT rootpage FROM sqlite_master WHERE name = '{name}'")[0][0]


def page_with(path, text):
    return Path(path).read_bytes().rindex(text.encode()) // PAGE_BYTES + 1


def wipe(path, page):
    with open(path, "r+b") as file:
        file.seek((page - 1) * PAGE_BYTES)
        file.write(b"\xa5" * PAGE_BYTES)


def contents(path):
    """The log and its WAL. An empty WAL is as good as none."""
    return [Path(name).read_bytes() if os.path.exists(name) else b"" for name in (str(path), f"{path}-wal")]
