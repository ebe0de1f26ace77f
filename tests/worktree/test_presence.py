"""Recognising a branch's work after whatever the person did with it, in real repositories."""

import pytest

from bridge.core.admission.facts import Inquiry
from bridge.worktree import ancestry, carrying, refs
from bridge.worktree.presence import Presence
from bridge.worktree.task_work import TaskWork
from tests.worktree.helpers import sh

# The second task rewrites a line of the first, the third is much like the second, and the fourth is binary.
TASKS = (
    "sed -i.old 's/line 2/first rewrites this/' list; rm list.old; echo 'the first task wrote a module' > 'ø \"1\"'",
    "sed -i.old 's/first rewrites/second changes/' list; rm list.old; printf 'long shared boilerplate\\ntwo\\n' >> a",
    "printf 'long shared boilerplate\\nthree\\n' >> a",
    "printf '\\0\\1' > blob; chmod +x sub/b",
)
SQUASH = "git merge -q --squash {}; git commit -qm 'In my own words'"
DAY = "echo day > day; git add day; git commit -qm Day"
REWRITE = "for f in list a ø* blob; do echo 'all is different now' > \"$f\"; done; git commit -qam Rewrite"
CLASH = "sed -i.old 's/line 2/mine/' list; rm list.old; git commit -qam Mine"
COLLECT = "git reflog expire --expire=now --all; git gc -q --prune=now"
RESOLVE = "git checkout -q main list; git add list"


@pytest.fixture
def night(trees, repo):
    sh(repo, "printf 'line %s\\n' 1 2 3 > list; git add list; git commit -qm List; git checkout -qb night")
    for number, script in enumerate(TASKS, 1):
        sh(repo, f"{script}; git add -A; git commit -qm 'Task {number}' -m 'Task: t{number}'")
    commits = sh(repo, "git checkout -q main; git rev-list --reverse main..night").split()
    refs.hold(trees.repository, commits[-1])
    return commits


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (DAY, "----"),
        (f"{DAY}; git merge -q night; {REWRITE}", "++++"),
        (f"{DAY}; {SQUASH.format('night')}; {REWRITE}", "++++"),
        (
            f"{SQUASH.format('night')}; git branch -qD night; {COLLECT}",
            "++++",
        ),
        (f"{SQUASH.format('night~2')}; {REWRITE}", "++--"),
        (f"{SQUASH.format('night~3')}", "+---"),
        (f"{DAY}; git checkout -q --detach night; git rebase -q main; git checkout -qB main; {REWRITE}", "++++"),
        (f"{DAY}; git cherry-pick night; {REWRITE}", "---+"),
        ("git cherry-pick -n night; git commit -qm Mine", "---+"),
        (f"{CLASH}; git cherry-pick night~3 || :; {RESOLVE}; git commit -q --no-edit", "+---"),
        (f"{CLASH}; git merge --squash night || :; {RESOLVE}; git commit -q --no-edit", "++++"),
        ("git merge -q --squash night; git rm -qf blob; git checkout -q main sub; git commit -q --no-edit", "+++r"),
        ("git merge -q night; git revert --no-edit night~1", "++r+"),
        ("git merge -q night; git revert -n night~1; git commit -qm 'Not that'", "++r+"),
        ("git merge -q night; git revert --no-edit night~1; git revert --no-edit HEAD", "++++"),
        (f"git merge -q --no-ff night; git revert --no-edit -m1 HEAD; {DAY}", "rrrr"),
        (f"{SQUASH.format('night')}; git revert --no-edit HEAD", "rrrr"),
        (f"{SQUASH.format('night')}; git revert --no-edit night", "+++r"),
        (
            f"git checkout -q night; git revert --no-edit night~1; git checkout -q main; {SQUASH.format('night')}",
            "++r+",
        ),
        ("git merge -q -s ours night", "rrrr"),
        (f"{SQUASH.format('night')}; git merge -q night", "++++"),
        ("git merge -q night; git mv blob moved; git mv ø* renamed; git commit -qm Move", "++++"),
    ],
)
def test_work_is_found_however_it_came_and_not_once_it_is_reverted(trees, repo, night, script, expected):
    sh(repo, script)
    repository = trees.repository
    presence, head, tip = Presence(repository), repository.resolve("HEAD"), repository.tip("night")
    found = [presence.find(head, commit, tip) for commit in night]
    assert "".join("-" if each is None else "r" if each.reverted else "+" for each in found) == expected


def test_a_collected_commit_is_nowhere(trees, repo):
    assert Presence(trees.repository).find(trees.repository.resolve("HEAD"), "1" * 40) is None


def test_a_reset_keeps_the_old_tip_first_and_may_be_repeated(trees, repo, night):
    repository = trees.repository
    assert refs.reset(repository, "night", night[0], night[2])[0] == "stale"
    assert repository.tip("night") == night[3]
    for _ in range(2):
        how, kept = refs.reset(repository, "night", night[0], night[3])
        assert (how, repository.tip("night"), repository.resolve(kept)) == ("moved", night[0], night[3])


def test_a_merge_of_the_persons_is_carried_as_a_merge(trees, repo, night):
    sh(repo, f"{DAY}; git checkout -q night; git merge -q main -m 'Catch up'; git checkout -q main")
    merge = trees.repository.tip("night")
    found = ancestry.find(str(repo), Inquiry("HEAD", "night", lists_branch=True))
    assert [(each.id, each.only_updates) for each in found.ahead] == [*((id, False) for id in night), (merge, True)]
    refs.reset(trees.repository, "night", night[2], merge)
    carried = carrying.candidate(trees, merge, "night", night[3]).candidate
    assert sh(repo, f"git log -1 --format='%s %P' {carried}") == f"Catch up {night[2]} {sh(repo, 'git rev-parse main')}"
    assert sh(repo, f"git diff --name-only {night[2]} {carried}") == "day"


@pytest.mark.parametrize("taking", ["git merge -q night", SQUASH.format("night")])
def test_work_that_main_has_is_found_from_an_older_branch(pair, repo, night, taking):
    sh(repo, f"git branch older; {taking}; git branch -qD night; git checkout -q older")
    found = ancestry.find(str(repo), Inquiry("HEAD", "night", commits=frozenset(night)))
    assert (found.in_base, found.elsewhere) == ({}, dict.fromkeys(night, "main"))
    assert TaskWork(pair).search(night[0], "night")[0], "or the report would call it lost"
