"""Where one fresh window stands: its class, its pause line, and what it means for admission."""

from typing import Literal

from msgspec import Struct

from bridge.core.budget.units import HOUR, WEEK_HOURS, clamp, percent, same_window, span, window_label
from protocol.quota import FIVE_HOUR, Window
from protocol.settings import BudgetSettings

MARGIN_PCT = (1, 10)  # room for the turn in hand to finish, however slow or fast the burn
HIGHEST_LINE = 99  # a line at 100 would be the limit itself
CLOSE_HORIZONS, REOPEN_HORIZONS = 2, 3  # a week's runway, in finishing horizons; the gap stops flapping
# What a session spends between a reading and its stop, in points of a 5-hour window. A week holds about six of those.
STOP_PCT, WINDOWS_IN_A_WEEK = 2, 6


class Projection(Struct, frozen=True):
    """The arithmetic for a window with a confident burn rate."""

    rate: float
    hours: float
    projected: float
    margin: float
    reserve: float
    line: float


class Standing(Struct, frozen=True):
    name: str
    window: Window
    kind: Literal["unrated", "will-fill", "capped", "no-fill", "paid"]
    pause_line: float
    resume_line: float | None  # it blocks a resume from here up; None: never
    projection: Projection | None = None

    @property
    def label(self) -> str:
        return window_label(self.name, self.window)

    @property
    def trips(self) -> bool:
        return self.window.util >= self.pause_line and self.kind != "paid"

    def blocks_resume(self, tripped: dict[str, float]) -> bool:
        """`tripped` has the reset of each window that tripped during this pause."""
        if self.kind == "unrated" and not same_window(tripped.get(self.name, 0), self.window.reset_epoch):
            return False
        return self.resume_line is not None and self.window.util >= self.resume_line

    def closes_admission(self, settings: BudgetSettings, *, reopening: bool = False) -> str | None:
        """Why the window closes admission, or with `reopening` why it keeps it closed."""
        if self.kind == "paid":
            return None
        util = self.window.util
        line = settings.admission_at - (settings.resume_hysteresis_pct if reopening else 0)
        if self.name == FIVE_HOUR and util >= line:
            return f"{self.label} window at {percent(util)}, admission line {percent(line)}"
        if self.kind == "capped":
            return f"{self.label} window at {percent(util)}, as good as used up"
        horizons = REOPEN_HORIZONS if reopening else CLOSE_HORIZONS
        return self.runs_out_within(settings.finishing_horizon_minutes * 60 * horizons)

    def runs_out_within(self, seconds: float) -> str | None:
        runway = self.window.runway_seconds
        if self.name != FIVE_HOUR and self.kind == "will-fill" and runway is not None and runway < seconds:
            return f"{self.label} window runs out in {span(runway)}"
        return None


def crowd_margin(name: str, sessions: int, settings: BudgetSettings) -> float:
    """The lines leave room for one session to stop. Each further one lowers them."""
    each = STOP_PCT if name == FIVE_HOUR else STOP_PCT / WINDOWS_IN_A_WEEK
    return clamp((sessions - 1) * each, 0, settings.pause_at / 2)


def standing(name: str, window: Window, settings: BudgetSettings, now: float, sessions: int = 1) -> Standing:
    crowd, hysteresis = crowd_margin(name, sessions, settings), settings.resume_hysteresis_pct
    floor, target = settings.pause_at - crowd, settings.target_util - crowd
    if not window.burn_confident or window.burn_rate is None:
        return Standing(name, window, "unrated", floor, settings.resume_below)
    hours = min((window.reset_epoch - now) / HOUR, WEEK_HOURS)
    horizon = settings.finishing_horizon_minutes / 60
    margin = clamp(window.burn_rate * horizon, *MARGIN_PCT)
    projected = window.util + window.burn_rate * hours
    reserve = min(settings.reserve_max_pct, settings.reserve_slope_pct_per_hour * hours)
    line = clamp(target - margin - reserve, floor, max(floor, HIGHEST_LINE))
    projection = Projection(window.burn_rate, hours, projected, margin, reserve, line)
    if projected > target:
        return Standing(name, window, "will-fill", line, None if line == 100 else line - hysteresis, projection)
    if window.util >= target or (hours < horizon and window.util >= target - margin):
        return Standing(name, window, "capped", floor, floor - hysteresis, projection)
    return Standing(name, window, "no-fill", 100, None, projection)
