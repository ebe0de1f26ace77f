"""One more task for a run that is under way. Whoever adds it names no check and no right: it gets the run's own."""

from msgspec.structs import replace

from bridge.core.admission import carrying
from bridge.core.state import HUMAN, State
from bridge.core.steps import Steps
from bridge.core.tasks import orders
from bridge.core.tasks.state import Run, Task
from protocol import control
from protocol.errors import Refused
from protocol.events.runs import RunStarted
from protocol.events.tasks import TaskQueued


def model_of(state: State, run: Run) -> Task | None:
    """The task whose terms a new one would get. None if the run takes no more."""
    own = (state.tasks[task] for task in run.open if task not in state.board.carrying)
    built = [task for task in own if task.terms.kind in ("worktree", "in_place")]
    # One that has not begun has the flags as they were last given.
    return None if run.expired else min(built, key=lambda task: (task.spec.by != HUMAN, task.has_begun), default=None)


def join(state: State, command: control.JoinRun, now: float) -> Steps:
    """Return the id of the new task."""
    run = state.runs.get(command.run)
    if run is None or (model := model_of(state, run)) is None:
        raise Refused("no_run", "That run takes no more tasks, so nothing was added. `abg run` starts another.")
    request = control.AddTask(
        command.title,
        command.spec,
        command.criteria,
        builder=model.crew.passed_from or model.crew.builder,
        limits=model.limits,
        terms=replace(model.terms, mends=()),
    )
    orders.check_room(state, request)
    yield (added := orders.added(state, HUMAN, request, model.checks))
    yield TaskQueued(added.task, request.builder or "")
    if model.terms.into:
        yield from carrying.wait_for(state.tasks[added.task], carrying.last_carriers(state, model.terms.into))
    limits = {"jobs": run.jobs, "until": run.until, "no_input": run.no_input, "access": run.access}
    yield replace(RunStarted(task=added.task, pid=run.pid, birth="", run=run.id, tasks=(added.task,)), **limits)
    return added.task
