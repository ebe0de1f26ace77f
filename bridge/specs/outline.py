"""Which parts of a Markdown document are criteria.

A list item or a heading is one if it starts with an id. Under an acceptance heading, so is every list item, table row
and scenario, and a line that starts with an id. What lies under a criterion is its body, except for what has an id of
its own, and for check boxes under an item with no id: each box is a thing to tick. `Rules` widens this.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from markdown_it.tree import SyntaxTreeNode

from bridge.specs import data, fences, headings, tables, task_list, words
from bridge.specs.entries import OutlineEntry
from bridge.specs.ids import split_id
from bridge.specs.markdown import (
    BOLD_LEVEL,
    FIELD,
    PLAIN_LEVEL,
    Box,
    Document,
    lead_of,
    nested_items,
    span,
    split_box,
    text_of,
    without_comments,
)

# An editor wraps no line that is shorter.
WRAPPED_CHARACTERS = 72

_NUMBERING = re.compile(r"\d+(?:\.\d+)*[.)、]?\s*")
_STRUCK_OUT = re.compile(r"~~[^~]+~~")
_REQUIREMENT_ID = re.compile(r"[*_`\[]{0,3}((?:N?FR|SC)-(?:[A-Z]{1,8}-?)?\d[\w.-]{0,12})")
# A label, and all up to the next one.
_LABELLED = re.compile(r"(?:^|(?<=\. ))([^:：.\n]{2,40})[:：][*_]*(.*(?:\n(?![^:：\n]{2,40}[:：]).*)*)", re.M)
_DEMANDS = re.compile(r"\b(?:must|shall|should)\b", re.I)
# What a template or a form leaves where nothing was written.
_BLANK = re.compile(r"[\W_]*(?:(?:tb[dc]|todo|n/?a|none|no response|a clear and concise .*)[\W_]*)?|!\[.*|<img.*", re.I)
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
    # How many plain lines it takes for them to be the criteria of an accepted heading that has no others.
    lines: int = 0
    # Check boxes, under any heading. Only `all` takes those that a TODO has ticked off.
    boxes: Literal["none", "numbered", "open", "all"] = "none"


@dataclass
class _Section:
    level: float
    heading: str
    line: int
    entries_before: int
    accepts: bool = False
    ignored: bool = False
    entry: OutlineEntry | None = None
    last_list: SyntaxTreeNode | None = None
    paragraphs: list[SyntaxTreeNode] = field(default_factory=list)
    # The first label that it heads, and whether that one's list has check boxes.
    first_group: tuple[str, bool] | None = None


class Outline:
    def __init__(self, document: Document, rules: Rules) -> None:
        self.entries: list[OutlineEntry] = []
        self.warnings: list[str] = []
        # The warnings that stand even if these rules are not the ones to read the document by.
        self.faults: list[str] = []
        self._document, self._rules = document, rules
        self._sections = [_Section(0, "", 0, 0)]
        # By each requirement's id, the line of the section that first states it, and its texts.
        self._requirements: dict[str, tuple[int, set[str]]] = {}
        self._commits: list[int] = []
        self._procedures: set[int] = set()
        self._indexed = "<!-- AC:BEGIN -->" in document.lines
        self._read_blocks(document.blocks)
        self._close_sections(1, len(document.lines))
        self._drop_steps()

    def _drop_steps(self) -> None:
        """The bridge commits. A numbered list that says to is a way of working, which counts only for want of more."""
        rest = [entry for entry in self.entries if entry.start not in self._procedures]
        if rest and len(rest) < len(self.entries):
            self.entries = rest
            self._warn(min(self._procedures), "numbered steps that end in a commit are read as no criteria.")
        elif self._commits:
            self._warn(self._commits[0], "a step that says to commit is no criterion, here or below.")

    def _read_blocks(self, blocks: list[SyntaxTreeNode]) -> None:
        for block, following in zip(blocks, [*blocks[1:], None], strict=False):
            if level := self._document.heading_level(block):
                self._open_section(block, level, following)
            elif self._sections[-1].ignored:
                continue
            elif block.type == "blockquote":
                self._read_blocks(block.children)
            elif block.type in _LISTS:
                self._read_list(block)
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
        is_issue = self._rules.accepts is headings.names_expectation  # Its fields do not nest.
        if not is_issue:
            self._nest_labels(level)
        self._close_sections(level, lines.start)
        if not (split_id(heading)[0] or headings.scenario_name(heading)) and self._ends_labels(heading, following):
            self._end_section(heading, lines.start)
        parent = self._sections[-1]
        section = _Section(level, heading, lines.start, len(self.entries))
        is_over = self._rules.accepts is headings.names_todo and headings.names_finished(heading)
        if parent.ignored or is_over or headings.is_ignored(heading):
            section.ignored = True
        elif entry := self._heading_entry(node, level, following):
            section.entry = entry
            self.entries.append(entry)
        elif parent.accepts and headings.names_aside(heading):
            self._warn(lines.start, f'"{heading}" is read as remarks, not as criteria.')
        elif not self._in_entry():
            is_part = not is_issue or (level == PLAIN_LEVEL and not headings.says(heading, words.FORM_FIELDS))
            section.accepts = (parent.accepts and is_part) or self._rules.accepts(heading)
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

    def _heading_entry(
        self, node: SyntaxTreeNode, level: float, following: SyntaxTreeNode | None
    ) -> OutlineEntry | None:
        heading, lines = text_of(node), span(node)
        stated, text, _ = _split(heading)
        entry = OutlineEntry(stated, text, lines.start, lines.stop, lines.stop, loose="." in (stated or ""))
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
            elif section.accepts and is_empty and (plain := self._plain_lines(section)):
                self.entries += plain
            elif section.accepts and is_empty:
                self._warn(section.line, f'no criteria under "{section.heading}". Write them as a list.')
            elif self._rules.scenarios and is_empty and headings.names_requirement(section.heading):
                cause = "is removed" if section.ignored else "has no scenario"
                self._fault(f'Line {section.line + 1}: "{section.heading}" {cause}, so it gives no criterion.')

    def _plain_lines(self, section: _Section) -> list[OutlineEntry]:
        """A line is a criterion, unless it only goes on with a sentence that was wrapped."""
        found: list[OutlineEntry] = []
        is_own = section.level == PLAIN_LEVEL or self._rules.accepts(section.heading)
        for node in section.paragraphs if self._rules.lines and is_own else ():
            above = ""
            for number, line in _numbered_lines(node):
                text = split_box(without_comments(line).strip())[1]
                if (label := _LABELLED.match(text)) and headings.says(label[1], (*words.FIELDS, *words.ASIDES)):
                    break
                if above[-1:] not in ".!?。" and (text[:1].islower() or len(above) >= WRAPPED_CHARACTERS):
                    found[-1].text += f" {text}"
                else:
                    found.append(OutlineEntry(None, text, number, number + 1, number + 1))
                above = text
        found = [entry for entry in found if not (_BLANK.fullmatch(entry.text) or headings.is_label(entry.text))]
        return found if len(found) >= self._rules.lines else []

    # Blocks

    def _read_list(self, node: SyntaxTreeNode) -> None:
        section, commits = self._sections[-1], len(self._commits)
        if self._is_form(node):
            return
        section.last_list = node
        for position, item in enumerate(node.children, 1):
            self._read_item(item, position, accepts=section.accepts)
        if node.type == "ordered_list" and len(self._commits) > commits and self._sections[-2:][0].accepts:
            is_resumed = "start" in node.attrs  # Paragraphs at the margin cut a list into several.
            self._procedures.update(range(section.line if is_resumed else span(node).start, span(node).stop))

    def _is_form(self, node: SyntaxTreeNode) -> bool:
        """Whether it is the boxes of an issue's form: what the reporter pledges, or the options that they chose."""
        heading = self._sections[-1].heading
        if self._rules.accepts is headings.names_acceptance or not _has_boxes(node):
            return False
        texts = [split_box(text_of(lead))[1] for lead in map(lead_of, node.children) if lead]
        if 2 * sum(headings.says(text, words.PLEDGES, "{}") for text in texts) >= len(texts):
            return True
        is_field = heading.endswith("?") or headings.says(heading, words.FORM_FIELDS, r".*\b{}\b")
        are_options = is_field and not self._sections[-1].accepts and all(len(text.split()) < 5 for text in texts)
        return are_options and self._rules.accepts is headings.names_expectation

    def _is_history(self) -> bool:
        """Whether what is ticked here is over, and no part of the work."""
        titles = (each.heading for each in self._sections if each.level == 1)
        return any(map(headings.names_todo, titles)) or any(headings.names_finished(s.heading) for s in self._sections)

    def _read_item(self, item: SyntaxTreeNode, position: int, *, accepts: bool, boxes_count: bool = False) -> None:
        lines, lead = span(item), lead_of(item)
        stated, text, box = _split(text_of(lead) if lead else "")
        if box and (index := re.match(r"#(\d{1,4}) ", text)) and (self._indexed or int(index[1]) == position):
            text = text[index.end() :].strip()  # Backlog.md numbers its boxes.
        counts = self._is_new_requirement(text) or bool(stated) or accepts or self._box_counts(box, text, boxes_count)
        if counts and not stated and headings.is_commit(text):
            self._commits.append(lines.start)
            return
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
            entry = OutlineEntry(stated, text, lines.start, body_start, lines.stop, loose="." in (stated or ""))
            self.entries.insert(before, entry)

    def _box_counts(self, box: Box | None, text: str, under_criterion: bool) -> bool:
        if not box or (box.ticked and self._rules.boxes in ("open", "numbered") and self._is_history()):
            return False
        if under_criterion:
            return True
        if self._rules.boxes == "numbered":
            return bool(task_list.task_id(text))
        return self._rules.boxes != "none" and box.typed

    def _item_opens(self, text: str, box: Box | None) -> bool:
        """Whether the item heads criteria. One with a box, as "Check the acceptance criteria", is mostly a step."""
        is_step = box and not headings.is_label(text) and not headings.only_names_acceptance(text)
        return not is_step and not self._sections[-1].entry and self._rules.accepts(text)

    def _is_new_requirement(self, text: str) -> bool:
        """An id that comes again is only cited, unless it stands beside the first or demands something else."""
        match = _REQUIREMENT_ID.match(text) if self._rules.requirements else None
        if not match:
            return False
        name, said = match[1].rstrip("._-"), data.plain(text[match.end() :])
        section = next(each for each in reversed(self._sections) if not each.entry)
        home, known = self._requirements.setdefault(name, (section.line, set()))
        is_cited = not said or said in known or headings.says(section.heading, words.COVERAGE, r".*\b{}")
        if known and (is_cited or not (home == section.line or _DEMANDS.search(text))):
            return False
        if known:
            self.warnings.append(f"{name} has more than one text, and each is a criterion.")
        known.add(said)
        return True

    def _read_paragraph(self, node: SyntaxTreeNode, following: SyntaxTreeNode | None) -> None:
        section, lines, text = self._sections[-1], span(node), text_of(node)
        leads = [self._read_lead(number, line.strip()) for number, line in _numbered_lines(node)]
        if any(leads):
            return
        if not section.accepts:
            self._read_labelled_lines(node)
            return
        has_some = len(self.entries) > section.entries_before or section.paragraphs
        if has_some and (label := FIELD.match(text)) and self._ends_criteria(label[1], following):
            self._close_sections(BOLD_LEVEL, lines.start)
            self._sections.append(_Section(BOLD_LEVEL, label[1], lines.start, len(self.entries)))
            return
        section.paragraphs.append(node)
        if _is_list(following):
            is_criterion = self._are_steps(node) and not text.rstrip("*").endswith(":")
        else:
            goes_on = len(self.entries) > section.entries_before and text.startswith(("**And**", "**AND**"))
            is_prose = self._rules.paragraphs and not _BLANK.fullmatch(text)
            is_criterion = is_prose or goes_on or headings.tells_story(node.children[0].content)
        if is_criterion:
            self.entries.append(OutlineEntry(None, text, lines.start, lines.stop, lines.stop))

    def _ends_criteria(self, label: str, following: SyntaxTreeNode | None) -> bool:
        """Whether a field, as "**Files:** these", does. A single "Note" only interrupts, and a list may count on."""
        section = self._sections[-1]
        if label.lower() == "note" or headings.is_step(label) or (following and "start" in following.attrs):
            return False
        is_aside, is_bold = headings.names_aside(label), section.level >= BOLD_LEVEL
        ends = is_aside or headings.says(label, words.FIELDS, r".*\b{}\b")
        if following and _is_list(following) and section.last_list:
            had_boxes, has_boxes = _has_boxes(section.last_list), _has_boxes(following)
            ends = (ends and (is_bold or not (had_boxes and has_boxes))) or (is_bold and had_boxes and not has_boxes)
            if not ends and is_bold:
                self._warn(span(following).start, f'the list after "{label}" is read as criteria too.')
        if ends and following and _is_list(following) and not is_aside:
            self._warn(span(following).start - 1, f'"{label}" is read as the end of the criteria.')
        return ends

    def _read_labelled_lines(self, node: SyntaxTreeNode) -> None:
        """As "Expected result: it opens". Deep in a document, such a line speaks only for its own section."""
        is_deep = any(2 < each.level < BOLD_LEVEL for each in self._sections) and self._rules.boxes == "none"
        source = node.children[0].content if self._rules.lines == 1 and not is_deep else ""
        for match in _LABELLED.finditer(source):
            text, line = " ".join(match[2].split()), span(node).start + source.count("\n", 0, match.start())
            if self._rules.accepts(match[1]) and not _BLANK.fullmatch(text):
                self.entries.append(OutlineEntry(None, text, line, line + 1, line + 1))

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
        entry = OutlineEntry(stated, name or text, number, number + 1, number + 1, loose=True, is_scenario=is_scenario)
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
            if self._is_new_requirement(f"{row.label} {row.text}" if row.label else "") or section.accepts:
                text = f"{row.label}: {row.text}" if _REQUIREMENT_ID.match(row.label) else row.text
                self.entries.append(
                    OutlineEntry(row.id, text, row.line, row.line + 1, row.line + 1, row.body, loose=True)
                )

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
            entry = OutlineEntry(stated, text or claim.text, line, line, line, claim.body, loose=True, is_scenario=True)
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
