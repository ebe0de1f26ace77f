"""File contents and directories, stored by their hash in git's format for loose objects.

So git can compare two snapshots, and yet taking one needs no git, no index and no lock that a kill could leave.
"""

import hashlib
import os
import stat
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from bridge.worktree.errors import TreeError
from store.files import open_private

# Larger than any source file. Git needs about seven times a text's size in memory to diff it.
KEEP_BYTES = 8 * 1024 * 1024
CHUNK_BYTES = 1024 * 1024
# Beyond so many new objects, one flush of the whole disk is faster than one for each.
SINGLE_FLUSHES = 200

FILE, EXECUTABLE, LINK, _DIRECTORY = "100644", "100755", "120000", "40000"
# Git's mode for an entry whose object it does not have. Here it marks a file whose content is not kept.
_NOT_KEPT = "160000"


class Entry(NamedTuple):
    mode: str
    id: str

    @property
    def kept(self) -> bool:
        return self.mode != _NOT_KEPT


UNREADABLE = Entry(_NOT_KEPT, "f" * 40)
Files = dict[str, Entry]


def _framed(kind: bytes, data: bytes) -> tuple[str, bytes]:
    framed = b"%s %d\0%s" % (kind, len(data), data)
    return hashlib.sha1(framed, usedforsecurity=False).hexdigest(), framed


def read_file(path: str) -> tuple[Entry | None, bytes]:
    """A file's entry, and its content if that is to be kept. No entry if there is no such file."""
    try:
        if os.path.islink(path):
            target = os.fsencode(os.readlink(path))
            return Entry(LINK, _framed(b"blob", target)[0]), target
        # The file may have become a pipe or a link since it was listed.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK | os.O_NOFOLLOW)) as file:
            return _read_open_file(file)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None, b""
    except PermissionError:
        return UNREADABLE, b""


def _read_open_file(file: BinaryIO) -> tuple[Entry | None, bytes]:
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        return None, b""
    mode = EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE
    if status.st_size <= KEEP_BYTES:
        data = file.read(status.st_size)
        return Entry(mode, _framed(b"blob", data)[0]), data
    digest = hashlib.sha256(mode.encode())
    while chunk := file.read(CHUNK_BYTES):
        digest.update(chunk)
    return Entry(_NOT_KEPT, digest.hexdigest()[:40]), b""


class Objects:
    def __init__(self, dir: str) -> None:
        self.dir = dir

    def path(self, id: str) -> str:
        return os.path.join(self.dir, id[:2], id[2:])

    def read(self, id: str) -> bytes:
        try:
            with open(self.path(id), "rb") as file:
                return zlib.decompress(file.read()).partition(b"\0")[2]
        except (FileNotFoundError, zlib.error):
            raise lost(id, self.dir) from None

    def children(self, tree: str) -> Iterator[tuple[str, Entry]]:
        data, start = self.read(tree), 0
        while start < len(data):
            end = data.index(b"\0", start)
            mode, _, name = os.fsdecode(data[start:end]).partition(" ")
            start = end + 21
            yield name, Entry(mode, data[end + 1 : start].hex())

    def files(self, tree: str, prefix: str = "") -> Files:
        found: Files = {}
        for name, entry in self.children(tree):
            if entry.mode == _DIRECTORY:
                found |= self.files(entry.id, f"{prefix}{name}/")
            else:
                found[prefix + name] = entry
        return found

    def directory(self, tree: str, names: list[str]) -> str:
        """The tree that these names lead to. Git knows the empty one without its being stored."""
        for name in names:
            entry = dict(self.children(tree)).get(name)
            if not entry or entry.mode != _DIRECTORY:
                return _framed(b"tree", b"")[0]
            tree = entry.id
        return tree

    def mark(self, tree: str, reached: set[str]) -> None:
        """Add the tree and all that it holds to `reached`."""
        reached.add(tree)
        for _, entry in self.children(tree):
            if entry.mode == _DIRECTORY and entry.id not in reached:
                self.mark(entry.id, reached)
            reached.add(entry.id)


def lost(id: str, dir: str) -> TreeError:
    return TreeError(f"Snapshot data {id[:12]} is not in {dir}: it was pruned or deleted.", "lost_snapshot")


class Batch:
    """New objects. They get their names only once they are on disk, so an object that exists is whole."""

    def __init__(self, objects: Objects, drafts: str, on_content: Callable[[str, bytes], None]) -> None:
        self._objects, self._drafts, self._on_content = objects, drafts, on_content
        self._new: dict[str, str] = {}

    def add_file(self, path: str) -> Entry | None:
        entry, data = read_file(path)
        if entry and entry.kept and not os.path.exists(self._objects.path(entry.id)):
            self._on_content(self._add(b"blob", data), data)
        return entry

    def add_tree(self, files: Files) -> str:
        rows: dict[bytes, Entry] = {}
        below: dict[str, Files] = {}
        for path, entry in files.items():
            name, slash, rest = path.partition("/")
            if slash:
                below.setdefault(name, {})[rest] = entry
            else:
                rows[os.fsencode(name)] = entry
        for name, inner in below.items():
            rows.pop(os.fsencode(name), None)  # A directory that could not be listed, with files that git tracks.
            rows[os.fsencode(name) + b"/"] = Entry(_DIRECTORY, self.add_tree(inner))  # Git sorts it with a slash.
        data = (
            b"%s %s\0%s" % (entry.mode.encode(), key.removesuffix(b"/"), bytes.fromhex(entry.id))
            for key, entry in sorted(rows.items())
        )
        return self._add(b"tree", b"".join(data))

    def _add(self, kind: bytes, data: bytes) -> str:
        id, framed = _framed(kind, data)
        if id not in self._new and not os.path.exists(self._objects.path(id)):
            self._new[id] = os.path.join(self._drafts, id)
            with open(self._new[id], "wb", opener=open_private) as file:
                file.write(zlib.compress(framed, level=1))
        return id

    def finish(self) -> None:
        _flush(list(self._new.values()))
        directories = {os.path.dirname(self._objects.path(id)) for id in self._new}
        for directory in directories:
            os.makedirs(directory, exist_ok=True)
        for id, draft in self._new.items():
            os.replace(draft, self._objects.path(id))
        _flush([*directories, self._objects.dir] if directories else [])


def _flush(paths: list[str]) -> None:
    if len(paths) > SINGLE_FLUSHES:
        os.sync()
        return
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
