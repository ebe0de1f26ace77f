"""Carries out each job on a task's files, with git and the checks' sandbox. Whatever blocks runs in a thread."""

import contextlib
import hashlib
from collections.abc import Callable
from functools import partial

import anyio

from bridge.core import commands, inbox
from bridge.core.tasks import jobs
from bridge.core.tasks.outcomes import Checked, Done, Failed, Moved, Rebuilt, Result
from bridge.core.tasks.state import Task
from bridge.daemon.disk import Disk
from bridge.daemon.jobs import Report
from bridge.runtime.engine import RECOVERY_SECONDS, Engine
from bridge.worktree import checks
from bridge.worktree.errors import TreeError, explained
from bridge.worktree.snapshots import Snapshot
from bridge.worktree.task_files import TaskFiles
from bridge.worktree.trees import MERGE, Trees
from protocol import control
from protocol.events.agents import SessionDied
from protocol.events.base import Record
from protocol.events.files import CheckFinished, CheckStarted, SnapshotTaken, WorktreeLost
from protocol.events.tasks import Check


class FileWork:
    def __init__(self, engine: Engine, disk: Disk) -> None:
        self.engine, self.disk = engine, disk
        self.merge_tree = anyio.Lock()
        engine.on_commit.append(self.act_on)

    def act_on(self, records: list[Record]) -> None:
        if any(isinstance(record.event, SessionDied) for record in records):
            self.tick()  # Before the session has used up its restarts.

    def tick(self) -> None:
        trees = self.disk.trees()
        for task in self.engine.state.working_tasks:
            if task.in_worktree and task.has_begun and task.damage != "lost" and not trees.exists(task.id):
                self.engine.tell(commands.Note(WorktreeLost(task.id)))

    async def carry_out(self, job: jobs.Job, report: Report) -> None:
        if self.disk.project_gone:  # It may be back soon, or be moved: that is no fault of the work.
            await anyio.sleep(RECOVERY_SECONDS)
            return
        try:
            with explained(self.engine.pair.cwd):
                await self.dispatch(job, report)
        except TreeError as error:
            self.tick()  # If its worktree is gone, this job is no longer due, and its failure is ignored.
            if not self.disk.project_gone:
                await report(Failed(str(error)))

    async def dispatch(self, job: jobs.Job, report: Report) -> None:
        if isinstance(job, jobs.Remove):
            await report(await self.remove(job.task))
        elif task := self.engine.state.tasks.get(job.task):
            files = self.disk.files_of(task)
            if isinstance(job, jobs.Prepare) and task.takes_tree:
                await self.prepare_in_place(files, report)
            else:
                await report(await self.result_of(job, files))

    async def result_of(self, job: jobs.Job, files: TaskFiles) -> Result:
        match job:
            case jobs.Prepare():
                return await self.disk.call(files.prepare)
            case jobs.Look():
                return await self.disk.call(files.look)
            case jobs.RunCheck(purpose="merge"):
                return await self.check_candidate(job, files)
            case jobs.RunCheck():
                return await self.check(job, files, files.task.id if files.task.in_worktree else "", files.take)
            case jobs.Describe():
                return await self.disk.call(files.describe, job.since, job.snapshot)
            case jobs.Combine():
                return await self.disk.call(files.combine, self.engine.log.event(files.task.spec.seq).criteria)
            case jobs.MoveBranch():
                return Moved(
                    await self.disk.call(lambda: files.trees.repository.move_branch(job.branch, job.new, job.old))
                )
            case jobs.Rebase():
                await self.discard_merge_tree(files.trees)
                return await self.disk.call(files.rebase, job.tip)
            case _ if files.task.damage == "lost" or files.is_gone:
                await self.disk.call(files.rebuild)
                return Rebuilt()
            case _:
                await self.disk.call(files.reset)
                return Done()

    async def prepare_in_place(self, files: TaskFiles, report: Report) -> None:
        """The lock is held until our log says that the tree is ours."""
        with self.disk.turn_to_start() as ours:
            occupant = await self.disk.call(self.disk.occupant)
            if ours and not occupant:
                self.explain_wait("")
                await report(await self.disk.call(files.prepare))
                return
        if occupant:
            other, theirs = occupant
            self.explain_wait(
                f"Task {files.task.id} waits for the work tree, which task {theirs} of the pair {other.name} has. "
                f"In {other.cwd}, `{other.command(f'run {theirs}')}` finishes that one, "
                f"and `{other.command(f'task cancel {theirs}')}` ends it."
            )
        try:
            await anyio.sleep(RECOVERY_SECONDS)
        except anyio.get_cancelled_exc_class():
            self.explain_wait("")
            raise

    def explain_wait(self, text: str) -> None:
        """Keep the inbox's one entry about a busy work tree true. No text, no entry."""
        said = "".join(entry.text for entry in inbox.find(self.engine.state.inbox, "tree_busy"))
        if said != text:
            self.engine.tell(control.Clear("tree_busy"))
            if text:
                self.engine.tell(control.Raise("tree_busy", text))

    async def check(self, job: jobs.RunCheck, files: TaskFiles, tree: str, take: Callable[[], Snapshot]) -> Checked:
        check, before = job.check, (await self.disk.call(take)).id
        given = hashlib.sha256(f"{check.command}\0{check.unsandboxed}\0{before}".encode()).hexdigest()
        await self.engine.ask(commands.Note(CheckStarted(job.task, check.label, given, before, job.purpose)))
        result = await self.run(check, files, tree)
        changes = await self.disk.call(lambda: files.changes(before, take().id))
        return Checked(result.outcome, result.exit_code, result.output, result.seconds, before, changes)

    async def run(self, check: Check, files: TaskFiles, tree: str) -> checks.CheckResult:
        return await self.disk.run_check(files.trees, tree, check, files.task.terms.access)

    async def check_candidate(self, job: jobs.RunCheck, files: TaskFiles) -> Checked:
        task, trees = files.task, files.trees
        assert task.candidate
        done = task.results("merge")
        async with self.merge_tree:
            if not done or not trees.holds(MERGE, task.candidate.id):
                await self.disk.call(trees.fresh, MERGE, task.candidate.id)
                for check in task.checks:  # The tree was deleted, or used by another task, after its set-up.
                    if check.lane == "setup" and check.label in done:
                        await self.run(check, files, MERGE)
            return await self.check(job, files, MERGE, partial(trees.snapshot, MERGE))

    async def discard_merge_tree(self, trees: Trees) -> None:
        """Unless another task is at it, which clears it away in its turn."""
        if not any(task.candidate and task.candidate.stage != "failed" for task in self.engine.state.working_tasks):
            async with self.merge_tree:
                if MERGE in trees.names():
                    await self.disk.call(trees.discard, MERGE)

    async def remove(self, task_id: str) -> Done:
        await self.discard_merge_tree(self.disk.trees())
        task, _ = await self.engine.ended_task(task_id)
        await self.disk.call(self.disk.files_of(task).remove)
        return Done()

    async def cancel(self, request: control.CancelTask) -> object:
        """With a last snapshot of a build that is cut short, so that it too can be seen and undone."""
        state = self.engine.state
        if (task := state.tasks.get(request.task)) and task.step == "building" and task.place.start:
            with contextlib.suppress(TreeError):
                looked = await self.disk.call(self.disk.files_of(task).look)
                if (
                    state.tasks.get(task.id) is task
                    and task.step == "building"
                    and looked.snapshot != task.proof.snapshot
                ):
                    self.engine.tell(commands.Note(SnapshotTaken(task.id, looked.snapshot, looked.changes.paths)))
        return await self.engine.ask(request)

    async def try_checks(self, task: Task, label: str) -> list[CheckFinished]:
        """For an agent that wants to know. Nothing is logged, since it proves nothing of any snapshot."""
        files, events = self.disk.files_of(task), []
        for check in checks.chosen(task.checks, label):
            result = await self.run(check, files, task.id if task.in_worktree else "")
            events.append(CheckFinished(task.id, check.label, *result[:4]))
        return events
