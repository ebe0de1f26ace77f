"""What providers really send: limits of other kinds, paid use, early resets, and several sessions at once.

Claude's figures are fixtures in the shapes that its SDK declares, since a dummy key is given none.
"""

from datetime import UTC, datetime

import pytest

from bridge.core.budget import rules
from bridge.views.budget_text import describe
from protocol.quota import Window, from_codex, from_rate_limit_event, from_usage, from_usage_report
from tests.core.budget.driver import DAY, HOUR, START, Driver, codex_limits


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat(timespec="microseconds")


def event(pair, **info):
    return pair.take("claude", from_rate_limit_event(info, pair.now, "claude-t1"))


def usage_answer(five_hour, weekly, **more):
    windows = {"five_hour": five_hour, "seven_day": weekly}
    limits = {key: {"utilization": used, "resets_at": reset and iso(reset)} for key, (used, reset) in windows.items()}
    return {"rate_limits_available": True, "rate_limits": limits | more}


def usage_report(five_hour, weekly):
    rows = {"session": five_hour, "weekly_all": weekly, "weekly_scoped": (100, DAY)}
    limits = [{"kind": kind, "percent": used, "resets_at": at and iso(at)} for kind, (used, at) in rows.items()]
    return {"rate_limits": {"limits": limits}}


def from_session(pair, session, five_hour=None, weekly=None):
    pair.at(pair.now - START + 1)
    pair.take("codex", from_codex(codex_limits(five_hour, weekly), pair.now, session))
    return [window and window["util"] for window in (pair.view["codex"]["fiveHour"], pair.view["codex"]["weekly"])]


def test_an_asked_reading_is_in_percent_and_iso_times():
    expected = (Window(37, START + HOUR), Window(1, START + DAY))
    for reading in (
        from_usage(usage_answer((37, HOUR), (1, DAY)), START),
        from_usage_report(usage_report((37, HOUR), (1, DAY)), START),
    ):
        assert (reading.five_hour, reading.weekly) == expected
    assert from_usage({"rate_limits_available": False, "rate_limits": None}, START) is None
    assert from_usage_report({"rate_limits": {"limits": None}}, START) is None


@pytest.mark.parametrize("empty", [(0, None), (0, 5 * HOUR), (12, HOUR)])
def test_a_cached_answer_cannot_end_a_pause_within_its_window_but_the_providers_own_can(empty):
    pair = Driver()
    pair.claude((92, HOUR), (40, DAY))
    pair.at(300)
    for cached in ((12, HOUR), (0, None)):
        pair.take("claude", from_usage(usage_answer(cached, (40, DAY)), pair.now))
    assert pair.paused("claude")
    pair.take("claude", from_usage_report(usage_report(empty, (40, DAY)), pair.now))
    assert not pair.paused("claude")


@pytest.mark.parametrize("refilled", [((0, 6 * HOUR), (0, 7 * DAY)), ((20, 4 * HOUR), (8, 3 * DAY))])
def test_new_quota_ends_a_limit_at_once(refilled):
    pair = Driver()
    pair.codex((100, 4 * HOUR), (40, 3 * DAY))
    pair.limit("codex")
    pair.at(HOUR)
    pair.codex((100, 4 * HOUR), (40, 3 * DAY))
    assert pair.paused()
    pair.codex(*refilled)
    assert pair.gate == "open"


def test_a_new_window_is_no_relief_while_another_is_full():
    pair = Driver()
    pair.codex((100, 4 * HOUR), (100, 3 * DAY))
    pair.limit("codex")
    pair.at(HOUR)
    pair.codex((0, 6 * HOUR), (100, 3 * DAY))
    assert pair.follow_reviews() == 3 * DAY


def test_one_models_limit_keeps_its_reset_while_other_windows_come_and_go():
    pair = Driver()
    pair.claude((60, HOUR), (40, 3 * DAY))
    event(pair, status="rejected", rateLimitType="seven_day_opus", resetsAt=START + 2 * DAY)
    assert not pair.paused("claude")  # Claude Code may go on with another model.
    pair.limit("claude")
    pair.at(2 * HOUR)
    pair.claude((0, 7 * HOUR), (40, 3 * DAY))
    assert pair.follow_reviews("claude") == 2 * DAY


def test_over_100_percent_is_full():
    pair = Driver()
    pair.claude((102, HOUR))
    pair.codex((102, HOUR))
    assert [pair.view[agent]["gateUtil"] for agent in ("claude", "codex")] == [100, 100]
    assert pair.view["pauseSide"] == "both"


@pytest.mark.parametrize(
    ("info", "seconds"),
    [
        ({"status": "rejected", "rateLimitType": "five_hour", "resetsAt": START + HOUR}, HOUR),
        ({"status": "allowed", "rateLimitType": "seven_day_opus", "resetsAt": START + DAY}, DAY),
        ({"status": "allowed"}, 5 * HOUR),
    ],
)
@pytest.mark.parametrize("sign", ["isUsingOverage", "overageInUse"])
def test_paid_use_pauses_until_the_reset_unless_the_person_allows_it(info, seconds, sign):
    pair = Driver()
    pair.claude((50, HOUR), (40, 3 * DAY))
    event(pair, **{sign: True}, **info)
    pair.step(rules.take_success(pair.ledger, "claude", pair.now))
    pair.at(60)
    pair.claude(weekly=(41, 3 * DAY))
    assert pair.paused("claude")
    assert "Claude is paused" in describe(pair.ledger, pair.now)
    pair.configure(allow_overage=True)
    assert not pair.paused("claude")
    pair.configure()
    assert pair.follow_reviews("claude") == seconds + 300


def test_allowing_paid_use_lifts_the_lines_only_of_an_account_that_offers_it():
    pair = Driver(allow_overage=True)
    pair.codex((95, HOUR))
    pair.claude((95, HOUR))
    assert pair.view["pauseSide"] == "both"
    pair.take("claude", from_usage(usage_answer((95, HOUR), (9, DAY), extra_usage={"is_enabled": True}), START))
    assert pair.view["pauseSide"] == "codex"
    pair.take("codex", from_codex(codex_limits((100, HOUR)) | {"credits": {"hasCredits": True}}, START))
    assert (pair.view["paused"], pair.gate) == (False, "open")
    pair.limit("codex")
    assert pair.follow_reviews() == HOUR


def test_an_older_window_from_another_session_never_lifts_a_pause():
    pair = Driver()
    pair.claude((92, HOUR), (40, DAY))
    for second in (1, 2, 3):
        pair.at(second)
        pair.claude((12, HOUR - 1000), (40 + second, DAY), session="other")
    assert (pair.view["claude"]["fiveHour"]["util"], pair.paused("claude")) == (92, True)


def test_sparse_and_late_readings_of_other_sessions_undo_nothing():
    pair = Driver()
    assert from_session(pair, "codex-t1", (92, HOUR), (40, DAY)) == [92, 40]
    assert from_session(pair, "codex-t2", weekly=(41, DAY)) == [92, 41]
    assert from_session(pair, "codex-t2", (20, HOUR)) == [92, 41]
    assert from_session(pair, "codex-t3", (12, HOUR - 1000), (39, DAY)) == [92, 41]
    assert pair.paused()
    assert from_session(pair, "", (12, HOUR - 1000), (39, DAY)) == [12, 39]  # As after a login to another account.
