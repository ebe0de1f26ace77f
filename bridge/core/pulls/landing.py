"""What the end of a task means for its pull request."""

import itertools
import re

from msgspec import Struct

from bridge.core.pulls import stacks
from bridge.core.pulls.state import Pull
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks.state import Task
from protocol.events import pulls as events
from protocol.events.tasks import Outcome, TaskEnded

SLUG_CHARACTERS = 40


class Destination(Struct, frozen=True):
    """A commit for a pull request goes `onto` this one. If it `joins` the branch's head to that, it is a merge."""

    onto: str
    joins: str = ""
    subject: str = ""


def destination(state: State, task: Task) -> Destination | None:
    if not (onto := stacks.onto(state, task)):
        return None
    pull = state.forge.pulls[state.forge.branches[task.id]]
    if (open_round := pull.rounds.get(task.id)) and open_round.footing:
        return Destination(onto, open_round.joins, f"Merge {open_round.footing.on or pull.target} into {pull.branch}")
    return Destination(onto)


def publishable(state: State, into: str, base: str) -> tuple[str, ...]:
    """The commits of a local branch that are on the forge, or approved for it. Any other is the person's to push."""
    pulls = [pull for pull in state.forge.pulls.values() if pull.into == into]
    heads = (
        commit for pull in pulls for commit in (pull.lease, pull.head, *(u.end.commit for u in pull.unpushed[-1:]))
    )
    return tuple(filter(None, (base, *heads)))


def may_lie_on(state: State, task: Task) -> tuple[str, ...] | None:
    """None unless its branch is pushed."""
    base = state.forge.bases.get(task.terms.pr)
    return publishable(state, task.terms.into, base.commit) if base and task.terms.into else None


def own_branch(state: State, task: Task) -> str:
    """The salt keeps it apart from that of another pair's task with the same id."""
    slug = "-".join(re.findall("[a-z0-9]+", task.spec.title.lower()))[:SLUG_CHARACTERS].rstrip("-")
    return f"abg/{task.id}-{slug or 'task'}-{state.salt}"


def next_branch(state: State, into: str) -> str:
    """A forge would take a new pull request from a branch that has had one for that one."""
    names = itertools.chain([into], (f"{into}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in state.forge.pulls)


def plan_for_branch(state: State, task: Task) -> events.PullPlanned:
    into, pull = task.terms.into, state.forge.pull_for(task.terms.into)
    footing = pull.footing if pull else state.forge.bases.get(task.terms.pr, events.Footing(task.terms.base))
    branch = pull.branch if pull else next_branch(state, into)
    return events.PullPlanned(branch, task.id, task.terms.pr, footing, into=into, draft=task.terms.draft)


def intend_push(state: State, task: Task, commit: str) -> Steps:
    """Just before the task ends with this commit."""
    if task.terms.pr and task.terms.into and state.forge.repository:
        yield plan_for_branch(state, task)
    if pull := state.forge.pull_of(task.id):
        yield events.PushIntended(pull.branch, task.id, commit, lease_for(pull, task))


def lease_for(pull: Pull, task: Task) -> str | None:
    if pull.into or pull.head is None:
        return pull.lease
    open_round = pull.rounds.get(task.id)
    return (open_round and open_round.joins) or (task.candidate.tip if task.candidate else None)


def end_before_round(state: State, task: Task) -> TaskEnded | None:
    """How the task had ended, if it is open only to go on with work that is pushed."""
    pull = state.forge.pull_of(task.id)
    return pull.parts[task.id].end if pull and task.id in pull.rounds and task.id in pull.parts else None


def drop_round(state: State, task: Task, outcome: Outcome) -> Steps:
    """Just before the task ends with no commit."""
    if state.forge.round_of(task.id):
        yield events.RoundDropped(state.forge.branches[task.id], task.id, settled=outcome != "cancelled")
