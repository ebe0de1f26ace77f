"""Markdown as people type it: what they mean as a heading or a list is parsed as one."""

import re
from collections.abc import Collection
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, paragraph
from markdown_it.tree import SyntaxTreeNode

from bridge.specs import front_matter, headings
from bridge.specs.front_matter import FrontMatter
from bridge.specs.headings import BOLD_LINE, LABEL_CHARACTERS, is_label, names_acceptance, only_names_acceptance
from bridge.specs.model import SpecError

# Lines that only act as headings rank below the six real levels.
BOLD_LEVEL = 7
PLAIN_LEVEL = 8

# Each level of a list nests twice.
_NESTING = 100
# Blocks only, since a criterion's text is kept as written.
_PARSER = MarkdownIt("commonmark", {"maxNesting": _NESTING}).enable("table").disable("inline")

# As in "**Estimate:** two days".
FIELD = re.compile(r"\*\*([^*]{1,60})(?:[:：]\*\*|\*\*[:：])")
_HTML_HEADING = re.compile(r"(?:<details[^<>]*>\s*)?<(?:summary|h([1-6]))[^<>]*>(.+)</(?:summary|h[1-6])>")
_TIGHT_HEADING = re.compile(r"^(#{2,6}(?=[^#\s])|#(?=[^\x00-\x7f]))")
_UNDERLINE = re.compile(r" {0,3}(?:=+|-+) *")
_TYPED_BULLET = re.compile(
    r"^( *)(?:[•●◦▪·・]|\d{1,3}[、）．](?!\d)|[(（]\d{1,3}[)）]|(?:-|\d{1,3}\.)(?=[^\x00-\x7f]|\[[ xX]\]))\s*"
)
_ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(.*)")
_BOX = re.compile(r"(?:\[(?P<tick>[ xX✓✔~-]?)\](?![(\[])(?P<optional>\\?\*(?= ))?|(?P<sign>[☐☑☒□✅✔✓⬜])\ufe0f?)\s*")
_CODE_OR_COMMENT = re.compile(r"(`[^`]*`)|<!--(?:(?!<!--).)*?-->", re.S)
_WIDE_LINE_BREAK = re.compile(r"(?<=[\u3000-\u9fff\uff00-\uffef])\n(?=[\u3000-\u9fff])")


class Box(NamedTuple):
    ticked: bool
    # Kiro writes `[ ]*` for a task that may be left out.
    optional: bool
    # False for a sign such as ✅, which also adorns plain lists.
    typed: bool


class Heading(NamedTuple):
    level: int
    text: str
    # Of its whole section.
    lines: range


class Document(NamedTuple):
    lines: list[str]
    blocks: list[SyntaxTreeNode]
    front_matter: FrontMatter
    # By line, the level of each heading that Markdown itself would not call one.
    levels: dict[int, int]

    def source(self, node: SyntaxTreeNode) -> str:
        return "\n".join(self.lines[number] for number in span(node))

    def heading_level(self, node: SyntaxTreeNode) -> int | None:
        if node.type == "heading":
            return self.levels.get(span(node).start, int(node.tag[1]))
        if node.type == "paragraph" and len(span(node)) == 1 and is_label(text_of(node)):
            return PLAIN_LEVEL
        return None

    def boxes(self, lines: range) -> list[Box]:
        items = (_ITEM.match(self.lines[number].replace("\xa0", " ")) for number in lines)
        return [box for item in items if item and (box := split_box(item[1])[0]) and box.typed]

    def sections(self, more: Collection[int] = (), without: Collection[int] = ()) -> list[Heading]:
        """The lines in `more` are headings too, just below the title, and those in `without` are none."""
        found = [
            (span(block).start, level, text_of(block)) for block in self.blocks if (level := self.heading_level(block))
        ]
        found = [each for each in found if each[0] not in more and each[0] not in without]
        found += [(line, 2, self.lines[line].strip()) for line in more]
        ends, sections = [len(self.lines)] * (PLAIN_LEVEL + 1), []
        for line, level, text in sorted(found, reverse=True):
            sections.append(Heading(level, text, range(line, ends[level])))
            ends[level:] = [line] * (len(ends) - level)
        return sections[::-1]


def _line_after_list(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """A field or a "Phase 2:" at the margin is a paragraph. Markdown would add it to the item above."""
    text = state.src[state.bMarks[line] : state.eMarks[line]]
    field = FIELD.match(text)
    if not (not headings.is_step(field[1]) if field else text[:1].isalpha() and headings.numbered(text)):
        return False
    if silent:
        return state.blkIndent > 0
    follows_list = bool(state.tokens) and state.tokens[-1].type.endswith("list_close") and not state.isEmpty(line - 1)
    if follows_list:
        last, state.lineMax = state.lineMax, line + 1
        paragraph(state, line, line + 1, False)
        state.lineMax = last
    return follows_list


_PARSER.block.ruler.before("lheading", "line_after_list", _line_after_list, {"alt": ["paragraph"]})


def parse(text: str, title: str = "") -> Document:
    """Line numbers in the result are those of the text, counted from 0."""
    front = front_matter.read(text)
    front = front._replace(title=title or front.title)
    typed = ("\n" * text.count("\n", 0, front.characters) + text[front.characters :]).split("\n")
    tidy, levels = [], {}
    for number, (line, following) in enumerate(zip(typed, [*typed[1:], ""], strict=True)):
        line = line.replace("\xa0", " ").replace("\u3000", "  ")
        if not _UNDERLINE.fullmatch(following):
            line = _TYPED_BULLET.sub(r"\1- ", _TIGHT_HEADING.sub(r"\1 ", line))
            if heading := _improvised_heading(line.rstrip()):
                levels[number], line = heading[0], f"# {heading[1]}"
        tidy.append(line)
    tokens = _PARSER.parse("\n".join(tidy))
    # At its limit the parser would drop the rest of the text without a word.
    if deep := next((token.map for token in tokens if token.level >= _NESTING - 1 and token.map), None):
        raise SpecError(f"Line {deep[0] + 1}: the lists or quotations are nested too deeply. Flatten them.")
    return Document(text.split("\n"), SyntaxTreeNode(tokens).children, front, levels)


def _improvised_heading(line: str) -> tuple[int, str] | None:
    if len(line) > LABEL_CHARACTERS or line.endswith("-->"):
        return None
    if match := BOLD_LINE.fullmatch(line):
        return BOLD_LEVEL, match[2]
    if match := _HTML_HEADING.fullmatch(line):
        return int(match[1] or BOLD_LEVEL), re.sub(r"</?\w+>", "", match[2])
    if line[:1].isalpha() or line.startswith("【"):
        announces = is_label(line) and names_acceptance(line)
        return (PLAIN_LEVEL, line) if announces or only_names_acceptance(line) else None
    return None


def span(node: SyntaxTreeNode) -> range:
    return range(*node.map) if node.map else range(0)


def text_of(node: SyntaxTreeNode) -> str:
    """A paragraph or heading as written, on one line and without comments."""
    lines = without_comments(node.children[0].content).split("\n")
    return _WIDE_LINE_BREAK.sub("", "\n".join(line.strip() for line in lines)).replace("\n", " ").strip()


def without_comments(text: str) -> str:
    return _CODE_OR_COMMENT.sub(lambda match: match[1] or "", text)


def lead_of(item: SyntaxTreeNode) -> SyntaxTreeNode | None:
    """The paragraph or heading that a list item opens with."""
    return item.children[0] if item.children and item.children[0].type in ("paragraph", "heading") else None


def nested_items(node: SyntaxTreeNode) -> list[SyntaxTreeNode]:
    """The list items one level below the node."""
    items = []
    for child in node.children:
        items += [child] if child.type == "list_item" else nested_items(child)
    return items


def split_box(text: str) -> tuple[Box | None, str]:
    """The check box that starts the text, and the rest."""
    match = _BOX.match(text)
    if not match:
        return None, text
    mark = match["tick"] or match["sign"] or " "
    return Box(mark in "xX✓✔☑☒✅", bool(match["optional"]), match["sign"] not in ("✅", "✔", "✓")), text[match.end() :]
