"""Tasks, for a terminal."""

from collections.abc import Iterator
from typing import Any

from bridge.views.tasks import TaskView, place_of
from cli import output

MARKS = {True: "met", False: "NOT MET", None: "open"}
# Enough to recognise a failure. `--json` has all that was kept.
OUTPUT_LINES = 10


def standing(report: TaskView) -> str:
    return str(report["state"]) + (", waits for you" if report["parked"] else "")


def listing(reports: list[TaskView]) -> Iterator[str]:
    rows = [(r["id"], standing(r), r["builder"] or "-", output.one_line(r["title"])) for r in reports]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for *cells, title in rows:
        yield "  ".join([*(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)), title])


def headline(report: TaskView) -> Iterator[str]:
    yield f"Task {report['id']}: {output.one_line(report['title'])}"
    facts = [standing(report)]
    if report["builder"]:
        facts.append(f"builder {report['builder']}, reviewer {report['reviewer']}")
    if report["round"]:
        facts.append(f"review round {report['round']}")
    if report["startedAt"] and report["endedAt"]:
        facts.append(f"took {output.span(report['endedAt'] - report['startedAt'])}")
    if report["origin"]:
        facts.append(f"follows up {report['origin']}")
    yield "; ".join(facts)


def section(heading: str, lines: list[str]) -> list[str]:
    return ["", heading, *(f"  {line}" for line in lines)] if lines else []


def criteria(report: TaskView) -> list[str]:
    lines = []
    for criterion in report["criteria"]:
        note = f" ({criterion['note']})" if criterion["note"] else ""
        lines.append(f"{MARKS[criterion['passed']]:7}  {criterion['id']}  {output.one_line(criterion['text'] + note)}")
    return section("Criteria", lines)


def findings(report: TaskView) -> list[str]:
    return section("Findings", [output.one_line(f"{place_of(each)}  {each['text']}") for each in report["findings"]])


def checks(report: TaskView) -> list[str]:
    """Each check's latest run."""
    latest = {run["label"]: run for run in report["checkRuns"]}
    lines = []
    for check in report["checks"]:
        run = latest.get(check["label"], {"outcome": "not run", "output": ""})
        lines.append(f"{run['outcome']:7}  {check['label']}  {output.one_line(check['command'])}")
        if run["outcome"] != "passed":
            lines += [f"    | {line}" for line in run["output"].splitlines()[-OUTPUT_LINES:]]
    return section("Checks", lines)


def history(report: TaskView) -> list[str]:
    moments = [(run["at"], f"check {run['label']}: {run['outcome']}") for run in report["checkRuns"]]
    for verdict in report["verdicts"]:
        words = f"review {verdict['round']} by {verdict['reviewer']}: {verdict['verdict'].replace('_', ' ')}."
        moments.append((verdict["at"], output.one_line(f"{words} {verdict['summary']}")))
    if report["startedAt"]:
        moments.append((report["startedAt"], f"started from {(report['base'] or 'no commit')[:12]}"))
    return section("History", [f"{output.clock(at)}  {words}" for at, words in sorted(moments)])


def waiting(entries: list[dict[str, Any]]) -> list[str]:
    lines = [line for entry in entries for line in (output.one_line(entry["text"]), f"  $ {entry['command']}")]
    return section("Waiting for you", lines)


def staleness(approval_holds: bool | None) -> list[str]:
    return ["", "The files have changed since the approval, which no longer matches them."] * (approval_holds is False)


def summary(report: TaskView) -> list[str]:
    return [*headline(report), *criteria(report), *findings(report), *checks(report)]
