"""Advice to the lead, given once for each episode."""

from collections.abc import Iterator
from datetime import UTC, tzinfo

from bridge.core.budget import queries
from bridge.core.budget.ledger import Ledger
from bridge.core.budget.units import HOUR, WEEK_HOURS, moment, percent, same_window, span
from bridge.core.budget.usage import usage
from bridge.core.pair import AGENTS, HELPER, LEAD
from protocol.events.base import Event
from protocol.events.budget import Directed, Fingerprint, Fingerprinted


def advise(ledger: Ledger, now: float, *, turn_running: bool, active: bool, cooldown_free: bool) -> Iterator[Event]:
    """`turn_running` is about the helper; `active` says that the pair has worked lately.

    Whoever sends an `underutilized` directive takes the cooldown that pairs share.
    """
    yield from _announce_admission(ledger, now, turn_running)
    yield from _advise_pace(ledger, now, turn_running or active, cooldown_free)


def _announce_admission(ledger: Ledger, now: float, turn_running: bool) -> Iterator[Event]:
    last = ledger.fingerprints.get("admission")
    if ledger.sides[HELPER].admission is None:
        if last:
            yield Fingerprinted("admission", None)
        return
    if turn_running or queries.paused_agents(ledger) or queries.gate(ledger, now) == "open":
        return
    if mark := _new_admission_mark(ledger, last, now):
        yield Fingerprinted("admission", mark)
        yield Directed("admission", admission_text(ledger, now))


def _new_admission_mark(ledger: Ledger, last: Fingerprint | None, now: float) -> Fingerprint | None:
    members = {agent: usage(ledger, agent, now) for agent in AGENTS if ledger.sides[agent].admission}
    mark = Fingerprint("+".join(members), max(use.gate_reset for use in members.values()))
    uncertain = not all(use.certain for use in members.values())
    return None if _repeats(mark, last) or (uncertain and last and last.subject == mark.subject) else mark


def _advise_pace(ledger: Ledger, now: float, working: bool, cooldown_free: bool) -> Iterator[Event]:
    last, mark = ledger.fingerprints.get("advice"), None
    if not queries.paused_agents(ledger) and not ledger.just_recovered:
        if not all(usage(ledger, agent, now).advisory for agent in AGENTS):
            return
        mark = _pace_mark(ledger, now)
    if _repeats(mark, last):
        return
    if mark and working and queries.gate(ledger, now) == "open":
        yield from _give_advice(ledger, mark, cooldown_free, now)
    elif last:
        yield Fingerprinted("advice", None)


def _give_advice(ledger: Ledger, mark: Fingerprint, cooldown_free: bool, now: float) -> Iterator[Event]:
    yield Fingerprinted("advice", mark)
    if (phase := queries.phase(ledger, now)) == "balance" or cooldown_free:
        yield Directed(phase, pace_text(ledger, now))


def _pace_mark(ledger: Ledger, now: float) -> Fingerprint | None:
    if lighter := queries.lighter_side(ledger, now):
        record = usage(ledger, lighter, now).record
        return Fingerprint(f"balance:{lighter}", record.five_hour.reset_epoch if record and record.five_hour else 0)
    return Fingerprint("underutilized") if queries.phase(ledger, now) == "underutilized" else None


def _repeats(mark: Fingerprint | None, last: Fingerprint | None) -> bool:
    return bool(mark and last and mark.subject == last.subject and same_window(mark.reset, last.reset))


def admission_text(ledger: Ledger, now: float, zone: tzinfo | None = UTC) -> str:
    return (
        f"{queries.pause_reason(ledger, HELPER, now, zone)} Give it no new work. To finish what is in hand, steer "
        f"a running turn, or reply with wrap_up: true (at most {ledger.settings.wrap_up_quota} in this "
        "window). A reply with defer: true waits until the gate opens."
    )


def pace_text(ledger: Ledger, now: float, zone: tzinfo | None = UTC) -> str:
    """The advice of the present phase; empty if it has none."""
    if lighter := queries.lighter_side(ledger, now):
        hours = {agent: queries.working_hours(usage(ledger, agent, now), now) for agent in AGENTS}
        if None in hours.values():
            basis = f"{lighter.title()} has used {abs(queries.drift(ledger, now)):g} points less of its quota"
        else:
            lasts = (f"{agent.title()}'s quota {_lasts(h or 0)}" for agent, h in hours.items())
            basis = "At the present pace " + " and ".join(lasts)
        if lighter == LEAD:
            return f"{basis}. Do more of the coming work yourself."
        return f"{basis}. Give {lighter.title()} more of the coming work."
    if queries.may_advise(ledger, now) and (wasted := queries.most_wasted(ledger, now)):
        agent, waste, week = wasted
        return (
            f"At the present pace about {percent(waste)} of {agent.title()}'s {week.label} quota will "
            f"expire unused at {moment(week.window.reset_epoch, now, zone)}. If useful work is waiting, "
            "take on more of it in parallel."
        )
    return ""


def _lasts(hours: float) -> str:
    return "outlasts its resets" if hours == WEEK_HOURS else f"lasts {span(hours * HOUR)}"
