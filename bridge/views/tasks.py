"""The history of every task, finished ones too, from the log alone. `TaskWork` adds what the files say."""

import statistics

from msgspec.structs import replace

from bridge.core import inbox
from bridge.core.fleet.state import AT
from bridge.core.state import State
from bridge.core.tasks.scheduling import obstacle, provider_wait, quota_wait
from bridge.core.tasks.state import Task
from bridge.views import pulls
from bridge.views.task_story import FOLDS, Story
from bridge.views.task_view import Session, Standing, TaskView
from bridge.views.team import Team
from protocol.events.agents import AgentJoined, AgentLeft
from protocol.events.base import Event, Record
from protocol.events.process import DaemonStarted, DaemonStopped
from protocol.events.runs import RunStarted
from protocol.events.tasks import SpecReplaced, TaskAdded
from store.reader import Log

# Fewer finished tasks than this say nothing about the next one.
ESTIMATE_TASKS = 3
KINDS: tuple[type[Event], ...] = (TaskAdded, AgentJoined, AgentLeft, RunStarted, DaemonStarted, DaemonStopped, *FOLDS)


class Stories:
    """Every task as of the event `seq`. Whoever follows a log keeps one, so that each look reads only what is new."""

    def __init__(self) -> None:
        self.seq = 0
        self.by_id: dict[str, Story] = {}
        self.team = Team()

    def views(self, log: Log, state: State, daemon_alive: bool = True) -> list[TaskView]:
        """Oldest first."""
        for record in log.select(*KINDS, after=self.seq, through=state.seq):
            self.take(record)
            self.seq = record.seq
        standings = {task.id: standing(state, task) for task in state.tasks.values()}
        views = [story.look(standings.get(task_id), daemon_alive) for task_id, story in self.by_id.items()]
        for view in views if (forge := state.forge).repository else ():
            view.issue, view.pull = pulls.issue_view(forge, view.id), pulls.pull_view(forge, forge.pull_of(view.id))
        return views

    def take(self, record: Record) -> None:
        match event := record.event:
            case TaskAdded():
                self.by_id[event.task] = Story(event, record.at, self.team)
            case AgentJoined():
                self.join(event, record.at)
            case AgentLeft():
                self.leave(event.name, record.at)
            case RunStarted():
                for story in filter(None, map(self.by_id.get, event.tasks)):
                    story.view.run = event.run
            case DaemonStarted() | DaemonStopped():
                for story in (each for each in self.by_id.values() if each.view.worktree or not each.view.machine):
                    story.check_over(event, record.at)
            case _ if event.task in self.by_id:
                self.by_id[event.task].take(event, record.at)

    def join(self, event: AgentJoined, at: float) -> None:
        self.team.see(event)
        if story := self.by_id.get(event.task):
            story.view.sessions += (Session(event.name, event.member, event.role, event.model, event.effort, at),)

    def leave(self, name: str, at: float) -> None:
        if story := self.by_id.get(self.team.task_of(name)):
            story.end_sessions(lambda session: session == name, at)


def task_views(log: Log, state: State, daemon_alive: bool = True) -> list[TaskView]:
    """One view of each task as of `state.seq`, oldest first."""
    return Stories().views(log, state, daemon_alive)


def standing(state: State, task: Task) -> Standing:
    """What only the state knows, of a task that is open."""
    behind = [state.board.active_task] if task.step == "queued" and task.takes_tree and state.task else []
    here = Standing(
        state=task.step,
        step=task.step,
        step_since=task.phase.since,
        parked=obstacle(state, task) or None,
        needs_you=needs_the_person(state, task),
        halted=task.halted or None,
        waits_for=tuple(dict.fromkeys([*task.after, *behind])),
        quota_wait=quota_wait(state, task, state.at, None) or None,
        provider_wait=provider_wait(state, task, state.at) or None,
        running=task.running,
        actor=task.actor or None,
        run=task.run or None,
    )
    if task.id in state.board.fleet.leases:
        return on_a_worker(state, task, here)
    if task.step == "queued" and (run := state.runs.get(task.run)) and run.local_jobs == 0:
        from bridge.core.fleet import troubles

        return replace(here, quota_wait=troubles.quota_wait(state, task) or None, provider_wait=None)
    return here


def on_a_worker(state: State, task: Task, here: Standing) -> Standing:
    lease = state.board.fleet.leases[task.id]
    if not task.machine:
        return replace(here, machine=lease.worker)
    progress, entries = lease.progress, (state.inbox.get(entry) for entry in lease.entries.values())
    is_there = state.board.fleet.workers[lease.worker].presence == "present"
    why = f"The worker {lease.worker} cannot be reached" if state.running else "The daemon here is not running"
    return replace(
        here,
        machine=lease.worker,
        worker_wait=None if is_there else f"{why}, so this may be out of date.",
        needs_you=bool(here.parked) or any(entry and entry.traits.stops for entry in entries),
        quota_wait=progress.quota_wait or None,
        provider_wait=progress.provider_wait or None,
        actor=f"{progress.actor}{AT}{lease.worker}" if progress.actor else None,
    )


def needs_the_person(state: State, task: Task) -> bool:
    """Beside what parks it: its agent waits for an answer or a permission, or the person has paused that one."""
    if obstacle(state, task) or (task.move and inbox.find(state.holds, "pause", task.move.member)):
        return True
    if not task.actor:
        return False
    # An agent may go on with its turn after a question, but not after the others.
    is_busy = state.agents[task.actor].conversation.turns
    return bool(inbox.stopping(state, task.actor, "turn", "turn" if is_busy else "move"))


def spec_of(log: Log, task: str) -> str:
    """Its latest spec. A view leaves it out, since one may be a megabyte."""
    versions = (record.event for record in log.select(TaskAdded, SpecReplaced, newest_first=True))
    return next((str(event.spec) for event in versions if event.task == task), "")


def seconds_left(view: TaskView, views: list[TaskView], now: float) -> float | None:
    """The median of what was left to the approved tasks that ran this long. None with too few to go by."""
    alike = (done for done in views if (done.kind == "review") == (view.kind == "review"))
    approved = (done for done in alike if done.outcome == "approved")
    spans = [done.ended_at - done.started_at for done in approved if done.started_at and done.ended_at]
    if view.outcome or len(spans) < ESTIMATE_TASKS:
        return None
    elapsed = now - (view.started_at or now)
    left = [span - elapsed for span in spans if span > elapsed]
    return statistics.median(left) if left else None
