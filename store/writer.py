"""Appending to the log. Only the holder of the pair's lock may do it."""

import os
import sqlite3
import zlib

from protocol.events.base import Event
from store import schema
from store.files import open_private
from store.reader import Log
from store.rows import row_of

# Of older snapshots, one per this many events is kept, which bounds a replay to a past moment.
SNAPSHOT_SPACING = 20_000
# One 5 MB answer must not leave a large WAL behind for good.
WAL_KEPT_BYTES = 8 * 1024 * 1024


class LogWriter(Log):
    """Appends join one transaction until `commit`, and `find` already sees them."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.files = {name: os.stat(name) for name in (path, f"{path}-wal") if os.path.exists(name)}

    def connect(self) -> sqlite3.Connection:
        if os.path.exists(self.path):
            Log(self.path).db.close()  # A newer log is refused before anything could write to it.
        else:
            os.close(open_private(self.path, os.O_WRONLY))
        db = sqlite3.connect(self.path, isolation_level=None)
        db.execute(f"PRAGMA page_size = {schema.PAGE_BYTES}")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync leaves the data in the drive's own cache.
        db.execute(f"PRAGMA journal_size_limit = {WAL_KEPT_BYTES}")
        version = schema.check_version(db, self.path)
        if version == schema.FORMAT_VERSION:
            db.executescript(schema.CACHES)
        else:
            table = schema.EVENTS if version == 0 else "" if schema.has_checksums(db) else schema.ADD_CHECKSUMS
            db.executescript(f"BEGIN; {table} {schema.CACHES} PRAGMA user_version = {schema.FORMAT_VERSION}; COMMIT;")
        return db

    def rebuild_caches(self) -> None:
        """`DROP` would have to walk the damaged pages, so the caches are struck from the schema instead."""
        self.db.executescript(
            "PRAGMA writable_schema = ON;"
            "DELETE FROM sqlite_master WHERE name NOT IN ('events', 'events_stay', 'events_last');"
            f"PRAGMA writable_schema = RESET; VACUUM; {schema.CACHES}"
        )

    def append(self, seq: int, at: float, event: Event) -> None:
        if not self.db.in_transaction:
            self.db.execute("BEGIN IMMEDIATE")
        self.db.execute("INSERT INTO events VALUES (?, ?, ?, CAST(? AS TEXT), ?)", row_of(seq, at, event))

    def commit(self) -> None:
        """Once it returns, any reader of the path finds these events."""
        self.db.commit()
        if self.is_removed():
            raise schema.Removed(self.path)

    def is_removed(self) -> bool:
        """Writes to a deleted file succeed, and nobody can ever read them."""
        try:
            return not all(os.path.samestat(os.stat(name), opened) for name, opened in self.files.items())
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)

    def rollback(self) -> None:
        self.db.rollback()

    def save_snapshot(self, seq: int, at: float, code: int, state: bytes) -> None:
        """`at` is the latest time of any event so far, since clocks can go back."""
        with self.db:
            self.db.execute("BEGIN IMMEDIATE")
            self.db.execute(
                "DELETE FROM snapshots WHERE code != :code OR seq > "
                "(SELECT min(seq) FROM snapshots WHERE seq >= :start AND code = :code)",
                {"code": code, "start": seq - seq % SNAPSHOT_SPACING},
            )
            row = (seq, at, code, zlib.crc32(state), state)
            self.db.execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, ?, ?)", row)
