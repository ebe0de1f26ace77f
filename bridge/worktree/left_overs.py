"""What ended tasks leave on disk, and clearing it away without losing work. None of this needs the daemon."""

import contextlib
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from bridge.core.state import State
from bridge.runtime.replay import replay
from bridge.worktree import disk, rounds
from bridge.worktree.errors import TreeError, explained
from bridge.worktree.task_files import TaskFiles
from bridge.worktree.trees import Trees, is_for_merges
from protocol.errors import Refused
from protocol.events.tasks import TaskEnded
from store.reader import Log

# For so long after its end, a task can be diffed, undone, or reopened with its work.
KEPT_DAYS = 30
DAY_SECONDS = 24 * 3600


class Removal(NamedTuple):
    """`ref` keeps the worktree's unmerged work, if it had any. With an `error`, the worktree stays."""

    name: str
    path: str
    bytes: int
    ref: str = ""
    error: str = ""


def find(trees: Trees, state: State) -> list[Removal]:
    """The worktrees that no open task needs."""
    is_merging = any(task.step == "merging" for task in state.tasks.values())
    needed = {*state.tasks, *(filter(is_for_merges, trees.names()) if is_merging else ())}
    return [Removal(name, trees.top(name), trees.size(name)) for name in trees.names() if name not in needed]


def remove(trees: Trees, state: State, left: Removal) -> Removal:
    try:
        return left._replace(ref=_remove(trees, state, left.name))
    except TreeError as error:
        return left._replace(error=f"{left.path} stays. {error} To give up what it holds, delete it by hand.")


def _remove(trees: Trees, state: State, name: str) -> str:
    if is_for_merges(name):
        trees.discard(name)
        return ""
    try:
        task, _ = rounds.find_task(trees.pair, state, name)
    except Refused:  # The log has lost it.
        return trees.remove(name)
    return TaskFiles(trees, task.files).remove(task.candidate.branch if task.candidate else "")


def remove_all(trees: Trees) -> Iterator[Removal]:
    """Those of open tasks too, for a pair that is about to be deleted."""
    state = State()
    if trees.names():
        with contextlib.suppress(Refused), Log(trees.pair.log) as log:
            state = replay(log)
    for left in find(trees, State()):
        yield remove(trees, state, left)


def forget_old_snapshots(trees: Trees) -> int:
    """Also the temporary files of checks that were killed. Returns the bytes of snapshots freed."""
    since = time.time() - KEPT_DAYS * DAY_SECONDS
    with Log(trees.pair.log) as log:
        tasks = {*replay(log).tasks, *(end.event.task for end in log.select(TaskEnded) if end.at > since)}
        keep = rounds.snapshots_named(log, tasks | set(trees.names()))
    with explained(trees.checks_temp):
        for name in disk.names_in(trees.checks_temp):
            # No check may take longer than a day.
            if time.time() - os.path.getmtime(path := os.path.join(trees.checks_temp, name)) > 2 * DAY_SECONDS:
                disk.delete(path)
    trees.drop_spares()
    return trees.store.clean(keep) if os.path.isdir(trees.store.dir) else 0
