"""What the rest of the bridge asks the budget."""

from datetime import UTC, tzinfo
from typing import Literal

from bridge.core.budget.endings import expected_end
from bridge.core.budget.ledger import Ledger
from bridge.core.budget.lines import Standing
from bridge.core.budget.units import HOUR, WEEK_HOURS, half_up, moment, round1
from bridge.core.budget.usage import Usage, usage
from bridge.core.pair import AGENTS, HELPER, LEAD
from protocol.quota import WEEKLY, Reading
from protocol.settings import Tier

Gate = Literal["open", "admission-closed", "closed"]

ECO_FROM_PCT, BALANCED_FROM_PCT = 80, 60  # the fuller the quota, the cheaper the tier
MIN_WASTE_PCT = 10  # less is within the error of a week's projection
RUNWAY_SLACK_SECONDS = 60  # a runway that ends this near the reset was cut short by the reset
PAUSED_POLL_SECONDS = 15  # an early refresh should be noticed soon
PRESSED_POLL_SECONDS = 60  # near the line, a few minutes' work can cross it
AFTER_RESET_SECONDS = 5  # the provider needs a moment to show a new window
RECENT_RESET_SECONDS = 120  # and sometimes longer


def overridden(ledger: Ledger, now: float) -> bool:
    return now < ledger.override_until


def is_enforced(ledger: Ledger, now: float) -> bool:
    return ledger.settings.enabled and not overridden(ledger, now)


def is_paused(ledger: Ledger, agent: str, now: float) -> bool:
    return is_enforced(ledger, now) and ledger.sides[agent].pause is not None


def paused_agents(ledger: Ledger) -> list[str]:
    """Of the pair, whether or not the person has overridden their pause."""
    return [agent for agent in AGENTS if ledger.sides[agent].pause]


def gate(ledger: Ledger, now: float, account: str = HELPER) -> Gate:
    if is_paused(ledger, account, now):
        return "closed"
    return "admission-closed" if is_enforced(ledger, now) and ledger.sides[account].admission else "open"


def hit_limit(ledger: Ledger, agent: str) -> bool:
    """Whether the agent's present pause saw a real limit error."""
    pause = ledger.sides[agent].pause
    return pause is not None and pause.limit


def pause_reason(ledger: Ledger, agent: str, now: float, zone: tzinfo | None = UTC) -> str:
    """Why the agent is paused, or else why it takes no new work; empty if neither holds."""
    side, name = ledger.sides[agent], agent.title()
    if side.waits_for_person:
        return f"{name} is paused until credit is added or a cap is raised: {side.cap}"
    if side.pause:
        cause = "it hit its usage limit" if side.pause.limit else side.pause.reason
        end = expected_end(ledger, agent, now)
        when = f"at about {moment(end, now, zone)}" if end else "when a new reading allows it"
        return f"{name} is paused: {cause}. It is expected to resume {when}."
    if side.admission:
        reset = moment(max(side.admission.resets.values()), now, zone)
        return f"{name} is nearly out of quota: {side.admission.reason}. The reset is at {reset}."
    return ""


def window_key(ledger: Ledger, now: float, account: str = HELPER) -> float | None:
    """Names the window that wrap-ups and the baton are counted in. Compare with `same_window`."""
    return next((s.window.reset_epoch for s in usage(ledger, account, now).fresh), None)


def tier(ledger: Ledger, now: float) -> str:
    use = usage(ledger, HELPER, now)
    util = use.record.warn_util if use.record and use.decisive else 0
    return "eco" if util >= ECO_FROM_PCT else "balanced" if util >= BALANCED_FROM_PCT else "full"


def tier_mapping(ledger: Ledger, tier: str) -> Tier | None:
    settings = ledger.settings
    if not (settings.enabled and settings.tier_control):
        return None
    return {"full": settings.tier_full, "balanced": settings.tier_balanced, "eco": settings.tier_eco}[tier]


def drift(ledger: Ledger, now: float) -> float:
    lead, helper = (usage(ledger, agent, now).record for agent in AGENTS)
    return round1(lead.warn_util - helper.warn_util) if lead and helper else 0


def may_advise(ledger: Ledger, now: float) -> bool:
    settings = ledger.settings
    if not settings.enabled or paused_agents(ledger):
        return False
    return all(
        use.advisory and not use.throttled and not any(s.trips or s.closes_admission(settings) for s in use.fresh)
        for use in (usage(ledger, agent, now) for agent in AGENTS)
    )


def working_hours(use: Usage, now: float) -> float | None:
    """How long the agent can keep its pace. A window that resets before it runs out sets no limit."""
    runways = use.runways()
    limits = [t / HOUR for t, s in runways if t < s.window.reset_epoch - now - RUNWAY_SLACK_SECONDS]
    return min(limits, default=WEEK_HOURS) if runways else None


def lighter_side(ledger: Ledger, now: float) -> str | None:
    """The agent to give work to, in phase `balance`."""
    if not may_advise(ledger, now):
        return None
    settings = ledger.settings
    lead, helper = (working_hours(usage(ledger, agent, now), now) for agent in AGENTS)
    if lead is None or helper is None:
        return less_used_side(ledger, now)
    shorter, longer = sorted((lead, helper))
    ratio = half_up(100 * shorter / longer) if longer else 100
    if ratio < settings.min_runway_ratio and longer - shorter >= settings.min_runway_gap_hours:
        return LEAD if lead > helper else HELPER
    return None


def less_used_side(ledger: Ledger, now: float) -> str | None:
    gap = drift(ledger, now)
    return None if abs(gap) <= ledger.settings.sync_drift_pct else HELPER if gap > 0 else LEAD


def most_wasted(ledger: Ledger, now: float) -> tuple[str, float, Standing] | None:
    """The agent whose week will end furthest below the target, by how much, and that window."""
    wastes = [
        (agent, round1(ledger.settings.target_util - s.projection.projected), s)
        for agent in AGENTS
        for s in usage(ledger, agent, now).fresh
        if s.name == WEEKLY and s.kind == "no-fill" and s.projection
    ]
    return max((w for w in wastes if w[1] >= MIN_WASTE_PCT), key=lambda w: w[1], default=None)


def phase(ledger: Ledger, now: float) -> str:
    if any(is_paused(ledger, agent, now) for agent in AGENTS):
        return "paused"
    if lighter_side(ledger, now):
        return "balance"
    return "underutilized" if may_advise(ledger, now) and most_wasted(ledger, now) else "normal"


def poll_delay(ledger: Ledger, now: float) -> float:
    """Seconds until the probe, or the helper's account, should be asked again."""
    settings = ledger.settings
    records = [record for agent in AGENTS if (record := usage(ledger, agent, now).record)]
    pressure = max((max(r.gate_util, r.warn_util) for r in records), default=0)
    if paused_agents(ledger):
        base: float = PAUSED_POLL_SECONDS
    elif pressure < 50:
        base = settings.poll_seconds
    else:
        base = PRESSED_POLL_SECONDS if pressure >= min(settings.pause_at - 10, 75) else settings.poll_seconds / 2
    return min(base, settings.poll_seconds, *delays_past_resets(records, now))


def delays_past_resets(records: list[Reading], now: float) -> list[float]:
    waits = [w.reset_epoch - now for r in records for w in r.windows().values() if w.reset_epoch > 0]
    return [max(wait, 0) + AFTER_RESET_SECONDS for wait in waits if wait >= -RECENT_RESET_SECONDS]
