"""More work for a run, from one who names no check, limit or right: it gets the run's own."""

from msgspec.structs import replace

from bridge.core.admission import carrying
from bridge.core.state import HUMAN, State
from bridge.core.steps import Steps
from bridge.core.tasks import orders
from bridge.core.tasks.state import Run
from protocol import control
from protocol.errors import Refused
from protocol.events.runs import RunStarted
from protocol.events.tasks import TaskQueued


def going_on(state: State, tasks: tuple[str, ...]) -> control.StartRun:
    """The order that takes these up as the run that left them would have. Its deadline may have passed."""
    run = state.board.stopped.get(state.tasks[tasks[0]].run) or Run("")
    order = control.StartRun(tasks=tasks, jobs=run.jobs, until=run.until, no_input=run.no_input)
    return replace(order, local_jobs=run.local_jobs, resumes=run.id)


def blank_for(state: State, run: Run) -> control.AddTask | None:
    """All that a new task would get from the run. None if the run takes no more."""
    if run.expired:
        return None
    if (watch := state.forge.watches.get(run.id)) and watch.order.terms.kind == "worktree":
        given = watch.order  # It is open while it waits on the forge, with no task to go by.
        return control.AddTask("", "", (), given.builder, given.checks, limits=given.limits, terms=given.terms)
    own = (state.tasks[task] for task in run.open if task not in state.board.carrying)
    built = [task for task in own if task.terms.kind in ("worktree", "in_place")]
    if not built:
        return None
    # One that has not begun has the flags as they were last given.
    model = min(built, key=lambda task: (task.spec.by != HUMAN, task.has_begun))
    builder, terms = model.crew.passed_from or model.crew.builder, replace(model.terms, mends=())
    return control.AddTask("", "", (), builder, model.checks, limits=model.limits, terms=terms)


def join(state: State, command: control.JoinRun, now: float) -> Steps:
    """Return the id of the new task."""
    run = state.runs.get(command.run)
    if run is None or (blank := blank_for(state, run)) is None:
        raise Refused("no_run", "That run takes no more tasks, so nothing was added. `abg run` starts another.")
    request = replace(blank, title=command.title, spec=command.spec, criteria=command.criteria)
    orders.check_room(state, request)
    yield (added := orders.added(state, HUMAN, request, request.checks))
    yield TaskQueued(added.task, request.builder or "")
    if added.terms.into:
        yield from carrying.wait_for(state.tasks[added.task], carrying.last_carriers(state, added.terms.into))
    limits = {"jobs": run.jobs, "until": run.until, "no_input": run.no_input, "access": run.access}
    yield replace(RunStarted(task=added.task, pid=run.pid, birth="", run=run.id, tasks=(added.task,)), **limits)
    return added.task
