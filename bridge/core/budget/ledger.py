"""The budget's state, and how events change it. Nothing here decides.

It is kept for each account, which several agents may share. The `agent` of a budget event names the account.
"""

from msgspec import Struct, field
from msgspec.structs import replace

import protocol.events.budget as events
from bridge.core.budget.burn import Burn, sample
from bridge.core.budget.readings import OwnReadings
from bridge.core.budget.units import RESET_JITTER_SECONDS
from bridge.core.pair import AGENTS
from protocol.quota import OVERAGE, Reading, Window
from protocol.settings import BudgetSettings

EVENTS = (
    events.Configured,
    events.QuotaRead,
    events.QuotaDropped,
    events.ProbeFailed,
    events.Tripped,
    events.LimitHit,
    events.LimitPassed,
    events.ResetSeen,
    events.Recovered,
    events.ResumeExpected,
    events.AdmissionClosed,
    events.AdmissionOpened,
    events.Paced,
    events.QuotaShared,
    events.Overridden,
    events.Fingerprinted,
)


class Closure(Struct):
    """A pause, or closed admission."""

    since: float
    reason: str = ""
    resets: dict[str, float] = field(default_factory=dict)  # of the windows that caused it
    limit: bool = False  # a limit error came during it
    sessions: int = 0  # how many were at work as it began, and will be again once it ends
    windows: dict[str, Window] = {}  # as it found them


class Side(Struct):
    own: OwnReadings = field(default_factory=OwnReadings)
    burns: dict[str, Burn] = field(default_factory=dict)
    probe: Reading | None = None
    probe_problem: str | None = None
    dropped: str | None = None  # what was wrong with the last bad reading, until a good one comes
    dropped_at: float | None = None
    judged_at: float = 0  # the last reading or recovery: a clock behind this has been set back
    pause: Closure | None = None
    admission: Closure | None = None
    limit_until: float = 0
    limited: bool = False  # no turn has completed since the last limit error
    backoffs: int = 0
    limit_at: float = 0
    before_limit: dict[str, Window] = {}  # the windows as the last limit error found them
    limit_ended_early: bool = False
    refusal: Reading | None = None  # the last reading that told of a refused request
    cap: str = ""  # why the limit that stands needs the person
    working: dict[str, None] = {}  # the agents that are in a turn
    pace: events.Paced | None = None
    shared: events.QuotaShared | None = None

    @property
    def steps_elsewhere(self) -> int:
        return self.shared.steps if self.shared else 0

    @property
    def turns_elsewhere(self) -> int:
        """The steps of other machines that come before a new one of ours."""
        return self.shared.steps + self.shared.ahead if self.shared else 0

    @property
    def sessions(self) -> int:
        return max(len(self.working) + self.steps_elsewhere, self.pause.sessions if self.pause else 0)

    @property
    def windows(self) -> dict[str, Window]:
        """As last reported, by any source."""
        newest = max(filter(None, (self.own.latest, self.probe)), key=lambda reading: reading.at, default=None)
        return newest.windows() if newest else {}

    @property
    def is_known(self) -> bool:
        """Under an API key, an account may never give a reading or meet a limit."""
        return bool(self.own.latest or self.probe or self.pause or self.admission)

    @property
    def waits_for_person(self) -> bool:
        """No reset is known that would end its limit."""
        return bool(self.cap) and not self.limit_until


class Ledger(Struct):
    settings: BudgetSettings = field(default_factory=BudgetSettings)
    sides: dict[str, Side] = field(default_factory=lambda: {agent: Side() for agent in AGENTS})
    override_until: float = 0
    resume_after: float | None = None
    fingerprints: dict[str, events.Fingerprint | None] = field(default_factory=dict)
    just_recovered: bool = False  # advice waits for the next reading


def evolve(ledger: Ledger, event: object, at: float) -> None:
    match event:
        case events.Configured():
            ledger.settings = event.settings.budget
        case events.Overridden():
            ledger.override_until = event.until
        case events.ResumeExpected():
            ledger.resume_after = event.epoch
        case events.QuotaShared():
            ledger.sides[event.agent].shared = event
        case events.Fingerprinted():
            ledger.fingerprints[event.topic] = event.fingerprint
        case events.QuotaRead() | events.QuotaDropped() | events.ProbeFailed():
            _evolve_readings(ledger, event, at)
        case events.LimitHit() | events.LimitPassed() | events.ResetSeen():
            _evolve_limit(ledger, event, at)
        case _:
            _evolve_closures(ledger, event, at)


def _evolve_readings(
    ledger: Ledger, event: events.QuotaRead | events.QuotaDropped | events.ProbeFailed, at: float
) -> None:
    side = ledger.sides[event.agent]
    match event:
        case events.QuotaRead():
            _read(side, event.reading, at)
            ledger.just_recovered = False
        case events.QuotaDropped():
            side.dropped, side.dropped_at = event.reason, at
        case events.ProbeFailed():
            side.probe, side.probe_problem = None, event.reason


def _evolve_limit(ledger: Ledger, event: events.LimitHit | events.LimitPassed | events.ResetSeen, at: float) -> None:
    side = ledger.sides[event.agent]
    side.cap = ""
    match event:
        case events.LimitHit():
            side.pause = side.pause or Closure(at)
            side.pause.limit = side.limited = True
            side.limit_at, side.limit_until, side.cap = at, event.until, event.cap
            side.backoffs += event.backoff
            side.before_limit = side.windows
            ledger.override_until = 0
        case events.LimitPassed():
            side.limited, side.backoffs, side.limit_until = False, 0, min(side.limit_until, at)
            side.refusal = None
        case events.ResetSeen():
            _expire_limit(side, at)


def _evolve_closures(ledger: Ledger, event: object, at: float) -> None:
    match event:
        case events.Tripped():
            side = ledger.sides[event.agent]
            found = side.pause.windows if side.pause else side.windows
            side.pause = replace(_extended(side.pause, event, at), sessions=side.sessions, windows=found)
        case events.Recovered():
            side = ledger.sides[event.agent]
            side.limit_ended_early = bool(side.pause and side.pause.limit) and event.how == "reading"
            side.pause, side.judged_at, side.limit_until, side.cap = None, at, min(side.limit_until, at), ""
            ledger.just_recovered = True
        case events.AdmissionClosed():
            side = ledger.sides[event.agent]
            side.admission = _extended(side.admission, event, at)
        case events.AdmissionOpened():
            ledger.sides[event.agent].admission = None
        case events.Paced():
            ledger.sides[event.agent].pace = event if event.room else None


def _read(side: Side, reading: Reading, at: float) -> None:
    if reading.source == "probe":
        side.probe, side.probe_problem = reading, None
        return
    side.judged_at = at
    if not reading.dropped:
        side.dropped = None
    if reading.refused_until:
        side.refusal = reading
    for name, window in side.own.add(reading, at).items():
        if window.reset_epoch and name != OVERAGE:
            side.burns[name] = sample(side.burns.get(name), name, window, reading.at)


def _expire_limit(side: Side, at: float) -> None:
    """Brings the limit's end forward to `at`, and with it the reset of each window that was behind it."""
    due, side.limit_until = max(side.limit_until, at) + RESET_JITTER_SECONDS, at

    def expired(window: Window | None) -> Window | None:
        return replace(window, reset_epoch=at) if window and at < window.reset_epoch <= due else window

    if own := side.own.latest:
        five_hour, weekly, overage = map(expired, (own.five_hour, own.weekly, own.overage))
        side.own.latest = replace(own, five_hour=five_hour, weekly=weekly, overage=overage)
    for closure in filter(None, (side.pause, side.admission)):
        closure.resets = {name: min(reset, at) if reset <= due else reset for name, reset in closure.resets.items()}


def _extended(closure: Closure | None, event: events.Tripped | events.AdmissionClosed, at: float) -> Closure:
    closure = closure or Closure(at)
    return Closure(closure.since, event.reason, closure.resets | event.resets, closure.limit)
