"""The facts that the core is told of one task's files."""

import pytest
from msgspec.structs import replace

from bridge.core.tasks import jobs
from bridge.core.tasks.commit_message import Credits
from bridge.core.tasks.state import Files
from bridge.worktree.errors import TreeError
from bridge.worktree.task_files import TaskFiles
from protocol.events.tasks import Terms
from tests.worktree.helpers import COMMIT, sh

IN_PLACE = Terms()


def begin(trees, terms=IN_PLACE, **fields):
    files = Files("t1", terms.kind == "worktree", **fields)
    prepared = TaskFiles(trees, files).prepare(terms)
    return TaskFiles(trees, replace(files, base=prepared.base, start=prepared.start, snapshot=prepared.start))


def as_they_are(task, **fields):
    task = TaskFiles(task.trees, replace(task.files, **fields))
    return TaskFiles(task.trees, replace(task.files, snapshot=task.look().snapshot))


def diff(task, since="", protect=()):
    return task.diff(jobs.Diff(task.files, 0, since or task.files.start, "", ("pytest -q",), protect))


def test_a_task_of_release_1_starts_at_its_base_commit(trees, repo):
    base = sh(repo, "git rev-parse HEAD")
    sh(repo, f"echo new > a; {COMMIT}; touch c")
    task = TaskFiles(trees, Files("t1", False, base))
    changes = task.look().changes
    assert (changes.added, changes.altered) == (("c",), ("a",))
    assert "-one\n+new" in diff(as_they_are(task), since="f" * 64).diff
    assert len(TaskFiles(trees, Files("t1", False)).look().changes.added) == 4


def test_a_task_that_is_reopened_in_place_is_told_the_files_as_they_are_now(trees, repo):
    task = begin(trees)
    sh(repo, "echo later > a")
    prepared = task.prepare(IN_PLACE)
    assert prepared.start == task.files.start and task.changes(prepared.start, prepared.snapshot).altered == ("a",)


def test_a_big_new_directory_is_named_in_place_of_its_files(trees, repo):
    task = begin(trees)
    sh(repo, "mkdir -p sub/out few; touch few/x; cd sub/out; touch $(seq 60)")
    assert task.look().changes.added == ("few/x", "sub/out/")


def test_protection_allows_a_new_test_but_no_new_configuration(trees, repo):
    task = begin(trees)
    sh(repo, "rm sub/b; touch sub/test_new.py sub/conftest.py; echo new > a")
    assert diff(as_they_are(task), protect=("sub/",)).protected == ("sub/b", "sub/conftest.py")


def test_a_left_out_file_that_another_task_has_merged_is_not_deleted(trees, repo):
    task = begin(trees, Terms("worktree", into="night"), left_out=("uv.lock",))
    sh(task.dir, "echo by-setup > uv.lock; echo new > a")
    task = as_they_are(task)
    tip = sh(repo, f"echo theirs > uv.lock; {COMMIT}; git branch night; git rev-parse night")
    task = as_they_are(task, start=task.rebase(tip).start, base=tip)
    built = task.build_candidate(jobs.BuildCandidate(task.files, 0, "night", Credits("Do it", 0, ()), "Do it"))
    assert sh(repo, f"git show --name-status --format= {built.candidate}") == "M\ta"


@pytest.mark.parametrize("since", ["true", f"echo later > new; {COMMIT}"], ids=["as it was", "changed since"])
def test_a_commit_that_the_person_took_while_it_waited_is_not_carried_again(trees, repo, since):
    base = sh(repo, "git rev-parse HEAD")
    work = sh(repo, "echo work > new; git add new; git commit -qm 'Add the new file'; git rev-parse HEAD")
    sh(repo, f"git reset -q --hard {base}; echo day > other; {COMMIT}; git cherry-pick {work}")
    taken = sh(repo, f"git rev-parse HEAD; {since} >/dev/null; git branch night")
    task = begin(trees, Terms("worktree", into="night"), carried=work)
    task = as_they_are(task)
    built = task.build_candidate(jobs.BuildCandidate(task.files, 0, "night", None))
    assert (built.candidate, built.conflicts, built.empty) == (taken, (), False)


def test_a_workers_commit_is_taken_in_exactly_or_not_at_all(trees, repo):
    def take_in():
        commit = trees.repository.resolve("HEAD")
        return TaskFiles(trees, Files("t1", True, carried=commit, is_delivery=True)).prepare(Terms("worktree"))

    sh(repo, f"echo kept > forced.log; git add -f forced.log; {COMMIT}")
    assert "forced.log" in trees.store.files(take_in().snapshot)
    sh(repo, f"echo API_KEY=k9Xq2Lm7Vb4Kd8Zp3Nw6Hs1Fy5 > .env; {COMMIT}")
    with pytest.raises(TreeError, match=r"left out or changed here.*\.env"):
        take_in()
