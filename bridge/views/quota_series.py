"""Each quota window's use over time, with where it is heading. A chart costs the same on any length of log."""

import math
from bisect import bisect_right
from itertools import pairwise

from msgspec import Struct

from bridge.core.budget.ledger import Ledger
from bridge.core.budget.units import FIVE_HOURS, HOUR, WEEK_HOURS, window_label
from bridge.core.budget.usage import usage
from bridge.core.state import State
from protocol.events import type_name
from protocol.events.base import Record
from protocol.events.budget import QuotaRead
from protocol.quota import FIVE_HOUR, WEEKLY
from store.reader import Log

# More than a chart has columns.
SAMPLES = 96
# A window changes colour this far from its pause line.
NEAR_LINE_PCT = 10
# How far back a live chart looks: for the short window, a night.
LOOK_BACK = {FIVE_HOUR: 2 * FIVE_HOURS, WEEKLY: WEEK_HOURS * HOUR}


class Point(Struct, frozen=True):
    at: float
    util: float
    reset: float


# By agent and window.
Readings = dict[tuple[str, str], tuple[Point, ...]]


class Series(Struct, frozen=True):
    """`projected` is the use at the reset if the pace holds, which may be over 100; None with no pace known."""

    agent: str
    label: str
    points: tuple[Point, ...]
    now: float
    util: float = 0
    reset: float | None = None  # None: unknown, or past with no reading since.
    pause_line: float | None = None
    projected: float | None = None
    confident: bool = False

    @property
    def start(self) -> float:
        return min(self.points[0].at, self.now) if self.points else self.now

    def util_at(self, at: float) -> float | None:
        """A reading holds until the next one, or until its window resets."""
        if not (index := bisect_right(self.points, at, key=lambda point: point.at)):
            return None
        point = self.points[index - 1]
        return 0 if 0 < point.reset <= at else point.util


def seq_at(log: Log, at: float, through: int) -> int:
    """The last event by that time. Where the clock went back, it is one of those that could be meant."""

    def time_of(seq: int) -> float:
        return next(log.read(seq - 1)).at

    return bisect_right(range(1, through + 1), at, key=time_of)


def last_reading(log: Log, agent: str, window: str, after: int, through: int) -> Record | None:
    query = (
        f"{log.select_rows} WHERE type = ? AND seq > ? AND seq <= ? "
        "AND json_extract(body, '$.agent') = ? AND json_type(body, ?) = 'object' ORDER BY seq DESC LIMIT 1"
    )
    row = log.db.execute(query, (type_name(QuotaRead), after, through, agent, f"$.reading.{window}")).fetchone()
    return log.decode(row) if row else None


def sample_edges(log: Log, state: State, since: float) -> list[int]:
    """Events that cut the readings since that time into equal spans of time."""
    start = seq_at(log, math.nextafter(since, 0), state.seq)
    first = next(log.select(QuotaRead, after=start, through=state.seq), None)
    if first is None:
        return []
    step = (state.at - first.at) / SAMPLES
    inner = (seq_at(log, first.at + number * step, state.seq) for number in range(SAMPLES))
    return sorted({start, first.seq, *inner, state.seq})


def points(log: Log, agent: str, window: str, edges: list[int]) -> tuple[Point, ...]:
    """The last reading of each span."""
    records = (last_reading(log, agent, window, after, through) for after, through in pairwise(edges))
    found = ((record.at, record.event.reading.windows()[window]) for record in records if record)
    return tuple(sorted((Point(at, w.util, w.reset_epoch) for at, w in found), key=lambda point: point.at))


def readings(log: Log, state: State, since: dict[str, float]) -> Readings:
    """For the windows that the agent has. `since` is by window."""
    edges = {window: sample_edges(log, state, at) for window, at in since.items()}
    return {
        (agent, window): points(log, agent, window, edges[window])
        for agent in state.ledger.sides
        if (record := usage(state.ledger, agent, state.at).record)
        for window in record.windows()
    }


def all_series(ledger: Ledger, past: Readings, now: float) -> list[Series]:
    return [series(ledger, agent, window, points, now) for (agent, window), points in past.items()]


def series(ledger: Ledger, agent: str, name: str, past: tuple[Point, ...], now: float) -> Series:
    use = usage(ledger, agent, now)
    standing = next((standing for standing in use.fresh if standing.name == name), None)
    window = use.record.windows().get(name) if use.record else None
    label = window_label(name, window)
    if standing is None:
        return Series(agent, label, past, now, window.util if window and not window.reset_epoch else 0)
    window = standing.window
    rate, reset = window.burn_rate, window.reset_epoch
    line = standing.pause_line if ledger.settings.enabled and standing.pause_line < 100 else None
    projected = None if rate is None else window.util + rate * (reset - now) / HOUR
    past = past or (Point(now, window.util, reset),)
    return Series(agent, label, past, now, window.util, reset, line, projected, bool(window.burn_confident))
