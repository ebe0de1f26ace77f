"""When a run is to stop."""

import datetime
import time

from cli.arguments.options import parse_duration
from protocol.errors import Refused

CLOCKS = ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p")


def of(until: str, timeout: str) -> float:
    """In Unix seconds, the earlier of the two. With neither it is 0."""
    now = time.time()
    ends = [parse_until(until, now)] if until else []
    if timeout:
        ends.append(now + parse_duration(timeout))
    return min(ends, default=0)


def parse_until(text: str, now: float) -> float:
    """A time of day is its next occurrence, in local time."""
    today = datetime.datetime.fromtimestamp(now)
    for form in CLOCKS:
        try:
            clock = datetime.datetime.strptime(text.replace(" ", ""), form).time()
        except ValueError:
            continue
        moment = datetime.datetime.combine(today.date(), clock)
        return (moment if moment > today else moment + datetime.timedelta(days=1)).timestamp()
    try:
        at = datetime.datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise Refused(
            "bad_time",
            f"--until {text!r} is not a time: give 07:00, 7am or 2026-03-02T07:00. For a span, use --timeout.",
        ) from None
    if at <= now:
        raise Refused("bad_time", f"--until {text!r} has passed: give a later time.")
    return at
