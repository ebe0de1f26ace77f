"""A task's snapshots as the log tells them: where its work began, and where each round of it ended."""

from typing import NamedTuple

import anyio

from bridge.core.state import State
from bridge.core.tasks.state import Task
from bridge.runtime.past import ended_task
from bridge.worktree.errors import on_worker
from protocol.errors import Refused
from protocol.events.branches import TaskCarried
from protocol.events.files import ChangesSetAside, ReviewOpened, SnapshotTaken, TaskRebased
from protocol.events.fleet import WorkReceived
from protocol.events.tasks import TaskEnded, TaskStarted
from store.pairs import Pair
from store.reader import Log


class Span(NamedTuple):
    old: str
    new: str


class History(NamedTuple):
    """A round is what was changed for one review. `own` is `whole` less the changes that a `fix` task found."""

    whole: Span
    own: Span
    rounds: list[Span | None]  # None for one whose snapshots have stayed on a worker.

    def round(self, task: str, number: int) -> Span:
        if number > len(self.rounds):
            raise Refused("unknown_round", f"Task {task} has no round {number}: it has had {len(self.rounds)}.")
        if span := self.rounds[number - 1]:
            return span
        raise Refused("on_worker", f"Round {number} of task {task} was built on a worker. Only the whole is here.")


def find_task(pair: Pair, state: State, task_id: str) -> tuple[Task, TaskEnded | None]:
    return (state.tasks[task_id], None) if task_id in state.tasks else anyio.run(ended_task, pair, task_id)


def history(log: Log, task: Task) -> History:
    if task.machine:
        raise on_worker(task.id, task.machine)
    if not task.place.start:
        cause = "began before there were snapshots. `git diff` shows its work" if task.has_begun else "has not begun"
        raise Refused("no_snapshot", f"Task {task.id} {cause}.")
    rounds, last, found = list[Span | None](), "", ""
    for record in log.select(TaskStarted, SnapshotTaken, ReviewOpened, TaskRebased, WorkReceived):
        match event := record.event:
            case _ if event.task != task.id:
                pass
            case TaskStarted():
                last = last if event.start == task.place.start and last else event.start
            case SnapshotTaken():
                found = found or event.snapshot
            case WorkReceived():
                rounds, last = [None for _ in rounds], event.snapshot
            case TaskRebased():
                last = event.snapshot
            case ReviewOpened():
                rounds.append(Span(last, event.tree))
                last = event.tree
    if last != task.proof.snapshot:
        rounds.append(Span(last, task.proof.snapshot))
    was_there = task.terms.kind in ("review", "fix")
    taken = taken_work(log, task) if task.round.carried else None
    whole = taken or Span(task.place.start, task.proof.snapshot)
    return History(whole, Span(found or task.proof.snapshot, task.proof.snapshot) if was_there else whole, rounds)


def taken_work(log: Log, task: Task) -> Span | None:
    """What it was merged as before, if the person has kept that in place of the work in its worktree."""
    start, merged, carried = "", None, None
    for record in log.select(TaskStarted, TaskRebased, WorkReceived, TaskEnded, TaskCarried):
        match event := record.event:
            case _ if event.task != task.id:
                pass
            case TaskEnded():
                merged = Span(start, event.snapshot)
            case TaskCarried():
                carried = merged
            case _:
                start, carried = event.start, None
    return carried


def snapshots_named(log: Log, tasks: set[str]) -> set[str]:
    """Every snapshot of these tasks."""
    ids: set[str] = set()
    for record in log.select(TaskStarted, SnapshotTaken, ChangesSetAside, TaskRebased, WorkReceived):
        if record.event.task in tasks:
            ids |= {getattr(record.event, field, "") for field in ("start", "snapshot")}
    return ids
