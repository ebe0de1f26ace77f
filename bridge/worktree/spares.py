"""Using a worktree again in which only checks have run. Filling a large one is most of what a merge costs.

Nothing of its last use is trusted. A file stays only if it has the stamp that it got when we wrote it, and git then
writes the rest. A spare goes back to the path that it had, so that no build takes a changed file for an old one.

    files/   the worktree, while it is spare
    index    git's, as we filled it
    scan     the stamps, as we filled it
    notes    what else decided its files' bytes
"""

import contextlib
import os
import shutil

import msgspec

from bridge.worktree import disk, places, scans
from bridge.worktree.errors import TreeError, spelled
from bridge.worktree.repository import Repository
from bridge.worktree.snapshots import Snapshots


class SpareNotes(msgspec.Struct):
    commit: str
    rules: str
    filtered: set[str]


def note(dir: str, store: Snapshots, repository: Repository, commit: str, top: str, index: str, snapshot: str) -> None:
    """The worktree at `top` has just been filled, and its `snapshot` taken."""
    notes = SpareNotes(commit, spelled(repository.conversions), store.marks(snapshot).filtered)
    disk.write(os.path.join(dir, "notes"), msgspec.json.encode(notes).decode())
    shutil.copy2(index, os.path.join(dir, "index"))
    shutil.copy(store.scan_of(top), os.path.join(dir, "scan"))


def use(dir: str, repository: Repository, commit: str, top: str, index: str) -> None:
    """Give the empty directory `top` those of the spare's files that are as new, and `index` git's record of them."""
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError, TreeError):  # Its commit may have been pruned.
        notes = msgspec.json.decode(disk.read(os.path.join(dir, "notes")), type=SpareNotes)
        rules = repository.git.run("diff-tree", "-r", notes.commit, commit, "--", ":(glob)**/.gitattributes")
        files, mode = os.path.join(dir, "files"), os.lstat(top).st_mode
        if not rules and notes.rules == spelled(repository.conversions) and os.lstat(files).st_mode == mode:
            scan = {os.fsdecode(each.path): each for each in scans.directories_of(os.path.join(dir, "scan"))}
            _sweep(files, "", repository.prefix, scan, notes.filtered)
            for path in repository.git.submodules(notes.commit):  # Git would leave their files.
                disk.delete(os.path.join(files, path))
            shutil.copy2(os.path.join(dir, "index"), index)
            os.rename(files, top)


def _sweep(top: str, path: str, prefix: str, scan: dict[str, scans.Directory], filtered: set[str]) -> None:
    """A `filtered` file goes too, since its LFS object may have been fetched meanwhile."""
    seen, place = places.from_project(prefix, path), os.path.join(top, path)
    stamps, mode = scan.get(seen, scans.Directory()).stamps_by_name(), os.lstat(place).st_mode
    for entry in list(os.scandir(place)):
        if not entry.is_dir(follow_symlinks=False):
            is_filtered = filtered and spelled(seen + entry.name) in filtered
            if is_filtered or scans.stamp_of(entry.path) != stamps.get(entry.name):
                os.unlink(entry.path)
            continue
        inner = f"{path}{entry.name}/"
        if places.from_project(prefix, inner) in scan and entry.stat().st_mode == mode:
            _sweep(top, inner, prefix, scan, filtered)
            with contextlib.suppress(OSError):  # Unless it holds something.
                os.rmdir(entry.path)
        else:
            disk.delete(entry.path)
