"""Limit errors and resumes, on the pure core."""

import pytest

from bridge.core import commands
from bridge.core.pending_work import work_owed
from protocol import control
from protocol.events.mail import MessageQueued
from protocol.events.resumes import ResumeClaimed, ResumeDegraded
from protocol.events.turns import AskSettled
from tests.core.budget.driver import DAY, HOUR, START
from tests.core.driver import Driver

GRACE = 300


def codex_at_its_limit(**budget):
    pair = Driver(headless=False, **budget)
    pair.codex_works()
    pair.end("codex", "limited", reset_at=START + HOUR)
    return pair


def claude_at_its_limit(headless=False):
    pair = Driver(headless=headless)
    pair.types("claude")
    pair.reads("claude", (100, HOUR))
    pair.end("claude", "limited")
    return pair


def claude_stopped_at_its_line():
    pair = Driver(headless=False)
    pair.types("claude")
    pair.reads("claude", (92, HOUR))
    pair.wait()
    for _ in ("slowdown", "handoff"):
        pair.takes("claude")
        pair.end("claude")
    return pair


def test_a_limit_error_wins_over_a_low_reading_and_the_resume_answers_the_cut_request():
    pair = codex_at_its_limit()
    request = pair.sent("codex")[0]
    pair.reads("codex", (5, 4 * HOUR))
    pair.until(HOUR - 1)
    assert pair.reply() == "budget_paused"
    assert pair.got("codex") == ["message"]
    assert work_owed(pair.state, pair.now) == "a resume is owed"
    pair.until(HOUR)
    assert request.id in pair.takes("codex")[0].text
    pair.end("codex", says="Finished.")
    answer = pair.sent("claude")[-1]
    assert (answer.text, answer.in_reply_to) == ("Finished.", request.id)
    pair.until(DAY)
    assert pair.got("codex") == ["message", "resume"]
    assert not work_owed(pair.state, pair.now)


def test_with_no_known_reset_the_tries_grow_further_apart():
    pair = Driver(headless=False)
    pair.codex_works()
    for tries, minutes in enumerate((5, 10, 20, 40, 60, 60)):
        pair.end("codex", "limited")
        pair.wait(minutes * 60 - 1)
        assert pair.got("codex").count("resume") == tries
        pair.wait(1)
        pair.takes("codex")
    pair.end("codex", says="At last.")
    assert pair.found(AskSettled, id=pair.sent("codex")[0].id)[0].outcome == "answered"


def test_a_reset_that_passed_in_sleep_resumes_on_waking():
    pair = codex_at_its_limit()
    pair.jump(9 * HOUR)
    assert pair.got("codex") == ["message", "resume"]


def test_a_clock_set_back_brings_no_resume():
    pair = codex_at_its_limit()
    pair.jump(-DAY)
    pair.until(HOUR - 1)
    assert pair.got("codex") == ["message"]


def test_a_resume_stays_owed_across_restarts_and_while_admission_is_closed():
    pair = codex_at_its_limit()
    pair.until(HOUR - 1)
    pair.reads("codex", (87, 2 * HOUR))
    pair.until(HOUR)
    pair.restart()
    assert len(pair.found(ResumeClaimed)) == 1
    assert pair.got("codex") == ["message"]
    assert work_owed(pair.state, pair.now) == "a resume is owed"
    pair.until(2 * HOUR + GRACE)
    assert pair.got("codex") == ["message", "resume"]


def test_the_gate_is_checked_again_before_a_resume_is_sent():
    pair = codex_at_its_limit()
    pair.until(HOUR - 1)
    pair.types("codex")
    pair.until(HOUR)
    assert pair.found(ResumeClaimed)
    pair.end("codex", "limited", reset_at=START + 3 * HOUR)
    pair.until(3 * HOUR - 1)
    assert "resume" not in pair.got("codex")
    pair.until(DAY)
    pair.takes("codex")
    pair.end("codex", says="Finished.")
    assert pair.got("codex").count("resume") == 1
    assert pair.outcomes == ["superseded", "resumed"]
    assert pair.sent("claude")[-1].in_reply_to == pair.sent("codex")[0].id


def test_a_resume_that_codex_does_not_have_goes_again_under_the_same_id():
    pair = codex_at_its_limit()
    pair.until(HOUR)
    pair.restart()
    pair.wait(HOUR)
    (claim,) = pair.found(ResumeClaimed)
    assert [message.id for message in pair.sent("codex")[1:]] == [claim.id]
    pair.do(commands.Bounce("codex", claim.id, "not in its history"))
    pair.takes("codex")
    assert [message.id for message in pair.sent("codex")[1:]] == [claim.id] * 2
    assert pair.outcomes == ["resumed"]
    assert pair.state.agents["codex"].resume is None


def test_cancelling_a_resume_tells_the_sender_of_the_cut_request():
    pair = codex_at_its_limit()
    pair.do(control.Pause(("codex",)))
    pair.until(DAY)
    pair.do(control.Cancel(pair.found(ResumeClaimed)[0].id), control.Continue())
    assert pair.outcomes == ["cancelled"]
    assert pair.got("codex") == ["message"]
    assert "cancelled its resume" in pair.sent("claude")[-1].text


def test_typing_in_codex_after_the_reset_takes_the_place_of_the_resume():
    pair = codex_at_its_limit()
    pair.now += 2 * HOUR
    pair.types("codex")
    pair.end("codex", says="Finished.")
    assert (pair.outcomes, pair.got("codex")) == (["person"], ["message"])
    assert pair.sent("claude")[-1].in_reply_to == pair.sent("codex")[0].id


@pytest.mark.parametrize("status", ["resumed", "declined", "already_running"])
def test_any_acknowledgement_ends_claudes_pushes_and_an_unknown_id_does_not(status):
    pair = claude_stopped_at_its_line()
    pair.until(HOUR + GRACE)
    (resume,) = pair.takes("claude")
    assert not pair.do(commands.SettleResume("claude", status, "another"))
    assert pair.do(commands.SettleResume("claude", status, resume.resume_id))
    pair.end("claude")
    pair.until(DAY)
    assert (pair.outcomes, pair.got("claude").count("resume")) == ([status], 1)


def test_a_reset_while_claude_is_stopping_brings_the_resume_after_that_turn():
    pair = Driver(headless=False)
    pair.types("claude")
    pair.reads("claude", (92, 60), (10, DAY))
    pair.wait()
    pair.takes("claude")
    pair.until(120)
    assert pair.found(ResumeClaimed)
    assert pair.got("claude") == ["slowdown"]
    pair.end("claude")
    assert pair.got("claude") == ["slowdown", "resume"]


def test_claude_gets_three_pushes_under_one_resume_id_and_the_hint_lasts_a_day():
    pair = claude_stopped_at_its_line()
    for pushes in (1, 2, 3):
        pair.until(HOUR + GRACE + 60 * pushes - 1)
        assert pair.got("claude").count("resume") == pushes
    pair.wait(1)
    resumes = pair.found(MessageQueued, kind="resume")
    assert len({message.id for message in resumes}) == 3
    assert {message.resume_id for message in resumes} == {pair.found(ResumeDegraded)[0].id}
    assert [entry.kind for entry in pair.state.inbox.values()] == ["resume_unacknowledged"]
    pair.wait(DAY)
    assert (pair.outcomes, pair.state.inbox) == (["expired"], {})


def test_work_of_an_unacknowledged_resume_goes_with_the_next_one():
    pair = claude_stopped_at_its_line()
    pair.until(2 * HOUR)
    pair.reads("claude", (95, 6 * HOUR))
    pair.until(6 * HOUR + GRACE)
    assert "the work that you stopped" in pair.takes("claude")[-1].text


@pytest.mark.parametrize(("headless", "due"), [(False, HOUR + GRACE), (True, HOUR)])
def test_after_a_limit_error_only_a_terminal_is_given_time_to_resume_itself(headless, due):
    pair = claude_at_its_limit(headless=headless)
    pair.until(due - 1)
    assert pair.got("claude") == []
    pair.until(due)
    assert pair.got("claude") == ["resume"]


@pytest.mark.parametrize("seconds", [HOUR - 5, HOUR + 20])
def test_claude_resuming_itself_settles_the_claim(seconds):
    pair = claude_at_its_limit()
    pair.until(seconds)
    pair.do(commands.SettleResume("claude", "self"))
    pair.until(DAY)
    assert (pair.outcomes, pair.got("claude")) == (["self"], [])


@pytest.mark.parametrize("paused", [claude_at_its_limit, claude_stopped_at_its_line])
def test_the_person_typing_just_after_the_reset_settles_the_claim(paused):
    pair = paused()
    pair.until(HOUR + 20)
    pair.types("claude")
    pair.reads("claude", (1, 6 * HOUR))
    pair.end("claude")
    pair.until(DAY)
    assert pair.outcomes == ["person"]
    assert "resume" not in pair.got("claude")


def test_the_person_typing_before_the_reset_settles_nothing():
    pair = claude_stopped_at_its_line()
    pair.until(HOUR - 60)
    pair.types("claude")
    pair.end("claude")
    pair.until(HOUR + GRACE)
    assert pair.got("claude")[-1] == "resume"


def test_a_turn_of_the_persons_that_gets_past_a_limit_with_no_known_reset_settles_the_claim():
    pair = Driver(headless=False)
    pair.types("claude")
    pair.end("claude", "limited")
    pair.wait(100)
    pair.types("claude")
    pair.end("claude")
    pair.until(DAY)
    assert (pair.outcomes, pair.got("claude")) == (["person"], [])


def test_the_persons_pause_holds_a_resume_across_restarts_and_resets():
    pair = codex_at_its_limit()
    pair.do(control.Pause(("codex",)))
    pair.until(DAY)
    pair.restart()
    assert pair.got("codex") == ["message"]
    pair.do(control.Continue())
    assert pair.got("codex") == ["message", "resume"]


def test_an_override_opens_the_gate_for_that_long():
    pair = Driver(headless=False)
    pair.reads("codex", (92, 4 * HOUR))
    pair.do(control.Continue(override_seconds=1800))
    pair.until(1799)
    pair.codex_works()
    pair.end("codex", says="Done.")
    pair.until(1800)
    assert pair.reply() == "budget_paused"


def test_an_override_tries_the_resume_and_a_new_limit_error_ends_it():
    pair = codex_at_its_limit()
    pair.do(control.Continue(override_seconds=1800))
    pair.takes("codex")
    pair.end("codex", "limited", reset_at=START + HOUR)
    assert pair.reply() == "budget_paused"
    pair.until(HOUR)
    assert pair.got("codex") == ["message", "resume", "resume"]


def test_turning_coordination_off_frees_a_paused_agent():
    pair = codex_at_its_limit()
    pair.configure(enabled=False)
    pair.takes("codex")
    pair.end("codex", "limited", reset_at=START + HOUR)
    assert pair.state.agents["codex"].pause is None
    assert "failed" in pair.sent("claude")[-1].text


@pytest.mark.parametrize("asked", ["sent", "typed"])
def test_the_persons_own_request_is_resumed_though_the_task_has_passed_on(pair, asked):
    pair.add("codex")
    pair.begin("codex")
    if asked == "sent":
        pair.do(commands.Post("human", "codex", "Also fix the README.", on_busy="steer"))
        pair.read("codex")
    else:
        pair.in_turn(commands.TypeIn, "codex")
    pair.end("codex", "limited", reset_at=pair.now + 600)
    assert pair.task.crew.builder == "claude"
    pair.wait(1000)
    resume = pair.begin("codex")
    assert "the turn that was cut short" in resume
    assert "t1, which passed to Claude" in resume


def test_a_request_that_is_cut_after_a_resume_was_worded_is_not_answered_by_that_resume():
    pair = Driver()
    pair.codex_works()
    pair.quota("codex", 92, seconds=600)
    pair.wait()
    pair.takes("codex")
    request = pair.post("human", "codex", "Also fix the README.", on_busy="steer")
    pair.until(1000)
    pair.do(commands.Receive("codex", (request,), "item", "codex"))
    pair.end("codex", "cut")
    assert "cut short" not in pair.idle_turn("codex")
    assert not pair.found(AskSettled, id=request)
    assert pair.wait_until_woken("codex") and "cut short" in pair.begin("codex")
