"""The work-tree side of tasks: the base commit, the checks, the diff. The state says what is due."""

import hashlib
from functools import partial

import anyio
import anyio.to_thread

from bridge.core import attention, commands, task_flow
from bridge.core.state import Task
from bridge.runtime.engine import RECOVERY_SECONDS, Engine
from bridge.system import environment
from bridge.worktree import neighbours, tree
from bridge.worktree.checks import run_check
from protocol import control
from protocol.errors import Refused
from protocol.events.base import Record
from protocol.events.tasks import Check, CheckFinished, CheckStarted, TaskEnded

# With the largest spec, a review still fits the few pages that a reviewer will read.
DIFF_CHARACTERS = 200_000
LANES = ("static", "behavior")


class Jobs:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.pair = engine, engine.pair
        self.changed = anyio.Event()
        self.scope = anyio.CancelScope()
        self.current = ""
        engine.on_commit.append(self.act_on)

    def act_on(self, records: list[Record]) -> None:
        if self.engine.state.tasks or self.current:
            self.changed.set()
            if any(isinstance(record.event, TaskEnded) and record.event.task == self.current for record in records):
                self.scope.cancel()

    async def run(self) -> None:
        while True:
            self.changed = anyio.Event()
            task = task_flow.next_job(self.engine.state)
            self.current = task.id if task else ""
            if task is None:
                self.explain_wait("")
                await self.changed.wait()
            else:
                with anyio.CancelScope() as self.scope:
                    await self.attempt(task)

    def explain_wait(self, text: str) -> None:
        """Keep the inbox's one entry about a busy work tree true. No text, no entry."""
        if [text] * bool(text) != [c.text for c in attention.find(self.engine.state.attention, "tree_busy")]:
            self.engine.tell(control.Clear("tree_busy"))
            if text:
                self.engine.tell(control.Raise("tree_busy", text))

    async def attempt(self, task: Task) -> None:
        try:
            try:
                await (self.begin(task) if task.step == "queued" else self.check(task))
            except tree.TreeError as error:
                await self.engine.ask(commands.Park(task.id, "check_unavailable", f"Task {task.id}: {error}"))
        except Refused:
            await anyio.sleep(RECOVERY_SECONDS)  # The log cannot be written. The job is still due, and runs again.

    async def begin(self, task: Task) -> None:
        with neighbours.turn_to_start(self.pair) as ours:
            occupant = await anyio.to_thread.run_sync(neighbours.occupant, self.pair)
            if ours and not occupant:
                tree.leave_out(self.pair.cwd, self.pair.base)  # Our own log would void every approval.
                base = await anyio.to_thread.run_sync(tree.base_commit, self.pair.cwd)
                await self.engine.ask(commands.BeginTask(task.id, base))
                return
        if occupant:
            other, theirs = occupant
            self.explain_wait(
                f"Task {task.id} waits for the work tree, which task {theirs} of the pair {other.name} has. "
                f"In {other.cwd}, `{other.command(f'run {theirs}')}` finishes that one, "
                f"and `{other.command(f'task cancel {theirs}')}` ends it."
            )
        await anyio.sleep(RECOVERY_SECONDS)

    async def tree_hash(self) -> str:
        return await anyio.to_thread.run_sync(partial(tree.tree_hash, self.pair.cwd, scratch=self.pair.dir))

    async def check(self, task: Task) -> None:
        """Every check of a lane runs, so that the builder learns all at once. A failed lane spares the next."""
        await self.engine.committed()
        for lane in LANES:
            results = [await self.run_one(task, check) for check in task.checks if check.lane == lane]
            if broken := next((result for result in results if result.outcome == "unavailable"), None):
                text = f"Check {broken.label} of task {task.id} cannot run. {broken.output}"
                await self.engine.ask(commands.Park(task.id, "check_unavailable", text))
                return
            if any(result.outcome != "passed" for result in results):
                await self.engine.ask(commands.ConcludeChecks(task.id))
                return
        # The hash comes first: a change after it voids the approval, where one before the diff would go unseen.
        files = await self.tree_hash()
        diff = await anyio.to_thread.run_sync(
            partial(tree.diff, self.pair.cwd, task.base, DIFF_CHARACTERS, scratch=self.pair.dir)
        )
        await self.engine.ask(commands.ConcludeChecks(task.id, files, diff))

    async def run_one(self, task: Task, check: Check) -> CheckFinished:
        files = await self.tree_hash()
        given = hashlib.sha256(f"{check.command}\0{check.unsandboxed}\0{files}".encode()).hexdigest()
        await self.engine.ask(commands.Note(CheckStarted(task.id, check.label, given, files)))
        result = await run_check(
            check.command, self.pair.cwd, timeout_seconds=check.timeout_seconds, sandboxed=not check.unsandboxed,
            environ=environment.for_commands(self.pair),
        )  # fmt: skip
        finished = CheckFinished(task.id, check.label, result.outcome, result.exit_code, result.output, result.seconds)
        await self.engine.ask(commands.Note(finished))
        return finished
