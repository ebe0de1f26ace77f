"""Markdown. The ways of marking criteria are tried from the surest to the loosest, until one gives some."""

import re
import textwrap
from collections.abc import Iterator

from bridge.specs import headings, markdown, task_list
from bridge.specs.ids import mentioned_ids
from bridge.specs.markdown import Document
from bridge.specs.model import TITLE_CHARACTERS, Format, Parts, Spec, SpecError, free_ids
from bridge.specs.outline import Entry, Outline, Rules
from protocol.events.tasks import Criterion

_SPEC_KIT = re.compile(r"^# Feature Specification|^#+ User Scenarios|^[-* ]*+SC-\d", re.M)
_REQUIREMENT = re.compile(r"^(?:[-*+| ]|\[.\]|\d+\. )*+(?:FR|SC)-\d", re.M)
_OPENSPEC = re.compile(r"^#{2,4} *Requirement ?:", re.I | re.M)


def read(text: str) -> Spec:
    document = markdown.parse(text)
    format, outline = _find(document, text)
    entries = [entry for entry in outline.entries if entry.text] or [_whole(document)]

    mentions: dict[str, int] = {}
    for number, line in enumerate(document.lines, 1):
        for mentioned in mentioned_ids(line):
            mentions.setdefault(mentioned, number)
    stated = {entry.id for entry in outline.entries if entry.id}
    criteria = _criteria(entries, taken=stated | set(mentions))

    warnings = [*document.front_matter.warnings, *outline.warnings, *_doubts(entries, criteria, mentions)]
    if format == "Markdown" and (left_out := _REQUIREMENT.search(text)):
        line_number = text.count("\n", 0, left_out.start()) + 1
        warnings.append(f"Line {line_number}: the FR- items are no criteria, since the spec marks others as such.")
    title = _title(document, outline.entries) or criteria[0].text
    return Spec(title, criteria, tuple(warnings), format, document.front_matter.order)


def split(text: str) -> Parts | None:
    return task_list.split(markdown.parse(text))


def _ways(text: str) -> Iterator[tuple[Format, Rules]]:
    if _SPEC_KIT.search(text) or (_REQUIREMENT.search(text) and "Acceptance Scenarios" in text):
        yield "Spec Kit", Rules(headings.names_acceptance, requirements=True)
    yield "Backlog.md" if "<!-- AC:BEGIN -->" in text else "Markdown", Rules(headings.names_acceptance)
    if _OPENSPEC.search(text):
        yield "OpenSpec", Rules(scenarios=True)
    if task_list.has_numbered_boxes(text):  # Its last phase is often called "Verification".
        yield "task list", Rules(boxes="numbered")
    if _REQUIREMENT.search(text):
        yield "Spec Kit", Rules(headings.names_verification, requirements=True)
    yield "plan", Rules(headings.names_verification, scenarios=True)
    yield "plan", Rules(headings.names_verification, paragraphs=True)
    yield "check boxes", Rules(boxes="all")


def _find(document: Document, text: str) -> tuple[Format, Outline]:
    """What an earlier way had to say is kept, so that an acceptance section that gave nothing is never passed over."""
    warnings: list[str] = []
    for format, rules in _ways(text):
        outline = Outline(document, rules)
        _fill_in(outline.entries, document.lines)
        found = any(entry.text for entry in outline.entries)
        warnings += outline.warnings if found or rules.accepts is headings.names_acceptance else outline.faults
        outline.warnings = list(dict.fromkeys(warnings))
        if found:
            only_scenarios = format == "plan" and all(entry.is_scenario for entry in outline.entries)
            return "scenarios" if only_scenarios else format, outline
    return "plain text", outline


def _doubts(entries: list[Entry], criteria: tuple[Criterion, ...], mentions: dict[str, int]) -> Iterator[str]:
    texts = {criterion.id: criterion.text for criterion in criteria}
    for entry in entries:
        if entry.id and entry.loose and not entry.borrowed and entry.text != texts[entry.id]:
            yield f"Line {entry.start + 1}: {entry.id} has another text already, so this one is part of its body."
    for mentioned, number in mentions.items():
        if mentioned not in texts:
            yield (
                f"Line {number}: {mentioned} is not a criterion. "
                "To make it one, start a list item or a heading with an id such as AC-1, followed by its text."
            )


def _fill_in(entries: list[Entry], lines: list[str]) -> None:
    """Give each entry the lines that are its own, and a text from them if it has only an id."""
    owners: dict[int, Entry] = {}
    for entry in entries:  # Outer entries come first, so inner ones take their lines from them.
        owners.update(dict.fromkeys(range(entry.start, entry.end), entry))
    for entry in entries:
        own = [lines[n] for n in range(entry.body_start, entry.end) if owners[n] is entry]
        entry.body = entry.body or _excerpt(own)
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
    if not blocks and not document.front_matter.title:
        raise SpecError("The spec is empty. Say what is to be done, and list its acceptance criteria.")
    text, body_start = (
        document.front_matter.title,
        markdown.span(blocks[0]).start if blocks else len(document.lines),
    )
    if not text:
        lead = next((node for node in blocks[0].walk() if node.type in ("paragraph", "heading")), None)
        text = (lead and markdown.text_of(lead)) or document.lines[body_start].strip()
        if lead is blocks[0]:
            body_start = markdown.span(lead).stop
    return Entry(None, text, 0, body_start, len(document.lines), _excerpt(document.lines[body_start:]))


def _criteria(entries: list[Entry], taken: set[str]) -> tuple[Criterion, ...]:
    free = free_ids(taken)
    groups: dict[str, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.id or next(free), []).append(entry)
    return tuple(_merge(name, group) for name, group in groups.items())


def _merge(name: str, entries: list[Entry]) -> Criterion:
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


def _title(document: markdown.Document, entries: list[Entry]) -> str:
    """The front matter's title, else the first top heading, else what the spec opens with."""
    if document.front_matter.title:
        return document.front_matter.title
    starts = {entry.start for entry in entries}
    blocks = [block for block in document.blocks if block.type in ("heading", "paragraph")]
    top_headings = [block for block in blocks if document.heading_level(block) == 1]
    for block in top_headings[:1] + blocks[:1]:
        text, line = markdown.text_of(block), markdown.span(block).start
        if text and line < min(starts, default=line + 1) and not headings.only_names_acceptance(text):
            return text
    return ""
