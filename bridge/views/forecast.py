"""The forecast for a backlog, and its words."""

from bridge.core.budget.forecast import Forecast, forecast
from bridge.core.budget.units import percent, span, window_label
from bridge.core.state import State, title
from bridge.views.phrases import counted
from bridge.views.times import moment
from protocol.settings import DEFAULT_JOBS


def of_tasks(state: State, tasks: int, jobs: int, until: float, now: float) -> Forecast:
    return forecast(state.ledger, state.costs, tasks, jobs, until, now)


def of_open_tasks(state: State, now: float) -> Forecast | None:
    """Under the latest deadline of the open runs, if all have one. A task that has begun counts as a whole one."""
    tasks = [task for task in state.tasks.values() if task.step != "draft" and task.terms.kind != "review"]
    if not tasks:
        return None
    runs = state.runs.values()
    jobs = sum(run.jobs or DEFAULT_JOBS for run in runs) if any(task.in_worktree for task in tasks) else 1
    until = max((run.until for run in runs), default=0) if all(run.until > now for run in runs) else 0
    return of_tasks(state, len(tasks), jobs or DEFAULT_JOBS, until, now)


def lines(found: Forecast, now: float) -> list[str]:
    heading = f"Forecast for {counted(found.tasks, 'task')}"
    if not found.basis:
        return [f"{heading}: unknown, until this project has finished a task to go by."]
    told = [f"{heading}, going by {found.basis} finished, which took {span(found.task_seconds or 0)} on average:"]
    if deadline := found.deadline:
        bound = (
            f"{title(deadline.account)}'s {window_label(deadline.window or '')} window" if deadline.account else "time"
        )
        limit = f", limited by {bound}" if deadline.fits < found.tasks else ""
        told.append(f"  {share(deadline.fits, found)} by the deadline, {moment(deadline.epoch, now)}{limit}.")
    for fit in found.windows:
        told.append(
            f"  {share(fit.fits, found)} in {title(fit.account)}'s {window_label(fit.window)} window, at "
            f"{percent(fit.cost_pct)} each. It resets at {moment(fit.reset_epoch, now)}."
        )
    if not found.windows:
        told.append("  How many fit before a reset is unknown: there is no open window that they were seen to use.")
    return told


def share(fits: int, found: Forecast) -> str:
    return "All should fit" if fits >= found.tasks else f"About {fits} should fit" if fits else "None should fit"
