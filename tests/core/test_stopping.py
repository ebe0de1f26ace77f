"""The slowdown, the baton and the handoff, on the pure core."""

import os

import pytest

from bridge.agents import checkpoints
from bridge.core import commands, dispatch
from bridge.core.pending_work import work_owed
from protocol import control
from protocol.events.mail import MessagesSent
from protocol.events.process import Detached
from protocol.events.resumes import GuardRecordFound, PauseBegan, ResumeClaimed
from protocol.events.turns import InterruptRequested
from tests.core.budget.driver import DAY, HOUR, START
from tests.core.driver import Driver

FULL = (92, HOUR)


def guard_stops_codex(pair, figures=FULL):
    pair.reads("codex", figures)
    pair.note(GuardRecordFound("codex", f"guard:{pair.now}"))


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_an_idle_pair_is_left_in_peace(name):
    pair = Driver(headless=False)
    pair.reads(name, FULL)
    assert pair.found(PauseBegan, agent=name)
    assert not work_owed(pair.state, pair.now)
    pair.until(DAY)
    assert pair.state.agents[name].pause is None
    assert pair.got("claude") == pair.got("codex") == []


def test_codex_is_steered_once_then_resumed_from_its_checkpoint():
    pair = Driver(headless=False)
    pair.codex_works()
    for used in (92, 93, 95):
        pair.reads("codex", (used, HOUR))
        pair.wait()
    (slowdown,) = pair.takes("codex")
    assert "checkpoint.md" in slowdown.text
    assert pair.found(MessagesSent, ids=(slowdown.id,))[0].how == "steer"
    assert pair.got("claude") == []
    pair.end("codex", says="Stopped.", checkpoint="Next: step 3")
    pair.until(HOUR + 299)
    assert pair.got("codex") == ["message", "slowdown"]
    assert pair.got("claude") == ["message", "budget_pause"]
    pair.until(HOUR + 300)
    (resume,) = pair.takes("codex")
    assert [pair.events[seq - 1].text for seq in resume.cites] == ["Next: step 3"]
    assert pair.outcomes == ["resumed"]
    assert not pair.found(InterruptRequested)


def test_a_trip_on_a_turns_last_response_costs_no_slowdown_and_owes_no_resume():
    pair = Driver(headless=False)
    pair.codex_works()
    pair.reads("codex", FULL)
    pair.end("codex", says="Done.")
    pair.until(DAY)
    assert pair.got("codex") == ["message"]
    assert pair.got("claude") == ["message"]


def test_a_slowdown_that_missed_its_turn_never_starts_one():
    pair = Driver(headless=False)
    pair.codex_works()
    pair.reads("codex", FULL)
    pair.wait()
    (slowdown,) = pair.state.agents["codex"].mail.unread
    pair.end("codex", says="Done.")
    pair.until(DAY)  # The daemon learns of the miss only after the reset.
    pair.do(commands.Bounce("codex", slowdown, "the turn had ended"))
    pair.wait(HOUR)
    assert pair.got("codex") == ["message", "slowdown"]
    assert pair.state.agents["codex"].pause is None


def test_a_slowdown_takes_no_mail_past_an_unconfirmed_push():
    pair = Driver(headless=False)
    pair.types("claude")
    pair.codex_works()  # Its answers are for the person's own turn, so they pass a pause.
    pair.end("claude")
    turn = pair.state.agents["codex"].turn.id
    pair.do(commands.Say("codex", "codex", turn, "first", "Claude wakes."))
    pair.takes("claude")
    pair.do(commands.Say("codex", "codex", turn, "second", "This push is dropped."))
    pair.end("codex", says="This must wait for it.")
    pair.reads("claude", FULL)
    pair.wait()
    assert pair.got("claude") == ["answer", "answer", "slowdown"]
    pair.takes("claude")
    assert pair.got("claude")[3:] == ["answer"]


def test_the_persons_own_turn_in_a_pause_is_not_slowed_down():
    pair = Driver(headless=False)
    pair.reads("codex", FULL)
    pair.types("codex")
    pair.wait(60)
    assert pair.got("codex") == []


def test_the_baton_passes_a_closed_gate_once_in_a_window_however_its_reset_wobbles():
    pair = Driver(headless=False)
    guard_stops_codex(pair)
    assert pair.reply(on_busy="steer") == "budget_paused"
    pair.takes("codex")
    pair.end("codex")
    pair.reads("codex", (10, HOUR))
    pair.takes("codex")
    pair.end("codex")
    guard_stops_codex(pair, (92, HOUR + 500))
    assert pair.got("codex") == ["baton", "resume"]
    pair.until(2 * HOUR)
    pair.takes("codex")
    pair.end("codex")
    guard_stops_codex(pair, (92, 6 * HOUR))
    assert pair.got("codex") == ["baton", "resume", "resume", "baton"]


@pytest.mark.parametrize("cause", ["limit", "slowdown", "abg pause"])
def test_no_baton_follows(cause):
    pair = Driver(headless=False)
    if cause == "abg pause":
        pair.do(control.Pause(("codex",)))
    else:
        pair.codex_works()
        pair.reads("codex", FULL)
        if cause == "slowdown":
            pair.wait()
            pair.takes("codex")
        pair.end("codex", "limited" if cause == "limit" else "completed", reset_at=START + HOUR)
    guard_stops_codex(pair)
    pair.until(HOUR - 1)
    assert "baton" not in pair.got("codex")


def test_claude_is_slowed_down_hands_off_once_and_then_spends_nothing():
    pair = Driver(headless=False)
    pair.types("claude")
    pair.reads("claude", FULL)
    pair.wait()
    pair.takes("claude")
    pair.end("claude")
    assert "Hand any work" in pair.takes("claude")[0].text
    pair.codex_works(text="the rest")
    pair.end("claude", checkpoint="Handed over")
    pair.end("codex", says="The rest is done.")
    pair.until(HOUR + 299)
    assert pair.got("claude") == ["slowdown", "handoff"]
    pair.until(HOUR + 300)
    answer, resume = pair.takes("claude")
    assert answer.text == "The rest is done."
    assert "the mail that waited" in resume.text
    assert [pair.events[seq - 1].text for seq in resume.cites] == ["Handed over"]


def test_with_both_paused_claude_only_writes_its_checkpoint():
    pair = Driver(headless=False)
    pair.codex_works()
    pair.reads("codex", FULL)
    pair.reads("claude", FULL)
    (notice,) = pair.takes("claude")
    assert "Codex is paused too" in notice.text
    assert "Hand any work" not in notice.text


def test_a_prompt_brings_a_paused_claude_its_mail_and_the_answers_to_that_turn():
    pair = Driver(headless=False)
    pair.codex_works()
    pair.reads("claude", FULL)
    pair.takes("claude")
    pair.end("claude")
    pair.end("codex", says="first answer")
    pair.types("claude")
    (waiting,) = dispatch.fetchable(pair.state, "claude", pair.now)
    pair.do(commands.Receive("claude", (waiting.id,), "prompt", "claude"))
    pair.codex_works(text="one more")
    pair.end("claude")
    pair.end("codex", says="second answer")
    assert [message.text for message in pair.takes("claude")] == ["second answer"]
    assert pair.state.agents["claude"].pause


def test_a_claude_that_was_away_is_not_told_of_a_pause_that_is_over():
    pair = Driver(headless=False)
    pair.codex_works()
    pair.note(Detached("claude", "it left"))
    pair.end("codex", "limited", reset_at=START + HOUR)
    pair.until(HOUR - 1)
    assert not pair.state.inbox
    pair.until(HOUR)
    pair.attach()
    assert not pair.state.agents["claude"].mail.waiting
    assert pair.got("claude") == []


def test_a_checkpoint_of_an_earlier_pause_is_not_cited():
    pair = Driver(headless=False)
    guard_stops_codex(pair)
    pair.takes("codex")
    pair.end("codex", checkpoint="old")
    pair.until(2 * HOUR)
    pair.takes("codex")
    pair.end("codex", "limited", reset_at=START + 6 * HOUR)
    pair.until(6 * HOUR)
    assert [bool(claim.checkpoint) for claim in pair.found(ResumeClaimed)] == [True, False]


def test_only_a_checkpoint_written_since_the_pause_began_is_copied(tmp_path):
    pair = Driver(headless=False)
    pair.codex_works()
    pair.wait(60)
    pair.reads("codex", FULL)
    (tmp_path / ".agent").mkdir()
    (path := tmp_path / ".agent" / "checkpoint.md").write_text("note")
    for written, copied in ((pair.now - 30, ""), (pair.now + 1, "note")):
        os.utime(path, (written, written))
        assert checkpoints.written_in_turn(str(tmp_path), pair.state.agents["codex"], "codex") == copied
