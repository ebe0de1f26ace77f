"""Admission, wrap-ups, `defer`, advice and tiers, on the pure core."""

import pytest

from bridge.core import commands
from protocol import control
from protocol.events.mail import MessagesSent
from protocol.events.process import Detached
from protocol.events.turns import InterruptRequested, ThreadBound
from protocol.settings import Tier
from tests.core.budget.driver import DAY, HOUR
from tests.core.night import Night

NEARLY_FULL = (86, HOUR)
TIERS = {"tier_full": Tier("big", "high"), "tier_balanced": Tier(effort="medium"), "tier_eco": Tier("small", "low")}


def finishes_a_turn(night, **options):
    night.codex_works(**options)
    night.ends("codex", says="Done.")


def test_closed_admission_lets_through_steers_and_two_wrap_ups_in_a_window():
    night = Night()
    night.reads("codex", NEARLY_FULL)
    assert night.reply() == night.reply(on_busy="steer") == "budget_admission"
    night.codex_works(wrap_up=True)
    assert night.reply(wrap_up=True, on_busy="reject") == "busy_reject"
    night.codex_works(on_busy="steer", wrap_up=True)
    night.ends("codex", says="Done.")
    finishes_a_turn(night, wrap_up=True)
    night.restart()
    night.reads("codex", (87, HOUR + 590))
    assert night.reply(wrap_up=True) == "budget_admission"
    night.reads("codex", (87, 5 * HOUR))
    finishes_a_turn(night, wrap_up=True)
    assert night.got("codex") == ["wrap_up", "message", "wrap_up", "wrap_up"]


def test_a_wrap_up_that_never_reached_codex_is_given_back():
    night = Night(wrap_up_quota=1)
    night.reads("codex", NEARLY_FULL)
    lost = night.reply(wrap_up=True)
    assert night.reply(wrap_up=True) == "budget_admission"
    night.tell(commands.Bounce("codex", lost.id, "refused", for_good=True))
    assert night.reply(wrap_up=True).kind == "wrap_up"


def test_a_closed_gate_refuses_wrap_ups_and_steers_too():
    night = Night()
    night.codex_works()
    night.reads("codex", (92, HOUR))
    assert night.reply(wrap_up=True) == night.reply(on_busy="steer") == "budget_paused"


@pytest.mark.parametrize("used", [86, 92])
def test_deferred_replies_wait_for_the_gate_and_keep_their_order(used):
    night = Night()
    night.reads("codex", (used, HOUR))
    night.reply("first", defer=True)
    night.reply("second", defer=True)
    night.until(HOUR + 299)
    assert night.got("codex") == []
    night.until(HOUR + 300)
    for text in ("first", "second"):
        assert [message.text for message in night.takes("codex")] == [text]
        night.ends("codex", says="Done.")


def test_a_deferred_interrupt_stops_no_turn():
    night = Night()
    night.codex_works()
    night.reads("codex", NEARLY_FULL)
    night.reply(on_busy="interrupt", defer=True)
    night.until(DAY)
    assert not night.events(InterruptRequested)


def test_the_gate_is_checked_again_after_an_interrupts_wait():
    night = Night()
    night.codex_works()
    night.reply(on_busy="interrupt")
    night.reads("codex", NEARLY_FULL)
    night.ends("codex", "interrupted")
    assert night.got("codex") == ["message"]


@pytest.mark.parametrize("used", [86, 92])
def test_a_refused_sender_is_woken_once_when_the_gate_opens(used):
    night = Night()
    night.reads("codex", (used, HOUR))
    night.reply()
    night.reply()
    night.restart()
    night.until(HOUR + 299)
    assert night.got("claude") == []
    night.until(DAY)
    assert night.got("claude") == ["budget_resume"]


def test_the_admission_notice_waits_for_the_end_of_the_turn_and_comes_once():
    night = Night()
    night.codex_works()
    night.reads("codex", NEARLY_FULL)
    night.advise()
    assert night.got("claude") == []
    night.ends("codex", says="Done.")
    for wobble in (0, 200, -200):
        night.reads("codex", (87, HOUR + wobble))
        night.advise()
        night.restart()
    assert night.got("claude") == ["message", "budget_admission"]


def test_balance_is_advised_once_in_an_episode_and_never_to_an_idle_pair():
    night = Night()
    night.reads("claude", (50, 4 * HOUR))

    def codex_reads(*figures):
        for used in figures:
            night.reads("codex", (used, 4 * HOUR))
            night.advise()
        return night.got("claude").count("budget_balance")

    assert codex_reads(10) == 0
    finishes_a_turn(night)
    assert codex_reads(11, 12) == 1
    night.restart()
    assert codex_reads(13) == 1
    assert codex_reads(45, 70) == 2


@pytest.mark.parametrize("used", [45, 95])
def test_advice_that_no_longer_holds_never_arrives(used):
    night = Night(activity_window_seconds=0)
    night.note(Detached("claude", "it left"))
    night.reads("claude", (50, 4 * HOUR))
    for figure, waiting in ((10, 1), (used, 0)):
        night.reads("codex", (figure, 4 * HOUR))
        night.advise()
        assert len(night.state.agents["claude"].waiting) == waiting


def tier_of_a_turn(night, used=None):
    if used is not None:
        night.reads("codex", (used, 4 * HOUR))
    finishes_a_turn(night)
    sent = night.events(MessagesSent, to="codex")[-1]
    return sent.model, sent.effort


def test_a_tier_is_sent_once_and_full_is_restored_even_after_a_restart():
    night = Night(tier_control=True, **TIERS)
    assert [tier_of_a_turn(night, used) for used in (10, 60, 61, 80, 81)] == [
        (None, None),
        (None, "medium"),
        (None, None),
        ("small", "low"),
        (None, None),
    ]
    night.restart()
    assert [tier_of_a_turn(night, used) for used in (5, 6)] == [("big", "high"), (None, None)]


def test_a_new_thread_gets_the_tier_again():
    night = Night(tier_control=True, **TIERS)
    tier_of_a_turn(night, 80)
    night.note(ThreadBound("codex", "another"))
    night.reply()
    assert night.events(MessagesSent, to="codex")[-1].model == "small"


@pytest.mark.parametrize("budget", [TIERS, {"tier_control": True, "tier_full": TIERS["tier_full"]}])
def test_no_tier_is_sent_unless_it_is_configured_and_control_is_on(budget):
    night = Night(**budget)
    assert [tier_of_a_turn(night, used) for used in (65, 82, 5)] == [(None, None)] * 3


def test_steers_and_resumes_carry_no_tier():
    night = Night(tier_control=True, **TIERS)
    night.codex_works()
    night.reads("codex", weekly=(82, DAY))
    night.codex_works(on_busy="steer")
    night.ends("codex", "limited", reset=60)
    night.tell(control.Continue(override_seconds=60))
    assert night.got("codex") == ["message", "message", "resume"]
    assert not any(sent.model or sent.effort for sent in night.events(MessagesSent))
