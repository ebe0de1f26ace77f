"""A patch as values: by file and hunk, with each line's number."""

import re
from typing import Literal, NamedTuple

from bridge.worktree.changes import Change, Comparison
from bridge.worktree.errors import spelled
from bridge.worktree.patches import path_in
from bridge.worktree.snapshots import Snapshots

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@ ?(.*)")


class Line(NamedTuple):
    """The `number` of a removed line is in the old file, and that of any other in the new one."""

    kind: Literal["added", "removed", "kept"]
    number: int
    text: str


class Hunk(NamedTuple):
    heading: str
    lines: list[Line]


class FileDiff(NamedTuple):
    """`modes` are git's words on a change of the file's mode. One that is `cut` lacks some or all of its hunks."""

    change: Change
    hunks: list[Hunk]
    modes: list[str]
    cut: bool


def between(store: Snapshots, old: str, new: str, most: int, only: str = "") -> list[FileDiff]:
    """With at most `most` bytes of patch, of all files or of `only` one."""
    comparison = Comparison(store, old, new)
    files = {each.path: FileDiff(each, [], [], False) for each in comparison.changes if only in ("", each.path)}
    patch = comparison.patch([file.change for file in files.values()], most)
    whole_lines = patch[: patch.rfind(b"\n") + 1].decode(errors="replace")
    for part in f"\n{whole_lines}".split("\ndiff --git ")[1:]:
        names, *lines = part.split("\n")
        if file := files.get(spelled(path_in(names))):
            read(file, lines)
    return [file._replace(cut=is_cut(file)) for file in files.values()]


def read(file: FileDiff, lines: list[str]) -> None:
    """A file that became a link comes in two parts."""
    hunk, old, new = None, 0, 0
    for line in lines:
        sign, text = line[:1], line[1:]
        if found := _HUNK.match(line):
            old, new, hunk = int(found[1]), int(found[2]), Hunk(found[3], [])
            file.hunks.append(hunk)
        elif hunk is None:
            file.modes.extend(re.findall(r"^(?:old|new|new file) mode (?!100644)\d+", line))
        elif sign == "-":
            hunk.lines.append(Line("removed", old, text))
            old += 1
        elif sign in ("+", " "):
            hunk.lines.append(Line("added" if sign == "+" else "kept", new, text))
            old, new = old + (sign == " "), new + 1


def is_cut(file: FileDiff) -> bool:
    shown = sum(line.kind != "kept" for hunk in file.hunks for line in hunk.lines)
    return shown < (file.change.added or 0) + (file.change.removed or 0)
