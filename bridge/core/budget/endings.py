"""When a pause, or closed admission, is expected to end."""

from bridge.core.budget.burn import after_spending
from bridge.core.budget.ledger import Closure, Ledger
from bridge.core.budget.lines import MARGIN_PCT, Standing, crowd_margin, standing
from bridge.core.budget.units import RESET_JITTER_SECONDS, clamp, same_window
from bridge.core.budget.usage import Usage, usage
from protocol.quota import MAX_RESET_AHEAD_SECONDS, Window
from protocol.settings import BudgetSettings

REFILL_PCT = 10  # a smaller fall may be the lag of the provider's figures
EMPTY_PCT = 5


def limit_stands(ledger: Ledger, agent: str, now: float) -> bool:
    """A wait longer than any window comes from a clock that was wrong, and binds nobody."""
    side = ledger.sides[agent]
    return side.waits_for_person or 0 < side.limit_until - now <= MAX_RESET_AHEAD_SECONDS


def is_refilled(ledger: Ledger, agent: str, use: Usage, now: float) -> bool:
    """Whether a reading since the limit error shows quota that was not there: an early reset, or more bought."""
    side = ledger.sides[agent]
    if use.record is None or use.record.at <= side.limit_at or not use.certain:
        return False
    return any(_has_refilled(side.before_limit.get(s.name), s.window, now) for s in use.fresh)


def _has_refilled(before: Window | None, window: Window, now: float) -> bool:
    if before is None:
        return window.util <= EMPTY_PCT
    # A window that had room, and has reset on time, says nothing of the limit that refused the turn.
    return window.util <= before.util - REFILL_PCT and (before.reset_epoch > now or before.util >= 100)


def blockers(ledger: Ledger, agent: str, use: Usage, now: float) -> list[Standing]:
    pause = ledger.sides[agent].pause
    tripped = pause.resets if pause else {}
    return [s for s in use.fresh if s.blocks_resume(tripped) or would_trip_again(ledger, agent, s, now)]


def would_trip_again(ledger: Ledger, agent: str, present: Standing, now: float) -> bool:
    """The pause itself lowers the burn rate, until the window that caused it no longer looks like filling.

    A few responses would undo that, and cost another stop. So the pause lasts until a stretch of work fits.
    """
    side, settings, window = ledger.sides[agent], ledger.settings, present.window
    if not (side.pause and present.kind == "no-fill"):
        return False
    if not same_window(side.pause.resets.get(present.name, 0), window.reset_epoch):
        return False
    after = after_spending(window, present.name, stretch(present, settings, side.sessions))
    return standing(present.name, after, settings, now, side.sessions).trips


def stretch(present: Standing, settings: BudgetSettings, sessions: int) -> float:
    """The points that make a resume worth its cost: the hysteresis, or all that are left under the target."""
    last = settings.target_util - crowd_margin(present.name, sessions, settings) - MARGIN_PCT[0]
    return clamp(last - present.window.util, 0, settings.resume_hysteresis_pct)


def trial_time(ledger: Ledger, agent: str, closure: Closure) -> float:
    """When a closure ends if no usable reading comes."""
    last_reset = max(closure.resets.values(), default=0)
    if last_reset <= ledger.sides[agent].limit_until + RESET_JITTER_SECONDS:
        return last_reset  # the provider itself named the time, so there is no doubt to wait out
    return last_reset + ledger.settings.reset_grace_seconds


def resume_estimate(ledger: Ledger, agent: str, now: float) -> float:
    """The next moment at which the agent's figures may allow a resume; 0 if unknown."""
    use = usage(ledger, agent, now)
    if limit_stands(ledger, agent, now):
        return ledger.sides[agent].limit_until
    if use.record and use.throttled:
        return use.record.rate_limited_until
    if not use.decisive:
        return use.gate_reset if use.gate_reset > now else 0
    return min((s.window.reset_epoch for s in blockers(ledger, agent, use, now)), default=0)


def expected_end(ledger: Ledger, agent: str, now: float) -> float:
    """When the agent's pause ends at the latest, as far as is known; 0 if unknown."""
    side, use = ledger.sides[agent], usage(ledger, agent, now)
    ends = [side.limit_until] if limit_stands(ledger, agent, now) else []
    if use.decisive:
        ends += [s.window.reset_epoch for s in blockers(ledger, agent, use, now)]
    elif side.pause:
        ends.append(trial_time(ledger, agent, side.pause))
    return max((end for end in ends if end > now), default=0)
