"""Quota readings, and a parser for each place they come from. No parser raises, whatever it is given."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

Source = Literal["codex", "status-line", "rate-limit-event", "probe"]

FIVE_HOUR, WEEKLY = "fiveHour", "weekly"
MAX_RESET_AHEAD_SECONDS = 35 * 86400  # the longest window that a plan has is a month
_MAX_PROBE_RESET_AHEAD_SECONDS = 366 * 86400  # a probe is believed, short of a mix-up of units
_SHORT_WINDOW_MINUTES = 360  # up to six hours counts as the 5-hour window
_MAX_NUMBER = 1e15  # beyond any time or percentage, and small enough that no arithmetic overflows
_CLAUDE_WINDOWS = {"five_hour": FIVE_HOUR, "seven_day": WEEKLY}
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
    # Only a probe reports the rest.
    ok: bool = True
    stale: bool = False
    gate_util: float = 0
    warn_util: float = 0
    rate_limited_until: float = 0
    parsed_via: str = "id-match"

    def windows(self) -> dict[str, Window]:
        return {name: w for name, w in ((FIVE_HOUR, self.five_hour), (WEEKLY, self.weekly)) if w}


def number(value: object) -> float | None:
    """A finite number of sane size, also from a numeric string."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        result = float(value)
    except (ValueError, OverflowError):
        return None
    return result if abs(result) <= _MAX_NUMBER else None


def from_codex(rate_limits: object, now: float) -> Reading | None:
    """The `rateLimits` of `account/rateLimits/updated` or `/read`."""
    limits = _members(rate_limits)
    if limits.get("limitId") not in (None, "codex"):  # one model's own limit, not the account's
        return None
    figures = []
    for key, name in (("primary", FIVE_HOUR), ("secondary", WEEKLY)):
        window = _members(limits.get(key))
        minutes = max(number(window.get("windowDurationMins")) or 0, 0) or None
        if minutes:
            name = FIVE_HOUR if minutes <= _SHORT_WINDOW_MINUTES else WEEKLY
        figures.append((name, window.get("usedPercent"), window.get("resetsAt"), minutes))
    return _own_reading("codex", figures, now)


def from_status_line(payload: object, now: float) -> Reading | None:
    """The whole JSON object that Claude Code gives a status-line command."""
    status = _members(payload)
    figures = list(_claude_figures(status.get("rate_limits"), "used_percentage", "resets_at"))
    reading = _own_reading("status-line", figures, now)
    if reading is None:
        return None
    cost = _members(status.get("cost"))
    usage = _members(_members(status.get("context_window")).get("current_usage"))
    spent = sum(number(cost.get(key)) or 0 for key in ("total_api_duration_ms", "total_cost_usd"))
    tokens = sum(number(count) or 0 for count in usage.values())
    reported = (f"{name} {number(used)} {number(reset)}" for name, used, reset, _ in figures if used is not None)
    response = Response(_brief(status.get("session_id")), spent, (f"tokens {tokens}", *reported))
    return replace(reading, response=response)


def from_rate_limit_event(info: object, now: float) -> Reading | None:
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
    return _own_reading("rate-limit-event", figures, now)


_Figure = tuple[str, object, object, float | None]  # window, percent used, reset, length in minutes


def _claude_figures(windows: object, used: str, reset: str) -> Iterator[_Figure]:
    for key, name in _CLAUDE_WINDOWS.items():
        window = _members(_members(windows).get(key))
        yield name, window.get(used), window.get(reset), None


def _own_reading(source: Source, figures: Iterable[_Figure], now: float) -> Reading | None:
    windows: dict[str, Window] = {}
    dropped = []
    for name, raw_util, raw_reset, minutes in figures:
        if raw_util is None:
            continue
        util, reset = number(raw_util), number(raw_reset)
        if util is None or not 0 <= util <= 100:
            dropped.append(f"{name} use {_brief(raw_util)} is not a percentage from 0 to 100")
        elif raw_reset is not None and (reset is None or not 0 < reset - now <= MAX_RESET_AHEAD_SECONDS):
            dropped.append(f"{name} reset {_brief(raw_reset)} is not a time in the coming weeks")
        elif name not in windows or util > windows[name].util:
            windows[name] = Window(util, reset or 0, window_minutes=minutes)
    if not windows and not dropped:
        return None
    return Reading(source, now, windows.get(FIVE_HOUR), windows.get(WEEKLY), tuple(dropped))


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
