"""What home tells a worker, and what it lets that worker fetch."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_args

from msgspec.structs import replace

from bridge.core.fleet import home, quota
from bridge.core.fleet.state import Lease
from bridge.core.pulls import landing
from bridge.core.state import State
from bridge.core.tasks.state import Task
from protocol.events.tasks import Limits
from protocol.fleet import Assignment, Assignments, Brief, Conditions, Step, Text

EventAt = Callable[[int], Any]


def leases_of(state: State, worker: str) -> Iterator[tuple[Task, Lease]]:
    return ((state.tasks[task], lease) for task, lease in state.board.fleet.leases.items() if lease.worker == worker)


def for_worker(state: State, worker: str, uses: quota.Uses, event_at: EventAt) -> Assignments:
    return Assignments(
        tasks=tuple(assignment(state, task, lease, event_at) for task, lease in leases_of(state, worker)),
        paused=home.paused(state),
        shares=tuple(quota.shares_for(state, uses, worker)),
    )


def assignment(state: State, task: Task, lease: Lease, event_at: EventAt) -> Assignment:
    run, is_new = state.runs.get(task.run), lease.stage == "granted" and not lease.log
    numbered = enumerate(lease.unheard, lease.progress.heard + 1)
    return Assignment(
        task=task.id,
        attempt=lease.attempt,
        builder=state.board.fleet.trails[task.id].builder,
        conditions=Conditions(task.terms, task.checks, limits_of(state, task.limits)),
        granted=lease.stage != "offered",
        brief=brief(state, task, lease, event_at) if is_new else None,
        steps=tuple(Step(number, each, texts(each.cites, event_at)) for number, each in numbered),
        copied=lease.copied,
        may_run=task.running,
        halted=task.halted,
        until=run.until if run else 0,
        no_input=bool(run and run.no_input),
    )


def texts(places: Iterable[int], event_at: EventAt) -> tuple[Text, ...]:
    """Salvage may have lost one."""
    return tuple(event for event in map(event_at, places) if isinstance(event, get_args(Text)))


def brief(state: State, task: Task, lease: Lease, event_at: EventAt) -> Brief:
    trail = state.board.fleet.trails[task.id]
    return Brief(
        base=lease.bases[0],
        texts=texts(lease.brief, event_at),
        name=task.spec.name,
        seed=trail.commit,
        came_after=tuple(task.texts.came_after),
        is_rework=trail.is_rework,
        is_round=landing.end_before_round(state, task) is not None,
    )


def limits_of(state: State, limits: Limits) -> Limits:
    """The person's settings hold wherever their task is built."""
    settings = state.settings
    tokens = (settings.task_tokens or None) if limits.tokens is None else limits.tokens
    turns = (settings.task_turns or None) if limits.turns is None else limits.turns
    return replace(limits, tokens=tokens, turns=turns, rounds=limits.rounds or settings.review_rounds)


def shares(state: State, worker: str, commit: str) -> bool:
    trails = state.board.fleet.trails
    granted = ((task, lease) for task, lease in leases_of(state, worker) if lease.stage != "offered")
    return bool(commit) and any(commit in (*lease.bases, trails[task.id].commit) for task, lease in granted)


def to_fetch(state: State) -> Iterator[tuple[Task, Lease]]:
    """A delivery counts only if its worker had heard all that the person has said."""
    for task_id, lease in state.board.fleet.leases.items():
        if lease.stage == "granted" and not lease.unheard and (task := state.tasks[task_id]).delivered:
            yield task, lease
