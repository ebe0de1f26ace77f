"""Markdown. The ways of marking criteria are tried from the surest to the loosest, until one gives some."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from bridge.specs import data, headings, issues, markdown, tables, task_list, words
from bridge.specs.entries import OutlineEntry, criteria_of, excerpt, fill_in
from bridge.specs.ids import mentioned_ids
from bridge.specs.markdown import Document
from bridge.specs.model import Format, PartList, Spec, SpecError, in_sequence
from bridge.specs.outline import Outline, Rules
from protocol.events.tasks import Criterion

_SPEC_KIT = re.compile(r"^# Feature Specification|^#+ User Scenarios|^[-* ]*+SC-\d", re.M)
_REQUIREMENT = re.compile(r"^(?:[-*+| ]|\[.\]|\d+\. )*+(?:FR|SC)-\d", re.M)
_OPENSPEC = re.compile(r"^#{2,4} *Requirement ?:", re.I | re.M)
_ISSUE = re.compile(rf"^[^\w\n]{{0,9}}(?:{'|'.join(words.ISSUE_LABELS)})[^\w\n]*(?:[:：]|$)", re.I | re.M)
# BMAD and Spec Kit keep a status in the first lines of the text itself.
_STATUS = re.compile(r"^(?:\**Status\**:\**|## Status\n)\s*(\w+)[ \t]*$", re.M)
_HEAD = 500


def read(text: str, title: str = "") -> Spec:
    document = markdown.parse(text, title)
    text = text.replace("\xa0", " ")
    format, outline = _find(document, text)
    if format == "plain text" and (table := task_table(document)):
        title = _title(document, []) or table.parts[0].spec.title
        return issues.as_one(table)._replace(title=title, format="task list")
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
    order = order._replace(closed=order.closed or _status(document, text))
    return Spec(title, criteria, tuple(warnings), format, order)


def _status(document: Document, text: str) -> str:
    """Why it is closed, if it is. The status of the first of several stories is not the file's."""
    status = _STATUS.search(text, document.front_matter.characters, document.front_matter.characters + _HEAD)
    if not status:
        return ""
    line = text.count("\n", 0, status.start())
    steps = [each.lines for each in document.sections() if each.level > 1 and headings.numbered(each.text)]
    is_a_steps = any(line in lines and lines.stop <= steps[-1].start for lines in steps)
    return "" if is_a_steps else data.order_of({"status": status[1]}).closed


def split(text: str) -> PartList | None:
    return task_list.split(markdown.parse(text))


def task_table(document: Document) -> PartList | None:
    """The tasks that its tables list, a row for each."""
    tasks = [each for block in document.blocks if block.type == "table" for each in tables.tasks(block)]
    by_id = {task["id"]: task for task in reversed(tasks)}  # A later table only says more of them.
    found = issues.split_records([task for task in tasks if by_id[task["id"]] is task]) if tasks else None
    return found and PartList(in_sequence(found.parts), warnings=found.warnings)


def _ways(text: str) -> Iterator[tuple[Format, Rules]]:
    if _SPEC_KIT.search(text) or (_REQUIREMENT.search(text) and "Acceptance Scenarios" in text):
        yield "Spec Kit", Rules(headings.names_acceptance, requirements=True, lines=2)
    yield "Backlog.md" if "<!-- AC:BEGIN -->" in text else "Markdown", Rules(headings.names_acceptance, lines=2)
    if _OPENSPEC.search(text):
        yield "OpenSpec", Rules(scenarios=True)
    if task_list.has_numbered_boxes(text):  # Its last phase is often called "Verification".
        yield "task list", Rules(boxes="numbered")
    if _REQUIREMENT.search(text):
        yield "Spec Kit", Rules(headings.names_verification, requirements=True)
    yield "plan", Rules(headings.names_verification, scenarios=True)
    yield "plan", Rules(headings.names_verification, paragraphs=True)
    labels = [data.plain(label) for label in _ISSUE.findall(text)]
    if labels and len(set(labels)) == len(labels):  # A document of many examples repeats them.
        yield "issue", Rules(headings.names_expectation, paragraphs=True, lines=1, boxes="open")
    else:
        yield "check boxes", Rules(boxes="open")
        yield "check boxes", Rules(boxes="all")
    yield "Markdown", Rules(headings.names_acceptance, lines=1)
    if (title := re.match(r"\s*# (.*)", text)) and headings.names_todo(title[1]):
        yield "task list", Rules(headings.names_todo)


def _find(document: Document, text: str) -> tuple[Format, Outline]:
    """What an earlier way had to say is kept, so that an acceptance section that gave nothing is never passed over."""
    warnings: list[str] = []
    for format, rules in _ways(text):
        outline = Outline(document, rules)
        fill_in(outline.entries, document.lines)
        found = any(entry.text for entry in outline.entries)
        if found and rules.boxes == "none" and (wider := _with_steps(rules, document, outline.entries)):
            outline = Outline(document, wider)
            fill_in(outline.entries, document.lines)
        elif found and rules.lines == 1 and format == "Markdown":
            warnings = []  # They said that the heading has no list.
        elif found and rules.accepts is headings.names_todo:
            outline.warnings = ["It has no check boxes, so each list item is read as work to do. Check the result."]
        warnings += outline.warnings if found or rules.accepts is headings.names_acceptance else outline.faults
        outline.warnings = list(dict.fromkeys(warnings))
        if found:
            only_scenarios = format == "plan" and all(entry.is_scenario for entry in outline.entries)
            return "scenarios" if only_scenarios else format, outline
    return "plain text", outline


def _with_steps(rules: Rules, document: Document, entries: list[OutlineEntry]) -> Rules | None:
    """The rules that take a plan's boxes too, if a step such as "Task 3: Verify it" would stand for all the others."""
    sections, starts = document.sections(), {entry.start for entry in entries}
    steps = [each for each in sections if headings.numbered(each.text)]
    steps = [each for each, later in zip_longest(steps, steps[1:]) if not later or later.lines.start not in each.lines]
    general = {line for each in sections if headings.says(each.text, words.HOUSE_RULES) for line in each.lines}
    if starts.isdisjoint(general) and not starts <= {line for each in steps for line in each.lines}:
        return None
    boxed = {each.text: each.lines for each in steps if document.boxes(each.lines)}
    if not any(map(starts.isdisjoint, boxed.values())):
        return None
    return rules._replace(accepts=lambda heading: heading not in boxed and rules.accepts(heading), boxes="all")


def _doubts(entries: list[OutlineEntry], criteria: tuple[Criterion, ...], mentions: dict[str, int]) -> Iterator[str]:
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


def _whole(document: Document) -> OutlineEntry:
    """The one criterion of a spec that lists none: its opening, with the rest as the body."""
    blocks = [
        block
        for block in document.blocks
        if re.search(r"[^\s#>*+_=\u200b\ufeff-]", markdown.without_comments(document.source(block)))
    ]
    if not blocks and not document.front_matter.title:
        raise SpecError("The spec is empty. Say what is to be done, and list its acceptance criteria.")
    text = document.front_matter.title
    body_start = markdown.span(blocks[0]).start if blocks else len(document.lines)
    if not text:
        lead = next((node for node in blocks[0].walk() if node.type in ("paragraph", "heading")), None)
        text = (lead and markdown.text_of(lead)) or document.lines[body_start].strip()
        if lead is blocks[0]:
            body_start = markdown.span(lead).stop
    return OutlineEntry(None, text, 0, body_start, len(document.lines), excerpt(document.lines[body_start:]))


def _title(document: Document, entries: list[OutlineEntry]) -> str:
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
