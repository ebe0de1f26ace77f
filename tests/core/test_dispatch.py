"""What is sent next, and when."""

import pytest

from bridge.core import commands, dispatch
from bridge.core.mail import SEND_ATTEMPTS
from protocol.events.mail import MessageFailed, Reminded
from protocol.events.turns import ThreadBound
from tests.core.driver import Driver


def codex_says(pair, *texts):
    if not pair.state.agents["codex"].turn:
        pair.starts_turn("codex")
    for text in texts:
        pair.say("codex", text)


def test_codex_gets_one_message_a_turn():
    pair = Driver()
    pair.post("claude", "codex", "one")
    pair.post("human", "codex", "two")
    pair.takes("codex")
    assert pair.lines("codex") == ["one"]
    pair.end("codex")
    assert pair.lines("codex") == ["one", "two"]


def test_an_interrupt_goes_first_once_the_turn_has_ended_and_is_no_esc():
    pair = Driver()
    pair.starts_turn("codex")
    pair.post("claude", "codex", "later")
    pair.post("claude", "codex", "now", on_busy="interrupt")
    assert pair.state.agents["codex"].turn.interrupting and pair.lines("codex") == []
    pair.end("codex", "interrupted")
    assert pair.lines("codex") == ["now"] and not pair.state.holds


def test_a_steer_that_missed_its_turn_becomes_the_next_one():
    pair = Driver()
    pair.starts_turn("codex")
    steer = pair.post("claude", "codex", "steer", on_busy="steer")
    pair.post("claude", "codex", "later")
    pair.end("codex")
    pair.do(commands.Bounce("codex", steer, "no active turn to steer"))
    assert [send.how for send in pair.sends("codex")] == ["steer", "turn"]
    assert pair.lines("codex") == ["steer", "steer"]


def test_a_message_that_codex_keeps_refusing_fails_and_its_sender_is_told():
    pair = Driver()
    message = pair.post("claude", "codex", "bad")
    pair.post("claude", "codex", "next")
    for _ in range(SEND_ATTEMPTS):
        pair.do(commands.Bounce("codex", message, "no", refused=True))
        pair.wait(40)
    assert pair.lines("codex") == ["bad"] * SEND_ATTEMPTS + ["next"]
    assert any(isinstance(event, MessageFailed) for event in pair.events) and pair.lines("claude") == ["notice"]


def test_a_cut_turn_is_continued_three_times_before_new_work():
    pair = Driver()
    pair.post("claude", "codex", "work")
    pair.post("claude", "codex", "next")
    for _ in range(4):
        pair.takes("codex")
        pair.end("codex", "cut")
        pair.wait(40)
    assert pair.lines("codex") == ["work", "continuation", "continuation", "continuation", "next"]
    assert pair.lines("claude") == ["notice"]


def test_a_continuation_repeats_only_what_a_crash_made_codex_forget():
    pair = Driver()
    saved = pair.post("claude", "codex", "saved")
    pair.takes("codex")
    pair.post("claude", "codex", "forgotten", on_busy="steer")
    pair.takes("codex")
    pair.end("codex", "interrupted", forgotten=True, kept=(saved,))
    cites = pair.messages[pair.state.agents["codex"].work.continuation].cites
    assert [pair.events[seq - 1].text for seq in cites] == ["forgotten"]


def test_cut_work_goes_on_in_its_own_thread_and_new_work_in_the_persons():
    pair = Driver()
    pair.post("claude", "codex", "work")
    pair.takes("codex")
    pair.note(ThreadBound("codex", "T2"))
    pair.end("codex", "cut")
    pair.post("claude", "codex", "next")
    pair.wait(5)
    pair.takes("codex")
    # One message at a time, across threads too.
    assert [send.thread for send in pair.sends("codex")] == ["codex", "codex"]
    pair.end("codex")
    assert [send.thread for send in pair.sends("codex")] == ["codex", "codex", "T2"]


def test_quiet_mail_waits_for_a_waking_message():
    pair = Driver()
    codex_says(pair, "[STATUS]a", "[FYI]b", "c")
    assert pair.lines("claude") == []
    codex_says(pair, "[IMPORTANT]d")
    assert pair.lines("claude") == ["[STATUS]a c [IMPORTANT]d"]


@pytest.mark.parametrize("route", ["socket", "channel"])
def test_no_push_overtakes_one_that_was_dropped(route):
    pair = Driver(route=route)
    pair.post("human", "claude", "first")
    pair.takes("claude")
    pair.end("claude")
    pair.post("human", "claude", "dropped")
    pair.post("human", "claude", "next")
    assert pair.lines("claude") == ["first", "dropped"]
    pair.wait(15)
    assert pair.lines("claude") == ["first", "dropped", "dropped next"]


def test_a_push_with_no_receipt_earns_three_reminders_and_then_the_person_is_told():
    pair = Driver()
    pair.post("human", "claude", "hello")
    pair.wait(24 * 3600)
    assert sum(isinstance(event, Reminded) for event in pair.events) == 3
    assert pair.lines("claude") == ["hello"] and pair.waiting() == ["unread"]


def test_pushes_beyond_the_inboxes_burst_are_batched():
    pair = Driver(route="socket")
    for number in range(100):
        pair.post("human", "claude", str(number))
    pair.wait(5)
    assert len(pair.sends("claude")) < 30
    assert " ".join(pair.lines("claude")) == " ".join(map(str, range(100)))


def test_a_push_fits_one_page():
    pair = Driver()
    codex_says(pair, *(f"[STATUS]{number}" + "x" * 15_000 for number in range(3)), "[IMPORTANT]go")
    assert [len(send.ids) for send in pair.sends("claude")] == [2, 2]
    assert max(map(len, pair.lines("claude"))) < dispatch.PAGE_CHARACTERS


def test_a_task_whose_turn_went_unseen_is_put_before_the_person(pair):
    pair.add("claude")
    pair.do(commands.Receive("claude", tuple(pair.state.agents["claude"].mail.unread), "transcript", "claude"))
    pair.wait(pair.state.settings.stall_seconds)
    assert pair.waiting() == ["task_silent"]
    pair.do(commands.ReportDone("claude", "t1", "Built."))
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


def test_a_continuation_that_was_never_sent_is_not_counted(pair):
    pair.post("claude", "codex", "Do this.")
    pair.begin("codex")
    pair.end("codex", "cut")
    for thread in ("codex", "second", "third", "fourth"):
        pair.do(commands.Bind("codex", thread), commands.LoseThread("codex", thread, "No such thread"))
    pair.do(commands.Bind("codex", "codex"))
    assert pair.wait_until_woken("codex") and "Do this." in pair.begin("codex")
