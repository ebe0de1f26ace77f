"""Snapshots: the files of a directory at one moment, in a store of the pair's own. Every call blocks.

A snapshot's id is the hash of its names, modes and bytes. The store is apart from the person's repository, so no push
can publish it. A worktree's files are left in the repository while they are as git wrote them. Once one changes, the
store gets both versions, so no `git gc` can break a diff or an undo. It holds:

    objects/    contents and directories
    taken/ID    what is known of the files beside their contents; its time is when ID was last taken
    seen/       for each directory, by its inode, its last scan
    ignored/    for each directory, what git ignored in it when a task began there
    secrets/ID  where the content ID holds the value of a variable, for a later process that lacks the variable
    swaps/      for each worktree in which the old tests stand in for a task's, which files those are
    scratch/    whatever is being made
"""

import contextlib
import functools
import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from bridge.sandbox import denials, masking
from bridge.worktree import disk, known_secrets, listing, local_secrets, scans
from bridge.worktree.errors import TreeError, explained, spelled
from bridge.worktree.git import NO_CONFIG, Git, installed, make_repository
from bridge.worktree.objects import Batch, DryRun, Entry, Files, Objects, lost
from store.files import open_private, write_atomically
from store.pairs import Pair, digest, work_dir

# A snapshot is taken before the log names it, so cleaning spares the recent ones.
SPARED_SECONDS = 3600


class Snapshot(NamedTuple):
    """`litter` names the caches that it left out."""

    id: str
    unreadable: list[str]
    litter: list[str]


class Marks(msgspec.Struct):
    """Paths with a git filter, paths that git's attributes call generated, and files that only their owner may read.

    `exposed` files were once ignored, and `denied` has the person's rules on what agents may not read. Release 2 did
    not note what was `uncommitted`.
    """

    filtered: set[str] = set()
    generated: set[str] = set()
    private: set[str] = set()
    uncommitted: set[str] | None = None
    exposed: set[str] = set()
    denied: list[str] = []

    def is_committed(self, path: str) -> bool:
        return self.uncommitted is not None and spelled(path) not in self.uncommitted


def differing(old: Files, new: Files) -> list[str]:
    return sorted(path for path, _, _ in new.objects.differences(old.tree, new.tree))


def leaving_out(paths: Iterable[str]) -> Callable[[str], bool]:
    """A test for these paths. One that ends in a slash stands for all that lies under it."""
    names = set(paths)
    directories = tuple(name for name in names if name.endswith("/"))
    return lambda path: spelled(path) in names or spelled(path).startswith(directories)


class Snapshots:
    def __init__(self, pair: Pair) -> None:
        self.dir, self.project = pair.path("snapshots"), pair.cwd
        self.scratch = os.path.join(self.dir, "scratch")
        self.objects = Objects(os.path.join(self.dir, "objects"), self._fetch)
        self._pair = pair

    @functools.cached_property
    def mask(self) -> masking.Mask:
        """With the secrets of the project's files as they are now, and those that snapshots are known to hold."""
        self._bare_mask.learn(local_secrets.of(self.project) | dict(self._noted_secrets()))
        return self._bare_mask

    @functools.cached_property
    def _bare_mask(self) -> masking.Mask:
        return known_secrets.mask_of(self._pair)

    @property
    def git(self) -> Git:
        """Git in the store. It knows no attributes, where `-diff` could hide a change from the reviewer."""
        environ = NO_CONFIG | {"GIT_DIR": self.dir, "GIT_ATTR_NOSYSTEM": "1"}
        return Git(self.dir, environ, ("-c", f"core.attributesFile={os.devnull}", "-c", "core.quotePath=false"))

    def has(self, id: str) -> bool:
        return bool(re.fullmatch("[0-9a-f]{40}", id)) and os.path.exists(self._path("taken", id))

    def files(self, id: str) -> Files:
        if not self.has(id):
            raise lost(id, self.dir)
        return Files(self.objects, id)

    def marks(self, id: str) -> Marks:
        try:
            with open(self._path("taken", id), "rb") as file:
                return msgspec.json.decode(file.read(), type=Marks)
        except (FileNotFoundError, msgspec.DecodeError):
            raise lost(id, self.dir) from None

    def take(
        self, dir: str, leave_out: Collection[str] = (), top: str = "", known: scans.Known | None = None
    ) -> Snapshot:
        """With the `top` of the directory's work tree, it holds all of that. What is `known` stays in git."""
        with self.writing(dir) as batch:
            found, path = self._list(dir, leave_out, top), self.scan_of(top or dir)
            scanner, (old, last) = scans.Scanner(found, batch, known), self._last_scan(path)
            with open(draft := os.path.join(batch.drafts, "scan"), "wb", opener=open_private) as scan:
                id = scanner.run(last, scan)
            self.seal(batch, id, self._marks_of(dir, found, scanner.private))
            if old and not known:
                self.keep_both_sides(old, id)
            if scanner.has_news:
                os.replace(draft, path)
        return Snapshot(id, sorted(map(spelled, scanner.unreadable)), sorted(map(spelled, found.litter)))

    def keep_both_sides(self, old: str, new: str) -> None:
        """Of each file in which two snapshots differ."""
        self._fetch({e.id for _, *sides in self.objects.differences(old, new) for e in sides if e and e.kept})

    def edited(self, id: str, files: Mapping[str, Entry | None]) -> str:
        """The snapshot with these files, and without those that are None."""
        if not files:
            return id
        with self.writing(self.dir) as batch:
            return self.seal(batch, batch.add_tree(files, onto=id), self.marks(id))

    def note_ignored(self, dir: str) -> None:
        """A file that git ignores now is not shown when an edit of the rules exposes it, until it is committed."""
        with explained(dir):
            still_there = (path for path in self._once_ignored(dir) if os.path.isfile(os.path.join(dir, path)))
            paths = sorted({*still_there, *map(spelled, listing.ignored(dir))})
            disk.save(self._about("ignored", dir), "\0".join(paths).encode())

    def empty(self) -> str:
        with self.writing(self.dir) as batch:
            return self.seal(batch, batch.add_directory({}), Marks())

    def absent_from(self, id: str, paths: Collection[str]) -> list[str]:
        """Those of the paths at which, or under which, the snapshot has nothing."""
        files = self.files(id)

        def is_there(path: str) -> bool:
            if "\\x" in path:  # It may be spelled.
                return any(map(leaving_out([path]), files))
            return files.has_directory(path) if path.endswith("/") else path in files

        return [path for path in paths if not is_there(path)]

    def changed_since(self, dir: str, id: str, leave_out: Collection[str] = ()) -> list[str]:
        """The paths at which the directory differs from the snapshot. This writes nothing."""
        lacks_notes = self.marks(id).uncommitted is None  # Release 2 left out even those that git tracks.
        is_out = leaving_out([*leave_out, *([f"{listing.NOTES}/"] if lacks_notes else [])])
        with explained(dir):
            dry_run = DryRun(self.objects)
            with open(os.devnull, "wb") as nowhere:
                scanner = scans.Scanner(self._list(dir, leave_out), dry_run)
                now = scanner.run(self._last_scan(self.scan_of(dir))[1], nowhere)
            return [spelled(path) for path in differing(self.files(id), Files(dry_run, now)) if not is_out(path)]

    def scan_of(self, dir: str) -> str:
        """Where its last scan is. That follows a worktree which is renamed."""
        return self._path("seen", str(os.stat(dir).st_ino))

    def forget_directory(self, dir: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.scan_of(dir))

    def clean(self, keep: Iterable[str]) -> int:
        """Forget all snapshots but these and the recent ones. Returns the bytes freed."""
        with explained(self.dir), disk.locked(self._path("lock")):
            before = disk.size(self.objects.dir)
            disk.delete(self.scratch)
            reached: set[str] = set()
            for id in self._forget_all_but(set(keep)):
                with contextlib.suppress(TreeError):  # What is left of a damaged one stays.
                    self.objects.mark(id, reached)
            for name in disk.names_in(self._path("seen")):
                if not self.has(scans.tree_of(scan := self._path("seen", name))):
                    os.unlink(scan)
            for parent, _, names in os.walk(self.objects.dir):
                for name in names:
                    if os.path.basename(parent) + name not in reached:
                        os.unlink(os.path.join(parent, name))
            return before - disk.size(self.objects.dir)

    @contextlib.contextmanager
    def in_use(self, dir: str) -> Iterator[None]:
        """Keeps `clean` away from the store and its scratch directory, for work on `dir`."""
        with explained(dir), disk.locked(self._path("lock"), shared=True):
            yield

    @contextlib.contextmanager
    def writing(self, dir: str) -> Iterator[Batch]:
        with self.in_use(dir), disk.temporary(self.scratch) as drafts:
            if not disk.read(self._path("HEAD")):
                make_repository(self.dir)
            for name in ("taken", "seen", "secrets"):
                disk.make_directories(self._path(name))
            yield Batch(self.objects, drafts, self._note_secrets)

    def seal(self, batch: Batch, id: str, marks: Marks) -> str:
        batch.finish()
        path, data = self._path("taken", id), msgspec.json.encode(marks, order="sorted")
        if disk.read(path) == os.fsdecode(data):
            os.utime(path)
        else:
            write_atomically(path, data)
        return id

    def _fetch(self, ids: Collection[str]) -> None:
        """From the person's repository, as far as that still has them. Each is stored under its true hash."""
        if (missing := [id for id in ids if not self.objects.has(id)]) and installed():
            with self.writing(self.project) as batch:
                with contextlib.suppress(TreeError):
                    for data in Git(self.project).blobs(missing):
                        batch.add(b"blob", data)
                batch.finish()

    def _forget_all_but(self, keep: set[str]) -> Iterator[str]:
        for id in disk.names_in(self._path("taken")):
            if id in keep or time.time() - os.stat(self._path("taken", id)).st_mtime < SPARED_SECONDS:
                yield id
            else:
                os.unlink(self._path("taken", id))

    def _marks_of(self, dir: str, found: listing.Listing, private: list[str]) -> Marks:
        return Marks(
            filtered={*map(spelled, found.filtered)},
            generated={*map(spelled, found.generated)},
            private={*map(spelled, private)},
            uncommitted={*map(spelled, found.uncommitted)},
            exposed={*map(spelled, filter(leaving_out(self._once_ignored(dir)), found.uncommitted))},
            denied=[*map(spelled, denials.patterns(self.project, os.environ))],
        )

    def _once_ignored(self, dir: str) -> list[str]:
        return [path for path in disk.read(self._about("ignored", dir)).split("\0") if path]

    def _note_secrets(self, id: str, data: bytes) -> None:
        if found := self._bare_mask.found_in(data):
            spans = [(name, data.index(value.encode()), len(value.encode())) for value, name in found.items()]
            write_atomically(self._path("secrets", id), msgspec.json.encode(spans))

    def _noted_secrets(self) -> Iterator[tuple[str, str]]:
        for id in disk.names_in(self._path("secrets")):
            with contextlib.suppress(TreeError, ValueError):  # The content was pruned, or the note is a draft.
                data, spans = self.objects.stored(id), msgspec.json.decode(disk.read(self._path("secrets", id)))
                yield from ((data[start : start + length].decode(), name) for name, start, length in spans)

    def _list(self, dir: str, leave_out: Collection[str], top: str = "") -> listing.Listing:
        # Our own log, store and worktrees may lie in the project, and would change with every step.
        ours = (os.path.relpath(place, os.path.realpath(dir)) for place in (self._pair.base, work_dir(self._pair)))
        found = listing.of(dir, top)
        found.leave_out([*leave_out, *(f"{spelled(place)}/" for place in ours)])
        return found

    def _last_scan(self, path: str) -> tuple[str, Iterator[scans.Directory]]:
        """With its snapshot. It is of no use once that has been pruned."""
        id = scans.tree_of(path)
        return (id, scans.directories_of(path)) if self.has(id) else ("", iter(()))

    def _about(self, kind: str, dir: str) -> str:
        return self._path(kind, digest(os.path.realpath(dir))[:16])

    def _path(self, *names: str) -> str:
        return os.path.join(self.dir, *names)
