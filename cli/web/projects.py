"""Every pair, as the screens draw it. These block, and one thread makes all the calls but `survey`."""

import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from bridge.core.state import State
from bridge.views import dashboard, inbox, report
from bridge.views.board import Board
from bridge.views.dashboard import AgentView, Observer
from bridge.views.inbox import EntryView
from bridge.views.task_view import TaskView
from bridge.worktree.task_work import TaskWork
from protocol.errors import Refused
from store.pairs import DEFAULT_NAME, Pair, all_pairs
from store.reader import Log

Kept = TypeVar("Kept")

# What ended within this time is news, as in `abg report`.
NEWS_SECONDS = 24 * 3600


class Survey(Struct, frozen=True):
    """What git says of the tasks that have ended: the `branches` to take, and the news `completed`, by id."""

    branches: list[report.Branch] = []
    completed: dict[str, TaskView] = {}
    trouble: str = ""


class Project:
    def __init__(self, pair: Pair) -> None:
        self.pair, self.observer, self.state = pair, Observer(pair), State()
        self.name = os.path.basename(pair.cwd) + ("" if pair.name.lower() == DEFAULT_NAME else f" · {pair.name}")
        self.running, self.trouble, self.file = False, "", 0
        self.agents: list[AgentView] = []
        self.inbox: list[EntryView] = []
        self.memory: dict[str, tuple[object, Any]] = {}
        self.surveyed = Survey()

    def refresh(self) -> None:
        try:
            file = os.stat(self.pair.log).st_ino if os.path.exists(self.pair.log) else 0
            if self.trouble or file != self.file:  # A salvaged log takes the old one's place.
                self.observer, self.memory, self.trouble, self.file = Observer(self.pair), {}, "", file
            with Log(self.pair.log) as log:
                self.state = self.observer.state_now(log)
            self.running, self.agents, self.inbox = dashboard.as_it_is(self.pair, self.state)
        except (Refused, OSError) as error:
            self.give_up(error)

    def give_up(self, error: Exception) -> None:
        self.trouble, self.running = str(error), False
        self.inbox = [inbox.bare(self.pair, "broken", self.state.at or time.time(), self.trouble)]

    def kept(self, name: str, key: object, make: Callable[[], Kept]) -> Kept:
        """What `make` gave last time, for as long as the `key` is the same."""
        if name not in self.memory or self.memory[name][0] != key:
            self.memory[name] = key, make()
        found: Kept = self.memory[name][1]
        return found

    @property
    def board(self) -> Board:
        def read() -> Board:
            with Log(self.pair.log) as log:
                self.observer.read_tasks(log, self.state, self.running)
            return self.observer.board

        return self.kept("board", (self.state.seq, self.running), read)

    def task(self, task_id: str | None) -> TaskView | None:
        return next((task for task in self.board.tasks if task.id == task_id), None) if task_id else None

    @property
    def moving(self) -> list[str]:
        """The branches that are about to move. What git says of them now will not hold afterwards."""
        return list(self.state.board.resets)

    def completed(self, task: TaskView) -> TaskView:
        return self.kept("completed", (task, self.moving), lambda: TaskWork(self.pair).complete(task))

    def forget_git(self) -> None:
        """The person may have merged or edited since, which no event tells."""
        self.memory.pop("completed", None)
        self.memory.pop("surveyed", None)

    def due_for_survey(self) -> list[TaskView]:
        """All tasks, if git has to be asked about them again."""
        tasks = self.board.tasks
        key, fresh = (self.moving, [(task.id, task.ended_at, task.gone) for task in tasks]), object()
        return tasks if self.kept("surveyed", key, lambda: fresh) is fresh else []

    def survey(self, tasks: list[TaskView]) -> None:
        work, since = TaskWork(self.pair), time.time() - NEWS_SECONDS
        wanted = (task for task in tasks if report.is_reported(task, since, work))
        views = [work.complete(task) if task.outcome else task for task in wanted]
        self.surveyed = Survey(report.branches(self.pair, views, work), {task.id: task for task in views})


class Projects:
    def __init__(self, base: str, first: str) -> None:
        """The pair with the id `first` leads the list, and the others follow by name."""
        self.base, self.first = base, first
        self.known: dict[Pair, Project] = {}

    def refresh(self) -> list[Project]:
        pairs = (pair for pair in all_pairs(self.base) if os.path.isdir(pair.cwd))
        found = [self.known.get(pair) or Project(pair) for pair in pairs]
        found.sort(key=lambda project: (project.pair.id != self.first, project.name.casefold()))
        self.known = {project.pair: project for project in found}
        for project in found:
            project.refresh()
        return found
