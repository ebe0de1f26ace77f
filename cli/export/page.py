"""The HTML form: one file, with no script and nothing to fetch."""

import html
import time
from collections.abc import Iterator
from importlib.resources import files

from bridge.views.export import PAUSE_COLUMNS, Document, envelope, name, pause_cells
from bridge.views.history import MessageView
from bridge.views.phrases import spaced, stamp
from bridge.views.quota_series import Series
from bridge.views.report import Pause
from bridge.views.speakers import colour_of
from bridge.views.task_page import Row, Section, task_page
from bridge.views.task_view import TaskView
from protocol.visible import safe

# A second fence behind the escaping: the browser would run and load nothing even if that failed.
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
LEGEND = "Dashed: the pause line. Dotted: the present pace, carried on to the reset. Shaded: a pause."
VIEW_BOX = "0 0 440 150"
# The plot inside a chart. As on the dashboard, the past and the way to the reset have a scale each.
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


def task(view: TaskView) -> str:
    page = task_page(view, public=True, most_files=len(view.files))
    cautions = "".join(f'<p class="warn">{text(caution)}</p>' for caution in page.cautions)
    return (
        f'<section class="task"><h3>{text(page.heading)} {badge(view.state)}</h3>'
        f'<p class="dim">{text(" · ".join(page.facts))}</p>{cautions}{"".join(map(section, page.sections))}</section>\n'
    )


def section(part: Section) -> str:
    rows = f"<ul>{''.join(map(row, part.rows))}</ul>" if part.rows else ""
    body = said(part.quote) + rows + "".join(map(said, part.sentences))
    if part.topic in ("spec", "plan"):
        return f"<details><summary>{text(part.heading)}</summary>{body}</details>"
    return f"<h4>{text(part.heading)}</h4>{body}"


def row(shown: Row) -> str:
    parts = [
        shown.mark and f'<b class="{shown.tone}">{text(shown.mark)}</b>',
        shown.label and f'<span class="dim">{text(shown.label)}</span>',
        shown.code and f"<code>{text(shown.code)}</code>",
        text(shown.text),
        shown.warning and f'<span class="warn">({text(shown.warning)})</span>',
        shown.remark and f'<span class="dim">({text(shown.remark)})</span>',
    ]
    return f"<li>{' '.join(filter(None, parts))}"


def said(value: str) -> str:
    return f'<p class="said">{text(value)}</p>' if value else ""


def message(entry: MessageView) -> str:
    who, state = envelope(entry)
    return (
        f'<article class="{colour_of(entry.sender)}"><header><b>{text(who)}</b>'
        f' <span class="dim">{stamp(entry.at)} {text(entry.reason or "")}</span>'
        f" {state and badge(state)}</header>{said(entry.text)}</article>\n"
    )


def y(util: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * min(util, 100) / 100, 1)


def label(across: float, down: float, anchor: str, caption: str, kind: str = "") -> str:
    return f'<text x="{across}" y="{down}" text-anchor="{anchor}" class="{kind}">{text(caption)}</text>'


def level(util: float, kind: str) -> str:
    return f'<path class="{kind}" d="M{LEFT} {y(util)}H{RIGHT}"/>'


def when(at: float) -> str:
    return time.strftime("%a %H:%M", time.localtime(at))


def plot(series: Series, pauses: list[Pause], present: str) -> str:
    def x(at: float) -> float:
        share = (at - series.start) / (series.now - series.start) if series.now > series.start else 0
        return round(LEFT + (NOW - LEFT) * min(max(share, 0), 1), 1)

    parts = [level(util, "grid") + label(LEFT - 5, y(util) + 4, "end", f"{util}%") for util in (0, 50, 100)]
    for pause in pauses:
        if pause.agent == series.agent and pause.cause == "quota":
            began, width = x(pause.since), max(x(pause.until or series.now) - x(pause.since), 1)
            parts.append(f'<rect class="pause" x="{began}" y="{TOP}" width="{width:.1f}" height="{BOTTOM - TOP}"/>')
    turns = {at for point in series.points for at in (point.at, point.reset) if series.start <= at <= series.now}
    steps = "".join(f"H{x(at)}V{y(series.util_at(at) or 0)}" for at in sorted(turns))
    parts.append(f'<path class="used" d="M{LEFT} {BOTTOM}{steps}H{NOW}V{BOTTOM}Z"/>')
    parts += [label(LEFT, 145, "start", when(series.start)), label(NOW, 145, "end", present)]
    if series.reset:
        parts.append(label(RIGHT, 145, "end", f"reset {when(series.reset)}"))
    if series.pause_line is not None:
        parts.append(level(series.pause_line, "line"))
    if series.projected is not None:
        reach = min((100 - series.util) / (series.projected - series.util), 1) if series.projected > series.util else 1
        end = f"{NOW + (RIGHT - NOW) * max(reach, 0):.1f} {y(series.projected)}"
        parts.append(f'<path class="ahead" d="M{NOW} {y(series.util)}L{end}"/>')
    return "".join(parts)


def caption(series: Series) -> Iterator[str]:
    yield f"{series.util:.0f}% used"
    if series.pause_line is not None:
        yield f"pauses at {series.pause_line:.0f}%"
    if series.projected is not None:
        yield f"heading for {series.projected:.0f}%"


def chart(series: Series, pauses: list[Pause]) -> str:
    heading, words = text(f"{name(series.agent)}, {series.label}"), ", ".join(caption(series))
    return (
        f'<figure class="{text(series.agent)}"><figcaption><b>{heading}</b> <span class="dim">{words}</span>'
        f'</figcaption><svg viewBox="{VIEW_BOX}" role="img" aria-label="{heading}: {words}">'
        f"{plot(series, pauses, when(series.now))}</svg></figure>"
    )
