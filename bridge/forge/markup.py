"""Markdown with only what its reader sees. A model would read the rest too, and obey words that nobody has read.

Lines that hide nothing stay as they were written, and so does code, but for invisible characters.
"""

import functools
import html
import re
import unicodedata
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Letters and marks that draw nothing, beside the categories below.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]"
)
_UNSEEN_CATEGORIES = ("Cc", "Cf", "Cs", "Co")
_ODD = re.compile(r"[^\t\n -~]")
# One or two of these after a letter of Persian or Hindi, or in an emoji, change how that looks.
_JOINERS = "\u200c\u200d\ufe0f"
# Those that shape what is seen. They stay, without their attributes.
_SHAPING_TAGS = re.compile(
    r"b|i|s|em|strong|del|ins|sub|sup|kbd|code|pre|br|hr|p|h[1-6]|[uod]l|li|d[td]|blockquote|details|summary"
    r"|table|t[rhd]|thead|tbody"
)
_HIDING_TAGS = re.compile(
    r"script|style|title|iframe|object|template|noscript|noembed|noframes|svg|math|rp|video|audio|canvas|dialog"
    r"|datalist"
)
_SHOWN_IF_UNCLOSED = ("script", "style")
_EMPTY_TAGS = ("br", "hr", "img", "input", "source", "wbr", "meta", "link")
_HIDING_ATTRIBUTE = re.compile(r"""\shidden(?=[\s=/]|$)|display\s*:\s*none|visibility\s*:\s*hidden""", re.I)
# As a browser reads them. One that does not end takes the rest of the page with it.
_HTML = re.compile(
    r"""<!--(?:-?>|.*?(?:--!?>|(?P<open>\Z)))"""
    r"""|<(?P<slash>/?)(?P<name>[a-z][^\s/>]*)(?P<attributes>(?:=\s*"[^"]*+"?|=\s*'[^']*+'?|[^>])*+)(?P<end>>?)"""
    r"""|<[!?/][^>]*>?""",
    re.I | re.S,
)
_ADDRESS = re.compile(r"(?:https?://|mailto:)?(?:(?!%20|%0A)[^\s():]|:\d){0,500}", re.I)
_FOOTNOTE = re.compile(r"(?m)^(\[\^[^\]\n]+\]):.*(?:\n(?!\[\^).*)*\n?")
_NESTING = 100
_MOST_CHARACTERS = 2**17  # Twice what GitHub takes. Gitea takes any length, from anybody.
_KEPT_TEXTS = 512  # Every look meets the same ones.


def without_invisible(text: str) -> str:
    def kept(found: re.Match[str]) -> str:
        character, before = found[0], text[max(0, found.start() - 2) : found.start()]
        if character in _JOINERS and (letter := before.rstrip(_JOINERS)[-1:]):
            return character if not letter.isascii() and not _is_invisible(letter) else ""
        return "\n" if character in "\u2028\u2029" else "" if _is_invisible(character) else character

    return _ODD.sub(kept, text)


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) in _UNSEEN_CATEGORIES or bool(_BLANKS.match(character))


@functools.lru_cache(_KEPT_TEXTS)
def visible(markdown: str) -> str:
    if len(markdown) > _MOST_CHARACTERS:
        return f"{visible(markdown[:_MOST_CHARACTERS])}\n\n(The rest is too long to read.)"
    source = re.sub(r"\r\n?", "\n", markdown).replace("\0", "").removeprefix("\ufeff")
    # Invisible characters go last: without them a line could open a code block, and have hidden text pass for code.
    return without_invisible("\n".join(_Page(source).lines())).strip("\n").rstrip()


@functools.cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": _NESTING}).enable("table").disable("text_join")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # A forge hides a bad address too.
    return parser


class _Page:
    def __init__(self, source: str) -> None:
        self.source, self.written = source, source.split("\n")
        self.hiding: list[str] = []  # The element that hides what we are at, once for each time that it is open.

    def lines(self) -> Iterator[str]:
        tokens, at = _parser().parse(self.source), 0
        for index, token in enumerate(tokens):
            if not token.map or token.map[0] < at:
                continue
            start, end = token.map
            if (shown := self._block(tokens, index, self.written[start:end])) is not None:
                yield from self._between(at, start)
                yield from shown
                at = end
        yield from self._between(at, len(self.written))

    def _between(self, start: int, end: int) -> Iterator[str]:
        """Words that are in no block define a link."""
        return (line for line in self.written[start:end] if re.fullmatch(r"(?:[-\s>|:=*_+]|\d{1,9}[.)])*", line))

    def _block(self, tokens: list[Token], index: int, lines: list[str]) -> list[str] | None:
        """None for one that only holds others."""
        token = tokens[index]
        if token.type in ("fence", "code_block"):
            language = re.match(r"\s*[\w+#.-]{0,20}(?=\s|$)", token.info)
            first = lines[0].removesuffix(token.info) + (language[0] if language else "")
            return [] if self.hiding else [first, *lines[1:]]
        if token.type == "tr_open":
            cells = self._cells(tokens, index)
            margin = re.split(r"[^\s>]", lines[0])[0]
            return [margin + "| " + " | ".join(self._inline(cell).replace("|", r"\|") for cell in cells) + " |"]
        if token.type not in ("inline", "html_block"):
            return None
        shown = self._inline(token) if token.type == "inline" else self._html(token.content)
        if shown == token.content:
            return lines
        margin = lines[0][: max(0, lines[0].rfind(token.content.partition("\n")[0].strip()))]
        first, *rest = shown.strip().split("\n")
        kept = [(margin + first).rstrip(), *(re.sub(r"[^>\t]", " ", margin) + line for line in rest if line.strip())]
        return kept if first or margin.strip() else []

    def _cells(self, tokens: list[Token], row: int) -> Iterator[Token]:
        """Not those beyond the table's width, which are not drawn."""
        while tokens[row := row + 1].type != "tr_close":
            if tokens[row].type == "inline":
                yield tokens[row]

    def _inline(self, token: Token) -> str:
        parts: list[str] = []
        links: list[tuple[int, Token]] = []
        is_plain = not self.hiding
        for child in token.children or ():
            is_plain &= child.type not in ("html_inline", "image", "link_open") and child.info != "entity"
            if child.type == "html_inline":
                parts.append(self._html(child.content))
            elif child.type == "link_open":
                links.append((len(parts), child))
            elif child.type == "link_close":
                start, link = links.pop()
                parts[start:] = [_link("".join(parts[start:]), link)]
            elif not self.hiding:
                parts.append(_written(child))
        return _FOOTNOTE.sub(self._footnote, token.content if is_plain else "".join(parts))

    def _footnote(self, found: re.Match[str]) -> str:
        """One that nothing refers to is not drawn."""
        return found[0] if self.source.count(found[1]) > self.source.count(f"{found[1]}:") else ""

    def _html(self, text: str) -> str:
        parts, at = [], 0
        for found in _HTML.finditer(text):
            parts += ["" if self.hiding else _entities(text[at : found.start()]), self._tag(found)]
            at = found.end()
        return "".join(parts) + ("" if self.hiding else _entities(text[at:]))

    def _tag(self, found: re.Match[str]) -> str:
        name = (found["name"] or "").lower()
        if found["open"] is not None or (name and not found["end"]):
            self.hiding = ["to the end"]
        elif self.hiding:
            if name == self.hiding[0]:
                self.hiding = self.hiding[1:] if found["slash"] else [*self.hiding, name]
        elif name in _SHOWN_IF_UNCLOSED and not found["slash"] and f"</{name}" not in self.source.lower():
            return f"<{name}>"
        elif not found["slash"] and _hides(name, found["attributes"] or ""):
            self.hiding = [] if name in _EMPTY_TAGS else [name]
        elif name == "img" and (source := re.search(r"""\ssrc=["']?([^\s"']+)""", found["attributes"])):
            return _image(source[1])
        elif _SHAPING_TAGS.fullmatch(name):
            return f"<{found['slash']}{name}>"
        return ""


def _hides(tag: str, attributes: str) -> bool:
    return bool(_HIDING_TAGS.fullmatch(tag) or _HIDING_ATTRIBUTE.search(attributes))


def _written(token: Token) -> str:
    if token.type == "image":
        return _image(str(token.attrs["src"]))
    if token.type == "code_inline":
        pad = " " if token.content.startswith("`") or token.content.endswith("`") else ""
        return f"{token.markup}{pad}{token.content}{pad}{token.markup}"
    if token.type.endswith("break"):
        return "\n"
    return _entities(token.markup) if token.info == "entity" else token.markup or token.content


def _entities(text: str) -> str:
    return re.sub(r"&#?\w+;?", lambda found: found[0] if without_invisible(html.unescape(found[0])) else "", text)


def _image(address: str) -> str:
    return f"![]({address})" if _ADDRESS.fullmatch(address) else ""


def _link(label: str, link: Token) -> str:
    address = str(link.attrs["href"])
    if link.markup == "autolink":
        return label and f"<{label}>"
    return f"[{label}]({address})" if without_invisible(label).strip() and _ADDRESS.fullmatch(address) else label
