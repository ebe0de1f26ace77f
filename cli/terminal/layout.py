"""Lines that fit a terminal. In a pipe nothing is wrapped or cut, so that grep finds whole sentences."""

import os
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from protocol.visible import clip as cut
from protocol.visible import one_line, safe

# Longer lines are hard to read, however wide the window is.
WIDEST = 120
NARROWEST = 20


def columns() -> int | None:
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns or None
    except (OSError, ValueError):
        return None


def wrap(text: str, hang: int = 0, margin: int = 0) -> list[str]:
    """The text as one paragraph, for a caller that indents it by `margin`. Paths and commands are never broken."""
    if (width := columns()) is None:
        return [one_line(text)]
    room = max(min(width, WIDEST) - margin, NARROWEST + hang)
    wrapper = textwrap.TextWrapper(room, subsequent_indent=" " * hang, break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(one_line(text)) or [""]


def paragraphs(texts: Iterable[str], hang: int = 0, margin: int = 0) -> list[str]:
    return [line for text in texts if text for line in wrap(text, hang, margin)]


def more(count: int, command: str) -> list[str]:
    """The last line of a list that is cut short, if it is."""
    return [f"and {count} more: `{command}` has them all"] if count else []


def item(lead: str, text: str, margin: int = 2) -> list[str]:
    first, *rest = wrap(text, margin=margin + len(lead))
    return [lead + first, *(" " * len(lead) + line for line in rest)]


def quoted(text: str) -> list[str]:
    """Another's text, with its white space as it is. The bar keeps its lines from passing for ours."""
    return [f"| {line}" if line else "|" for line in safe(text).strip("\n").split("\n")]


def section(heading: str, lines: list[str]) -> list[str]:
    return ["", heading, *(f"  {line}" for line in lines)] if lines else []


def table(rows: Sequence[Sequence[str]], margin: int = 0, clip: bool = True) -> Iterator[str]:
    """Columns in line. The last is cut where the terminal ends."""
    cells, width = [[one_line(cell) for cell in row] for row in rows], columns()
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for *leading, last in cells:
        lead = "".join(f"{cell:{size}}  " for cell, size in zip(leading, widths, strict=False) if size)
        yield (lead + (cut(last, max(width - margin - len(lead), NARROWEST)) if width and clip else last)).rstrip()
