"""From the places in a Markdown document that hold criteria to the criteria: their bodies and their ids."""

import re
import textwrap
from dataclasses import dataclass

from bridge.specs import markdown
from bridge.specs.model import TITLE_CHARACTERS, SpecError, free_ids
from protocol.events.tasks import Criterion


@dataclass
class OutlineEntry:
    """A criterion as found. It covers the lines from `start` to `end`, its body those from `body_start`."""

    id: str | None
    text: str
    start: int
    body_start: int
    end: int
    body: str = ""
    # The id stood alone, so the text is the start of what follows it.
    borrowed: bool = False
    # Its form also serves to cite a criterion, so another text for its id is no conflict.
    loose: bool = False
    is_scenario: bool = False


def fill_in(entries: list[OutlineEntry], lines: list[str]) -> None:
    """Give each entry the lines that are its own, and a text from them if it has only an id."""
    owners: dict[int, OutlineEntry] = {}
    for entry in entries:  # Outer entries come first, so inner ones take their lines from them.
        owners.update(dict.fromkeys(range(entry.start, entry.end), entry))
    for entry in entries:
        own = [lines[n] for n in range(entry.body_start, entry.end) if owners[n] is entry]
        entry.body = entry.body or excerpt(own)
        if not entry.text:
            first, _, rest = entry.body.partition("\n\n")
            entry.text, entry.body = " ".join(markdown.without_comments(first).split()), rest.strip("\n")
            entry.borrowed = True


def excerpt(lines: list[str]) -> str:
    """The lines without their shared indent, blank edges, or a rule that only ends the section."""
    text = textwrap.dedent("\n".join(lines)).strip("\n").rstrip()
    return re.sub(r"(?:^|\n\n)(?:-{3,}|\*{3,}|_{3,})\Z", "", text).rstrip()


def criteria_of(entries: list[OutlineEntry], taken: set[str]) -> tuple[Criterion, ...]:
    free = free_ids(taken)
    groups: dict[str, list[OutlineEntry]] = {}
    for entry in entries:
        groups.setdefault(entry.id or next(free), []).append(entry)
    return tuple(_merge(name, group) for name, group in groups.items())


def _merge(name: str, entries: list[OutlineEntry]) -> Criterion:
    """One id may be stated again, as in a summary and its details, but with no other text."""
    first, *others = sorted(entries, key=lambda entry: (entry.borrowed, entry.loose))
    for other in others:
        if not (other.borrowed or other.loose) and other.text.rstrip(".。").split() != first.text.rstrip(".。").split():
            raise SpecError(
                f'{name} has two texts: "{first.text[:TITLE_CHARACTERS]}" on line {first.start + 1}, and '
                f'"{other.text[:TITLE_CHARACTERS]}" on line {other.start + 1}. Give one of them another id.'
            )
    parts = []
    for entry in entries:
        parts += [entry.text if (entry.borrowed or entry.loose) and entry.text != first.text else "", entry.body]
    return Criterion(name, first.text, "\n\n".join(dict.fromkeys(filter(None, parts))))
