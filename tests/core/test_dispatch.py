"""What is sent next, and when."""

import pytest

from bridge.core import commands, dispatch
from bridge.core.mail import SEND_ATTEMPTS
from protocol.events.mail import MessageFailed, Reminded
from protocol.events.turns import ThreadBound
from tests.core.pair import Pair


def codex_says(pair, *texts):
    pair.takes("codex", "U1")
    for text in texts:
        pair.tell(commands.Say("codex", "T", "U1", text, text))


def test_codex_gets_one_message_a_turn():
    pair = Pair()
    pair.post("claude", "codex", "one")
    pair.post("human", "codex", "two")
    pair.takes("codex", "U1")
    assert pair.sent("codex") == ["one"]
    pair.ends("codex")
    assert pair.sent("codex") == ["one", "two"]


def test_an_interrupt_goes_first_once_the_turn_has_ended_and_is_no_esc():
    pair = Pair()
    pair.takes("codex", "U1")
    pair.post("claude", "codex", "later")
    pair.post("claude", "codex", "now", on_busy="interrupt")
    assert pair.state.agents["codex"].turn.interrupting and pair.sent("codex") == []
    pair.ends("codex", "interrupted")
    assert pair.sent("codex") == ["now"] and not pair.state.holds


def test_a_steer_that_missed_its_turn_becomes_the_next_one():
    pair = Pair()
    pair.takes("codex", "U1")
    steer = pair.post("claude", "codex", "steer", on_busy="steer")
    pair.post("claude", "codex", "later")
    pair.ends("codex")
    pair.tell(commands.Bounce("codex", steer, "no active turn to steer"))
    assert [send.how for send in pair.sends("codex")] == ["steer", "turn"]
    assert pair.sent("codex") == ["steer", "steer"]


def test_a_message_that_codex_keeps_refusing_fails_and_its_sender_is_told():
    pair = Pair()
    message = pair.post("claude", "codex", "bad")
    pair.post("claude", "codex", "next")
    for _ in range(SEND_ATTEMPTS):
        pair.tell(commands.Bounce("codex", message, "no", refused=True))
        pair.wait(40)
    assert pair.sent("codex") == ["bad"] * SEND_ATTEMPTS + ["next"]
    assert any(isinstance(event, MessageFailed) for event in pair.events) and pair.sent("claude") == ["notice"]


def test_a_cut_turn_is_continued_three_times_before_new_work():
    pair = Pair()
    pair.post("claude", "codex", "work")
    pair.post("claude", "codex", "next")
    for turn in range(4):
        pair.takes("codex", f"U{turn}")
        pair.ends("codex", "cut")
        pair.wait(40)
    assert pair.sent("codex") == ["work", "continuation", "continuation", "continuation", "next"]
    assert pair.sent("claude") == ["notice"]


def test_a_continuation_repeats_only_what_a_crash_made_codex_forget():
    pair = Pair()
    saved = pair.post("claude", "codex", "saved")
    pair.takes("codex", "U1")
    pair.post("claude", "codex", "forgotten", on_busy="steer")
    pair.takes("codex", "U1")
    pair.ends("codex", "interrupted", forgotten=True, kept=(saved,))
    cites = pair.messages[pair.state.agents["codex"].continuation].cites
    assert [pair.events[seq - 1].text for seq in cites] == ["forgotten"]


def test_cut_work_goes_on_in_its_own_thread_and_new_work_in_the_persons():
    pair = Pair()
    pair.post("claude", "codex", "work")
    pair.takes("codex", "U1")
    pair.note(ThreadBound("codex", "T2"))
    pair.ends("codex", "cut")
    pair.post("claude", "codex", "next")
    pair.wait(5)
    pair.takes("codex", "U2")
    assert [send.thread for send in pair.sends("codex")] == ["T", "T"]  # One message at a time, across threads too.
    pair.ends("codex")
    assert [send.thread for send in pair.sends("codex")] == ["T", "T", "T2"]


def test_quiet_mail_waits_for_a_waking_message():
    pair = Pair()
    codex_says(pair, "[STATUS]a", "[FYI]b", "c")
    assert pair.sent("claude") == []
    codex_says(pair, "[IMPORTANT]d")
    assert pair.sent("claude") == ["[STATUS]a c [IMPORTANT]d"]


@pytest.mark.parametrize("route", ["socket", "channel"])
def test_no_push_overtakes_one_that_was_dropped(route):
    pair = Pair(route)
    pair.post("human", "claude", "first")
    pair.takes("claude", "P1")
    pair.ends("claude")
    pair.post("human", "claude", "dropped")
    pair.post("human", "claude", "next")
    assert pair.sent("claude") == ["first", "dropped"]
    pair.wait(15)
    assert pair.sent("claude") == ["first", "dropped", "dropped next"]


def test_a_push_with_no_receipt_earns_three_reminders_and_then_the_person_is_told():
    pair = Pair()
    pair.post("human", "claude", "hello")
    pair.wait(24 * 3600)
    assert sum(isinstance(event, Reminded) for event in pair.events) == 3
    assert pair.sent("claude") == ["hello"] and pair.attention == ["unread"]


def test_pushes_beyond_the_inboxes_burst_are_batched():
    pair = Pair()
    for number in range(100):
        pair.post("human", "claude", str(number))
    pair.wait(5)
    assert len(pair.sends("claude")) < 30
    assert " ".join(pair.sent("claude")) == " ".join(map(str, range(100)))


def test_a_push_fits_one_page():
    pair = Pair()
    codex_says(pair, *(f"[STATUS]{number}" + "x" * 15_000 for number in range(3)), "[IMPORTANT]go")
    assert [len(send.ids) for send in pair.sends("claude")] == [2, 2]
    assert max(map(len, pair.sent("claude"))) < dispatch.PAGE_CHARACTERS


def test_a_task_whose_turn_went_unseen_is_put_before_the_person(pair):
    pair.add("claude")
    pair.do(commands.Receive("claude", tuple(pair.state.agents["claude"].unread), "transcript", "claude"))
    pair.wait(pair.state.settings.stall_seconds)
    assert pair.waiting() == ["task_silent"]
    pair.do(commands.Report("claude", "t1", "Built."))
    assert pair.waiting() == []


@pytest.mark.parametrize("ending", ["killed", "cut", "limited"])
def test_a_new_session_is_told_every_push_that_the_lost_turn_took_in(pair, ending):
    for text in ("alpha", "beta"):
        pair.do(commands.Post("codex", "claude", text))
    pair.begin("claude")
    if ending == "killed":
        pair.end("claude", "cut", forgotten=True)
    else:
        pair.end("claude", ending, reset_at=pair.now + 600)
    pair.note(ThreadBound("claude", "new"))
    pair.note(ThreadBound("claude", "claude"))
    told = ""
    for _ in range(3):
        if pair.wait_until_woken("claude"):
            told += pair.begin("claude")
            pair.do(commands.SettleResume("claude", "resumed"))
            pair.end("claude")
    assert (told.count("alpha"), told.count("beta")) == (1, 1)
