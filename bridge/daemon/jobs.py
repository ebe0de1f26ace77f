"""Runs the jobs that the core says are due, one at a time for each task, and cancels those that no longer are."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from bridge.core.tasks import jobs
from bridge.core.tasks.jobs import Job
from bridge.core.tasks.outcomes import Conclude, Result
from bridge.runtime.engine import RECOVERY_SECONDS, Engine
from protocol.errors import Refused

Report = Callable[[Result], Awaitable[object]]
# Carries out a job and reports its result. If it reports none, the job is still due and it is called again.
Worker = Callable[[Job, Report], Awaitable[None]]


class Jobs:
    def __init__(self, engine: Engine, worker: Worker) -> None:
        self.engine, self.worker = engine, worker
        self.running: dict[str, tuple[Job, anyio.CancelScope]] = {}
        self.changed = anyio.Event()
        engine.on_commit.append(lambda records: self.tick())

    def tick(self) -> None:
        """Time alone can make a job due, as when the wait for an agent's background job is over."""
        if self.running or self.engine.state.board.working or self.engine.state.board.spent_worktrees:
            self.changed.set()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            while True:
                self.changed = anyio.Event()
                due = {job.task: job for job in jobs.due(self.engine.state, self.engine.clock())}
                for task, (job, scope) in self.running.items():
                    if due.get(task) != job:
                        scope.cancel()
                for job in [job for task, job in due.items() if task not in self.running]:
                    self.running[job.task] = job, anyio.CancelScope()
                    tasks.start_soon(self.attempt, *self.running[job.task])
                await self.changed.wait()

    async def attempt(self, job: Job, scope: anyio.CancelScope) -> None:
        with scope:
            try:
                await (
                    self.engine.committed()
                )  # Nothing leaves the daemon on the strength of a state that is not on disk.
                await self.worker(job, partial(self.report, job))
            except Refused:
                await anyio.sleep(RECOVERY_SECONDS)  # The log cannot be written. The job is still due.
        del self.running[job.task]
        self.changed.set()

    async def report(self, job: Job, result: Result) -> None:
        with anyio.CancelScope(shield=True):  # Its own result is what makes a job no longer due.
            await self.engine.ask(Conclude(job, result))
