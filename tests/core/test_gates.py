"""Admission, wrap-ups, `defer`, advice and tiers, on the pure core."""

import pytest

from bridge.core import commands
from protocol import control
from protocol.events.mail import MessagesSent
from protocol.events.process import Detached
from protocol.events.turns import InterruptRequested, ThreadBound
from protocol.settings import Tier
from tests.core.budget.driver import DAY, HOUR, START
from tests.core.driver import Driver

NEARLY_FULL = (86, HOUR)
TIERS = {"tier_full": Tier("big", "high"), "tier_balanced": Tier(effort="medium"), "tier_eco": Tier("small", "low")}


def finishes_a_turn(pair, **options):
    pair.codex_works(**options)
    pair.end("codex", says="Done.")


def test_closed_admission_lets_through_steers_and_two_wrap_ups_in_a_window():
    pair = Driver(headless=False)
    pair.reads("codex", NEARLY_FULL)
    assert pair.reply() == pair.reply(on_busy="steer") == "budget_admission"
    pair.codex_works(wrap_up=True)
    assert pair.reply(wrap_up=True, on_busy="reject") == "busy_reject"
    pair.codex_works(on_busy="steer", wrap_up=True)
    pair.end("codex", says="Done.")
    finishes_a_turn(pair, wrap_up=True)
    pair.restart()
    pair.reads("codex", (87, HOUR + 590))
    assert pair.reply(wrap_up=True) == "budget_admission"
    pair.reads("codex", (87, 5 * HOUR))
    finishes_a_turn(pair, wrap_up=True)
    assert pair.got("codex") == ["wrap_up", "message", "wrap_up", "wrap_up"]


def test_a_wrap_up_that_never_reached_codex_is_given_back():
    pair = Driver(headless=False, wrap_up_quota=1)
    pair.reads("codex", NEARLY_FULL)
    lost = pair.reply(wrap_up=True)
    assert pair.reply(wrap_up=True) == "budget_admission"
    pair.do(commands.Bounce("codex", lost.id, "refused", for_good=True))
    assert pair.reply(wrap_up=True).kind == "wrap_up"


def test_a_closed_gate_refuses_wrap_ups_and_steers_too():
    pair = Driver(headless=False)
    pair.codex_works()
    pair.reads("codex", (92, HOUR))
    assert pair.reply(wrap_up=True) == pair.reply(on_busy="steer") == "budget_paused"


@pytest.mark.parametrize("used", [86, 92])
def test_deferred_replies_wait_for_the_gate_and_keep_their_order(used):
    pair = Driver(headless=False)
    pair.reads("codex", (used, HOUR))
    pair.reply("first", defer=True)
    pair.reply("second", defer=True)
    pair.until(HOUR + 299)
    assert pair.got("codex") == []
    pair.until(HOUR + 300)
    for text in ("first", "second"):
        assert [message.text for message in pair.takes("codex")] == [text]
        pair.end("codex", says="Done.")


def test_a_deferred_interrupt_stops_no_turn():
    pair = Driver(headless=False)
    pair.codex_works()
    pair.reads("codex", NEARLY_FULL)
    pair.reply(on_busy="interrupt", defer=True)
    pair.until(DAY)
    assert not pair.found(InterruptRequested)


def test_the_gate_is_checked_again_after_an_interrupts_wait():
    pair = Driver(headless=False)
    pair.codex_works()
    pair.reply(on_busy="interrupt")
    pair.reads("codex", NEARLY_FULL)
    pair.end("codex", "interrupted")
    assert pair.got("codex") == ["message"]


@pytest.mark.parametrize("used", [86, 92])
def test_a_refused_sender_is_woken_once_when_the_gate_opens(used):
    pair = Driver(headless=False)
    pair.reads("codex", (used, HOUR))
    pair.reply()
    pair.reply()
    pair.restart()
    pair.until(HOUR + 299)
    assert pair.got("claude") == []
    pair.until(DAY)
    assert pair.got("claude") == ["budget_resume"]


def test_the_admission_notice_waits_for_the_end_of_the_turn_and_comes_once():
    pair = Driver(headless=False)
    pair.codex_works()
    pair.reads("codex", NEARLY_FULL)
    pair.advise()
    assert pair.got("claude") == []
    pair.end("codex", says="Done.")
    for wobble in (0, 200, -200):
        pair.reads("codex", (87, HOUR + wobble))
        pair.advise()
        pair.restart()
    assert pair.got("claude") == ["message", "budget_admission"]


def test_balance_is_advised_once_in_an_episode_and_never_to_an_idle_pair():
    pair = Driver(headless=False)
    pair.reads("claude", (50, 4 * HOUR))

    def codex_reads(*figures):
        for used in figures:
            pair.reads("codex", (used, 4 * HOUR))
            pair.advise()
        return pair.got("claude").count("budget_balance")

    assert codex_reads(10) == 0
    finishes_a_turn(pair)
    assert codex_reads(11, 12) == 1
    pair.restart()
    assert codex_reads(13) == 1
    assert codex_reads(45, 70) == 2


@pytest.mark.parametrize("used", [45, 95])
def test_advice_that_no_longer_holds_never_arrives(used):
    pair = Driver(headless=False, activity_window_seconds=0)
    pair.note(Detached("claude", "it left"))
    pair.reads("claude", (50, 4 * HOUR))
    for figure, waiting in ((10, 1), (used, 0)):
        pair.reads("codex", (figure, 4 * HOUR))
        pair.advise()
        assert len(pair.state.agents["claude"].mail.waiting) == waiting


def tier_of_a_turn(pair, used=None):
    if used is not None:
        pair.reads("codex", (used, 4 * HOUR))
    finishes_a_turn(pair)
    sent = pair.found(MessagesSent, to="codex")[-1]
    return sent.model, sent.effort


def test_a_tier_is_sent_once_and_full_is_restored_even_after_a_restart():
    pair = Driver(headless=False, tier_control=True, **TIERS)
    assert [tier_of_a_turn(pair, used) for used in (10, 60, 61, 80, 81)] == [
        (None, None),
        (None, "medium"),
        (None, None),
        ("small", "low"),
        (None, None),
    ]
    pair.restart()
    assert [tier_of_a_turn(pair, used) for used in (5, 6)] == [("big", "high"), (None, None)]


def test_a_new_thread_gets_the_tier_again():
    pair = Driver(headless=False, tier_control=True, **TIERS)
    tier_of_a_turn(pair, 80)
    pair.note(ThreadBound("codex", "another"))
    pair.reply()
    assert pair.found(MessagesSent, to="codex")[-1].model == "small"


@pytest.mark.parametrize("budget", [TIERS, {"tier_control": True, "tier_full": TIERS["tier_full"]}])
def test_no_tier_is_sent_unless_it_is_configured_and_control_is_on(budget):
    pair = Driver(headless=False, **budget)
    assert [tier_of_a_turn(pair, used) for used in (65, 82, 5)] == [(None, None)] * 3


def test_steers_and_resumes_carry_no_tier():
    pair = Driver(headless=False, tier_control=True, **TIERS)
    pair.codex_works()
    pair.reads("codex", weekly=(82, DAY))
    pair.codex_works(on_busy="steer")
    pair.end("codex", "limited", reset_at=START + 60)
    pair.do(control.Continue(override_seconds=60))
    assert pair.got("codex") == ["message", "message", "resume"]
    assert not any(sent.model or sent.effort for sent in pair.found(MessagesSent))
