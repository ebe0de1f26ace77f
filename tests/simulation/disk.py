"""The simulated repository, which knows who wrote what and what each check really saw, and the daemon's way to it."""

import contextlib
import re
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import anyio
from msgspec.structs import replace

from bridge.core.tasks import jobs
from bridge.core.tasks.check_output import NO_ANSWER
from bridge.core.tasks.results import Built, Moved, Taken
from bridge.worktree.checks import CheckResult
from bridge.worktree.errors import TreeError
from bridge.worktree.snapshots import Snapshot
from protocol.events.tasks import Check
from tests.core.files import MARKER, PROJECT, Files, changes_between

SETUP, FORMAT, TESTS = Check("setup", "sync", "setup"), Check("format", "fmt", "static"), Check("tests", "pytest")
# What a check or a reviewer leaves behind. No check reads it.
LITTER = ("junit.xml", "packages.lock", "scratch.txt")
# A file's text is the number of the edit that made it, and then these words.
BUG, UNTIDY, CALLS, REMOVES = "BUG", "UNTIDY", "CALLS_OLD", "REMOVES_OLD"
# What a check prints when the fault is not the work's.
RED, FLAKE, NO_SERVER, NO_PROGRAM = "One is red.", "A race was lost.", "Connection refused.", "sh: not found"
OUTAGE = f"[{NO_ANSWER} 5432.]"
# A test with this word passes where the old one fails. Git ignores the second, and the third is too big to show.
GUTTED, HIDDEN, BIG = "GUTTED", "lib/api.ts", "data.bin"
TEST = "test_a.py"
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
    merges_wait = False

    def __init__(self, world):
        super().__init__()
        self.world = world
        self.commits, self.starts, self.carries = {}, {}, {}
        self.landed = {}  # Each commit that has joined a branch, and the task that put it there, if any.
        self.authors = {}  # By edit.
        self.passed = defaultdict(set)  # The labels of the checks that have passed on each state of the work.
        self.swaps = {}  # By directory: the tests that old ones stand in for.
        self.hiding = set()  # The tasks that have written a source file where git ignores it.
        self.flaked = set()  # The states of the work on which a test has flaked. None does so twice.
        self.taken_meanwhile = set()  # Commits that had a task's work before it could be carried.
        self.database_back_at = 0
        self.broken = {}  # What each command prints that fails until the person has mended their machine.

    def keep(self, tree, left_out=()):
        return super().keep(tree, (*left_out, *self.ignored))

    def write(self, author, directory, path, *words):
        if (tree := self.trees.get(directory)) is not None:
            number = next(self.world.serial)
            self.authors[number], tree[path] = author, " ".join([f"edit{number}", *words])
            self.world.say("disk", f"{author} writes {directory}/{path}: {tree[path]}")

    def last_authors(self, task, snapshot):
        """With scratch files and without: one that stays in the work may count as its writer's or as the builder's."""
        start, files = self.snapshots[self.starts[task]], self.snapshots[snapshot]
        old = set(EDIT.findall(" ".join(start.values())))  # A formatter may have tidied those.
        edits = (
            set(EDIT.findall(" ".join(text for _, text in some))) - old for some in (work_in(files), files.items())
        )
        return {self.authors.get(max(map(int, new), default=0)) for new in edits}

    def commit(self, tree, *facts):
        name = self.world.name("commit")
        self.snapshots[name], self.commits[name] = dict(tree), Commit(*facts)
        self.parents[name] = self.commits[name].parent
        return name

    def on_top(self, parent, changes, **relations):
        name = super().on_top(parent, changes, **relations)
        self.commits[name] = Commit(parent, "", "")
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
        self.landed[self.branches[branch]] = ""

    def directory(self, name):
        return f"/{name}" if name else PROJECT

    def tree_at(self, name):
        if (tree := self.trees.get(self.directory(name))) is None:
            raise TreeError(f"The worktree {name} is gone.", "tree_gone")
        return tree

    def breaks_old_tests(self, start, snapshot):
        old, new = self.snapshots.get(start, {}).get(TEST), self.snapshots[snapshot].get(TEST, "")
        return GUTTED in new and old not in (None, new)

    def put_tests_back(self, directory):
        self.trees.get(directory, {}).update(self.swaps.pop(directory, {}))

    def run_check(self, check, tree, left_out=()):
        """Return what it prints if it fails. What is `left_out` stays in the person's files, and is named to them."""
        world = self.world
        if check.command in self.broken:
            return self.broken[check.command]
        if check.label == TESTS.label and world.strikes("database goes down"):
            self.database_back_at = world.now + world.between(2, 600)
        if check.label == TESTS.label and world.now < self.database_back_at:
            self.flaked.add(work_in(tree))  # Three failures in a row are all the tries that a base gets.
            return OUTAGE
        if check.lane == "setup":
            if world.litters:
                tree["packages.lock"] = "locked"
            return "No such package." if world.strikes("set-up fails") else ""
        if check.label == FORMAT.label:
            tree |= {path: text.replace(f" {UNTIDY}", "") for path, text in tree.items()}
            if world.stormy and world.formatter_wavers:
                world.count("formatter never settles")
                tree["a.py"] = f"{tree['a.py'].partition(' ~')[0]} ~{next(world.serial)}"
        elif world.litters:
            tree["junit.xml"] = world.name("run")
        if check.label == TESTS.label and is_broken(tree):
            return RED
        if check.label == TESTS.label and work_in(tree) not in self.flaked and world.strikes("flaky test"):
            self.flaked.add(work_in(tree))
            return FLAKE
        for seen in (tree, {path: text for path, text in tree.items() if path not in left_out}):
            self.passed[work_in(seen)].add(check.label)
        return ""


class Trees:
    """Stands in for `bridge.worktree.trees.Trees`."""

    def __init__(self, repository):
        self.repository = repository

    def names(self):
        return [directory[1:] for directory in self.repository.trees if directory != PROJECT]

    def exists(self, name):
        return f"/{name}" in self.repository.trees

    def fresh(self, name, commit):
        self.repository.trees[f"/{name}"] = dict(self.repository.snapshots[commit])
        return self.snapshot(name).id

    def snapshot(self, name, leave_out=()):
        return Snapshot(self.repository.keep(self.repository.tree_at(name), leave_out), (), ())

    def discard(self, name):
        self.repository.trees.pop(f"/{name}", None)


class TaskFiles:
    """Stands in for `bridge.worktree.task_files.TaskFiles`."""

    def __init__(self, repository, files):
        self.repository, self.files, self.trees = repository, files, Trees(repository)
        self.tree = files.task if files.in_worktree else ""

    def take(self):
        start = self.repository.snapshots.get(self.files.start, {})
        return self.trees.snapshot(self.tree, [path for path in self.files.left_out if path not in start])

    def changes(self, old, new):
        return changes_between(self.repository.snapshots[old], self.repository.snapshots[new])

    def prepare(self, terms, came_after=()):
        prepared = self.repository.do(jobs.Prepare(self.files, 0, terms))
        if self.tree and not (self.files.start or self.files.carried):
            prepared = replace(prepared, start=self.take().id)
        self.repository.starts[self.files.task] = prepared.start
        self.repository.carries.pop(self.tree, None)
        if self.files.carried:
            self.repository.carries[self.tree] = self.files.carried
        return prepared

    def look(self):
        now = self.take().id
        hidden = (HIDDEN,) * (self.files.task in self.repository.hiding)
        return Taken(now, self.changes(self.files.snapshot, now), hidden=hidden)

    @property
    def has_old_tests(self):
        return self.repository.directory(self.tree) in self.repository.swaps

    def put_old_tests_in(self, commands):
        assert self.tree, "the old tests replace the person's own files"
        tree, old = self.repository.tree_at(self.tree), self.repository.old_tests(self.files)
        own = {path: self.repository.snapshots[self.files.snapshot][path] for path in old}
        self.repository.swaps[self.repository.directory(self.tree)] = own
        tree |= old

    def put_tests_back(self):
        self.repository.put_tests_back(self.repository.directory(self.tree))

    def clean(self):
        self.repository.tree_at(self.tree)
        return self.repository.clean(None, self.files)

    def diff(self, job):
        up_to = f"to snapshot {self.files.snapshot}"
        return replace(self.repository.do(job), diff=f"The whole diff up {up_to}", news=f"Up {up_to}")

    def reset(self):
        self.repository.tree_at(self.tree)
        self.repository.reset(None, self.files)

    def rebuild(self):
        self.repository.trees.setdefault(f"/{self.tree}", dict(self.repository.snapshots[self.files.snapshot]))

    def build_candidate(self, job):
        repository, files = self.repository, self.files
        if job.to:
            return self.for_pull(job)
        tip = job.onto or repository.branches.get(job.into)
        tree, conflicts = repository.carried(files, tip or files.base)
        if there := repository.already_carried(files, tip):
            repository.taken_meanwhile.add(there.candidate)
            return there
        like = repository.commits.get(files.carried or job.as_written)
        facts = (like.task if like else job.task, like.work if files.carried else files.snapshot)
        candidate = "" if conflicts else repository.commit(tree, tip or files.base, *facts)
        if job.task in repository.carries:  # Git would not always know it for a copy, but the log does.
            original = repository.carries[job.task]
            repository.copies[candidate] = {original, *repository.copies.get(original, ())}
        return Built(
            files.snapshot,
            f"abg/{job.task}",
            tip,
            candidate,
            conflicts,
            empty=tree == repository.snapshots[tip or files.base] and not conflicts,
            taken_by=repository.taken_by(job.replaces, tip),
        )

    def for_pull(self, job):
        repository, files = self.repository, self.files
        built = repository.for_pull(job, files)
        if built.is_there:
            repository.taken_meanwhile.add(built.candidate)
        elif built.candidate:
            line = (repository.commits.get(commit) for commit in repository.lineage(files.carried))
            work = next((each.work for each in line if each and each.task == job.task), files.snapshot)
            repository.commits[built.candidate] = Commit(repository.parents[built.candidate], job.task, work)
        return built

    def move_branch(self, job):
        repository = self.repository
        if job.new in repository.lineage(repository.branches.get(job.branch)):
            return Moved("moved")
        if (moved := repository.do(job)).how == "moved":
            repository.landed[job.new] = job.task
            repository.world.watch.branch_moved(job.branch, job.new)
        return moved

    def reset_branch(self, job):
        self.repository.world.watch.branch_resets(job.old, job.new)
        return self.repository.do(job)

    def is_checked_out(self, branch):
        return branch in self.repository.checked_out

    def rebase(self, tip):
        rebased = self.repository.do(jobs.Rebase(self.files, 0, tip))
        self.repository.starts[self.tree] = start = self.repository.keep(self.repository.snapshots[rebased.base])
        return replace(rebased, start=start)

    def remove(self, branch):
        self.trees.discard(self.tree)


class Disk:
    """Stands in for `bridge.daemon.disk.Disk`. Each call takes a while, and the daemon may die on either side of it."""

    project_gone, cwd = False, PROJECT

    def __init__(self, life):
        self.life, self.world, self.repository = life, life.world, life.world.repository
        self.serial_checks = []  # The tasks of those that run.

    def trees(self):
        return Trees(self.repository)

    def files_of(self, files):
        return TaskFiles(self.repository, files)

    def ancestry(self, inquiry):
        return self.repository.ancestry(inquiry)

    def put_tests_back(self):
        for directory in list(self.repository.swaps):
            self.world.count("old tests put back after a crash")
            self.repository.put_tests_back(directory)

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

    async def run_on_copy(self, files, job, *, old):
        copy = self.repository.tree_at("") | (self.repository.old_tests(job.files) if old else {})
        return await self.run_check(None, "", job, copy, with_old_tests=old)

    async def run_check(self, trees, tree, job, copy=None, with_old_tests=True, now=""):
        while self.repository.merges_wait and isinstance(job, jobs.CheckCandidate):
            await anyio.sleep(1)
        seconds = self.world.merge_check_seconds if isinstance(job, jobs.CheckCandidate) and self.world.stormy else 8
        running = self.serial_checks if job.access.serial_checks else []
        running.append(job.task)
        self.world.watch.checks_run(running)
        try:
            left_out = () if job.files.in_worktree else job.files.left_out
            fault = await self.in_a_while(
                lambda: self.repository.run_check(job.check, copy or self.repository.tree_at(tree), left_out), seconds
            )
        finally:
            running.remove(job.task)
        if self.world.strikes("check cannot run"):
            return CheckResult("unavailable", None, "There is no sandbox.", 0)
        is_old = with_old_tests and isinstance(job, jobs.RunOldTests) and job.check.label == TESTS.label
        if is_old and self.repository.breaks_old_tests(job.files.start, job.files.snapshot):
            fault = "An old one is red."
        status = 127 if fault == NO_PROGRAM else 1
        return CheckResult("failed", status, fault, 1) if fault else CheckResult("passed", 0, "All green.", 1)
