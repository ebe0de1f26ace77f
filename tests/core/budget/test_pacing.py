"""Pacing, spend caps and the forecast, through the scheduler."""

import pytest
from msgspec.structs import replace

from benchmarks.quota_backlog import Backlog
from bridge.core import commands, pending_work
from bridge.core.budget.usage import usage
from bridge.core.commands import ReportDone
from bridge.core.pair import FOUNDERS
from bridge.core.tasks.scheduling import quota_wait
from bridge.views import forecast
from bridge.views.budget import snapshot
from bridge.views.budget_text import describe
from bridge.views.task_words import standing
from protocol import control
from protocol.events.agents import AgentJoined, AgentLeft
from protocol.events.budget import LimitHit
from protocol.events.mail import MessageQueued
from protocol.events.runs import RunEnded
from protocol.events.tasks import TaskPassed
from protocol.quota import Reading, Window
from tests.core.budget.driver import DAY, HOUR
from tests.core.driver import Driver


class Night(Driver):
    def __init__(self, path):
        super().__init__(path)
        self.reset, self.used = self.now + 4 * HOUR, {}

    def level(self, account, percent):
        self.used[account] = percent
        windows = Window(percent, self.reset), Window(percent / 5, self.reset + 3 * DAY)
        self.do(commands.TakeReading(account, Reading("codex", self.now, *windows)))

    def spend(self, name, tokens, cached=0):
        """Here a step's tokens are points of its 5-hour window, and it takes five minutes."""
        account = self.state.agents[name].account
        self.wait(300)
        self.level(account, self.used.get(account, 0) + tokens)

    def learn(self, build=20, review=5):
        """One finished task."""
        self.level("codex", 0)
        self.level("claude", 0)
        self.run("first")
        self.build(build, task="t1")
        self.review(tokens=review, task="t1")

    def prompted(self):
        return sorted(name for name, agent in self.state.agents.items() if agent.profile.task and agent.mail.unread)

    def words(self):
        return {view.id: standing(view) for view in self.views() if not view.outcome}


@pytest.fixture
def night(tmp_path):
    return Night(tmp_path / "log.db")


@pytest.mark.parametrize(("percent", "started"), [(0, 4), (30, 2), (65, 1)])
def test_near_the_line_fewer_tasks_are_started(night, percent, started):
    night.learn()
    night.level("codex", percent)
    night.run(*"abcdef", jobs=4)
    assert len(night.prompted()) == len(night.state.board.working) == started
    assert not night.found(TaskPassed)


def test_the_line_falls_with_each_session_and_stays_down_while_they_are_stopped(night):
    night.level("codex", 0)
    night.run(*"abcd", jobs=4)
    lines = []
    for name in night.prompted():
        night.begin(name)
        lines.append(usage(night.state.ledger, "codex", night.now).fresh[0].pause_line)
    assert lines == [90, 88, 86, 84]
    night.level("claude", 95)
    night.level("codex", 84)
    night.wait(1)
    for name in night.prompted():
        assert "end your turn" in night.read(name)
        night.end(name)
    assert usage(night.state.ledger, "codex", night.now).fresh[0].pause_line == 84


def test_a_step_that_will_not_fit_says_so_and_begins_at_the_reset(night):
    night.learn(review=20)
    night.level("claude", 75)
    night.run("a")
    night.level("codex", 55)
    night.build(20, task="t2")
    assert night.words() == {"t2": "reviewing, waits for quota"}
    assert "Claude's 5-hour window has room for no further step" in quota_wait(night.state, night.get("t2"), night.now)
    assert "Codex's 5-hour window has room for no further step" in describe(night.state.ledger, night.now)
    night.wait(night.reset - night.now - 1)
    assert (night.prompted(), night.waiting()) == ([], [])
    assert pending_work.work_owed(night.state, night.now)
    night.wait(1)
    assert night.prompted() == ["claude-t2"]


def test_the_persons_override_lifts_the_pacing(night):
    night.learn()
    night.level("codex", 75)
    night.level("claude", 95)
    night.run("a")
    assert night.words() == {"t2": "queued, waits for quota"}
    night.do(control.Continue(override_seconds=600))
    assert night.prompted() == ["codex-t2"]


def test_a_step_dearer_than_a_whole_window_begins_in_an_empty_one(night):
    night.learn(build=89)
    night.level("codex", 2)
    night.run("a", "b")
    assert night.prompted() == ["codex-t2"]


def test_stopped_steps_resume_only_as_they_fit_and_one_that_made_its_move_does_not(night):
    night.learn()
    night.level("codex", 0)
    night.level("claude", 95)
    night.run(*"abc", jobs=3)
    sessions = night.prompted()
    for name in sessions:
        night.begin(name)
    night.level("codex", 91)
    night.wait(1)
    night.write({"c.py": "new"}, "t4")
    for name in sessions:
        night.read(name)
    night.do(ReportDone("codex-t4", "t4", "Done."))
    for name in sessions:
        night.end(name)
    night.wait(night.reset - night.now + 1)
    night.reset += 5 * HOUR
    night.level("codex", 50)
    assert {message.to for message in night.found(MessageQueued, kind="resume")} == {"codex-t2", "codex-t3"}
    assert [name for name in night.prompted() if name.startswith("codex")] == ["codex-t2"]


def test_a_turn_that_was_under_way_does_not_end_another_sessions_limit(night):
    night.level("claude", 95)
    night.run("a", "b")
    for name in night.prompted():
        night.begin(name)
    night.end("codex-t1", "limited", reset_at=night.now + HOUR)
    night.end("codex-t2")
    assert snapshot(night.state.ledger, night.now)["accounts"]["codex"]["resumeAfterEpoch"] == night.now + HOUR


@pytest.mark.parametrize("remedy", ["continue", "run again"])
def test_a_spend_cap_stalls_a_run_once_all_else_is_done_and_is_never_retried_unasked(night, remedy):
    night.run("a", "b", jobs=1)
    night.begin("codex-t1")
    night.end("codex-t1", "limited", error="Out of credits.", capped=True)
    night.build(task="t1")
    assert not night.found(RunEnded)
    night.build(task="t2")
    assert [(end.reason, end.stalled) for end in night.found(RunEnded)] == [("spend_cap", True)]
    night.wait(40 * DAY)
    assert (night.waiting(), night.prompted()) == (["spend_cap"], [])
    assert not pending_work.work_owed(night.state, night.now)
    if remedy == "continue":
        night.do(control.Continue())
    else:
        night.run("a", "b", jobs=1)
    assert (night.waiting(), night.prompted()) == ([], ["codex-t1-3"])


def test_a_cap_beside_a_full_window_is_also_tried_at_that_reset(night):
    night.add()
    night.do(control.Pause(("claude",)))
    night.begin("codex")
    night.end("codex", "limited", error="Out of credits.", capped=True, reset_at=night.now + HOUR)
    assert "spend_cap" in night.waiting()
    night.wait(HOUR)
    assert night.is_woken("codex")
    assert "spend_cap" not in night.waiting()


def test_an_account_with_no_readings_backs_off_and_is_shown(night):
    traits = replace(FOUNDERS[1].traits, shows_history=False)
    night.note(AgentJoined("gemini", "acp", "gemini", traits, "claude"))
    night.do(control.Pause(("claude",)))
    night.run("a", builder="gemini")
    for _ in range(3):
        assert night.wait_until_woken("gemini-t1")
        night.begin("gemini-t1")
        night.end("gemini-t1", "limited")
    waits = [hit.until for hit in night.found(LimitHit, agent="gemini")]
    assert [waits[1] - waits[0], waits[2] - waits[1]] == [600, 1200]
    account = snapshot(night.state.ledger, night.now)["accounts"]["gemini"]
    assert (account["usage"], account["paused"], account["resumeAfterEpoch"]) == (None, True, waits[2])
    assert "Gemini: unknown" in describe(night.state.ledger, night.now)
    assert "Gemini is paused" in describe(night.state.ledger, night.now)
    night.do(control.CancelTask("t1"))
    night.note(AgentLeft("gemini"))
    assert "Gemini" not in describe(night.state.ledger, night.now)


def test_the_forecast_is_unknown_until_a_task_has_finished_and_then_names_what_bounds_it(night):
    assert "unknown" in forecast.lines(forecast.of_tasks(night.state, 9, 2, 0, night.now), night.now)[0]
    night.learn()

    def by(hours, jobs=2):
        found = forecast.of_tasks(night.state, 9, jobs, night.now + hours * HOUR, night.now)
        return found.deadline.fits, found.deadline.account

    assert [by(0.4, jobs=1), by(2), by(5), by(12)] == [(2, None), (3, "codex"), (8, "codex"), (9, None)]
    night.run(*"abcdefghi", until=night.now + 2 * HOUR)
    text = "\n".join(forecast.lines(forecast.of_open_tasks(night.state, night.now), night.now))
    assert "About 3 should fit in Codex's 5-hour window, at 20% each" in text
    assert "All should fit in Claude's weekly window, at 1% each" in text
    assert "(in 2h), limited by Codex's 5-hour window" in text


def test_the_benchmarks_backlog_fills_a_window_of_each_account_with_no_turn_cut():
    backlog = Backlog(4, "test", weeks=1, open_tasks=12)
    end = backlog.now + 4.9 * HOUR
    while backlog.now < end:
        backlog.step()
    assert [tally.cut for tally in backlog.tallies.values()] == [0, 0]
    assert all(65 < provider.window_used < 100 for provider in backlog.providers.values())
    assert backlog.state.costs.tasks
