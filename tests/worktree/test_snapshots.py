import errno
import os
import time

import msgspec
import pytest

from bridge.worktree import changes, objects, scans, snapshots
from bridge.worktree import git as git_module
from bridge.worktree.changes import Change
from bridge.worktree.errors import TreeError
from bridge.worktree.format_1_hash import tree_hash
from bridge.worktree.snapshots import Snapshots
from tests.worktree.helpers import COMMIT, as_ordinary_user, contents, sh


def take(store, dir, *args):
    return store.take(str(dir), *args).id


def paths(store, old, new):
    return [change.path for change in changes.between(store, old, new)]


@pytest.mark.parametrize(
    ("change", "changed"),
    [
        ("echo new > a", ["a"]),
        ("echo new > '新 *'; touch -- empty ':(x' -n", ["-n", ":(x", "empty", "新 *"]),
        ("echo new > \"$(printf 'x\\377\\ny')\"", ["x\\xff\ny"]),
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
def test_a_change_makes_a_new_snapshot_and_a_commit_does_not(store, repo, change, changed):
    before = take(store, repo)
    sh(repo, change)
    assert store.changed_since(str(repo), before) == changed
    after = take(store, repo)
    assert paths(store, before, after) == changed
    assert changes.patch(store, before, after).count("diff --git") >= len(changed)
    sh(repo, f"{COMMIT} --allow-empty")
    assert take(store, repo) == after


def test_the_id_is_gits_own_for_the_same_files(store, repo):
    sh(repo, f"touch sub.txt sub-x sub0; ln -s a link; chmod +x a; {COMMIT}")
    assert take(store, repo) == sh(repo, "git rev-parse HEAD^{tree}")


def test_an_approval_of_release_1_still_names_its_files(repo):
    sh(repo, "mkdir __pycache__; touch __pycache__/x.pyc x.log; ln -s a link; chmod +x a")
    assert tree_hash(str(repo)) == "7125fb0624d448cdabda7c40e1ef2f165c3391696131554ade490a220dd0c087"


def test_what_does_not_count(store, repo):
    before = take(store, repo)
    sh(repo, "mkdir .agent; touch a x.log .agent/new; mkdir empty; mkfifo pipe; git rm -q --cached a")
    sh(repo, "mkdir -p sub/__pycache__ node_modules/x; touch sub/__pycache__/b.pyc node_modules/x/y .coverage")
    sh(repo, "touch .bashrc; chmod 444 .bashrc")
    assert store.take(str(repo)) == (before, [], [".coverage", "node_modules/", "sub/__pycache__/"])
    sh(repo, "touch .coveragerc; git add node_modules")
    assert store.changed_since(str(repo), before) == [".coveragerc", "node_modules/x/y"]


def test_given_paths_are_left_out(store, repo):
    before = take(store, repo)
    sh(repo, "mkdir out; touch out/x report.xml")
    litter = ["out/", "report.xml"]
    assert take(store, repo, litter) == before
    assert store.changed_since(str(repo), before, litter) == []


def test_the_repository_is_left_untouched_and_is_not_needed_later(store, repo):
    before = take(store, repo)
    sh(repo, "echo private > notes; touch a")
    files = contents(repo)
    after = take(store, repo)
    assert contents(repo) == files
    sh(repo, 'rm -rf "$PWD"')
    assert changes.between(store, before, after) == [Change("notes", "added", 1, 0)]
    assert os.stat(store.dir).st_mode & 0o077 == 0


def test_a_state_directory_in_the_project_does_not_count(pair, repo):
    store = Snapshots(msgspec.structs.replace(pair, base=str(repo / "state")))
    assert take(store, repo) == take(store, repo) == sh(repo, "git rev-parse HEAD^{tree}")


@pytest.mark.parametrize("setup", ["true", "git init -q", "git init -q --object-format=sha256"])
def test_no_repository_or_commit_is_needed(store, plain, setup):
    before = take(store, plain)
    sh(plain, f"{setup}; touch x.log")
    assert take(store, plain) == before and sorted(store.files(before)) == [".gitignore", "a", "sub/b"]


def test_without_git_changes_are_still_named(store, repo, monkeypatch):
    before = take(store, repo)
    monkeypatch.setenv("PATH", str(repo))
    assert take(store, repo) == before
    (repo / "a").write_text("new")
    assert changes.patch(store, before, take(store, repo)) == "# modified a (there is no diff without git)\n"


def test_a_subdirectory_is_a_tree_of_its_own(store, repo):
    before = take(store, repo / "sub")
    sh(repo, "echo new > a; mkdir sub/.agent sub/.git; touch sub/x.log sub/.agent/note sub/c")
    assert store.changed_since(str(repo / "sub"), before) == ["c"]
    sh(repo, "mkdir x.log; echo one > x.log/a")
    assert list(store.files(take(store, repo / "x.log"))) == ["a"]


def test_work_inside_a_nested_repository_counts(store, repo):
    sh(repo, f"git init -q lib; cd lib; echo 1 > x; echo y > .gitignore; {COMMIT}; cd ..; {COMMIT}")
    before = take(store, repo)
    sh(repo, "echo new > lib/x; touch lib/y; git init -q fresh; echo z > fresh/z")
    assert paths(store, before, take(store, repo)) == ["fresh/z", "lib/x"]


def test_a_big_file_is_hashed_and_named_but_not_kept(store, repo):
    before = take(store, repo)
    (repo / "big").write_bytes(os.urandom(objects.KEEP_BYTES + 1))
    first = store.take(str(repo))
    assert sum(len(data) for _, data in contents(store.dir).values()) < 10_000
    assert changes.patch(store, before, first.id) == "# added    big (too big to show)\n"
    sh(repo, "echo >> big")
    assert changes.between(store, first.id, take(store, repo)) == [Change("big", "modified", None, None, "too_big")]


def test_what_cannot_be_read_is_named(store, repo):
    sh(repo, "mkdir closed; touch closed/x shut; chmod 0 closed shut sub")
    first, second = as_ordinary_user(lambda: (store.take(str(repo)), store.take(str(repo))))
    sh(repo, "chmod 700 closed sub")
    assert first == second and first.unreadable == ["closed", "shut", "sub", "sub/b"]


def test_a_file_is_read_again_only_if_it_may_have_changed(store, repo, monkeypatch):
    monkeypatch.setattr(scans, "SETTLED_SECONDS", -1)
    before, read = take(store, repo), []
    monkeypatch.setattr(objects, "read_file", lambda path, real=objects.read_file: read.append(path) or real(path))
    time.sleep(0.02)  # One tick of the file system's clock.
    sh(repo, "cp -p a ../a; echo two > a; touch -r ../a a")
    assert paths(store, before, take(store, repo)) == ["a"] and read == [str(repo / "a")]


def test_cleaning_keeps_the_named_and_the_recent(store, repo, monkeypatch):
    monkeypatch.setattr(scans, "SETTLED_SECONDS", -1)
    first = take(store, repo)
    sh(repo, "echo new > a")
    second = take(store, repo)
    store.clean([])
    assert paths(store, first, second) == ["a"] and take(store, repo) == second
    monkeypatch.setattr(snapshots, "SPARED_SECONDS", -1)
    assert store.clean([first]) > 0 and store.has(first) and not store.has(second)
    with pytest.raises(TreeError, match="pruned or deleted"):
        changes.between(store, first, second)
    assert take(store, repo) == second and "-one\n+new" in changes.patch(store, first, second)


def test_a_full_disk_gives_the_remedy_and_spoils_nothing(store, repo, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(TreeError, match="Free some space") as refusal:
        patched.setattr(os, "fsync", full)
        take(store, repo)
    assert refusal.value.code == "disk_full" and os.listdir(store.scratch) == []
    assert store.objects.read(store.files(take(store, repo))["a"].id) == b"one\n"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("echo '[' > .git/config", "bad config"),
        ("echo junk > .git/index", "index"),
        ("mkdir ../decoy; git config core.worktree ../../decoy", "core.worktree"),
        ('rm -rf "$PWD"', "not a directory"),
    ],
)
def test_a_damaged_tree_is_an_error(store, repo, damage, message):
    sh(repo, damage)
    with pytest.raises(TreeError, match=message):
        take(store, repo)


def test_git_that_hangs_is_an_error(store, repo, monkeypatch):
    monkeypatch.setattr(git_module, "GIT_SECONDS", 0.2)
    sh(repo, "rm .git/index; mkfifo .git/index")
    with pytest.raises(TreeError, match="took over"):
        take(store, repo)


@pytest.mark.parametrize("id", ["1" * 40, "1" * 64, "--output=x", "../lock"])
def test_an_unknown_snapshot_is_an_error(store, repo, id):
    with pytest.raises(TreeError, match="pruned or deleted"):
        changes.between(store, id, take(store, repo))
