"""What the person does about tasks: starting them, steering them, and meddling with their files."""

from typing import NamedTuple

from msgspec.structs import replace

from bridge.views.inbox import halted_groups
from protocol import control
from protocol.events.agents import Access
from protocol.events.tasks import Check, Criterion, Terms
from tests.core.files import PROJECT
from tests.simulation.disk import CALLS, FORMAT, NO_PROGRAM, NO_SERVER, RED, REMOVES, SETUP, TESTS
from tests.simulation.mornings import BRANCH, Mornings

CRITERIA = (Criterion("c1", "It works."),)


class Backlog(NamedTuple):
    request: control.StartRun
    seconds: float  # Its `--timeout`, or 0.


class Orders:
    def __init__(self, world, ask):
        self.world, self.ask, self.choose = world, ask, world.random.choice
        self.backlogs = {}  # By the name of each item.
        self.mornings = Mornings(world, ask)
        self.acts = self.mornings.acts | {
            "person adds a task": (2.4, self.add_task),
            "person runs a task in place": (1.2, self.run_in_place),
            "person runs a backlog": (0.3, self.run_backlog),
            "person asks for a review": (0.3, self.run_review),
            "person runs a backlog again": (0.5, self.run_again),
            "person narrows a task's rights": (0.3, self.narrow),
            "person presses Ctrl-C": (0.5, self.interrupt),
            "person cancels a task": (0.4, lambda: self.order(control.CancelTask)),
            "person adds a note": (0.4, lambda: self.order(control.NoteTask, "Mind the edges.")),
            "person amends a task": (0.4, lambda: self.order(control.AmendTask, "Again", "Write b.py.", CRITERIA)),
            "person accepts a task": (0.4, lambda: self.order(control.AcceptTask)),
            "person reopens a task": (0.4, self.reopen),
            "person edits a file": (0.5, lambda: world.repository.write("human", PROJECT, "a.py")),
            "person commits to the branch": (0.6, self.commit),
            "person checks the branch out": (0.2, lambda: world.repository.checked_out.add(BRANCH)),
            "person deletes a worktree": (0.4, self.delete_worktree),
        }

    @property
    def state(self):
        return self.world.watch.state

    def checks(self, *faults):
        checks = self.choose(((TESTS,), (FORMAT, TESTS), (SETUP, FORMAT, TESTS), (SETUP, TESTS), ()))
        return (
            (*checks, self.broken_check(self.choose(faults)))
            if faults and self.world.strikes("broken check")
            else checks
        )

    def broken_check(self, fault):
        command = self.world.name("tool")
        self.world.repository.broken[command] = fault
        return Check("more", command)

    def mend_checks(self, entry):
        """They learn what to mend only from the output that they are shown."""
        broken = self.world.repository.broken
        for check in self.state.tasks[entry.task].checks:
            if check.command in broken and entry.text.endswith(broken[check.command]):
                del broken[check.command]
        is_works = entry.text.endswith(RED) or "passed only by changing" in entry.text
        if entry.kind == "red_base" and is_works:  # Work that had no checks broke the branch.
            self.ask(control.StartTasks(tasks=(entry.task,), terms=Terms(red_base=True)))

    def crew(self, kind, **terms):
        """The builder, and terms that may name a reviewer, a fallback and a plan."""
        builder, members = self.choose(("", *self.world.members)), self.world.members
        reviewers = self.choose(((), (), (self.choose([name for name in members if name != builder]),)))
        fallback, plan = self.choose(("", *members[2:])), self.world.chance(0.15)
        return builder, Terms(kind, reviewers=reviewers, fallback=fallback, plan=plan, **terms)

    def add_task(self):
        kind = self.choose(("in_place", "in_place", "worktree"))
        builder, terms = self.crew(kind, into=self.choose(("", BRANCH)) if kind == "worktree" else "")
        key = self.world.name("task:")
        self.ask(
            control.AddTask("Build it", "Write b.py.", CRITERIA, builder, self.checks(NO_PROGRAM), key=key, terms=terms)
        )

    def run_in_place(self):
        builder, terms = self.crew("in_place")
        item = control.Item("Build it", f"Write {self.world.name('f')}.py.", CRITERIA)
        mode = self.choose((None, "all"))
        self.ask(control.StartRun((item,), builder=builder, checks=self.checks(), terms=terms, permissions=mode))

    def narrow(self):
        free = [task.id for task in self.state.tasks.values() if task.terms.access.permissions == "all"]
        return bool(free) and self.ask(control.StartTasks(tasks=(self.choose(free),), permissions="sandbox"))

    def run_review(self):
        item = control.Item("Review", "Write a.py.", CRITERIA)
        self.ask(control.StartRun((item,), checks=self.checks(), terms=Terms(self.choose(("review", "fix")))))

    def run_backlog(self):
        """Its items may write one file, or pass alone and fail together."""
        world, items = self.world, []
        for _ in range(self.choose((2, 3, 3, 4))):
            name = world.name("item")
            work = self.choose((f"{name}.py", "shared.py", "shared.py", f"{name}.py {CALLS}", f"{name}.py {REMOVES}"))
            after = tuple(item.name for item in items if world.chance(0.25))
            items.append(control.Item(name, f"Write {work}.", CRITERIA, name, after))
        builder, terms = self.crew("worktree", into=BRANCH, access=Access("sandbox", serial_checks=world.chance(0.3)))
        jobs, no_input = self.choose((1, 2, 2, 3)), world.chance(0.3)
        request = control.StartRun(
            tuple(items), (), builder, self.checks(NO_PROGRAM, NO_SERVER), terms=terms, jobs=jobs, no_input=no_input
        )
        self.start(Backlog(request, self.choose((0, 0, 0, world.between(5, 300)))))

    def start(self, backlog):
        world = self.world
        self.backlogs |= dict.fromkeys((item.name for item in backlog.request.items), backlog)
        until = world.time() + backlog.seconds if backlog.seconds and world.stormy else 0
        self.ask(replace(backlog.request, backlog="specs", until=until, seen=self.state.seq))

    def run_again(self):
        return bool(self.backlogs) and self.start(self.choose(list(self.backlogs.values())))

    def go_on_with_halted_tasks(self):
        """The inbox names them in one command for each run."""
        for tasks in halted_groups(self.state):
            backlog = self.backlogs.get(tasks[0].spec.name)
            self.ask(
                control.StartRun(tasks=tuple(task.id for task in tasks), jobs=backlog.request.jobs if backlog else 0)
            )

    def interrupt(self):
        return bool(self.state.runs) and self.ask(control.StopRun(self.choose(list(self.state.runs))))

    def order(self, kind, *arguments):
        return bool(self.state.board.working) and self.ask(
            kind(self.choose(list(self.state.board.working)), *arguments)
        )

    def reopen(self):
        ends = self.world.watch.ends
        return bool(ends) and self.ask(control.ReopenTask(self.choose(list(ends)), "Once more."))

    def let_go_on(self, entry):
        if entry.kind == "dependency":
            self.world.watch.let_go.add(entry.task)
        elif entry.kind == "taken" and self.world.chance(0.5):
            self.ask(control.AcceptTask(entry.task))
            return
        answers = entry.kind in ("no_report", "no_verdict") and self.world.chance(0.5)
        self.ask(control.Answer(entry.id, "Do finish.") if answers else control.Continue(entry.id))

    def decide_on_plan(self, entry):
        words = [control.Permit(entry.id, True), control.Permit(entry.id, True, "My own plan.")]
        if self.world.stormy:
            words += [control.Permit(entry.id, False), control.Answer(entry.id, "Think again.")]
        self.ask(self.choose(words))

    def commit(self):
        repository = self.world.repository
        return BRANCH in repository.branches and repository.commit_by_hand(BRANCH, self.choose(("shared.py", "own.py")))

    def delete_worktree(self):
        trees = [directory for directory in self.world.repository.trees if directory != PROJECT]
        return bool(trees) and bool(self.world.repository.trees.pop(self.choose(trees)))
