"""Starting each task on the right commit, and reopening it whenever its pull request needs more."""

from typing import Any, Literal

from msgspec.structs import replace

from bridge.core import inbox
from bridge.core.admission import carrying, resets
from bridge.core.mail import check_text
from bridge.core.pulls import landing, stacks
from bridge.core.pulls.state import ForgeState, Pull, Unpushed
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks import orders
from bridge.core.tasks.endings import end, park, unpark
from bridge.core.tasks.state import Task
from protocol import control
from protocol.errors import Refused
from protocol.events import pulls as events
from protocol.events.branches import TaskCarried
from protocol.events.tasks import TaskAmended, TaskNoted, TaskReopened


def followed(state: State) -> list[Pull]:
    """Those of which nothing has stopped the run. Work that no run asked for is pushed too."""
    return [pull for pull in state.forge.pulls.values() if not pull.run or pull.run in state.runs]


def may_begin(state: State, pull: Pull) -> bool:
    run = state.runs.get(pull.run)
    return not (pull.is_blocked or state.forge.is_withdrawn(pull) or (run and run.expired))


def is_at_rest(state: State, pull: Pull) -> bool:
    """The forge has all of its work, and no task is making more."""
    task = next(reversed(pull.parts), "")
    is_busy = pull.unpushed or pull.rounds or task in state.tasks
    return not is_busy and not (pull.into and pull.head != pull.lease and not pull.is_over)


def keep_up(state: State, now: float) -> Steps:
    """Each step may change what the next would be, so the rules begin again after any."""
    if state.forge.repository is None:
        return
    seq = state.seq
    for pull in followed(state):
        yield from keep_pull_up(state, pull)
        if state.seq != seq:
            return
    for task in (*map(state.tasks.__getitem__, state.board.ready), *state.working_tasks):
        if stacks.has_own_pull(task) and not task.halted:
            yield from place(state, task)


# Where a task starts.


def place(state: State, task: Task) -> Steps:
    pull = state.forge.pull_of(task.id)
    if pull is None or not (pull.parts or task.has_begun or task.running or pull.footing.on):
        yield from give_footing(state, task, pull)
    elif not (pull.parts or task.candidate) and (footing := stacks.new_footing(state, pull)):
        yield events.PullPlanned(pull.branch, task.id, pull.target, footing, draft=task.terms.draft)
    if not task.has_begun and stacks.onto(state, task) not in ("", task.terms.base):
        yield TaskAmended(task.id, task.checks, task.limits, replace(task.terms, base=stacks.onto(state, task)))


def give_footing(state: State, task: Task, pull: Pull | None) -> Steps:
    footing = stacks.first_footing(state.forge, task)
    if pull is None and (text := "" if footing else why_it_waits(state, task)) != said_of(state, task):
        if task.parked == "parents":
            yield from unpark(state, task)
        if text and not task.parked:
            yield from park(state, task, "parents", text)
    if footing and (pull is None or pull.footing != footing):
        branch = pull.branch if pull else landing.own_branch(state, task)
        yield events.PullPlanned(branch, task.id, task.terms.pr, footing, draft=task.terms.draft)


def said_of(state: State, task: Task) -> str:
    return next((entry.text for entry in inbox.find(state.inbox, "parents", subject=task.id)), "")


def why_it_waits(state: State, task: Task) -> str:
    """Empty unless it is for the person."""
    forge = state.forge
    parents = stacks.unmerged_parents(forge, task)
    lines = [each for pull in parents for each in (pull, *stacks.beneath(forge, pull))]
    if any(pull.unseen and pull.request for pull in parents):  # No look will come for one that is not opened.
        return said_of(state, task)
    if closed := next((pull for pull in lines if pull.state == "closed"), None):
        return f"{closed.name} is closed, and task {task.id} needs its work. Reopen it, or cancel the task."
    if left := next((pull for pull in lines if forge.is_withdrawn(pull) or pull.declined), None):
        return of_left(forge, task, left)
    return of_several(task, parents) if len(parents) > 1 and all(pull.request for pull in parents) else ""


def of_left(forge: ForgeState, task: Task, pull: Pull) -> str:
    if (issue := forge.withdrawn_issue(pull)) and not pull.request:
        cause = f"Issue {issue.ref.url} is {issue.withdrawn}, so it gets no pull request"
        return f"{cause}, and task {task.id} needs its work. Undo that, or cancel the task."
    return f"{pull.name} is no longer kept up to date, and task {task.id} needs it. Merge it, or cancel the task."


def of_several(task: Task, parents: list[Pull]) -> str:
    links = " and ".join(pull.request.url for pull in parents[:10] if pull.request)
    return f"Task {task.id} comes after {links}, and can be stacked on only one. Merge the others, and run it again."


# Rounds.


def keep_pull_up(state: State, pull: Pull) -> Steps:
    if pull.into:
        yield from keep_branch_up(state, pull)
    elif stacks.is_orphaned(state.forge, pull):
        yield events.PullOrphaned(pull.branch)
    elif pull.is_over or is_merge_outdated(state, pull):
        yield from drop_rounds(state, pull)
    elif pull.head is None or not may_begin(state, pull):
        return
    elif pull.unpushed and pull.head != pull.lease:
        yield from catch_up(state, pull)
    elif pull.request and is_at_rest(state, pull) and (footing := stacks.new_footing(state, pull)):
        yield from merge(state, pull, footing)


def catch_up(state: State, pull: Pull) -> Steps:
    """Somebody has pushed first."""
    if pull.unpushed[0].footing:
        yield events.PushOvertaken(pull.branch, pull.head or "")
    else:
        yield from carry(state, pull, pull.unpushed[0], [])


def is_merge_outdated(state: State, pull: Pull) -> bool:
    """It has stopped at a fault of a commit that has since been replaced."""
    task = state.tasks.get(next(iter(pull.rounds), ""))
    footing = pull.rounds[task.id].footing if task and task.parked == "red_base" else None
    return footing is not None and stacks.new_footing(state, pull) not in (None, footing)


def drop_rounds(state: State, pull: Pull) -> Steps:
    for task in [state.tasks[task] for task in pull.rounds if task in state.tasks]:
        if not task.is_moving_branch:
            yield from end(state, task, "cancelled")


def reopening(state: State, pull: Pull, task: str) -> TaskReopened:
    """With the checks and rights that its present run was given."""
    again, watch = pull.parts[task].reopening, state.forge.watches.get(pull.run)
    if watch and watch.order.terms.pr:
        checks = orders.merged([*again.checks, *watch.order.checks], unsandboxed=False)
        again = replace(again, checks=checks, terms=replace(again.terms, access=watch.order.terms.access))
    terms = replace(again.terms, base=pull.head or again.terms.base)
    if any(name not in state.agents for name in (again.builder, *terms.reviewers, terms.fallback) if name):
        return replace(again, builder="", terms=replace(terms, reviewers=(), fallback=""))
    return replace(again, terms=terms)


def begin(state: State, pull: Pull, task: str, why: Literal["feedback", "note"], **texts: Any) -> Steps:
    """For the builder, from the forge's head."""
    yield reopening(state, pull, task)
    yield events.RoundBegan(pull.branch, task, why, **texts)


def merge(state: State, pull: Pull, footing: events.Footing) -> Steps:
    """All that its head has beyond the old footing is carried onto the new one, and recorded as a merge of the two."""
    task, part = next(reversed(pull.parts.items()))
    again, head = reopening(state, pull, task), pull.head or ""
    yield replace(again, base=pull.footing.commit, terms=replace(again.terms, base=footing.commit))
    yield TaskCarried(task, head, accepted=part.end is not None and part.end.outcome == "accepted")
    yield events.RoundBegan(pull.branch, task, "merge", footing=footing)


def carry(state: State, pull: Pull, unpushed: Unpushed, after: list[str]) -> Steps:
    task = unpushed.end.task
    yield reopening(state, pull, task)
    yield TaskCarried(task, unpushed.end.commit, after=tuple(after), accepted=unpushed.end.outcome == "accepted")
    yield events.RoundBegan(pull.branch, task, "carry")


def keep_branch_up(state: State, pull: Pull) -> Steps:
    """A local branch follows the forge's, and whatever it had beyond that returns through the merge queue."""
    if pull.is_outlived or resets.is_moving(state, pull.into):
        return
    if pull.is_over and any(each.why != "carry" for each in pull.rounds.values()):
        yield from drop_rounds(state, pull)
    elif not may_begin(state, pull) or any(each.end.task in state.tasks for each in pull.unpushed):
        return
    elif pull.state == "merged" and (pull.unpushed or resets.tasks_for(state, pull.into)):
        yield from restart_branch(state, pull, state.forge.bases[pull.target].commit)
        yield events.PullOutlived(pull.branch)
    elif not pull.is_over and pull.head not in (None, pull.lease):
        yield from restart_branch(state, pull, pull.head or "")


def restart_branch(state: State, pull: Pull, commit: str) -> Steps:
    old, others = pull.unpushed[-1].end.commit if pull.unpushed else pull.lease, resets.tasks_for(state, pull.into)
    yield from carrying.intend(state, resets.Reset(pull.into, old, commit, "forge"))
    carriers: list[str] = []
    for unpushed in {each.end.task: each for each in pull.unpushed}.values():
        yield from carry(state, pull, unpushed, carriers[-1:])
        carriers.append(unpushed.end.task)
    for task in others if carriers else ():
        yield from carrying.wait_for(task, [state.tasks[carriers[-1]]])


def is_in_pull(state: State, task: str) -> bool:
    return (pull := state.forge.pull_of(task)) is not None and task in pull.parts


def reopen(state: State, request: control.ReopenTask, now: float) -> Steps:
    """On the person's word, for a task that `is_in_pull`. Their own checkout has no part in it."""
    pull = state.forge.pulls[state.forge.branches[request.task]]
    check_text(request.text, "note")
    if request.task in state.tasks:
        raise Refused("wrong_step", f"Task {request.task} is still open: `abg task note` adds to it.")
    if pull.is_over or pull.is_outlived:
        raise Refused("wrong_step", f"{pull.name} is {pull.state}, so nothing is added to it. Run a new spec.")
    if not is_at_rest(state, pull):
        raise Refused("wrong_step", f"{pull.name} is being brought up to date: try again once that is pushed.")
    yield from begin(state, pull, request.task, "note")
    yield TaskNoted(request.task, request.text)
