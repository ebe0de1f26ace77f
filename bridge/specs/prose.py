"""Markdown. The ways of marking criteria are tried from the surest to the loosest, until one gives some."""

import re
from collections.abc import Iterator

from bridge.specs import data, headings, markdown, task_list
from bridge.specs.entries import Entry, criteria_of, excerpt, fill_in
from bridge.specs.ids import mentioned_ids
from bridge.specs.markdown import Document
from bridge.specs.model import Format, Parts, Spec, SpecError
from bridge.specs.outline import Outline, Rules
from protocol.events.tasks import Criterion

_SPEC_KIT = re.compile(r"^# Feature Specification|^#+ User Scenarios|^[-* ]*+SC-\d", re.M)
_REQUIREMENT = re.compile(r"^(?:[-*+| ]|\[.\]|\d+\. )*+(?:FR|SC)-\d", re.M)
_OPENSPEC = re.compile(r"^#{2,4} *Requirement ?:", re.I | re.M)
# BMAD and Spec Kit keep a status in the first lines of the text itself.
_STATUS = re.compile(r"^(?:\**Status\**:\**|## Status\n)\s*(\w+)[ \t]*$", re.M)
_HEAD = 500


def read(text: str) -> Spec:
    document = markdown.parse(text)
    text = text.replace("\xa0", " ")
    format, outline = _find(document, text)
    entries = [entry for entry in outline.entries if entry.text] or [_whole(document)]

    mentions: dict[str, int] = {}
    for number, line in enumerate(document.lines, 1):
        for mentioned in mentioned_ids(line):
            mentions.setdefault(mentioned, number)
    stated = {entry.id for entry in outline.entries if entry.id}
    criteria = criteria_of(entries, taken=stated | set(mentions))

    warnings = [*document.front_matter.warnings, *outline.warnings, *_doubts(entries, criteria, mentions)]
    if format == "Markdown" and (left_out := _REQUIREMENT.search(text)):
        line_number = text.count("\n", 0, left_out.start()) + 1
        warnings.append(f"Line {line_number}: the FR- items are no criteria, since the spec marks others as such.")
    title = _title(document, outline.entries) or criteria[0].text
    order = document.front_matter.order
    if status := _STATUS.search(text, document.front_matter.characters, document.front_matter.characters + _HEAD):
        order = order._replace(closed=order.closed or data.order_of({"status": status[1]}).closed)
    return Spec(title, criteria, tuple(warnings), format, order)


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
        fill_in(outline.entries, document.lines)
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
    return Entry(None, text, 0, body_start, len(document.lines), excerpt(document.lines[body_start:]))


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
