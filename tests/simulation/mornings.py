"""What the person does with the branch between nights, and the checkers of what must survive that."""

from protocol import control
from protocol.events import branches, tasks
from protocol.events.tasks import Terms
from tests.simulation.checkers import of, require

BRANCH = "night"


class Mornings:
    def __init__(self, world, ask):
        self.world, self.ask, self.choose = world, ask, world.random.choice
        self.acts = {
            "person takes the branch": (0.8, self.take),
            "person commits to main": (0.8, self.commit),
            "person rebases the branch": (0.8, self.rebase),
            "person drops a task": (0.6, self.drop),
        }

    def spend_one(self):
        """Acts at random seldom meet a branch with several tasks, so each night ends in a few, amid its faults."""
        world = self.world
        if len(world.repository.landed) < 2:
            return
        self.commit()
        for _ in range(4):
            name = self.choose([*self.acts, "person rebases the branch"])
            if self.acts[name][1]() is not False:
                world.count(name)
            world.run_for(world.between(0.01, self.choose((1, 10, 60))))
            world.person.act()

    def take(self):
        """By a merge, or a squash of all or of its first task."""
        repository = self.world.repository
        if BRANCH not in repository.branches:
            return False
        if repository.head in repository.lineage(tip := repository.branches[BRANCH]) and self.world.chance(0.4):
            repository.head = tip
        else:
            repository.person_squashes(BRANCH, self.choose((None, None, 1)))
        return True

    def commit(self, path=""):
        self.world.repository.person_commits({path or self.choose(("shared.py", "day.py")): self.world.name("by day ")})
        return True

    def rebase(self):
        order = control.StartRun(terms=Terms("worktree", into=BRANCH), rebase=True)
        return BRANCH in self.world.repository.branches and self.ask(order)

    def drop(self, task=""):
        watch = self.world.watch
        merged = [task for task, end in watch.ends.items() if end.branch == BRANCH and task not in watch.state.tasks]
        return bool(merged) and self.ask(control.StartRun(drop=(task or self.choose(merged),)))


def has(watch, commit):
    repository = watch.world.repository
    return any(repository.find(holder, commit) for holder in (repository.head, repository.branches.get(BRANCH)))


def nothing_is_built_twice(watch, event, at):
    """Nor is a spec that was dropped. One whose task the person cancelled is, unless its earlier work stands."""
    if isinstance(event, tasks.TaskAdded) and event.name and not event.terms.pr:
        built = [task for task, end in watch.ends.items() if watch.names[task] == event.name and end.commit]
        ends = (end for end in of(watch, tasks.TaskEnded) if watch.names[end.task] == event.name and end.commit)
        built += [end.task for end in ends if end.task not in watch.state.tasks and has(watch, end.commit)]
        require(not built, "once", f"{event.name} is built again, after {built}")


def a_reset_goes_to_known_ground(watch, old, new):
    """The person's own commit, one of the forge's, or one at which the branch has stood."""
    repository = watch.world.repository
    tips = (repository.head, old, *(watch.world.forge.forge.branches.values() if watch.world.forge else ()))
    require(any(repository.holds(tip, new) for tip in tips), "unchecked", f"reset to {new}")


def nothing_is_lost_from_the_branch(watch):
    """Of all that was ever on it, only that is missing which the person gave up, or which is still being carried."""
    repository, excused = watch.world.repository, set()
    dropped = {event.task for event in of(watch, branches.TaskDropped)}
    cancelled = {event.task for event in of(watch, tasks.TaskEnded) if event.outcome == "cancelled"}
    for event in of(watch, branches.TaskCarried):
        if event.task in (*watch.state.tasks, *cancelled, *dropped):
            excused |= {event.commit, *repository.copies.get(event.commit, ())}
    excused |= {commit for commit, facts in repository.commits.items() if facts.task in dropped}
    excused |= {commit for commit, task in repository.landed.items() if task in dropped}
    lost = [commit for commit in repository.landed if commit not in excused and not has(watch, commit)]
    require(not lost, "lost", f"{lost} were on the branch, and are now nowhere")


def dropped_work_is_gone(watch):
    repository, failed = watch.world.repository, any(event.error for event in of(watch, branches.ResetEnded))
    for task in {event.task for event in of(watch, branches.TaskDropped)} - watch.reopened.keys():
        commit = watch.ends[task].commit
        is_there = repository.find(repository.branches[BRANCH], commit) and not repository.find(repository.head, commit)
        require(failed or not is_there, "dropped", f"{task} was dropped, and is on the branch")
