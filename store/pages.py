"""Reading events straight from the bytes of a damaged log, where SQLite would stop at the first bad page.

Every page that looks like a leaf of `events` is read by itself, so neither the header, the schema nor
the tree above the leaves needs to be whole. The layout is SQLite's documented file format.
"""

import struct
from collections.abc import Iterator

from protocol.events import EVENT_TYPES
from store.rows import Row
from store.schema import PAGE_BYTES

INDEX_BRANCH, INDEX_LEAF, TABLE_LEAF = 2, 10, 13
WAL_HEADER_BYTES, FRAME_HEADER_BYTES = 32, 24
# What a record's header calls each size of integer.
INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
UNREADABLE = (IndexError, KeyError, ValueError, struct.error)


class Pages:
    def __init__(self, path: str) -> None:
        self.versions = [*file_pages(path), *wal_pages(f"{path}-wal")]
        self.latest = dict(self.versions)

    def rows(self) -> Iterator[Row]:
        """In no order, and some more than once. Rows never change, so an old version of a page is as good."""
        for _, page in self.versions:
            if page[0] == TABLE_LEAF:
                rows = [row for start in cell_starts(page) if (row := self.row(page, start))]
                seqs = {row[0] for row in rows}
                # Seqs are gapless, so one with no neighbour on its page is itself damaged.
                yield from (row for row in rows if len(rows) == 1 or seqs & {row[0] - 1, row[0] + 1})

    def indexed_types(self) -> dict[int, str]:
        """Each seq's type, as far as the index of types still tells it."""
        types = {}
        for page in self.latest.values():
            for start in cell_starts(page) if page[0] in (INDEX_BRANCH, INDEX_LEAF) else ():
                try:
                    size, start = varint(page, start + 4 * (page[0] == INDEX_BRANCH))
                    kind, seq = values(page[start : start + size])
                except UNREADABLE:
                    continue
                if isinstance(kind, str) and kind in EVENT_TYPES and isinstance(seq, int):
                    types[seq] = kind
        return types

    def row(self, page: bytes, start: int) -> Row | None:
        try:
            size, start = varint(page, start)
            seq, start = varint(page, start)
            match values(self.payload(page, start, size)):
                case [None, int() | float() as at, str() as kind, str() as body]:  # Format 1.
                    return seq, float(at), kind, body.encode(), None
                case [None, int() | float() as at, str() as kind, str() as body, int() | None as crc]:
                    return seq, float(at), kind, body.encode(), crc
        except UNREADABLE:
            pass
        return None

    def payload(self, page: bytes, start: int, size: int) -> bytes:
        """A long record goes on through a chain of overflow pages."""
        most, least = PAGE_BYTES - 35, (PAGE_BYTES - 12) * 32 // 255 - 23
        if size <= most:
            return page[start : start + size]
        if size > len(self.latest) * PAGE_BYTES:
            raise ValueError("longer than the file")
        local = least + (size - least) % (PAGE_BYTES - 4)
        end = start + (local if local <= most else least)
        data, link = bytearray(page[start:end]), page[end : end + 4]
        while len(data) < size:
            overflow = self.latest[int.from_bytes(link)]
            data += overflow[4:]
            link = overflow[:4]
        return bytes(data[:size])


def chunks(path: str, first: int, size: int) -> Iterator[bytes]:
    """A chunk that the disk cannot read comes as zeros."""
    try:
        with open(path, "rb", buffering=0) as file:
            for offset in range(first, file.seek(0, 2), size):
                try:
                    file.seek(offset)
                    yield file.read(size).ljust(size, b"\0")
                except OSError:
                    yield bytes(size)
    except FileNotFoundError:
        return


def file_pages(path: str) -> Iterator[tuple[int, bytes]]:
    return enumerate(chunks(path, 0, PAGE_BYTES), 1)


def wal_pages(path: str) -> Iterator[tuple[int, bytes]]:
    """The committed frames. Those with another salt are left over from before a checkpoint."""
    pending = []
    header = next(chunks(path, 0, WAL_HEADER_BYTES + FRAME_HEADER_BYTES), b"")
    salts = {header[16:24], header[40:48]} - {bytes(8)}  # The file's and its first frame's: one may be damaged.
    for frame in chunks(path, WAL_HEADER_BYTES, FRAME_HEADER_BYTES + PAGE_BYTES):
        if frame[8:16] in salts:
            pending.append((int.from_bytes(frame[:4]), frame[FRAME_HEADER_BYTES:]))
            if any(frame[4:8]):
                yield from pending
                pending = []


def cell_starts(page: bytes) -> tuple[int, ...]:
    first = 12 if page[0] == INDEX_BRANCH else 8
    count = min(int.from_bytes(page[3:5]), (PAGE_BYTES - first) // 2)
    return struct.unpack_from(f">{count}H", page, first)


def varint(data: bytes, start: int) -> tuple[int, int]:
    """The number, and where it ends. No seq or size needs the nine-byte form."""
    number = 0
    for end in range(start, start + 8):
        number = number << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return number, end + 1
    raise ValueError("too long")


def values(record: bytes) -> list[object]:
    start, place = varint(record, 0)
    header_end = start
    found: list[object] = []
    while place < header_end:
        code, place = varint(record, place)
        size = (code - 12) // 2 if code >= 12 else 8 if code == 7 else INTEGER_BYTES.get(code, 0)
        data, start = record[start : start + size], start + size
        if code >= 12:
            found.append(data.decode() if code % 2 else data)
        elif code == 7:
            found.append(struct.unpack(">d", data)[0])
        else:
            found.append(int.from_bytes(data, signed=True) if size else {0: None, 8: 0, 9: 1}[code])
    if start != len(record):
        raise ValueError("not a whole record")
    return found
