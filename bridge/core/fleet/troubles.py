"""No task waits for a worker in silence."""

from collections.abc import Iterator

from bridge.core import inbox
from bridge.core.fleet import home, places
from bridge.core.fleet.state import Worker
from bridge.core.state import State
from bridge.core.steps import Steps, elapsed
from bridge.core.tasks import scheduling
from bridge.core.tasks.endings import park, unpark
from bridge.core.tasks.state import Task

# Long enough for a restart of the hub to go unremarked.
ALONE_SECONDS = 60
# Longer than all but the largest bundles take.
SLOW_SECONDS = 600
GIVE_UP = "To have a task built afresh, `abg task cancel` it and give the same `abg run` again."
BUILD_HERE = "To build them here, give the same `abg run` with a higher --local-jobs."


def call_for_help(state: State, now: float) -> Steps:
    waiting = list(only_for_workers(state))
    for task in waiting:
        yield from park_if_unwanted(state, task, now)
    needy = [task for task in (*places.away(state), *waiting) if not (task.parked or task.halted)]
    alone = (yield from why_alone(state, now)) if needy or lacks_a_place(state) else ""
    text = alone or (yield from why_slow(state, needy, now))
    if [entry.text for entry in inbox.find(state.inbox, "hub")] != [text]:
        yield from inbox.clear(state, "hub")
        yield from inbox.put(state, "hub", text) if text else ()


def only_for_workers(state: State) -> Iterator[Task]:
    """With `--local-jobs 0`, nobody else would build them."""
    for run in (run for run in state.runs.values() if run.local_jobs == 0):
        for task in map(state.tasks.__getitem__, run.open):
            if places.needs_agents(task) and not (task.machine or task.running or task.halted or task.after):
                yield task


def lacks_a_place(state: State) -> bool:
    """Whether a task would begin now, if `--local-jobs` left it room or a worker took it."""
    busy = scheduling.busy_jobs(state)
    first = {task.run: task for task in reversed(list(home.to_give(state)))}.values()
    return any(scheduling.has_job(state, task, busy) and not places.has_place(state, task) for task in first)


def why_alone(state: State, now: float) -> Steps:
    """Return why no worker serves, if that has lasted. One that holds a task tells of its trouble through that."""
    fleet, holders = state.board.fleet, {task.machine for task in places.away(state)}
    present = {name: worker.capacity for name, worker in fleet.workers.items() if worker.presence == "present"}
    if any(name in holders or not capacity.trouble for name, capacity in present.items()):
        return ""
    if not (yield from elapsed(fleet.alone_since, ALONE_SECONDS, now)):
        return ""
    troubles = "".join(f"\n{name}: {capacity.trouble}" for name, capacity in present.items())
    text = f"Tasks wait, and no worker {'can work' if present else 'can be reached'}: see `abg hub status`."
    return f"{text} {GIVE_UP if holders else BUILD_HERE}{troubles}"[: inbox.TEXT_CHARACTERS]


def why_slow(state: State, tasks: list[Task], now: float) -> Steps:
    """Return which task hangs between two machines, if any. Only the broker's word can take it from its worker."""
    fleet = state.board.fleet
    for task in tasks:
        if (lease := fleet.leases.get(task.id)) is None or lease.stage != "granted":
            continue
        presence = fleet.workers[lease.worker].presence
        is_on_its_way = presence == "unknown" or (presence == "present" and (task.delivered or not lease.log))
        if is_on_its_way and (
            yield from elapsed(max(lease.since, task.phase.since, fleet.alone_since), SLOW_SECONDS, now)
        ):
            return f"Task {task.id} is not getting through to or from {lease.worker}: see `abg logs`. {GIVE_UP}"
    return ""


def park_if_unwanted(state: State, task: Task, now: float) -> Steps:
    """A worker that is only away may come back, and one that joins later may take it."""
    fleet = state.board.fleet
    knows = any(worker.presence == "present" for worker in fleet.workers.values())
    lost = ("gone", "unknown") if knows and (yield from elapsed(fleet.alone_since, SLOW_SECONDS, now)) else ("gone",)
    workers = {name: each for name, each in fleet.workers.items() if each.capacity.places and each.presence not in lost}
    why = why_unwanted(state, task, workers)
    if why and not task.parked:
        text = f"No worker can take task {task.id}. `abg run {task.id} --local-jobs 1` builds it here."
        yield from park(state, task, "no_worker", f"{text}\n{why}")
    elif task.parked == "no_worker" and workers and not why:
        yield from unpark(state, task)


def why_unwanted(state: State, task: Task, workers: dict[str, Worker]) -> str:
    reasons = {name: home.why_not(state, task, name, each) for name, each in workers.items()}
    refusals = "\n".join(f"{name}: {reason}" for name, reason in reasons.items()) if all(reasons.values()) else ""
    return home.why_only_here(task) or refusals


def quota_wait(state: State, task: Task) -> str:
    """Of a task that only a worker may start, as a sentence."""
    run, workers = state.runs.get(task.run), state.board.fleet.workers
    if not (run and run.local_jobs == 0 and task.id in state.board.ready) or task.parked or home.paused(state):
        return ""
    able = [name for name, each in workers.items() if each.presence == "present" and not each.capacity.trouble]
    able = [name for name in able if not home.why_not(state, task, name, workers[name])]
    is_short = able and not any(home.suits(state, task, name, state.at) for name in able)
    return "No worker has quota for it now." if is_short else ""
