"""Commits for a pull request, with real git: none needs force, and each leaves it only its own change."""

import pytest
from msgspec.structs import replace

from bridge.core.pulls.landing import Destination
from bridge.core.tasks import jobs
from bridge.core.tasks.commit_message import Credits
from bridge.core.tasks.state import Files
from bridge.worktree.task_files import TaskFiles
from protocol.events.tasks import Terms
from tests.worktree.helpers import COMMIT, sh

STACK = f"git switch -qc parent; echo parent > a; {COMMIT}; git switch -qc child; echo child >> a; {COMMIT}"
TAKEN = {
    "squashed": f"git merge -q --squash parent; {COMMIT}",
    "merged": "git merge -q --no-ff -m Merge parent",
    "rebased": f"touch first; {COMMIT}; git cherry-pick parent",
    "squashed, and the child rebased by hand": (
        f"git merge -q --squash parent; touch c; {COMMIT}; git rebase -q --onto main parent child; git switch -q main"
    ),
}


def carried(trees, commit, to, since=None):
    files = Files("t2", True, base=since, carried=commit)
    prepared = TaskFiles(trees, files).prepare(Terms("worktree", base=to.onto, pr="main"))
    files = replace(files, base=prepared.base, start=prepared.start, snapshot=prepared.snapshot)
    return TaskFiles(trees, files).build_candidate(jobs.BuildCandidate(files, 0, "", Credits("Child", 0, ()), to=to))


def tips(repo, *names):
    return sh(repo, f"git rev-parse {' '.join(names)}").split()


@pytest.mark.parametrize("how", TAKEN)
def test_a_child_is_carried_over_however_its_parent_was_taken(trees, repo, how):
    sh(repo, f"{STACK}; git switch -q main; {TAKEN[how]}; echo later > c; {COMMIT}")
    parent, child, main = tips(repo, "parent", "child", "main")
    built = carried(trees, child, Destination(main, child, "Merge main into child"), since=parent)
    assert tips(repo, f"{built.candidate}^@") == [child, main] == [child, built.tip]
    assert sh(repo, f"git diff --numstat main...{built.candidate}").split() == ["1", "0", "a"]


def test_a_child_that_somebody_has_brought_up_to_date_gets_no_commit(trees, repo):
    sh(repo, f"{STACK}; git switch -q main; {TAKEN['merged']}; git switch -q child; git merge -q -m Update main")
    parent, child, main = tips(repo, "parent", "child", "main")
    built = carried(trees, child, Destination(main, child), since=parent)
    assert built.is_there and built.candidate == child


def test_a_fix_goes_on_top_of_what_somebody_pushed_first_unless_the_two_conflict(trees, repo):
    sh(repo, f"{STACK}; git switch -q parent; echo mine > own; {COMMIT}")
    fix, theirs = tips(repo, "child", "parent")
    built = carried(trees, fix, Destination(theirs))
    assert tips(repo, f"{built.candidate}^@") == [theirs] and sh(repo, f"git show {built.candidate}:own") == "mine"
    sh(repo, f"echo other >> a; {COMMIT}")
    assert carried(trees, fix, Destination(*tips(repo, "parent"))).conflicts == ("a",)
