"""Pauses, admission, limit errors and overrides."""

import pytest

from bridge.core.budget import queries, rules
from bridge.views.budget import snapshot
from protocol.events.budget import Overridden, Recovered
from protocol.settings import Tier
from tests.core.budget.driver import DAY, HOUR, START, Driver, bucket


def test_with_no_data_everything_is_open():
    pair = Driver()
    assert (pair.view, pair.gate, pair.paused(), pair.advice()) == (None, "open", False, [])
    assert rules.next_change(pair.ledger, START) is None


def test_an_unrated_window_holds_only_the_pause_that_it_tripped():
    pair = Driver()
    pair.codex((95, HOUR), (60, 3 * DAY))
    pair.at(60)
    pair.codex((50, HOUR))
    assert pair.paused()
    pair.at(HOUR + 5)
    pair.codex((40, 6 * HOUR), (60, 3 * DAY))
    assert not pair.paused()


@pytest.mark.parametrize("grace", [0, 300, 3600])
def test_without_data_both_holds_end_on_trial_after_the_last_reset(grace):
    pair = Driver(reset_grace_seconds=grace)
    pair.codex((95, HOUR))
    pair.at(HOUR + grace - 1)
    assert pair.gate == "closed"
    assert Recovered("codex", "trial") in pair.at(HOUR + grace)
    assert pair.gate == "open"


def test_a_trial_waits_for_every_tripped_window():
    pair = Driver()
    pair.claude((95, HOUR), (91, DAY))
    assert pair.follow_reviews("claude") == DAY + 300


def test_a_query_sees_a_reset_that_passed_with_the_daemon_down_and_changes_nothing():
    pair = Driver()
    pair.codex((95, HOUR))
    assert snapshot(pair.ledger, START + DAY)["gateState"] == "open"
    assert pair.ledger == pair.replayed()


def test_a_limit_error_wins_over_a_low_reading_and_ends_at_its_reset():
    pair = Driver()
    pair.limit("codex", reset=900)
    pair.codex((3, HOUR))
    assert queries.hit_limit(pair.ledger, "codex")
    assert pair.view["resumeAfterEpoch"] == START + 900
    assert pair.follow_reviews() == 900
    assert not queries.hit_limit(pair.ledger, "codex")


@pytest.mark.parametrize("reset", [4, 2 * HOUR])
@pytest.mark.parametrize("weekly", [None, (60, 3 * DAY)])
def test_a_limit_takes_the_reset_of_a_full_window_just_read_and_opens_both_gates_then(reset, weekly):
    pair = Driver()
    pair.codex((100, reset), weekly)
    pair.limit("codex")
    assert pair.follow_reviews() == reset
    assert pair.gate == "open"


def test_a_limit_does_not_borrow_the_reset_of_a_window_with_room():
    pair = Driver()
    pair.codex((70, 4 * HOUR))
    pair.limit("codex")
    assert pair.follow_reviews() == 300


def test_the_backoff_doubles_to_an_hour_and_starts_afresh_after_a_success():
    pair, waits = Driver(), []
    for attempt in range(7):
        if attempt == 6:
            pair.step(rules.take_success(pair.ledger, "claude", pair.now))
        began = pair.now - START
        pair.limit("claude")
        pair.limit("claude")  # the person tries too
        waits.append((pair.follow_reviews("claude") - began) / 60)
    assert waits == [5, 10, 20, 40, 60, 60, 5]


def test_a_resumed_turn_that_meets_the_limit_again_backs_off_unless_the_reset_is_later():
    pair = Driver()
    pair.limit("codex", reset=10)
    pair.follow_reviews()
    pair.limit("codex", reset=15)
    assert pair.follow_reviews() == 310
    pair.limit("codex", reset=DAY)
    assert pair.follow_reviews() == DAY


@pytest.mark.parametrize("reset", [-HOUR, 900 * DAY, float("nan")])
def test_a_limit_with_an_impossible_reset_backs_off(reset):
    pair = Driver()
    pair.limit("codex", reset)
    assert pair.follow_reviews() == 300


def test_a_completed_turn_ends_a_limit():
    pair = Driver()
    pair.limit("codex", reset=DAY)
    pair.step(rules.take_success(pair.ledger, "codex", pair.now))
    assert not pair.paused()


@pytest.mark.parametrize(("weekly", "still_paused"), [(50, False), (93, True)])
def test_an_agent_that_resumes_itself_is_believed_about_that_window_only(weekly, still_paused):
    pair = Driver()
    pair.claude((100, HOUR), (weekly, 3 * DAY))
    pair.limit("claude")
    pair.at(HOUR - 20)
    pair.run(rules.take_reset(pair.ledger, "claude", pair.now))
    assert pair.paused("claude") == still_paused


def test_an_override_opens_the_gate_until_it_ends_or_a_limit_is_hit():
    pair = Driver()
    pair.codex((95, 4 * HOUR))
    pair.step([Overridden(START + 1800)])
    assert (pair.gate, pair.view["paused"]) == ("open", False)
    pair.at(1800)
    assert pair.gate == "closed"
    pair.step([Overridden(START + HOUR)])
    pair.limit("codex")
    assert pair.gate == "closed"


def test_turning_the_budget_off_releases_everything():
    pair = Driver()
    pair.codex((100, HOUR))
    pair.limit("codex")
    assert Recovered("codex", "disabled") in pair.configure(enabled=False)
    assert (pair.gate, pair.view, pair.codex((99, HOUR)), pair.limit("codex")) == ("open", None, [], [])


def test_a_changed_line_applies_at_once():
    pair = Driver()
    pair.codex((75, HOUR))
    assert not pair.paused()
    pair.configure(pause_at=70)
    assert pair.paused()


def test_a_clock_set_back_neither_resumes_nor_revives_an_old_pause():
    pair = Driver()
    pair.codex((95, HOUR))
    pair.at(-400 * DAY)
    assert pair.paused()
    pair.at(2 * HOUR)
    assert not pair.paused()
    pair.at(60)
    assert not pair.paused()
    pair.codex((20, HOUR))
    assert pair.view["codex"]["gateUtil"] == 20


def test_the_window_key_is_the_first_fresh_reset():
    pair = Driver()
    pair.codex((86, HOUR), (10, DAY))
    keys = [queries.window_key(pair.ledger, START + t) for t in (0, HOUR, DAY)]
    assert keys == [START + HOUR, START + DAY, None]


def test_only_configured_tiers_are_sent_and_only_under_tier_control():
    tiers = {"tier_full": Tier(effort="high"), "tier_eco": Tier(model="small")}
    on, off = Driver(tier_control=True, **tiers), Driver(**tiers)
    names = ("full", "balanced", "eco")
    assert [queries.tier_mapping(on.ledger, n) for n in names] == [
        Tier(effort="high"),
        None,
        Tier(model="small"),
    ]
    assert [queries.tier_mapping(off.ledger, n) for n in names] == [None] * 3


@pytest.mark.parametrize(
    ("util", "reset", "delay"),
    [(10, HOUR, 300), (50, HOUR, 150), (75, HOUR, 60), (95, HOUR, 15), (10, 20, 25), (10, -60, 5)],
)
def test_polls_come_sooner_under_pressure_and_at_a_reset(util, reset, delay):
    pair = Driver()
    pair.probe("codex", bucket("five_hour", util, reset))
    assert queries.poll_delay(pair.ledger, START) == delay
