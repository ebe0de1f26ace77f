"""The budget's decisions.

Each yields events and changes nothing; the caller folds an event into the ledger before it asks for the
next. `take_*` record facts. `update_gates` then moves each agent into or out of its two closures, which are
independent: the pause, and closed admission. A closure begins and ends only on decisive figures, or ends on
trial once its windows have reset. A limit error holds whatever the figures say, unless they show new quota.
"""

from collections.abc import Iterator

from msgspec.structs import replace

import protocol.events.budget as events
from bridge.core.budget.directives import advise
from bridge.core.budget.endings import blockers, is_refilled, limit_stands, resume_estimate, trial_time
from bridge.core.budget.ledger import Closure, Ledger, Side
from bridge.core.budget.lines import Standing
from bridge.core.budget.queries import paused_agents
from bridge.core.budget.units import percent
from bridge.core.budget.usage import MAX_AGE_SECONDS, Usage, clock_went_back, usage
from protocol.events.base import Event
from protocol.quota import MAX_RESET_AHEAD_SECONDS, OVERAGE, Reading, Window

__all__ = [
    "advise",
    "next_change",
    "skip_grace",
    "take_limit",
    "take_probe_failure",
    "take_reading",
    "take_reset",
    "take_success",
    "update_gates",
]

REPEAT_SECONDS = 300  # an unchanged reading is logged this often, which keeps it decisive
JUST_READ_SECONDS = REPEAT_SECONDS + 30  # a reading that came with an error may have been such a repeat
WOBBLE_SECONDS = 5  # a reset computed from a countdown differs a little each time
BACKOFF_MINUTES = (5, 10, 20, 40, 60)  # each try costs a refused turn
LINE_UPDATE_SECONDS = 60  # a dynamic line creeps as its reset nears


def take_reading(ledger: Ledger, agent: str, reading: Reading, now: float) -> Iterator[Event]:
    if not ledger.settings.enabled:
        return
    side = ledger.sides[agent]
    is_news = _probe_is_news if reading.source == "probe" else _own_is_news
    if is_news(side, reading, now):
        yield events.QuotaRead(agent, reading)
    reason = "; ".join(reading.dropped)
    warned_lately = side.dropped_at is not None and 0 <= now - side.dropped_at < REPEAT_SECONDS
    if reason and reason != side.dropped and not warned_lately:
        yield events.QuotaDropped(agent, reading.source, reason)


def take_probe_failure(ledger: Ledger, agent: str, reason: str) -> Iterator[Event]:
    if ledger.settings.enabled and reason != ledger.sides[agent].probe_problem:
        yield events.ProbeFailed(agent, reason)


def _probe_is_news(side: Side, reading: Reading, now: float) -> bool:
    last = side.probe
    if last is None or replace(reading, at=last.at) != last:
        return True
    return reading.at < last.at or (reading.at > last.at and now - last.at >= REPEAT_SECONDS)


def _own_is_news(side: Side, reading: Reading, now: float) -> bool:
    news, last = side.own.news(reading, now), side.own.latest
    if reading.response and reading.windows() and reading.response.session not in side.own.sessions:
        return True  # its later responses are dated against this one
    if reading.refused_until or not news:
        return bool(reading.refused_until)
    if last is None or clock_went_back(side, now) or reading.at - last.at >= REPEAT_SECONDS:
        return True
    return reading.can_pay not in (None, last.can_pay) or _any_differs(news, last)


def _any_differs(news: dict[str, Window], last: Reading) -> bool:
    known = last.windows()
    return any(name not in known or _differs(window, known[name]) for name, window in news.items())


def _differs(window: Window, known: Window) -> bool:
    wobble = WOBBLE_SECONDS if window.util < 100 else 0  # a full window's reset times the resume
    return window.util != known.util or abs(window.reset_epoch - known.reset_epoch) > wobble


def take_limit(ledger: Ledger, agent: str, reset_at: float | None, now: float, cap: str = "") -> Iterator[Event]:
    """The provider refused a turn, naming `reset_at` if it named a time. `cap` is why waiting may not help."""
    if not ledger.settings.enabled:
        return
    side = ledger.sides[agent]
    if reset_at is None or not 0 < reset_at - now <= MAX_RESET_AHEAD_SECONDS:
        reset_at = _reset_just_read(side, usage(ledger, agent, now), now)
    if cap:
        yield events.LimitHit(agent, reset_at or 0, cap=cap)
    elif limit_stands(ledger, agent, now):  # not a try of ours, so the backoff stays where it is
        yield events.LimitHit(agent, reset_at or side.limit_until, cap=side.cap)
    else:
        yield _new_limit(side, agent, reset_at, now)


def _new_limit(side: Side, agent: str, reset_at: float | None, now: float) -> Event:
    retry_at = now + 60 * BACKOFF_MINUTES[min(side.backoffs, len(BACKOFF_MINUTES) - 1)]
    if reset_at and (not side.limited or reset_at > retry_at):
        return events.LimitHit(agent, reset_at)
    return events.LimitHit(agent, retry_at, backoff=True)


def _reset_just_read(side: Side, use: Usage, now: float) -> float | None:
    """That of a refusal, or of a full window. A window with room is not what refused the turn."""
    resets = []
    if side.refusal and now - side.refusal.at <= JUST_READ_SECONDS:
        resets.append(side.refusal.refused_until)
    if use.record and now - use.record.at <= JUST_READ_SECONDS:
        resets += [s.window.reset_epoch for s in use.fresh if s.window.util >= 100]
    return max((reset for reset in resets if reset > now), default=None)


def take_success(ledger: Ledger, agent: str, now: float) -> Iterator[Event]:
    """A turn completed, which shows that no limit stands."""
    if ledger.sides[agent].limited:
        yield events.LimitPassed(agent)


def take_reset(ledger: Ledger, agent: str, now: float) -> Iterator[Event]:
    """The agent resumed by itself: it knows better than our figures that its limit has reset."""
    if ledger.sides[agent].pause:
        yield events.ResetSeen(agent)
        yield from update_gates(ledger, now)


def skip_grace(ledger: Ledger, agent: str, now: float) -> Iterator[Event]:
    """Someone tries the agent now. If its windows have reset, that is the trial which the grace would wait for."""
    yield from update_gates(ledger, now)
    closure = ledger.sides[agent].pause
    if closure and not limit_stands(ledger, agent, now) and max(closure.resets.values(), default=0) <= now:
        yield from take_reset(ledger, agent, now)


def update_gates(ledger: Ledger, now: float) -> Iterator[Event]:
    paused_before = paused_agents(ledger)
    for agent in ledger.sides:
        use = usage(ledger, agent, now) if ledger.settings.enabled else Usage()
        yield from _update_pause(ledger, agent, use, now)
        yield from _update_admission(ledger, agent, use, now)
    paused = paused_agents(ledger)
    estimate = max((resume_estimate(ledger, agent, now) for agent in paused), default=0) or None
    if estimate != ledger.resume_after and (estimate or paused != paused_before):
        yield events.ResumeExpected(estimate)


def _update_pause(ledger: Ledger, agent: str, use: Usage, now: float) -> Iterator[Event]:
    closure = ledger.sides[agent].pause
    if use.trips:
        tripping = [s for s in use.fresh if s.trips]
        resets = {s.name: s.window.reset_epoch for s in tripping}
        if not _covers(closure, resets):
            yield events.Tripped(agent, resets, "; ".join(map(_why_it_trips, tripping)))
    elif closure and (how := _recovery(ledger, agent, closure, use, now)):
        yield events.Recovered(agent, how)


def _recovery(ledger: Ledger, agent: str, closure: Closure, use: Usage, now: float) -> events.Release | None:
    blocked = bool(blockers(ledger, agent, use, now))
    if ledger.settings.enabled and limit_stands(ledger, agent, now):
        return "reading" if not blocked and is_refilled(ledger, agent, use, now) else None
    return _release(ledger, agent, closure, use, blocked, now)


def _why_it_trips(standing: Standing) -> str:
    if standing.name == OVERAGE:
        return "its responses are billed as extra usage, which budget.allowOverage does not allow"
    return f"{standing.label} window at {percent(standing.window.util)}, pause line {percent(standing.pause_line)}"


def _update_admission(ledger: Ledger, agent: str, use: Usage, now: float) -> Iterator[Event]:
    closure, settings = ledger.sides[agent].admission, ledger.settings
    closing = {s.name: why for s in use.fresh if (why := s.closes_admission(settings))}
    if closing and use.decisive:
        resets = {s.name: s.window.reset_epoch for s in use.fresh if s.name in closing}
        if not _covers(closure, resets):
            yield events.AdmissionClosed(agent, resets, "; ".join(closing.values()))
    elif closure:
        yield from _reopen_admission(ledger, agent, closure, use, now)


def _reopen_admission(ledger: Ledger, agent: str, closure: Closure, use: Usage, now: float) -> Iterator[Event]:
    blocked = any(s.closes_admission(ledger.settings, reopening=True) for s in use.fresh)
    if how := _release(ledger, agent, closure, use, blocked, now):
        yield events.AdmissionOpened(agent, how)


def _covers(closure: Closure | None, resets: dict[str, float]) -> bool:
    return closure is not None and resets.items() <= closure.resets.items()


def _release(
    ledger: Ledger, agent: str, closure: Closure, use: Usage, blocked: bool, now: float
) -> events.Release | None:
    if not ledger.settings.enabled:
        return "disabled"
    if use.decisive:
        if use.throttled or blocked:
            return None
    elif now < trial_time(ledger, agent, closure):
        return None
    return "limit-over" if closure.limit else "reading" if use.decisive else "trial"


def next_change(ledger: Ledger, now: float) -> float | None:
    """The next moment at which time alone may change a closure or a gate."""
    if not ledger.settings.enabled:
        return None
    times = [ledger.override_until]
    for agent, side in ledger.sides.items():
        use = usage(ledger, agent, now)
        if use.decisive and any(s.projection for s in use.fresh):
            times.append(now + LINE_UPDATE_SECONDS)
        for closure in filter(None, (side.pause, side.admission)):
            times += [side.limit_until, trial_time(ledger, agent, closure), *_expiries(use)]
    return min((t for t in times if t > now), default=None)


def _expiries(use: Usage) -> list[float]:
    """When decisive figures may cease to say what they say now."""
    if not (use.record and use.decisive):
        return []
    resets = (s.window.reset_epoch for s in use.fresh)
    return [use.record.at + MAX_AGE_SECONDS + 1, use.record.rate_limited_until, *resets]
