"""One row of the `events` table, and how to tell that it is as it was written."""

import functools
import struct
import zlib
from typing import Any

import msgspec

from protocol.events import DECODERS, type_name
from protocol.events.base import Event

# seq, at, type, body and the checksum, which the rows of format 1 lack.
Row = tuple[int, float, str, bytes, int | None]

# The year 5138. Any later time is damage, and no calendar shows it.
LAST_TIME = 1e11
FORMAT_1_NAMES = frozenset({"claude", "codex", "human", "bridge", ""})
NAMING_FIELDS = ("agent", "to", "sender", "builder", "reviewer")

pack_place = struct.Struct(">qd").pack
encode = msgspec.json.Encoder().encode


class BadRow(Exception):
    """Its text says what is wrong."""


def checksum(seq: int, at: float, body: bytes) -> int:
    """The body repeats the type, so this covers every column."""
    return zlib.crc32(body, zlib.crc32(pack_place(seq, at)))


def row_of(seq: int, at: float, event: Event) -> Row:
    body = encode(event)
    return seq, at, type_name(type(event)), body, checksum(seq, at, body)


def event_in(row: Row) -> Any:
    seq, at, kind, body, crc = row
    try:
        if crc is not None and crc != checksum(seq, at, body):
            raise BadRow(f"event {seq} does not match its checksum")
        event = DECODERS[kind](body)
    except KeyError:
        # A release that adds a type also raises the format version, so this one is not newer.
        raise BadRow(f"event {seq} has the unknown type {kind!r:.60}") from None
    except (msgspec.DecodeError, UnicodeError, TypeError, struct.error) as error:
        raise BadRow(f"event {seq}: {error}") from None
    if crc is None:
        check_sense(seq, at, event)
    return event


def check_sense(seq: int, at: object, event: Event) -> None:
    """Format 1 has no checksums, but it knew only two agents, so a changed letter in a name still shows."""
    if not (isinstance(at, float) and 0 <= at < LAST_TIME):
        raise BadRow(f"event {seq} has the impossible time {at!r:.30}")
    for field in naming_fields(type(event)):
        if (name := getattr(event, field)) not in FORMAT_1_NAMES:
            raise BadRow(f"event {seq} names {name!r:.60}, which is no agent")


@functools.cache
def naming_fields(kind: type[Event]) -> tuple[str, ...]:
    return tuple(field for field in NAMING_FIELDS if field in kind.__struct_fields__)
