"""The simulated repository, which knows who wrote what and what each check really saw, and the daemon's way to it."""

import contextlib
import copy
import re
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import anyio
from msgspec.structs import replace

from bridge.core.tasks import jobs
from bridge.core.tasks.outcomes import Combined
from bridge.worktree.checks import CheckResult
from bridge.worktree.errors import TreeError
from bridge.worktree.snapshots import Snapshot
from protocol.events.tasks import Check
from tests.core.files import MARKER, MERGE, PROJECT, Files, changes_between

SETUP, FORMAT, TESTS = Check("setup", "sync", "setup"), Check("format", "fmt", "static"), Check("tests", "pytest")
# What a check or a reviewer leaves behind. No check reads it.
LITTER = ("junit.xml", "packages.lock", "scratch.txt")
# A file's text is the number of the edit that made it, and then these words.
BUG, UNTIDY, CALLS, REMOVES = "BUG", "UNTIDY", "CALLS_OLD", "REMOVES_OLD"
EDIT = re.compile(r"edit(\d+)")


def work_in(tree):
    return frozenset((path, text) for path, text in tree.items() if path not in LITTER)


def is_broken(tree):
    text = " ".join(text for _, text in work_in(tree))
    return BUG in text or MARKER in text or (CALLS in text and REMOVES in text)


class Commit(NamedTuple):
    parent: str | None
    task: str  # Empty for the person's own.
    work: str  # The snapshot that it was made of.


class Repository(Files):
    ignored = ()

    def __init__(self, world):
        super().__init__()
        self.world = world
        self.commits, self.starts = {}, {}
        self.authors = {}  # By edit.
        self.passed = defaultdict(set)  # The labels of the checks that have passed on each state of the work.
        self.merge_holds = None

    def keep(self, tree, left_out=()):
        return super().keep(tree, (*left_out, *self.ignored))

    def write(self, author, directory, path, *words):
        if (tree := self.trees.get(directory)) is not None:
            number = next(self.world.serial)
            self.authors[number], tree[path] = author, " ".join([f"edit{number}", *words])
            self.world.say("disk", f"{author} writes {directory}/{path}: {tree[path]}")

    def last_author(self, task, snapshot):
        start = self.snapshots[self.starts[task]]
        changed = " ".join(text for path, text in work_in(self.snapshots[snapshot]) if start.get(path) != text)
        return self.authors.get(max(map(int, EDIT.findall(changed)), default=0))

    def commit(self, tree, *facts):
        name = self.world.name("commit")
        self.snapshots[name], self.commits[name] = dict(tree), Commit(*facts)
        return name

    def history(self, branch):
        """Newest first."""
        name = self.branches.get(branch)
        while name in self.commits:
            yield name
            name = self.commits[name].parent

    def commit_by_hand(self, branch, path):
        tree = self.snapshots[self.branches[branch]] | {path: self.world.name("by hand ")}
        self.branches[branch] = self.commit(tree, self.branches[branch], "", "")

    def move_branch(self, branch, new, old):
        if new in self.history(branch):
            return "moved"
        how = self.movebranch(jobs.MoveBranch("", branch, new, old), None).how
        if how == "moved":
            self.world.watch.branch_moved(branch, new)
        return how

    def directory(self, name):
        return f"/{name}" if name else PROJECT

    def tree_at(self, name):
        if (tree := self.trees.get(self.directory(name))) is None:
            raise TreeError(f"The worktree {name} is gone.", "tree_gone")
        return tree

    def run_check(self, check, tree):
        """Return whether it passes."""
        world = self.world
        if check.lane == "setup":
            if world.litters:
                tree["packages.lock"] = "locked"
            return not world.strikes("set-up fails")
        if check.label == FORMAT.label:
            tree |= {path: text.replace(f" {UNTIDY}", "") for path, text in tree.items()}
            if world.stormy and world.formatter_wavers:
                world.count("formatter never settles")
                tree["a.py"] = f"{tree['a.py'].partition(' ~')[0]} ~{next(world.serial)}"
        elif world.litters:
            tree["junit.xml"] = world.name("run")
        if check.label == TESTS.label and (is_broken(tree) or world.strikes("flaky test")):
            return False
        self.passed[work_in(tree)].add(check.label)
        return True


class Trees:
    """Stands in for `bridge.worktree.trees.Trees`."""

    def __init__(self, repository):
        self.repository = repository

    def names(self):
        return [directory[1:] for directory in self.repository.trees if directory != PROJECT]

    def exists(self, name):
        return f"/{name}" in self.repository.trees

    def holds(self, name, commit):
        return self.exists(name) and self.repository.merge_holds == commit

    def fresh(self, name, commit):
        self.repository.trees[MERGE], self.repository.merge_holds = dict(self.repository.snapshots[commit]), commit

    def snapshot(self, name, leave_out=()):
        return Snapshot(self.repository.keep(self.repository.tree_at(name), leave_out), (), ())

    def discard(self, name):
        self.repository.trees.pop(f"/{name}", None)


class TaskFiles:
    """Stands in for `bridge.worktree.task_files.TaskFiles`."""

    def __init__(self, repository, task):
        self.repository, self.task, self.trees = repository, task, Trees(repository)
        self.name = task.id if task.in_worktree else ""

    @property
    def is_gone(self):
        return self.task.in_worktree and not self.trees.exists(self.name)

    def take(self):
        start = self.repository.snapshots.get(self.task.place.start, {})
        return self.trees.snapshot(self.name, [path for path in self.task.left_out if path not in start])

    def changes(self, old, new):
        return changes_between(self.repository.snapshots[old], self.repository.snapshots[new])

    def prepare(self):
        prepared = self.repository.prepare(None, self.task)
        if not self.task.place.start and self.task.in_worktree:
            prepared = replace(prepared, start=self.take().id)
            self.repository.world.watch.work_begins(self.task.id, prepared.base)
        self.repository.starts[self.task.id] = prepared.start
        return prepared

    def look(self):
        now = self.take().id
        return replace(
            self.repository.look(None, self.task), snapshot=now, changes=self.changes(self.task.proof.snapshot, now)
        )

    def describe(self, since, snapshot):
        described = self.repository.describe(jobs.Describe(self.task.id, since, snapshot), self.task)
        return replace(described, diff=f"The whole diff up to snapshot {snapshot}", news=f"Up to snapshot {snapshot}")

    def reset(self):
        self.repository.tree_at(self.name)
        self.repository.reset(None, self.task)

    def rebuild(self):
        self.repository.trees.setdefault(self.task.place.cwd, dict(self.repository.snapshots[self.task.proof.snapshot]))

    def combine(self, criteria):
        repository, task = self.repository, self.task
        tip = repository.branches.get(task.terms.into)
        tree, conflicts = repository.carried(task, tip or task.place.base)
        candidate = "" if conflicts else repository.commit(tree, tip or task.place.base, task.id, task.proof.snapshot)
        return Combined(task.proof.snapshot, f"abg/{task.id}", tip, candidate, conflicts)

    def rebase(self, tip):
        rebased = self.repository.rebase(jobs.Rebase(self.task.id, tip), self.task)
        self.repository.starts[self.task.id] = start = self.repository.keep(self.repository.snapshots[tip])
        return replace(rebased, start=start)

    def remove(self):
        self.trees.discard(self.task.id)


class Disk:
    """Stands in for `bridge.daemon.disk.Disk`. Each call takes a while, and the daemon may die on either side of it."""

    project_gone = False

    def __init__(self, life):
        self.life, self.world, self.repository = life, life.world, life.world.repository

    def trees(self):
        return Trees(self.repository)

    def files_of(self, task):
        return TaskFiles(self.repository, copy.deepcopy(task))

    def turn_to_start(self):
        return contextlib.nullcontext(True)

    def occupant(self):
        return None

    async def call(self, blocking, *arguments):
        await anyio.lowlevel.checkpoint()
        with anyio.CancelScope(shield=True):
            return await self.in_a_while(partial(blocking, *arguments), 0.3)

    async def in_a_while(self, act, seconds):
        await anyio.sleep(self.world.between(0.002, seconds))
        if not self.life.may_crash("crash before work on files"):
            await anyio.sleep_forever()
        if self.world.strikes("git fails"):
            raise TreeError("The disk is full.", "disk_full")
        answer = act()
        self.life.may_crash("crash after work on files")
        await anyio.sleep(self.world.between(0.002, seconds))
        return answer

    async def run_check(self, trees, tree, check, access):
        passed = await self.in_a_while(lambda: self.repository.run_check(check, self.repository.tree_at(tree)), 8)
        if self.world.strikes("check cannot run"):
            return CheckResult("unavailable", None, "There is no sandbox.", 0)
        return CheckResult("passed", 0, "All green.", 1) if passed else CheckResult("failed", 1, "One is red.", 1)
