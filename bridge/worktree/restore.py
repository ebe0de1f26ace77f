"""Setting a directory back to a snapshot. Each file changes at once, so a second run finishes the first."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterator
from typing import NamedTuple

from bridge.worktree import disk, listing, places
from bridge.worktree.errors import TreeError, explained, listed, spelled
from bridge.worktree.objects import EXECUTABLE, LINK, UNREADABLE, Entry, Files, read_file
from bridge.worktree.snapshots import Snapshot, Snapshots, differing
from store.pairs import top_of

# Always the same name, so that the next run clears what a killed one left.
_DRAFT = ".abg-restoring"


class Undone(NamedTuple):
    """`not_kept` names the files that stay as they are, since the snapshot lacks their contents."""

    restored: list[str]
    removed: list[str]
    not_kept: list[str]


def undo(store: Snapshots, dir: str, from_id: str, to_id: str, *, dry_run: bool = False) -> Undone:
    """Take back what changed between `to_id` and the later `from_id`, and nothing else.

    It touches only files that `from_id` keeps as they are, so the same with the two swapped is the way back.
    """
    with explained(dir):
        dir = os.path.realpath(dir)
        later, target = store.files(from_id), store.files(to_id)
        now = {path: _entry_at(dir, path) for path in differing(later, target)}
        due = [path for path, entry in now.items() if entry != target.get(path)]
        doable = [path for path in due if all(files[path].kept for files in (later, target) if path in files)]
        changed = {path for path in doable if now[path] != later.get(path)}
        going = {path for path in doable if path not in target}
        changed |= {other for path in doable if path in target for other in _in_the_way(dir, path)} - going
        if changed:
            raise TreeError(
                f"Nothing was touched, because these files have changed since: {listed(changed)}. "
                "Put them back as they were, or move them away, and try again.",
                "changed_since",
            )
        planned = Undone(*([*map(spelled, sorted(group))] for group in ({*doable} - going, going, {*due} - {*doable})))
        return planned if dry_run else _apply(store, dir, to_id, later, doable)._replace(not_kept=planned.not_kept)


def reset(store: Snapshots, dir: str, id: str, leave_out: Collection[str] = (), top: str = "") -> Snapshot:
    """Set the directory back to a snapshot, whatever has changed. Returns a snapshot of what it held."""
    before = store.take(dir, leave_out, top)
    with explained(dir):
        files = store.files(before.id)
        _apply(store, os.path.realpath(dir), id, files, differing(files, store.files(id)))
    return before


def _can_restore(now: Entry | None, wanted: Entry | None) -> bool:
    return now != UNREADABLE and (wanted is None or wanted.kept)


def _apply(store: Snapshots, dir: str, id: str, now: Files, paths: list[str]) -> Undone:
    target, private = store.files(id), store.marks(id).private
    doable = [path for path in paths if _can_restore(now.get(path), target.get(path))]
    restored, going = [path for path in doable if path in target], [path for path in doable if path not in target]
    for path in restored:
        write(dir, path, target[path].mode, store.objects.read(target[path].id), private=spelled(path) in private)
    # A file that the old rules ignore, such as `.env`, may have been there all along.
    top = top_of(dir) if any(path.startswith(places.UP) for path in going) else ""
    found = listing.of(dir, top) if going else None
    counted = {path: status for path in going if found and (status := found.status(path))}
    removed = [path for path in going if path in counted or _entry_at(dir, path) is None]
    folded = {path.casefold() for path in counted}
    by_folded = {path.casefold(): path for path in (target if folded else ()) if path.casefold() in folded}
    for path in counted:
        namesake = os.path.join(dir, by_folded.get(path.casefold(), ""))
        # On a Mac, `readme` and `README` are one file, and removing the one would take the other.
        if (status := listing.status_of(namesake)) and os.path.samestat(status, counted[path]):
            os.rename(os.path.join(dir, path), namesake)
        else:
            remove(dir, path)
    return Undone(*([*map(spelled, group)] for group in (restored, removed, sorted({*paths} - {*doable}))))


def parents(path: str) -> list[str]:
    """From the top down."""
    names = path.split("/")
    return ["/".join(names[:count]) for count in range(1, len(names))]


def _entry_at(dir: str, path: str) -> Entry | None:
    if any(os.path.islink(os.path.join(dir, parent)) for parent in parents(path)):
        return None
    return read_file(os.path.join(dir, path))[0]


def _in_the_way(dir: str, path: str) -> Iterator[str]:
    """The files that must go if there is to be a file at `path`."""
    for parent in parents(path):
        if not disk.is_directory(full := os.path.join(dir, parent)):
            if os.path.lexists(full):
                yield parent
            return
    if disk.is_directory(full := os.path.join(dir, path)):
        for inner, _, names in os.walk(full):
            yield from (os.path.relpath(os.path.join(inner, name), dir) for name in names)


def make_room(dir: str, path: str) -> str:
    """Make the path's directories, so that nothing is ever written through a link. Returns the full path."""
    for parent in parents(path):
        if not disk.is_directory(full := os.path.join(dir, parent)):
            disk.delete(full)
            os.mkdir(full)
    if disk.is_directory(full := os.path.join(dir, path)):
        disk.delete(full)
    return full


def write(dir: str, path: str, kind: str, data: bytes, *, private: bool = False) -> None:
    full = make_room(dir, path)
    draft = os.path.join(os.path.dirname(full), _DRAFT)
    disk.delete(draft)
    try:
        if kind == LINK:
            os.symlink(data, draft)
        else:
            mode = (0o777 if kind == EXECUTABLE else 0o666) & (stat.S_IRWXU if private else 0o777)
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(data)
        os.replace(draft, full)
    finally:
        disk.delete(draft)


def remove(dir: str, path: str) -> None:
    disk.delete(os.path.join(dir, path))
    with contextlib.suppress(OSError):  # The first directory that is not empty ends it.
        for parent in reversed(parents(path)):
            os.rmdir(os.path.join(dir, parent))
