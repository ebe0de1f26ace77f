"""Options and value parsers that several commands share."""

import contextlib
import math
import re
import time
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from typing import Annotated

import typer

from protocol.errors import Refused

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Since = Annotated[str, typer.Option(metavar="TIME", help="ISO 8601, Unix seconds, or a span such as 2h.")]
Detach = Annotated[bool, typer.Option("--detach", help="Return at once, and go on in the background.")]
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
PART = r"(\d+(?:\.\d+)?)\s*([smhdw])"


class AgentName(StrEnum):
    claude = "claude"
    codex = "codex"


@contextlib.contextmanager
def naming_agents() -> Iterator[None]:
    """Only the daemon knows the team, but a name that is not in it is still a mistake on the command line."""
    try:
        yield
    except Refused as refusal:
        if refusal.code == "unknown_agent":
            raise Refused("usage", str(refusal)) from None
        raise


def parse_duration(text: str) -> float:
    """Seconds, from a span such as `30m` or `1h30m`."""
    words = text.strip().lower()
    seconds = sum(float(number) * UNITS[unit] for number, unit in re.findall(PART, words))
    if not re.fullmatch(rf"(?:{PART}\s*)+", words) or not 0 < seconds < 1e10:
        raise Refused("bad_duration", f"{text!r} is not a duration: give one such as 90s, 30m, 2h or 1d.")
    return seconds


def parse_time(text: str) -> float:
    """Unix seconds, from ISO 8601 (local unless it names a zone), Unix seconds, or a span ago."""
    try:
        if re.fullmatch(r"\d+(\.\d+)?", text.strip()):
            at = float(text)
        elif re.match(rf"{PART}", text.strip().lower()) and not re.match(r"\d{4}W", text):
            at = time.time() - parse_duration(text.lower().removesuffix("ago"))
        else:
            at = datetime.fromisoformat(text.strip()).timestamp()
        if math.isfinite(at) and 0 <= at < 1e11:
            return at
    except (ValueError, OverflowError, OSError, Refused):
        pass
    raise Refused(
        "bad_time",
        f"{text!r} is not a time: give ISO 8601 (2026-03-01T22:00), Unix seconds, or a span such as 2h.",
    )
