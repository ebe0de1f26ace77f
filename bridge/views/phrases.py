"""Counts, lists and times, as they stand in a sentence."""

import time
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


def stamp(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def clock(at: float) -> str:
    """The local time, with the date unless it is today."""
    moment = time.localtime(at)
    return time.strftime("%H:%M:%S", moment) if moment[:3] == time.localtime()[:3] else stamp(at)


def span(seconds: float) -> str:
    minutes, seconds = divmod(max(int(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    return f"{hours}h {minutes}m" if hours else f"{minutes}m {seconds}s" if minutes else f"{seconds}s"
