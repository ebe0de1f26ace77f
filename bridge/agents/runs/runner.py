"""Following the log until a task is over or cannot go on without the person."""

import contextlib
import os
import time
from collections.abc import Callable

from bridge.core.evolve import evolve
from bridge.core.state import State
from bridge.core.tasks.scheduling import obstacle
from bridge.runtime.replay import replay
from bridge.system import client, processes
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import Access
from protocol.events.base import Record
from protocol.events.tasks import TaskAdded, TaskEnded, Terms
from store.pairs import Pair
from store.reader import Log

# How long a turn may go on once the task has ended.
LAST_TURN_SECONDS = 60


class Runner:
    """`on_record` sees each new event, and the state after it."""

    def __init__(
        self, pair: Pair, unattended: bool, on_record: Callable[[Record, State], None], tell: Callable[[str], None]
    ) -> None:
        self.pair, self.on_record = pair, on_record
        self.access = Access("all" if unattended else "ask")
        self.stopped = ""
        self.tasks: set[str] = set()  # The run's own, and its follow-ups.
        self.outcome = ""
        self.over_at: float | None = None

    def stop(self, reason: str) -> None:
        """Safe in a signal handler, and in another thread."""
        self.stopped = reason

    def drive(self, start: control.StartTask) -> str:
        """Return why the run stopped, as `RunEnded` has it, or `killed`."""
        task, pid, reason = start.task, os.getpid(), "error"
        with Log(self.pair.log) as log:
            state = replay(log)
            self.tasks = {task}
            for record in log.select(TaskAdded, through=state.seq):
                self.observe(record.event, task)
            order = control.StartRun(
                (), (task,), start.builder, start.checks, start.unsandboxed, start.limits, Terms(access=self.access),
                pid=pid, birth=processes.birth_of(pid),
            )  # fmt: skip
            run = client.call(self.pair, order)["run"]
            try:
                reason = self.follow(log, state, task)
            except Refused as refusal:
                if refusal.code not in ("restarts", "stopped"):
                    raise
                reason = "killed" if self.pair.killed else refusal.code
            finally:
                with contextlib.suppress(Refused):  # The pair may have been stopped.
                    if reason == "interrupted":
                        client.call(self.pair, control.StopRun(run))
        return reason

    def follow(self, log: Log, state: State, task: str) -> str:
        for record in log.follow(state.seq):
            if record:
                evolve(state, record.event, record.at)
                self.observe(record.event, task)
                self.on_record(record, state)
            elif reason := self.reason_to_stop(state):
                return reason
        raise AssertionError("following a log never ends")

    def observe(self, event: object, task: str) -> None:
        if isinstance(event, TaskAdded) and event.origin in self.tasks:
            self.tasks.add(event.task)
        elif isinstance(event, TaskEnded) and event.task == task:
            self.outcome = event.outcome

    def reason_to_stop(self, state: State) -> str:
        if self.pair.killed:
            return "killed"
        if self.stopped:
            return self.stopped
        over = self.outcome if self.outcome == "cancelled" or not self.tasks & state.tasks.keys() else ""
        if not (reason := over or needs_the_person(state, self.tasks)):
            self.over_at = None
            return ""
        # A turn in progress finishes, so that its work is saved and its tokens are counted.
        self.over_at = self.over_at or time.monotonic()
        busy = any(agent.turns and agent.task in self.tasks for agent in state.agents.values())
        return "" if busy and not (over and time.monotonic() - self.over_at > LAST_TURN_SECONDS) else reason


def needs_the_person(state: State, tasks: set[str]) -> str:
    """Why these tasks have stopped, if they have. A stopped task keeps the work tree from all others."""
    if state.task:
        return obstacle(state, state.task)
    causes = [task.parked for task in state.tasks.values() if task.id in tasks]
    return causes[0] if causes and all(causes) else ""
