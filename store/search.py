"""Finding text in the log. An event matches if each word occurs in its text, in any case.

The FTS5 index only names candidates, and `matches` judges each. So the answer is the same with a
whole index, a partial one or none, and no character of a query means anything to SQLite.
"""

import contextlib
import re
import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from protocol.errors import Refused
from protocol.events.base import Event, Record
from protocol.events.mail import MessageQueued
from protocol.events.resumes import CheckpointSaved
from protocol.events.tasks import TaskAdded, TaskReported, VerdictGiven
from store.reader import END, Log

if TYPE_CHECKING:
    from store.async_reader import AsyncLog

KINDS = (MessageQueued, TaskAdded, TaskReported, VerdictGiven, CheckpointSaved)
TABLE = """
CREATE VIRTUAL TABLE IF NOT EXISTS search
USING fts5(text, content = '', detail = none, tokenize = 'trigram case_sensitive 1')
"""
LAST_ENTRY = "SELECT rowid FROM search ORDER BY rowid DESC LIMIT 1"
CANDIDATES = "SELECT rowid FROM search WHERE search MATCH ? AND rowid > ? AND rowid <= ? ORDER BY rowid DESC"
# The daemon's loop stands still for one slice, so a slice is a few milliseconds of work.
SLICE_EVENTS, SLICE_CHARACTERS = 1000, 100_000
# Stands in for a text that is longer than a slice, and makes it a candidate for every query.
TOO_LONG = "\x01\x02\x03"
# Ends every entry, so that a reader can tell that the index answers.
SEAL = "\x04\x05\x06"
# How far the index reaches. FTS5 reads some damage as an empty index, so it must find its own last entry.
REACH = f"SELECT rowid FROM search WHERE search MATCH '\"{SEAL}\"' AND rowid = ({LAST_ENTRY})"
# More would narrow the candidates no further.
QUERY_TRIGRAMS = 32


def text_of(event: Any) -> str:
    match event:
        case TaskAdded():
            return f"{event.title}\n{event.spec}"
        case TaskReported():
            return f"{event.summary}\n{event.commit_message}".strip()
        case VerdictGiven():
            notes = (f"{result.id}: {result.note}" for result in event.results if result.note)
            return "\n".join([event.summary, *notes, *(f"{f.file} {f.text}".strip() for f in event.findings)])
    return str(event.text)


def words_of(query: str) -> list[str]:
    return query.casefold().split()


def matches(text: str, words: Sequence[str]) -> bool:
    folded = text.casefold()
    return all(word in folded for word in words)


def spread(folded: str) -> str:
    """A space before each non-ASCII character, so that a Chinese word of two has a trigram. FTS5 stops at a NUL."""
    return re.sub("(?=[^\x00-\x7f])|[\x00\ud800-\udfff\ufffe\uffff]", " ", folded).encode(errors="replace").decode()


def search(
    log: Log, query: str, kinds: Sequence[type[Event]] = KINDS, after: int = 0, through: int = END
) -> Iterator[Record]:
    """The matching events, newest first, read lazily."""
    words = words_of(query)
    for record in candidates(log, words, kinds, after, through):
        if type(record.event) in kinds and matches(text_of(record.event), words):
            yield record


def candidates(log: Log, words: list[str], kinds: Sequence[type[Event]], after: int, through: int) -> Iterator[Record]:
    indexed, seqs = look_up(log.db, words, after, through)
    yield from log.select(*kinds, after=max(after, indexed), through=through, newest_first=True)
    for seq in seqs:
        yield from log.read(seq - 1, seq)


def expression(words: list[str]) -> str:
    """What to ask the index. It is no help with words of under three letters."""
    trigrams = dict.fromkeys(word[at : at + 3] for word in map(spread, words) for at in range(len(word) - 2))
    terms = " AND ".join('"{}"'.format(trigram.replace('"', '""')) for trigram in list(trigrams)[:QUERY_TRIGRAMS])
    return terms and f'({terms}) OR "{TOO_LONG}"'


def look_up(db: sqlite3.Connection, words: list[str], after: int, through: int) -> tuple[int, list[int]]:
    """How far the index reaches, and its candidates up to there."""
    with contextlib.suppress(sqlite3.DatabaseError):  # A missing or damaged cache costs only time.
        if (asked := expression(words)) and (reach := db.execute(REACH).fetchone()):
            return reach[0], [seq for (seq,) in db.execute(CANDIDATES, (asked, after, min(reach[0], through)))]
    return 0, []


async def search_beside_loop(log: "AsyncLog", query: str) -> AsyncIterator[Record]:
    """As `search`, for the daemon."""
    words, indexed, seqs = words_of(query), 0, "[]"
    with contextlib.suppress(sqlite3.DatabaseError):
        if (asked := expression(words)) and (reach := await (await log.db.execute(REACH)).fetchone()):
            as_json = f"SELECT json_group_array(rowid) FROM ({CANDIDATES})"
            [(seqs,)] = await log.db.execute_fetchall(as_json, (asked, 0, reach[0]))
            indexed = reach[0]
    for records in (log.select(*KINDS, after=indexed), log.where("seq IN (SELECT value FROM json_each(?))", seqs)):
        async for record in records:
            if type(record.event) in KINDS and matches(text_of(record.event), words):
                yield record


def indexed_through(db: sqlite3.Connection) -> int:
    row = db.execute(LAST_ENTRY).fetchone()
    return row[0] if row else 0


class Indexer:
    """Keeps the index up, on the connection of the log's one writer."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.seen = 0

    def catch_up(self, last_seq: int) -> None:
        """Index one slice. It does nothing while the log stands still, or while appends await their commit."""
        if last_seq <= self.seen or self.log.db.in_transaction:
            return
        try:
            if self.add_slice():
                self.seen = last_seq
        except (sqlite3.Error, Refused):
            self.seen = END  # Searches scan instead, and the next daemon tries again.
            raise

    def add_slice(self) -> bool:
        """Return whether that was all."""
        db, characters = self.log.db, 0
        with db:
            db.execute("BEGIN")
            db.execute(TABLE)
            for count, record in enumerate(self.log.select(*KINDS, after=indexed_through(db))):
                if count >= SLICE_EVENTS or characters >= SLICE_CHARACTERS:
                    return False
                text = text_of(record.event)
                characters += len(text)
                entry = TOO_LONG if len(text) > SLICE_CHARACTERS else spread(text.casefold())
                db.execute("INSERT INTO search (rowid, text) VALUES (?, ?)", (record.seq, entry + SEAL))
        return True
