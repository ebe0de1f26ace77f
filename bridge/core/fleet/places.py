"""What other machines mean for the scheduling on this one."""

from collections.abc import Iterator

from bridge.core.state import State
from bridge.core.tasks.state import Run, Task


def away(state: State) -> Iterator[Task]:
    """The tasks that are offered to a worker, or on one."""
    return (task for task in map(state.tasks.__getitem__, state.board.fleet.leases) if task.machine)


def at_work(state: State) -> Iterator[Task]:
    """Those that take up a worker's place, as far as home has heard."""
    return (task for task in away(state) if task.running and not task.delivered)


def has_place(state: State, task: Task) -> bool:
    """Beside its run's `--jobs`: among the worker's places, or the run's `--local-jobs`."""
    fleet, run = state.board.fleet, state.runs.get(task.run)
    if hire := fleet.hires.get(task.id):
        return hire.may_run and sum(other.running for other in state.working_tasks) < fleet.places
    if run is None or run.local_jobs is None or task.machine or not needs_agents(task):
        return True
    others = (other for other in state.working_tasks if other is not task and other.run == run.id)
    return sum(other.running and needs_agents(other) for other in others) < run.local_jobs


def needs_agents(task: Task) -> bool:
    return task.in_worktree and task.step != "merging" and not task.round.carried


def obstacle(state: State, task: Task) -> str:
    """Of a task that is away. What the person has just said may have removed it."""
    lease = state.board.fleet.leases[task.id]
    return "" if lease.unheard else task.parked or lease.progress.stall


def has_business(state: State) -> bool:
    """Whether home has anything to tell a worker, if only that its task has long been given to another."""
    fleet = state.board.fleet
    wants_workers = any(run.local_jobs is not None for run in state.runs.values())
    return wants_workers or bool(fleet.leases) or any(worker.capacity.may_hold for worker in fleet.workers.values())


def waits_for_home(state: State, run: Run) -> bool:
    """A worker that has delivered needs no daemon until home is back, which may be never."""
    return bool(run.open) and all(task in state.board.fleet.hires and state.tasks[task].delivered for task in run.open)


def is_awaited(state: State) -> bool:
    """Whether a worker is at work for this machine, or has yet to hear something."""
    fleet = state.board.fleet
    may_hear = (lease for lease in fleet.leases.values() if fleet.workers[lease.worker].presence != "gone")
    return any(task.running and not task.parked for task in away(state)) or any(lease.unheard for lease in may_hear)
