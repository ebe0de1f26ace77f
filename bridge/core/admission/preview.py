"""What would come of an order. All that can refuse it does so here, so a backlog is recorded whole or not at all."""

from msgspec import Struct
from msgspec.structs import replace

from bridge.core.admission import for_pulls, notes, remembered, resets, selection, terms, whereabouts
from bridge.core.admission.built import Built, Finding
from bridge.core.admission.facts import START, Facts, Known
from bridge.core.state import State
from bridge.core.tasks import crew, orders
from bridge.core.tasks.state import Task
from protocol import control
from protocol.errors import Refused
from protocol.events.tasks import Check, Terms
from protocol.limits import OPEN_TASKS


class Admitted(Struct, frozen=True):
    """An open `task`, a new `item`, or both. An item comes after earlier items, by name, and open tasks, by id."""

    task: Task | None
    item: control.Item | None
    terms: Terms
    checks: tuple[Check, ...]

    @property
    def name(self) -> str:
        return (self.task.spec.name or self.task.id) if self.task else self.item.name if self.item else ""


class Preview:
    """`admitted` are to be worked on, `done` have ended already, and `follow_ups` run only because of those.

    `terms` are those of a new task, whose worktree would begin at `start`. `after` is what the named tasks wait for.
    The branch is first `reset`, if at all. `revisions` gives the merged task that an edited item follows up, and why.
    """

    def __init__(self, state: State, order: control.Order, facts: Facts) -> None:
        self.state, self.order, self.facts = state, order, facts
        self.chosen = chosen = selection.select(state, order, facts.history)
        self.done, self.notes = list(chosen.done), list(facts.ancestry.warnings if facts.ancestry else ())
        self.moved_start = ""  # The commit of a task that it comes after, which is not where it would start.
        self.reset = resets.plan(state, order, facts)
        ancestry, restarts = facts.ancestry, self.reset is not None
        self.built = Built(state, order, facts, ancestry, restarts) if ancestry else None
        self.remembered = remembered.recall(state, order, chosen.into)
        self.revisions: dict[str, tuple[str, str]] = {}
        self.done_as: dict[str, str] = {}  # By the item's name.
        items = self.items_to_build()
        self.after = self.waits_for(order.after) if not order.items else ()
        self.pulls = for_pulls.pulls_for(state, order, self.done, [*chosen.tasks, *chosen.existing.values()])
        self.follow_ups = list(dict.fromkeys([*self.follow_ups_to_run(), *self.carriers_to_run()]))
        tasks = [*chosen.tasks, *map(state.tasks.__getitem__, self.follow_ups)]
        self.check_one_place(tasks)
        first = next(iter([*tasks, *chosen.existing.values()]), None)
        self.asked = self.asked_terms(first)
        self.terms = terms.asked_for(state, order, self.asked, first)
        self.admitted = [self.admit(task, None) for task in tasks]
        self.admitted += [self.admit(chosen.existing.get(item.name), item) for item in items]
        self.reset = self.reset if self.needs_branch else None
        self.check_room()
        for_pulls.check(state, order, chosen.into)
        self.take_notes()

    @property
    def needs_branch(self) -> bool:
        return bool(self.order.rebase or self.order.drop or (self.admitted and self.order.starts))

    def take_notes(self) -> None:
        order, facts = self.order, self.facts
        self.notes += notes.of_branch(order, facts, self.reset) if self.needs_branch else ()
        self.notes += notes.about(self.state, order, facts, self.chosen, self.asked, self.open_tasks)
        if self.admitted and (lost := remembered.given_up(self.state, order, self.chosen.into)):
            named = ", ".join(f"{check.label} (`{check.command}`)" for check in lost)
            self.notes.append(f"What you name now takes the place of last time's {named}. Name that too to keep it.")
        if self.done and order.checks and not self.has_work:
            self.notes.append("All of this had ended before, so no check was run now.")

    @property
    def start(self) -> str:
        ancestry = self.facts.ancestry
        if self.reset:
            return self.reset.new
        return self.moved_start or ((ancestry.tip or ancestry.base) if ancestry else "")

    @property
    def has_work(self) -> bool:
        may_move = self.order.rebase and resets.tasks_for(self.state, self.chosen.into)
        return bool(self.admitted or self.reset or self.order.drop or may_move or self.watches)

    @property
    def watches(self) -> bool:
        """Whether its run has anything to follow on a forge."""
        wish = self.order.forge or control.Watching()
        has_any = self.pulls or wish.issues or wish.endless or any(each.terms.pr for each in self.admitted)
        return bool(has_any) and isinstance(self.order, control.StartRun)

    @property
    def has_own_pulls(self) -> bool:
        return bool(self.order.terms.pr) and not self.chosen.into

    @property
    def open_tasks(self) -> list[Task]:
        return [each.task for each in self.admitted if each.task]

    def crews(self, now: float) -> list[tuple[str, tuple[str, ...]]]:
        """The builder and the reviewers of each task that has begun, and of any that would begin now."""
        begun = [(task.crew.builder, tuple(task.crew.reviewers)) for task in self.open_tasks if task.has_begun]
        waiting = (each.task for each in self.admitted if not (each.task and each.task.has_begun))
        builders = dict.fromkeys(self.order.builder or (task.crew.builder if task else "") for task in waiting)
        return list(dict.fromkeys([*begun, *(crew.choose(self.state, self.terms, name, now) for name in builders)]))

    # What is built already.

    def items_to_build(self) -> list[control.Item]:
        items: dict[str, control.Item] = {}
        awaited: dict[str, tuple[str, ...]] = {}  # For each earlier item, what one that comes after it waits for.
        built = selection.built_before(self.facts.history, self.order.items)
        for item in self.order.items:
            if (ahead := self.settle(item, self.finding_for(item, built[item.name]))) is None:
                inside = [other for name in item.after for other in awaited.get(name, ())]
                outside = self.waits_for(tuple(name for name in item.after if name not in awaited))
                items[item.name] = replace(item, after=(*inside, *outside))
            awaited[item.name] = (item.name,) if ahead is None else ahead
        return list(items.values())

    def finding_for(self, item: control.Item, built: list[Known]) -> Finding:
        if item.name in self.chosen.existing or selection.is_always_new(self.order):
            return Finding("new")
        if self.has_own_pulls:
            return for_pulls.find(self.state, self.order, item, built)
        return self.built.find(item, built) if self.built else self.just_ended(item)

    def settle(self, item: control.Item, found: Finding) -> tuple[str, ...] | None:
        """None if the item is to be built. Otherwise the tasks that its dependants must wait for instead."""
        self.notes += found.notes
        if found.task is None:
            return None
        if found.how == "revised":
            self.revisions[item.name] = found.task.id, found.brief
            if not self.chosen.into:
                self.build_on(found.task)
            return None
        if found.how == "rejected":
            return (found.task.id,)
        if found.task.stands_as_approved:  # As one of the order's tasks, it would fail every later night.
            self.notes.append(f"{item.name or item.title} is left out: what {found.task.id} merged earlier stands.")
            return ()
        self.done.append(found.task.id)
        self.done_as[item.name] = found.task.id
        return ()

    def just_ended(self, item: control.Item) -> Finding:
        """In place a spec is built again, unless its task was open when the person asked."""
        seen = self.order.seen if self.chosen.kind == "in_place" else None
        ended = (known for known in self.facts.history.values() if seen is not None and known.end_seq > seen)
        found = next((known for known in ended if known.is_of(item) and not known.commit), None)
        return Finding("done" if found else "new", found)

    def starts_with(self, known: Known) -> bool:
        if self.built and not self.moved_start:
            return self.built.is_at_start(known)
        return self.holds(self.moved_start, known.commit)

    def holds(self, holder: str, commit: str) -> bool:
        return holder == commit or bool(self.facts.ancestry and (holder, commit) in self.facts.ancestry.holds)

    def follow_ups_to_run(self) -> list[str]:
        chosen = self.chosen
        left = selection.left_by(self.state, self.done) if isinstance(self.order, control.StartRun) else []
        left = [task for task in left if task.id not in {each.id for each in chosen.tasks}]
        place = next(((t.terms.kind, t.terms.into) for t in (*chosen.tasks, *left) if not self.order.items), None)
        return [task.id for task in left if (task.terms.kind, task.terms.into) == (place or (chosen.kind, chosen.into))]

    def carriers_to_run(self) -> list[str]:
        """All that joins the branch waits for them."""
        own = resets.tasks_for(self.state, self.chosen.into) if self.order.starts else []
        named = {task.id for task in self.chosen.tasks}
        return [task.id for task in own if task.id in self.state.board.carrying and task.id not in named]

    # What it waits for.

    def waits_for(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """The ids of the open tasks among these. The work of the others must be where this one starts."""
        waiting: list[str] = []
        into = self.chosen.into
        for task in (selection.find(self.state, self.facts.history, name) for name in dict.fromkeys(names)):
            if isinstance(task, Known):
                self.build_on(task)
            elif task.in_worktree and task.terms.into == into and (into or task.terms.pr or not waiting):
                waiting.append(task.id)
            else:
                raise Refused(
                    "bad_backlog",
                    f"Task {task.id} is not merged into {into or 'a shared branch'}, so a task that comes "
                    "after it would lack its work. Give them all the same --into.",
                )
        return tuple(waiting)

    def fate_of(self, known: Known) -> str:
        """Empty unless it was given up."""
        place = self.built.place_of(known) if self.built else ""
        if known.end and known.end.outcome not in ("approved", "accepted") and place not in whereabouts.AT_HAND:
            return known.end.outcome
        return place if place in whereabouts.REJECTED else ""

    def build_on(self, known: Known) -> None:
        start = self.moved_start or START
        if self.has_own_pulls and known.commit:
            for_pulls.check_parent(self.state, known)
            return
        if fate := self.fate_of(known):
            raise Refused("bad_backlog", f"Task {known.id} was {fate}, so nothing can come after it.")
        if not known.commit:
            self.notes.append(f"Task {known.id} was built in place: a worktree has only what you committed of it.")
        elif not self.starts_with(known):
            is_fixed = self.order.terms.base or self.reset or (self.facts.ancestry and self.facts.ancestry.tip)
            if is_fixed or not self.holds(known.commit, start):
                raise Refused(
                    "bad_backlog",
                    f"The work of task {known.id} is on {known.branch}, and not where this one would start. "
                    f"Merge that branch first, or give `--base {known.branch}` and a new --into.",
                )
            self.moved_start = known.commit

    # On what terms.

    def check_one_place(self, tasks: list[Task]) -> None:
        if len({task.venue for task in tasks}) > 1:
            raise Refused("usage", "These tasks are built in different places or for different branches: run each.")
        for task in tasks:
            if task.has_begun and (task.terms.kind, task.terms.into) != (self.chosen.kind, self.chosen.into):
                raise Refused(
                    "wrong_step",
                    f"Task {task.id} has begun, so it stays where it is built. Leave out the flags for worktrees, or "
                    f"run `{self.facts.abg} task cancel {task.id}` and start its spec anew.",
                )

    def asked_terms(self, first: Task | None) -> Terms:
        """With the base as a commit, so that it stays what the person saw."""
        asked, ancestry = replace(self.order.terms, kind=self.chosen.kind, into=self.chosen.into), self.facts.ancestry
        if ancestry is None:
            return asked
        is_stored = first is not None and first.terms.base == ancestry.base
        return replace(asked, base=self.moved_start or ("" if is_stored else ancestry.base))

    def admit(self, task: Task | None, item: control.Item | None) -> Admitted:
        """A new task gets the terms of those that are open already."""
        state, order = self.state, self.order
        given = terms.granted(task, terms.asked_for(state, order, self.asked, task)) if task else self.terms
        checks = terms.checks_for(state, order, task, given, self.remembered)
        if task:
            terms.check_change_of_checks(task, checks)
            if self.after:
                check_order(state, task, self.after)
        if not (task and task.has_begun):
            orders.check_crew(state, order.builder or (task.crew.builder if task else ""), given)
        return Admitted(task, item, given, checks)

    def check_room(self) -> None:
        orders.check_crew(self.state, self.order.builder, self.terms)
        new = sum(each.task is None for each in self.admitted) + len(self.reset.carries if self.reset else ())
        if len(self.state.tasks) + new > OPEN_TASKS:
            raise Refused("too_many_tasks", f"The limit of {OPEN_TASKS:,} open tasks would be passed: cancel some.")


def check_order(state: State, task: Task, after: tuple[str, ...]) -> None:
    if task.has_begun or task.running:
        raise Refused("wrong_step", f"Task {task.id} has begun, so it is too late for --after.")
    ahead = list(after)
    for task_id in ahead:  # The loop appends to this list.
        if task_id == task.id:
            raise Refused("bad_backlog", f"Task {task.id} would wait for itself, through {', '.join(after)}.")
        ahead += [other for other in state.tasks[task_id].after if other in state.tasks and other not in ahead]
