"""The agents' own readings: what is logged, what is believed, and the burn rate."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.core.budget import rules
from bridge.core.budget.ledger import Ledger
from bridge.views.budget_text import describe
from protocol.events.budget import QuotaDropped, QuotaRead
from tests.core.budget.driver import DAY, HOUR, START, Driver, bucket


def five_hour(pair, agent="codex"):
    return pair.view[agent]["fiveHour"]


def test_an_unchanged_reading_is_logged_every_five_minutes_despite_a_wobbling_reset():
    pair = Driver()
    for second in range(0, 1000, 10):
        pair.at(second)
        pair.codex((40, HOUR + second % 3))
    assert [at - START for event, at in pair.log if isinstance(event, QuotaRead)] == [0, 300, 600, 900]


def test_an_absent_window_changes_nothing_and_is_never_zero():
    pair = Driver()
    pair.codex((40, HOUR))
    assert pair.view["codex"]["weekly"] is None
    pair.codex(weekly=(7, DAY))
    assert five_hour(pair)["util"] == 40


@pytest.mark.parametrize(
    "window", [(float("nan"), HOUR), (-5, HOUR), (250, HOUR), ("lots", HOUR), (95, -HOUR), (95, 900 * DAY)]
)
@pytest.mark.parametrize(("before", "paused"), [(10, False), (95, True)])
def test_an_impossible_window_warns_once_and_moves_no_gate(window, before, paused):
    pair = Driver()
    pair.codex((before, HOUR))
    produced = pair.codex(window) + pair.codex(window)
    assert [type(event) for event in produced] == [QuotaDropped]
    assert (five_hour(pair)["util"], pair.paused()) == (before, paused)
    assert "a reading was dropped" in describe(pair.ledger, pair.now)


def test_a_bad_window_does_not_cost_the_good_one_beside_it():
    pair = Driver()
    pair.codex((250, HOUR), (33, DAY))
    assert (five_hour(pair), pair.view["codex"]["weekly"]["util"]) == (None, 33)


def test_a_redrawn_status_line_is_no_new_reading():
    pair = Driver()
    pair.claude((40, HOUR), (20, DAY), cost=1)
    pair.at(900)
    assert pair.claude((40, HOUR), (20, DAY), cost=1) == []
    pair.at(2 * HOUR)
    assert pair.claude(weekly=(20, DAY), cost=1) == []
    pair.claude(weekly=(20, DAY), cost=2)
    assert pair.view["claude"]["fetchedAt"] == pair.now


def test_a_lower_figure_counts_only_from_a_response_known_to_be_later():
    pair = Driver()
    pair.claude((95, HOUR), cost=5)
    pair.at(10)
    pair.claude((20, HOUR), cost=4)
    pair.claude((20, HOUR), session="other", cost=9)
    assert (five_hour(pair, "claude")["util"], pair.paused("claude")) == (95, True)
    pair.claude((21, HOUR), session="other", cost=10)
    assert (five_hour(pair, "claude")["util"], pair.paused("claude")) == (21, False)


@pytest.mark.parametrize(("moved", "util"), [(600, 95), (601, 20), (-601, 95)])
def test_a_later_reset_is_a_new_window_and_an_earlier_one_an_old_window(moved, util):
    pair = Driver()
    pair.claude((95, HOUR))
    pair.claude((20, HOUR + moved), session="other")
    assert five_hour(pair, "claude")["util"] == util


def test_the_newest_source_wins_but_not_with_an_empty_record():
    pair = Driver()
    pair.codex((40, HOUR))
    pair.at(10)
    pair.probe("codex", bucket("five_hour", 45, HOUR, rate=7))
    assert (five_hour(pair)["util"], five_hour(pair)["burnRate"]) == (45, 7)
    pair.at(20)
    pair.codex((46, HOUR))
    pair.at(30)
    pair.probe("codex")
    assert (five_hour(pair)["util"], pair.view["codex"]["source"]) == (46, "codex")


def test_the_rate_starts_as_the_slope_over_the_whole_span_then_decays():
    pair = Driver()
    for minute in range(61):  # a burst of 10 points, then nothing
        pair.at(minute * 60)
        pair.codex((min(minute, 5) * 2, 5 * HOUR))
        assert five_hour(pair).get("burnConfident", False) == (minute == 60)
    assert (five_hour(pair)["burnRate"], five_hour(pair)["runwaySeconds"]) == (10, 4 * HOUR)
    pair.at(3 * HOUR)  # one half-life at no burn
    pair.codex((10, 5 * HOUR))
    assert five_hour(pair)["burnRate"] == 5
    pair.at(6 * HOUR)
    pair.codex((1, 11 * HOUR))
    assert five_hour(pair)["burnRate"] == 5


def test_a_learned_rate_lifts_the_pause_line():
    pair = Driver()
    for step in range(13):
        pair.at(step * 300)
        pair.codex((88 + step / 6 - 1, 5 * HOUR))
    pair.at(HOUR + 300)
    pair.codex((91.5, 5 * HOUR))
    assert 93 < pair.view["dynamicPauseLine"]["codex"] < 96
    assert pair.gate == "admission-closed"


windows = st.none() | st.tuples(st.integers(-5, 110), st.sampled_from([-9, 500, HOUR, 5 * HOUR, 3 * DAY]))
moves = st.tuples(st.sampled_from(["codex", "claude", "probe", "limit"]), st.integers(-900, 4000), windows, windows)


@settings(derandomize=True, database=None, deadline=None, max_examples=120)
@given(st.lists(moves, max_size=25))
def test_any_history_replays_round_trips_and_settles(history):
    pair = Driver()
    for kind, wait, short, long in history:
        pair.at(pair.now - START + wait)
        if kind == "limit":
            pair.limit("codex", short and short[1])
        elif kind == "probe":
            pair.probe("codex", *([bucket("five_hour", *short, rate=6, runway=900)] if short else []))
        elif short or long:
            getattr(pair, kind)(short, long)
        pair.advice()
        assert pair.step(()) == []
        assert list(rules.advise(pair.ledger, pair.now, turn_running=False, active=True, cooldown_free=True)) == []
    assert describe(pair.ledger, pair.now)
    assert pair.replayed() == pair.ledger == msgspec.json.decode(msgspec.json.encode(pair.ledger), type=Ledger)
    assert max(pair.follow_reviews("codex"), pair.follow_reviews("claude")) <= 3 * DAY + 300


def test_the_ledger_does_not_grow_with_history():
    pair = Driver()
    for index in range(300):
        pair.at(index * 400)
        pair.claude((index % 100, index * 400 + HOUR), session=f"session-{index}")
    assert len(msgspec.json.encode(pair.ledger)) < 6000
