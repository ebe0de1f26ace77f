"""The history of every task, finished ones too, as plain data."""

import statistics
from typing import Any

import msgspec

from bridge.core.pair import FOUNDERS
from bridge.core.state import State
from bridge.core.tasks.scheduling import obstacle
from bridge.worktree import tree
from protocol.events import files
from protocol.events import tasks as events
from protocol.events.base import Record
from protocol.events.process import DaemonStarted, DaemonStopped
from store.reader import Log

# Fewer finished tasks than this say nothing about the next one.
ESTIMATE_TASKS = 3
KINDS = (
    events.TaskAdded, events.TaskAmended, events.TaskQueued, events.TaskStarted, events.TaskReported,
    events.TaskPassed, files.CheckStarted, files.CheckFinished, files.ReviewOpened, events.VerdictGiven,
    events.ReviewVoided, events.TaskEnded, DaemonStarted, DaemonStopped,
)  # fmt: skip

TaskView = dict[str, Any]


def task_views(log: Log, state: State, daemon_alive: bool = True) -> list[TaskView]:
    """One report for each task as of `state.seq`, oldest first. `blank` shows its keys.

    A check run with no outcome is `running`, or `incomplete` once its task has ended or its daemon is gone.
    """
    reports: dict[str, TaskView] = {}
    running: TaskView = {}  # A pair runs one check at a time.
    for record in log.select(*KINDS, through=state.seq):
        event = record.event
        if isinstance(event, events.TaskAdded):
            reports[event.task] = blank(event, record.at)
        elif isinstance(event, DaemonStarted | DaemonStopped):
            running = {}
        elif (report := reports.get(event.task)) and getattr(event, "purpose", "proof") == "proof":
            take_in(report, record)
            if isinstance(event, files.CheckStarted):
                running = report["checkRuns"][-1]
    for task in state.tasks.values():
        report, parked = reports[task.id], obstacle(state, task) or None
        report |= {"step": task.step, "state": task.step, "parked": parked, "stepSince": task.since}
        runs = report["checkRuns"]
        if daemon_alive and runs and runs[-1] is running and running["outcome"] == "incomplete":
            running["outcome"] = "running"
    return list(reports.values())


def blank(event: events.TaskAdded, at: float) -> TaskView:
    """`state` is the step of an open task, and the outcome of one that has ended."""
    return {
        "id": event.task,
        "title": event.title,
        "by": event.by,
        "origin": event.origin or None,
        "state": "draft",
        "step": None,
        "outcome": None,
        "parked": None,
        "builder": None,
        "reviewer": None,
        "base": None,
        "tree": None,  # The hash of the files that the last review saw.
        "round": 0,
        "criteria": [{**msgspec.to_builtins(c), "passed": None, "note": ""} for c in event.criteria],
        "findings": [],
        "summary": "",
        "checks": msgspec.to_builtins(list(event.checks)),
        "checkRuns": [],
        "verdicts": [],
        "addedAt": at,
        "startedAt": None,
        "stepSince": None,
        "endedAt": None,
    }


def take_in(report: TaskView, record: Record) -> None:
    match event := record.event:
        case events.TaskAmended():
            report["checks"] = msgspec.to_builtins(list(event.checks))
        case events.TaskQueued() | events.TaskPassed() if event.builder:
            report |= roles(event.builder)
        case events.TaskStarted():
            report |= {**roles(event.builder), "base": event.base, "startedAt": record.at}
        case events.TaskReported():
            report["summary"] = event.summary
        case files.CheckStarted():
            run = {"label": event.label, "at": record.at, "inputHash": event.input_hash, "tree": event.tree}
            report["checkRuns"].append(run | {"outcome": "incomplete", "exitCode": None, "seconds": None, "output": ""})
        case files.CheckFinished() if report["checkRuns"]:
            end = {"outcome": event.outcome, "exitCode": event.exit_code, "seconds": event.seconds}
            report["checkRuns"][-1] |= {**end, "output": event.output}
        case files.ReviewOpened():
            report |= {"round": report["round"] + 1, "tree": event.tree}
        case events.VerdictGiven():
            take_verdict(report, event, record.at)
        case events.ReviewVoided():
            take_verdict(report, events.VerdictGiven(event.task, event.reviewer, "not_run"), record.at)
            report["verdicts"][-1]["verdict"] = "voided"
            report |= {} if event.tree else roles(event.reviewer)
        case events.TaskEnded():
            report |= {"state": event.outcome, "outcome": event.outcome, "endedAt": record.at}


def roles(builder: str) -> TaskView:
    return {"builder": builder, "reviewer": next(founder.reports_to for founder in FOUNDERS if founder.name == builder)}


def take_verdict(report: TaskView, event: events.VerdictGiven, at: float) -> None:
    results, findings = msgspec.to_builtins(list(event.results)), msgspec.to_builtins(list(event.findings))
    report["verdicts"].append({
        "round": report["round"], "at": at, "reviewer": event.reviewer, "verdict": event.verdict,
        "summary": event.summary, "results": results, "findings": findings,
    })  # fmt: skip
    if results:
        report["findings"] = findings
        by_id = {result["id"]: result for result in results}
        for criterion in report["criteria"]:
            criterion |= by_id.get(criterion["id"], {})


def place_of(finding: dict[str, Any]) -> str:
    return ":".join(str(part) for part in (finding["file"], finding["line"]) if part)


def approval_holds(report: TaskView, cwd: str) -> bool | None:
    """None with no approval, or with files that cannot be read."""
    try:
        return tree.tree_hash(cwd) == report["tree"] if report["outcome"] == "approved" else None
    except tree.TreeError:
        return None


def seconds_left(report: TaskView, reports: list[TaskView], now: float) -> float | None:
    """The median of what was left to the approved tasks that ran this long. None with too few to go by."""
    spans = [done["endedAt"] - done["startedAt"] for done in reports if done["outcome"] == "approved"]
    if report["outcome"] or len(spans) < ESTIMATE_TASKS:
        return None
    elapsed = now - (report["startedAt"] or now)
    left = [span - elapsed for span in spans if span > elapsed]
    return statistics.median(left) if left else None
