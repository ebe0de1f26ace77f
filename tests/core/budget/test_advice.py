from bridge.core.budget import queries
from tests.core.budget.driver import DAY, HOUR, Driver, bucket


def drifted():
    pair = Driver()
    pair.claude((60, 4 * HOUR))
    pair.codex((10, 4 * HOUR))
    return pair


def underused():
    pair = Driver()
    for agent in ("claude", "codex"):
        pair.probe(agent, bucket("seven_day", 20, DAY, rate=0.5))
    return pair


def test_balance_is_advised_once_for_each_window():
    pair = drifted()
    assert pair.advice() == ["balance"]
    pair.codex((11, 4 * HOUR + 400))
    assert pair.advice() == []
    pair.codex((0, 9 * HOUR))
    assert pair.advice() == ["balance"]


def test_an_idle_pair_is_advised_only_when_it_works_again():
    pair = drifted()
    assert (pair.advice(active=False), pair.advice(active=False, turn_running=True)) == ([], ["balance"])


def test_an_idle_agents_own_reading_serves_for_advice_until_its_reset():
    pair = drifted()
    pair.at(3 * HOUR)
    assert (pair.view["phase"], pair.view["lighter"]) == ("balance", "codex")
    pair.at(4 * HOUR)
    assert pair.view["phase"] == "normal"


def test_quota_about_to_expire_does_not_shorten_a_runway():
    pair = Driver()
    pair.probe("claude", bucket("five_hour", 10, HOUR, rate=5, runway=HOUR))
    pair.probe("codex", bucket("seven_day", 60, 3 * DAY, rate=2, runway=20 * HOUR))
    assert queries.lighter_side(pair.ledger, pair.now) == "claude"
    assert pair.view["runway"]["claude"]["seconds"] == HOUR


def test_the_loser_of_the_cooldown_stays_silent_for_that_episode():
    winner, loser = underused(), underused()
    assert (winner.advice(), winner.advice()) == (["underutilized"], [])
    assert (loser.advice(cooldown_free=False), loser.advice()) == ([], [])


def test_admission_is_announced_after_the_turn_and_once_for_each_closing():
    pair = Driver()
    pair.codex((86, 4 * HOUR))
    assert (pair.advice(turn_running=True), pair.advice(), pair.advice()) == ([], ["admission"], [])
    pair.at(HOUR)
    assert pair.advice() == []
    pair.codex((5, 4 * HOUR))
    assert pair.advice() == []
    pair.codex((86, 4 * HOUR))
    assert pair.advice() == ["admission"]


def test_no_advice_during_a_pause_nor_before_the_next_reading_after_it():
    pair = drifted()
    pair.advice()
    pair.limit("codex", reset=100)
    assert pair.advice() == []
    pair.at(100)
    assert pair.advice() == []
    pair.codex((11, 4 * HOUR))
    assert pair.advice() == ["balance"]
