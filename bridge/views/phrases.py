"""Counts and lists, as they stand in a sentence."""

from collections.abc import Sequence

# A sentence names this many files or tasks.
NAMED = 8


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = NAMED, last: str = "and") -> str:
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def spaced(word: str) -> str:
    return word.replace("_", " ")
