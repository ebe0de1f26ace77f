"""Tasks, for a terminal."""

from collections.abc import Iterator

from bridge.core.state import title
from bridge.views import task_words as words
from bridge.views.task_story import Entry, TaskView
from cli.terminal import layout, output
from cli.terminal.layout import section as section
from cli.terminal.output import one_line

MARKS = {True: "met", False: "NOT MET", None: "open"}
# Enough to recognise a failure. `--json` has all that was kept.
OUTPUT_LINES = 10
LISTED_FILES = 40
standing = words.standing


def listing(reports: list[TaskView]) -> Iterator[str]:
    named = any(report["name"] for report in reports)
    rows = []
    for report in reports:
        name = [report["name"] or "-"] if named else []
        rows.append([report["id"], *name, standing(report), report["builder"] or "-", report["title"]])
    return layout.table(rows)


def headline(report: TaskView) -> Iterator[str]:
    name = f" ({report['name']})" if report["name"] else ""
    yield from layout.wrap(f"Task {report['id']}{name}: {report['title']}", hang=2)
    facts = [
        standing(report),
        words.crew(report),
        report["round"] and f"review round {report['round']}",
        report["startedAt"] and report["endedAt"] and f"took {output.span(report['endedAt'] - report['startedAt'])}",
        report["origin"] and f"follows up {report['origin']}",
        report["earlierEnds"] and "reopened",
        words.destination(report),
    ]
    yield from layout.wrap("; ".join(filter(None, facts)))
    if report["quotaWait"]:
        yield from layout.wrap(report["quotaWait"])
    for caution in words.cautions(report):
        yield from layout.wrap(caution)


def criteria(report: TaskView) -> list[str]:
    lines = []
    for criterion in report["criteria"]:
        note = f" ({criterion['note']})" if criterion["note"] else ""
        lines += layout.item(f"{MARKS[criterion['passed']]:7}  {one_line(criterion['id'])}  ", criterion["text"] + note)
    return section("Criteria", lines)


def findings(report: TaskView) -> list[str]:
    """By severity, file and line."""
    found, lines = words.by_severity(report["findings"]), []
    width = max((len(each["severity"]) for each in found), default=0)
    several = len({each["reviewer"] for each in found}) > 1 or len(report["reviewers"]) > 1
    for each in found:
        by = f" ({title(each['reviewer'])})" if several else ""
        text = ": ".join(filter(None, (words.place_of(each), each["text"] + by)))
        lines += layout.item(f"{each['severity']:{width}}  " if width else "- ", text)
    return section("Findings", lines)


def files(report: TaskView, most: int = LISTED_FILES) -> list[str]:
    """Those that decide what the checks prove come first."""
    changed = words.changed_files(report)
    rows = [
        [change["status"], words.counts(change), change["path"] + (f"  ({change['why']})" if change["why"] else "")]
        for change in changed[: max(most, len(report["guarded"]))]
    ]
    lines = list(layout.table(rows, clip=False))
    if more := len(changed) - len(rows):
        lines.append(f"and {more:,} more: `abg task diff {report['id']} --stat` lists them all")
    for text in (*words.authorship(report), *words.outside_the_work(report)):
        lines += layout.wrap(text, hang=2, margin=2)
    return section(f"Changed: {words.totals(report)}" if changed else "Files", lines)


def output_of(run: Entry) -> list[str]:
    shown = [] if run["outcome"] == "passed" else run["output"].splitlines()[-OUTPUT_LINES:]
    return [f"    | {line}" for line in shown]


def checks(report: TaskView) -> list[str]:
    """Each check's latest run, and any other run that stands in the task's way."""
    lines = []
    for check in words.latest_checks(report):
        remark = f"  ({check['remark']})" if check["remark"] else ""
        lines.append(f"{check['outcome']:7}  {check['label']}  {one_line(check['command'])}".rstrip() + remark)
        lines += output_of(check)
    for heading, runs in words.other_checks(report):
        lines += layout.wrap(f"{heading}: {words.outcomes(runs)}", hang=2, margin=2)
        if heading != words.OTHER_RUNS["baselineRuns"]:  # What failed before the build is what the task is for.
            lines += [line for run in runs for line in output_of(run)]
    return section("Checks", lines)


def place(report: TaskView) -> list[str]:
    sessions = (f"{each['name']} ({each['role']})" for each in report["sessions"] if not each["leftAt"])
    facts = {
        "Run": report["run"],
        "After": ", ".join(report["after"]),
        "Worktree": report["worktree"],
        "Sessions": ", ".join(sessions),
    }
    return section("Where", [f"{name:9} {one_line(fact)}" for name, fact in facts.items() if fact])


def plan(report: TaskView) -> list[str]:
    if not (drafted := report["plan"]):
        return []
    word = "edited and approved" if drafted["edited"] else "approved" if drafted["approvedAt"] else "not yet approved"
    lines = section(f"{title(drafted['by'])}'s plan, {word} by you", layout.quoted(drafted["text"]))
    if drafted["criticism"]:
        lines += section(f"{title(drafted['critic'])} on the plan", layout.quoted(drafted["criticism"]))
    return lines


def notes(report: TaskView) -> list[str]:
    lines = [line for note in report["notes"] for line in layout.item(f"{output.clock(note['at'])}  ", note["text"])]
    return section("Your notes", lines)


def moments(report: TaskView) -> Iterator[tuple[float, str]]:
    if report["startedAt"]:
        yield report["startedAt"], f"started from {(report['base'] or 'no commit')[:12]}"
    for each in report["handovers"]:
        yield each["at"], f"{each['to']} takes over as {each['role']} from {each['from']}"
    for run in report["checkRuns"]:
        yield run["at"], f"check {run['label']}: {words.run_outcome(run)}"
    for each in report["verdicts"]:
        verdict = f"{words.verdict_words(each)}. {each['summary']}"
        yield each["at"], f"review {each['round']} by {each['reviewer']}: {verdict}"
    for failure in report["failedMerges"]:
        yield failure["at"], words.failed_merge(report, failure)
    for end in report["earlierEnds"]:
        yield end["endedAt"], f"{end['outcome']}{' on ' + end['branch'] if end['branch'] else ''}, and later reopened"
    if report["acceptedAt"]:
        yield report["acceptedAt"], "you accepted it as it was"


def history(report: TaskView) -> list[str]:
    ordered = sorted(moments(report), key=lambda moment: moment[0])
    return section("History", [line for at, text in ordered for line in layout.item(f"{output.clock(at)}  ", text)])


def summary(report: TaskView) -> list[str]:
    """What a run ends with. A view from `TaskWork.complete` also says whether its approval still holds."""
    return [*headline(report), *files(report), *criteria(report), *findings(report), *checks(report)]


def whole(report: TaskView) -> list[str]:
    return [*summary(report), *plan(report), *notes(report), *place(report), *history(report)]
