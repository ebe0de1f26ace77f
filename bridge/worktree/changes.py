"""What differs between two snapshots. Only the store is read, so this needs neither the files nor a daemon."""

import itertools
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from bridge.worktree import places, withheld
from bridge.worktree.errors import explained, spelled
from bridge.worktree.git import installed
from bridge.worktree.objects import UNREADABLE, Files
from bridge.worktree.snapshots import Snapshots, differing
from protocol.visible import safe
from store.pairs import top_of

Status = Literal["added", "modified", "deleted"]
Hidden = Literal["", "binary", "too_big", "unreadable", "filtered", "no_git", "secret", "denied", "was_ignored"]

WHY_HIDDEN: dict[Hidden, str] = {
    "binary": "binary",
    "too_big": "too big to show",
    "unreadable": "cannot be read",
    "filtered": "has a git filter, so it is not shown",
    "no_git": "there is no diff without git",
    "secret": "looks secret, so it is not shown",
    "denied": "under a rule that denies reading it, so it is not shown",
    "was_ignored": "git used to ignore it, so it is not shown",
}
# Keeps a command line far below the system's limit.
PATHS_PER_CALL = 100
# The two sides of a conflict, as its markers name them.
TIP_LABEL, WORK_LABEL = "already-merged", "this-task"
_MARKER = re.compile(f"^(?:<+ {TIP_LABEL}|>+ {WORK_LABEL})".encode(), re.M)


class Change(NamedTuple):
    """`added` and `removed` count lines. They are None where `hidden` says why the content is never shown."""

    path: str
    status: Status
    added: int | None
    removed: int | None
    hidden: Hidden = ""

    @property
    def is_withheld(self) -> bool:
        """For the sake of the person's secrets. No commit of ours holds such a change."""
        return self.hidden in get_args(withheld.Why)


class Comparison:
    def __init__(self, store: Snapshots, old: str, new: str) -> None:
        self._store, self._git, self._ids = store, store.git, (old, new)
        with explained(store.dir):
            self.old, self.new = store.files(old), store.files(new)
            self.old_marks, self.new_marks = store.marks(old), store.marks(new)
            store.keep_both_sides(old, new)
            self._secrets = withheld.between(store, old, new, self.old, self.new)
        self._paths = {spelled(path): path for path in differing(self.old, self.new)}
        counts = self._count() if self._paths and installed() else {}
        self.changes = [self._describe(path, counts.get(path)) for path in self._paths.values()]

    def _count(self) -> dict[str, tuple[str, str]]:
        rows = (row.split("\t", 2) for row in self._git.records("diff-tree", "-r", "-z", "--numstat", *self._ids))
        return {path: (added, removed) for added, removed, path in rows}

    def _describe(self, path: str, counts: tuple[str, str] | None) -> Change:
        status = status_of(path, self.old, self.new)
        hidden = self._secrets.get(path) or self._unshown(path)
        if not hidden and counts and counts[0] != "-":
            return Change(spelled(path), status, int(counts[0]), int(counts[1]))
        return Change(spelled(path), status, None, None, hidden or ("binary" if counts else "no_git"))

    def _unshown(self, path: str) -> Hidden:
        sides = [files[path] for files in (self.old, self.new) if path in files]
        if spelled(path) in self.old_marks.filtered or spelled(path) in self.new_marks.filtered:
            return "filtered"
        if UNREADABLE in sides:
            return "unreadable"
        return "" if all(entry.kept for entry in sides) else "too_big"

    def patch(self, changes: Sequence[Change], most: int = -1, prefix: str = "") -> bytes:
        """The patch of those changes that may be shown, masked, and cut at `most` bytes.

        With the project's `prefix`, its paths start at the top of the work tree.
        """
        paths = [self._paths[change.path] for change in changes if not change.hidden]
        output = b""
        for steps, group in itertools.groupby(paths, key=lambda path: path.split("/").count("..")):
            # Git takes no `..` in a path, so it compares the directories that those lead to.
            trees = [self._store.objects.directory(id, [".."] * steps) for id in self._ids]
            way = "".join(f"{name}/" for name in prefix.split("/")[: -1 - steps]) if prefix else places.UP * steps
            diff = ("diff-tree", "-r", "-p", f"--src-prefix=a/{way}", f"--dst-prefix=b/{way}", *trees, "--")
            # As a glob with nothing wild in it, a file's name does not also match a directory that took its place.
            exact = [":(glob)" + re.sub(r"([^/])", r"\\\1", path.removeprefix(places.UP * steps)) for path in group]
            for start in range(0, len(exact), PATHS_PER_CALL):
                if len(output) != most:
                    room = most - len(output) if most >= 0 else -1
                    output += self._git.run(*diff, *exact[start:][:PATHS_PER_CALL], most=room)
        masked = self._store.mask.data(output) if output else b""
        # A caller knows by its length that a patch was cut.
        return masked[:most].ljust(most) if len(output) == most else masked


def status_of(path: str, old: Files, new: Files) -> Status:
    return "added" if path not in old else "modified" if path in new else "deleted"


def between(store: Snapshots, old: str, new: str) -> list[Change]:
    return Comparison(store, old, new).changes


def patch(store: Snapshots, old: str, new: str, most: int = -1) -> str:
    return exact_patch(store, old, new, most).decode(errors="replace")


def exact_patch(store: Snapshots, old: str, new: str, most: int = -1) -> bytes:
    """A patch that `git apply` takes. The files that it cannot hold are named before it."""
    comparison = Comparison(store, old, new)
    named = "".join(f"# {describe(change)}\n" for change in comparison.changes if change.hidden)
    leaves_project = any(change.path.startswith(places.UP) for change in comparison.changes)
    prefix = places.prefix_of(store.project, top_of(store.project)) if leaves_project else ""
    return named.encode() + comparison.patch(comparison.changes, most, prefix)


def describe(change: Change) -> str:
    counts = WHY_HIDDEN[change.hidden] if change.hidden else f"+{change.added} -{change.removed}"
    name = safe(change.path).replace("\n", "\\n")
    return f"{change.status:8} {name} ({counts})"


def totals(changes: Sequence[Change]) -> str:
    added, removed = sum(change.added or 0 for change in changes), sum(change.removed or 0 for change in changes)
    return f"{len(changes)} {'file' if len(changes) == 1 else 'files'} changed, +{added} -{removed}"


def summary(changes: Sequence[Change]) -> str:
    return "\n".join([*map(describe, changes), totals(changes)]) + "\n"


def count_markers(data: bytes) -> int:
    return len(_MARKER.findall(data))


def with_markers(store: Snapshots, old: str, new: str) -> list[str]:
    """The files that have more of our conflict markers than they had."""
    with explained(store.dir):
        before, after = store.files(old), store.files(new)
        return [
            spelled(path)
            for path in differing(before, after)
            if count_markers(after.content(path)) > count_markers(before.content(path))
        ]
