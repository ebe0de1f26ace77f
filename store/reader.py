"""Reading the log. It needs no daemon, and never writes."""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, Self

from protocol.events import type_name
from protocol.events.base import Event, Record
from store import schema
from store.rows import BadRow, Row, event_in

# How soon a follower sees a new event. Each look is one indexed query.
FOLLOW_SECONDS = 0.05
END = 2**62
HAS_KEY = f"{schema.KEY} = ? LIMIT 1"
SNAPSHOTS = "SELECT crc, state FROM snapshots WHERE code = ? AND seq <= ? AND at <= ? ORDER BY seq DESC"


def read_only_uri(path: str) -> str:
    return "file:" + path.replace("%", "%25").replace("?", "%3f").replace("#", "%23") + "?mode=ro"


def decode(path: str, row: Row) -> Record:
    try:
        return Record(row[0], row[1], event_in(row))
    except BadRow as fault:
        raise schema.Damaged(path, fault) from None


def of_types(kinds: Iterable[type[Event]]) -> str:
    """An SQL condition, whose two parameters are the seqs `after` and `through`."""
    names = ", ".join(f"'{type_name(kind)}'" for kind in kinds)
    return f"type IN ({names}) AND seq > ? AND seq <= ?"


def is_intact(crc: int, snapshot: object) -> bool:
    return isinstance(snapshot, bytes) and zlib.crc32(snapshot) == crc


def connect_read_only(path: str) -> sqlite3.Connection:
    """A log that does not exist yet reads as an empty one."""
    if os.path.exists(path):
        uri = read_only_uri(path)
        try:
            db = sqlite3.connect(uri, uri=True, isolation_level=None)
            version = schema.check_version(db, path)
        except sqlite3.OperationalError:
            if os.path.exists(path + "-wal") and os.path.getsize(path + "-wal"):
                raise
            # On a read-only or full disk SQLite cannot make its side files. With no WAL it needs none.
            db = sqlite3.connect(uri + "&immutable=1", uri=True, isolation_level=None)
            version = schema.check_version(db, path)
        if version:
            return db
        db.close()
    db = sqlite3.connect(":memory:")
    db.executescript(schema.EVENTS)
    return db


class Log:
    """As a context manager, it closes itself and turns SQLite's errors into readable ones."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.cache_damaged = False
        self.open()

    def open(self) -> None:
        try:
            self.db = self.connect()
            self.select_rows = f"SELECT {schema.columns(self.db)} FROM events"
            self.select_by_key = f"{self.select_rows} WHERE {HAS_KEY}"
        except UnicodeError:  # SQLite quoted a damaged schema in its own message.
            raise schema.Damaged(self.path, "its schema cannot be read") from None
        except sqlite3.Error as error:
            raise schema.explain(error, self.path) from None

    def connect(self) -> sqlite3.Connection:
        return connect_read_only(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.db.close()
        if isinstance(error, sqlite3.Error):
            raise schema.explain(error, self.path) from None

    @property
    def last_seq(self) -> int:
        return self.db.execute("SELECT max(seq) FROM events").fetchone()[0] or 0

    def rows(self, after: int = 0, through: int = END) -> Iterable[Row]:
        query = f"{self.select_rows} WHERE seq > ? AND seq <= ? ORDER BY seq"
        return self.db.execute(query, (after, through))

    def decode(self, row: Row) -> Record:
        return decode(self.path, row)

    def read(self, after: int = 0, through: int = END) -> Iterator[Record]:
        return map(self.decode, self.rows(after, through))

    def select(
        self, *kinds: type[Event], after: int = 0, through: int = END, newest_first: bool = False
    ) -> Iterator[Record]:
        """The events of these types, read lazily."""
        one = self.select_rows + " WHERE type = '{}' AND seq > :after AND seq <= :through"
        # A union of ordered index scans streams, where `type IN (...)` would sort everything first.
        query = " UNION ALL ".join(one.format(type_name(kind)) for kind in kinds)
        order = " ORDER BY seq DESC" if newest_first else " ORDER BY seq"
        try:
            for row in self.db.execute(query + order, {"after": after, "through": through}):
                yield self.decode(row)
                after, through = (after, row[0] - 1) if newest_first else (row[0], through)
        except sqlite3.DatabaseError as error:
            yield from map(self.decode, self.scan(error, of_types(kinds) + order, after, through))

    def scan(self, error: sqlite3.DatabaseError, condition: str, *values: object) -> sqlite3.Cursor:
        """Ask again without the index that may have caused `error`. Damage to the events shows again."""
        if not schema.is_damage(error):
            raise error
        self.cache_damaged = True
        return self.db.execute(f"{self.select_rows} NOT INDEXED WHERE {condition}", values)

    def event(self, seq: int) -> Any:
        """The event at `seq`, or None."""
        row = self.db.execute(f"{self.select_rows} WHERE seq = ?", (seq,)).fetchone()
        return row and self.decode(row).event

    def events(self, seqs: list[int]) -> list[Any]:
        """The events at these places, in the log's order. A page of mail costs one query."""
        query = f"{self.select_rows} WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq"
        return [self.decode(row).event for row in self.db.execute(query, (str(seqs),))]

    def find(self, key: str) -> Record | None:
        """The event that carries this key."""
        try:
            row = self.db.execute(self.select_by_key, (key,)).fetchone()
        except sqlite3.DatabaseError as error:
            row = self.scan(error, HAS_KEY, key).fetchone()
        return self.decode(row) if row else None

    def follow_rows(self, after: int) -> Iterator[Row | None]:
        """Every row after `after`, for ever, with a None each time that it has caught up."""
        while True:
            for row in self.rows(after):
                after = row[0]
                yield row
            yield None
            time.sleep(FOLLOW_SECONDS)
            if after == 0:  # The log may not have existed yet.
                self.db.close()
                self.open()

    def follow(self, after: int) -> Iterator[Record | None]:
        return (row and self.decode(row) for row in self.follow_rows(after))

    def snapshots(self, code: int, through: int = END, until: float = float("inf")) -> Iterator[bytes]:
        """The intact snapshots that this code made, newest first."""
        try:
            for crc, state in self.db.execute(SNAPSHOTS, (code, through, until)):
                if is_intact(crc, state):
                    yield state
        except sqlite3.DatabaseError as error:  # A missing or damaged cache costs only time.
            self.cache_damaged |= schema.is_damage(error)
