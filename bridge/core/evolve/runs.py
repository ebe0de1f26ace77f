"""Folds for runs."""

from bridge.core.evolve.table import folds
from bridge.core.state import State
from bridge.core.tasks.state import Run
from protocol.events import runs as events


@folds(events.RunStarted)
def started(state: State, event: events.RunStarted, at: float) -> None:
    is_new = event.run not in state.runs
    run = state.runs.setdefault(event.run, Run(event.run))
    run.pid, run.jobs, run.until, run.no_input = event.pid, event.jobs, event.until, event.no_input
    run.access, run.expired, run.stalled = event.access, False, ""
    run.green_commits = {}  # The order may come hours later, and with another environment.
    if event.local_jobs is not None:
        run.local_jobs, state.board.fleet.is_used, state.board.fleet.alone_since = event.local_jobs, True, at
    for task in filter(None, map(state.tasks.get, event.tasks)):
        if lease := state.board.fleet.leases.get(task.id):
            lease.run_seq = state.seq
        if is_new:  # Much may have changed since the last one.
            state.board.green.pop(task.ground, None)
        if (earlier := state.runs.get(task.run)) and earlier is not run:
            earlier.open.pop(task.id, None)
        task.run, run.tasks[task.id], run.open[task.id] = run.id, None, None
    for task in state.tasks.values():
        # The follow-ups that an earlier run left go on with their origin.
        if task.spec.root in run.tasks and task.run not in state.runs and task.step != "draft":
            task.run, run.open[task.id] = run.id, None
        if task.run == run.id:
            task.halted = ""


@folds(events.RunExpired)
def expired(state: State, event: events.RunExpired, at: float) -> None:
    if run := state.runs.get(event.run):
        run.expired = True
        for task_id in run.open:
            state.tasks[task_id].halted = "deadline"


@folds(events.RunEnded)
def ended(state: State, event: events.RunEnded, at: float) -> None:
    if (run := state.runs.get(event.run)) is None:
        return
    if event.stalled:
        run.stalled = event.reason
        return
    del state.runs[run.id]
    run.green_commits = {}
    left = {task.run for task in state.tasks.values()}
    state.board.stopped = {each.id: each for each in (*state.board.stopped.values(), run) if each.id in left}
    for task_id in run.open:
        # A task in place goes on for as long as its agents are there, as one that was started with no run does.
        if (task := state.tasks[task_id]).has_sessions or task.terms.plan:
            task.halted = task.halted or "interrupted"


@folds(events.RunResumed)
def resumed(state: State, event: events.RunResumed, at: float) -> None:
    if run := state.runs.get(event.run):
        run.stalled = ""
