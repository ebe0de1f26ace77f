"""The HTML form: one file, with no script and nothing to fetch."""

import html
import time
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any

from bridge.views import task_words as words
from bridge.views.phrases import spaced
from bridge.views.quota_series import Series
from bridge.views.tasks import TaskView
from cli.export import PAUSE_COLUMNS, Document, envelope, name, pause_cells, stamp, task_facts
from cli.terminal.output import safe

# A second fence behind the escaping: the browser would run and load nothing even if that failed.
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
LEGEND = "Dashed: the pause line. Dotted: the present pace, carried on to the reset. Shaded: a pause."
MARKS = {True: '<b class="approved">✓</b>', False: '<b class="failed">✗</b>', None: '<b class="dim">·</b>'}
COLOURED = ("claude", "codex", "human", "bridge")
# The plot inside a chart of 440 by 150. As on the dashboard, the past and the way to the reset have a scale each.
LEFT, NOW, RIGHT, TOP, BOTTOM = 40, 330, 432, 10, 128


def text(value: str) -> str:
    return html.escape(safe(value))


def badge(word: str) -> str:
    return f'<span class="badge {text(word)}">{text(spaced(word))}</span>'


def render(document: Document) -> Iterator[str]:
    yield (
        f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{text(document.title)}</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<style>{files('cli.export').joinpath('page.css').read_text('utf-8')}</style>\n"
        f'<body><h1>{text(document.title)}</h1><p class="dim">{text(document.period)}</p>\n'
    )
    if document.tasks:
        yield "<h2>Tasks</h2>\n" + "".join(map(task, document.tasks))
    if document.quota:
        charts = "".join(chart(series, document.pauses) for series in document.quota)
        yield f'<h2>Quota</h2><div class="charts">{charts}</div><p class="dim">{LEGEND}</p>\n'
    if document.pauses:
        rows = (f"<tr>{''.join(f'<td>{text(cell)}' for cell in pause_cells(pause))}\n" for pause in document.pauses)
        yield f"<h2>Pauses</h2><table><tr>{''.join(f'<th>{c}' for c in PAUSE_COLUMNS)}\n{''.join(rows)}</table>\n"
    yield "<h2>Conversation</h2>\n"
    yield from map(message, document.conversation)
    yield "</body></html>\n"


def task(report: TaskView) -> str:
    parts = [
        f"<h3>{text(report['id'])} {text(report['title'])} {badge(report['state'])}</h3>",
        f'<p class="dim">{text(" · ".join(task_facts(report)))}</p>',
        *(f'<p class="caution">{text(caution)}</p>' for caution in words.cautions(report)),
        said(report["summary"]),
        folded("Spec", report.get("spec", "")),
        folded("Plan", report["plan"]["text"] if report["plan"] else ""),
        *(said(f"Note: {note['text']}") for note in report["notes"]),
        f"<p><b>Changed: {words.totals(report)}</b></p>" if report["files"] else "",
        items(map(file, words.changed_files(report))),
        *map(said, words.authorship(report)),
        items(map(criterion, report["criteria"])),
        items(checks(report)),
        *map(verdict, report["verdicts"]),
    ]
    return f'<section class="task">{"".join(parts)}</section>\n'


def said(value: str) -> str:
    return f'<p class="said">{text(value)}</p>' if value else ""


def folded(label: str, value: str) -> str:
    return f"<details><summary>{label}</summary>{said(value)}</details>" if value else ""


def items(rows: Iterable[str]) -> str:
    listed = "".join(f"<li>{row}" for row in rows)
    return f"<ul>{listed}</ul>" if listed else ""


def file(change: dict[str, Any]) -> str:
    why = f' <span class="caution">{change["why"]}</span>' if change["why"] else ""
    counts = f"{change['status']}, {words.counts(change)}"
    return f'<code>{text(change["path"])}</code> <span class="dim">{counts}</span>{why}'


def criterion(entry: dict[str, Any]) -> str:
    return f'{MARKS[entry["passed"]]} <span class="dim">{text(entry["id"])}</span> {text(entry["text"])}'


def checks(report: TaskView) -> Iterator[str]:
    for check in words.latest_checks(report):
        story = text(words.check_story(report, check))
        yield f"Check <b>{text(check['label'])}</b> <code>{text(check['command'])}</code>: {story}"
    for heading, runs in words.other_checks(report):
        yield f"{heading}: {text(words.outcomes(runs))}"


def verdict(entry: dict[str, Any]) -> str:
    heading = f"Round {entry['round']}, reviewed by {text(name(entry['reviewer']))} {badge(entry['verdict'])}"
    return f'<div class="verdict">{heading}{"".join(map(said, words.verdict_lines(entry)))}</div>'


def message(entry: dict[str, Any]) -> str:
    who, state = envelope(entry)
    speaker = entry["from"].partition("-")[0]  # A session has its member's colour.
    return (
        f'<article class="{speaker if speaker in COLOURED else "other"}"><header><b>{text(who)}</b>'
        f' <span class="dim">{stamp(entry["at"])} {text(entry["reason"] or "")}</span>'
        f" {state and badge(state)}</header>{said(entry['text'])}</article>\n"
    )


def y(util: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * min(util, 100) / 100, 1)


def label(across: float, down: float, anchor: str, caption: str, kind: str = "") -> str:
    return f'<text x="{across}" y="{down}" text-anchor="{anchor}" class="{kind}">{text(caption)}</text>'


def level(util: float, kind: str) -> str:
    return f'<path class="{kind}" d="M{LEFT} {y(util)}H{RIGHT}"/>'


def when(at: float) -> str:
    return time.strftime("%a %H:%M", time.localtime(at))


def chart(series: Series, pauses: list[dict[str, Any]]) -> str:
    def x(at: float) -> float:
        share = (at - series.start) / (series.now - series.start) if series.now > series.start else 0
        return round(LEFT + (NOW - LEFT) * min(max(share, 0), 1), 1)

    parts = [level(util, "grid") + label(LEFT - 5, y(util) + 4, "end", f"{util}%") for util in (0, 50, 100)]
    for pause in pauses:
        if pause["agent"] == series.agent and pause["cause"] == "quota":
            began, width = x(pause["since"]), max(x(pause["until"] or series.now) - x(pause["since"]), 1)
            parts.append(f'<rect class="pause" x="{began}" y="{TOP}" width="{width:.1f}" height="{BOTTOM - TOP}"/>')
    turns = {at for point in series.points for at in (point.at, point.reset) if series.start <= at <= series.now}
    steps = "".join(f"H{x(at)}V{y(series.util_at(at) or 0)}" for at in sorted(turns))
    parts.append(f'<path class="used" d="M{LEFT} {BOTTOM}{steps}H{NOW}V{BOTTOM}Z"/>')
    parts += [label(LEFT, 145, "start", when(series.start)), label(NOW, 145, "end", when(series.now))]
    caption = f"{series.util:.0f}% used"
    if series.reset:
        parts.append(label(RIGHT, 145, "end", f"reset {when(series.reset)}"))
    if series.pause_line is not None:
        parts.append(level(series.pause_line, "line"))
        caption += f", pauses at {series.pause_line:.0f}%"
    if series.projected is not None:
        reach = min((100 - series.util) / (series.projected - series.util), 1) if series.projected > series.util else 1
        end = f"{NOW + (RIGHT - NOW) * max(reach, 0):.1f} {y(series.projected)}"
        parts.append(f'<path class="ahead" d="M{NOW} {y(series.util)}L{end}"/>')
        caption += f", heading for {series.projected:.0f}%"
    heading = text(f"{name(series.agent)}, {series.label}")
    return (
        f'<figure class="{text(series.agent)}"><figcaption><b>{heading}</b> <span class="dim">{caption}</span>'
        f'</figcaption><svg viewBox="0 0 440 150" role="img" aria-label="{heading}: {caption}">{"".join(parts)}</svg>'
        "</figure>"
    )
