"""Conflicts that git marks in no file: an edit against a deletion, and two versions of what is not text.

Git leaves one side there, which a builder that does nothing would choose unawares. So each such file gives way to a
note between conflict markers, which says where both sides are, and no review opens until the note is gone.
"""

import os

from bridge.worktree import changes, disk, places, restore
from bridge.worktree.changes import TIP_LABEL, WORK_LABEL
from bridge.worktree.commits import Merge
from bridge.worktree.errors import spelled
from bridge.worktree.git import SUBMODULE
from bridge.worktree.objects import EXECUTABLE, FILE, read_file
from bridge.worktree.repository import LFS, Repository
from protocol.events.files import Clash

ADVICE = "To choose, copy one side over this file, or delete it, or write a version that serves both."


def mark(repository: Repository, top: str, merged: Merge, tip: str, aside: str) -> list[Clash]:
    """`top` holds the merged tree. The two sides go to the directory `aside`."""
    commits = {TIP_LABEL: tip, WORK_LABEL: merged.work}
    sides = {label: _files(repository, commit, merged.conflicts) for label, commit in commits.items()}
    theirs, ours = sides.values()
    clashing = [path for path in sorted(theirs | ours) if not _is_marked(repository, top, path)]
    disk.delete(aside)
    for label, commit in commits.items():
        if paths := [path for path in clashing if path in sides[label]]:
            disk.make_directories(to := os.path.join(aside, label))
            repository.write_files(commit, paths, to)
    clashes = []
    for path in clashing:
        where = [os.path.join(aside, label, path) if path in side else "" for label, side in sides.items()]
        mode = EXECUTABLE if (ours | theirs)[path] == EXECUTABLE else FILE
        place = _place_of(top, path, WORK_LABEL if path in ours else TIP_LABEL)
        restore.write(top, place, mode, _note(*where))
        name = spelled(places.from_project(repository.prefix, place))
        clashes.append(Clash(name, merged_has_it=path in theirs, task_has_it=path in ours))
    return clashes


def _files(repository: Repository, commit: str, names: list[str]) -> dict[str, str]:
    """The mode of each of these that the commit has as a file, by its path from the top."""
    wanted = {places.from_top(repository.prefix, name) for name in names}
    rows = repository.git.rows(commit) if wanted else ()
    return {path: mode for path, mode, _ in rows if spelled(path) in wanted and mode != SUBMODULE}


def _is_marked(repository: Repository, top: str, path: str) -> bool:
    """Markers in the pointer to an LFS object are of no use to anybody."""
    is_pointer = LFS in repository.git.filters([path]).values()
    return not is_pointer and changes.count_markers(read_file(os.path.join(top, path))[1]) > 0


def _place_of(top: str, path: str, label: str) -> str:
    """Git puts a file that a directory has displaced beside it."""
    return f"{path}~{label}" if disk.is_directory(os.path.join(top, path)) else path


def _note(theirs: str, ours: str) -> bytes:
    one, other = (f"This side is saved as {path}" if path else "This side has no such file." for path in (theirs, ours))
    return os.fsencode(f"{'<' * 7} {TIP_LABEL}\n{one}\n{'=' * 7}\n{other}\n{'>' * 7} {WORK_LABEL}\n{ADVICE}\n")
