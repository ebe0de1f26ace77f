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
from tests.core.budget.driver import DAY, HOUR
from tests.core.night import THREAD, Night

FULL = (92, HOUR)


def guard_stops_codex(night, figures=FULL):
    night.reads("codex", figures)
    night.note(GuardRecordFound("codex", f"guard:{night.now}"))


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_an_idle_pair_is_left_in_peace(name):
    night = Night()
    night.reads(name, FULL)
    assert night.events(PauseBegan, agent=name)
    assert not work_owed(night.state, night.now)
    night.until(DAY)
    assert night.state.agents[name].pause is None
    assert night.got("claude") == night.got("codex") == []


def test_codex_is_steered_once_then_resumed_from_its_checkpoint():
    night = Night()
    night.codex_works()
    for used in (92, 93, 95):
        night.reads("codex", (used, HOUR))
        night.wait()
    (slowdown,) = night.takes("codex")
    assert "checkpoint.md" in slowdown.text
    assert night.events(MessagesSent, ids=(slowdown.id,))[0].how == "steer"
    assert night.got("claude") == []
    night.ends("codex", says="Stopped.", checkpoint="Next: step 3")
    night.until(HOUR + 299)
    assert night.got("codex") == ["message", "slowdown"]
    assert night.got("claude") == ["message", "budget_pause"]
    night.until(HOUR + 300)
    (resume,) = night.takes("codex")
    assert [night.log[seq - 1][0].text for seq in resume.cites] == ["Next: step 3"]
    assert night.outcomes == ["resumed"]
    assert not night.events(InterruptRequested)


def test_a_trip_on_a_turns_last_response_costs_no_slowdown_and_owes_no_resume():
    night = Night()
    night.codex_works()
    night.reads("codex", FULL)
    night.ends("codex", says="Done.")
    night.until(DAY)
    assert night.got("codex") == ["message"]
    assert night.got("claude") == ["message"]


def test_a_slowdown_that_missed_its_turn_never_starts_one():
    night = Night()
    night.codex_works()
    night.reads("codex", FULL)
    night.wait()
    (slowdown,) = night.state.agents["codex"].unread
    night.ends("codex", says="Done.")
    night.until(DAY)  # The daemon learns of the miss only after the reset.
    night.tell(commands.Bounce("codex", slowdown, "the turn had ended"))
    night.wait(HOUR)
    assert night.got("codex") == ["message", "slowdown"]
    assert night.state.agents["codex"].pause is None


def test_a_slowdown_takes_no_mail_past_an_unconfirmed_push():
    night = Night()
    night.types("claude")
    night.codex_works()  # Its answers are for the person's own turn, so they pass a pause.
    night.ends("claude")
    turn = night.state.agents["codex"].turn.id
    night.tell(commands.Say("codex", THREAD, turn, "first", "Claude wakes."))
    night.takes("claude")
    night.tell(commands.Say("codex", THREAD, turn, "second", "This push is dropped."))
    night.ends("codex", says="This must wait for it.")
    night.reads("claude", FULL)
    night.wait()
    assert night.got("claude") == ["answer", "answer", "slowdown"]
    night.takes("claude")
    assert night.got("claude")[3:] == ["answer"]


def test_the_persons_own_turn_in_a_pause_is_not_slowed_down():
    night = Night()
    night.reads("codex", FULL)
    night.types("codex")
    night.wait(60)
    assert night.got("codex") == []


def test_the_baton_passes_a_closed_gate_once_in_a_window_however_its_reset_wobbles():
    night = Night()
    guard_stops_codex(night)
    assert night.reply(on_busy="steer") == "budget_paused"
    night.takes("codex")
    night.ends("codex")
    night.reads("codex", (10, HOUR))
    night.takes("codex")
    night.ends("codex")
    guard_stops_codex(night, (92, HOUR + 500))
    assert night.got("codex") == ["baton", "resume"]
    night.until(2 * HOUR)
    night.takes("codex")
    night.ends("codex")
    guard_stops_codex(night, (92, 6 * HOUR))
    assert night.got("codex") == ["baton", "resume", "resume", "baton"]


@pytest.mark.parametrize("cause", ["limit", "slowdown", "abg pause"])
def test_no_baton_follows(cause):
    night = Night()
    if cause == "abg pause":
        night.tell(control.Pause(("codex",)))
    else:
        night.codex_works()
        night.reads("codex", FULL)
        if cause == "slowdown":
            night.wait()
            night.takes("codex")
        night.ends("codex", "limited" if cause == "limit" else "completed", reset=HOUR)
    guard_stops_codex(night)
    night.until(HOUR - 1)
    assert "baton" not in night.got("codex")


def test_claude_is_slowed_down_hands_off_once_and_then_spends_nothing():
    night = Night()
    night.types("claude")
    night.reads("claude", FULL)
    night.wait()
    night.takes("claude")
    night.ends("claude")
    assert "Hand any work" in night.takes("claude")[0].text
    night.codex_works(text="the rest")
    night.ends("claude", checkpoint="Handed over")
    night.ends("codex", says="The rest is done.")
    night.until(HOUR + 299)
    assert night.got("claude") == ["slowdown", "handoff"]
    night.until(HOUR + 300)
    answer, resume = night.takes("claude")
    assert answer.text == "The rest is done."
    assert "the mail that waited" in resume.text
    assert [night.log[seq - 1][0].text for seq in resume.cites] == ["Handed over"]


def test_with_both_paused_claude_only_writes_its_checkpoint():
    night = Night()
    night.codex_works()
    night.reads("codex", FULL)
    night.reads("claude", FULL)
    (notice,) = night.takes("claude")
    assert "Codex is paused too" in notice.text
    assert "Hand any work" not in notice.text


def test_a_prompt_brings_a_paused_claude_its_mail_and_the_answers_to_that_turn():
    night = Night()
    night.codex_works()
    night.reads("claude", FULL)
    night.takes("claude")
    night.ends("claude")
    night.ends("codex", says="first answer")
    night.types("claude")
    (waiting,) = dispatch.fetchable(night.state, "claude", night.now)
    night.tell(commands.Receive("claude", (waiting.id,), "prompt", THREAD))
    night.codex_works(text="one more")
    night.ends("claude")
    night.ends("codex", says="second answer")
    assert [message.text for message in night.takes("claude")] == ["second answer"]
    assert night.state.agents["claude"].pause


def test_a_claude_that_was_away_is_not_told_of_a_pause_that_is_over():
    night = Night()
    night.codex_works()
    night.note(Detached("claude", "it left"))
    night.ends("codex", "limited", reset=HOUR)
    night.until(HOUR - 1)
    assert not night.state.attention
    night.until(HOUR)
    night.attach()
    assert not night.state.agents["claude"].waiting
    assert night.got("claude") == []


def test_a_checkpoint_of_an_earlier_pause_is_not_cited():
    night = Night()
    guard_stops_codex(night)
    night.takes("codex")
    night.ends("codex", checkpoint="old")
    night.until(2 * HOUR)
    night.takes("codex")
    night.ends("codex", "limited", reset=6 * HOUR)
    night.until(6 * HOUR)
    assert [bool(claim.checkpoint) for claim in night.events(ResumeClaimed)] == [True, False]


def test_only_a_checkpoint_written_since_the_pause_began_is_copied(tmp_path):
    night = Night()
    night.codex_works()
    night.wait(60)
    night.reads("codex", FULL)
    (tmp_path / ".agent").mkdir()
    (path := tmp_path / ".agent" / "checkpoint.md").write_text("note")
    for written, copied in ((night.now - 30, ""), (night.now + 1, "note")):
        os.utime(path, (written, written))
        assert checkpoints.written_in_turn(str(tmp_path), night.state.agents["codex"], THREAD) == copied
