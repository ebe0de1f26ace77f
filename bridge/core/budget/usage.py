"""What is known about one agent's quota at one moment, and how far it can be trusted."""

from msgspec import Struct

from bridge.core.budget.burn import with_burn
from bridge.core.budget.ledger import Ledger, Side
from bridge.core.budget.lines import Standing, standing
from bridge.core.budget.units import CLOCK_SLACK_SECONDS
from protocol.quota import FIVE_HOUR, OVERAGE, WEEKLY, Reading

MAX_AGE_SECONDS = 600  # a busy agent moves too far in this time for older figures to open or close a gate
_SAME_UTIL = 0.0001  # percentages that went through JSON


class Usage(Struct, frozen=True):
    record: Reading | None = None
    fresh: tuple[Standing, ...] = ()  # the windows that have not reset yet
    decisive: bool = False  # good enough to close or open a gate
    advisory: bool = False  # good enough for advice
    throttled: bool = False  # the provider is refusing the probe

    @property
    def trips(self) -> bool:
        return self.decisive and any(s.trips for s in self.fresh)

    @property
    def certain(self) -> bool:
        return self.decisive and not self.throttled

    @property
    def gate_reset(self) -> float:
        """When the window behind the headline figure resets; 0 if unknown."""
        if self.record is None:
            return 0
        dated = [w for w in self.record.windows().values() if w.reset_epoch > 0]
        fullest = [w for w in dated if abs(w.util - self.record.gate_util) < _SAME_UTIL]
        return min((w.reset_epoch for w in fullest or dated), default=0)

    @property
    def dynamic_line(self) -> float | None:
        filling = [s for s in self.fresh if self.decisive and s.kind == "will-fill" and s.pause_line != 100]
        return min(filling, key=lambda s: s.pause_line - s.window.util).pause_line if filling else None

    def runways(self) -> list[tuple[float, Standing]]:
        """Seconds of work left in each window that can tell, the shortest first."""
        if self.record is None or not self.record.ok or self.record.stale:
            return []
        known = [(s.window.runway_seconds, s) for s in self.fresh if s.window.burn_confident]
        return sorted(((seconds, s) for seconds, s in known if seconds is not None), key=lambda r: r[0])


def usage(ledger: Ledger, agent: str, now: float) -> Usage:
    record = _newest(ledger.sides[agent], now)
    if record is None:
        return Usage()
    fresh = _fresh(ledger, agent, record, now)
    decisive = bool(fresh) and not (record.at > 0 and now - record.at > MAX_AGE_SECONDS)
    # An agent reports after every response, so its own old reading means only that it has been idle.
    advisory = decisive or (bool(fresh) and record.source != "probe")
    return Usage(record, fresh, decisive, advisory, record.rate_limited_until > now)


def _fresh(ledger: Ledger, agent: str, record: Reading, now: float) -> tuple[Standing, ...]:
    windows = [(name, window) for name, window in record.windows().items() if window.reset_epoch > now]
    if may_pay(ledger, agent):
        return tuple(Standing(name, window, "paid", 100, None) for name, window in windows)
    return tuple(standing(name, window, ledger.settings, now, ledger.sides[agent].sessions) for name, window in windows)


def may_pay(ledger: Ledger, agent: str) -> bool:
    """The person allows paid use past the windows, and the provider offers it."""
    latest = ledger.sides[agent].own.latest
    return ledger.settings.allow_overage and bool(latest and latest.can_pay)


def clock_went_back(side: Side, now: float) -> bool:
    return side.judged_at > now + CLOCK_SLACK_SECONDS


def _newest(side: Side, now: float) -> Reading | None:
    own, probe = side.own.latest, side.probe
    if own is None or clock_went_back(side, now):
        return probe
    # A probe's error record is new, but says nothing.
    if probe and probe.at > own.at and any(w.reset_epoch > now for w in probe.windows().values()):
        return probe
    return _rated(own, side, now)


def _rated(own: Reading, side: Side, now: float) -> Reading:
    """An agent's own reading, with the rates and the headline figures that a probe's comes with."""
    windows = {name: with_burn(w, name, side.burns.get(name), now) for name, w in own.windows().items()}
    current = [w for w in windows.values() if not 0 < w.reset_epoch <= now] or list(windows.values())
    warn_util = max(w.util for w in current)
    gate_util = max((w.util for w in current if w.reset_epoch), default=warn_util)
    five_hour, weekly, overage = windows.get(FIVE_HOUR), windows.get(WEEKLY), windows.get(OVERAGE)
    return Reading(own.source, own.at, five_hour, weekly, overage=overage, gate_util=gate_util, warn_util=warn_util)
