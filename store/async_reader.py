"""The daemon's read-only connection, for every read whose size has no bound.

SQLite works in a thread and hands the rows over a few at a time, so the loop goes on relaying in between.
It sees only what is committed.
"""

import contextlib
import math
import sqlite3
from collections.abc import AsyncIterator
from typing import cast

import aiosqlite
import anyio

from protocol.events import type_name
from protocol.events.base import Event, Record
from protocol.events.mail import MessageQueued
from store import schema
from store.reader import END, SNAPSHOTS, decode, is_intact, of_types, read_only_uri
from store.rows import Row

# The loop decodes this many events at a stretch.
CHUNK_ROWS = 32
# A scan reads each page once, and the memory that a thread has filled is seldom given back.
CACHE_PAGES = 16


class AsyncLog:
    def __init__(self, path: str, db: aiosqlite.Connection) -> None:
        self.path, self.db = path, db

    async def chunks(self, condition: str, *values: object) -> AsyncIterator[list[Row]]:
        """The rows that meet an SQL condition. It uses no index, so a damaged one changes nothing."""
        query = f"SELECT {schema.COLUMNS}, crc FROM events NOT INDEXED WHERE {condition}"
        cursor = await self.db.execute(query, values)
        while rows := await cursor.fetchmany(CHUNK_ROWS):
            yield cast(list[Row], rows)

    async def where(self, condition: str, *values: object) -> AsyncIterator[Record]:
        """The events that meet an SQL condition, newest first."""
        async for rows in self.chunks(f"{condition} ORDER BY seq DESC", *values):
            for row in rows:
                yield decode(self.path, row)

    def select(self, *kinds: type[Event], after: int = 0, through: int = END) -> AsyncIterator[Record]:
        """The events of these types, newest first."""
        return self.where(of_types(kinds), after, through)

    async def find_message(self, message_id: str) -> Record | None:
        """By its id, or by the part of it before the dash. An index for this would slow every commit."""
        named = "substr(json_extract(body, '$.id') || '-', 1, length(?1) + 1) = ?1 || '-'"
        query = f"type = '{type_name(MessageQueued)}' AND {named} ORDER BY seq DESC LIMIT 1"
        found = [rows[0] async for rows in self.chunks(query, message_id)]
        return decode(self.path, found[0]) if found else None

    async def snapshot(self, code: int, through: int) -> bytes | None:
        """The newest snapshot that this code made up to that event, if it is intact."""
        with contextlib.suppress(sqlite3.DatabaseError):  # A missing or damaged cache costs only time.
            for crc, state in await self.db.execute_fetchall(f"{SNAPSHOTS} LIMIT 1", (code, through, math.inf)):
                if is_intact(crc, state):
                    return bytes(state)
        return None


@contextlib.asynccontextmanager
async def reading(path: str) -> AsyncIterator[AsyncLog]:
    """Each read has a connection of its own, so a slow one delays no other, and an idle daemon keeps no thread."""
    try:
        with anyio.CancelScope(shield=True):  # Or its thread would be left running.
            db = await aiosqlite.connect(read_only_uri(path), uri=True)
        try:
            await db.execute(f"PRAGMA cache_size = {CACHE_PAGES}")
            yield AsyncLog(path, db)
        finally:
            with anyio.CancelScope(shield=True):
                await db.interrupt()
                await db.close()
    except sqlite3.Error as error:
        raise schema.explain(error, path) from None
