"""A job names its input and its attempt, and only the result of the one that is due counts."""

from msgspec.structs import replace

from bridge.core.tasks import jobs, results
from bridge.core.tasks.outcomes import Begin, Conclude
from protocol import control
from protocol.events.files import CheckFinished, MergeFailed
from protocol.events.tasks import Check, TaskEnded
from tests.core.driver import TESTS
from tests.core.files import MERGE, is_check

SETUP = Check("setup", "sync", "setup")


def the_job(pair):
    [job] = jobs.due(pair.state, pair.now)
    return job


def is_merge_check(job):
    return isinstance(job, jobs.CheckCandidate)


def passes(job):
    return results.Checked("passed", 0, "", 1, job.files.snapshot)


def test_the_result_of_an_earlier_attempt_is_refused_though_the_same_job_is_due_again(pair):
    run = pair.run("a")
    pair.held = is_check
    pair.build(task="t1")
    first = the_job(pair)
    pair.do(control.StopRun(run))
    assert pair.do(Begin(first)) is False
    pair.run("a")
    second = the_job(pair)
    assert first != second == replace(first, attempt=second.attempt)
    pair.do(Conclude(first, passes(first)))
    assert pair.found(CheckFinished, purpose="proof") == []
    pair.do(Conclude(second, passes(second)))
    assert pair.get("t1").step == "reviewing"


def test_a_result_for_an_older_candidate_does_not_move_the_branch(pair):
    pair.run("a")
    pair.held = is_merge_check
    pair.finish("t1")
    old = the_job(pair)
    pair.files.branches["night"] = pair.files.keep({"a.py": "old", "test_a.py": "old", "theirs.py": "BUG"})
    pair.do(Conclude(old, results.CandidateLost()))
    assert the_job(pair).candidate != old.candidate
    pair.do(Conclude(old, passes(old)))
    assert pair.found(TaskEnded) == pair.found(CheckFinished, purpose="merge") == []


def test_a_merge_check_that_passes_only_by_changing_a_file_has_failed(pair):
    def mends_the_candidate(check, tree):
        if tree is pair.files.trees.get(MERGE):
            tree["a.py"] = "mended"
        return True

    pair.files.check = mends_the_candidate
    pair.run("a")
    pair.finish("t1")
    assert pair.found(MergeFailed) and "night" not in pair.files.branches
    assert "It passed only by changing a.py" in pair.build(task="t1")


def test_when_the_candidates_tree_is_lost_its_set_up_runs_again_and_counts(pair):
    pair.run("a", checks=(SETUP, TESTS))
    pair.held = lambda job: is_merge_check(job) and job.after
    pair.finish("t1")
    pair.files.check = lambda check, tree: check != SETUP or tree is not pair.files.trees[MERGE]
    pair.do(Conclude(the_job(pair), results.CandidateLost()))
    assert [run.outcome for run in pair.found(CheckFinished, purpose="merge")] == ["passed", "failed"]
    assert pair.get("t1").step == "building"


def test_a_commit_claims_no_review_that_did_not_happen_and_shows_no_command(pair):
    pair.run("a", checks=(Check("tests", "pytest --password=hunter2"),))
    pair.held = lambda job: isinstance(job, jobs.BuildCandidate)
    pair.build(task="t1")
    pair.review(approves=False, task="t1")
    pair.idle_turn("codex-t1")
    pair.do(control.AcceptTask("t1"))
    pair.idle_turn("codex-t1")
    assert jobs.with_texts(the_job(pair), pair.log.event).message.splitlines() == [
        *("a", "", "Criteria:", "- It works", "- It is tested", ""),
        *("Task: t1", "Builder: codex", "Accepted: by the person, in place of a review", "Check: tests (not run)"),
    ]
