"""The log's format. `events` is the truth; everything else here is a cache that can be dropped."""

import sqlite3

from protocol.errors import Refused

FORMAT_VERSION = 1

EVENTS = """
CREATE TABLE events (seq INTEGER PRIMARY KEY, at REAL NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL);
CREATE TRIGGER events_stay BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER events_last BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
"""

KEY = "json_extract(body, '$.key')"

CACHES = f"""
CREATE INDEX IF NOT EXISTS events_by_type ON events (type);
CREATE INDEX IF NOT EXISTS events_by_key ON events ({KEY}) WHERE {KEY} IS NOT NULL;
CREATE TABLE IF NOT EXISTS snapshots (
    seq INTEGER PRIMARY KEY, at REAL NOT NULL, code INTEGER NOT NULL, crc INTEGER NOT NULL, state BLOB NOT NULL
);
"""


def check_version(db: sqlite3.Connection, path: str) -> int:
    """Return the log's format version: 0 while the log is still empty."""
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise newer_log(path, f"has format {version}, and this abg reads up to {FORMAT_VERSION}")
    if version == 0 and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        # A first daemon may have committed the schema between the two reads.
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version == 0:
            raise damaged_log(path, "it has no format version")
    return version


def newer_log(path: str, how: str) -> Refused:
    return Refused("newer_log", f"The log {path} is from a newer release (it {how}): upgrade abg.")


def damaged_log(path: str, cause: object) -> Refused:
    return Refused(
        "damaged_log",
        f"The log {path} is damaged ({cause}) and was left untouched: "
        "run `abg log salvage` to copy what can be read into a new one.",
    )


def explain(error: sqlite3.Error, path: str) -> Refused:
    """Tell a damaged log from one that is only out of reach."""
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return damaged_log(path, error)
    return Refused(
        "log_unavailable",
        f"The log {path} cannot be used ({error}), so nothing was recorded: "
        "free some disk space or fix its permissions, then try again.",
    )
