"""Home's rules: who is offered a task, what its worker must hear, and when the task comes back."""

from collections import Counter
from collections.abc import Iterator

from bridge.core import inbox
from bridge.core.fleet import places, quota
from bridge.core.fleet.instructions import instruct
from bridge.core.fleet.state import Lease, Worker
from bridge.core.pulls.stacks import is_kept_back
from bridge.core.state import State
from bridge.core.steps import Steps, elapsed
from bridge.core.tasks import jobs, pace, scheduling
from bridge.core.tasks.endings import unpark
from bridge.core.tasks.phases import Landing
from bridge.core.tasks.state import Task
from protocol.events import fleet as events
from protocol.events.fleet import Instruction
from protocol.events.tasks import TaskScheduled, TaskSuspended

# An offer that is not claimed by then is withdrawn, and its worker gets no other for as long again.
OFFER_SECONDS = 30
SEALED = "[secret "


def follow_leases(state: State, now: float) -> Steps:
    """Before the rules that would act on a task here."""
    for task_id, lease in list(state.board.fleet.leases.items()):
        task = state.tasks[task_id]
        if lease.stage == "received":
            yield from return_if_needed(state, task, lease)
        elif lease.stage == "offered":
            yield from watch_offer(state, task, lease, now)
        elif is_lost(state, task, lease):
            yield from take_back(state, task, "gone")
        else:
            if task.parked == "merge_blocked" and lease.stage == "fetched" and next(new_texts(task, lease), None):
                yield from unpark(state, task)  # Its commit could not be taken in here, and another is to come.
            yield from (instruct(state, task.id, each) for each in list(untold(state, task, lease)))
            yield from count_among_jobs(state, task, lease)
    for task in state.working_tasks:
        is_due = task.running and task.step == "building" and not pace.is_under_way(task)
        if is_due and task.id not in state.board.fleet.hires and not places.has_place(state, task):
            yield TaskSuspended(task.id)  # It ran only to be merged, and now needs a builder.


def is_lost(state: State, task: Task, lease: Lease) -> bool:
    """Nobody else would build a task that has stopped, so its worker has until the next run to come back."""
    is_gone = state.board.fleet.workers[lease.worker].presence == "gone"
    return is_gone and lease.stage != "fetched" and (task.running or not task.halted)


def take_back(state: State, task: Task, cause: events.TakeBackCause, reason: str = "") -> Steps:
    lease = state.board.fleet.leases[task.id]
    if cause != "kept":
        theirs = (state.inbox[ours] for ours in lease.entries.values() if ours in state.inbox)
        yield from (inbox.cleared(entry, "settled") for entry in list(theirs))
        yield from unpark(state, task)
    yield events.TaskTakenBack(task.id, lease.worker, lease.attempt, cause, reason)


def watch_offer(state: State, task: Task, lease: Lease, now: float) -> Steps:
    """Nobody starts on an offer, so one can be withdrawn at any time."""
    is_wanted = not (task.halted or task.parked or jobs.waits_for_branch(state, task) or why_only_here(task))
    is_there = state.board.fleet.workers[lease.worker].presence == "present"
    if not (is_wanted and is_there) or (yield from elapsed(lease.since, OFFER_SECONDS, now)):
        yield from take_back(state, task, "lapsed")


def untold(state: State, task: Task, lease: Lease) -> Iterator[Instruction]:
    """What has changed at home, by whichever control."""
    if lease.conditions != (task.terms, task.checks, task.limits):
        yield Instruction("terms")
    yield from new_texts(task, lease)
    yield from (Instruction("continue", theirs) for theirs, ours in lease.entries.items() if ours not in state.inbox)


def new_texts(task: Task, lease: Lease) -> Iterator[Instruction]:
    if task.spec.seq not in lease.told:
        yield Instruction("spec", cites=(task.spec.seq,))
    yield from (Instruction("note", cites=(seq,)) for seq in task.texts.notes if seq not in lease.told)


def count_among_jobs(state: State, task: Task, lease: Lease) -> Steps:
    """As on one machine, a task that only waits makes room for another, and needs room again to go on."""
    if task.running and lease.progress.waits:
        yield TaskSuspended(task.id)
    elif not (task.running or task.halted or lease.progress.waits) and has_room(state, task):
        yield TaskScheduled(task.id)


def has_room(state: State, task: Task) -> bool:
    return scheduling.has_job(state, task, scheduling.busy_jobs(state))


def return_if_needed(state: State, task: Task, lease: Lease) -> Steps:
    """The builder knows the work. If its worker is gone, the task is then taken back, with the work as a seed."""
    if (merge := task.candidate) and merge.stage == "failed":
        tip = merge.tip or task.place.base or ""
        again = Instruction("merge_again", cites=tuple(task.texts.failures), tip=tip, conflicts=merge.conflicts)
        yield events.WorkReturned(task.id, lease.worker, lease.attempt)
        yield instruct(state, task.id, again)
    elif task.step == "building" and next(new_texts(task, lease), None):
        yield events.WorkReturned(task.id, lease.worker, lease.attempt)
    elif not isinstance(task.phase, Landing):
        yield from take_back(state, task, "kept")


def give_out(state: State, now: float) -> Steps:
    """After home has filled its own places."""
    fleet = state.board.fleet
    load = Counter(task.machine for task in places.at_work(state))
    free = []
    for name, worker in sorted(fleet.workers.items(), key=lambda each: load[each[0]]):
        is_free = worker.presence == "present" and load[name] < worker.capacity.places
        if is_free and (yield from elapsed(worker.lapsed_at, OFFER_SECONDS, now)):
            free.append(name)
    busy = scheduling.busy_jobs(state)
    for task in to_give(state) if free else ():
        if not (scheduling.has_job(state, task, busy) and may_start(state, task)):
            continue
        if name := next((name for name in free if suits(state, task, name, now)), ""):
            yield events.TaskOffered(task.id, name, state.seq + 1)
            return


def to_give(state: State) -> Iterator[Task]:
    for task in map(state.tasks.__getitem__, state.board.ready):
        run = state.runs.get(task.run)
        if run and run.local_jobs is not None and places.needs_agents(task) and not (task.parked or task.halted):
            yield task


def may_start(state: State, task: Task) -> bool:
    waits = scheduling.stopped_by(state, task) or jobs.waits_for_branch(state, task) or is_kept_back(state, task)
    return not (waits or why_only_here(task) or is_spent(state))


def is_spent(state: State) -> bool:
    return any(hold.kind == "allowance" and not hold.task for hold in state.holds.values())


def paused(state: State) -> tuple[str, ...]:
    """The members that must rest on every machine."""
    members = (name for name, agent in state.agents.items() if not agent.profile.task)
    return tuple(name for name in members if is_spent(state) or inbox.find(state.holds, "pause", name))


def why_only_here(task: Task) -> str:
    if task.place.start:
        return "Its work so far is only on this machine."
    return "A check holds a password." if any(SEALED in check.command for check in task.checks) else ""


def why_not(state: State, task: Task, name: str, worker: Worker) -> str:
    """What keeps the task from this worker for good, if anything."""
    trail, has = state.board.fleet.trails.get(task.id), worker.capacity.members
    if lacks := [member for member in (task.crew.builder, *task.terms.reviewers) if member and member not in has]:
        return f"It has no agent named {lacks[0]}."
    return trail.refusals.get(name, "") if trail else ""


def suits(state: State, task: Task, name: str, now: float) -> bool:
    worker = state.board.fleet.workers[name]
    builders = [member for member in worker.capacity.ready if member in state.agents and member not in paused(state)]
    role = "planner" if task.terms.plan else "builder"
    if task.crew.builder:
        helpers = (task.crew.builder, state.agents[task.crew.builder].profile.reports_to, task.terms.fallback)
        builders = [member for member in builders if member in helpers and task.crew.builder not in paused(state)]
    has_quota = any(quota.fits_on(state, name, state.agents[member].account, role, now) for member in builders)
    return has_quota and not why_not(state, task, name, worker)
