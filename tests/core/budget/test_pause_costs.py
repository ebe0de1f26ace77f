"""A pause costs quota, so none is begun, ended or announced for nothing."""

import io

import pytest
from rich.console import Console

from bridge.core import commands
from bridge.core.state import HUMAN
from cli.terminal.budget_explanation import explanation
from protocol.quota import from_probe
from tests.core.budget.driver import DAY, HOUR, bucket
from tests.core.budget.driver import Driver as Budget
from tests.core.driver import Driver


def test_a_rate_that_fell_only_through_the_pause_ends_it_once_a_stretch_of_work_fits():
    pair, reset = Budget(), 100 * HOUR
    pair.probe("codex", bucket("seven_day", 91, reset, rate=2))
    for hours_left, rate, is_paused in [(50, 0.13, True), (20, 0.06, True), (10, 0.04, False)]:
        pair.at(reset - hours_left * HOUR)
        pair.probe("codex", bucket("seven_day", 91, reset, rate=rate))
        assert pair.paused() == is_paused
        Console(file=(shown := io.StringIO()), width=200).print(explanation(pair.ledger, pair.now, []))
        assert ("5 more points of work would pause it again" in shown.getvalue()) == is_paused
    pair.probe("codex", bucket("seven_day", 95, reset, rate=0.16))
    assert not pair.paused()


def test_a_window_that_did_not_cause_the_pause_needs_no_room_for_a_stretch():
    pair, week = Budget(), bucket("seven_day", 91, 50 * HOUR, rate=0.1)
    pair.probe("codex", bucket("five_hour", 95, HOUR), week)
    pair.at(HOUR + 5)
    pair.probe("codex", bucket("five_hour", 0, 6 * HOUR), week)
    assert not pair.paused()


def probe(pair, five_hour, weekly, rate=2):
    buckets = [bucket("five_hour", five_hour, 4 * HOUR), bucket("seven_day", weekly, 3 * DAY, rate)]
    output = {"ok": True, "util": max(five_hour, weekly), "fetched_at": pair.now, "buckets": buckets}
    pair.do(commands.TakeReading("claude", from_probe(output, pair.now)))
    pair.wait()


@pytest.mark.parametrize(
    ("first", "then"),
    [((10, 90), (10, 92)), ((10, 90), (90, 91)), ((10, 97), (10, 98)), ((10, 90), (10, 90, None))],
    ids=["two points on", "5-hour line", "target", "no rate"],
)
def test_at_a_weeks_line_a_turn_goes_on_until(first, then):
    pair = Driver(headless=False)
    pair.types("claude")
    probe(pair, *first)
    assert pair.state.agents["claude"].pause
    assert pair.got("claude") == []
    probe(pair, *then)
    assert pair.got("claude") == ["slowdown"]


def test_a_turn_that_ends_just_past_a_weeks_line_costs_no_stop_and_nothing_new_begins():
    pair = Driver(headless=False)
    pair.types("claude")
    probe(pair, 10, 90)
    probe(pair, 16, 91)
    pair.end("claude")
    pair.do(commands.Post(HUMAN, "claude", "More work."))
    pair.until(3 * DAY)
    assert pair.got("claude") == []  # No handoff either: it has not read that mail.
    pair.until(3 * DAY + 300)
    assert [message.kind for message in pair.takes("claude")] == ["message", "resume"]


@pytest.mark.parametrize(("stopped_at", "told"), [(94, ["slowdown", "handoff"]), (95, ["slowdown"])])
def test_no_handoff_is_asked_for_that_the_limit_would_cut(stopped_at, told):
    pair = Driver(headless=False)
    pair.types("claude")
    pair.reads("claude", (90, HOUR))
    pair.wait()
    pair.takes("claude")
    pair.reads("claude", (stopped_at, HOUR))
    pair.end("claude")
    assert pair.got("claude") == told
    pair.until(HOUR + 300)
    assert pair.got("claude")[-1] == "resume"
