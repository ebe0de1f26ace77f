"""Tasks, for a terminal."""

from collections.abc import Iterable, Iterator

from bridge.views import pulls
from bridge.views.phrases import listed
from bridge.views.report import TaskInBrief
from bridge.views.task_page import Row, Section, TaskPage, task_page
from bridge.views.task_view import PullView, TaskView
from bridge.views.task_words import standing
from cli.terminal import layout
from cli.terminal.output import one_line, safe

LISTED_FILES = 40


def listing(views: list[TaskView]) -> list[str]:
    named = any(view.name for view in views)
    rows = [[view.id, *[view.name or "-"] * named, standing(view), view.builder or "-", view.title] for view in views]
    return list(layout.table(rows))


def pull_requests(views: Iterable[TaskView | TaskInBrief]) -> list[str]:
    """A link is never wrapped, so that it can be clicked."""
    tasks: dict[PullView, list[str]] = {}
    for view in views:
        if view.pull:
            tasks.setdefault(view.pull, []).append(view.id)
    return [one_line(f"{listed(ids)}  {pulls.link(pull)}") for pull, ids in tasks.items()]


def headline(page: TaskPage) -> list[str]:
    return [*layout.wrap(page.heading, hang=2), *layout.paragraphs(["; ".join(page.facts), *page.cautions])]


def rows(found: list[Row]) -> Iterator[str]:
    """Marks and labels stand in columns. Only prose is wrapped."""
    leads = [(row.mark, one_line(row.label)) for row in found]
    widths = [max(map(len, column)) for column in zip(*leads, strict=True)]
    for row, cells in zip(found, leads, strict=True):
        lead = "".join(f"{cell:{width}}  " for cell, width in zip(cells, widths, strict=True) if width and any(cells))
        text = " ".join([row.code, row.text, *(f"({each})" for each in (row.warning, row.remark) if each)])
        yield from layout.item(lead, text) if row.text else [f"{lead}{one_line(text)}".rstrip()]
        yield from (f"    | {line}" for line in safe(row.output).splitlines())


def sections(found: Iterable[Section]) -> Iterator[str]:
    for section in found:
        quote = layout.quoted(section.quote) if section.quote else []
        sentences = layout.paragraphs(section.sentences, hang=2, margin=2)
        yield from ("", one_line(section.heading), *(f"  {line}" for line in (*quote, *rows(section.rows), *sentences)))


def summary(view: TaskView) -> list[str]:
    """What a run ends with. A view from `TaskWork.complete` also says whether its approval still holds."""
    page = task_page(view, most_files=LISTED_FILES)
    return [*headline(page), *sections(page.about("files", "criteria", "findings", "checks"))]


def whole(view: TaskView) -> list[str]:
    page = task_page(view, most_files=LISTED_FILES)
    return [*headline(page), *sections(page.sections)]
