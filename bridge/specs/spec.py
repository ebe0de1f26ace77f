"""A task's title and criteria, from its Markdown."""

import itertools
import re
import textwrap
from typing import NamedTuple

from bridge.specs import markdown
from bridge.specs.ids import format_id, mentioned_ids, normal_id
from bridge.specs.outline import Entry, Outline
from protocol.errors import Refused
from protocol.events.tasks import Criterion
from protocol.text_files import decode_text

__all__ = ["SPEC_BYTES", "Spec", "SpecError", "normal_id", "parse_spec", "read_spec"]

# Far more than anyone writes by hand, and about what one message to an agent can hold.
SPEC_BYTES = 1024 * 1024
# A title fits one line of a listing.
TITLE_CHARACTERS = 100
# More than a screenful would not be read.
WARNINGS = 50


class SpecError(Refused):
    def __init__(self, message: str) -> None:
        super().__init__("bad_spec", message)


class Spec(NamedTuple):
    title: str
    criteria: tuple[Criterion, ...]
    warnings: tuple[str, ...]


def read_spec(data: bytes) -> str:
    _check_size(data)
    if data.startswith(b"%PDF-"):  # The one common binary format that can pass for text.
        raise SpecError("The spec is a PDF, which is binary. Save it as Markdown or plain text.")
    try:
        return decode_text(data)
    except ValueError as error:
        raise SpecError(f"The spec cannot be read: {error}.") from None


def parse_spec(text: str) -> Spec:
    _check_size(text.encode(errors="replace"))
    document = markdown.parse(text)
    outline = Outline(document)
    _fill_in(outline.entries, document.lines)
    entries = [entry for entry in outline.entries if entry.text] or [_whole(document)]

    mentions: dict[str, int] = {}
    for number, line in enumerate(document.lines, 1):
        for mentioned in mentioned_ids(line):
            mentions.setdefault(mentioned, number)
    stated = {entry.id for entry in outline.entries if entry.id}
    criteria = _criteria(entries, taken=stated | set(mentions))

    claimed = {criterion.id for criterion in criteria}
    warnings = outline.warnings + [
        f"Line {number}: {mentioned} is not a criterion. "
        "To make it one, start a list item or a heading with an id such as AC-1, followed by its text."
        for mentioned, number in mentions.items()
        if mentioned not in claimed
    ]
    if len(warnings) > WARNINGS:
        warnings[WARNINGS:] = [f"There are {len(warnings) - WARNINGS} more warnings."]
    title = _title(document, outline.entries) or criteria[0].text
    if len(title) > TITLE_CHARACTERS:
        title = title[: TITLE_CHARACTERS - 1].rstrip() + "…"
    return Spec(title, criteria, tuple(warnings))


def _check_size(data: bytes) -> None:
    if len(data) > SPEC_BYTES:
        raise SpecError("The spec is over 1 MB. Split it into tasks, or move details to files that it names.")


def _fill_in(entries: list[Entry], lines: list[str]) -> None:
    """Give each entry the lines that are its own, and a text from them if it has only an id."""
    owners: dict[int, Entry] = {}
    for entry in entries:  # Outer entries come first, so inner ones take their lines from them.
        owners.update(dict.fromkeys(range(entry.start, entry.end), entry))
    for entry in entries:
        entry.body = _excerpt([lines[n] for n in range(entry.body_start, entry.end) if owners[n] is entry])
        if not entry.text:
            first, _, rest = entry.body.partition("\n\n")
            entry.text, entry.body = " ".join(markdown.without_comments(first).split()), rest.strip("\n")
            entry.borrowed = True


def _excerpt(lines: list[str]) -> str:
    """The lines without their shared indent, blank edges, or a rule that only ends the section."""
    text = textwrap.dedent("\n".join(lines)).strip("\n").rstrip()
    return re.sub(r"(?:^|\n\n)(?:-{3,}|\*{3,}|_{3,})\Z", "", text).rstrip()


def _whole(document: markdown.Document) -> Entry:
    """The one criterion of a spec that lists none: its opening, with the rest as the body."""
    blocks = [
        block
        for block in document.blocks
        if re.search(r"[^\s#>*+_=\u200b\ufeff-]", markdown.without_comments(document.source(block)))
    ]
    if not blocks and not document.stated_title:
        raise SpecError("The spec is empty. Say what is to be done, and list its acceptance criteria.")
    text, body_start = (
        document.stated_title,
        markdown.span(blocks[0]).start if blocks else len(document.lines),
    )
    if not text:
        lead = next((node for node in blocks[0].walk() if node.type in ("paragraph", "heading")), None)
        text = (lead and markdown.text_of(lead)) or document.lines[body_start].strip()
        if lead is blocks[0]:
            body_start = markdown.span(lead).stop
    return Entry(None, text, 0, body_start, len(document.lines), _excerpt(document.lines[body_start:]))


def _criteria(entries: list[Entry], taken: set[str]) -> tuple[Criterion, ...]:
    free_ids = (name for name in map(format_id, itertools.count(1)) if name not in taken)
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.id or next(free_ids), []).append(entry)
    return tuple(_merge(name, group) for name, group in groups.items())


def _merge(name: str, entries: list[Entry]) -> Criterion:
    """One id may be stated again, as in a summary and its details, but with no other text."""
    first, *others = [entry for entry in entries if not entry.borrowed] or entries
    for other in others:
        if other.text.rstrip(".。").split() != first.text.rstrip(".。").split():
            raise SpecError(
                f'{name} has two texts: "{first.text[:TITLE_CHARACTERS]}" on line {first.start + 1}, and '
                f'"{other.text[:TITLE_CHARACTERS]}" on line {other.start + 1}. Give one of them another id.'
            )
    parts = []
    for entry in entries:
        parts += [entry.text if entry.borrowed and entry.text != first.text else "", entry.body]
    return Criterion(name, first.text, "\n\n".join(dict.fromkeys(filter(None, parts))))


def _title(document: markdown.Document, entries: list[Entry]) -> str:
    """The front matter's title, else the first top heading, else what the spec opens with."""
    if document.stated_title:
        return document.stated_title
    starts = {entry.start for entry in entries}
    blocks = [block for block in document.blocks if block.type in ("heading", "paragraph")]
    top_headings = [block for block in blocks if document.heading_level(block) == 1]
    for block in top_headings[:1] + blocks[:1]:
        text, line = markdown.text_of(block), markdown.span(block).start
        if text and line < min(starts, default=line + 1) and not markdown.only_names_acceptance(text):
            return text
    return ""
