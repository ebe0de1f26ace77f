"""Carries out a job on a task's files, with git and the checks' sandbox. It knows nothing but what the job says."""

import contextlib
from collections import defaultdict
from typing import NamedTuple

import anyio

from bridge.core.tasks import jobs, results
from bridge.core.tasks.results import Changes, Checked, JobResult
from bridge.daemon.disk import Disk
from bridge.worktree.checks import CheckResult
from bridge.worktree.errors import TreeError, explained
from bridge.worktree.task_files import TaskFiles
from bridge.worktree.trees import is_for_merges, merge_tree

# Soon enough for a person who has just switched branches, and each look costs a call of git.
BRANCH_POLL_SECONDS = 5


class MergeTree(NamedTuple):
    """What a tree in which merges are checked holds. While a check runs there, and after a crash, nobody knows."""

    task: str = ""
    candidate: str = ""
    checked: tuple[str, ...] = ()
    snapshot: str = ""


def checked(ran: CheckResult, snapshot: str = "", changes: Changes | None = None) -> Checked:
    return Checked(ran.outcome, ran.exit_code, ran.output, ran.seconds, snapshot, changes or Changes())


class Workspace:
    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.merge_trees: defaultdict[str, MergeTree] = defaultdict(MergeTree)
        self.merge_locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self.serial_lock = anyio.Lock()
        self.reservations: dict[str, contextlib.ExitStack] = {}
        self.swaps: dict[str, anyio.Event] = {}  # By worktree: set once it has its own tests back.
        disk.put_tests_back()

    async def run(self, job: jobs.Job) -> JobResult:
        if self.disk.project_gone:  # It may be back soon, or be moved: that is no fault of the work.
            return results.Blocked()
        try:
            with explained(self.disk.cwd):
                async with self.serial_lock if jobs.is_serial(job) else contextlib.nullcontext():
                    return await self.carry_out(job, self.disk.files_of(job.files))
        except TreeError as error:
            if self.disk.project_gone:
                return results.Blocked()
            makes_or_removes = isinstance(job, jobs.Prepare | jobs.Rebuild | jobs.Remove)
            is_lost = job.files.in_worktree and not makes_or_removes and not self.has_worktree(job.task)
            return results.TreeLost() if is_lost else results.Failed(str(error))

    def release(self, job: jobs.Job) -> None:
        """Once its result is in the log, or will never be."""
        if reservation := self.reservations.pop(job.task, None):
            reservation.close()

    def has_worktree(self, task: str) -> bool:
        return self.disk.trees().exists(task)

    async def carry_out(self, job: jobs.Job, files: TaskFiles) -> JobResult:
        call = self.disk.call
        await self.await_own_tests(files)
        match job:
            case jobs.Prepare():
                return await self.reserve_tree(job) or await call(files.prepare, job.terms, job.came_after)
            case jobs.TakeSnapshot():
                return await call(files.look)
            case jobs.Clean():
                return await call(files.clean)
            case jobs.CheckCandidate():
                return await self.check_candidate(job, files)
            case jobs.RunCheck():
                # A worktree is ours alone, so all that differs from its snapshot may be from a run that was cut.
                since = job.files.snapshot if job.files.in_worktree else ""
                return await self.check(job, files, since)
            case jobs.TryCheck() if job.check.lane == "setup":  # The log says on which files it ran.
                return await self.check(job, files)
            case jobs.TryCheck():
                return checked(await self.disk.run_check(files.trees, files.tree, job))
            case jobs.RunOldTests():
                return await self.run_old_tests(job, files)
            case jobs.Diff():
                return await call(files.diff, job)
            case jobs.BuildCandidate():
                return await call(files.build_candidate, job)
            case jobs.ResetBranch():
                return await call(files.reset_branch, job)
            case jobs.MoveBranch():
                return await call(files.move_branch, job)
            case jobs.AwaitBranch():
                while await call(files.is_checked_out, job.branch):
                    await anyio.sleep(BRANCH_POLL_SECONDS)
            case jobs.Rebase():
                await self.discard_merge_trees(job.task)
                return await call(files.rebase, job.tip)
            case jobs.Remove():
                await self.discard_merge_trees(job.task)
                await call(files.remove, job.branch)
            case _:
                await call(files.rebuild if isinstance(job, jobs.Rebuild) else files.reset)
        return results.Done()

    async def reserve_tree(self, job: jobs.Prepare) -> results.Blocked | None:
        """Several pairs may share the person's tree. Their logs say whose it is, so the lock is held till ours does."""
        if job.terms.kind not in ("in_place", "fix"):
            return None
        reservation = self.reservations[job.task] = contextlib.ExitStack()
        ours = reservation.enter_context(self.disk.turn_to_start())
        if (occupant := await self.disk.call(self.disk.occupant)) is None:
            return None if ours else results.Blocked()
        other, theirs = occupant
        return results.Blocked(
            f"Task {job.task} waits for the work tree, which task {theirs} of the pair {other.name} has. "
            f"In {other.cwd}, `{other.command(f'run {theirs}')}` finishes that one, "
            f"and `{other.command(f'task cancel {theirs}')}` ends it."
        )

    async def check(self, job: jobs.RunCheck | jobs.TryCheck, files: TaskFiles, since: str = "") -> Checked:
        before = (await self.disk.call(files.take)).id
        ran = await self.disk.run_check(files.trees, files.tree, job, now=before)
        changes = await self.disk.call(lambda: files.changes(since or before, files.take().id))
        return checked(ran, before, changes)

    async def await_own_tests(self, files: TaskFiles) -> None:
        """No job may take the old tests for the work, whether their run goes on or has failed to put them back."""
        while swap := self.swaps.get(files.tree):
            await swap.wait()
        if files.has_old_tests:
            await self.disk.call(files.put_tests_back)

    async def run_old_tests(self, job: jobs.RunOldTests, files: TaskFiles) -> results.TriedOldTests | results.Failed:
        call, wanted = self.disk.call, job.files.snapshot
        if (now := await call(files.look)).snapshot != wanted:
            return results.TriedOldTests(Checked("unavailable", None, "", 0, now.snapshot, now.changes))
        ran = await (self.run_swapped(job, files) if files.tree else self.disk.run_on_copy(files, job, old=True))
        if ran.outcome == "unavailable":
            return results.Failed(f"Check {job.check.label} cannot run with the old tests. {ran.output}")
        is_fair = bool(files.tree) or ran.outcome == "passed"
        is_fair = is_fair or (await self.disk.run_on_copy(files, job, old=False)).outcome == "passed"
        run = checked(ran, wanted, (await call(files.look)).changes)
        return results.TriedOldTests(run, fails_anyway=not is_fair)

    async def run_swapped(self, job: jobs.RunOldTests, files: TaskFiles) -> CheckResult:
        call = self.disk.call
        self.swaps[files.tree] = anyio.Event()
        try:
            await call(files.put_old_tests_in, job.commands)
            ran = await self.disk.run_check(files.trees, files.tree, job)
        finally:
            try:
                with anyio.CancelScope(shield=True):
                    await call(files.put_tests_back)
            finally:
                self.swaps.pop(files.tree).set()
        await call(files.reset)  # Nobody else writes a worktree, so all that differs is from this run.
        return ran

    async def check_candidate(self, job: jobs.CheckCandidate, files: TaskFiles) -> Checked | results.CandidateLost:
        """Only checks write in that tree, so the snapshot after one serves as that before the next."""
        call, trees, name = self.disk.call, files.trees, merge_tree(job.slot)
        async with self.merge_locks[name]:
            before = (held := self.merge_trees[name]).snapshot
            if job.after and not (held == (job.task, job.candidate, job.after, before) and trees.exists(name)):
                return results.CandidateLost()
            self.merge_trees[name] = MergeTree(job.task)
            if not job.after:
                before = await call(trees.fresh, name, job.candidate)
            ran = await self.disk.run_check(trees, name, job, now=before)
            after = (await call(trees.snapshot, name)).id
            changes = await call(files.changes, before, after)
            self.merge_trees[name] = MergeTree(job.task, job.candidate, (*job.after, job.check.label), after)
            return checked(ran, before, changes)

    async def discard_merge_trees(self, task: str) -> None:
        """But for those that another task is at, which clears them away in its turn."""
        trees = self.disk.trees()
        for name in filter(is_for_merges, trees.names()):
            if self.merge_trees[name].task in ("", task) and not self.merge_locks[name].locked():
                async with self.merge_locks[name]:
                    await self.disk.call(trees.discard, name)
