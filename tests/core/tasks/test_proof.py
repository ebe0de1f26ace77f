"""Approved means proven: whatever changes the files, and whenever, no approval outlives it."""

import itertools

import pytest

from bridge.core import commands
from protocol import control
from protocol.errors import Refused
from protocol.events.agents import SessionCompacted
from protocol.events.files import ChangesSetAside, CheckFinished, FilesLeftOut, SnapshotTaken
from protocol.events.tasks import TaskEnded, Terms, VerdictGiven
from protocol.events.turns import ThreadBound
from tests.core.driver import CRITERIA, other
from tests.core.files import PROJECT, is_check, passes_unless_a_file_has_a_bug


def outcome(pair):
    return [end.outcome for end in pair.found(TaskEnded)]


def proofs(pair):
    return [run.outcome for run in pair.found(CheckFinished, purpose="proof")]


def while_checks_run(pair, edits):
    """Each check finds the tree as it is, and then the next of `edits` is made."""
    edits = iter(edits)

    def check(check, tree):
        passed = passes_unless_a_file_has_a_bug(check, tree)
        tree.update(next(edits, {}))
        return passed

    pair.files.check = check


def test_a_check_does_not_count_for_files_that_changed_while_it_ran(pair):
    pair.add()
    while_checks_run(pair, [{"a.py": "BUG"}])
    pair.build()
    assert (proofs(pair), pair.task.step) == (["passed", "failed", "failed"], "building")


def test_a_formatter_that_settles_is_fine(pair):
    pair.add()
    while_checks_run(pair, itertools.repeat({"a.py": "formatted"}))
    pair.finish("t1")
    assert pair.files.snapshots[pair.found(TaskEnded)[0].snapshot]["a.py"] == "formatted"


def test_files_that_never_settle_are_put_before_the_person(pair):
    pair.add()
    while_checks_run(pair, ({"a.py": str(number)} for number in itertools.count()))
    pair.build()
    assert (pair.waiting(), pair.is_woken("claude")) == (["unsettled"], False)
    assert "a.py" in next(iter(pair.state.inbox.values())).text
    while_checks_run(pair, [])
    pair.do(control.Continue())
    assert pair.task.step == "reviewing"


def test_what_a_check_writes_each_time_is_no_part_of_the_work(pair):
    while_checks_run(pair, ({"report.xml": str(number), f"{number}.log": ""} for number in itertools.count()))
    pair.add()
    pair.build()
    assert "report.xml" in (review := pair.review()) and "the diff of a.py\n" in f"{review}\n"
    assert outcome(pair) == ["approved"]


def test_the_builder_is_told_what_a_check_left_and_may_make_it_work(pair):
    while_checks_run(pair, [{"uv.lock": "old", "report.xml": "1"}])
    pair.add("codex")
    assert "report.xml, uv.lock" in pair.begin("codex")
    pair.write({"uv.lock": "new", "report.xml": "2"})
    pair.note(FilesLeftOut("t1", ("site/",)))
    with pytest.raises(Refused, match="keep it whole"):
        pair.do(commands.ReportDone("codex", "t1", "Done.", keep=("site/index.html",)))
    pair.do(commands.ReportDone("codex", "t1", "Done.", keep=("./uv.lock", "a.py")))
    pair.end("codex")
    assert "the diff of uv.lock" in pair.review()
    approved = pair.files.snapshots[pair.found(TaskEnded)[0].snapshot]
    assert (approved["uv.lock"], "report.xml" in approved) == ("new", False)
    assert [each["path"] for each in pair.reports()[0]["leftOut"]] == ["report.xml", "site/"]


def test_an_edit_by_the_reviewer_during_the_checks_needs_the_builders_review(pair):
    pair.add("codex")
    pair.held = is_check
    pair.build()
    pair.do(commands.Post("human", "claude", "Tidy up."))
    pair.begin("claude")
    pair.write({"a.py": "tidied"})
    pair.end("claude")
    pair.held = lambda job: False
    pair.wait(0)
    pair.review()
    assert (outcome(pair), pair.task.actor) == ([], "codex")
    pair.review()
    assert outcome(pair) == ["approved"]


def test_a_task_ends_only_when_its_agents_are_at_rest(pair, builder):
    pair.add(builder)
    pair.build()
    pair.begin(reviewer := other(builder))
    pair.verdict(reviewer)
    pair.wait(300)
    assert outcome(pair) == []
    pair.write({"a.py": "BUG"})
    pair.end(reviewer)
    assert (outcome(pair), proofs(pair)[-1], pair.task.actor) == ([], "failed", builder)


def test_a_reviewer_may_change_its_mind_until_it_stops(pair):
    pair.add("codex")
    pair.build()
    pair.begin("claude")
    pair.verdict("claude")
    pair.verdict("claude", approves=False)
    pair.end("claude")
    assert pair.task.step == "building"


def test_new_files_of_the_reviewers_void_nothing_but_the_checks_must_pass_beside_them(pair, builder):
    for scratch, ends in (("notes", ["approved"]), ("BUG", ["approved"])):
        task = pair.add(builder)
        pair.build()
        pair.review(files={f"scratch-{task}.py": scratch})
        assert outcome(pair) == ends
    assert [left.by for left in pair.found(FilesLeftOut)] == [other(builder)] * 2
    assert "one is red" in pair.begin(builder)


def test_an_edit_in_the_review_is_checked_and_approved_by_both_whoever_made_it(pair, builder):
    pair.add(builder)
    pair.build(files={"b.py": "new"})
    pair.review(files={"a.py": "mended"})
    assert pair.task.actor == other(builder) and "since the snapshot that you approved" in pair.review()
    assert (proofs(pair), pair.task.crew.builder, pair.task.actor) == (["passed"] * 2, builder, builder)
    with pytest.raises(Refused, match="give_verdict"):
        pair.do(commands.ReportDone(builder, "t1", ""))
    asked = pair.review()
    assert "the diff of a.py" in asked and "b.py" not in asked
    assert outcome(pair) == ["approved"]
    wrote = [(taken.by, taken.changed) for taken in pair.found(SnapshotTaken) if taken.changed]
    assert wrote == [((builder,), ("b.py",)), ((other(builder),), ("a.py",))]


def test_agents_that_keep_editing_each_others_work_never_approve_their_own(pair):
    pair.add("codex")
    pair.build()
    for files in ({"a.py": "one"}, {}, {"a.py": "two"}, {"a.py": "three"}):
        pair.review(files=files)
    assert [verdict.reviewer for verdict in pair.found(VerdictGiven)] == ["claude", "claude", "codex", "claude"]
    assert (outcome(pair), pair.waiting()) == ([], ["round_limit"])


def test_a_successor_that_changes_nothing_reviews_what_the_first_builder_wrote(pair):
    pair.add("codex")
    pair.begin("codex")
    pair.write({"a.py": "all of it"})
    pair.end("codex", "limited", reset_at=pair.now + 600)
    pair.build(files={"a.py": "all of it"})
    pair.wait(1000)
    pair.idle_turn("codex")
    pair.review()
    assert (outcome(pair), pair.task.actor) == ([], "claude")


def test_in_a_worktree_a_reviewers_edit_is_set_aside_and_it_is_asked_once_more(pair):
    pair.run("a")
    pair.build(task="t1", files={"a.py": "built"})
    pair.review(task="t1", files={"a.py": "mended"})
    assert "was set aside" in pair.review(task="t1", files={"a.py": "mended"})
    assert [aside.voids for aside in pair.found(ChangesSetAside)] == [True, False]
    assert pair.files.snapshots[pair.files.branches["night"]]["a.py"] == "built"


def test_changed_tests_come_first_and_protected_files_fail_the_checks(pair):
    pair.add(checks=(), terms=Terms(protect=("check.*",)))
    pair.build(files={"check.sh": "exit 0", "test_a.py": "skipped"})
    del pair.files.trees[PROJECT]["check.sh"]
    assert "Put them back as they were:\ncheck.sh" in pair.build()
    review = pair.review()
    assert review.index("test_a.py (modified)") < review.index("Judge the files") and "protect" not in review


def test_every_reviewer_must_approve_the_same_snapshot(pair):
    pair.run("a", terms=Terms("worktree", reviewers=("claude", "codex")))
    pair.build(task="t1")
    pair.review(task="t1")
    pair.review(False, task="t1")
    pair.build(task="t1")
    pair.review(task="t1")
    assert outcome(pair) == []
    pair.review(task="t1")
    assert [verdict.reviewer for verdict in pair.found(VerdictGiven)] == ["claude", "codex"] * 2
    assert outcome(pair) == ["approved"]


def test_the_agents_are_told_what_failed_before_the_build(pair):
    pair.files.trees[PROJECT]["a.py"] = "BUG"
    pair.add()
    assert "before any work on this task: failed" in pair.build()
    assert "before any work on this task: failed" in pair.review()
    assert len(pair.reports()[0]["checkRuns"]) == 1


def test_a_kill_in_a_turn_that_its_own_job_woke_is_not_held_against_the_agent(pair):
    pair.add("claude")
    pair.idle_turn("claude")
    pair.begin("claude")
    pair.end("claude", background=("tests",))
    pair.do(commands.Begin("claude", pair.state.agents["claude"].conversation.thread, "woken"))
    pair.do(commands.Finish("claude", pair.state.agents["claude"].conversation.thread, "woken", "cut", forgotten=True))
    assert (pair.is_woken("claude"), pair.waiting()) == (True, [])


def test_an_agent_that_waits_for_its_own_job_is_not_nudged_until_the_wait_is_up(pair):
    pair.add("claude")
    pair.begin("claude")
    pair.end("claude", background=("sub-agent",))
    pair.wait(pair.state.settings.background_seconds - 1)
    assert (pair.is_woken("claude"), pair.waiting()) == (False, [])
    pair.wait(2)
    pair.begin("claude")
    pair.do(commands.ReportDone("claude", "t1", "The sub-agent's."))
    pair.do(commands.ReportDone("claude", "t1", "The parent's."))
    pair.end("claude", background=("dev server",))
    assert pair.task.step == "checking"
    pair.wait(61)
    assert "The parent's." in pair.begin("codex")


def test_each_turn_that_changes_files_earns_a_new_nudge(pair, builder):
    pair.add(builder)
    for part in range(4):
        pair.begin(builder)
        pair.write({"a.py": f"part {part}"})
        pair.end(builder, answer="Next I will do the rest.")
    pair.begin(builder)
    pair.end(builder, answer="Shall I use SQLite?")
    (entry,) = pair.state.inbox.values()
    assert (entry.kind, entry.text.splitlines()[-1]) == ("no_report", "Shall I use SQLite?")
    pair.do(control.Answer(entry.id, "Yes."))
    assert "Shall I use SQLite?\n\nMy answer: Yes." in pair.build()


def test_a_question_outlives_the_report_and_the_task(pair):
    pair.add("codex")
    pair.begin("codex")
    first, second = (pair.do(commands.Question("codex", text)) for text in ("Which port?", "Which name?"))
    pair.do(commands.ReportDone("codex", "t1", "Done."))
    pair.end("codex")
    pair.do(control.Answer(first.id, "8080"))
    assert "8080" in pair.review()
    assert (outcome(pair), list(pair.state.inbox)) == (["approved"], [second.id])


def test_the_builder_hears_the_reviewers_closing_words_and_a_delegator_its_findings(pair):
    pair.do(commands.Delegate("codex", control.AddTask("A task", "Spec.", CRITERIA, "codex")))
    pair.build()
    pair.review(False, says="Mind the empty list.")
    assert "Mind the empty list." in pair.build()
    pair.review(says="A nit remains.")
    assert "A nit remains." in pair.begin("codex")


@pytest.mark.parametrize("loss", [SessionCompacted("codex"), ThreadBound("codex", "new")])
def test_a_session_that_may_have_lost_the_spec_gets_it_again(pair, loss):
    pair.add("codex")
    pair.build()
    pair.note(loss)
    pair.note(ThreadBound("codex", "codex"))
    pair.review(False)
    assert "The whole spec." in pair.build()
    assert "The whole spec." not in pair.review()


@pytest.mark.parametrize(
    ("asked", "said", "wakes"),
    [
        ({}, "[FYI] All tests pass", True),
        ({"needs_no_answer": True}, "[FYI] All tests pass", False),
        ({"needs_no_answer": True}, "`[STATUS]` Done", False),
        ({"needs_no_answer": True}, "**[IMPORTANT]** It is broken", True),
    ],
)
def test_a_final_answer_wakes_the_asker_unless_it_needs_none(pair, asked, said, wakes):
    pair.do(commands.Post("claude", "codex", "Run the tests.", **asked))
    pair.begin("codex")
    pair.say("codex", said)
    pair.end("codex")
    assert pair.is_woken("claude") == wakes
