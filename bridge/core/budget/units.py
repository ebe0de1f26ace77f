"""Rounding, window identity, and how times and spans are written."""

from datetime import UTC, datetime, tzinfo
from math import floor

from protocol.quota import FIVE_HOUR, OVERAGE, Window

HOUR = 3600
FIVE_HOURS = 5 * HOUR
WEEK_HOURS = 168
RESET_JITTER_SECONDS = 600  # providers report one window's reset with some wobble
CLOCK_SLACK_SECONDS = 60  # a time further ahead of the clock than this means that the clock went back
_LAST_PRINTABLE_EPOCH = 2**37  # the C library refuses years far beyond this


def half_up(x: float) -> int:
    """Python's own `round` sends halves to the even neighbour."""
    return floor(x + 0.5)


def round1(x: float) -> float:
    return half_up(x * 10) / 10


def clamp(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


def same_window(reset: float, other_reset: float) -> bool:
    return abs(reset - other_reset) <= RESET_JITTER_SECONDS


def percent(x: float) -> str:
    return f"{round1(x):g}%"


def span(seconds: float) -> str:
    """The two largest units: `45s`, `12m`, `3h 5m`, `2d 4h`."""
    if seconds < 60:
        return f"{max(0, int(seconds))}s"
    hours, minutes = divmod(half_up(seconds / 60), 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h")] if days else [(hours, "h"), (minutes, "m")]
    return " ".join(f"{count}{unit}" for count, unit in parts if count)


def clock_time(epoch: float, now: float, zone: tzinfo | None) -> str:
    """With the date unless it is today's. What is logged is in UTC; a view gives no zone, for the reader's own."""
    then, today = (
        datetime.fromtimestamp(clamp(t, 0, _LAST_PRINTABLE_EPOCH), UTC).astimezone(zone) for t in (epoch, now)
    )
    return then.strftime("%H:%M %Z" if then.date() == today.date() else "%a %d %b %H:%M %Z")


def moment(epoch: float, now: float, zone: tzinfo | None) -> str:
    distance = f"in {span(epoch - now)}" if epoch > now else f"{span(now - epoch)} ago"
    return f"{clock_time(epoch, now, zone)} ({distance})"


def window_label(name: str, window: Window | None = None) -> str:
    if name == OVERAGE:
        return "model's own"
    minutes = window.window_minutes if window else None
    if minutes is None or minutes == (300 if name == FIVE_HOUR else WEEK_HOURS * 60):
        return "5-hour" if name == FIVE_HOUR else "weekly"
    return f"{minutes / 1440:g}-day" if minutes % 1440 == 0 else f"{round1(minutes / 60):g}-hour"
