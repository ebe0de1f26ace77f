import os
import re
import shutil
import subprocess

import pytest

from bridge.worktree import git as git_module
from bridge.worktree.tree import TreeError, base_commit, diff, tree_hash

LIMIT = 100_000


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    (tmp_path / ".gitconfig").write_text("[user]\nname = T\nemail = t@example.invalid\n")


@pytest.fixture
def plain(tmp_path):
    path = tmp_path / "my 'prøject"
    path.mkdir()
    sh(path, "mkdir sub; echo one > a; echo two > sub/b; echo '*.log' > .gitignore")
    return path


@pytest.fixture
def repo(plain):
    sh(plain, f"git init -q; {COMMIT}")
    return plain


COMMIT = "git add -A; git commit -qm work"


def sh(dir, script):
    return subprocess.run(["sh", "-ec", script], cwd=dir, check=True, stdout=subprocess.PIPE, text=True).stdout


def changed(dir, base):
    return sorted(set(re.findall(r"^diff --git a/(.*) b/", diff(str(dir), base, LIMIT), re.M)))


@pytest.mark.parametrize(
    ("change", "paths"),
    [
        ("echo new > a", ["a"]),
        ("echo new > '新 *'", ["新 *"]),
        ("touch empty", ["empty"]),
        ("chmod +x a", ["a"]),
        ("rm a", ["a"]),
        ("rm a; ln -s nowhere a", ["a"]),
        ("rm a; mkdir a; echo x > a/x", ["a", "a/x"]),
        ("rm -r sub; mkdir ../out; echo secret > ../out/b; ln -s ../out sub", ["sub", "sub/b"]),
        ("echo x > kept.log; git add -f kept.log", ["kept.log"]),
        ("git update-index --assume-unchanged a; echo new > a", ["a"]),
        ("git update-index --skip-worktree a; echo new > a", ["a"]),
    ],
)
def test_a_change_shows_in_hash_and_diff_and_a_commit_changes_neither(repo, change, paths):
    base, before = base_commit(str(repo)), tree_hash(str(repo))
    sh(repo, change)
    after = tree_hash(str(repo))
    assert (after != before, changed(repo, base)) == (True, paths)
    sh(repo, f"{COMMIT} --allow-empty")
    assert (tree_hash(str(repo)), changed(repo, base)) == (after, paths)
    assert base != base_commit(str(repo)) == sh(repo, "git rev-parse HEAD").strip()


def test_what_does_not_count(repo):
    sh(repo, f"mkdir .agent; echo x > .agent/tracked; {COMMIT}")
    before = tree_hash(str(repo))
    sh(
        repo,
        "touch a x.log .agent/new; echo y > .agent/tracked; mkdir empty; mkfifo pipe; git rm -q --cached a",
    )
    assert (tree_hash(str(repo)), diff(str(repo), base_commit(str(repo)), LIMIT)) == (before, "")


def test_the_diff_is_a_patch_that_git_applies(repo, tmp_path):
    sh(
        repo,
        "git clone -q . ../copy; echo more >> a; rm sub/b; echo new > c; echo '* -diff' > .gitattributes",
    )
    (tmp_path / "patch").write_text(diff(str(repo), base_commit(str(repo)), LIMIT))
    sh(tmp_path / "copy", "git apply ../patch")
    assert tree_hash(str(tmp_path / "copy")) == tree_hash(str(repo))


def test_a_long_diff_is_cut_and_says_so(repo):
    (repo / "big").write_text("很长\n" * 100_000)
    text = diff(str(repo), base_commit(str(repo)), 1000)
    assert len(text) == 1000 and "+很长" in text and "cut here" in text


def test_the_repository_is_left_untouched(repo):
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in (repo / ".git").rglob("*")}

    sh(repo, "echo new > c; cp sub/b d; touch a")
    before = snapshot()
    tree_hash(str(repo))
    assert changed(repo, base_commit(str(repo))) == ["c", "d"]
    assert {path for path, time in snapshot().items() if before.get(path) != time} == set()


def test_a_subdirectory_is_a_tree_of_its_own(repo):
    sub = str(repo / "sub")
    before = tree_hash(sub)
    sh(repo, "echo new > a; mkdir sub/.agent sub/.git; touch sub/x.log sub/.agent/note")
    assert tree_hash(sub) == before
    sh(repo, "echo new > sub/c")
    assert (tree_hash(sub) != before, changed(sub, base_commit(sub))) == (True, ["c"])


def test_a_directory_that_the_repository_around_it_ignores_still_counts(repo):
    sh(repo, "mkdir x.log; echo one > x.log/a")
    assert (base_commit(str(repo / "x.log")), changed(repo / "x.log", None)) == (None, ["a"])


@pytest.mark.parametrize("setup", ["true", "git init -q", "git init -q --object-format=sha256"])
def test_with_no_commit_or_no_repository_every_file_is_new(plain, setup):
    before = tree_hash(str(plain))
    sh(plain, f"{setup}; touch x.log")
    assert (base_commit(str(plain)), tree_hash(str(plain))) == (None, before)
    assert changed(plain, None) == [".gitignore", "a", "sub/b"]


def test_without_git(repo, monkeypatch):
    before = tree_hash(str(repo))
    monkeypatch.setenv("PATH", str(repo))
    assert (base_commit(str(repo)), tree_hash(str(repo))) == (None, before)
    assert diff(str(repo), None, LIMIT).endswith("without git. The files:\n.gitignore\na\nsub/b\n")
    (repo / "a").write_text("new")
    assert tree_hash(str(repo)) != before


def test_linked_sparse_and_crlf_checkouts_show_only_real_changes(repo):
    sh(repo, "git config core.autocrlf true; git worktree add -q ../linked")
    linked = repo.parent / "linked"
    sh(linked, "git sparse-checkout set other; echo new > c")
    assert (linked / "a").read_bytes() == b"one\r\n" and not (linked / "sub").exists()
    assert changed(linked, base_commit(str(linked))) == ["c"]


def test_work_inside_a_nested_repository_counts(repo):
    sh(repo, f"git init -q lib; cd lib; echo 1 > x; echo 2 > y; {COMMIT}; cd ..; {COMMIT}")
    base, before = base_commit(str(repo)), tree_hash(str(repo))
    sh(repo, "echo new > lib/x")
    assert tree_hash(str(repo)) != before
    sh(repo, "git init -q fresh; echo z > fresh/z")
    assert changed(repo, base) == ["fresh/z", "lib/x"]
    sh(repo, "rm -rf lib fresh; mkdir lib")
    assert changed(repo, base) == []


@pytest.mark.parametrize("where", [".", "lib"])
def test_git_runs_nothing_that_the_repository_names(repo, tmp_path, where):
    sh(repo, f"git init -q lib; cd lib; echo 1 > a; {COMMIT}; cd ..; {COMMIT}")
    trap, ran = tmp_path / "trap", tmp_path / "ran"
    trap.write_text(f"#!/bin/sh\ntouch {ran}\n")
    trap.chmod(0o755)
    keys = "core.fsmonitor core.pager diff.external diff.x.command diff.x.textconv filter.x.clean"
    sh(repo / where, f"for key in {keys}; do git config $key {trap}; done; echo new > a")
    (repo / where / ".gitattributes").write_text("* diff=x filter=x\n")
    shutil.copy(trap, repo / where / ".git/hooks/post-index-change")
    tree_hash(str(repo))
    assert "+new" in diff(str(repo), base_commit(str(repo)), LIMIT)
    assert not ran.exists()
    sh(repo, "git status")
    assert ran.exists(), "plain git would have run it"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("echo '[' > .git/config", "bad config"),
        ("echo junk > .git/index", "index"),
        ("mkdir ../decoy; git config core.worktree ../../decoy", "core.worktree"),
        ('rm -rf "$PWD"', "not a directory"),
    ],
)
def test_a_damaged_tree_is_an_error(repo, damage, message):
    sh(repo, damage)
    with pytest.raises(TreeError, match=message):
        tree_hash(str(repo))


def test_a_missing_object_is_never_fetched(repo, tmp_path):
    base, ran = base_commit(str(repo)), tmp_path / "ran"
    sh(repo, "git config remote.origin.url .; git config remote.origin.promisor true")
    sh(repo, f"git config remote.origin.uploadpack 'touch {ran}; false'; rm -rf .git/objects/??")
    assert base_commit(str(repo)) == base and tree_hash(str(repo))
    with pytest.raises(TreeError, match="base commit"):
        diff(str(repo), base, LIMIT)
    assert not ran.exists()


def test_git_that_hangs_is_an_error(repo, monkeypatch):
    monkeypatch.setattr(git_module, "GIT_SECONDS", 0.2)
    sh(repo, "rm .git/index; mkfifo .git/index")
    with pytest.raises(TreeError, match="took over"):
        tree_hash(str(repo))


@pytest.mark.parametrize("base", ["1" * 40, "--output=x"])
def test_an_unknown_base_is_an_error(repo, base):
    with pytest.raises(TreeError, match=base):
        diff(str(repo), base, LIMIT)
