"""Runs. One is open from `abg run` until its tasks have ended, its deadline has come or the person stops it.

While only the person can move any of its tasks, it is stalled: whoever follows it is told, and it owes no work.
"""

from msgspec.structs import replace

from bridge.core import caps, inbox
from bridge.core.state import HUMAN, State
from bridge.core.steps import Steps, Wake, notice
from bridge.core.tasks import crew, orders, scheduling
from bridge.core.tasks.endings import unpark
from bridge.core.tasks.state import Run, Task
from protocol import control
from protocol.errors import Refused
from protocol.events import runs as events
from protocol.events.tasks import SpecReplaced, TaskAmended, TaskSuspended
from protocol.limits import OPEN_TASKS
from protocol.text import digest_of

# A turn that has not come to a clean point this long after the deadline is cut.
CLEAN_POINT_SECONDS = 600
# Trying these again costs no tokens, so the same command again does.
FAULTS = ("check_unavailable", "setup_failed", "merge_blocked")
DEADLINE = "The run's time is up. Finish the edit that you are on and end your turn. The task goes on later."


def start(state: State, command: control.StartRun, now: float) -> Steps:
    """Record what is new, go on with what is open, and return the `RunStarted`."""
    check_request(state, command)
    ids: dict[str, str] = {}
    for item in command.items:
        ids[item.name] = yield from take_item(state, command, item, ids)
    tasks = [state.tasks[task_id] for task_id in dict.fromkeys([*command.tasks, *ids.values()])]
    for task in tasks:
        yield from orders.amend(state, task, order_for(task, command))
        if task.parked in FAULTS:
            yield from unpark(state, task)
    for entry in [entry for entry in state.inbox.values() if entry.traits.retried]:
        yield inbox.cleared(entry, "settled")
    joined = next((task.run for task in tasks if task.run in state.runs), "")
    started = events.RunStarted(
        tasks[0].id, command.pid, command.birth, joined or f"r{state.seq + 1}", tuple(task.id for task in tasks),
        command.jobs, command.until, command.no_input, tasks[0].terms.access,
    )  # fmt: skip
    yield started
    return started


def order_for(task: Task, command: control.StartRun) -> control.StartTask:
    terms = command.terms and replace(command.terms, **{name: getattr(task.terms, name) for name in command.kept})
    return control.StartTask(task.id, command.builder, command.checks, command.unsandboxed, command.limits, terms)


def check_request(state: State, command: control.StartRun) -> None:
    """A backlog is recorded whole or not at all."""
    if command.seen is not None and state.board.last_end_seq > command.seen:
        raise Refused("stale", "A task ended while the backlog was being read: run the command again.")
    if not (command.items or command.tasks):
        raise Refused("empty", "There is nothing to run: name a spec or a task.")
    twins = [twin_of(state, command, item) for item in command.items]
    if len(state.tasks) + twins.count(None) > OPEN_TASKS:
        raise Refused("too_many_tasks", f"The limit of {OPEN_TASKS:,} open tasks would be passed: run fewer specs.")
    orders.check_crew(state, command.builder, command.terms)
    for task in [*(orders.open_task(state, task_id) for task_id in command.tasks), *filter(None, twins)]:
        orders.check_amendment(state, task, order_for(task, command))
    known = set(state.tasks)
    for item in command.items:
        if unknown := next((name for name in item.after if name not in known), None):
            raise Refused("unknown_task", f"{item.name or item.title} comes after {unknown!r}, which is no open task.")
        known.add(item.name)


def twin_of(state: State, command: control.StartRun, item: control.Item) -> Task | None:
    """The person's open task for this item, so that the same command goes on with it."""
    terms, digest = command.terms, "" if item.name else digest_of(item.spec)
    kind, into = (terms.kind, terms.into) if terms else ("in_place", "")
    for task in state.tasks.values():
        if task.spec.by != HUMAN or kind in ("review", "fix"):
            continue
        if item.name and (task.spec.name, task.terms.into) == (item.name, into):
            return task
        if not item.name and task.spec.digest == digest and (task.terms.kind == kind or task.step == "draft"):
            return task
    return None


def take_item(state: State, command: control.StartRun, item: control.Item, ids: dict[str, str]) -> Steps:
    after = tuple(ids.get(name, name) for name in item.after)
    if (task := twin_of(state, command, item)) is None:
        request = control.AddTask(
            item.title, item.spec, item.criteria, terms=command.terms, name=item.name, after=after
        )
        return (yield from orders.record(state, HUMAN, request)).task
    if not task.has_begun:
        if task.spec.digest != digest_of(item.spec):
            yield SpecReplaced(task.id, item.title, item.spec, item.criteria)
        if item.name and list(after) != task.after:
            yield TaskAmended(task.id, task.checks, task.limits, after=after)
        if task.parked == "dependency":
            yield from unpark(state, task)
    return task.id


def stop(state: State, command: control.StopRun, now: float) -> Steps:
    for run in [run for run in state.runs.values() if command.run in ("", run.id)]:
        yield ended(run, command.reason)


def ended(run: Run, reason: str) -> events.RunEnded:
    return events.RunEnded(next(iter(run.tasks)), run.pid, reason, run.id)


def review(state: State, now: float) -> Steps:
    for run in list(state.runs.values()):
        if not run.open:
            outcomes = run.tasks.values()
            yield ended(
                run, next((bad for bad in ("cancelled", "rejected", "accepted") if bad in outcomes), "approved")
            )
        elif run.until and now >= run.until:
            yield from wind_down(state, run, now)
        else:
            if run.until:
                yield Wake(run.until)
            if run.no_input:
                yield from deny_permissions(state, run)
            if (cause := stall_of(state, run)) != run.stalled:
                yield replace(ended(run, cause), stalled=True) if cause else events.RunResumed(run.id)


def wind_down(state: State, run: Run, now: float) -> Steps:
    running = [task for task in state.working_tasks if task.run == run.id and task.running]
    if not run.expired:
        yield events.RunExpired(run.id)
        for task in running:
            if task.actor and state.agents[task.actor].turn and state.agents[task.actor].work.task == task.id:
                yield notice(state, task.actor, "deadline", DEADLINE, mode="steer")
    elif not running:
        yield ended(run, "deadline")
    elif now < run.until + CLEAN_POINT_SECONDS:
        yield Wake(run.until + CLEAN_POINT_SECONDS)
    else:
        yield from (TaskSuspended(task.id) for task in running if task.step != "merging")


def deny_permissions(state: State, run: Run) -> Steps:
    for entry in [entry for entry in state.inbox.values() if entry.kind == "permission" and entry.subject]:
        if (task := state.task_of(entry.agent)) and task.run == run.id:
            yield inbox.cleared(entry, "denied", "Nobody is there to ask. Do what you can without it.")


def stall_of(state: State, run: Run) -> str:
    """What the run waits for, if all its tasks wait for the person."""
    working = [task for task in state.working_tasks if task.run == run.id]
    causes: dict[str, str] = {}
    if not all(cause_of(state, task, run, causes) for task in working):
        return ""
    found = [cause_of(state, state.tasks[task_id], run, causes) for task_id in run.open]
    return found[0] if all(found) else ""


def cause_of(state: State, task: Task, run: Run, causes: dict[str, str]) -> str:
    """Why the task cannot go on without the person. `causes` holds the answers so far."""
    if task.id not in causes:
        causes[task.id] = ""  # Dependencies have no cycles, but a chain may be walked twice.
        causes[task.id] = own_cause(state, task, run) or cause_ahead(state, task, run, causes)
    return causes[task.id]


def waits_for_answer(state: State, task: Task) -> bool:
    return not state.agents[task.actor].conversation.turns and crew.has_asked(state, task, task.actor)


def own_cause(state: State, task: Task, run: Run) -> str:
    asking = inbox.stopping(state, task.actor, "turn", "move") if run.no_input and task.actor else ""
    if asking and (asking != "question" or waits_for_answer(state, task)):
        return asking
    # A turn in progress finishes, so that its work is saved and its tokens are counted.
    if any(state.agents[name].conversation.turns for name in crew.at_work(state, task)):
        return ""
    if task.step == "draft" or (task.halted and task.run != run.id):
        return "dependency"
    return scheduling.obstacle(state, task)


def cause_ahead(state: State, task: Task, run: Run, causes: dict[str, str]) -> str:
    """A task that has not begun is as stuck as any that it waits for."""
    if task.has_begun or task.running:
        return ""
    if task.in_worktree and scheduling.failed_setup(state, task):
        return "setup_failed"
    if any(hold.kind == "allowance" and not hold.task for hold in state.holds.values()):
        return "allowance"
    builder = scheduling.first_move(state, task, state.at).member if task.in_worktree else ""
    if builder and caps.stops(state, builder) and not crew.heir_of(state, task, builder, state.at):
        return "spend_cap"
    ahead = [state.tasks[task_id] for task_id in task.after if task_id in state.tasks]
    if task.takes_tree and state.task:
        ahead.append(state.task)
    return next((cause for other in ahead if (cause := cause_of(state, other, run, causes))), "")
