"""The budget in words: all of it for `get_budget`, and in parts for `abg budget`."""

from bridge.core.budget import pacing, queries
from bridge.core.budget.directives import admission_text, pace_text
from bridge.core.budget.ledger import Ledger
from bridge.core.budget.units import FIVE_HOURS, percent, round1, span, window_label
from bridge.core.budget.usage import Usage, clock_went_back, usage
from bridge.core.pair import AGENTS, CLAUDE
from bridge.views.budget import claude_advice, reviewed
from bridge.views.times import moment
from protocol.quota import FIVE_HOUR, WEEKLY, Window

DISABLED = "Budget coordination is off (budget.enabled is false)."
PAID = "no pause: paid use is allowed"
_SOURCES = {
    "codex": "Codex",
    "status-line": "the status line",
    "rate-limit-event": "Claude Code",
    "usage": "Claude Code, on request",
    "probe": "the quota probe",
}


def describe(ledger: Ledger, now: float) -> str:
    if not ledger.settings.enabled:
        return f"Budget data is unavailable. {DISABLED}"
    ledger = reviewed(ledger, now)
    uses = {agent: usage(ledger, agent, now) for agent in ledger.sides}
    known = any(side.pause for side in ledger.sides.values()) or any(use.record for use in uses.values())
    summary = f"Phase: {queries.phase(ledger, now)}. Gate to Codex: {queries.gate(ledger, now)}."
    lines = [summary if known else "Budget data is unavailable; work on as usual."]
    for agent, use in uses.items():
        lines.append(f"{agent.title()}: {provenance(ledger, agent, now)}")
        if use.record:
            lines += [f"  {_window_line(use, name, now)}" for name in (FIVE_HOUR, WEEKLY)]
        lines += [f"  Warning: {warning}" for warning in warnings(ledger, agent, now)]
    return "\n".join(lines + notes(ledger, now))


def provenance(ledger: Ledger, agent: str, now: float) -> str:
    """Where the agent's figures come from and how old they are, or why there are none."""
    use = usage(ledger, agent, now)
    if use.record:
        age = f"{span(now - use.record.at)} ago" if use.record.at > 0 else "at an unknown time"
        doubt = ", too old to pause or resume on" if use.fresh and not use.decisive else ""
        return f"read {age} from {_SOURCES[use.record.source]}{doubt}"
    if clock_went_back(ledger.sides[agent], now):
        return "unknown: the clock was set back, and no reading has come since"
    if agent not in AGENTS:
        return "unknown: it reports no figures, so only a limit error pauses it"
    return "unknown: no reading yet (they come with a subscription's responses)"


def warnings(ledger: Ledger, agent: str, now: float) -> list[str]:
    side = ledger.sides[agent]
    found = [f"a reading was dropped: {side.dropped}"] if side.dropped else []
    if side.probe_problem:
        found.append(f"the quota probe failed: {side.probe_problem}")
    if side.probe and side.probe.rate_limited_until > now:
        found.append(f"the provider refuses the quota probe until {moment(side.probe.rate_limited_until, now)}")
    return found


def notes(ledger: Ledger, now: float) -> list[str]:
    """What holds, and what to do about it."""
    found = [queries.pause_reason(ledger, a, now, None) for a in ledger.sides if queries.is_paused(ledger, a, now)]
    found += [pacing.describe(side.pace, now, None) for side in ledger.sides.values() if side.pace]
    if queries.overridden(ledger, now):
        found.append(f"The person opened the budget's gates until {moment(ledger.override_until, now)}.")
    admission = admission_text(ledger, now, None) if queries.gate(ledger, now) == "admission-closed" else ""
    advice = (admission, pace_text(ledger, now, None), claude_advice(usage(ledger, CLAUDE, now)))
    # The person and Codex read this too.
    return found + [f"For Claude: {words}" for words in advice if words]


def why_unknown(window: Window | None, now: float) -> str:
    """For a window that is not fresh."""
    if window is None:
        return "unknown (not reported)"
    if not window.reset_epoch:
        return f"{percent(window.util)} used, reset unknown"
    return f"unknown since it reset at {moment(window.reset_epoch, now)}"


def pace(window: Window, now: float) -> str:
    if window.burn_rate is None:
        return "burn rate not known yet"
    rate = f"burns {window.burn_rate:.3g}%/h"
    if not window.burn_confident:
        return f"{rate} (provisional)"
    if window.runway_seconds is None:
        return rate
    runs_out = window.runway_seconds < window.reset_epoch - now - queries.RUNWAY_SLACK_SECONDS
    return f"{rate}, runway {span(window.runway_seconds)}" if runs_out else f"{rate}, lasts to the reset"


def _window_line(use: Usage, name: str, now: float) -> str:
    standing = next((s for s in use.fresh if s.name == name), None)
    if standing is None:
        window = use.record.windows().get(name) if use.record else None
        return f"{window_label(name, window)}: {why_unknown(window, now)}"
    window = standing.window
    line = PAID if standing.kind == "paid" else f"pause line {percent(standing.pause_line)}"
    parts = [
        f"{standing.label}: {percent(window.util)} used, {line}",
        f"resets at {moment(window.reset_epoch, now)}",
        pace(window, now),
    ]
    if name == WEEKLY:
        if window.five_hour_windows_left is not None:
            parts.append(f"5-hour windows of quota left: {window.five_hour_windows_left:g}")
        parts.append(f"5-hour windows until the reset: {round1((window.reset_epoch - now) / FIVE_HOURS):g}")
    return "; ".join(parts)
