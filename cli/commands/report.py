"""`abg report`."""

import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from bridge.core.state import title
from bridge.runtime.replay import replay
from bridge.views import task_page, task_words
from bridge.views.phrases import counted, listed
from bridge.views.report import Branch, Pause, Report, TaskInBrief, report, why_not_merge
from bridge.worktree.task_work import TaskWork
from cli import commands
from cli.arguments import selection
from cli.arguments.options import Json, parse_time
from cli.terminal import inbox_view, layout, output, task_view
from cli.terminal.output import clock, one_line, span
from protocol.visible import clip
from store.reader import Log

PANEL = commands.LOOK
# A summary stays short: `--json` has the rest.
FINISHED = 50
LISTED, FINDINGS, LINE_CHARACTERS = 10, 3, 200


def command(
    since: Annotated[str, typer.Option(metavar="TIME", help="ISO 8601, Unix seconds, or a span ago.")] = "24h",
    as_json: Json = False,
) -> None:
    """Sum up a night: the branch to take, what needs you, what finished and what it cost.

    Example: `abg report --since 10h`
    """
    pair, start = selection.existing_pair(), parse_time(since)
    with Log(pair.log) as log:
        night = report(pair, log, replay(log), start, TaskWork(pair))
    if as_json:
        output.emit_json(night)
    else:
        output.say("\n".join(lines(night, time.time())))


def lines(night: Report, now: float) -> list[str]:
    """What to know before taking the work comes first, then what there is to take, then what holds up the rest."""
    return [
        *layout.paragraphs((f"{task}: {text}" for task, text in night.broken_tests.items()), hang=2),
        *([""] if night.broken_tests else []),
        *(line for each in night.branches for line in branch(each)),
        *([""] if night.branches else []),
        *layout.wrap(f"Since {clock(night.since)}: {', '.join(facts(night))}."),
        *layout.section("Pull requests", task_view.pull_requests([*night.earlier, *night.finished, *night.open])),
        *(inbox_view.section(night.inbox) or layout.section(inbox_view.HEADING, ["Nothing."])),
        *layout.section("Finished", finished(night.finished) or ["Nothing."]),
        *layout.section("Finished earlier, and still to take", finished(night.earlier)),
        *layout.section("Still open", still_open(night.open)),
        *layout.section("Cost", list(layout.table(list(cost(night.cost)), margin=2, clip=False))),
        *layout.section("Paused", [line for each in night.pauses[-LISTED:] for line in pause(each, now)]),
    ]


def branch(entry: Branch) -> Iterator[str]:
    merged, total = entry.merged, len(entry.merged) + len(entry.open)
    share = f"{len(merged)} of {total} tasks" if entry.open else counted(total, "task")
    held = f"{share}: {listed(merged, 2 * LISTED)}" if merged else f"none of its {counted(total, 'task')} yet"
    gone = f" No longer merged: {listed(entry.gone)}." if entry.gone else ""
    yield from layout.wrap(f"The branch {entry.name} has {held if total else 'no task'}.{gone}", hang=2)
    if harm := why_not_merge(entry):
        yield from (f"  {line}" for line in layout.wrap(f"{harm} First carry the branch onto your work:", margin=2))
    if entry.command:
        yield f"  $ {entry.command}"
    elif merged:
        yield "  You have taken them already."


def facts(night: Report) -> Iterator[str]:
    yield counted(night.messages, "message")
    yield from (f"{count} still to reach {title(name)}" for name, count in night.queued.items() if count)
    if night.crashes:
        yield f"{counted(night.crashes, 'restart')} after a crash"
    if not night.running:
        yield "the daemon is not running"


def finished(tasks: list[TaskInBrief]) -> list[str]:
    """A night's worth of the latest, and every other that the person should look at."""
    latest = {task.id for task in sorted(tasks, key=lambda task: task.ended_at or 0)[-FINISHED:]}
    shown = [task for task in tasks if task.id in latest or task.cautions or task.guarded or task.open_findings]
    rows = [line for task in shown for line in (*headings([task]), *details(task))]
    return rows + layout.more(len(tasks) - len(shown), "abg task list")


def headings(tasks: list[TaskInBrief]) -> Iterator[str]:
    return layout.table([[task.id, task_words.standing(task), brief(task.title)] for task in tasks], margin=2)


def details(task: TaskInBrief) -> Iterator[str]:
    figures = [
        counted(task.round, "review") if task.round else "",
        span(task.ended_at - task.started_at) if task.started_at and task.ended_at else "",
        counted(task.tokens, "token") if task.tokens else "",
        f"built on {task.machine}" if task.machine and task.ended_at else "",
    ]
    texts = [task.description.sentence, ", ".join(filter(None, figures)), *task.changes, *task.cautions]
    return indented([*texts, *open_findings(task)])


def indented(texts: list[str]) -> Iterator[str]:
    return (f"    {line}" for line in layout.paragraphs(texts, hang=2, margin=6))


def open_findings(task: TaskInBrief) -> Iterator[str]:
    found = task_words.by_severity(task.open_findings)
    for row in map(task_page.finding, found[:FINDINGS]):
        yield f"Open finding{f' ({row.mark})' if row.mark else ''}: {brief(row.text)}"
    yield from layout.more(len(found[FINDINGS:]), f"abg task show {task.id}")


def still_open(tasks: list[TaskInBrief]) -> list[str]:
    shown = sorted(tasks, key=lambda task: not task.started_at)[:LISTED]
    below = (indented([task.description.sentence, *open_findings(task)]) for task in shown)
    rows = [line for heading, texts in zip(headings(shown), below, strict=True) for line in (heading, *texts)]
    return rows + layout.more(len(tasks) - len(shown), "abg task list")


def brief(text: str) -> str:
    return clip(one_line(text), LINE_CHARACTERS)


def cost(figures: dict[str, Any]) -> Iterator[list[str]]:
    for name, tally in figures["byAgent"].items():
        spent = [f"{tally['total']:,} tokens ({tally['cached']:,} cached, {tally['output']:,} output)"] if tally else []
        if unknown := figures["turnsWithUnknownUsage"].get(name):
            spent.append(f"unknown for {counted(unknown, 'turn')}")
        yield [title(name), "; ".join(spent) or "no tokens recorded"]


def pause(entry: Pause, now: float) -> list[str]:
    lasted = span((entry.until or now) - entry.since) + ("" if entry.until else " so far")
    return layout.item(f"{clock(entry.since)}  for {lasted}  ", brief(entry.reason))
