"""All tasks at a glance: their order, their groups, and the few words that each gets."""

import math
from collections.abc import Iterator

from msgspec import Struct

from bridge.views import pulls, task_words
from bridge.views.task_view import TaskView


class Board(Struct, frozen=True):
    """`tasks` has what runs, what has begun, what is still to begin, and then what has ended, latest first.

    `groups` has the same by `running`, `stuck`, `waiting`, `draft` or outcome.
    """

    tasks: list[TaskView] = []
    groups: dict[str, list[TaskView]] = {}


def board(views: list[TaskView]) -> Board:
    tasks = sorted(views, key=lambda task: (-(task.ended_at or math.inf), not task.running, not task.started_at))
    groups: dict[str, list[TaskView]] = {}
    for task in tasks:
        groups.setdefault(group_of(task), []).append(task)
    return Board(tasks, groups)


def group_of(task: TaskView) -> str:
    if task.outcome or task.state == "draft":
        return task.state
    return "stuck" if task.needs_you else "running" if task.running else "waiting"


def role_in(task: TaskView, name: str, role: str) -> str:
    """A task in place has no sessions, so there a member builds or reviews."""
    if role != "member":
        return role
    return "builder" if name == task.builder else "reviewer"


def details(task: TaskView) -> Iterator[str]:
    runs = (*task.setup_runs, *task.baseline_runs, *task.check_runs, *task.merge_runs)
    yield from (f"{run.label} runs" for run in runs if run.outcome == "running")
    if task.built_on:
        yield f"built on {task.built_on}"
    if task.round > 1:
        yield f"round {task.round}"
    if pull := task.pull:
        yield f"{f'#{pull.number}' if pull.number else 'pull request'} {pulls.standing(pull)}"
    elif task.is_merged:
        yield f"on {task.branch}"
    if task.files:
        yield task_words.totals(task)
    if task.guarded:
        yield "changes tests"
