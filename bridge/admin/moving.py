"""Giving a pair the new path of its project.

Only the pair's record changes. Its id and its state directory stay, so every path in its log still holds, and so do
the paths of its worktrees, by which the agents file their sessions.
"""

import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from bridge.admin import lifecycle, maintenance
from bridge.system.moved_projects import new_place
from bridge.worktree import git
from bridge.worktree.errors import TreeError
from protocol.errors import Refused
from store.files import remove
from store.pairs import Pair, pair_at, unwritable, write_record


class Moved(NamedTuple):
    """`displaced` had the pair's name in its new directory, and now has another."""

    pair: Pair
    displaced: Pair | None


def move(old: Pair, directory: str, force: bool) -> Moved:
    """Each step can be repeated, so a move that was cut short is finished by the same command."""
    place = new_place(old, directory)
    if old.cwd not in ("", directory) and not (force or place or old.project_gone):
        raise Refused(
            "project_exists", f"{old.id} belongs to {old.cwd}, which is still there: use it there, or add --force."
        )
    # A pair whose record cannot be read has its name in its id.
    pair = replace(old, cwd=place or directory, name=old.name or old.id.rpartition("-")[0])
    displaced = None
    if pair != old:
        with stopped(old):
            displaced = make_room(pair)
            save(pair)
    repair_worktrees(pair)
    return Moved(pair, displaced)


@contextlib.contextmanager
def stopped(pair: Pair) -> Iterator[None]:
    """Its processes know the old path. Afterwards it may start again, unless the person had stopped it."""
    with maintenance.exclusive(pair):
        was_killed = pair.killed
        lifecycle.kill(pair)
        yield
        if not was_killed:
            remove(pair.path("killed"))


def make_room(pair: Pair) -> Pair | None:
    """A command that ran here before the move may have made a pair of the same name."""
    if not (other := pair_at(pair.cwd, pair.name, pair.base)).exists or other.id == pair.id:
        return None
    names = (f"{pair.name[:60]}-{number}" for number in itertools.count(2))
    renamed = replace(other, name=next(name for name in names if not pair_at(pair.cwd, name, pair.base).exists))
    with maintenance.exclusive(other):
        lifecycle.kill(other)
        save(renamed)
    return renamed


def save(pair: Pair) -> None:
    try:
        write_record(pair)
    except OSError as error:
        raise unwritable(pair, error) from None


def repair_worktrees(pair: Pair) -> None:
    """Each of the tasks' worktrees names the repository by its path."""
    repository = git.Git(pair.cwd)
    try:
        listed = repository.run("worktree", "list", "--porcelain")
    except (TreeError, FileNotFoundError):  # No repository, or no git.
        return
    try:
        if os.fsencode(pair.id) in listed:
            repository.run("worktree", "repair")
    except TreeError as error:
        raise Refused(
            error.code, f"{pair.id} was moved, but its worktrees are not linked yet. {error} Then run this again."
        ) from None
