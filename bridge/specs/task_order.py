"""What each task of a `tasks.md` waits for.

Tasks run in the order of the file, but for those that it marks as parallel. A line of prose about dependencies can only
be read roughly, so a task waits for every earlier one that its line names, whatever the line says of it: to wait
needlessly costs time, and to start too early costs the work.
"""

import re
from typing import NamedTuple

from bridge.specs import data
from bridge.specs.markdown import Document, lead_of, span, text_of
from bridge.specs.model import Order

_NAME = re.compile(r"(?<![A-Za-z\d])(?:(?:User Story|US) ?(?P<story>\d+)|Phase (?P<phase>\d+(?:\.\d+)?)|T\d+[a-z]?)")
_STANDS_ALONE = re.compile(r"foundation|phase \d|no dependenc|independent|in parallel", re.I)
_WAITS_FOR_MANY = re.compile(r"\b(?:all|previous|preceding|earlier|prior)\b|\d ?[-–] ?(?:US|T)?\d", re.I)
_BLOCKS = re.compile(r"\b(?:blocks?|before)\b|→|->")
_ASIDE = re.compile(r"(?:depends on|after|needs|requires|blocked by)[^()\n]*", re.I)


class Unit(NamedTuple):
    """A phase or a top-level item."""

    order: Order
    title: str
    text: str
    task_ids: tuple[str, ...]
    # Where its heading is: `[P]` reaches no further.
    section: int


def arrange(units: list[Unit], document: Document) -> list[Order]:
    places = _places(units)
    needs, alone = _stated(units, places, document)
    waves = _waves(document)
    orders: list[Order] = []
    # Open tasks that run side by side are a stage, and each stage waits for the one before it.
    previous: list[int] = []
    stage: list[int] = []
    current = None
    for index, unit in enumerate(units):
        if unit.order.closed:
            orders.append(unit.order)
            continue
        mark = "story" if index in alone else _parallel_mark(unit, waves)
        if mark is None or mark != current:
            previous, stage, current = stage, [], mark
        after = sorted({*previous, *(needs[index] & set(stage))})
        orders.append(unit.order._replace(after=tuple(units[each].order.id for each in after)))
        stage.append(index)
    return orders


def _parallel_mark(unit: Unit, waves: dict[str, int]) -> str | None:
    if "[P]" in unit.title:
        return f"[P] {unit.section}"
    own = {waves[name] for name in unit.task_ids if name in waves}
    return f"wave {own.pop()}" if len(own) == 1 else None


def _names(text: str) -> list[str]:
    """The stories, phases and tasks that the text names, each in one spelling."""
    return [
        f"US{found['story']}" if found["story"] else f"phase-{found['phase']}" if found["phase"] else found[0]
        for found in _NAME.finditer(text)
    ]


def _story(unit: Unit) -> str | None:
    is_phase = unit.order.id.startswith("phase-")
    return next((name for name in _names(unit.title) if name.startswith("US") and is_phase), None)


def _places(units: list[Unit]) -> dict[str, int]:
    return {
        name: index
        for index, unit in enumerate(units)
        for name in (unit.order.id, _story(unit), *unit.task_ids)
        if name
    }


def _stated(units: list[Unit], places: dict[str, int], document: Document) -> tuple[list[set[int]], set[int]]:
    """What the file names for each unit, and the user stories that it says need only the foundation and those."""

    def named(text: str) -> list[int]:
        return [places[name] for name in _names(text) if name in places]

    needs = [set(named(" ".join(_ASIDE.findall(unit.text)))) for unit in units]
    alone, bound = set[int](), set[int]()
    for line in _dependency_lines(document):
        subjects = named(line)
        if not subjects:
            continue
        needs[subjects[0]].update(subjects)
        if _BLOCKS.search(line):  # As in "T008 blocks T009", where it is the later ones that wait.
            for later in set(subjects):
                needs[later].update(subjects)
        if _WAITS_FOR_MANY.search(line):
            bound.add(subjects[0])
        elif _STANDS_ALONE.search(line) and _story(units[subjects[0]]):
            alone.add(subjects[0])
    return needs, alone - bound


def _dependency_lines(document: Document) -> list[str]:
    """The list items under a heading about dependencies."""
    lines, within = [], None
    for block in document.blocks:
        if level := document.heading_level(block):
            if within is None or level <= within:
                within = level if "dependenc" in text_of(block).lower() else None
        elif within is not None:
            leads = (lead_of(node) for node in block.walk() if node.type == "list_item")
            lines += [text_of(lead) for lead in leads if lead]
    return lines


def _waves(document: Document) -> dict[str, int]:
    """Kiro's graph, a block of JSON: by task, the wave of tasks that may run beside it."""
    block = next((each for each in document.blocks if each.type == "fence" and '"waves"' in each.content), None)
    if not block:
        return {}
    waves = data.fields(data.load_json("\n" * (span(block).start + 1) + block.content)).get("waves")
    listed = [data.fields(wave).get("tasks", wave) for wave in waves] if isinstance(waves, list) else []
    return {
        data.scalar(name): number for number, names in enumerate(listed) if isinstance(names, list) for name in names
    }
