"""Recording what an order comes to."""

from msgspec import Struct
from msgspec.structs import replace

from bridge.core import inbox
from bridge.core.admission import carrying, remembered, selection, terms
from bridge.core.admission.facts import Facts
from bridge.core.admission.preview import Admitted, Preview
from bridge.core.pulls import orders as forge_orders
from bridge.core.state import HUMAN, State
from bridge.core.steps import Steps
from bridge.core.tasks import bases, crew, orders
from bridge.core.tasks.endings import unpark
from bridge.core.tasks.state import Task
from protocol import control
from protocol.errors import Refused
from protocol.events import tasks as events
from protocol.events.runs import RunStarted
from protocol.text import digest_of

# Trying these again costs no tokens, so the same command again does.
FAULTS = (*bases.FAULTS, "merge_blocked", "no_worker")


class Admit(Struct, frozen=True):
    order: control.Order
    facts: Facts


def admit(state: State, command: Admit, now: float) -> Steps:
    """Return a `control.Admission`. It is refused as `stale` if its facts may have missed a merge."""
    order, facts = command.order, command.facts
    asked = facts.ancestry.inquiry if facts.ancestry else None
    if state.board.last_end_seq > facts.seq or asked != selection.inquiry_for(state, order, facts.history):
        raise Refused("stale", "Tasks kept ending while git was being asked: run the command again.")
    preview = Preview(state, order, facts)
    yield from remembered.remember(state, order, preview.chosen.into, preview.remembered)
    carriers = yield from carrying.record(state, preview)
    tasks, ids = yield from record_all(state, preview)
    yield from carrying.line_up(state, preview, tasks)
    # The person's own commits only come along, and a task that they asked for is theirs to hear of.
    unasked = [*preview.follow_ups, *(task.id for task in carriers if task.spec.as_written)]
    answer, tasks = control.Admission(ids, tuple(preview.done), tuple(unasked)), [*carriers, *tasks]
    if (tasks or preview.watches) and isinstance(order, control.StartRun):
        tasks += forge_orders.rounds_to_run(state, preview, tasks)
        started = yield from start_run(state, order, tasks, forge_orders.run_to_join(state, preview))
        seq = (yield from forge_orders.watch(state, preview, started.run, ids)) if preview.watches else state.seq
        yield from forge_orders.watch_again(state, order, started.run)
        answer = replace(answer, run=started.run, seq=seq)
    return answer


def record_all(state: State, preview: Preview) -> Steps:
    """Return the tasks, and the ids of the items' by name."""
    tasks, ids = list[Task](), dict[str, str]()
    for each in preview.admitted:
        is_outdated = bases.is_stuck_elsewhere(each.task, preview.start)
        task = yield from record(state, preview, each, ids)
        if is_outdated:  # The person may have committed a fix.
            yield from bases.rewind(state, task, preview.terms.base)
        tasks.append(task)
        ids |= {each.item.name: task.id} if each.item else {}
    for task in tasks if preview.order.starts else ():
        yield from queue(task, preview.order.builder)
    return tasks, ids


def record(state: State, preview: Preview, each: Admitted, ids: dict[str, str]) -> Steps:
    """Return the task. `ids` are those of the earlier items, by name."""
    task, item = each.task, each.item
    after = tuple(ids.get(name, name) for name in item.after) if item else ()
    if task is None:
        return (yield from add(state, preview, each, after))
    if item and not task.has_begun:
        yield from renew(state, task, item, after)
    if ahead := preview.after:
        yield events.TaskAmended(task.id, task.checks, task.limits, after=tuple(dict.fromkeys((*task.after, *ahead))))
    yield from amend(state, task, each, terms.limits_for(task.limits, preview.order.limits))
    return task


def add(state: State, preview: Preview, each: Admitted, after: tuple[str, ...]) -> Steps:
    item = each.item
    assert item
    order, (origin, brief) = preview.order, preview.revisions.get(item.name, ("", ""))
    request = control.AddTask(item.title, item.spec, item.criteria, limits=order.limits, terms=each.terms)
    written = next(other.after for other in order.items if other.name == item.name)
    builds_on = tuple(name for name in written if name not in item.after)
    added = orders.added(state, HUMAN, request, each.checks)
    yield replace(added, name=item.name, after=after, origin=origin, builds_on=builds_on)
    if brief:
        yield events.TaskNoted(added.task, brief)
    return state.tasks[added.task]


def renew(state: State, task: Task, item: control.Item, after: tuple[str, ...]) -> Steps:
    """A task that has not begun follows its file."""
    if task.spec.digest != digest_of(item.spec):
        yield events.SpecReplaced(task.id, item.title, item.spec, item.criteria)
    if item.name and list(after) != task.after:
        yield events.TaskAmended(task.id, task.checks, task.limits, after=after)
    if task.parked == "dependency" and all(other in state.tasks for other in after):
        yield from unpark(state, task)


def amend(state: State, task: Task, each: Admitted, limits: events.Limits) -> Steps:
    models = {(given.builder_model, given.reviewer_model) for given in (each.terms, task.terms)}
    if terms.has_failing_turns(task) and len(models) > 1:
        for name in list(task.crew.sessions.values()):
            yield from crew.dismiss(state, name, "the person has named another model")
        yield from unpark(state, task)
    if (each.checks, limits, each.terms) != (task.checks, task.limits, task.terms):
        yield events.TaskAmended(task.id, each.checks, limits, None if each.terms == task.terms else each.terms)
        if task.parked in bases.FAULTS:
            yield from unpark(state, task)


def queue(task: Task, builder: str) -> Steps:
    if task.step == "draft" or task.halted or (task.step == "queued" and builder not in ("", task.crew.builder)):
        yield events.TaskQueued(task.id, task.crew.builder if task.has_begun else builder or task.crew.builder)


def start_run(state: State, order: control.StartRun, tasks: list[Task], same: str) -> Steps:
    """`same` is an open run that follows the same on a forge, if there is one."""
    for task in (task for task in tasks if task.parked in FAULTS):
        yield from unpark(state, task)
    for entry in [entry for entry in state.inbox.values() if entry.traits.retried]:
        yield inbox.cleared(entry, "settled")
    started = RunStarted(
        task=tasks[0].id if tasks else "",
        pid=order.pid,
        birth=order.birth,
        run=f"r{state.seq + 1}",
        tasks=tuple(task.id for task in tasks),
        jobs=order.jobs,
        until=order.until,
        no_input=order.no_input,
        access=(tasks[0] if tasks else order).terms.access,
        local_jobs=order.local_jobs,
    )
    yield (started := joining(state, [*(task.run for task in tasks), same], started))
    return started


def joining(state: State, runs: list[str], started: RunStarted) -> RunStarted:
    """Whoever joins a run and names no limit leaves it the ones that it has."""
    run = next((state.runs[run] for run in runs if run in state.runs), None)
    if run is None:
        return started
    until, no_input = 0 if run.expired else run.until, run.no_input and not run.stalled
    limits = {"jobs": started.jobs or run.jobs, "until": started.until or until}
    return replace(started, run=run.id, no_input=started.no_input or no_input, **limits)
