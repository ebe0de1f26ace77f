"""Putting the old tests in place of a task's, for one run of a check, and the task's back. Every call blocks.

It is done in the task's own worktree, since only there are its packages installed and its builds made. A record is on
disk before the first file changes, so whoever comes after a kill can put them back. In place, a copy gets them.
"""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator

import msgspec

from bridge.worktree import disk, globs, guarded, inline_tests, restore
from bridge.worktree.errors import TreeError, explained, spelled
from bridge.worktree.objects import LINK, Files
from bridge.worktree.snapshots import Snapshots, differing

# No check reads these, so none can clear a change to them.
_OF_CI = (".github/workflows/", ".gitlab-ci.yml")
# Of the other files that a check's command names, any may be the work itself, as in `grep hello hello.txt`.
_JUDGES = ("*check*", "*test*", "*lint*", "*verify*", "ci.*", "ci/", *guarded.TESTS)

# A file's mode and content, or None for no file.
Version = tuple[str, bytes] | None


class SwapRecord(msgspec.Struct):
    """The files of `dir` that may not be as `snapshot` has them."""

    dir: str
    snapshot: str
    paths: list[bytes]


def versions(store: Snapshots, dir: str, start: str, snapshot: str, commands: Iterable[str]) -> dict[str, Version]:
    """What to put in which file, so that the work is judged as it would have been at the start."""
    why = {each.path: each.why for each in guarded.touched(store, start, snapshot, commands)}
    with explained(store.dir):
        old, new = guarded.Tree(store, start), guarded.Tree(store, snapshot)
        had_tests = any(globs.matches(path, guarded.TESTS) for path in old.files)
        paths = [path for path in differing(old.files, new.files) if _can_swap(path, old.files, new.files)]
        # An ignored file in the place of a deleted test is in no snapshot, and could not be put back.
        paths = [path for path in paths if path in new.files or not os.path.lexists(os.path.join(dir, path))]
        sources = [p for p in paths if why.get(spelled(p)) == "test" and not globs.matches(p, guarded.TESTS)]
        judges = [p for p in paths if p not in sources and _judges(old, p, why.get(spelled(p), ""), had_tests)]
        # A new test may need the new helpers and configuration.
        added = [p for p in paths if p not in old.files and spelled(p) not in why and globs.matches(p, guarded.TESTS)]
        whole = {path: _old_version(old, new, path) for path in (*judges, *(added if judges and had_tests else ()))}
        return whole | dict(_with_old_blocks(old, new, sources))


def _with_old_blocks(old: guarded.Tree, new: guarded.Tree, sources: list[str]) -> Iterator[tuple[str, Version]]:
    """A deleted file or a lost example cannot be put back, so no run may clear that change."""
    for path in sources:
        versions = path, old.text(path), new.text(path)
        if path in new.files and not inline_tests.has_lost_examples(*versions):
            yield path, (new.files[path].mode, inline_tests.with_blocks_of(*versions).encode())


def _judges(old: guarded.Tree, path: str, why: str, had_tests: bool) -> bool:
    if why == "run_by_check":
        return path in old.files and bool(old.commands_in(path) or globs.matches(path, _JUDGES))
    return bool(why) and had_tests and not globs.matches(path, _OF_CI)


def _can_swap(path: str, old: Files, new: Files) -> bool:
    if not all(files[path].kept for files in (old, new) if path in files):
        return False
    return path in new or not (new.at(path) or any(parent in new for parent in restore.parents(path)))


def _old_version(old: guarded.Tree, new: guarded.Tree, path: str) -> Version:
    if path in new.files and (text := new.with_test_settings_of(old, path)) is not None:
        return new.files[path].mode, text.encode()  # The work may need the packages that it adds there.
    return (old.files[path].mode, old.files.content(path)) if path in old.files else None


class Swap:
    """In the worktree named `tree`."""

    def __init__(self, store: Snapshots, tree: str) -> None:
        self.store, self.path = store, os.path.join(store.dir, "swaps", tree)

    @property
    def is_pending(self) -> bool:
        return os.path.exists(self.path)

    def put_in(self, dir: str, snapshot: str, old: dict[str, Version]) -> None:
        dir, private = os.path.realpath(dir), self.store.marks(snapshot).private
        with explained(dir):
            disk.save(self.path, msgspec.msgpack.encode(SwapRecord(dir, snapshot, [*map(os.fsencode, old)])))
            for path, version in old.items():
                _put(dir, path, version, private=spelled(path) in private)

    def put_back(self) -> None:
        if not self.is_pending:
            return
        with explained(self.store.dir), open(self.path, "rb") as file:
            record = msgspec.msgpack.decode(file.read(), type=SwapRecord)
        with explained(record.dir):
            if os.path.isdir(record.dir) and self.store.has(record.snapshot):
                self._restore(record)
            disk.delete(self.path)

    def _restore(self, record: SwapRecord) -> None:
        files, private = self.store.files(record.snapshot), self.store.marks(record.snapshot).private
        for path in map(os.fsdecode, record.paths):
            wanted = (files[path].mode, self.store.objects.read(files[path].id)) if path in files else None
            _put(record.dir, path, wanted, private=spelled(path) in private)


def put_all_back(store: Snapshots) -> None:
    """What fails here is tried again by the next job in that tree, which then says why."""
    with contextlib.suppress(OSError):
        for name in os.listdir(os.path.join(store.dir, "swaps")):
            with contextlib.suppress(TreeError, msgspec.DecodeError):
                Swap(store, name).put_back()


def _put(dir: str, path: str, version: Version, *, private: bool) -> None:
    if version is None:
        restore.remove(dir, path)
        return
    full, earlier = os.path.join(dir, path), 0.0
    with contextlib.suppress(OSError):
        earlier = os.lstat(full).st_mtime
    restore.write(dir, path, *version, private=private)
    # Python takes a file of the same size and second for the one that it has compiled.
    if version[0] != LINK and int(earlier) >= int(time.time()):
        os.utime(full, (earlier + 1, earlier + 1))
