"""What other machines mean for the scheduling on this one."""

from collections.abc import Iterator

from bridge.core.state import State
from bridge.core.tasks.state import Task


def away(state: State) -> Iterator[Task]:
    """The tasks that are offered to a worker, or on one."""
    return (task for task in map(state.tasks.__getitem__, state.board.fleet.leases) if task.machine)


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


def is_awaited(state: State) -> bool:
    """Whether a worker is at work for this machine, or has yet to hear something."""
    leases = state.board.fleet.leases
    return any((task.running and not task.parked) or leases[task.id].unheard for task in away(state))
