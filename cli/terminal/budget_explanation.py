"""What `abg budget --explain` adds: the arithmetic and the events behind the phase."""

from collections.abc import Iterable, Iterator
from itertools import islice

from rich.console import Group, RenderableType
from rich.text import Text

import protocol.events.budget as events
from bridge.core.budget import endings, pacing, queries
from bridge.core.budget.ledger import EVENTS, Ledger
from bridge.core.budget.lines import Standing, crowd_margin
from bridge.core.budget.units import percent, span, window_label
from bridge.core.budget.usage import usage
from bridge.core.pair import AGENTS
from bridge.views.budget import reviewed
from bridge.views.times import local_time
from cli.terminal.budget_view import grid, indented, plain
from protocol.events import resumes
from protocol.events.base import Record
from protocol.settings import BudgetSettings
from store.reader import Log

EXPLAINING_DECISIONS, EXPLAINING_READINGS = 12, 6  # with the arithmetic, about a screen and a half
_RELEASES = {
    "reading": "the figures allow it",
    "trial": "on trial: its window reset, and no reading came",
    "limit-over": "the limit is over",
    "disabled": "budget coordination was turned off",
}
_UNTOLD = (events.QuotaRead, events.ResumeExpected, events.Fingerprinted)  # figures, or only bookkeeping
DECISIONS = (
    *(kind for kind in EVENTS if kind not in _UNTOLD),
    events.Directed,
    resumes.CheckpointSaved,
    resumes.GuardRecordFound,
    resumes.ResumeClaimed,
    resumes.ResumeDegraded,
    resumes.ResumeTombstoned,
)


def explaining_records(log: Log, through: int) -> list[Record]:
    """Readings are many, so they are counted apart: they must not crowd out the decision that they led to."""
    decisions = islice(log.select(*DECISIONS, through=through, newest_first=True), EXPLAINING_DECISIONS)
    readings = islice(log.select(events.QuotaRead, through=through, newest_first=True), EXPLAINING_READINGS)
    return sorted([*decisions, *readings], key=lambda record: record.seq)


def explanation(ledger: Ledger, now: float, records: Iterable[Record]) -> RenderableType:
    """The arithmetic behind the phase, then `records`, oldest first. It follows the overview."""
    ledger = reviewed(ledger, now)
    parts: list[RenderableType] = []
    for agent in AGENTS:
        for standing in usage(ledger, agent, now).fresh:
            sums = _arithmetic(standing, ledger.settings, ledger.sides[agent].sessions)
            rows = [(Text(name), Text(sum_)) for name, sum_ in sums]
            if endings.would_trip_again(ledger, agent, standing, now):
                points = endings.stretch(standing, ledger.settings, ledger.sides[agent].sessions)
                rows.append((Text("resume"), Text(f"not yet: {points:.3g} more points of work would pause it again")))
            parts += ["", Text(f"{agent.title()}, {standing.label} window", "bold"), indented(grid(rows, 9))]
    parts += ["", Text("Phase", "bold"), *(indented(Text(line)) for line in _phase_reasons(ledger, now))]
    rows = [(Text(f"#{r.seq} {local_time(r.at, now)}", "dim"), plain(_told(r.event, now))) for r in records]
    parts += ["", Text("Events", "bold"), indented(grid(rows) if rows else Text("none yet"))]
    return Group(*parts)


def _arithmetic(standing: Standing, settings: BudgetSettings, sessions: int) -> Iterator[tuple[str, str]]:
    if standing.kind == "paid":
        yield "class", "paid: budget.allowOverage is on, and the provider offers paid use, so no line applies"
        return
    crowd = crowd_margin(standing.name, sessions, settings)
    util, target, floor = standing.window.util, round(settings.target_util - crowd, 2), settings.pause_at - crowd
    if crowd:
        yield "sessions", f"{sessions} at work lower the target and the lines by {crowd:.3g}"
    if p := standing.projection:
        horizon = settings.finishing_horizon_minutes / 60
        yield "projected", f"{util:g} + {p.rate:g}/h × {p.hours:.2f} h = {p.projected:.2f} at the reset"
        yield "margin", f"{p.rate:g}/h × {horizon:.3g} h, within 1 to 10 = {p.margin:.2f}"
        reserve = f"{settings.reserve_slope_pct_per_hour:g}/h × {p.hours:.2f} h"
        yield "reserve", f"{reserve}, at most {settings.reserve_max_pct:g} = {p.reserve:.2f}"
        if standing.kind == "will-fill":
            line = f"{target:g} - {p.margin:.2f} - {p.reserve:.2f}, at least {floor:.4g}"
            yield "line", f"{line} = {p.line:.2f}"
    meaning = {
        "unrated": "no confident burn rate, so the fixed line applies",
        "will-fill": f"it is projected past the target of {target:g}",
        "capped": f"it is at the target of {target:g}, or near it as the reset comes",
        "no-fill": f"it resets before it reaches the target of {target:g}",
    }
    yield "class", f"{standing.kind}: {meaning[standing.kind]}"
    verdict = f"{util:g} is {'at or over' if standing.trips else 'under'} the line of {standing.pause_line:.4g}"
    pause = "its own pause" if standing.kind == "unrated" else "a pause"
    resumes = "" if standing.resume_line is None else f"; {pause} ends under {standing.resume_line:.4g}"
    yield "pause", verdict + resumes
    why = standing.closes_admission(settings)
    yield "admission", f"closes: {why}" if why else "no reason to close"


def _phase_reasons(ledger: Ledger, now: float) -> Iterator[str]:
    settings, phase = ledger.settings, queries.phase(ledger, now)
    if phase == "paused":
        yield f"paused: {' and '.join(map(str.title, queries.paused_agents(ledger)))} may not resume yet"
        return
    if not queries.may_advise(ledger, now):
        yield f"{phase}: advice needs usable figures from both agents, with neither at a line"
        return
    claude, codex = (queries.working_hours(usage(ledger, agent, now), now) for agent in AGENTS)
    if claude is None or codex is None:
        drift = queries.drift(ledger, now)
        yield f"Claude's use less Codex's is {drift:g} points; balance takes over {settings.sync_drift_pct:g}"
    else:
        yield (
            f"runways: Claude {span(claude * 3600)}, Codex {span(codex * 3600)}; balance takes a ratio under "
            f"{settings.min_runway_ratio:g}% and a gap of {settings.min_runway_gap_hours:g} h"
        )
    if wasted := queries.most_wasted(ledger, now):
        yield f"{wasted[0].title()}'s week is projected {wasted[1]:g} points short of the target"
    yield f"so the phase is {phase}"


def _told(event: object, now: float) -> str:
    who = str(getattr(event, "agent", "")).title()
    told = (
        _of_figures(event, who) or _of_limits(event, who, now) or _of_gates(event, who, now) or _of_resumes(event, who)
    )
    return told or f"{who} {type(event).__name__}".strip()


def _of_figures(event: object, who: str) -> str:
    match event:
        case events.QuotaRead(reading=reading):
            figures = (f"{window_label(name, w)} {percent(w.util)}" for name, w in reading.windows().items())
            return f"{who} read from {reading.source}: {', '.join(figures) or 'no figures'}"
        case events.QuotaDropped():
            return f"{who}'s reading was dropped: {event.reason}"
        case events.ProbeFailed():
            return f"{who}'s probe failed: {event.reason}"
        case events.Configured():
            return "settings loaded" + (f"; {event.broken}" if event.broken else "")
    return ""


def _of_limits(event: object, who: str, now: float) -> str:
    match event:
        case events.LimitHit() if event.cap:
            return f"{who} hit a limit that needs the person: {event.cap}"
        case events.LimitHit():
            end = "next try" if event.backoff else "reset"
            return f"{who} hit its limit; {end} at {local_time(event.until, now)}"
        case events.LimitPassed():
            return f"{who} completed a turn after its limit"
        case events.ResetSeen():
            return f"{who} went on after its reset, or the person lifted its cap"
    return ""


def _of_gates(event: object, who: str, now: float) -> str:
    match event:
        case events.Tripped():
            return f"{who} tripped: {event.reason}"
        case events.Paced():
            return pacing.describe(event, now, None) if event.room else f"{who} is no longer paced"
        case events.Recovered():
            return f"{who} recovered: {_RELEASES[event.how]}"
        case events.AdmissionClosed():
            return f"{who}'s admission closed: {event.reason}"
        case events.AdmissionOpened():
            return f"{who}'s admission opened: {_RELEASES[event.how]}"
        case events.Overridden():
            return f"the person overrode the budget until {local_time(event.until, now)}"
        case events.Directed():
            return f"Claude was advised: {event.name}"
    return ""


def _of_resumes(event: object, who: str) -> str:
    match event:
        case resumes.CheckpointSaved():
            return f"{who} wrote a checkpoint"
        case resumes.GuardRecordFound():
            return f"{who} was stopped by agent-quota-guard"
        case resumes.ResumeClaimed():
            return f"{who} is to resume {'; '.join(event.work)}"
        case resumes.ResumeDegraded():
            return f"{who} did not acknowledge its resume"
        case resumes.ResumeTombstoned():
            return f"{who}'s resume is settled: {event.outcome}"
    return ""
