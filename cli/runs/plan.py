"""From the specs or tasks that the person named, and their flags, to one request. Nothing here changes anything."""

import functools
import os
import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from bridge.agents.acp import membership
from bridge.core.state import State
from bridge.core.tasks import orders, runs
from bridge.core.tasks.state import Task
from bridge.runtime.replay import replay
from bridge.specs.backlog import Backlog, Item, read_backlog
from bridge.specs.spec import Spec
from bridge.worktree import preflight
from bridge.worktree.trees import Trees
from cli.arguments import task_input
from cli.runs.history import Ended, ended_tasks
from cli.runs.options import Choices, unique
from protocol import control
from protocol.errors import Refused
from protocol.events.tasks import Check, TaskAdded, TaskKind, Terms
from store.pairs import Pair
from store.reader import Log

# What a task that has begun keeps, whatever is asked, with the flags that ask.
SETTLED = {
    "reviewers": "--reviewer",
    "plan": "--plan",
    "builder_model": "the builder's model",
    "reviewer_model": "the reviewer's model",
    "base": "--base",
}
# A plan may be made again, and standard input can be read only once.
read_spec = functools.cache(task_input.read)


def is_task_id(word: str) -> bool:
    return re.fullmatch(r"t\d+", word) is not None


class Plan:
    """`items` and the open `tasks` are to run under `terms`. `done` are the ids of those that have ended already."""

    def __init__(
        self, pair: Pair, sources: list[str], choices: Choices, kind: TaskKind | None = None, *, adds: bool = False
    ) -> None:
        """With `kind`, the caller gives the items. With `adds`, a single spec is a new task, however often it comes."""
        self.pair, self.sources, self.choices = pair, sources, choices
        self.is_always_new = adds and not self.is_backlog
        with Log(pair.log) as log:
            self.state: State = replay(log)
        membership.foresee(self.state)
        self.items: list[control.Item] = []
        self.tasks: list[Task] = []
        self.twins: dict[str, Task] = {}  # The open task of each item that has one, by the item's name.
        self.done: list[str] = []
        self.follow_ups: list[str] = []  # Those of `tasks` that run only because their origin is `done`.
        self.spec: Spec | None = None
        self.backlog: Backlog | None = None
        self.notes: list[str] = []
        self.terms, self.changed = Terms(), set[str]()
        self.start = ""  # The commit from which a worktree would start now.
        if kind:
            self.settle(kind)
        elif all(map(is_task_id, sources)) and not adds:
            self.take_tasks()
        elif self.is_backlog or choices.wants_worktree:
            self.take_backlog()
        else:
            self.take_spec()
            self.find_twins("in_place", "")
            self.note_earlier_version()
            self.settle("in_place")
        if self.done and self.choices.checks and not (self.items or self.tasks):
            self.notes.append("All of this had ended before, so no check was run now.")

    @functools.cached_property
    def ended(self) -> dict[str, Ended]:
        with Log(self.pair.log) as log:
            return ended_tasks(log, self.state)

    @property
    def is_backlog(self) -> bool:
        if all(map(is_task_id, self.sources)):
            return False
        return len(self.sources) > 1 or self.choices.split or any(map(os.path.isdir, self.sources))

    @property
    def unsandboxed(self) -> bool:
        return self.choices.unsandboxed or self.terms.access.permissions == "all"

    @property
    def open_tasks(self) -> list[Task]:
        return [*self.tasks, *self.twins.values()]

    @property
    def first_id(self) -> str:
        """Of its first task, unless another command records one first."""
        return next((task.id for task in self.open_tasks), f"t{self.state.counts.tasks + 1}")

    @property
    def request(self) -> control.StartRun:
        choices = self.choices
        return control.StartRun(
            tuple(self.items), tuple(task.id for task in self.tasks), choices.to, choices.checks,
            self.unsandboxed, choices.limits, self.terms,
            choices.jobs or 0, seen=self.state.seq if self.sources else None,
            kept=tuple(name for name in Terms.__struct_fields__ if name not in self.changed),
        )  # fmt: skip

    def checks_of(self, task: Task | None) -> tuple[Check, ...]:
        """Those that this open task, or a new one, will have."""
        is_new = (task is None or task.step == "draft") and self.terms.kind != "review"
        kept = [*(self.state.checks.values() if is_new else ()), *(task.checks if task else ())]
        return orders.merged([*kept, *self.choices.checks], self.unsandboxed)

    def all_checks(self) -> dict[str, tuple[Check, ...]]:
        """By what each task is called."""
        checks = {task.spec.name or task.id: self.checks_of(task) for task in self.tasks}
        return checks | {item.name: self.checks_of(self.twins.get(item.name)) for item in self.items}

    # What is to run.

    def take_tasks(self) -> None:
        self.done = [task for task in self.sources if task in self.ended]
        self.tasks = [orders.open_task(self.state, task) for task in unique(*self.sources) if task not in self.done]
        if first := next(iter([*self.tasks, *self.left_by_done()]), None):
            self.take_follow_ups(first.terms)
        for task in self.tasks:  # The list grows: what these wait for must run too.
            ahead = (self.state.tasks[other] for other in task.after if other in self.state.tasks)
            self.tasks += [other for other in ahead if other not in self.tasks and other.run not in self.state.runs]
        if not self.tasks:
            return
        if len({(task.terms.kind, task.terms.into) for task in self.tasks}) > 1:
            raise Refused("usage", "These tasks are built in different places or for different branches: run each.")
        first = self.tasks[0]
        becomes_worktree = self.choices.wants_worktree and first.terms.kind == "in_place"
        into = self.choices.into or first.terms.into or self.branch_of(self.choices.after or ())
        begun = next((task for task in self.tasks if task.has_begun), None)
        if begun and (becomes_worktree or into != first.terms.into):
            raise Refused(
                "wrong_step",
                f"Task {begun.id} has begun, so it stays where it is built. Leave out the flags for worktrees, or run "
                f"`{self.pair.command(f'task cancel {begun.id}')}` and start its spec anew.",
            )
        self.settle("worktree" if becomes_worktree else first.terms.kind, into)

    def left_by_done(self) -> list[Task]:
        return [task for task in self.state.tasks.values() if task.spec.root in self.done and task.step != "draft"]

    def take_follow_ups(self, terms: Terms) -> None:
        """A run that stopped after a task had ended may have left its follow-ups."""
        for task in self.left_by_done():
            if task not in self.tasks and (task.terms.kind, task.terms.into) == (terms.kind, terms.into):
                self.tasks.append(task)
                self.follow_ups.append(task.id)

    def take_spec(self) -> None:
        text, self.spec = read_spec(self.sources[0])
        self.items = [control.Item(self.spec.title, text, self.spec.criteria)]

    def take_backlog(self) -> None:
        after = self.choices.after or []
        # One word is a misspelt name, rather than the text of a spec.
        if self.is_backlog or os.path.isfile(self.sources[0]) or re.fullmatch(r"[\w.-]{2,}", self.sources[0], re.A):
            known = [*self.state.tasks, *self.ended, *(t.spec.name for t in self.state.tasks.values())]
            known += [task.name for task in self.ended.values()]
            self.backlog = read_backlog(self.sources, split=self.choices.split, known=known, after=after)
            self.items = [item_of(item) for item in self.backlog.items]
        else:
            self.take_spec()
            self.items = [replace(self.items[0], after=tuple(after))]
        into = self.choices.into or next((task.terms.into for task in self.lookalikes()), "")
        if self.backlog and self.is_backlog:
            into = into or self.branch_of(after) or f"abg/{self.backlog.name}"
        else:
            into = into or self.branch_of(name for item in self.items for name in item.after)
        self.find_twins("worktree", into)
        self.settle("worktree", into)
        self.leave_out_what_is_merged()
        self.take_follow_ups(self.terms)

    def lookalikes(self) -> list[Task]:
        """The open worktree tasks that these items seem to be, whatever their branch."""
        specs = {(item.title, ids_of(item)) for item in self.items}
        return [
            task
            for task in self.state.tasks.values()
            if task.in_worktree and (task.spec.title, task.spec.criteria) in specs
        ]

    def find_twins(self, kind: TaskKind, into: str) -> None:
        if self.is_always_new:
            return
        asked = control.StartRun(terms=Terms(kind, into=into))
        self.twins = {item.name: task for item in self.items if (task := runs.twin_of(self.state, asked, item))}
        if others := [task.id for task in self.lookalikes() if task not in self.twins.values()]:
            again = self.pair.command(f"run {' '.join(others)}")
            self.notes.append(f"The same is open already, and is now built a second time. `{again}` goes on with that.")
        for item in self.items:
            task = self.twins.get(item.name)
            if task and task.has_begun and self.has_changed(task, item):
                amend = self.pair.command(f"task amend {task.id} FILE")
                self.notes.append(f"{item.name} has changed since {task.id} began on it: `{amend}` passes that on.")

    def has_changed(self, task: Task, item: control.Item) -> bool:
        with Log(self.pair.log) as log:
            given = log.event(task.spec.seq)
        # The text of a part holds its whole list, ticks and all, and that of an amendment lacks the files beside it.
        is_comparable = isinstance(given, TaskAdded) and not self.choices.split
        return (given.title, given.criteria) != (item.title, item.criteria) or (
            is_comparable and given.spec != item.spec
        )

    def note_earlier_version(self) -> None:
        """In place a spec is known by its text, so an edited one is a new task."""
        task = self.state.task
        if task and not (self.twins or self.is_always_new) and task.spec.title == self.items[0].title:
            cancel = self.pair.command(f"task cancel {self.first_id}")
            amend = self.pair.command(f"task amend {task.id} FILE")
            self.notes.append(
                f"Task {task.id} has this title and another text, so this is a new task, which waits for it. "
                f"To give {task.id} the new text instead, run `{cancel}` and `{amend}`."
            )

    def leave_out_what_is_merged(self) -> None:
        items, self.items = self.items, []
        merged = set()
        for item in items:
            if not (self.is_always_new or item.name in self.twins) and (task := self.merged_as(item)):
                self.done.append(task)
                merged.add(item.name)
                continue
            earlier = {each.name for each in self.items}
            outside = self.waits_for([name for name in item.after if name not in earlier and name not in merged])
            self.items.append(replace(item, after=(*(name for name in item.after if name in earlier), *outside)))

    def merged_as(self, item: control.Item) -> str:
        """The task that built this item, if its commit is still where the person will look for it."""
        repository = Trees(self.pair).repository
        built = [task for task in self.ended.values() if task.end.commit and task.is_of(item)]
        for task in built:
            own_branch = not self.terms.into and repository.contains(task.end.branch, task.end.commit)
            if own_branch or task.is_in(repository, self.start):
                if task.criteria != item.criteria:
                    reopen = self.pair.command(f"task reopen {task.end.task} TEXT")
                    self.notes.append(f"{item.name} has changed since it was merged: `{reopen}` asks for more.")
                return task.end.task
        if lost := next((task.end for task in built if task.end.branch == self.terms.into), None):
            self.notes.append(f"{lost.branch} no longer has task {lost.task}, so {item.name} is built again.")
        return ""

    # What it waits for.

    def find(self, name: str) -> Task | Ended:
        """By id, or else the newest of that name."""
        found = self.state.tasks.get(name) or self.ended.get(name)
        named: list[Task | Ended] = [*reversed(self.state.tasks.values()), *self.ended.values()]
        if found := found or next(
            (task for task in named if (task.spec if isinstance(task, Task) else task).name == name), None
        ):
            return found
        raise Refused("unknown_task", f"There is no task {name!r}: `{self.pair.command('task list')}` shows them.")

    def branch_of(self, names: Iterable[str]) -> str:
        """A task that comes after another joins its branch, unless that is the other's own."""
        for task in map(self.find, names):
            if isinstance(task, Task):
                return task.terms.into
            if not task.end.branch.startswith(f"abg/{task.end.task}-"):
                return task.end.branch
        return ""

    def waits_for(self, names: list[str]) -> list[str]:
        """The ids of the open tasks among these. The work of the others must be where this one starts."""
        waiting: list[str] = []
        for task in map(self.find, unique(*names)):
            if isinstance(task, Ended):
                self.build_on(task)
            elif task.in_worktree and task.terms.into == self.terms.into and (task.terms.into or not waiting):
                waiting.append(task.id)
            else:
                raise Refused(
                    "bad_backlog",
                    f"Task {task.id} is not merged into {self.terms.into or 'a shared branch'}, so a task that comes "
                    "after it would lack its work. Give them all the same --into.",
                )
        return waiting

    def build_on(self, task: Ended) -> None:
        end, repository = task.end, Trees(self.pair).repository
        if end.outcome not in ("approved", "accepted"):
            raise Refused("bad_backlog", f"Task {end.task} was {end.outcome}, so nothing can come after it.")
        if not end.commit:
            self.notes.append(f"Task {end.task} was built in place: a worktree has only what you committed of it.")
        elif not task.is_in(repository, self.start):
            is_free = not (self.choices.base or (self.terms.into and repository.tip(self.terms.into)))
            if not (is_free and repository.merge_base(self.start, end.commit) == self.start):
                raise Refused(
                    "bad_backlog",
                    f"The work of task {end.task} is on {end.branch}, and not where this one would start. "
                    f"Merge that branch first, or give `--base {end.branch}` and a new --into.",
                )
            self.start, self.terms = end.commit, replace(self.terms, base=end.commit)
            self.changed.add("base")

    # On what terms.

    def settle(self, kind: TaskKind, into: str = "") -> None:
        """New tasks get the terms of those that are open already, and the flags go over both."""
        first = next(iter(self.open_tasks), None)
        stored = first.terms if first else Terms()
        changes = self.choices.changes(kind, stored)
        if first and self.ran_unattended(first):
            changes["access"] = replace(changes.get("access", stored.access), permissions="ask")
            self.notes.append(f"Task {first.id} last ran with all permissions. Now it asks: --unattended stops that.")
        if kind == "worktree":
            changes |= self.place(stored, into)
        self.terms, self.changed = replace(stored, **changes), set(changes)
        orders.check_crew(self.state, self.choices.to, self.terms)
        self.note_what_is_settled()

    def ran_unattended(self, task: Task) -> bool:
        """In the person's own directory, all permissions last only for the run that asked for them."""
        is_over = task.step != "draft" and task.run not in self.state.runs
        return is_over and not task.has_sessions and task.terms.access.permissions == "all" and not self.choices.mode

    def place(self, stored: Terms, into: str) -> dict[str, Any]:
        found = preflight.check(self.pair.cwd, self.choices.base or stored.base or "HEAD", into or None)
        self.notes += found.warnings
        self.start = found.tip or found.base
        place = {"base": found.base, "into": into}
        return {name: value for name, value in place.items() if value != getattr(stored, name)}

    def note_what_is_settled(self) -> None:
        for task in (task for task in self.open_tasks if task.has_begun):
            late = [flag for name, flag in SETTLED.items() if name in self.changed]
            if self.choices.to not in ("", task.crew.builder, task.crew.passed_from):
                late.insert(0, "--to")
            if late:
                self.notes.append(f"Task {task.id} has begun, so it is too late for {' and '.join(late)}.")


def item_of(item: Item) -> control.Item:
    return control.Item(item.title, item.text, item.criteria, item.name, item.after)


def ids_of(item: control.Item) -> tuple[str, ...]:
    return tuple(criterion.id for criterion in item.criteria)
