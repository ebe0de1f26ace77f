"""Opening the log for writing: caches are mended, and a damaged or newer log is left as it is."""

import os
import sqlite3
import time

from bridge.core.state import State
from bridge.runtime import integrity, replay
from protocol.errors import Refused
from store import schema, trouble
from store.reader import Log
from store.writer import LogWriter

# Checking all of a log this small does not hold up a start. A larger one is checked once it has shown damage,
# and before it is marked with a newer format.
ALWAYS_CHECKED_BYTES = 4 * 1024 * 1024


def open_log(path: str) -> tuple[LogWriter, State, int]:
    """The writer, the state, and the seq of the snapshot that it was replayed from."""
    try:
        # The reader stays open throughout. Otherwise a writer that gives up would checkpoint as it closes.
        with Log(path) as reader:
            needs_mending = needs_new_caches(reader)
            opened = resume(LogWriter(path), needs_mending)
    except Refused as refusal:
        if refusal.code != "newer_log":
            trouble.record(path, trouble.Trouble(refusal.code, str(refusal), time.time()))
        raise
    trouble.record(path, None)
    return opened


def needs_new_caches(reader: Log) -> bool:
    """Refuses a log whose events are damaged."""
    last = trouble.read(reader.path)
    showed_damage = last is not None and last.code == "damaged_log"
    is_large = os.path.exists(reader.path) and os.path.getsize(reader.path) > ALWAYS_CHECKED_BYTES
    if is_large and not showed_damage and schema.check_version(reader.db, reader.path) == schema.FORMAT_VERSION:
        return False
    integrity.check_events(reader)
    return showed_damage or integrity.cache_fault(reader) is not None


def resume(log: LogWriter, needs_mending: bool) -> tuple[LogWriter, State, int]:
    try:
        if needs_mending:
            log.rebuild_caches()
        state = replay.nearest_snapshot(log)
        snapshot_seq = state.seq
        return log, replay.catch_up(state, log), snapshot_seq
    except (Refused, sqlite3.Error):
        log.db.close()
        raise
