"""Splits a `tasks.md` of Spec Kit, Kiro or OpenSpec: into its phases if it has several, or else its top-level items."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it.tree import SyntaxTreeNode

from bridge.specs import headings, task_order
from bridge.specs.markdown import PLAIN_LEVEL, Box, Document, Heading, lead_of, nested_items, span, split_box, text_of
from bridge.specs.model import Claim, Order, Part, PartList, Spec, check_count, numbered, slug
from bridge.specs.task_order import Unit

_ID = r"[*\[]{0,2}(T-?\d{1,4}[a-z]?(?:\.\d+)?|\d{1,3}(?:\.\d{1,3})+[a-z]?|\d{1,3}(?=\.))(?![\w-])"
_NUMBERED_BOX = re.compile(rf"^[ \t]*[-*+] +\[.\]\\?\*? +(?=[*\[]*(?:T|\d+\.\d)){_ID}", re.M)
_PHASE_NUMBER = re.compile(r"\W*(?:[^\W\d]+ ?)?(\d{1,3}(?:\.\d{1,3})?[A-Za-z]?)(?![A-Za-z\d])")


class ListedTask(NamedTuple):
    id: str
    text: str
    box: Box
    lines: range
    under: tuple[Heading, ...]
    subtasks: list["ListedTask"]


def has_numbered_boxes(text: str) -> bool:
    """Whether it has tasks such as `T001` or `1.1`."""
    return len(_NUMBERED_BOX.findall(text)) > 1


def task_id(text: str) -> str:
    return match[1] if (match := re.match(_ID, text)) else ""


def split(document: Document) -> PartList | None:
    found = list(_top_tasks(document))
    # Boxes with no number beside numbered ones are a check list about the file itself.
    tasks = [task for task in found if task.id] or found
    if not tasks:
        return None
    phases = _phases(tasks)
    groups = list(phases.items()) or [(None, each) for each in _families(tasks)]
    check_count(len(groups))
    units = [_unit(document, heading, members) for heading, members in groups]
    orders = task_order.arrange(units, document)
    parts = [
        Part(unit.text, Spec(unit.title, numbered(_criteria(document, members)), (), "task list", order))
        for unit, order, (_, members) in zip(units, orders, groups, strict=True)
    ]
    loose = [task for task in found if task.id == "" and tasks is not found and not task.box.ticked]
    lines = ", ".join(str(task.lines.start + 1) for task in loose[:10])
    warning = f"A check box with no number, beside numbered ones, is no task and no criterion: see line {lines}."
    return PartList(parts, warnings=(warning,) if loose else ())


def _top_tasks(document: Document) -> Iterator[ListedTask]:
    under: tuple[Heading, ...] = ()
    sections = {each.lines.start: each for each in document.sections(_plain_phases(document))}
    for block in document.blocks:
        if own := sections.get(span(block).start):
            under = (*(each for each in under if each.level < own.level), own)
        elif not any(headings.is_ignored(heading.text) for heading in under):
            yield from _tasks(block, under)


def _plain_phases(document: Document) -> list[int]:
    """The lines such as "Phase 1: Setup", where no heading does their job."""
    if any(each.level < PLAIN_LEVEL and headings.numbered(each.text) for each in document.sections()):
        return []
    first: dict[str, int] = {}  # One that comes again is only cited.
    for line in (span(block).start for block in document.blocks if block.type == "paragraph"):
        if phase := headings.numbered(document.lines[line].strip()):
            first.setdefault(phase.id, line)
    return list(first.values()) if len(first) > 1 else []


def _tasks(node: SyntaxTreeNode, under: tuple[Heading, ...]) -> Iterator[ListedTask]:
    for item in nested_items(node):
        lead = lead_of(item)
        box, text = split_box(text_of(lead) if lead else "")
        if box and box.typed and text and not text.startswith("~~"):
            yield ListedTask(task_id(text), text, box, span(item), under, list(_tasks(item, under)))
        else:
            yield from _tasks(item, under)


def _phases(tasks: list[ListedTask]) -> dict[Heading | None, list[ListedTask]]:
    """The tasks by the highest headings that part them. Kiro's `1.` and `2.` are phases in themselves."""
    if any(task.id.isdecimal() for task in tasks):
        return {}
    for depth in range(min(len(task.under) for task in tasks)):
        phases: dict[Heading | None, list[ListedTask]] = {}
        for task in tasks:
            phases.setdefault(task.under[depth], []).append(task)
        if len(phases) > 1:
            return phases
    return {}


def _families(tasks: list[ListedTask]) -> list[list[ListedTask]]:
    """Kiro often puts `2.1` beside `2.`, not under it."""
    families: list[list[ListedTask]] = []
    for task in tasks:
        if families and task.id.startswith(f"{families[-1][0].id}."):
            families[-1].append(task)
        else:
            families.append([task])
    return families


def _unit(document: Document, heading: Heading | None, tasks: list[ListedTask]) -> Unit:
    first = tasks[0]
    if heading:
        number = _PHASE_NUMBER.match(heading.text)
        name, title = f"phase-{number[1]}" if number else slug(heading.text), heading.text or first.text
        lines = heading.lines
    else:
        name, title = first.id or slug(first.text), first.text
        lines = range(first.lines.start, tasks[-1].lines.stop)
    order = Order(name, closed="" if _open_tasks(tasks) else "done")
    section = first.under[-1].lines.start if first.under and not heading else 0
    return Unit(order, title, _source(document, lines), tuple(task.id for task in _all(tasks) if task.id), section)


def _source(document: Document, lines: range) -> str:
    return textwrap.dedent("\n".join(document.lines[lines.start : lines.stop])).strip().removesuffix("---").strip()


def _all(tasks: list[ListedTask]) -> Iterator[ListedTask]:
    for task in tasks:
        yield task
        yield from _all(task.subtasks)


def _open_tasks(tasks: list[ListedTask]) -> list[ListedTask]:
    """Those that are left to do. An optional one counts only where nothing else is asked for."""
    every = list(_all(tasks))
    required = [task for task in every if not task.box.optional] or every
    return [task for task in required if not task.box.ticked]


def _criteria(document: Document, tasks: list[ListedTask]) -> list[Claim]:
    def body(task: ListedTask) -> str:
        end = task.subtasks[0].lines.start if task.subtasks else task.lines.stop
        return _source(document, range(task.lines.start + 1, end))

    pending = _open_tasks(tasks)
    return [Claim(task.text, body(task)) for task in [t for t in pending if not headings.is_commit(t.text)] or pending]
