"""The log's format. `events` is the truth; everything else here is a cache that can be dropped."""

import os
import sqlite3

from protocol.errors import Refused
from store.pairs import load_pair

# A release with any new event type or field raises it, so that an older one refuses the log instead of misreading it.
FORMAT_VERSION = 3
# Fixed, so that salvage can find the pages of a log that has lost its header.
PAGE_BYTES = 4096

EVENTS = """
CREATE TABLE events (seq INTEGER PRIMARY KEY, at REAL NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL, crc INTEGER);
CREATE TRIGGER events_stay BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
CREATE TRIGGER events_last BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
"""

# SQLite only notes the column in its schema, so the rows of format 1 stay as they are, and read as NULL there.
ADD_CHECKSUMS = "ALTER TABLE events ADD COLUMN crc INTEGER;"

COLUMNS = "seq, at, type, CAST(body AS BLOB)"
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
        raise Refused(
            "newer_log",
            f"The log {path} is from a newer release (it has format {version}, and this abg reads up to "
            f"{FORMAT_VERSION}) and was left untouched: upgrade abg.",
        )
    if version <= 0 and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        # A first daemon may have committed the schema between the two reads.
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version <= 0:
            raise Damaged(path, "it has no format version")
    return version


def has_checksums(db: sqlite3.Connection) -> bool:
    return len(db.execute("SELECT * FROM events LIMIT 0").description) > 4


def columns(db: sqlite3.Connection) -> str:
    """What to select for a `Row`, in either format."""
    return f"{COLUMNS}, {'crc' if has_checksums(db) else 'NULL'}"


def salvage_command(path: str) -> str:
    """Any file but a pair's own log can be salvaged only as a backup."""
    import shlex  # The hot paths never get here.

    pair = load_pair(os.path.dirname(path))
    return pair.command("log salvage") if pair and pair.log == path else f"abg log salvage --backup {shlex.quote(path)}"


class Damaged(Refused):
    def __init__(self, path: str, cause: object) -> None:
        super().__init__(
            "damaged_log",
            f"The log {path} is damaged ({cause}) and was left untouched: "
            f"run `{salvage_command(path)}` to copy what can be read into a new one.",
        )


class Removed(Refused):
    def __init__(self, path: str) -> None:
        super().__init__("log_removed", f"The log {path} was deleted or replaced while it was being written.")


def is_damage(error: BaseException) -> bool:
    """Tell a damaged log from one that is only out of reach."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # Damage can also leave text that is not UTF-8, a body that is not JSON, or a schema without our table.
    signs = ("Could not decode", "malformed JSON", "no such table: events", "no such column", "unsupported file format")
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error).startswith(signs)


def explain(error: sqlite3.Error, path: str) -> Refused:
    if is_damage(error):
        return Damaged(path, str(error)[:100])
    return Refused(
        "log_unavailable",
        f"The log {path} cannot be used ({error}), so nothing was recorded: "
        "free some disk space or fix its permissions, then try again.",
    )
