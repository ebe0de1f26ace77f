"""How fast a window fills, estimated from an agent's own readings."""

from math import log

from msgspec import Struct
from msgspec.structs import replace

from bridge.core.budget.units import CLOCK_SLACK_SECONDS, FIVE_HOURS, HOUR, half_up, round1, same_window
from protocol.quota import FIVE_HOUR, WEEKLY, Window

SAMPLE_GAP_SECONDS = 300  # over less, the rounding of a percentage swamps the slope
CONFIDENT_RATES = 6  # fewer could all come from one burst
CONFIDENT_HOURS = {FIVE_HOUR: 1, WEEKLY: 12}  # long enough to hold both work and rest
HALF_LIFE_HOURS = {FIVE_HOUR: 2, WEEKLY: 24}  # a week's pace must outlast a night


class Burn(Struct, frozen=True):
    """The last sample and the estimate so far, which survives resets."""

    at: float
    util: float
    reset: float
    rate: float | None = None
    confident: bool = False
    rated_at: float = 0
    # Until it is confident, the estimate is the plain slope over all that these cover.
    since: float = 0
    rates: int = 0
    used: float = 0
    hours: float = 0


def sample(burn: Burn | None, name: str, window: Window, at: float) -> Burn:
    if burn is None:
        return Burn(at, window.util, window.reset_epoch)
    if -CLOCK_SLACK_SECONDS < at - burn.at < SAMPLE_GAP_SECONDS:
        return burn
    moved = replace(burn, at=at, util=window.util, reset=window.reset_epoch)
    used, hours = window.util - burn.util, (at - burn.at) / HOUR
    if hours < 0 or used < 0 or not same_window(window.reset_epoch, burn.reset):
        return moved
    if burn.confident and burn.rate is not None:
        weight = 1 - 0.5 ** (max(at - burn.rated_at, 0) / HOUR / HALF_LIFE_HOURS[name])
        return replace(moved, rate=burn.rate + weight * (used / hours - burn.rate), rated_at=at)
    since = min(burn.since, burn.at) if burn.rates else burn.at
    rates, used, hours = burn.rates + 1, burn.used + used, burn.hours + hours
    confident = rates >= CONFIDENT_RATES and at - since >= CONFIDENT_HOURS[name] * HOUR
    return Burn(
        at=at,
        util=moved.util,
        reset=moved.reset,
        rate=used / hours,
        confident=confident,
        rated_at=at,
        since=since,
        rates=rates,
        used=used,
        hours=hours,
    )


def after_spending(window: Window, name: str, points: float) -> Window:
    """The window as it would read after a burst, which also raises the estimate of its rate."""
    if window.burn_rate is None or name not in HALF_LIFE_HOURS:
        return replace(window, util=window.util + points)
    rate = window.burn_rate + points * log(2) / HALF_LIFE_HOURS[name]
    return replace(window, util=window.util + points, burn_rate=rate)


def with_burn(window: Window, name: str, burn: Burn | None, now: float) -> Window:
    """The window with the burn fields that a probe would have given it."""
    if burn is None or burn.rate is None or window.reset_epoch <= now:
        return window
    hours = (window.reset_epoch - now) / HOUR
    if burn.rate > 0:
        hours = min((100 - window.util) / burn.rate, hours)
    runway = half_up(HOUR * hours)
    return replace(
        window,
        burn_rate=half_up(burn.rate * 1000) / 1000,
        burn_confident=burn.confident,
        runway_seconds=runway,
        depleted_at_epoch=now + runway,
        five_hour_windows_left=round1(runway / FIVE_HOURS) if burn.confident and name == WEEKLY else None,
    )
