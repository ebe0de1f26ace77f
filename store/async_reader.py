"""The daemon's read-only connection, for every read whose size has no bound.

SQLite works in a thread and hands the rows over a few at a time, so the loop goes on relaying in between.
It sees only what is committed.
"""

import contextlib
import sqlite3
from collections.abc import AsyncIterator

import aiosqlite
import anyio

from protocol.events import type_name
from protocol.events.base import Event, Record
from store import schema
from store.reader import END, decode, read_only_uri

# The loop decodes this many events at a stretch.
CHUNK_ROWS = 32


class AsyncLog:
    def __init__(self, path: str, db: aiosqlite.Connection) -> None:
        self.path, self.db = path, db

    async def where(self, condition: str, *values: object) -> AsyncIterator[Record]:
        """The events that meet an SQL condition, newest first. It uses no index, so a damaged one changes nothing."""
        query = f"SELECT {schema.COLUMNS}, crc FROM events NOT INDEXED WHERE {condition} ORDER BY seq DESC"
        async for seq, at, kind, body, crc in await self.db.execute(query, values):
            yield decode(self.path, (seq, at, kind, body, crc))

    def select(self, *kinds: type[Event], after: int = 0, through: int = END) -> AsyncIterator[Record]:
        """The events of these types, newest first."""
        names = ", ".join(f"'{type_name(kind)}'" for kind in kinds)
        return self.where(f"type IN ({names}) AND seq > ? AND seq <= ?", after, through)


@contextlib.asynccontextmanager
async def reading(path: str) -> AsyncIterator[AsyncLog]:
    """Each read has a connection of its own, so a slow one delays no other, and an idle daemon keeps no thread."""
    try:
        with anyio.CancelScope(shield=True):  # Or its thread would be left running.
            db = await aiosqlite.connect(read_only_uri(path), uri=True, iter_chunk_size=CHUNK_ROWS)
        try:
            yield AsyncLog(path, db)
        finally:
            with anyio.CancelScope(shield=True):
                await db.interrupt()
                await db.close()
    except sqlite3.Error as error:
        raise schema.explain(error, path) from None
