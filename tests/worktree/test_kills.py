"""Each job is killed before its first effect, then before its third, and so on, until it runs through."""

import itertools
import os
import signal
import sys
from pathlib import Path

import pytest

from bridge.worktree import restore
from bridge.worktree.commits import Work
from bridge.worktree.errors import TreeError
from bridge.worktree.git import Git
from bridge.worktree.trees import Trees
from tests.worktree.helpers import build, contents, sh

EFFECTS = {"subprocess.Popen", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink", "open"}


def is_effect(event, arguments, root):
    if event not in EFFECTS or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        return False
    path = str(arguments[0])
    return event == "subprocess.Popen" or (path.startswith(root) and "/scratch" not in path and "lock" not in path)


def dies_at(step, job, root):
    if not (child := os.fork()):
        steps = itertools.count()

        def watch(event, arguments):
            if is_effect(event, arguments, root) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        status = 1
        try:
            sys.addaudithook(watch)
            job()
            status = 0
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status != 1, f"it failed after {step} kills"
    return status != 0


@pytest.fixture
def through_kills(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))  # For what the killed leave.
    (tmp_path / "scratch").mkdir()

    def run(job, holds=lambda: True, stride=2):
        step = 0
        while dies_at(step, job, str(tmp_path)):
            assert holds(), step
            step += stride
        assert step > 2
        return job()

    return run


def test_a_task_from_its_worktree_to_its_removal(trees, repo, through_kills):
    other = trees.commit("t0", build(trees, "t0", "echo theirs > a; echo x > c"), "night", "Theirs").commit
    base = trees.repository.resolve("HEAD")
    through_kills(lambda: trees.create("t1", base), lambda: not trees.exists("t1") or sh(trees.dir("t1"), "cat sub/b"))
    start = trees.snapshot("t1").id
    sh(trees.dir("t1"), "echo ours > a; rm -r sub; echo new > d")
    work = Work(base, start, through_kills(lambda: trees.snapshot("t1")).id)
    carried = through_kills(lambda: trees.carry("t1", work, other))
    assert carried.conflicts == ["a"]
    assert sh(trees.dir("t1"), "git status --short").split() == ["M", "a", "A", "d", "D", "sub/b"]
    sh(trees.dir("t1"), "echo both > a")
    work = Work(other, carried.start, trees.snapshot("t1").id)
    made = through_kills(lambda: trees.commit("t1", work, "abg/t1-x", "Ours"))
    assert through_kills(lambda: trees.repository.move_branch("night", made.commit, other)) == "moved"
    sh(trees.dir("t1"), "echo later > e")
    kept = "git for-each-ref --format='%(refname)' refs/abg"
    through_kills(lambda: trees.remove("t1", work, made.branch), lambda: trees.exists("t1") or sh(repo, kept))
    assert sh(repo, f"git fsck --no-dangling; git show night:a $({kept}):e; git branch --list 'abg/*'").split() == [
        *("both", "later", "abg/t1-x")
    ]
    assert trees.names() == ["t0"] and len(os.listdir(repo / ".git/worktrees")) == 1


def test_a_tree_for_checks_that_is_used_again(trees, repo, through_kills, monkeypatch):
    monkeypatch.setattr("bridge.worktree.scans.SETTLED_SECONDS", -1)
    new = trees.commit("t1", work := build(trees, "t1", "echo new > a"), "night", "New").commit

    def again():
        if not trees.exists("merge"):
            trees.fresh("merge", work.base)
        Path(trees.top("merge"), "left.log").touch()
        trees.fresh("merge", new)

    def is_whole():
        return not trees.exists("merge") or Path(trees.top("merge"), "sub/b").read_text() == "two\n"

    trees.fresh("merge", work.base)
    through_kills(again, is_whole, stride=5)
    assert contents(trees.top("merge"), but=".git") == contents(trees.top("t1"), but=".git")


def test_undo(store, repo, through_kills):
    before, old = contents(repo), store.take(str(repo)).id
    sh(repo, "rm -r a sub; echo file > sub; mkdir -p a new/deep; touch a/x a/y new/deep/z")
    new = store.take(str(repo)).id
    through_kills(lambda: restore.undo(store, str(repo), new, old))
    assert contents(repo) == before


def test_the_lock_of_our_own_killed_git_is_cleared_and_anothers_is_not(pair, trees, repo, monkeypatch):
    new = trees.commit("t1", build(trees, "t1", "echo new > a"), "abg/t1-x", "Ours").commit
    lock = repo / ".git/refs/heads/night.lock"
    monkeypatch.setattr("bridge.worktree.repository._REF_LOCK_MS", 1)
    lock.touch()
    for _ in range(2):
        with pytest.raises(TreeError, match=r"night\.lock"):
            trees.repository.move_branch("night", new, None)
    lock.unlink()

    def killed_holding_the_lock(git, *arguments, run=Git.run, **options):
        if "update-ref" in arguments:
            lock.touch()
            raise SystemExit
        return run(git, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Git, "run", killed_holding_the_lock)
        trees.repository.move_branch("night", new, None)
    assert Trees(pair).repository.move_branch("night", new, None) == "moved"
