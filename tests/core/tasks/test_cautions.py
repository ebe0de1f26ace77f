"""What the core makes of secrets, skipped tests and stale files in the work."""

from msgspec.structs import replace

from bridge.core.tasks.results import Cleaned
from protocol.events.files import CheckFinished, FileChange, ReviewOpened
from protocol.events.tasks import Check, TaskEnded
from tests.core.driver import TESTS

BUILD = Check("build", "make", "setup")


def amend(pair, job, facts):
    """Results of that job also have the fields that `facts` gives for the task's tree."""
    do = getattr(pair.files, job)

    def amended(job, files, *more):
        return replace(do(job, files, *more), **facts(pair.files.trees[pair.files.directory_of(files)]))

    setattr(pair.files, job, amended)


def test_a_copy_of_a_secret_goes_back_to_the_builder_and_opens_no_review(pair):
    amend(pair, "diff", lambda tree: {"copies": ("a.py holds API_KEY",) * (tree["a.py"] == "key")})
    pair.run("a")
    pair.build(task="t1", files={"a.py": "key"})
    assert not pair.found(ReviewOpened)
    assert "Take it out:\na.py holds API_KEY" in pair.build(task="t1", files={"a.py": "reads the variable"})
    pair.review(task="t1")
    assert [end.outcome for end in pair.found(TaskEnded)] == ["approved"]


def test_both_agents_are_told_what_no_commit_will_hold_and_the_reviewer_what_lies_outside(pair):
    facts = {"withheld": ("key.pem",), "exposed": (".env",), "files": (FileChange("../uv.lock", "modified"),)}
    amend(pair, "diff", lambda tree: facts)
    pair.run("a")
    pair.build(task="t1")
    told = pair.review(task="t1", approves=False)
    assert all(said in told for said in ("any commit: key.pem.", "take them: .env.", "directory: ../uv.lock."))
    assert "no commit will have them: key.pem" in pair.build(task="t1")


def test_the_reviewer_is_told_only_when_the_work_skips_more_tests(pair):
    amend(pair, "runcheck", lambda tree: {"output": f"9 passed, {tree.get('skips', 2)} skipped in 0.10s"})
    pair.run("a")
    pair.build(task="t1", files={"skips": "5"})
    assert "Check tests now skips 5 tests, up from 2 before the work." in pair.review(task="t1", approves=False)
    pair.build(task="t1", files={"skips": "2"})
    assert "now skips" not in pair.review(task="t1")
    assert [run.skipped for run in pair.found(CheckFinished)] == [2, 5, 2, 2]


def test_a_set_up_that_builds_runs_again_before_each_proof_and_its_failure_is_the_builders(pair):
    pair.files.clean = lambda job, files: Cleaned(("dist/",), to="/aside", needs_setup=True)
    pair.run("a", checks=(BUILD, TESTS))
    pair.build(task="t1", passes=False)
    assert not pair.waiting()
    told = pair.build(task="t1")
    assert "Check build: failed" in told and "moved to /aside:\ndist/" in told
    pair.review(task="t1")
    proofs = [(run.label, run.outcome) for run in pair.found(CheckFinished, purpose="proof")]
    assert proofs == [("build", "failed"), ("build", "passed"), ("tests", "passed")]
    assert [end.outcome for end in pair.found(TaskEnded)] == ["approved"]
