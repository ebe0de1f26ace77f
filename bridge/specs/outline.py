"""Which parts of a Markdown document are criteria.

A list item or a heading is one if it starts with an id. Under an acceptance heading, so is every list item, table row
and scenario, and a line that starts with an id. What lies under a criterion is its body, except for what has an id of
its own, and for check boxes under an item with no id: each box is a thing to tick. `Rules` widens this.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from markdown_it.tree import SyntaxTreeNode

from bridge.specs import fences, headings, tables, task_list
from bridge.specs.entries import Entry
from bridge.specs.ids import split_id
from bridge.specs.markdown import (
    BOLD_LEVEL,
    Box,
    Document,
    lead_of,
    nested_items,
    span,
    split_box,
    text_of,
)

_NUMBERING = re.compile(r"\d+(?:\.\d+)*[.)、]?\s*")
_STRUCK_OUT = re.compile(r"~~[^~]+~~")
_REQUIREMENT_ID = re.compile(r"[*_`\[]{0,3}((?:N?FR|SC)-(?:[A-Z]{1,8}-?)?\d[\w.-]{0,12})")
_INLINE_LABEL = re.compile(r"\*\*([^*]{1,60})(?::\*\*|\*\*:)")
# "AC-1 covers this" speaks of a criterion, where "AC-1: …" states one.
_CITES = re.compile(r"AC-?[\d.]+ [a-z]")
_LISTS = ("bullet_list", "ordered_list")


class Rules(NamedTuple):
    """What counts, beside ids."""

    # Whether a heading has criteria under it.
    accepts: Callable[[str], bool] = lambda heading: False
    # Spec Kit's FR- and SC- items.
    requirements: bool = False
    # Scenarios, under any heading.
    scenarios: bool = False
    # Plain paragraphs, under an accepted heading.
    paragraphs: bool = False
    # Check boxes, under any heading.
    boxes: Literal["none", "numbered", "all"] = "none"


@dataclass
class _Section:
    level: float
    heading: str
    line: int
    entries_before: int
    accepts: bool = False
    ignored: bool = False
    entry: Entry | None = None
    last_list: SyntaxTreeNode | None = None
    # The first label that it heads, and whether that one's list has check boxes.
    first_group: tuple[str, bool] | None = None


class Outline:
    def __init__(self, document: Document, rules: Rules) -> None:
        self.entries: list[Entry] = []
        self.warnings: list[str] = []
        # The warnings that stand even if these rules are not the ones to read the document by.
        self.faults: list[str] = []
        self._document, self._rules = document, rules
        self._sections = [_Section(0, "", 0, 0)]
        self._requirements: set[str] = set()
        self._indexed = "<!-- AC:BEGIN -->" in document.lines
        self._read_blocks(document.blocks)
        self._close_sections(1, len(document.lines))

    def _read_blocks(self, blocks: list[SyntaxTreeNode]) -> None:
        for block, following in zip(blocks, [*blocks[1:], None], strict=False):
            if level := self._document.heading_level(block):
                self._open_section(block, level, following)
            elif self._sections[-1].ignored:
                continue
            elif block.type == "blockquote":
                self._read_blocks(block.children)
            elif block.type in _LISTS:
                self._sections[-1].last_list = block
                for position, item in enumerate(block.children, 1):
                    self._read_item(item, position, accepts=self._sections[-1].accepts)
            elif block.type == "paragraph":
                self._read_paragraph(block, following)
            elif block.type == "table":
                self._read_table(block, following)
            elif block.type == "fence" and not self._in_entry():
                self._read_fence(block)

    def _in_entry(self) -> bool:
        return any(section.entry for section in self._sections)

    # Sections

    def _open_section(self, node: SyntaxTreeNode, level: float, following: SyntaxTreeNode | None) -> None:
        heading, lines = text_of(node), span(node)
        self._nest_labels(level)
        self._close_sections(level, lines.start)
        if not (split_id(heading)[0] or headings.scenario_name(heading)) and self._ends_labels(heading, following):
            self._end_section(heading, lines.start)
        parent = self._sections[-1]
        section = _Section(level, heading, lines.start, len(self.entries))
        if parent.ignored or headings.is_ignored(heading):
            section.ignored = True
        elif entry := self._heading_entry(node, level, following):
            section.entry = entry
            self.entries.append(entry)
        elif parent.accepts and headings.names_aside(heading):
            self._warn(lines.start, f'"{heading}" is read as remarks, not as criteria.')
        elif not self._in_entry():
            section.accepts = parent.accepts or self._rules.accepts(heading)
        self._sections.append(section)

    def _nest_labels(self, level: float) -> None:
        """Two labels in a row look alike, but the first one heads the second and its like."""
        previous = self._sections[-1]
        just_opened = previous.accepts and not previous.last_list and not self._sections[-2].accepts
        if just_opened and BOLD_LEVEL <= level <= previous.level and len(self.entries) == previous.entries_before:
            previous.level = max(level - 0.5, self._sections[-2].level + 0.25)

    def _ends_labels(self, heading: str, following: SyntaxTreeNode | None) -> bool:
        """Whether a label is unlike the first of its kind: "Benefits" after "Step 1", or bullets after boxes."""
        parent = self._sections[-1]
        if not parent.accepts or parent.level % 1 == 0 or not _is_list(following):
            return False
        boxed = _has_boxes(following)
        first, first_boxed = parent.first_group = parent.first_group or (heading, boxed)
        leaves_series = bool(re.match(r"\w+ 1\b", first)) and not re.search(r"\d", heading)
        return headings.names_aside(heading) or (not boxed and (first_boxed or leaves_series))

    def _end_section(self, label: str, line: int) -> None:
        if not headings.names_aside(label):
            self._warn(line, f'"{label}" is read as the end of the criteria.')
        self._close_sections(self._sections[-1].level, line)

    def _heading_entry(self, node: SyntaxTreeNode, level: float, following: SyntaxTreeNode | None) -> Entry | None:
        heading, lines = text_of(node), span(node)
        stated, text, _ = _split(heading)
        entry = Entry(stated, text, lines.start, lines.stop, lines.stop, loose="." in (stated or ""))
        parent = self._sections[-1]
        if stated:
            entry.loose |= node.type != "heading"
            return entry if node.type == "heading" or parent.accepts else None
        if self._in_entry():
            return None
        if level >= BOLD_LEVEL and self._is_new_requirement(heading):
            return entry
        name, has_steps = headings.scenario_name(heading), self._are_steps(following)
        # Under an acceptance heading, a scenario with a list of claims in place of steps only groups them.
        has_claims = _is_list(following) and not has_steps
        is_scenario = (name and not has_claims) or (has_steps and not self._rules.accepts(heading))
        if (parent.accepts and is_scenario and not headings.names_aside(heading)) or (self._rules.scenarios and name):
            entry.text, entry.is_scenario = name or heading.rstrip(":："), True
            return entry
        return None

    def _are_steps(self, block: SyntaxTreeNode | None) -> bool:
        if not block:
            return False
        if block.type in _LISTS:
            items = [self._document.lines[span(item).start] for item in block.children]
            return headings.are_steps(items) and all(map(headings.is_step, items))
        return headings.are_steps([line for line in self._document.source(block).split("\n") if "```" not in line])

    def _close_sections(self, level: float, line: int) -> None:
        while self._sections[-1].level >= level:
            section = self._sections.pop()
            is_empty = len(self.entries) == section.entries_before
            if section.entry:
                section.entry.end = line
            elif section.accepts and is_empty:
                self._warn(section.line, f'no criteria under "{section.heading}". Write them as a list.')
            elif self._rules.scenarios and is_empty and headings.names_requirement(section.heading):
                cause = "is removed" if section.ignored else "has no scenario"
                self._fault(f'Line {section.line + 1}: "{section.heading}" {cause}, so it gives no criterion.')

    # Blocks

    def _read_item(self, item: SyntaxTreeNode, position: int, *, accepts: bool, boxes_count: bool = False) -> None:
        lines, lead = span(item), lead_of(item)
        stated, text, box = _split(text_of(lead) if lead else "")
        if box and (index := re.match(r"#(\d{1,4}) ", text)) and (self._indexed or int(index[1]) == position):
            text = text[index.end() :].strip()  # Backlog.md numbers its boxes.
        counts = self._is_new_requirement(text) or bool(stated) or accepts or self._box_counts(box, text, boxes_count)
        if counts and _STRUCK_OUT.fullmatch(text):
            self._warn(lines.start, "this item is struck out, so it is no criterion.")
            return
        children = nested_items(item)
        opens = bool(children) and not counts and self._item_opens(text, box)
        before = len(self.entries)
        for number, child in enumerate(children, 1):
            self._read_item(child, number, accepts=opens, boxes_count=not stated and (counts or boxes_count))
        only_groups = headings.is_label(text) and 0 < len(children) <= len(self.entries) - before
        if stated or (counts and item.children and not only_groups):
            body_start = span(lead).stop if lead else lines.start
            entry = Entry(stated, text, lines.start, body_start, lines.stop, loose="." in (stated or ""))
            self.entries.insert(before, entry)

    def _box_counts(self, box: Box | None, text: str, under_criterion: bool) -> bool:
        if not box or under_criterion:
            return bool(box)
        if self._rules.boxes == "numbered":
            return bool(task_list.task_id(text))
        return self._rules.boxes == "all" and box.typed

    def _item_opens(self, text: str, box: Box | None) -> bool:
        """Whether the item heads criteria. One with a box, as "Check the acceptance criteria", is mostly a step."""
        is_step = box and not headings.is_label(text) and not headings.only_names_acceptance(text)
        return not is_step and not self._sections[-1].entry and self._rules.accepts(text)

    def _is_new_requirement(self, text: str) -> bool:
        """An id that comes again is only cited, as in a list of which story covers what."""
        match = _REQUIREMENT_ID.match(text) if self._rules.requirements else None
        if not match or (name := match[1].rstrip("._-")) in self._requirements:
            return False
        self._requirements.add(name)
        return True

    def _read_paragraph(self, node: SyntaxTreeNode, following: SyntaxTreeNode | None) -> None:
        section, lines, text = self._sections[-1], span(node), text_of(node)
        leads = [self._read_lead(number, line.strip()) for number, line in _numbered_lines(node)]
        if any(leads) or not section.accepts:
            return
        if not _is_list(following):
            is_criterion = self._rules.paragraphs or headings.tells_story(node.children[0].content)
        elif (label := _INLINE_LABEL.match(text)) and section.last_list and section.level >= BOLD_LEVEL:
            # As "**Files:** these" before bullets, where the criteria had boxes. A single "Note" only interrupts.
            is_aside = headings.names_aside(label[1]) and label[1].lower() != "note"
            if is_aside or (_has_boxes(section.last_list) and not _has_boxes(following)):
                self._end_section(label[1], lines.start)
            return
        else:
            is_criterion = self._are_steps(node) and not text.rstrip("*").endswith(":")
        if is_criterion:
            self.entries.append(Entry(None, text, lines.start, lines.stop, lines.stop))

    def _read_lead(self, number: int, line: str) -> bool:
        """A line of a paragraph that starts with an id or "Scenario:" acts as a bold heading would."""
        current = self._sections[-1].entry
        outer = next(each for each in reversed(self._sections) if not each.entry or each.level < BOLD_LEVEL)
        stated, text = (None, line) if _CITES.match(line) else split_id(line)
        name = "" if current and current.id else headings.scenario_name(line)
        is_scenario = bool(name) and (outer.accepts or (self._rules.scenarios and not outer.entry))
        if not (self._is_new_requirement(line) or is_scenario or (stated and outer.accepts)):
            return False
        level = max(outer.level + 0.25, BOLD_LEVEL)
        self._close_sections(level, number)
        entry = Entry(stated, name or text, number, number + 1, number + 1, loose=True, is_scenario=is_scenario)
        self._sections.append(_Section(level, line, number, len(self.entries), entry=entry))
        self.entries.append(entry)
        return True

    def _read_table(self, node: SyntaxTreeNode, following: SyntaxTreeNode | None) -> None:
        section, rows = self._sections[-1], tables.rows(node)
        beside_list = section.last_list or _is_list(following)
        if section.accepts and beside_list and not any(row.id for row in rows):
            self._warn(span(node).start, "a table beside a list gives no criteria. Write its rows as list items.")
            return
        for row in rows:
            if self._is_new_requirement(row.label) or section.accepts:
                text = f"{row.label}: {row.text}" if _REQUIREMENT_ID.match(row.label) else row.text
                self.entries.append(Entry(row.id, text, row.line, row.line + 1, row.line + 1, row.body, loose=True))

    def _read_fence(self, node: SyntaxTreeNode) -> None:
        section, line, language = self._sections[-1], span(node).start, node.info.strip().lower()
        is_wanted = self._rules.scenarios and language in fences.GHERKIN
        if not is_wanted and not (section.accepts and language in (*fences.GHERKIN, *fences.UNMARKED)):
            return
        claims, fault = fences.scenarios(node.content, first_line=line + 2)
        if fault:
            self._fault(fault)
        if not claims and not section.last_list:  # After a list, bare steps are an example of it.
            claims = fences.stories(node.content)
        for claim in claims:
            stated, text = split_id(claim.text)
            entry = Entry(stated, text or claim.text, line, line, line, claim.body, loose=True, is_scenario=True)
            self.entries.append(entry)

    def _warn(self, line: int, text: str) -> None:
        self.warnings.append(f"Line {line + 1}: {text}")

    def _fault(self, text: str) -> None:
        self.warnings.append(text)
        self.faults.append(text)


def _is_list(block: SyntaxTreeNode | None) -> bool:
    return block is not None and block.type in _LISTS


def _has_boxes(block: SyntaxTreeNode | None) -> bool:
    lead = lead_of(block.children[0]) if block else None
    return bool(lead and split_box(text_of(lead))[0])


def _numbered_lines(paragraph: SyntaxTreeNode) -> list[tuple[int, str]]:
    return list(enumerate(paragraph.children[0].content.split("\n"), span(paragraph).start))


def _split(text: str) -> tuple[str | None, str, Box | None]:
    """The id, the text proper, and the check box before them. One after the id is dropped."""
    box, unboxed = split_box(text)
    numbering = _NUMBERING.match(unboxed)
    stated, rest = split_id(unboxed[numbering.end() if numbering else 0 :])
    return stated, split_box(rest)[1] if stated else unboxed, box
