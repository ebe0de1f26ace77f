"""What a run would do."""

import time

import msgspec

from bridge.agents import obstacles
from bridge.agents.quota import payers
from bridge.core.admission import exit_status
from bridge.core.admission.preview import Admitted
from bridge.core.budget.forecast import Forecast
from bridge.views import forecast
from bridge.views.phrases import listed
from cli.runs import preflight, rehearsal
from cli.runs.plan import Plan
from cli.terminal import output, spec_view
from protocol.errors import Refused
from protocol.settings import DEFAULT_JOBS


def show(plan: Plan, until: float, jobs: int, as_json: bool) -> int:
    warnings, tried = preflight.warnings(plan), []
    try:
        preflight.check(plan)
    except Refused as refusal:
        if refusal.code in obstacles.OF_THE_ACCOUNT:
            raise
        warnings = [*warnings, f"The run would be refused here. {refusal}"]
    else:
        tried = list(rehearsal.run(plan))
    stops = list(rehearsal.stops(plan, tried))
    warnings, status = [*warnings, *stops], exit_status.NEEDS_YOU if stops else 0
    expected = forecast_for(plan, until, jobs)
    if as_json:
        more = {"forecast": msgspec.to_builtins(expected), "checks": [each.as_data() for each in tried]}
        output.emit_json({"ok": not stops} | as_data(plan, warnings) | more)
        return status
    if plan.backlog:
        to_run = {item.name for item in plan.items}
        spec_view.show_backlog(plan.backlog._replace(items=tuple(i for i in plan.backlog.items if i.name in to_run)))
    elif plan.spec:
        spec_view.show_spec(plan.spec)
    if plan.open_tasks:
        output.say(f"Going on: {listed([f'{task.id} ({task.step})' for task in plan.open_tasks])}.")
    if plan.preview.done:
        output.say(f"Finished already: {listed(plan.preview.done)}.")
    if plan.has_work:
        output.say("\n".join(map(output.one_line, preflight.briefing(plan))))
    if expected:
        output.say("\n".join(forecast.lines(expected, time.time())))
    for each in tried:
        output.say("\n".join(each.lines()))
    spec_view.warn(warnings)
    output.note("This was a dry run: no task was recorded, and no token spent.")
    return status


def forecast_for(plan: Plan, until: float, jobs: int) -> Forecast | None:
    tasks = len(plan.preview.admitted)
    if not tasks or plan.terms.kind in ("review", "fix"):
        return None
    jobs = (jobs or DEFAULT_JOBS) if plan.terms.kind == "worktree" else 1
    return forecast.of_tasks(plan.state, tasks, jobs, until, time.time())


def task_data(plan: Plan, admitted: Admitted) -> dict[str, object]:
    task, item = admitted.task, admitted.item
    if item is None:
        assert task
        return {"id": task.id, "name": task.spec.name or None, "title": task.spec.title, "after": task.after}
    reading = next(each for each in plan.backlog.items if each.name == item.name) if plan.backlog else plan.spec
    assert reading
    return {
        "id": task.id if task else None,
        "name": item.name or None,
        "title": item.title,
        "after": list(item.after),
        "criteria": msgspec.to_builtins(item.criteria),
        "format": reading.format,
        "warnings": reading.warnings,
    }


def as_data(plan: Plan, warnings: list[str]) -> dict[str, object]:
    return {
        "reason": "dry_run",
        "branch": plan.terms.into or None,
        "tasks": [task_data(plan, each) for each in plan.preview.admitted],
        "finished": plan.preview.done,
        "skipped": [each._asdict() for each in plan.backlog.skipped] if plan.backlog else [],
        "payers": payers.payers(plan.pair, preflight.members(plan), preflight.access_of(plan)),
        "warnings": [*(plan.backlog.warnings if plan.backlog else ()), *warnings],
        "attention": [],
        "next": None,
    }
