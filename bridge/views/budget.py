"""The `budget` object of `abg budget --json`."""

from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from bridge.core.budget import queries
from bridge.core.budget.endings import expected_end, resume_estimate
from bridge.core.budget.ledger import Ledger, evolve
from bridge.core.budget.rules import update_gates
from bridge.core.budget.units import percent
from bridge.core.budget.usage import Usage, usage
from bridge.core.pair import AGENTS, CLAUDE
from protocol.quota import FIVE_HOUR, WEEKLY, Reading, Window


def reviewed(ledger: Ledger, now: float) -> Ledger:
    """The ledger as a running daemon would have it by `now`. The one given is left alone."""
    # An update only rebinds members of the ledger and its sides, so the copy need go no deeper.
    copy = replace(ledger, sides={agent: replace(side) for agent, side in ledger.sides.items()})
    for event in update_gates(copy, now):
        evolve(copy, event, now)
    return copy


def snapshot(ledger: Ledger, now: float) -> dict[str, Any] | None:
    """None when coordination is off, or nothing at all is known of a pair that has no other account."""
    ledger = reviewed(ledger, now)
    known = any(side.is_known for side in ledger.sides.values())
    more_accounts = len(ledger.sides) > len(AGENTS)
    return figures(ledger, now) if ledger.settings.enabled and (known or more_accounts) else None


def figures(ledger: Ledger, now: float) -> dict[str, Any]:
    """The snapshot of a ledger that has been reviewed."""
    uses = {agent: usage(ledger, agent, now) for agent in AGENTS}
    paused = [agent for agent in AGENTS if queries.is_paused(ledger, agent, now)]
    gate = queries.gate(ledger, now)
    result = {
        "phase": queries.phase(ledger, now),
        "updatedAt": int(now),
        **{agent: use.record and _usage(use.record) for agent, use in uses.items()},
        "driftPct": queries.drift(ledger, now),
        "paused": bool(paused),
        "gateClosed": gate == "closed",
        "gateState": gate,
        "pauseSide": "both" if len(paused) > 1 else next(iter(paused), None),
        "pauseReason": " ".join(queries.pause_reason(ledger, agent, now, None) for agent in paused) or None,
        "resumeAfterEpoch": _resume_after(ledger, uses, now) if paused else None,
        "codexTier": queries.tier(ledger, now),
        "claudeAdvice": claude_advice(uses[CLAUDE]),
        "dynamicPauseLine": {agent: use.dynamic_line for agent, use in uses.items()},
        "lighter": queries.lighter_side(ledger, now),
        "overrideUntil": ledger.override_until if queries.overridden(ledger, now) else None,
        "accounts": {account: _account(ledger, account, now) for account in ledger.sides},
    }
    rates = {agent: _rates(use) for agent, use in uses.items()}
    runways = {agent: _runway(use) for agent, use in uses.items()}
    if any(runways.values()) or any(any(rate.values()) for rate in rates.values()):
        result |= {"burnRate": rates, "runway": runways}
    return result


def _account(ledger: Ledger, account: str, now: float) -> dict[str, Any]:
    side, record = ledger.sides[account], usage(ledger, account, now).record
    paused = queries.is_paused(ledger, account, now)
    return {
        "usage": record and _usage(record),
        "paused": paused,
        "pauseReason": queries.pause_reason(ledger, account, now, None) if paused else None,
        "resumeAfterEpoch": (expected_end(ledger, account, now) or None) if paused else None,
        "needsPerson": bool(side.cap),
        "sessions": len(side.working),
        "room": side.pace and side.pace.room,
    }


def claude_advice(use: Usage) -> str | None:
    if use.record is None or not use.advisory or use.record.warn_util < queries.ECO_FROM_PCT:
        return None
    return f"Claude has used {percent(use.record.warn_util)} of its quota: run subagents on cheaper models."


def _resume_after(ledger: Ledger, uses: dict[str, Usage], now: float) -> float | None:
    if ledger.resume_after is None and any(use.trips for use in uses.values()):
        return max(resume_estimate(ledger, agent, now) for agent in AGENTS) or None
    return ledger.resume_after


def _usage(record: Reading) -> dict[str, Any]:
    return {
        "ok": record.ok,
        "stale": record.stale,
        "gateUtil": record.gate_util,
        "warnUtil": record.warn_util,
        FIVE_HOUR: to_builtins(record.five_hour),
        WEEKLY: to_builtins(record.weekly),
        "remaining": 100 - record.gate_util,
        "rateLimitedUntil": record.rate_limited_until,
        "fetchedAt": record.at,
        "parsedVia": record.parsed_via,
        "source": record.source,
    }


def _rates(use: Usage) -> dict[str, Any]:
    windows = use.record.windows() if use.record else {}
    return {name: _rate(windows.get(name)) for name in (FIVE_HOUR, WEEKLY)}


def _rate(window: Window | None) -> dict[str, Any] | None:
    if window is None or window.burn_rate is None:
        return None
    return {"pctPerHour": window.burn_rate, "confident": bool(window.burn_confident)}


def _runway(use: Usage) -> dict[str, Any] | None:
    runways = use.runways()
    if not (use.decisive and runways):
        return None
    seconds, shortest = runways[0]
    return {"seconds": seconds, "basis": shortest.name, "depletedAtEpoch": shortest.window.depleted_at_epoch}
