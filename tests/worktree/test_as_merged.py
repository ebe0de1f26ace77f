"""A worktree as its checks see it, and a project that is a part of its repository."""

import os
import shutil

import msgspec
import pytest

from bridge.worktree import changes, restore, review_diff
from bridge.worktree.commits import Work
from bridge.worktree.trees import Trees
from tests.worktree.helpers import COMMIT, build, fresh, sh

GIT_SEES = (
    "git ls-files; git grep -l needle; git status --short; git diff-index --name-only HEAD; git diff --stat HEAD~"
)


def test_git_tells_a_check_the_same_before_and_after_the_merge_and_agents_still_see_the_changes(trees):
    work = build(trees, "t1", "echo needle > new.py; echo needle >> a; rm sub/b")
    agents_see = sh(trees.dir("t1"), "git status --short")
    for _ in range(2):  # As after a kill.
        trees.show_committed("t1", work)
    before = sh(trees.dir("t1"), GIT_SEES)
    assert trees.snapshot("t1").id == work.snapshot
    trees.show_uncommitted("t1")
    assert sh(trees.dir("t1"), "git status --short") == agents_see and "?? new.py" in agents_see
    merged = fresh(trees, "merge", trees.commit("t1", work, "abg/t1-x", "Do it").commit)
    assert before == sh(merged, GIT_SEES) and "new.py" in before


@pytest.fixture
def ignoring(repo):
    sh(
        repo,
        f"printf 'dist/\\nconfig/\\nnode_modules/\\nenv/\\n' > .gitignore; echo config/ > .worktreeinclude; {COMMIT}",
    )
    sh(repo, "mkdir config; echo mine > config/local")


INSTALL = "mkdir node_modules env; touch node_modules/x env/pyvenv.cfg"
BUILD = "mkdir -p dist; echo stale > dist/old.js"
IGNORED = "git ls-files --others --ignored --exclude-standard"


def test_stale_output_is_moved_aside_and_what_the_set_up_fetched_stays(trees, ignoring):
    build(trees, "t1", f"{INSTALL}; touch config/model.bin")
    trees.note_setup("t1", [])
    for _ in range(2):
        sh(trees.dir("t1"), f"{BUILD}; touch config/made")
        assert trees.clean("t1") == (["config/made", "dist/"], False)
    assert sh(trees.dir("t1"), IGNORED).split() == [
        "config/local",
        "config/model.bin",
        "env/pyvenv.cfg",
        "node_modules/x",
    ]
    assert sh(trees.set_aside("t1"), "cat dist/old.js") == "stale"


def test_a_set_up_that_builds_runs_again_from_nothing(trees, ignoring):
    build(trees, "t1", f"{INSTALL}; {BUILD}")
    trees.note_setup("t1", [])
    assert trees.clean("t1") == (["dist/"], True) and sh(trees.dir("t1"), IGNORED) == "config/local"


def test_nothing_is_moved_through_a_link_that_an_agent_has_planted(trees, ignoring, tmp_path):
    (tmp_path / "theirs").mkdir()
    build(trees, "t1", BUILD)
    os.symlink(tmp_path / "theirs", trees.set_aside("t1"))
    trees.clean("t1")
    assert not os.listdir(tmp_path / "theirs")


@pytest.fixture
def member(pair, repo):
    sh(repo, f"mkdir -p pkgs/app pkgs/lib; seq 9 | tee uv.lock pkgs/lib/l.py > pkgs/app/main.py; {COMMIT}")
    return Trees(msgspec.structs.replace(pair, cwd=str(repo / "pkgs" / "app")))


OUTSIDE = "echo dep >> ../../uv.lock; echo fix >> main.py; rm ../lib/l.py; echo new > ../lib/n.py"
CHANGED = ["../../uv.lock", "../lib/l.py", "../lib/n.py", "main.py"]


def test_a_members_changes_outside_its_directory_are_shown_kept_and_committed(member, repo, tmp_path):
    work, store = build(member, "t1", f"{OUTSIDE}; mkdir .agent; date > .agent/x"), member.store
    assert [change.path for change in changes.between(store, work.start, work.snapshot)] == CHANGED
    diff = review_diff.render(store, work.start, work.snapshot, 9000)
    assert "modified ../../uv.lock (+1 -0)" in diff and "+++ b/../../uv.lock" in diff and "+dep" in diff

    sh(member.dir("t1"), "touch ../../stray")
    member.reset("t1", work.snapshot)
    assert member.snapshot("t1").id == work.snapshot
    shutil.rmtree(member.top("t1"))
    member.create("t1", work.base, work.snapshot)
    assert member.snapshot("t1").id == work.snapshot

    commit = member.commit("t1", work, "abg/t1-x", "Do it").commit
    (tmp_path / "patch").write_bytes(changes.exact_patch(store, work.start, work.snapshot))
    assert sh(repo, f"git apply --index ../patch; git diff --cached --stat {commit}; tail -1 uv.lock") == "dep"
    restore.undo(store, member.dir("t1"), work.snapshot, work.start)
    assert member.snapshot("t1").id == work.start


def test_a_members_conflict_outside_its_directory_goes_to_the_builder(member, repo):
    work = build(member, "t1", OUTSIDE)
    tip = sh(repo, f"echo theirs | tee -a uv.lock >> a; {COMMIT}; git rev-parse HEAD")
    carried = member.carry("t1", work, tip)
    assert carried.conflicts == changes.with_markers(member.store, carried.start, carried.snapshot) == ["../../uv.lock"]
    assert [change.path for change in changes.between(member.store, carried.start, carried.snapshot)] == CHANGED
    assert len(sh(repo, f"git show --name-only --no-renames --format= {member.remove('t1')}").split()) == len(CHANGED)


def test_a_members_task_of_release_2_goes_on_with_snapshots_of_its_directory_alone(member, repo):
    base = member.repository.resolve("HEAD")
    member.create("t1", base)
    start = member.store.take(member.dir("t1")).id
    sh(member.dir("t1"), "echo fix >> main.py")
    work = Work(base, start, member.store.take(member.dir("t1")).id)
    member.discard("t1")
    member.create("t1", base, work.snapshot)
    assert member.snapshot("t1").id == work.snapshot
    assert sh(member.top("t1"), "git status --short") == "M pkgs/app/main.py"
