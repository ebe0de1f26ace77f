"""Commits as what they add and remove, line by line and wherever in a file.

Counted so, a squash is the sum of its commits and a revert is its commit's negative, whatever else has moved.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from bridge.worktree.git import Git, split

# By path and line: how many more of them there are. A file's object counts as one more line, which begins with `BLOB`.
Lines = dict[tuple[str, str], int]
BLOB = "\0"
# Enough of a commit's text for a copy in which conflicts were resolved, and too much for a chance likeness.
LIKENESS = 2 / 3
_FORMAT = "--format=%x00%H%x00%P%x00%at%x00%B%x00"
# A larger file is known by its object alone.
_DIFF = ("-c", "core.bigFileThreshold=1m", "diff-tree", "--stdin", "-r", "--root", "--no-renames")
_HEADER = re.compile(r"^([0-9a-f]{40,64})$", re.M)


class Commit(NamedTuple):
    id: str
    parents: tuple[str, ...]
    written_at: str
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


class Patch(NamedTuple):
    """`marks` are the `lines` by which it is known: the text, and a file's objects only where no text changed."""

    paths: frozenset[str] = frozenset()
    lines: Lines = {}
    marks: Lines = {}


def log(git: Git, *arguments: str, paths: Iterable[str] = ()) -> list[Commit]:
    """Oldest first."""
    feed = "".join(f"{line}\n" for line in ("--", *paths) if "\n" not in line)
    options = ("--stdin", "--topo-order", "--reverse", "--full-history", _FORMAT)
    words = split(git.run("--literal-pathspecs", "rev-list", *options, *arguments, feed=os.fsencode(feed)))
    rows = zip(words[1::5], words[2::5], words[3::5], words[4::5], strict=True)
    return [Commit(id, tuple(parents.split()), at, message) for id, parents, at, message in rows]


def read(git: Git, commits: Iterable[Commit]) -> dict[str, Patch]:
    """Each against its first parent."""
    feed = "".join(f"{' '.join((each.id, *each.parents[:1]))}\n" for each in commits).encode()
    if not feed:
        return {}
    parts = _HEADER.split(git.line(*_DIFF, "--always", "--patch", "--unified=0", "--full-index", feed=feed))
    return {id: _patch(text) for id, text in zip(parts[1::2], parts[2::2], strict=True)}


def _patch(text: str) -> Patch:
    paths, lines, marks = set(), Lines(), Lines()
    for file in text.split("\ndiff --git ")[1:]:
        head, _, hunks = file.partition("\n@@")
        paths.add(path := path_in(head.partition("\n")[0]))
        counts = Counter[str]()
        for line in hunks.split("\n"):
            if line[:1] in ("+", "-") and re.search(r"\w", line):
                counts[line[1:].strip()] += 1 if line[0] == "+" else -1
        words = {(path, line): count for line, count in counts.items() if count}
        ids = re.search(r"^index (\w+)\.\.(\w+)", head, re.M) or re.search(
            r"^old mode (\d+)\nnew mode (\d+)", head, re.M
        )
        objects = {(path, BLOB + ids[1]): -1, (path, BLOB + ids[2]): 1} if ids else {}
        lines |= words | objects
        marks |= words or objects
    return Patch(frozenset(paths), lines, marks)


def path_in(names: str) -> str:
    """From what follows `diff --git`. With no renames, the two names are of one length."""
    return _unquoted(names[: len(names) // 2])[2:]


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    return os.fsdecode(os.fsencode(name[1:-1]).decode("unicode_escape").encode("latin-1"))


def total(parts: Iterable[Lines]) -> Lines:
    net = Counter[tuple[str, str]]()
    for part in parts:
        net.update(part)
    return dict(net)


def negated(lines: Lines) -> Lines:
    return {key: -count for key, count in lines.items()}


def share(wanted: Lines, lines: Lines) -> float:
    """How much of the `wanted` text is among the `lines`. A long line says more than a short one."""
    found = sum(len(key[1]) for key, count in wanted.items() if lines.get(key, 0) / count >= 1)
    return found / (sum(len(line) for _, line in wanted) or 1)


def is_in(wanted: Lines, patch: Patch) -> bool:
    return share(wanted, patch.lines) > LIKENESS and all(path in patch.paths for path, _ in wanted)
