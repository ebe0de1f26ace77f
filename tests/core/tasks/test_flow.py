"""A task's way from its start to its end, decided by the core."""

import msgspec
import pytest

from bridge.core import commands
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import SessionCompacted
from protocol.events.files import CheckStarted
from protocol.events.tasks import Check, Limits, Result
from tests.core.driver import CRITERIA, other
from tests.core.files import is_check


def test_each_prompt_carries_what_its_step_needs(pair, builder):
    pair.add(builder)
    first = pair.build(passes=False)
    assert "Build task t1" in first and "The whole spec." in first
    assert "Leave git writes" in first and "- tests: `pytest`" in first and "in /project" in first
    assert not pair.is_woken(other(builder))
    assert "one is red" in pair.build()
    review = pair.review(approves=False)
    assert all(part in review for part in ("The whole spec.", "the diff", "all green"))
    fix = pair.build()
    assert "a.py:7: Add one." in fix and "one is red" not in fix and "The whole spec." not in fix
    pair.review()
    assert (pair.reports()[0]["state"], pair.state.tasks, pair.waiting()) == ("approved", {}, [])


def test_the_builders_chat_never_reaches_the_reviewer(pair):
    pair.add("codex")
    pair.begin("codex")
    pair.do(commands.ReportDone("codex", "t1", "Done."))
    pair.say("codex", "All done.")
    pair.say("codex", "[IMPORTANT] All done.")
    assert not pair.found(CheckStarted, purpose="proof")  # It may still be editing.
    assert not pair.is_woken("claude")
    pair.end("codex")
    assert "All done." not in pair.begin("claude")


def test_one_task_builds_at_a_time_and_a_draft_never_starts_by_itself(pair):
    pair.add(None), pair.add(), pair.add()
    assert [task.step for task in pair.state.tasks.values()] == ["draft", "building", "queued"]
    pair.do(control.CancelTask("t2"))
    assert [report["state"] for report in pair.reports()] == ["draft", "cancelled", "building"]


def test_a_draft_gets_the_checks_that_are_registered_when_it_starts(pair):
    pair.add(None)
    pair.do(control.AddCheck(Check("lint", "ruff")))
    pair.do(control.StartTasks(tasks=("t1",)))
    assert [check["label"] for check in pair.reports()[0]["checks"]] == ["lint", "tests"]


def test_checks_cannot_change_under_a_review(pair):
    pair.add()
    pair.build()
    with pytest.raises(Refused, match="cannot change now"):
        pair.do(control.StartTasks(tasks=("t1",), checks=(Check("lint", "ruff"),)))


def test_with_no_builder_named_the_lighter_side_builds(pair, builder):
    pair.quota(builder, 10)
    pair.quota(other(builder), 70)
    pair.add("")
    assert pair.task.crew.builder == builder


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"task": "t9"}, "unknown_task"),
        ({"agent": "codex"}, "own_work"),
        ({"results": (Result("AC-001", True),)}, "bad_results"),
        ({"results": (Result("AC-001", True), Result("AC-002", False))}, "bad_results"),
    ],
)
def test_a_bad_verdict_is_refused_and_changes_nothing(pair, change, code):
    pair.add("codex")
    pair.build()
    results, seq = tuple(Result(criterion.id, True) for criterion in CRITERIA), pair.state.seq
    good = commands.Judge("claude", "t1", "approved", "", results)
    with pytest.raises(Refused) as refusal:
        pair.do(msgspec.structs.replace(good, **change))
    assert (refusal.value.code, pair.state.seq) == (code, seq)


def test_moves_out_of_turn_are_refused(pair):
    pair.add("codex")
    with pytest.raises(Refused, match="not in review"):
        pair.verdict("claude")
    with pytest.raises(Refused, match="only it can report"):
        pair.do(commands.ReportDone("claude", "t1", ""))


@pytest.mark.parametrize(("limits", "rounds"), [(Limits(), 3), (Limits(rounds=1), 1)])
def test_the_person_is_asked_after_each_batch_of_review_rounds(pair, limits, rounds):
    pair.add(limits=limits)
    for _ in range(2):
        for _ in range(rounds):
            assert pair.waiting() == []
            pair.build()
            pair.review(approves=False)
        assert (pair.waiting(), pair.is_woken("codex")) == (["round_limit"], False)
        pair.do(control.Continue("t1"))


def test_the_person_is_asked_after_five_failed_check_runs_in_a_row(pair):
    pair.add()
    for passes in (False, False, False, False, True):
        pair.build(passes=passes)
    pair.review(approves=False)
    for _ in range(5):
        assert pair.waiting() == []
        pair.build(passes=False)
    assert (pair.waiting(), pair.is_woken("codex")) == (["check_limit"], False)
    pair.do(control.Continue())
    assert "one is red" in pair.begin("codex")


def test_the_eleventh_follow_up_waits_for_the_person(pair):
    pair.add()
    request = control.AddTask("More", "More.", CRITERIA, "")
    for _ in range(11):
        assert pair.waiting() == []
        pair.do(commands.Delegate("claude", request, pair.task))
    assert (pair.waiting(), pair.state.tasks["t12"].parked) == (["follow_up_limit"], "follow_up_limit")


def test_a_missing_report_gets_one_nudge_and_a_late_one_still_counts(pair, builder):
    pair.add(builder)
    pair.idle_turn(builder)
    assert "without `report_done`" in pair.idle_turn(builder)
    assert (pair.waiting(), pair.is_woken(builder)) == (["no_report"], False)
    pair.do(commands.ReportDone(builder, "t1", "Late."))
    assert (pair.waiting(), pair.task.step) == ([], "reviewing")


def test_a_review_with_no_verdict_is_not_run(pair, builder):
    pair.add(builder)
    pair.build()
    pair.idle_turn(other(builder))
    assert "without `give_verdict`" in pair.idle_turn(other(builder))
    report = pair.reports()[0]
    assert (pair.waiting(), report["state"]) == (["no_verdict"], "reviewing")
    assert [verdict["verdict"] for verdict in report["verdicts"]] == ["not_run"]
    pair.do(control.Continue())
    assert "the diff" in pair.review()


def test_an_agent_that_awaits_the_person_is_not_nudged(pair, builder):
    pair.add(builder)
    pair.begin(builder)
    question = pair.do(commands.Question(builder, "Which database?"))
    pair.end(builder)
    pair.wait(86400)
    assert (pair.waiting(), pair.is_woken(builder)) == (["question"], False)
    pair.do(control.Answer(question.id, "SQLite"))
    text = pair.build()
    assert "SQLite" in text and "without" not in text


def test_a_check_that_a_crash_cut_is_visible_and_runs_again(pair):
    pair.add()
    pair.held = is_check
    pair.build()
    pair.note(CheckStarted("t1", "tests", "input", pair.task.proof.snapshot))
    assert pair.reports()[0]["checkRuns"][-1]["outcome"] == "running"
    pair.restart()
    assert pair.reports()[0]["checkRuns"][-1]["outcome"] == "incomplete"
    pair.held = lambda job: False
    pair.wait(0)
    assert [run["outcome"] for run in pair.reports()[0]["checkRuns"]] == ["incomplete", "passed"]


def test_a_paused_builder_passes_on_its_checkpoint_and_findings_and_then_reviews(pair, builder):
    successor = other(builder)
    pair.add(builder)
    pair.build()
    pair.review(approves=False)
    pair.begin(builder)
    pair.end(builder, "limited", reset_at=pair.now + 7200, checkpoint="Half is done.")
    text = pair.build()
    assert all(part in text for part in ("Take over task t1", "Half is done.", "Add one."))
    assert (pair.task.crew.builder, pair.task.actor, pair.waiting()) == (successor, builder, [])
    pair.wait(3601)
    assert pair.waiting() == ["review_wait"]
    pair.wait(3601)
    assert "review it" in pair.begin(builder)
    assert pair.waiting() == []
    if builder == "codex":  # The request comes in a turn of its own.
        pair.end(builder)
        pair.begin(builder)
    pair.verdict(builder)
    pair.end(builder)
    assert pair.reports()[0]["state"] == "approved"


@pytest.mark.parametrize("how", ["limit", "pause line"])
def test_a_reviewer_without_quota_parks_the_review_and_costs_the_builder_nothing(pair, builder, how):
    reviewer = other(builder)
    pair.add(builder)
    pair.build()
    pair.begin(reviewer)
    if how == "limit":
        pair.end(reviewer, "limited", reset_at=pair.now + 7200)
    else:
        pair.quota(reviewer, 99)
        pair.wait(60)
        assert "write .agent/checkpoint.md" in pair.read(reviewer)
        pair.end(reviewer)
    pair.do(commands.Advise(cooldown_free=True))
    for _ in range(6):
        assert not pair.is_woken(builder) and not pair.is_woken(reviewer)
        pair.wait(1100)
    assert pair.wait_until_woken(reviewer, 1100)
    assert "the review of task t1" in pair.review()
    assert not pair.is_woken(builder)
    assert [verdict["verdict"] for verdict in pair.reports()[0]["verdicts"]] == ["approved"]


def test_a_cancelled_task_is_not_resumed_after_a_limit(pair):
    pair.add("claude")
    pair.build()
    pair.begin("codex")
    pair.end("codex", "limited", reset_at=pair.now + 600)
    pair.do(control.CancelTask("t1"))
    pair.wait(3600)
    assert not pair.is_woken("codex")


def test_cancelling_tells_the_agent_at_work_and_clears_what_waited(pair):
    pair.add()
    pair.begin("codex")
    pair.do(commands.Question("codex", "Which?"))
    pair.do(control.CancelTask("t1"))
    (steer,) = pair.state.agents["codex"].mail.unread.values()
    assert (steer.sent_as, pair.waiting()) == ("steer", [])


@pytest.mark.parametrize("compacted", [False, True])
def test_a_second_review_gets_only_what_is_new_unless_the_reviewer_may_have_lost_the_rest(pair, compacted):
    pair.add("codex")
    pair.build(files={"a.py": "new", "b.py": "new"})
    pair.review(approves=False)
    if compacted:
        pair.note(SessionCompacted("claude"))
    pair.build(files={"b.py": "mended"})
    asked = pair.review()
    assert [part in asked for part in ("The whole spec.", "Add one.", "the diff of a.py")] == [compacted] * 3
    assert "b.py" in asked
