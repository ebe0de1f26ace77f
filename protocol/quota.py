"""Quota readings, and a parser for each place they come from. No parser raises, whatever it is given."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

Source = Literal["codex", "status-line", "rate-limit-event", "usage", "probe"]

FIVE_HOUR, WEEKLY = "fiveHour", "weekly"
OVERAGE = "overage"  # some other limit is full, and each response is being paid for
MAX_RESET_AHEAD_SECONDS = 35 * 86400  # the longest window that a plan has is a month
_MAX_PROBE_RESET_AHEAD_SECONDS = 366 * 86400  # a probe is believed, short of a mix-up of units
_MAX_PERCENT = 200  # paid use runs on past 100, but a figure beyond this is in another unit
_WINDOW_SECONDS = {FIVE_HOUR: 5 * 3600, WEEKLY: 7 * 86400}
_SHORT_WINDOW_MINUTES = 360  # up to six hours counts as the 5-hour window
_MAX_NUMBER = 1e15  # beyond any time or percentage, and small enough that no arithmetic overflows
_CLAUDE_WINDOWS = {"five_hour": FIVE_HOUR, "seven_day": WEEKLY}
_CLAUDE_ROWS = {"session": "five_hour", "weekly_all": "seven_day"}
_BUCKET_IDS = {FIVE_HOUR: ("five_hour", "primary_window"), WEEKLY: ("seven_day", "secondary_window")}
_BURN_FIGURES = ("burn_rate_pct_per_hour", "runway_seconds", "depleted_at_epoch", "five_hour_windows_left")


class Window(Struct, frozen=True, rename="camel", omit_defaults=True):
    util: float
    reset_epoch: float  # 0: unknown
    burn_rate: float | None = None  # percent an hour
    burn_confident: bool | None = None
    runway_seconds: float | None = None
    depleted_at_epoch: float | None = None
    five_hour_windows_left: float | None = None
    window_minutes: float | None = None


class Response(Struct, frozen=True, rename="camel"):
    """Tells apart the model responses behind a status line, which is also redrawn without one."""

    session: str
    spent: float  # grows with each response of the session
    facts: tuple[str, ...]  # its token count and figures

    def repeats(self, other: "Response") -> bool:
        """A redraw may leave out a window that has reset, but has nothing new."""
        return self.spent == other.spent and set(self.facts) <= set(other.facts)


class Reading(Struct, frozen=True, rename="camel", omit_defaults=True):
    source: Source
    at: float  # 0: a probe that did not say
    five_hour: Window | None = None
    weekly: Window | None = None
    dropped: tuple[str, ...] = ()  # the impossible values that were left out
    response: Response | None = None
    session: str = ""  # whose response brought it; empty for the provider's answer to a question
    overage: Window | None = None
    can_pay: bool | None = None  # whether the provider serves the account past its windows, for money
    refused_until: float = 0  # a request was refused until then, by whichever limit
    stale: bool = False  # it may come from a cache
    # Only a probe reports the rest.
    ok: bool = True
    gate_util: float = 0
    warn_util: float = 0
    rate_limited_until: float = 0
    parsed_via: str = "id-match"

    def windows(self) -> dict[str, Window]:
        named = ((FIVE_HOUR, self.five_hour), (WEEKLY, self.weekly), (OVERAGE, self.overage))
        return {name: window for name, window in named if window}


def number(value: object) -> float | None:
    """A finite number of sane size, also from a numeric string."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        result = float(value)
    except (ValueError, OverflowError):
        return None
    return result if abs(result) <= _MAX_NUMBER else None


def is_one_models(rate_limits: object) -> bool:
    """Whether Codex speaks of one model's own limit, and not of the account's."""
    return _members(rate_limits).get("limitId") not in (None, "codex")


def from_codex(rate_limits: object, now: float, session: str = "") -> Reading | None:
    """The `rateLimits` of a session's `account/rateLimits/updated`, or of `account/rateLimits/read`."""
    if is_one_models(rate_limits):
        return None
    limits = _members(rate_limits)
    figures = []
    for key, name in (("primary", FIVE_HOUR), ("secondary", WEEKLY)):
        window = _members(limits.get(key))
        minutes = max(number(window.get("windowDurationMins")) or 0, 0) or None
        if minutes:
            name = FIVE_HOUR if minutes <= _SHORT_WINDOW_MINUTES else WEEKLY
        figures.append((name, window.get("usedPercent"), window.get("resetsAt"), minutes))
    credits = _members(limits.get("credits"))
    can_pay = True in (credits.get("hasCredits"), credits.get("unlimited")) if credits else None
    return _own_reading(Reading("codex", now, session=session, can_pay=can_pay), figures)


def from_status_line(payload: object, now: float) -> Reading | None:
    """The whole JSON object that Claude Code gives a status-line command."""
    status = _members(payload)
    figures = list(_claude_figures(status.get("rate_limits"), "used_percentage", "resets_at"))
    reading = _own_reading(Reading("status-line", now), figures)
    if reading is None:
        return None
    cost = _members(status.get("cost"))
    usage = _members(_members(status.get("context_window")).get("current_usage"))
    spent = sum(number(cost.get(key)) or 0 for key in ("total_api_duration_ms", "total_cost_usd"))
    tokens = sum(number(count) or 0 for count in usage.values())
    reported = (f"{name} {number(used)} {number(reset)}" for name, used, reset, _ in figures if used is not None)
    response = Response(_brief(status.get("session_id")), spent, (f"tokens {tokens}", *reported))
    return replace(reading, response=response)


def from_rate_limit_event(info: object, now: float, session: str = "") -> Reading | None:
    """The `rate_limit_info` of a stream-json `rate_limit_event`, whose utilisation runs from 0 to 1."""
    event = _members(info)
    windows = dict(_members(event.get("unifiedWindows")))
    if isinstance(kind := event.get("rateLimitType"), str):
        if event.get("status") == "rejected":
            windows[kind] = event | {"utilization": 1}
        elif event.get("utilization") is not None:
            windows[kind] = event
    figures = [
        (name, used if (share := number(used)) is None else round(share * 100, 6), reset, minutes)
        for name, used, reset, minutes in _claude_figures(windows, "utilization", "resetsAt")
    ]
    reset = _coming_reset(event.get("resetsAt"), now)
    facts = Reading("rate-limit-event", now, session=session)
    if event.get("isUsingOverage") is True or event.get("overageInUse") is True:
        return _paying(_own_reading(facts, figures) or facts, reset)
    can_pay = None if event.get("overageStatus") is None else event["overageStatus"] != "rejected"
    refused_until = reset if event.get("status") == "rejected" else 0
    return _own_reading(replace(facts, can_pay=can_pay, refused_until=refused_until), figures)


def _paying(reading: Reading, reset: float) -> Reading:
    """Where no window shows why responses are paid for, one stands in for the limit that is full."""
    if not any(window.util >= 100 and window.reset_epoch for window in reading.windows().values()):
        reading = replace(reading, overage=Window(100, reset or reading.at + _WINDOW_SECONDS[FIVE_HOUR]))
    return replace(reading, can_pay=True)


def from_usage(answer: object, now: float) -> Reading | None:
    """Claude Code's answer to `get_usage`, which may come from its cache."""
    limits = _members(_members(answer).get("rate_limits"))
    figures = _claude_figures(limits, "utilization", "resets_at")
    dated = [(name, used, _epoch(reset), minutes) for name, used, reset, minutes in figures]
    return _own_reading(Reading("usage", now, can_pay=_has_extra_usage(limits), stale=True), dated)


def from_usage_report(report: object, now: float) -> Reading | None:
    """The `usage_report` of Claude Code's `/usage`, whose rows are the provider's own, of this moment."""
    limits = _members(_members(report).get("rate_limits"))
    rows = limits.get("limits")
    windows = {_CLAUDE_ROWS.get(str(_members(row).get("kind"))): row for row in rows} if isinstance(rows, list) else {}
    # A window opens with its first request, so an empty one has no reset yet.
    figures = [
        (name, used, now + _WINDOW_SECONDS[name] if used == 0 and reset is None else _epoch(reset), minutes)
        for name, used, reset, minutes in _claude_figures(windows, "percent", "resets_at")
    ]
    return _own_reading(Reading("usage", now, can_pay=_has_extra_usage(limits)), figures)


def _has_extra_usage(limits: dict[Any, Any]) -> bool | None:
    enabled = _members(limits.get("extra_usage")).get("is_enabled")
    return enabled if isinstance(enabled, bool) else None


def _epoch(text: object) -> object:
    """An ISO 8601 time with its zone, in Unix seconds. Anything else is left as it is."""
    try:
        time = datetime.fromisoformat(str(text))
    except ValueError:
        return text
    return round(time.timestamp()) if time.tzinfo else text


def _coming_reset(value: object, now: float) -> float:
    """0 unless it is a time in the coming weeks."""
    reset = number(value) or 0
    return reset if 0 < reset - now <= MAX_RESET_AHEAD_SECONDS else 0


_Figure = tuple[str, object, object, float | None]  # window, percent used, reset, length in minutes


def _claude_figures(windows: object, used: str, reset: str) -> Iterator[_Figure]:
    for key, name in _CLAUDE_WINDOWS.items():
        window = _members(_members(windows).get(key))
        yield name, window.get(used), window.get(reset), None


def _own_reading(facts: Reading, figures: Iterable[_Figure]) -> Reading | None:
    """`facts` with its windows filled in, if it says anything."""
    windows: dict[str, Window] = {}
    dropped = []
    for name, raw_util, raw_reset, minutes in figures:
        if raw_util is None:
            continue
        util, reset = number(raw_util), _coming_reset(raw_reset, facts.at)
        if util is None or not 0 <= util <= _MAX_PERCENT:
            dropped.append(f"{name} use {_brief(raw_util)} is not a percentage")
        elif raw_reset is not None and not reset:
            dropped.append(f"{name} reset {_brief(raw_reset)} is not a time in the coming weeks")
        elif name not in windows or util > windows[name].util:
            windows[name] = Window(min(util, 100), reset, window_minutes=minutes)
    if not (windows or dropped or facts.refused_until):
        return None
    return replace(facts, five_hour=windows.get(FIVE_HOUR), weekly=windows.get(WEEKLY), dropped=tuple(dropped))


class _Bucket(Struct, frozen=True):
    id: str
    order: float  # sooner resets first
    window: Window

    def is_named(self, name: str) -> bool:
        return any(part in self.id for part in _BUCKET_IDS[name])


def from_probe(output: object, now: float) -> Reading | None:
    """The decoded JSON output of agent-quota-guard's probe."""
    top = _members(output)
    fetched = _figure(top, "fetched_at", "now_epoch") or 0
    gate_util = _percent(_figure(top, "util", "hard_util") or 0)
    warn_util = _figure(top, "warn_util")
    limited_until = max(0, _figure(top, "rate_limited_until") or 0)
    listed = top.get("buckets")
    buckets = [
        _bucket(raw, raw.get("id"), util, fetched, now)
        for raw in map(_members, listed if isinstance(listed, list) else ())
        if (util := _figure(raw, "util")) is not None
    ]
    top_level = not buckets and _figure(top, "util", "hard_util", "warn_util") is not None
    if top_level:
        buckets = [_bucket(top, "", gate_util, fetched, now)]
    if not buckets and not limited_until:
        return None
    five_hour, weekly, positional = _place(buckets)
    return Reading(
        "probe",
        fetched,
        five_hour,
        weekly,
        ok=top.get("ok") is True,
        stale=top.get("stale") is True,
        gate_util=gate_util,
        warn_util=gate_util if warn_util is None else _percent(warn_util),
        rate_limited_until=limited_until,
        parsed_via="top-level" if top_level else "positional" if positional else "id-match",
    )


def _bucket(raw: dict[Any, Any], name: object, util: float, fetched: float, now: float) -> _Bucket:
    reset, after = _figure(raw, "reset_epoch") or 0, _figure(raw, "reset_after_seconds")
    if reset <= 0 and after is not None and fetched > 0:
        reset = fetched + after
    if not 0 < reset <= now + _MAX_PROBE_RESET_AHEAD_SECONDS:
        reset = 0
    order = max(0, after) if after is not None else reset or float("inf")
    return _Bucket(name if isinstance(name, str) else "", order, _probed_window(raw, _percent(util), reset))


def _probed_window(raw: dict[Any, Any], util: float, reset: float) -> Window:
    """The burn fields belong together: one bad one discredits them all."""
    given = [_member(raw, key) for key in _BURN_FIGURES]
    rate, runway, depleted_at, windows_left = figures = [number(value) for value in given]
    confident = _member(raw, "burn_confident")
    sound = all(
        value is None or (figure is not None and figure >= 0 and not isinstance(value, str))
        for value, figure in zip(given, figures, strict=True)
    )
    if not sound or depleted_at == 0 or not isinstance(confident, bool | None):
        return Window(util, reset)
    return Window(util, reset, rate, confident, runway, depleted_at, windows_left)


def _place(buckets: list[_Bucket]) -> tuple[Window | None, Window | None, bool]:
    """The 5-hour and the weekly window, by id or else by position; and whether position had a say."""
    by_rank = sorted(buckets, key=lambda b: (not b.window.reset_epoch, -b.window.util, b.order))
    by_reset = sorted(buckets, key=lambda b: b.order)
    named = [next((b.window for b in by_rank if b.is_named(name)), None) for name in (FIVE_HOUR, WEEKLY)]
    five_hour = named[0] or next((b.window for b in by_reset if not b.is_named(WEEKLY)), None)
    weekly = named[1]
    if five_hour and not weekly:
        taken = (five_hour.util, five_hour.reset_epoch)
        others = [b.window for b in by_reset if (b.window.util, b.window.reset_epoch) != taken]
        weekly = others[-1] if others else None
    return five_hour, weekly, [five_hour, weekly] != named


def _members(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def _member(raw: dict[Any, Any], key: str) -> Any:
    """A probe may spell any snake_case key in camelCase."""
    first, *rest = key.split("_")
    value = raw.get(key)
    return raw.get(first + "".join(map(str.title, rest))) if value is None else value


def _figure(raw: dict[Any, Any], *keys: str) -> float | None:
    return next((found for key in keys if (found := number(_member(raw, key))) is not None), None)


def _percent(value: float) -> float:
    return min(max(value, 0), 100)


def _brief(value: object) -> str:
    """Foreign data as short, printable ASCII."""
    printable = isinstance(value, str | float) or number(value) is not None
    return ascii(value)[:48] if printable else f"<{type(value).__name__}>"
