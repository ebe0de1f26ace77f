"""From a listing to a tree, reading only the files that may have changed since the last scan.

A file is known by its stamp. That holds the time of its last change of any kind, which no program can set back. The
stamps are kept where no agent can write, so nothing here depends on what git's index says of a file.

A scan is a file: the id of its tree, then each directory with its length, in the order in which they were scanned. So
the last one is read while the next is written, and neither is ever in memory.
"""

import collections
import contextlib
import os
import stat
import struct
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import msgspec

from bridge.worktree.listing import Listing
from bridge.worktree.objects import DIRECTORY, EMPTY, UNREADABLE, Entry, Hasher

# A file that changed this recently may change again within one tick of the file system's clock.
SETTLED_SECONDS, SETTLED_WHOLE_SECONDS = 0.1, 2


class FileStatus(NamedTuple):
    inode: int = 0
    mode: int = 0
    size: int = 0
    modified: float = 0
    changed: float = 0


_STAMP = struct.Struct("=QIqdd")
# No file has these stamps. The last is noted for one that must be read again.
_ABSENT, _FORBIDDEN, _UNSURE = (_STAMP.pack(*FileStatus(size=size)) for size in (-1, -2, -3))


class Directory(msgspec.Struct, array_like=True):
    """Packed, since a large project has many. `below` names the trees of its directories."""

    path: bytes = b""
    names: bytes = b""
    stamps: bytes = b""
    below: bytes = b""
    private: list[bytes] = []
    tree: str = EMPTY

    def stamps_by_name(self) -> dict[str, bytes]:
        names, size = os.fsdecode(self.names).split("\0")[:-1], _STAMP.size
        return {name: self.stamps[number * size : (number + 1) * size] for number, name in enumerate(names)}


_DECODER = msgspec.msgpack.Decoder(Directory)
# Given a file's directory, name and status: its entry, if that is known without reading it.
Known = Callable[[str, str, FileStatus], Entry | None]


def tree_of(scan: str) -> str:
    with contextlib.suppress(FileNotFoundError), open(scan, "rb") as file:
        return os.fsdecode(file.read(len(EMPTY)))
    return ""


def directories_of(scan: str) -> Iterator[Directory]:
    """As far as it is whole."""
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError), open(scan, "rb") as file:
        file.seek(len(EMPTY))
        while length := int.from_bytes(file.read(4)):
            yield _DECODER.decode(file.read(length))


def stamp_of(path: str) -> bytes:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return _ABSENT
    except PermissionError:
        return _FORBIDDEN
    return _STAMP.pack(status.st_ino, status.st_mode, status.st_size, status.st_mtime, status.st_ctime)


class Scanner:
    """It finds the `private` files too, which only their owner may read."""

    def __init__(self, found: Listing, hasher: Hasher, known: Known | None = None) -> None:
        self.found, self.hasher, self.known = found, hasher, known
        self.began, self.has_news = time.time(), False
        self.private, self.unreadable = list[str](), list[str]()

    def run(self, last: Iterator[Directory], scan: BinaryIO) -> str:
        """Returns the tree."""
        trees = collections.defaultdict[str, dict[str, str]](dict)
        earlier = next(last, None)
        scan.seek(len(EMPTY))
        for path in sorted(self.found.directories(), reverse=True):  # Each before the one that holds it.
            while earlier and os.fsdecode(earlier.path) > path:
                earlier = next(last, None)
            is_same = earlier and os.fsdecode(earlier.path) == path
            now = self._look(path, trees.pop(path, {}), earlier if is_same else None)
            record = msgspec.msgpack.encode(now)
            scan.write(len(record).to_bytes(4) + record)
            self.private += (path + os.fsdecode(name) for name in now.private)
            if path and now.tree != EMPTY:
                parent, slash, name = path[:-1].rpartition("/")
                trees[parent + slash][name] = now.tree
        scan.seek(0)
        scan.write(now.tree.encode())
        return now.tree

    def _look(self, path: str, trees: dict[str, str], last: Directory | None) -> Directory:
        text, place = self.found.names.get(path, ""), self.found.place(path)
        stamps = [stamp_of(place + name) for name in text.split("\0")[:-1]]
        below = os.fsencode("".join(f"{name}/{id}" for name, id in trees.items()))
        now = Directory(os.fsencode(path), os.fsencode(text), b"".join(stamps), below)
        if last and (last.stamps, last.names, last.below) == (now.stamps, now.names, now.below):
            return last
        self.has_news = True
        return self._update(path, now, trees, last or Directory())

    def _update(self, path: str, now: Directory, trees: dict[str, str], last: Directory) -> Directory:
        old, old_stamps = self.hasher.objects.children(last.tree), last.stamps_by_name()
        rows, stamps = {}, now.stamps_by_name()
        for name, stamp in stamps.items():
            status, entry = FileStatus(*_STAMP.unpack(stamp)), old.get(name)
            if stamp == _FORBIDDEN or path + name in self.found.closed:
                entry = UNREADABLE
            elif stat.S_IFMT(status.mode) not in (stat.S_IFREG, stat.S_IFLNK):  # Git knows no pipes or devices.
                continue
            elif stamp != old_stamps.get(name):
                known = self.known(path, name, status) if self.known and path + name not in self.found.recoded else None
                entry = known or self.hasher.add_file(self.found.place(path) + name, unless=entry)
            if entry:
                rows[name] = entry
            if entry == UNREADABLE:
                self.unreadable.append(path + name)
            if not entry or entry == UNREADABLE or not self._is_settled(status):
                stamps[name] = _UNSURE
            if status.mode and not status.mode & 0o077:
                now.private.append(os.fsencode(name))
        now.stamps = b"".join(stamps[name] for name in os.fsdecode(now.names).split("\0")[:-1])
        now.tree = self.hasher.add_directory(rows | {name: Entry(DIRECTORY, id) for name, id in trees.items()})
        return now

    def _is_settled(self, status: FileStatus) -> bool:
        is_coarse = status.changed.is_integer() or status.modified.is_integer()
        return status.changed < self.began - (SETTLED_WHOLE_SECONDS if is_coarse else SETTLED_SECONDS)
