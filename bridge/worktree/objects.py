"""File contents and directories, stored by their hash in git's format for loose objects.

So git can compare two snapshots, and yet taking one needs no git, no index and no lock that a kill could leave.
"""

import hashlib
import os
import re
import stat
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import BinaryIO, NamedTuple

from bridge.worktree.errors import TreeError
from store.files import open_private, sync

# Larger than any source file. Git needs about seven times a text's size in memory to diff it.
KEEP_BYTES = 8 * 1024 * 1024
CHUNK_BYTES = 1024 * 1024
# Beyond so many new objects, one flush of the whole disk is faster than one for each.
SINGLE_FLUSHES = 200

FILE, EXECUTABLE, LINK, DIRECTORY = "100644", "100755", "120000", "40000"
# Git's mode for an entry whose object it does not have. Here it marks a file whose content is not kept.
_NOT_KEPT = "160000"
_ROW = re.compile(rb"(\d+) ([^\0]*)\0(.{20})", re.S)


class Entry(NamedTuple):
    mode: str
    id: str

    @property
    def kept(self) -> bool:
        return self.mode != _NOT_KEPT


UNREADABLE = Entry(_NOT_KEPT, "f" * 40)


def _framed(kind: bytes, data: bytes) -> tuple[str, bytes]:
    framed = b"%s %d\0%s" % (kind, len(data), data)
    return hashlib.sha1(framed, usedforsecurity=False).hexdigest(), framed


# The tree of no files. Git knows it without its being stored.
EMPTY = _framed(b"tree", b"")[0]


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
    """`fetch` is asked for contents that a snapshot has left in the person's repository."""

    def __init__(self, dir: str, fetch: Callable[[Collection[str]], object] = lambda _: None) -> None:
        self.dir, self._fetch = dir, fetch

    def path(self, id: str) -> str:
        return f"{self.dir}/{id[:2]}/{id[2:]}"

    def has(self, id: str) -> bool:
        return os.path.exists(self.path(id))

    def read(self, id: str) -> bytes:
        if not self.has(id):
            self._fetch([id])
        return self.stored(id)

    def stored(self, id: str) -> bytes:
        try:
            with open(self.path(id), "rb") as file:
                return zlib.decompress(file.read()).partition(b"\0")[2]
        except (FileNotFoundError, zlib.error):
            raise lost(id, self.dir) from None

    def children(self, tree: str) -> dict[str, Entry]:
        rows = _ROW.findall(self.stored(tree)) if tree != EMPTY else ()
        return {os.fsdecode(name): Entry(mode.decode(), id.hex()) for mode, name, id in rows}

    def directory(self, tree: str, names: list[str]) -> str:
        """The tree that these names lead to."""
        for name in names:
            tree = _tree_in(self.children(tree).get(name))
        return tree

    def differences(self, old: str, new: str, prefix: str = "") -> Iterator[tuple[str, Entry | None, Entry | None]]:
        """Each path at which two trees differ, with its two files. A directory that they share is not read."""
        before, after = (self.children(old), self.children(new)) if old != new else ({}, {})
        for name in {name for name, _ in before.items() ^ after.items()}:
            one, other = before.get(name), after.get(name)
            yield from self.differences(_tree_in(one), _tree_in(other), f"{prefix}{name}/")
            if _file_in(one) != _file_in(other):
                yield prefix + name, _file_in(one), _file_in(other)

    def mark(self, tree: str, reached: set[str]) -> None:
        """Add the tree and all that it holds to `reached`."""
        reached.add(tree)
        for entry in self.children(tree).values():
            if entry.mode == DIRECTORY and entry.id not in reached:
                self.mark(entry.id, reached)
            reached.add(entry.id)


def _tree_in(entry: Entry | None) -> str:
    return entry.id if entry and entry.mode == DIRECTORY else EMPTY


def _file_in(entry: Entry | None) -> Entry | None:
    return entry if entry and entry.mode != DIRECTORY else None


class Files(Mapping[str, Entry]):
    """A tree's files by path. Only the directories that are asked about are read."""

    def __init__(self, objects: Objects, tree: str) -> None:
        self.objects, self.tree = objects, tree
        self._read: dict[str, dict[str, Entry]] = {}

    def __getitem__(self, path: str) -> Entry:
        if entry := _file_in(self.at(path)):
            return entry
        raise KeyError(path)

    def __iter__(self) -> Iterator[str]:
        return (path for path, _ in self.walk())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def at(self, path: str) -> Entry | None:
        """A directory too."""
        parent, slash, name = path.rpartition("/")
        if (tree := _tree_in(self.at(parent)) if slash else self.tree) not in self._read:
            self._read[tree] = self.objects.children(tree)
        return self._read[tree].get(name)

    def has_directory(self, path: str) -> bool:
        return _tree_in(self.at(path.removesuffix("/"))) != EMPTY

    def content(self, path: str) -> bytes:
        """Empty if there is no such file, or its content is not kept."""
        entry = self.get(path)
        return self.objects.read(entry.id) if entry and entry.kept else b""

    def walk(self) -> Iterator[tuple[str, Entry]]:
        """As `items`, but it keeps none in memory."""
        return ((path, entry) for path, _, entry in self.objects.differences(EMPTY, self.tree) if entry)


def lost(id: str, dir: str) -> TreeError:
    return TreeError(f"Snapshot data {id[:12]} is not in {dir}: it was pruned or deleted.", "lost_snapshot")


class Hasher:
    """Gives files and directories their ids."""

    def __init__(self, objects: Objects) -> None:
        self.objects = objects

    def add(self, kind: bytes, data: bytes) -> str:
        raise NotImplementedError

    def add_file(self, path: str, unless: Entry | None = None) -> Entry | None:
        entry, data = read_file(path)
        if entry and entry.kept and entry != unless and not self.objects.has(entry.id):
            self.add(b"blob", data)
        return entry

    def add_directory(self, rows: dict[str, Entry]) -> str:
        # Git sorts a directory with a slash.
        keyed = ((os.fsencode(name) + b"/" * (entry.mode == DIRECTORY), entry) for name, entry in rows.items())
        data = (
            b"%s %s\0%s" % (entry.mode.encode(), key.removesuffix(b"/"), bytes.fromhex(entry.id))
            for key, entry in sorted(keyed)
        )
        return self.add(b"tree", b"".join(data))

    def add_tree(self, files: Mapping[str, Entry | None], onto: str = EMPTY) -> str:
        """The stored tree `onto` with these files, and without those that are None."""
        rows = self.objects.children(onto)
        below: dict[str, dict[str, Entry | None]] = {}
        for path, entry in files.items():
            name, slash, rest = path.partition("/")
            if slash:
                below.setdefault(name, {})[rest] = entry
            elif entry:
                rows[name] = entry
            elif _file_in(rows.get(name)):
                del rows[name]
        for name, inner in below.items():
            if (tree := self.add_tree(inner, _tree_in(rows.get(name)))) != EMPTY:
                rows[name] = Entry(DIRECTORY, tree)
            elif not _file_in(rows.get(name)):
                rows.pop(name, None)
        return self.add_directory(rows)


class DryRun(Hasher, Objects):
    """Writes nothing. Its new trees can be read as if they were stored."""

    def __init__(self, stored: Objects) -> None:
        Objects.__init__(self, stored.dir)
        Hasher.__init__(self, self)
        self._trees: dict[str, bytes] = {}

    def add(self, kind: bytes, data: bytes) -> str:
        id = _framed(kind, data)[0]
        if kind == b"tree":
            self._trees[id] = data
        return id

    def stored(self, id: str) -> bytes:
        return self._trees[id] if id in self._trees else super().stored(id)


class Batch(Hasher):
    """New objects. They get their names only once they are on disk, so an object that exists is whole."""

    def __init__(self, objects: Objects, drafts: str, on_content: Callable[[str, bytes], None]) -> None:
        super().__init__(objects)
        self.drafts, self._on_content = drafts, on_content
        self._new: set[str] = set()

    def add(self, kind: bytes, data: bytes) -> str:
        id, framed = _framed(kind, data)
        if id not in self._new and not self.objects.has(id):
            self._new.add(id)
            with open(os.path.join(self.drafts, id), "wb", opener=open_private) as file:
                file.write(zlib.compress(framed, level=1))
            if kind == b"blob":
                self._on_content(id, data)
        return id

    def finish(self) -> None:
        _flush(self.drafts, self._new)
        directories = {id[:2] for id in self._new}
        for directory in directories:
            os.makedirs(os.path.join(self.objects.dir, directory), exist_ok=True)
        while self._new:
            os.replace(os.path.join(self.drafts, id := self._new.pop()), self.objects.path(id))
        _flush(self.objects.dir, [*directories, "."] if directories else [])


def _flush(dir: str, names: Collection[str]) -> None:
    if len(names) > SINGLE_FLUSHES:
        os.sync()
        return
    for name in names:
        sync(os.path.join(dir, name))
