"""The facts that the core is told of one task's files."""

from bridge.core.tasks.state import Task
from bridge.worktree.task_files import TaskFiles, commit_message
from protocol.events.tasks import Check, Limits, Terms
from tests.worktree.helpers import COMMIT, sh


def task_of(**fields):
    return Task("t1", 1, "Do it", "human", (), (Check("tests", "pytest -q"),), Limits(), 0, **fields)


def begin(trees, task):
    prepared = TaskFiles(trees, task).prepare()
    task.place.base, task.place.start, task.proof.snapshot = prepared.base, prepared.start, prepared.start
    return TaskFiles(trees, task)


def test_a_task_of_release_1_starts_at_its_base_commit(trees, repo):
    base = sh(repo, "git rev-parse HEAD")
    sh(repo, f"echo new > a; {COMMIT}; touch c")
    files = TaskFiles(trees, task_of(base=base))
    looked = files.look()
    assert (looked.changes.added, looked.changes.altered) == (("c",), ("a",))
    assert "-one\n+new" in files.describe("f" * 64, looked.snapshot).diff
    assert len(TaskFiles(trees, task_of()).look().changes.added) == 4


def test_a_big_new_directory_is_named_in_place_of_its_files(trees, repo):
    files = begin(trees, task_of())
    sh(repo, "mkdir -p sub/out few; touch few/x; cd sub/out; touch $(seq 60)")
    assert files.look().changes.added == ("few/x", "sub/out/")


def test_protection_allows_a_new_test_but_no_new_configuration(trees, repo):
    files = begin(trees, task_of(terms=Terms(protect=("sub/",))))
    sh(repo, "rm sub/b; touch sub/test_new.py sub/conftest.py; echo new > a")
    assert files.describe(files.task.place.start, files.look().snapshot).protected == ("sub/b", "sub/conftest.py")


def test_a_left_out_file_that_another_task_has_merged_is_not_deleted(trees, repo):
    files = begin(trees, task := task_of(terms=Terms("worktree", into="night"), left_by_checks=["uv.lock"]))
    sh(files.dir, "echo by-setup > uv.lock; echo new > a")
    task.proof.snapshot = files.look().snapshot
    tip = sh(repo, f"echo theirs > uv.lock; {COMMIT}; git branch night; git rev-parse night")
    task.place.start, task.place.base = files.rebase(tip).start, tip
    task.proof.snapshot = files.look().snapshot
    assert sh(repo, f"git show --name-status --format= {files.combine([]).candidate}") == "M\ta"


def test_a_commit_claims_no_review_that_did_not_happen():
    task = task_of(builder="codex", accepted=True, verdicts={"claude": "changes_requested"})
    assert commit_message(task, []).splitlines() == [
        *("Do it", "", "The person accepted this work as it is, in place of a review.", ""),
        *("Task: t1", "Builder: codex", "Check: tests (not run): pytest -q"),
    ]
