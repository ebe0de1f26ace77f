"""What each hold does to each kind of send. The simulator takes the table as given, so its content is pinned here."""

import pytest

from bridge.core import dispatch
from protocol import control
from protocol.errors import Refused
from tests.core.driver import Driver


def fate(pair, sender, **options):
    try:
        message = pair.post(sender, "codex", "hello", **options)
    except Refused as refusal:
        return refusal.code
    return "sent" if message in pair.state.agents["codex"].mail.unread else "held"


@pytest.mark.parametrize(
    ("hold", "claudes", "deferred", "wrap_up", "persons"),
    [
        ("esc", "held", "held", "held", "sent"),
        ("pause", "held", "held", "held", "held"),
        ("budget", "budget_paused", "held", "budget_paused", "held"),
        ("admission", "budget_admission", "held", "sent", "held"),
    ],
)
def test_a_message_for_an_idle_codex(hold, claudes, deferred, wrap_up, persons):
    fates = []
    for sender, options in (("claude", {}), ("claude", {"defer": True}), ("claude", {"wrap_up": True}), ("human", {})):
        pair = Driver()
        pair.hold(hold)
        fates.append(fate(pair, sender, **options))
    assert fates == [claudes, deferred, wrap_up, persons]


@pytest.mark.parametrize(
    ("hold", "claudes", "persons"),
    [("pause", "held", "held"), ("budget", "budget_paused", "held"), ("admission", "sent", "sent")],
)
def test_a_steer(hold, claudes, persons):
    fates = []
    for sender in ("claude", "human"):
        pair = Driver()
        pair.starts_turn("codex")
        pair.hold(hold)
        fates.append(fate(pair, sender, on_busy="steer"))
    assert fates == [claudes, persons]


def test_a_spent_allowance_lets_a_steer_through_but_no_new_turn():
    pair = Driver(pair_turns=1)
    pair.post("claude", "codex", "one")
    pair.takes("codex")
    pair.post("claude", "codex", "two")
    pair.post("claude", "codex", "steer", on_busy="steer")
    pair.takes("codex")
    pair.end("codex", answer="Done.")
    assert pair.lines("codex") == ["one", "steer"]
    pair.do(control.Continue())
    assert pair.lines("codex") == ["one", "steer", "two"]


def test_the_loop_guard_holds_chatter_until_the_person_speaks():
    pair = Driver(loop_guard_rounds=1)
    pair.post("claude", "codex", "thanks")
    pair.takes("codex")
    pair.say("codex", "welcome")
    pair.end("codex")
    pair.post("claude", "codex", "thanks again")
    assert pair.lines("codex") == ["thanks"]
    pair.post("human", "claude", "carry on")
    assert pair.lines("codex") == ["thanks", "thanks again"]


def test_the_persons_message_passes_their_esc_and_lifts_it():
    pair = Driver()
    pair.starts_turn("codex")
    pair.end("codex", "interrupted")
    pair.post("claude", "codex", "waits")
    pair.post("human", "codex", "mine")
    pair.takes("codex")
    pair.end("codex")
    assert pair.lines("codex") == ["mine", "waits"]


def test_a_held_interrupt_interrupts_nothing_when_the_hold_lifts():
    pair = Driver()
    pair.starts_turn("codex")
    pair.hold("pause")
    pair.post("claude", "codex", "stop", on_busy="interrupt")
    pair.do(control.Continue())
    assert not pair.state.agents["codex"].turn.interrupting
    pair.end("codex")
    assert pair.lines("codex") == ["stop"]


def test_a_sender_whose_mail_comes_to_be_held_is_told_once():
    pair = Driver()
    pair.starts_turn("codex")
    pair.post("claude", "codex", "one")
    pair.post("claude", "codex", "two")
    pair.hold("pause")
    pair.wait(5)
    assert pair.lines("claude") == ["notice"]


def test_a_refused_sender_is_woken_once_when_the_gate_opens():
    pair = Driver()
    pair.hold("admission")
    assert [fate(pair, "claude"), fate(pair, "claude")] == ["budget_admission"] * 2
    assert pair.lines("claude") == []
    pair.wait(3 * 3600)
    assert pair.lines("claude") == ["notice"]


def test_a_paused_claude_gets_the_answer_to_the_persons_turn_behind_what_came_before_it():
    pair = Driver()
    pair.hold("pause", "claude")
    pair.starts_turn("codex")
    pair.say("codex", "[IMPORTANT]earlier")
    pair.end("codex")
    assert pair.lines("claude") == []
    assert len(dispatch.fetchable(pair.state, "claude", pair.now)) == 1
    pair.types("claude")
    pair.post("claude", "codex", "question")
    pair.takes("codex")
    pair.say("codex", "answer")
    assert pair.lines("claude") == ["[IMPORTANT]earlier answer"]


def test_a_quiet_answer_that_passes_a_pause_overtakes_no_held_mail():
    pair = Driver()
    pair.types("claude")
    pair.starts_turn("codex")
    pair.say("codex", "earlier")
    pair.post("claude", "codex", "question", on_busy="steer", needs_no_answer=True)
    pair.takes("codex")
    pair.say("codex", "[STATUS]answer")
    pair.hold("budget", "claude")
    pair.wait(1)
    assert pair.lines("claude") == ["earlier [STATUS]answer slowdown"]
