"""Which headings and list items of a document are criteria.

A list item is one if it starts with an id, or stands under an acceptance heading. A heading is one
if it starts with an id. What lies under a criterion is its body, except for what has an id of its
own, and for check boxes under an item with no id: each box is a thing to tick.
"""

import re
from dataclasses import dataclass

from markdown_it.tree import SyntaxTreeNode

from bridge.specs import markdown
from bridge.specs.ids import split_id
from bridge.specs.markdown import BOLD_LEVEL, Document, span, text_of

_BOX = re.compile(r"(?:\[[ xX✓✔-]?\](?![(\[])|[☐☑☒□✅✔✓⬜]\ufe0f?)\s*")
_NUMBERING = re.compile(r"\d+(?:\.\d+)*[.)、]?\s*")
_STRUCK_OUT = re.compile(r"~~[^~]+~~")
_LISTS = ("bullet_list", "ordered_list")


@dataclass
class Entry:
    """A criterion as found. It covers the lines from `start` to `end`, its body those from `body_start`."""

    id: str | None
    text: str
    start: int
    body_start: int
    end: int
    body: str = ""
    # The id stood alone, so the text is the start of what follows it.
    borrowed: bool = False


@dataclass
class _Section:
    level: float
    heading: str
    line: int
    entries_before: int
    accepts: bool = False
    entry: Entry | None = None
    has_list: bool = False


class Outline:
    def __init__(self, document: Document) -> None:
        self.entries: list[Entry] = []
        self.warnings: list[str] = []
        self._document = document
        self._sections = [_Section(0, "", 0, 0)]
        self._read_blocks(document.blocks)
        self._close_sections(1, len(document.lines))

    def _read_blocks(self, blocks: list[SyntaxTreeNode]) -> None:
        for block in blocks:
            if level := self._document.heading_level(block):
                self._open_section(block, level)
                continue
            section = self._sections[-1]
            if block.type == "blockquote":
                self._read_blocks(block.children)
            elif block.type in _LISTS:
                section.has_list = True
                for item in block.children:
                    self._read_item(item, accepts=section.accepts)
            elif block.type == "table" and section.accepts:
                self._warn(span(block).start, "a table gives no criteria. Write its rows as a list.")

    def _open_section(self, node: SyntaxTreeNode, level: int) -> None:
        heading, lines = text_of(node), span(node)
        previous = self._sections[-1]
        just_opened = previous.accepts and not previous.has_list and not self._sections[-2].accepts
        if just_opened and level == previous.level >= BOLD_LEVEL:
            # Two labels in a row look alike, but the first one heads the second and its like.
            previous.level -= 0.5
        self._close_sections(level, lines.start)
        parent = self._sections[-1]
        section = _Section(level, heading, lines.start, len(self.entries))
        stated, text, _ = _split(heading)
        if stated and node.type == "heading":
            section.entry = Entry(stated, text, lines.start, lines.stop, lines.stop)
            self.entries.append(section.entry)
        elif parent.accepts and markdown.names_aside(heading):
            self._warn(lines.start, f'"{heading}" is read as remarks, not as criteria.')
        elif not any(outer.entry for outer in self._sections):
            section.accepts = parent.accepts or markdown.names_acceptance(heading)
        self._sections.append(section)

    def _close_sections(self, level: int, line: int) -> None:
        while self._sections[-1].level >= level:
            section = self._sections.pop()
            if section.entry:
                section.entry.end = line
            elif section.accepts and len(self.entries) == section.entries_before:
                self._warn(section.line, f'no criteria under "{section.heading}". Write them as a list.')

    def _read_item(self, item: SyntaxTreeNode, *, accepts: bool, boxes_count: bool = False) -> None:
        lines = span(item)
        lead = item.children[0] if item.children and item.children[0].type in ("paragraph", "heading") else None
        stated, text, boxed = _split(text_of(lead) if lead else "")
        counts = bool(stated) or accepts or (boxed and boxes_count)
        if counts and _STRUCK_OUT.fullmatch(text):
            self._warn(lines.start, "this item is struck out, so it is no criterion.")
            return
        children = _nested_items(item)
        opens = bool(children) and not counts and markdown.names_acceptance(text) and not self._sections[-1].entry
        before = len(self.entries)
        for child in children:
            self._read_item(child, accepts=opens, boxes_count=not stated and (counts or boxes_count))
        only_groups = markdown.is_label(text) and 0 < len(children) <= len(self.entries) - before
        if stated or (counts and item.children and not only_groups):
            body_start = span(lead).stop if lead else lines.start
            self.entries.insert(before, Entry(stated, text, lines.start, body_start, lines.stop))

    def _warn(self, line: int, text: str) -> None:
        self.warnings.append(f"Line {line + 1}: {text}")


def _nested_items(node: SyntaxTreeNode) -> list[SyntaxTreeNode]:
    items = []
    for child in node.children:
        items += [child] if child.type == "list_item" else _nested_items(child)
    return items


def _split(text: str) -> tuple[str | None, str, bool]:
    """The id, the text proper, and whether there was a check box, before the id or after it."""
    unboxed = _without(_BOX, text)
    stated, rest = split_id(_without(_NUMBERING, unboxed))
    return stated, _without(_BOX, rest) if stated else unboxed, unboxed != text


def _without(prefix: re.Pattern[str], text: str) -> str:
    return text[match.end() :] if (match := prefix.match(text)) else text
