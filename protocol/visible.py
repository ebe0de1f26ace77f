"""Foreign text, with whatever a terminal would obey made visible."""

import re
from collections.abc import Sequence

# Control characters, and those that reorder text, would let an agent's words rewrite the screen.
UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def safe(text: str) -> str:
    return re.sub(UNSAFE, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(safe(text).split())


def first_few(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def clip(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[: characters - 1]}…"
