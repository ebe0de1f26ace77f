"""Limit errors and resumes, on the pure core."""

import pytest

from bridge.core import commands
from bridge.core.pending_work import work_owed
from protocol import control
from protocol.events.mail import MessageQueued
from protocol.events.resumes import ResumeClaimed, ResumeDegraded
from protocol.events.turns import AskSettled
from tests.core.budget.driver import DAY, HOUR
from tests.core.night import Night

GRACE = 300


def codex_at_its_limit(**budget):
    night = Night(**budget)
    night.codex_works()
    night.ends("codex", "limited", reset=HOUR)
    return night


def claude_at_its_limit(**options):
    night = Night(**options)
    night.types("claude")
    night.reads("claude", (100, HOUR))
    night.ends("claude", "limited")
    return night


def claude_stopped_at_its_line():
    night = Night()
    night.types("claude")
    night.reads("claude", (92, HOUR))
    night.wait()
    for _ in ("slowdown", "handoff"):
        night.takes("claude")
        night.ends("claude")
    return night


def test_a_limit_error_wins_over_a_low_reading_and_the_resume_answers_the_cut_request():
    night = codex_at_its_limit()
    request = night.sent("codex")[0]
    night.reads("codex", (5, 4 * HOUR))
    night.until(HOUR - 1)
    assert night.reply() == "budget_paused"
    assert night.got("codex") == ["message"]
    assert work_owed(night.state, night.now) == "a resume is owed"
    night.until(HOUR)
    assert request.id in night.takes("codex")[0].text
    night.ends("codex", says="Finished.")
    answer = night.sent("claude")[-1]
    assert (answer.text, answer.in_reply_to) == ("Finished.", request.id)
    night.until(DAY)
    assert night.got("codex") == ["message", "resume"]
    assert not work_owed(night.state, night.now)


def test_with_no_known_reset_the_tries_grow_further_apart():
    night = Night()
    night.codex_works()
    for tries, minutes in enumerate((5, 10, 20, 40, 60, 60)):
        night.ends("codex", "limited")
        night.wait(minutes * 60 - 1)
        assert night.got("codex").count("resume") == tries
        night.wait(1)
        night.takes("codex")
    night.ends("codex", says="At last.")
    assert night.events(AskSettled, id=night.sent("codex")[0].id)[0].outcome == "answered"


def test_a_reset_that_passed_in_sleep_resumes_on_waking():
    night = codex_at_its_limit()
    night.jump(9 * HOUR)
    assert night.got("codex") == ["message", "resume"]


def test_a_clock_set_back_brings_no_resume():
    night = codex_at_its_limit()
    night.jump(-DAY)
    night.until(HOUR - 1)
    assert night.got("codex") == ["message"]


def test_a_resume_stays_owed_across_restarts_and_while_admission_is_closed():
    night = codex_at_its_limit()
    night.until(HOUR - 1)
    night.reads("codex", (87, 2 * HOUR))
    night.until(HOUR)
    night.restart()
    assert len(night.events(ResumeClaimed)) == 1
    assert night.got("codex") == ["message"]
    assert work_owed(night.state, night.now) == "a resume is owed"
    night.until(2 * HOUR + GRACE)
    assert night.got("codex") == ["message", "resume"]


def test_the_gate_is_checked_again_before_a_resume_is_sent():
    night = codex_at_its_limit()
    night.until(HOUR - 1)
    night.types("codex")
    night.until(HOUR)
    assert night.events(ResumeClaimed)
    night.ends("codex", "limited", reset=3 * HOUR)
    night.until(3 * HOUR - 1)
    assert "resume" not in night.got("codex")
    night.until(DAY)
    night.takes("codex")
    night.ends("codex", says="Finished.")
    assert night.got("codex").count("resume") == 1
    assert night.outcomes == ["superseded", "resumed"]
    assert night.sent("claude")[-1].in_reply_to == night.sent("codex")[0].id


def test_a_resume_that_codex_does_not_have_goes_again_under_the_same_id():
    night = codex_at_its_limit()
    night.until(HOUR)
    night.restart()
    night.wait(HOUR)
    (claim,) = night.events(ResumeClaimed)
    assert [message.id for message in night.sent("codex")[1:]] == [claim.id]
    night.tell(commands.Bounce("codex", claim.id, "not in its history"))
    night.takes("codex")
    assert [message.id for message in night.sent("codex")[1:]] == [claim.id] * 2
    assert night.outcomes == ["resumed"]
    assert night.state.agents["codex"].resume is None


def test_cancelling_a_resume_tells_the_sender_of_the_cut_request():
    night = codex_at_its_limit()
    night.tell(control.Pause(("codex",)))
    night.until(DAY)
    night.tell(control.Cancel(night.events(ResumeClaimed)[0].id), control.Continue())
    assert night.outcomes == ["cancelled"]
    assert night.got("codex") == ["message"]
    assert "cancelled its resume" in night.sent("claude")[-1].text


def test_typing_in_codex_after_the_reset_takes_the_place_of_the_resume():
    night = codex_at_its_limit()
    night.now += 2 * HOUR
    night.types("codex")
    night.ends("codex", says="Finished.")
    assert (night.outcomes, night.got("codex")) == (["person"], ["message"])
    assert night.sent("claude")[-1].in_reply_to == night.sent("codex")[0].id


@pytest.mark.parametrize("status", ["resumed", "declined", "already_running"])
def test_any_acknowledgement_ends_claudes_pushes_and_an_unknown_id_does_not(status):
    night = claude_stopped_at_its_line()
    night.until(HOUR + GRACE)
    (resume,) = night.takes("claude")
    assert not night.tell(commands.SettleResume("claude", status, "another"))
    assert night.tell(commands.SettleResume("claude", status, resume.resume_id))
    night.ends("claude")
    night.until(DAY)
    assert (night.outcomes, night.got("claude").count("resume")) == ([status], 1)


def test_a_reset_while_claude_is_stopping_brings_the_resume_after_that_turn():
    night = Night()
    night.types("claude")
    night.reads("claude", (92, 60), (10, DAY))
    night.wait()
    night.takes("claude")
    night.until(120)
    assert night.events(ResumeClaimed)
    assert night.got("claude") == ["slowdown"]
    night.ends("claude")
    assert night.got("claude") == ["slowdown", "resume"]


def test_claude_gets_three_pushes_under_one_resume_id_and_the_hint_lasts_a_day():
    night = claude_stopped_at_its_line()
    for pushes in (1, 2, 3):
        night.until(HOUR + GRACE + 60 * pushes - 1)
        assert night.got("claude").count("resume") == pushes
    night.wait(1)
    resumes = night.events(MessageQueued, kind="resume")
    assert len({message.id for message in resumes}) == 3
    assert {message.resume_id for message in resumes} == {night.events(ResumeDegraded)[0].id}
    assert [concern.kind for concern in night.state.attention.values()] == ["resume_unacknowledged"]
    night.wait(DAY)
    assert (night.outcomes, night.state.attention) == (["expired"], {})


def test_work_of_an_unacknowledged_resume_goes_with_the_next_one():
    night = claude_stopped_at_its_line()
    night.until(2 * HOUR)
    night.reads("claude", (95, 6 * HOUR))
    night.until(6 * HOUR + GRACE)
    assert "the work that you stopped" in night.takes("claude")[-1].text


@pytest.mark.parametrize(("headless", "due"), [(False, HOUR + GRACE), (True, HOUR)])
def test_after_a_limit_error_only_a_terminal_is_given_time_to_resume_itself(headless, due):
    night = claude_at_its_limit(headless=headless)
    night.until(due - 1)
    assert night.got("claude") == []
    night.until(due)
    assert night.got("claude") == ["resume"]


@pytest.mark.parametrize("seconds", [HOUR - 5, HOUR + 20])
def test_claude_resuming_itself_settles_the_claim(seconds):
    night = claude_at_its_limit()
    night.until(seconds)
    night.tell(commands.SettleResume("claude", "self"))
    night.until(DAY)
    assert (night.outcomes, night.got("claude")) == (["self"], [])


@pytest.mark.parametrize("paused", [claude_at_its_limit, claude_stopped_at_its_line])
def test_the_person_typing_just_after_the_reset_settles_the_claim(paused):
    night = paused()
    night.until(HOUR + 20)
    night.types("claude")
    night.reads("claude", (1, 6 * HOUR))
    night.ends("claude")
    night.until(DAY)
    assert night.outcomes == ["person"]
    assert "resume" not in night.got("claude")


def test_the_person_typing_before_the_reset_settles_nothing():
    night = claude_stopped_at_its_line()
    night.until(HOUR - 60)
    night.types("claude")
    night.ends("claude")
    night.until(HOUR + GRACE)
    assert night.got("claude")[-1] == "resume"


def test_a_turn_of_the_persons_that_gets_past_a_limit_with_no_known_reset_settles_the_claim():
    night = Night()
    night.types("claude")
    night.ends("claude", "limited")
    night.wait(100)
    night.types("claude")
    night.ends("claude")
    night.until(DAY)
    assert (night.outcomes, night.got("claude")) == (["person"], [])


def test_the_persons_pause_holds_a_resume_across_restarts_and_resets():
    night = codex_at_its_limit()
    night.tell(control.Pause(("codex",)))
    night.until(DAY)
    night.restart()
    assert night.got("codex") == ["message"]
    night.tell(control.Continue())
    assert night.got("codex") == ["message", "resume"]


def test_an_override_opens_the_gate_for_that_long():
    night = Night()
    night.reads("codex", (92, 4 * HOUR))
    night.tell(control.Continue(override_seconds=1800))
    night.until(1799)
    night.codex_works()
    night.ends("codex", says="Done.")
    night.until(1800)
    assert night.reply() == "budget_paused"


def test_an_override_tries_the_resume_and_a_new_limit_error_ends_it():
    night = codex_at_its_limit()
    night.tell(control.Continue(override_seconds=1800))
    night.takes("codex")
    night.ends("codex", "limited", reset=HOUR)
    assert night.reply() == "budget_paused"
    night.until(HOUR)
    assert night.got("codex") == ["message", "resume", "resume"]


def test_turning_coordination_off_frees_a_paused_agent():
    night = codex_at_its_limit()
    night.configure(enabled=False)
    night.takes("codex")
    night.ends("codex", "limited", reset=HOUR)
    assert night.state.agents["codex"].pause is None
    assert "failed" in night.sent("claude")[-1].text


@pytest.mark.parametrize("asked", ["sent", "typed"])
def test_the_persons_own_request_is_resumed_though_the_task_has_passed_on(pair, asked):
    pair.add("codex")
    pair.begin("codex")
    if asked == "sent":
        pair.do(commands.Post("human", "codex", "Also fix the README.", on_busy="steer"))
        pair.read("codex")
    else:
        pair.in_turn(commands.Prompt, "codex")
    pair.end("codex", "limited", reset_at=pair.now + 600)
    assert pair.task.builder == "claude"
    pair.wait(1000)
    resume = pair.begin("codex")
    assert "the turn that was cut short" in resume
    assert "t1, which passed to Claude" in resume
