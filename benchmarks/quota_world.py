"""An invented subscription and the work that is done on it. Costs are in percent of a 5-hour window."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

START = 1_800_000_000
HOUR, DAY, WEEK = 3600, 86400, 604800
WINDOWS_IN_A_WEEK = 6  # the week's quota, in full 5-hour windows
RESPONSES_IN_A_TURN, RESPONSE_SECONDS, RESPONSE_COST = 10, 60, 0.4  # means: steady work burns 24% an hour
MAX_LAG_SECONDS = 60  # a provider's figures trail its meter
STOP_RESPONSES = 3  # to finish a step, write the checkpoint and say so; a handoff takes as many
RESUME_RESPONSES = 1  # to find its place again

Span = tuple[float, float]
Figures = tuple[tuple[int, int], tuple[int, int]]  # (percent, reset) of the 5-hour and of the weekly window


class Response(NamedTuple):
    seconds: float
    cost: float


@dataclass
class Tally:
    turns: int = 0
    cut: int = 0
    cut_handoffs: int = 0
    stalled_seconds: float = 0
    spent: float = 0
    overhead: float = 0
    weeks: list[float] = field(default_factory=list)  # the share of each week's quota that was used


def skewed(random: Random, mean: float, sigma: float) -> float:
    """Log-normal: mostly under the mean, and now and then far over it."""
    return random.lognormvariate(math.log(mean) - sigma**2 / 2, sigma)


def responses(random: Random, count: int, cost: float) -> list[Response]:
    return [Response(1 + skewed(random, RESPONSE_SECONDS, 0.6), skewed(random, cost, 0.6)) for _ in range(count)]


def turns(random: Random, pace: float) -> Iterator[list[Response]]:
    """Turns differ in length, and in the size of the context that each of their responses pays for."""
    while True:
        count = math.ceil(skewed(random, RESPONSES_IN_A_TURN, 0.9))
        yield responses(random, count, skewed(random, RESPONSE_COST * pace, 0.4))


def light(random: Random) -> list[Span]:
    """One to three hours on each of five days."""
    starts = (day * DAY + random.uniform(9, 15) * HOUR for day in range(5))
    return [(start, start + random.uniform(1, 3) * HOUR) for start in starts]


def heavy(random: Random) -> list[Span]:
    """There is always more to do."""
    return [(0, WEEK)]


def bursty(random: Random) -> list[Span]:
    """Two to twelve hours on each of one to four days."""
    starts = (day * DAY + random.uniform(0, 12) * HOUR for day in sorted(random.sample(range(7), random.randint(1, 4))))
    return [(start, start + random.uniform(2, 12) * HOUR) for start in starts]


# When there is work in a week, and how costly its responses are.
WORKLOADS: dict[str, tuple[Callable[[Random], list[Span]], float]] = {
    "light": (light, 1),
    "heavy": (heavy, 1),
    "bursty": (bursty, 2),
}


class Provider:
    """Weeks follow each other from `start`. A 5-hour window opens with the first request after the last one ended."""

    def __init__(self, random: Random, start: int) -> None:
        self.random, self.start = random, start
        self.window_used, self.window_reset = 0.0, 0
        self.weeks: dict[int, float] = {}
        self.recent: deque[tuple[float, float]] = deque(maxlen=20)

    def meters(self, now: float) -> list[tuple[float, int]]:
        week = int((now - self.start) // WEEK)
        window = (self.window_used, self.window_reset) if now < self.window_reset else (0, int(now) + 5 * HOUR)
        return [window, (self.weeks.get(week, 0), self.start + (week + 1) * WEEK)]

    def refuses_until(self, now: float) -> int | None:
        return max((reset for used, reset in self.meters(now) if used >= 100), default=None)

    def charge(self, cost: float, now: float) -> None:
        (used, self.window_reset), (week_used, _) = self.meters(now)
        self.window_used = used + cost
        self.weeks[int((now - self.start) // WEEK)] = week_used + cost / WINDOWS_IN_A_WEEK
        self.recent.append((now, cost))

    def report(self, now: float, lagging: bool = True) -> Figures:
        """Whole percents, rounded down, without what was spent in the last moments."""
        since = now - self.random.uniform(0, MAX_LAG_SECONDS)
        unseen = sum(cost for at, cost in self.recent if at > since) if lagging else 0
        (used, reset), (week_used, week_reset) = self.meters(now)

        def shown(percent: float) -> int:
            return int(min(max(percent, 0), 100))

        return (shown(used - unseen), reset), (shown(week_used - unseen / WINDOWS_IN_A_WEEK), week_reset)
