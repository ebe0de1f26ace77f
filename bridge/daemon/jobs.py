"""Runs the jobs that the core says are due, one at a time for each task, and cancels those that no longer are."""

import anyio

from bridge.core.tasks import jobs, outcomes, retries
from bridge.core.tasks.jobs import Job
from bridge.core.tasks.results import Blocked, Taken
from bridge.daemon.workspace import Workspace
from bridge.runtime.engine import RECOVERY_SECONDS, Engine
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import SessionDied
from protocol.events.base import Record


class Jobs:
    def __init__(self, engine: Engine, workspace: Workspace) -> None:
        self.engine, self.workspace = engine, workspace
        self.running: dict[str, tuple[Job, anyio.CancelScope]] = {}
        self.changed = anyio.Event()
        engine.on_commit.append(self.act_on)

    def act_on(self, records: list[Record]) -> None:
        if self.engine.state.board.working and any(isinstance(record.event, SessionDied) for record in records):
            self.look_for_worktrees()  # Before the session has used up its restarts.
        self.wake()

    def tick(self) -> None:
        """Time alone can make a job due, as when the wait for an agent's background job is over."""
        self.look_for_worktrees()
        self.wake()

    def wake(self) -> None:
        board = self.engine.state.board
        if self.running or board.working or board.spent_worktrees or board.resets or board.fleet.leases:
            self.changed.set()

    def look_for_worktrees(self) -> None:
        for task in outcomes.expected_worktrees(self.engine.state):
            if not self.workspace.has_worktree(task):
                self.engine.tell(outcomes.LoseWorktree(task))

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
                blocked = await self.carry_out(job)
            except Refused:
                blocked = True  # The log cannot be written.
            finally:
                self.workspace.release(job)
            if blocked:
                await anyio.sleep(RECOVERY_SECONDS)  # The job is still due.
        del self.running[job.task]
        self.changed.set()

    async def carry_out(self, job: Job) -> bool:
        """Return whether it was blocked."""
        if seconds := retries.seconds_before(self.engine.state, job):
            await anyio.sleep(seconds)
        # The answer comes after the commit. Nothing leaves the daemon on the strength of a state that is not on disk.
        if not await self.engine.ask(outcomes.Begin(job)):
            return False
        result = await self.workspace.run(jobs.with_texts(job, self.engine.log.event))
        with anyio.CancelScope(shield=True):  # Its own result is what makes a job no longer due.
            await self.engine.ask(outcomes.Conclude(job, result))
        return isinstance(result, Blocked)

    async def cancel_task(self, request: control.CancelTask) -> object:
        job = jobs.last_snapshot(self.engine.state, request.task)
        if job and isinstance(taken := await self.workspace.run(job), Taken):
            self.engine.tell(outcomes.KeepLastSnapshot(job, taken))
        return await self.engine.ask(request)
