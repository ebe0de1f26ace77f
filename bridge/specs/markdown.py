"""Markdown as people type it: what they mean as a heading or a list is parsed as one."""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

# Lines that only act as headings rank below the six real levels.
BOLD_LEVEL = 7
PLAIN_LEVEL = 8
# A longer line is prose, whatever it says.
_LABEL_CHARACTERS = 120

# Blocks only, since a criterion's text is kept as written. Each level of a list nests twice.
_PARSER = MarkdownIt("commonmark", {"maxNesting": 100}).enable("table").disable("inline")

_PHRASE = (
    r"acceptance (?:criteri(?:a|on|as)|tests?|conditions|checklist|checks|requirements|scenarios)"
    r"|(?:success|completion|done|exit) criteria|definition of done|conditions of satisfaction"
    r"|[验驗]收(?:标准|標準|条件|條件|准则|準則|要求|清单|清單|项|項)|完成的?(?:定义|定義|标准|標準|条件|條件)"
)
_ACCEPTANCE = re.compile(rf"^(?:{_PHRASE}|done when)|(?:{_PHRASE})$|^(?:acceptance|criteria|acs?|dod|[验驗]收)$")
_BARE_ACCEPTANCE = re.compile(rf"{_PHRASE}|done when")
_ASIDE = re.compile(
    r"notes?|out of scope|not in scope|non goals?|open questions|references|background"
    r"|备注|備註|非目标|非目標|背景|参考资料|不在范围内?"
)
_NUMBERING = re.compile(r"^\W*(?:\d+(?:\.\d+)*|[一二三四五六七八九十]+(?=\W)|[ivx]+(?=[.)]))")

_FRONT_MATTER = re.compile(r"\A(---|\+\+\+) *\n(?=(?:#.*\n|\n)*[\w-]+ *[:=])(?:.*\n)*?(?:\1|\.\.\.) *$", re.M)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # Comes along with text copied from a terminal.
_TITLE_FIELD = re.compile(r"^title *[:=] *(\w.*|\".+\"|'.+')", re.M)
_BOLD_LINE = re.compile(r"(\*\*|__)((?:(?!\1).)+)\1\s*[:：]?")
_HTML_HEADING = re.compile(r"(?:<details[^<>]*>\s*)?<(?:summary|h([1-6]))[^<>]*>(.+)</(?:summary|h[1-6])>")
_TIGHT_HEADING = re.compile(r"^(#{2,6}(?=[^#\s])|#(?=[^\x00-\x7f]))")
_UNDERLINE = re.compile(r" {0,3}(?:=+|-+) *")
_TYPED_BULLET = re.compile(
    r"^( *)(?:[•●◦▪·・]|\d{1,3}[、）．](?!\d)|[(（]\d{1,3}[)）]|(?:-|\d{1,3}\.)(?=[^\x00-\x7f]|\[[ xX]\]))\s*"
)
_CODE_OR_COMMENT = re.compile(r"(`[^`]*`)|<!--(?:(?!<!--).)*?-->", re.S)
_WIDE_LINE_BREAK = re.compile(r"(?<=[\u3000-\u9fff\uff00-\uffef])\n(?=[\u3000-\u9fff])")


class Document(NamedTuple):
    lines: list[str]
    blocks: list[SyntaxTreeNode]
    stated_title: str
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


def parse(text: str) -> Document:
    """Line numbers in the result are those of the text, counted from 0."""
    text = re.sub(r"\r\n?", "\n", _COLOUR.sub("", text.removeprefix("\ufeff")))
    front_matter = match[0] if (match := _FRONT_MATTER.match(text)) else ""
    title = match[1].strip().strip("\"'") if (match := _TITLE_FIELD.search(front_matter)) else ""
    typed = ("\n" * front_matter.count("\n") + text[len(front_matter) :]).split("\n")
    tidy, levels = [], {}
    for number, (line, following) in enumerate(zip(typed, [*typed[1:], ""], strict=True)):
        line = line.replace("\xa0", " ").replace("\u3000", "  ")
        if not _UNDERLINE.fullmatch(following):
            line = _TYPED_BULLET.sub(r"\1- ", _TIGHT_HEADING.sub(r"\1 ", line))
            if heading := _improvised_heading(line.rstrip()):
                levels[number], line = heading[0], f"# {heading[1]}"
        tidy.append(line)
    return Document(text.split("\n"), SyntaxTreeNode(_PARSER.parse("\n".join(tidy))).children, title, levels)


def _improvised_heading(line: str) -> tuple[int, str] | None:
    if len(line) > _LABEL_CHARACTERS or line.endswith("-->"):
        return None
    if match := _BOLD_LINE.fullmatch(line):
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


def is_label(text: str) -> bool:
    """Whether the text introduces what follows, and claims nothing itself."""
    return len(text) <= _LABEL_CHARACTERS and (text.endswith((":", "：")) or bool(_BOLD_LINE.fullmatch(text)))


def names_acceptance(heading: str) -> bool:
    if is_label(heading) and _BARE_ACCEPTANCE.search(_words(heading)):
        return True
    return any(_ACCEPTANCE.search(_words(part)) for part in re.split(r"[(（/|:：]", heading))


def only_names_acceptance(heading: str) -> bool:
    return bool(_BARE_ACCEPTANCE.fullmatch(_words(heading)))


def names_aside(heading: str) -> bool:
    """Whether a reader takes the list below for remarks, even inside an acceptance section."""
    return bool(_ASIDE.fullmatch(_words(heading)))


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", _NUMBERING.sub("", text.lower())))
