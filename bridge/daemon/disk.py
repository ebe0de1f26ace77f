"""All that the work on tasks' files needs of the computer."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from functools import partial
from typing import Any, TypeVar

import anyio.to_thread

from bridge.core.admission.facts import Ancestry, Inquiry
from bridge.core.tasks.jobs import RunCheck, RunOldTests
from bridge.core.tasks.state import Files
from bridge.worktree import ancestry, checks, neighbours, old_tests
from bridge.worktree.ignored import IgnoredFiles
from bridge.worktree.setup_run import CheckJob, SetupRun
from bridge.worktree.task_files import TaskFiles
from bridge.worktree.trees import Trees
from protocol.events.files import COMMAND
from store.pairs import Pair

Answer = TypeVar("Answer")


class Disk:
    def __init__(self, pair: Pair) -> None:
        self.pair, self.cwd = pair, pair.cwd

    @property
    def project_gone(self) -> bool:
        return self.pair.project_gone

    def trees(self) -> Trees:
        return Trees(self.pair)

    def files_of(self, files: Files) -> TaskFiles:
        return TaskFiles(self.trees(), files)

    async def call(self, blocking: Callable[..., Answer], *arguments: Any) -> Answer:
        """In a thread. Once begun, it runs to its end even if the caller is cancelled."""
        return await anyio.to_thread.run_sync(blocking, *arguments)

    async def run_check(self, trees: Trees, tree: str, job: CheckJob, *, now: str = "") -> checks.CheckResult:
        """The ignored files that it makes are noted, so that none is taken for the builder's.

        `now` is a snapshot of the tree, if one has just been taken.
        """
        if job.check.label == COMMAND:
            return await self.run_in(trees, tree, job, now)
        if tree and job.reviewed:
            result = await self.run_in(trees, tree, job, now)
            await self.call(IgnoredFiles.of_worktree(trees, tree).share_generated)
            return result
        ignored = TaskFiles(trees, job.files).ignored
        before = await self.call(ignored.new_source)
        result = await self.run_in(trees, tree, job, now)
        await self.call(ignored.note_generated, before)
        return result

    async def run_on_copy(self, files: TaskFiles, job: RunOldTests, *, old: bool) -> checks.CheckResult:
        """Of the person's directory, with the `old` tests or with those that it has."""
        instead = await self.call(files.old_tests, job.commands) if old else {}
        return await checks.run_for(files.trees, "", job.check, job.access, instead=instead)

    def put_tests_back(self) -> None:
        """Where the last daemon died while the old tests stood in."""
        old_tests.put_all_back(self.trees().store)

    async def run_in(self, trees: Trees, tree: str, job: CheckJob, now: str) -> checks.CheckResult:
        run = partial(checks.run_for, trees, tree, job.check, job.access, reviewed=job.reviewed)
        if tree != job.task:  # The person's tree, or that of a merge.
            return await run()
        if job.check.lane != "setup":
            async with self.as_committed(TaskFiles(trees, job.files), now):
                return await run()
        setup = await self.call(SetupRun, TaskFiles(trees, job.files), job)
        result = await run()
        await self.call(setup.end, result.outcome == "passed")
        # As a proof its failure would go to the builder, who cannot widen the sandbox.
        is_hindered = result.hint and isinstance(job, RunCheck) and job.purpose == "proof"
        return result._replace(outcome="unavailable") if is_hindered else result

    @asynccontextmanager
    async def as_committed(self, files: TaskFiles, now: str) -> AsyncIterator[None]:
        try:
            await self.call(files.show_committed, now)
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await self.call(files.trees.show_uncommitted, files.tree)

    def ancestry(self, inquiry: Inquiry) -> Ancestry:
        return ancestry.find(self.cwd, inquiry)

    def turn_to_start(self) -> AbstractContextManager[bool]:
        return neighbours.turn_to_start(self.pair)

    def occupant(self) -> tuple[Pair, str] | None:
        return neighbours.occupant(self.pair)
