"""Task reports and statistics, read back from the log."""

import os

from bridge.core import commands
from bridge.runtime.replay import replay
from bridge.system import processes
from bridge.views.tasks import seconds_left, task_views
from protocol import control
from protocol.events.process import DaemonStopped
from protocol.events.runs import RunEnded, RunStarted


def finish_one(pair, seconds, tokens):
    pair.add()
    pair.wait(seconds)
    pair.build(tokens)
    pair.review(tokens=tokens)


def test_a_report_is_as_of_its_state(pair):
    pair.add()
    pair.build()
    pair.review(approves=False)
    seq, views, then = pair.state.seq, pair.views(), pair.reports()
    pair.build()
    pair.review()
    assert task_views(pair.log, replay(pair.log, seq)) == views
    (then,), (now,) = then, pair.reports()
    assert (then["state"], then["round"], [c["passed"] for c in then["criteria"]]) == ("building", 1, [True, False])
    assert then["findings"] == [{"text": "Add one.", "file": "a.py", "line": 7, "severity": "", "reviewer": "claude"}]
    assert (now["state"], now["round"], now["findings"]) == ("approved", 2, [])


def test_the_time_left_needs_three_approved_tasks(pair):
    def estimate():
        return seconds_left(pair.views()[0], pair.views(), pair.now)

    pair.add(None)
    for seconds in (100, 200, 900):
        assert estimate() is None
        finish_one(pair, seconds, 1)
    assert estimate() == 200
    pair.do(control.StartTasks(tasks=("t1",)))
    pair.wait(300)
    assert estimate() == 600
    pair.wait(601)
    assert estimate() is None


def test_tokens_by_step_and_the_shares(pair):
    pair.add()
    pair.build(400)
    pair.review(approves=False, tokens=350)
    pair.build(100)
    pair.begin("claude")
    pair.spend("claude", 150, cached=100)
    stats = pair.stats()
    totals = {table: {name: t["total"] for name, t in stats[table].items()} for table in ("byStep", "byModel")}
    assert totals == {
        "byStep": {"build": 400, "review": 350, "fix": 100, "rereview": 150},
        "byModel": {"codex-model": 500, "claude-model": 500},
    }
    assert (stats["reworkShare"], stats["cachedShare"]) == (0.25, 0.1)


def test_since_leaves_out_older_tokens_but_a_median_counts_whole_tasks(pair):
    finish_one(pair, 10, 5000)
    pair.add()
    pair.build(100)
    pair.wait(60)
    pair.review(tokens=20)
    stats = pair.stats(since=pair.now - 1)
    assert (stats["tokens"]["total"], stats["byAgent"]["codex"]) == (20, None)
    assert [stats["tasks"][key] for key in ("approved", "medianTokens", "medianSeconds")] == [1, 120, 60]


def test_unknown_usage_is_unknown(pair):
    finish_one(pair, 10, 0)
    stats = pair.stats()
    assert stats["turnsWithUnknownUsage"] == {"claude": 1, "codex": 1}
    assert stats["byAgent"] == {"claude": None, "codex": None}
    assert (stats["cachedShare"], stats["reworkShare"], stats["tasks"]["medianTokens"]) == (None, None, None)


def test_waits_that_overlap_count_once_and_open_ones_count_until_now(pair):
    first = pair.do(commands.Question("codex", "A?"))
    pair.wait(10)
    second = pair.do(commands.Question("claude", "B?"))
    pair.wait(10)
    pair.do(control.Answer(first.id, "a"))
    pair.do(control.Answer(second.id, "b"))
    pair.idle_turn("codex")
    pair.idle_turn("claude")
    pair.quota("codex", 99)
    pair.wait(100)
    assert pair.stats()["waitingSeconds"] == {"quota": 100, "question": 20}
    assert pair.stats(since=pair.now - 105)["waitingSeconds"] == {"quota": 100, "question": 5}


def test_why_runs_stopped(pair):
    alive = RunStarted("t4", os.getpid(), processes.birth_of(os.getpid()))
    for event in (
        RunStarted("t1", 1, "x"),
        RunEnded("t1", 1, "round_limit"),
        RunStarted("t2", 2, "x"),
        DaemonStopped("killed"),
        RunStarted("t3", 3, "x"),
        alive,
    ):
        pair.note(event)
    assert pair.stats()["runsStopped"] == {"round_limit": 1, "killed": 1, "died": 1}
