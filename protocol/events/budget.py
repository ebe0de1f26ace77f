"""Settings, quota readings, and what was decided from them. Rates, lines and the phase are derived."""

from typing import Literal

from protocol.events.base import Event, Value
from protocol.quota import Reading
from protocol.settings import Settings

# Why a hold ended: the figures allow it; its windows reset with no word since; a limit error's wait is
# over; budget coordination was turned off.
Release = Literal["reading", "trial", "limit-over", "disabled"]


class Configured(Event, frozen=True, tag="config.changed"):
    settings: Settings
    overrides: dict[str, str] = {}
    warnings: tuple[str, ...] = ()
    broken: str | None = None


class QuotaRead(Event, frozen=True, tag="quota.read"):
    agent: str
    reading: Reading


class QuotaDropped(Event, frozen=True, tag="quota.dropped"):
    """An agent reported something impossible."""

    agent: str
    source: str
    reason: str


class ProbeFailed(Event, frozen=True, tag="quota.probe_failed"):
    """The probe gave nothing, which ends its last record."""

    agent: str
    reason: str


class Tripped(Event, frozen=True, tag="budget.tripped"):
    """Windows reached their pause line. It starts a pause, or adds to one."""

    agent: str
    resets: dict[str, float]
    reason: str


class LimitHit(Event, frozen=True, tag="budget.limit_hit"):
    """The provider refused a turn."""

    agent: str
    until: float
    backoff: bool = False  # `until` is our next try, not the provider's reset
    cap: str = ""  # why only the person can end it, as with a spend cap; then `until` may be 0


class LimitPassed(Event, frozen=True, tag="budget.limit_passed"):
    """The first turn to complete after a limit error."""

    agent: str


class ResetSeen(Event, frozen=True, tag="budget.reset_seen"):
    """The agent resumed by itself, or the person typed after its reset or lifted its cap: nothing is waited out."""

    agent: str


class Recovered(Event, frozen=True, tag="budget.recovered"):
    agent: str
    how: Release


class ResumeExpected(Event, frozen=True, tag="budget.resume_expected"):
    """The estimate is logged because it outlives the readings that it came from."""

    epoch: float | None


class AdmissionClosed(Event, frozen=True, tag="budget.admission_closed"):
    agent: str
    resets: dict[str, float]
    reason: str


class AdmissionOpened(Event, frozen=True, tag="budget.admission_opened"):
    agent: str
    how: Release


class Paced(Event, frozen=True, tag="budget.paced"):
    """How many steps of each role fit in the account at once, where that is fewer than might be wanted."""

    agent: str
    room: dict[str, int] = {}
    window: str = ""  # the one that they would not fit in
    until: float = 0  # its reset


class QuotaShared(Event, frozen=True, tag="budget.shared"):
    """Other machines have these `steps` under way on the account, and so many `ahead` of ours that wait to begin."""

    agent: str
    steps: int = 0
    ahead: int = 0
    room: dict[str, int] = {}  # the least that any of them reckons with


class Overridden(Event, frozen=True, tag="budget.overridden"):
    """The person opened the budget gates for a while."""

    until: float


class Directed(Event, frozen=True, tag="budget.directed"):
    """A notice for Claude."""

    name: str
    text: str


class Fingerprint(Value, frozen=True):
    """What makes a directive the same as the last one."""

    subject: str
    reset: float = 0


class Fingerprinted(Event, frozen=True, tag="budget.fingerprinted"):
    topic: Literal["admission", "advice"]
    fingerprint: Fingerprint | None
