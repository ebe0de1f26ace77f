"""Recording a reset: the intent, the tasks that carry its commits, and who waits for those."""

from msgspec import Struct
from msgspec.structs import replace

from bridge.core.admission import resets, terms, whereabouts
from bridge.core.admission.facts import Facts
from bridge.core.admission.preview import Preview
from bridge.core.admission.resets import Carry, Reset
from bridge.core.commands import Reopen
from bridge.core.state import HUMAN, State
from bridge.core.steps import Steps
from bridge.core.tasks import orders
from bridge.core.tasks.state import Task
from protocol import control
from protocol.events import branches
from protocol.events import tasks as events
from protocol.events.files import MergeQueued
from protocol.visible import one_line

# What a reviewer judges, should a commit that no spec stands behind have to be mended on its way.
KEEPS_IT = events.Criterion("AC-001", "The work does all that the commit did, and nothing more")


class ReopenMerged(Struct, frozen=True):
    """`task` is as it was just before it was merged."""

    task: Task
    text: str
    facts: Facts


def intend(state: State, reset: Reset) -> Steps:
    yield branches.ResetIntended(branch=reset.branch, old=reset.old, new=reset.new, why=reset.why)
    for task in resets.tasks_for(state, reset.branch):
        if task.candidate and task.candidate.stage == "checking":
            yield MergeQueued(task.id)


def record(state: State, preview: Preview) -> Steps:
    """Return the tasks that carry."""
    yield from map(branches.TaskDropped, preview.order.drop)
    if (reset := preview.reset) is None:
        return []
    yield from intend(state, reset)
    others, carriers = resets.tasks_for(state, reset.branch), list[Task]()
    for carry in reset.carries:
        task = yield from carrier_of(state, preview, reset, carry)
        yield branches.TaskCarried(
            task=task.id,
            commit=carry.commit.id,
            after=tuple(dict.fromkeys(other.id for other in (*carriers[-1:], *needed(preview, task, carriers)))),
            accepted=not carry.is_approved,
            as_written=carry.is_as_written,
        )
        carriers.append(task)
    for task in others:
        yield from wait_for(task, [*carriers[-1:], *needed(preview, task, carriers)])
    yield from tell_of_drop(preview, [*carriers, *others])
    return carriers


def carrier_of(state: State, preview: Preview, reset: Reset, carry: Carry) -> Steps:
    """The task itself, or a new one that stands for the commit."""
    order, whole = preview.order, carry.task.id if carry.task and carry.is_whole else ""
    old = preview.facts.ended.get(whole or reset.like)
    given = terms_of(state, preview, reset, old)
    checks = checks_of(old, terms.checks_for(state, order, None, given, preview.remembered))
    if old and whole:
        builder = old.crew.builder if old.crew.builder in state.agents else ""
        yield replace(
            orders.reopening(old), checks=checks, terms=given, builder=builder, reports=tuple(old.texts.reports)
        )
        return state.tasks[whole]
    subject = one_line(carry.commit.message.partition("\n")[0])
    whose = f"Earlier work of {carry.task.id}" if carry.task else "Your commit"
    spec = f"Keep what this commit does, and add nothing to it:\n\n{carry.commit.message}"
    request = control.AddTask(f"{whose}: {subject}", spec, (KEEPS_IT,), terms=given, limits=order.limits)
    yield (added := replace(orders.added(state, HUMAN, request, checks), origin=carry.task.id if carry.task else ""))
    yield events.TaskQueued(added.task, order.builder)
    return state.tasks[added.task]


def terms_of(state: State, preview: Preview, reset: Reset, old: Task | None) -> events.Terms:
    given = terms.asked_for(state, preview.order, preview.asked, old) if old else preview.terms
    given = replace(given, kind="worktree", into=reset.branch, base=reset.new, plan=False)
    has_left = any(name not in state.agents for name in (*given.reviewers, given.fallback) if name)
    return replace(given, reviewers=(), fallback="") if has_left else given


def checks_of(old: Task | None, present: tuple[events.Check, ...]) -> tuple[events.Check, ...]:
    """The checks for a carried task: those that it passed before, as they are now, and any added since."""
    passed = old.checks if old else ()
    same = {(check.label, check.command) for check in passed}
    changed = [check for check in present if check.unsandboxed or (check.label, check.command) not in same]
    return orders.merged([*passed, *changed], unsandboxed=False)


def needed(preview: Preview, task: Task, carriers: list[Task]) -> list[Task]:
    """Those that its spec comes after. It must not go on unasked if one of them is given up on the way."""
    known = preview.facts.history.get(task.id)
    written = (name for item in preview.order.items if item.name == task.spec.name for name in item.after)
    names = {*written, *(known.after if known else ())}
    return [other for other in carriers if {other.id, other.spec.name} & names]


def wait_for(task: Task, ahead: list[Task]) -> Steps:
    if new := {other.id: None for other in ahead if other.id not in task.after}:
        yield events.TaskAmended(task.id, task.checks, task.limits, after=(*task.after, *new))


def tell_of_drop(preview: Preview, tasks: list[Task]) -> Steps:
    """A builder that meets the gap might fill it."""
    named = ", ".join(f"{task} ({preview.facts.history[task].title})" for task in preview.order.drop)
    for task in tasks if named else ():
        yield events.TaskNoted(task.id, f"I have dropped {named} from the branch. Do not bring that work back.")


def last_carriers(state: State, branch: str) -> list[Task]:
    carriers = [task for task in resets.tasks_for(state, branch) if task.id in state.board.carrying]
    awaited = {other for task in carriers for other in task.after}
    return [task for task in carriers if task.id not in awaited]


def line_up(state: State, preview: Preview, tasks: list[Task]) -> Steps:
    """Have the order's tasks wait until all the commits of their branch are carried back."""
    branch = preview.chosen.into
    carriers = [task for task in resets.tasks_for(state, branch) if task.id in state.board.carrying]
    last = last_carriers(state, branch)
    for task in (task for task in tasks if task.id not in state.board.carrying):
        yield from wait_for(task, [*last, *needed(preview, task, carriers)])
    if preview.order.rebase or (preview.order.drop and preview.reset):
        yield from move_worktrees(preview, resets.tasks_for(state, branch) or tasks, is_carrying=bool(carriers))


def move_worktrees(preview: Preview, tasks: list[Task], is_carrying: bool) -> Steps:
    onto = f"refs/heads/{preview.chosen.into}" if preview.chosen.into else preview.start
    for task in tasks:
        is_behind = is_carrying or task.place.base != preview.start
        if task.in_worktree and task.has_begun and is_behind and not task.is_opening:
            yield branches.RebaseRequested(task.id, onto)


def reopen(state: State, command: ReopenMerged, now: float) -> Steps:
    """It goes on from the person's latest work. Where that lacks its own, it starts with what it had."""
    old, facts = command.task, command.facts
    known, ancestry = facts.history[old.id], facts.ancestry
    assert ancestry
    place, is_fresh = whereabouts.of(known, ancestry), state.board.last_end_seq <= facts.seq
    commit = {"taken": ancestry.base, "branch": known.commit}.get(place, "")
    yield from orders.reopen(state, Reopen(old, command.text, commit), now)
    yield from wait_for(state.tasks[old.id], last_carriers(state, old.terms.into))
    if is_fresh and (reset := resets.plan(state, control.StartTasks(), facts)):
        yield from intend(state, reset)
