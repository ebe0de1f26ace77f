"""Colours for the lines of a diff."""

import functools
import os
from typing import Any

from pygments import token
from pygments.lexers import find_lexer_class_for_filename

from bridge.worktree.file_diffs import Line
from cli.web.markup import Child, h
from protocol.visible import safe

# Few enough that what was added and removed still stands out.
CLASSES = (
    (token.Comment, "c"),
    (token.String, "s"),
    (token.Keyword, "k"),
    (token.Operator.Word, "k"),
    (token.Name.Tag, "k"),
    (token.Number, "n"),
    (token.Name.Function, "f"),
    (token.Name.Class, "f"),
)
# A longer line is generated, and some lexers take minutes over one.
LINE_CHARACTERS = 500


def highlighted(path: str, lines: list[Line]) -> list[Child]:
    """Each side is read by itself, so that a string that only one of them opens does not colour the other."""
    texts = [safe(line.text.removesuffix("\r")) for line in lines]
    drawn: list[Child] = [*texts]
    if lexer := lexer_for(os.path.basename(path)):
        for other in ("added", "removed"):
            side = [at for at, line in enumerate(lines) if line.kind != other and len(texts[at]) <= LINE_CHARACTERS]
            for at, pieces in zip(side, coloured(lexer, [texts[at] for at in side]), strict=False):
                if "".join(text for _, text in pieces) == texts[at]:  # No lexer may change what the person reads.
                    drawn[at] = [h("i", text, look=name) if name else text for name, text in pieces]
    return drawn


@functools.lru_cache(256)
def lexer_for(name: str) -> Any:
    kind = find_lexer_class_for_filename(name)
    return kind and kind(stripnl=False)


def coloured(lexer: Any, texts: list[str]) -> list[list[tuple[str, str]]]:
    lines: list[list[tuple[str, str]]] = [[]]
    for kind, value in lexer.get_tokens("\n".join(texts) + "\n"):
        for index, text in enumerate(value.split("\n")):
            lines += [[]] if index else []
            if lines[-1] and lines[-1][-1][0] == class_of(kind):
                text = lines[-1].pop()[1] + text
            lines[-1] += [(class_of(kind), text)] if text else []
    return lines


@functools.cache
def class_of(kind: Any) -> str:
    return next((name for family, name in CLASSES if kind in family), "")
