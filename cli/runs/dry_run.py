"""What a run would do."""

import time

from bridge.agents import obstacles
from bridge.agents.quota import payers
from bridge.core.admission import exit_status
from bridge.core.admission.preview import Admitted
from bridge.core.budget.forecast import Forecast
from bridge.views import forecast
from bridge.views.phrases import listed
from cli.runs import preflight, rehearsal
from cli.runs.proposal import Proposal
from cli.terminal import output, spec_view
from protocol.errors import Refused
from protocol.settings import DEFAULT_JOBS


def show(proposal: Proposal, until: float, jobs: int, as_json: bool) -> int:
    warnings, tried = preflight.warnings(proposal), []
    try:
        preflight.check(proposal)
    except Refused as refusal:
        if refusal.code in obstacles.OF_THE_ACCOUNT:
            raise
        warnings = [*warnings, f"The run would be refused here. {refusal}"]
    else:
        tried = list(rehearsal.run(proposal))
    stops = list(rehearsal.stops(proposal, tried))
    warnings, status = [*warnings, *stops], exit_status.NEEDS_YOU if stops else 0
    expected = forecast_for(proposal, until, jobs)
    if as_json:
        more = {"forecast": expected, "checks": [each.as_data() for each in tried]}
        output.emit_json({"ok": not stops} | as_data(proposal, warnings) | more)
        return status
    if proposal.backlog:
        to_run = {item.name for item in proposal.items}
        items = tuple(item for item in proposal.backlog.items if item.name in to_run)
        spec_view.show_backlog(proposal.backlog._replace(items=items))
    elif proposal.spec:
        spec_view.show_spec(proposal.spec)
    if proposal.open_tasks:
        output.say(f"Going on: {listed([f'{task.id} ({task.step})' for task in proposal.open_tasks])}.")
    if proposal.preview.done:
        output.say(f"Finished already: {listed(proposal.preview.done)}.")
    if proposal.preview.has_work:
        output.say("\n".join(map(output.one_line, preflight.briefing(proposal))))
    if expected:
        output.say("\n".join(forecast.lines(expected, time.time())))
    for each in tried:
        output.say("\n".join(each.lines()))
    spec_view.warn(warnings)
    output.note("This was a dry run: no task was recorded, and no token spent.")
    return status


def forecast_for(proposal: Proposal, until: float, jobs: int) -> Forecast | None:
    tasks = len(proposal.preview.admitted)
    if not tasks or proposal.terms.kind in ("review", "fix"):
        return None
    jobs = (jobs or DEFAULT_JOBS) if proposal.terms.kind == "worktree" else 1
    return forecast.of_tasks(proposal.state, tasks, jobs, until, time.time())


def task_data(proposal: Proposal, admitted: Admitted) -> dict[str, object]:
    task, item = admitted.task, admitted.item
    if item is None:
        assert task
        return {"id": task.id, "name": task.spec.name or None, "title": task.spec.title, "after": task.after}
    backlog = proposal.backlog
    reading = next(each for each in backlog.items if each.name == item.name) if backlog else proposal.spec
    assert reading
    return {
        "id": task.id if task else None,
        "name": item.name or None,
        "title": item.title,
        "after": list(item.after),
        "criteria": item.criteria,
        "format": reading.format,
        "warnings": reading.warnings,
    }


def as_data(proposal: Proposal, warnings: list[str]) -> dict[str, object]:
    return {
        "reason": "dry_run",
        "branch": proposal.terms.into or None,
        "tasks": [task_data(proposal, each) for each in proposal.preview.admitted],
        "finished": proposal.preview.done,
        "skipped": [each._asdict() for each in proposal.backlog.skipped] if proposal.backlog else [],
        "payers": payers.payers(proposal.pair, preflight.members(proposal), preflight.access_of(proposal)),
        "warnings": [*(proposal.backlog.warnings if proposal.backlog else ()), *warnings],
        "attention": [],
        "next": None,
    }
