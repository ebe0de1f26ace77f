"""What a worktree's set-up did to its files, and for which manifests it ran. Every call blocks.

`npm install` may rewrite a lock file, and the checks may need that. So the file stays as the set-up left it, but a
snapshot has it as it was before, until somebody changes it again.
"""

import os
from collections.abc import Callable

import msgspec

from bridge.worktree import disk
from bridge.worktree.errors import explained
from bridge.worktree.manifests import is_manifest
from bridge.worktree.objects import Entry
from bridge.worktree.snapshots import Snapshots, differing
from store.files import write_atomically


class SetupNotes(msgspec.Struct):
    began: str = ""  # The snapshot on which a set-up began that has not ended.
    changes: list[tuple[bytes, Entry, Entry | None]] = []  # Each path, before and after.
    installed: str = ""  # A snapshot with the manifests that the last set-up installed, if it passed.


class Setups:
    def __init__(self, store: Snapshots, path: str) -> None:
        self.store, self.path = store, path

    def begin(self, now: str, resumes: bool) -> str:
        """Return the snapshot from which its changes count. One that `resumes` has those of a run that was cut."""
        notes = self._read()
        began = notes.began if resumes and self.store.has(notes.began) else now
        self._write(SetupNotes(began if resumes else "", notes.changes))
        return began

    def end(self, began: str, now: str, *, hides: Callable[[str, bool], bool], installed: bool) -> None:
        """`hides` is given each path that it changed, and whether an earlier set-up's change to that is hidden."""
        before, after, changes = self.store.files(began), self.store.files(now), self._changes()
        undone: dict[str, Entry | None] = {}
        for path in differing(before, after):
            if path in before and hides(path, path in changes):
                changes[path] = before[path], after.get(path)
            elif path in before:
                continue
            if is_manifest(path):
                undone[path] = before.get(path)
        listed = [(os.fsencode(path), *sides) for path, sides in changes.items()]
        self._write(SetupNotes(changes=listed, installed=self.store.edited(now, undone) if installed else ""))

    def adopt_manifests(self) -> None:
        """The builder updates them on purpose, so they are work from now on, whoever changed them first."""
        notes = self._read()
        self._write(SetupNotes(changes=[change for change in notes.changes if not is_manifest(os.fsdecode(change[0]))]))

    def is_outdated(self, snapshot: str) -> bool:
        if not self.store.has(installed := self._read().installed):
            return os.path.exists(self.path)
        return any(map(is_manifest, differing(self.store.files(installed), self.store.files(snapshot))))

    def without_changes(self, snapshot: str) -> str:
        return self._swapped(snapshot, {path: (after, before) for path, (before, after) in self._changes().items()})

    def with_changes(self, snapshot: str) -> str:
        return self._swapped(snapshot, dict(self._changes()))

    def forget(self) -> None:
        disk.delete(self.path)

    def _swapped(self, snapshot: str, swaps: dict[str, tuple[Entry | None, Entry | None]]) -> str:
        if not swaps:
            return snapshot
        files = self.store.files(snapshot)
        return self.store.edited(snapshot, {path: new for path, (old, new) in swaps.items() if files.get(path) == old})

    def _changes(self) -> dict[str, tuple[Entry, Entry | None]]:
        return {os.fsdecode(path): (before, after) for path, before, after in self._read().changes}

    def _read(self) -> SetupNotes:
        return msgspec.json.decode(disk.read(self.path) or "{}", type=SetupNotes)

    def _write(self, notes: SetupNotes) -> None:
        with explained(self.path):
            write_atomically(self.path, msgspec.json.encode(notes))
