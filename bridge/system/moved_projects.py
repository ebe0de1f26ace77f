"""Projects that were renamed or moved. That this is one is a guess, so it only ever leads to advice."""

import os
from collections.abc import Iterator

from store.pairs import Pair, all_pairs, directory_mark, former_paths, recorded_mark, up_to_work_tree

# More than this many guesses are no help, and `abg pairs` lists them all.
MOST_GUESSES = 3


def former_pairs(here: Pair) -> list[Pair]:
    """The pairs that seem to have been this project's before it moved."""
    others = [pair for pair in all_pairs(here.base) if pair.cwd != here.cwd]
    if certain := [pair for pair in others if new_place(pair, here.cwd)]:
        return certain
    if here.exists:
        return []
    return [pair for pair in others if pair.project_gone and resembles(pair, here.cwd)][:MOST_GUESSES]


def new_place(pair: Pair, start: str) -> str | None:
    """The directory that was the pair's under another path: `start`, or one above it in its git work tree."""
    mark = recorded_mark(pair)
    if not mark or directory_mark(pair.cwd) == mark:
        return None
    return next((directory for directory in up_to_work_tree(start) if directory_mark(directory) == mark), None)


def resembles(pair: Pair, directory: str) -> bool:
    """A move to another disk changes the mark, and release 1 recorded none."""
    (old_parent, old_name), (parent, name) = os.path.split(pair.cwd), os.path.split(directory)
    return old_name == name or (old_parent == parent and not recorded_mark(pair))


def relocated(pair: Pair, directory: str) -> str | None:
    """Where to work instead of a directory that an agent remembers, if that was in the project before it moved."""
    holding = [path for path in (pair.cwd, *former_paths(pair)) if f"{directory}/".startswith(f"{path}/")]
    if (project := max(holding, key=len, default=pair.cwd)) == pair.cwd:
        return None
    moved = pair.cwd + directory.removeprefix(project)
    return moved if os.path.isdir(moved) else pair.cwd


def advice(here: Pair) -> Iterator[tuple[str, str]]:
    """For each former pair, what we noticed and what to type."""
    for pair in former_pairs(here):
        yield (
            f"This project seems to have moved from {pair.cwd}, and its history is in the pair {pair.id}.",
            f"Run `abg pairs move {pair.id}` to bring it here. `abg pairs rm {pair.id}` would delete it.",
        )
