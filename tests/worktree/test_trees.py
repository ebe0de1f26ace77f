"""Worktrees, commits and merges, on real repositories."""

import itertools
import os
import shlex
import shutil
from pathlib import Path

import msgspec
import pytest

from bridge.worktree import baseline, changes, objects, preflight
from bridge.worktree.commits import Work, branch_name
from bridge.worktree.errors import TreeError
from bridge.worktree.trees import Trees
from protocol.events.files import Clash
from tests.worktree.helpers import COMMIT, ENCRYPT, OURS, as_ordinary_user, build, contents, fresh, needs_lfs, sh


def commit(trees, name, work):
    return trees.commit(name, work, f"abg/{name}-x", f"Do {name}").commit


def land(trees, name, work):
    tip = trees.repository.tip("night")
    candidate = trees.candidate(commit(trees, name, work), tip or work.base)
    assert candidate.commit, candidate.conflicts
    assert trees.repository.move_branch("night", candidate.commit, tip) == "moved"
    return candidate.commit


def changed(trees, old, new):
    return [change.path for change in changes.between(trees.store, old, new)]


@pytest.mark.parametrize("algorithm", ["sha1", "sha256"])
def test_three_tasks_become_a_line_of_commits_and_the_persons_work_stays_as_it_was(pair, plain, algorithm):
    sh(plain, f"git init -q --object-format={algorithm}; seq 9 > a; {COMMIT}")
    sh(plain, "echo x >> a; git stash -q; echo staged >> a; git add a; echo dirty >> a; echo mine > notes")
    trees, before = Trees(pair), contents(plain, but=OURS)
    one = build(trees, "t1", "sed -i.log s/1/one/ a; ln -s a link; echo x > run; chmod +x run")
    two = build(trees, "t2", "sed -i.log s/9/nine/ a; rm -r sub; echo file > sub")
    three = build(trees, "t3", "sed -i.log s/1/uno/ a; echo 3 > three")
    assert sh(trees.dir("t3"), "git status --short").split() == ["M", "a", "??", "three"]
    land(trees, "t1", one)
    tip = land(trees, "t2", two)
    assert trees.candidate(commit(trees, "t3", three), tip) == (None, ["a"])

    carried = trees.carry("t3", three, tip)
    assert carried == trees.carry("t3", three, tip) and sh(trees.dir("t3"), "git rev-parse HEAD") == tip
    assert carried.conflicts == changes.with_markers(trees.store, carried.start, carried.snapshot) == ["a"]
    assert changed(trees, carried.start, carried.snapshot) == ["a", "three"]
    assert sh(trees.dir("t3"), "head -5 a") == "<<<<<<< already-merged\none\n=======\nuno\n>>>>>>> this-task"
    sh(trees.dir("t3"), "sed -i.log '1,3d;5d' a")
    three = Work(tip, carried.start, trees.snapshot("t3").id)
    assert changes.with_markers(trees.store, three.start, three.snapshot) == []
    tip = land(trees, "t3", three)

    assert sh(fresh(trees, "merge", tip), "git status --short; ls; head -1 link; tail -1 a; test -x run").split() == [
        *("a", "link", "run", "sub", "three", "uno", "nine")
    ]
    trees.discard("merge")
    for name, work in (("t1", one), ("t2", two), ("t3", three)):
        assert trees.remove(name, work, f"abg/{name}-x") == ""
    log = sh(plain, "git fsck --strict --no-dangling; git log --format='%s, %an %ce' main..night")
    assert log.splitlines() == [f"Do {name}, T t@example.invalid" for name in ("t3", "t2", "t1")]
    assert trees.names() == [] and len(sh(plain, "git worktree list").splitlines()) == 1
    assert contents(plain, but=OURS) == before


@pytest.mark.parametrize(
    ("theirs", "ours", "conflicts", "files"),
    [
        ("mv a moved", "echo more >> a", [], "moved sub"),
        ("echo more >> a", "rm a", ["a"], "a sub"),
        ("mv a x", "mv a y", ["a", "x", "y"], "sub x y"),
        ("rm a", "echo more >> a", ["a"], "a sub"),
        ("echo 1 > new", "echo 2 > new", ["new"], "a new sub"),
        ("printf '\\0a' > a", "printf '\\0b' > a", ["a"], "a sub"),
        ("echo same > a", "echo same > a", [], "a sub"),
        ("echo 'a merge=union' > .gitattributes; echo x >> a", "echo y >> a", [], "a sub"),
    ],
)
def test_kinds_of_conflict(trees, theirs, ours, conflicts, files):
    tip, work = land(trees, "t1", build(trees, "t1", theirs)), build(trees, "t2", ours)
    assert trees.candidate(commit(trees, "t2", work), tip).conflicts == conflicts
    assert trees.carry("t2", work, tip).conflicts == conflicts and sh(trees.dir("t2"), "echo *") == files


@pytest.mark.parametrize(("theirs", "ours"), [*itertools.permutations(["mkdir x; echo 1 > x/y", "echo 2 > x"])])
def test_a_file_against_a_directory_is_a_conflict_that_loses_neither(trees, theirs, ours):
    tip = land(trees, "t1", build(trees, "t1", theirs))
    [clash] = trees.carry("t2", build(trees, "t2", ours), tip).clashes
    assert sh(trees.dir("t2"), f"cat x/y; cat \"$(sed -n 's/.*saved as //p' {clash.path})\"") == "1\n2"


@pytest.mark.parametrize(
    ("theirs", "ours", "sides"),
    [
        ("rm a", "echo more >> a", [None, b"one\nmore\n"]),
        ("echo more >> a", "rm a", [b"one\nmore\n", None]),
        ("printf '\\0a' > a", "printf '\\0b' > a", [b"\0a", b"\0b"]),
    ],
)
def test_a_conflict_with_no_lines_to_merge_keeps_both_sides_and_is_marked_until_one_is_chosen(
    trees, theirs, ours, sides
):
    tip = land(trees, "t1", build(trees, "t1", f"{theirs}; echo 1 > text"))
    carried = trees.carry("t2", build(trees, "t2", f"{ours}; echo 2 > text"), tip)
    assert carried.clashes == [Clash("a", *map(bool, sides))]
    assert changes.with_markers(trees.store, carried.start, carried.snapshot) == ["a", "text"]
    saved = [line.partition("saved as ")[2] for line in sh(trees.dir("t2"), "grep 'This side' a").split("\n")]
    assert [Path(path).read_bytes() if path else None for path in saved] == sides
    sh(trees.dir("t2"), f"cp {shlex.quote(saved[1])} a" if saved[1] else "rm a")
    assert changes.with_markers(trees.store, carried.start, trees.snapshot("t2").id) == ["text"]


def test_what_a_project_tracks_in_dot_agent_is_work_and_a_checkpoint_is_not(trees, repo):
    sh(repo, f"mkdir .agent; echo old > .agent/rules.md; {COMMIT}")
    work = build(trees, "t1", "cd .agent; echo new > rules.md; mkdir flows; touch flows/x.md checkpoint.md")
    committed = sh(repo, f"git show --name-status --format= {commit(trees, 't1', work)}")
    assert committed == "A\t.agent/flows/x.md\nM\t.agent/rules.md"
    carried = trees.carry("t1", work, land(trees, "t2", build(trees, "t2", "echo new > a")))
    assert changed(trees, carried.start, carried.snapshot) == [".agent/flows/x.md", ".agent/rules.md"]


def test_what_set_up_left_and_what_was_included_is_never_committed(trees, repo):
    sh(repo, f"printf '.env\\n.venv\\nlocal/\\n' >> .gitignore; {COMMIT}; echo key > ../env; ln -s ../env .env")
    sh(repo, "mkdir local .venv; touch local/x local/y .venv/pyvenv.cfg other.log untracked")
    (repo / ".worktreeinclude").write_text("# mine\r\n.env \r\nlocal/x\r\n.venv/\r\nuntracked\r\n", "utf-16")
    base = trees.repository.resolve("HEAD")
    trees.create("t1", base)
    assert sorted(contents(trees.dir("t1"))) == [".env", ".git", ".gitignore", "a", "local/x", "sub/b"]
    assert sh(trees.dir("t1"), "echo made > by-setup; cat .env") == "key"
    work = build(trees, "t1", "rm .gitignore")
    assert sh(repo, f"git show --name-status --format= {commit(trees, 't1', work)}") == "D\t.gitignore"
    tip = land(trees, "t2", build(trees, "t2", "echo new > a"))
    carried = trees.carry("t1", work, tip)
    assert (
        changed(trees, carried.start, carried.snapshot) == [".gitignore"] and sh(trees.dir("t1"), "cat .env") == "key"
    )
    assert "virtual environment" in preflight.check(str(repo)).warnings[1]


def test_a_project_in_a_subdirectory(pair, repo):
    trees = Trees(msgspec.structs.replace(pair, cwd=str(repo / "sub")))
    sh(repo, "echo x.log > sub/.worktreeinclude; touch x.log sub/x.log")
    work = build(trees, "t1", "test -e ../a -a -e x.log -a ! -e ../x.log; echo new > b")
    sh(repo, f"echo moved > a; echo other > sub/b; {COMMIT}")
    tip = trees.repository.resolve("HEAD")
    assert sh(repo, f"git show --name-only --format= {commit(trees, 't1', work)}") == "sub/b"
    carried = trees.carry("t1", work, tip)
    assert carried.conflicts == changed(trees, carried.start, carried.snapshot) == ["b"]
    assert sh(trees.dir("t1"), "cat ../a") == "moved"


def test_line_ends_are_converted_as_git_would(trees, repo):
    sh(repo, "git config core.autocrlf true")
    work = build(trees, "t1", "printf 'more\\r\\n' >> a")
    assert Path(trees.dir("t1"), "a").read_bytes() == b"one\r\nmore\r\n"
    assert sh(repo, f"git cat-file -s {commit(trees, 't1', work)}:a") == str(len("one\nmore\n"))


def test_a_big_file_is_committed_only_as_it_was_reviewed(trees, repo, monkeypatch):
    monkeypatch.setattr(objects, "KEEP_BYTES", 10)
    work = build(trees, "t1", "seq 100 > big")
    assert sh(repo, f"git show {commit(trees, 't1', work)}:big | tail -1") == "100"
    sh(trees.dir("t1"), "echo >> big")
    with pytest.raises(TreeError, match="big is too big"):
        commit(trees, "t1", work)


def test_an_unreadable_file_is_committed_as_it_was_and_does_not_hinder_removal(trees, repo):
    def story():
        work = build(trees, "t1", "echo new > c; touch shut; mkdir -p ro/x; chmod 0 a shut; chmod 500 ro")
        return commit(trees, "t1", work), trees.remove("t1", work, "abg/t1-x")

    made, kept = as_ordinary_user(story)
    assert (sh(repo, f"git show --name-only --format= {made}"), kept, trees.names()) == ("c", "", [])


@needs_lfs
def test_lfs_files_are_whole_in_the_worktree_and_pointers_in_the_commit(trees, repo):
    sh(repo, f"git lfs install --local; git lfs track '*.bin'; echo 1 > x.bin; echo 2 > absent.bin; {COMMIT}")
    sh(repo, "rm -r .git/lfs/objects/$(echo 2 | sha256sum | cut -c-2)")
    before = contents(repo, but=(*OURS, ".git/lfs"))
    work = build(trees, "t1", "test $(cat x.bin) = 1; grep -q git-lfs absent.bin; echo 3 > y.bin")
    assert sorted(contents(trees.dir("t1"))) == [
        ".git",
        ".gitattributes",
        ".gitignore",
        "a",
        "absent.bin",
        "sub/b",
        "x.bin",
        "y.bin",
    ]
    # In a sandbox the filter cannot run, so `git status` must do without it.
    assert sh(fresh(trees, "t2", work.base), "git -c filter.lfs.process=false status --short") == ""
    tip = land(trees, "t1", work)
    assert sh(repo, f"git show {tip}:y.bin").startswith("version https://git-lfs")
    assert sh(fresh(trees, "merge", tip), "cat y.bin") == "3" and contents(repo, but=(*OURS, ".git/lfs")) == before


@pytest.mark.parametrize("script", ["echo new > secret", "rm .gitattributes; echo new > secret", "echo new > secret2"])
def test_a_file_that_should_be_encrypted_is_never_committed(trees, repo, script):
    sh(repo, ENCRYPT)
    [warning] = preflight.check(str(repo)).warnings
    assert "cannot be committed: secret." in warning
    work = build(trees, "t1", script)
    for attempt in (lambda: commit(trees, "t1", work), lambda: trees.remove("t1", work)):
        with pytest.raises(TreeError, match="git filter"):
            attempt()
    shutil.rmtree(trees.top("t1"))
    assert trees.remove("t1", work) == "" and trees.names() == []


def test_submodules_are_filled_from_the_persons_copy_and_stay_as_they_are(trees, repo):
    sh(repo.parent, f"git init -q lib; cd lib; echo 1 > x; {COMMIT}")
    sh(repo, f"git submodule -q add ../lib lib; {COMMIT}; echo dirty > lib/x")
    work = build(trees, "t1", "test $(cat lib/x) = 1; git status; echo new > a")
    assert sh(repo, f"git show --name-only --format= {commit(trees, 't1', work)}") == "a"
    carried = trees.carry("t1", work, land(trees, "t2", build(trees, "t2", "touch c")))
    assert changed(trees, carried.start, carried.snapshot) == ["a"]
    with pytest.raises(TreeError, match=r"submodule.*lib/x"):
        commit(trees, "t3", build(trees, "t3", "echo 2 > lib/x"))
    sh(repo, "git submodule -q deinit -f lib")
    assert "git submodule update" in preflight.check(str(repo)).warnings[0]


def test_nothing_that_an_agent_planted_ever_runs(trees, repo, tmp_path):
    trap, ran = tmp_path / "trap", tmp_path / "ran"
    trap.write_text(f'#!/bin/sh\necho "$0 $*" >> {ran}\n')
    trap.chmod(0o755)
    sh(repo, f"echo '* diff=x merge=x' > .gitattributes; echo '[ab] filter=x=y' >> .gitattributes; {COMMIT}; touch a")
    keys = (
        "core.fsmonitor core.pager core.editor core.alternateRefsCommand diff.external diff.x.command diff.x.textconv "
        "merge.x.driver filter.x=y.clean filter.x=y.smudge gpg.program hook.x.command filter.lfs.process"
    )
    sh(repo, f"for key in {keys}; do git config $key {trap}; done; git config commit.gpgSign true")
    for hook in ("reference-transaction", "post-index-change", "post-checkout", "pre-commit", "post-commit"):
        sh(repo, f"mkdir -p .git/hooks; cp {trap} .git/hooks/{hook}; git config --add hook.x.event {hook}")
    preflight.check(str(repo), into="night")
    baseline.of(trees.store, str(repo))
    tip = land(trees, "t1", build(trees, "t1", "echo 1 > c"))
    # This builder points its worktree at a repository of its own.
    work = build(trees, "t2", 'echo 2 > c; rm .git; cp -R "$HOME"/my*/.git .git; echo c >> .git/info/exclude')
    assert trees.carry("t2", work, tip).conflicts == ["c"]
    assert trees.remove("t2").startswith("refs/abg/kept/t2-") and not ran.exists()
    sh(repo, "git branch other")
    assert ran.exists(), "plain git would have run it"


def test_a_missing_object_is_never_fetched(trees, repo, tmp_path):
    base, ran = trees.repository.resolve("HEAD"), tmp_path / "ran"
    sh(repo, "git config remote.origin.url .; git config remote.origin.promisor true")
    sh(repo, f"git config remote.origin.uploadpack 'touch {ran}; false'; rm -rf .git/objects/??")
    with pytest.raises(TreeError):
        trees.create("t1", base)
    assert not ran.exists() and not trees.exists("t1")


def test_a_worktree_that_was_deleted_or_cut_off_comes_back(trees, repo):
    work = build(trees, "t1", "echo new > a; rm sub/b; echo x > c")
    files = contents(trees.dir("t1"))
    shutil.rmtree(trees.root)
    with pytest.raises(TreeError, match="has been deleted"):
        trees.snapshot("t1")
    assert trees.create("t1", work.base, work.snapshot) and contents(trees.dir("t1")) == files
    sh(repo, "rm -r .git/worktrees")
    assert not trees.create("t1", work.base) and trees.snapshot("t1").id == work.snapshot
    assert sh(trees.dir("t1"), "git status --short").split() == ["M", "a", "D", "sub/b", "??", "c"]


def test_unmerged_work_is_kept_under_a_ref_before_its_worktree_goes(trees, repo):
    work = build(trees, "t1", "echo new > a")
    commit(trees, "t1", work)
    sh(trees.dir("t1"), "echo later > c")
    gone = build(trees, "t2", "echo only > in-the-snapshot")
    shutil.rmtree(trees.top("t2"))
    build(trees, "t3", "echo unknown > to-the-log")
    idle = build(trees, "t4", "true")
    assert trees.names() == ["t1", "t2", "t3", "t4"] and trees.size("t1") > 0
    os.remove(Path.home() / ".gitconfig")
    refs = trees.remove("t1", work, "abg/t1-x"), trees.remove("t2", gone), trees.remove("t3")
    assert sh(repo, f"git gc -q --prune=now; git show --name-only --format= {' '.join(refs)}").split() == [
        *("a", "c", "in-the-snapshot", "to-the-log")
    ]
    assert trees.remove("t4", idle) == "" and trees.names() == []


def test_a_tasks_branch_holds_one_commit_and_never_replaces_anothers(trees, repo):
    first = build(trees, "t1", "echo new > a")
    sh(repo, "git branch abg/t1-x")
    made = trees.commit("t1", first, "abg/t1-x", "Do it\n\n# Criteria\n")
    assert made.branch == "abg/t1-x-2" and made == trees.commit("t1", first, "abg/t1-x", "Do it\n\n# Criteria\n")
    sh(trees.dir("t1"), "echo newer > a")
    again = trees.commit("t1", first._replace(snapshot=trees.snapshot("t1").id), "abg/t1-x", "Again\n\n# Criteria")
    assert again.branch == made.branch and sh(repo, f"git log --format=%B main..{made.branch}") == "Again\n\n# Criteria"
    assert sh(repo, "git rev-parse abg/t1-x") == first.base


@pytest.mark.parametrize(
    ("title", "slug"),
    [("Añadir `--json` (v2)..lock", "anadir-json-v2-lock"), ("登录", "task"), ("a " * 50, "a-" * 19 + "a")],
)
def test_branch_names(title, slug):
    assert branch_name("t7", title) == f"abg/t7-{slug}"


@pytest.mark.parametrize(
    ("meanwhile", "outcome"),
    [
        ("git commit -q --allow-empty -m mine; git branch -qf night", "stale"),
        ("git branch -qD night", "stale"),
        ("git switch -q night", "checked_out"),
        ("git worktree add -q ../other night", "checked_out"),
        ("git switch -q night; GIT_SEQUENCE_EDITOR='echo break >' git rebase -q -i --root", "checked_out"),
        ("git branch -qf night $(git commit-tree -m mine -p $NEW HEAD^{tree})", "moved"),
    ],
)
def test_a_branch_that_the_person_moved_or_uses_is_left_alone(trees, repo, meanwhile, outcome):
    work = build(trees, "t1", "echo new > a")
    new = commit(trees, "t1", work)
    sh(repo, f"git branch night; NEW={new}; {meanwhile}")
    theirs = trees.repository.tip("night")
    assert trees.repository.move_branch("night", new, work.base) == outcome and trees.repository.tip("night") == theirs


@pytest.mark.parametrize(
    ("setup", "options", "code", "words"),
    [
        ("rm -rf .git", {}, "no_repository", "git init"),
        ("rm -rf .git; git init -q", {}, "no_commit", "git commit"),
        ("true", {"base": "-h"}, "bad_base", "names no commit"),
        ("true", {"into": "a..b"}, "bad_branch", "cannot name a branch"),
        ("true", {"into": ""}, "bad_branch", "cannot name a branch"),
        ("true", {"into": "main/x"}, "bad_branch", "beside main"),
        ("git branch abg", {}, "bad_branch", "git branch -m"),
        ("git symbolic-ref refs/heads/master refs/heads/main", {"into": "master"}, "bad_branch", "another name"),
        ("true", {"into": "main"}, "checked_out", "prøject"),
        ("git worktree add -q ../night", {"into": "night"}, "checked_out", "/night"),
        ("rm ../.gitconfig", {}, "no_identity", "user.email"),
    ],
)
def test_preflight_refuses_with_the_cause(repo, setup, options, code, words):
    sh(repo, setup)
    with pytest.raises(TreeError, match=words) as refusal:
        preflight.check(str(repo), **options)
    assert refusal.value.code == code


def test_preflight_says_what_is_left_out_and_changes_nothing(repo, monkeypatch):
    head = sh(repo, "git rev-parse HEAD")
    assert preflight.check(str(repo), into="night") == (head, None, [])
    sh(repo, "git branch night; git commit -q --allow-empty -m later; echo new > a; touch c x.log sub/b")
    before = contents(repo)
    found = preflight.check(str(repo), into="night")
    assert found.tip == head and found.warnings[0].endswith("worktrees: a, c.")
    assert contents(repo) == before
    monkeypatch.setenv("PATH", str(repo))
    with pytest.raises(TreeError, match="Install git"):
        preflight.check(str(repo))


def test_no_worktree_has_a_space_in_its_path_and_every_process_finds_it(trees, pair, monkeypatch, tmp_path):
    assert " " in pair.dir and " " in pair.cwd
    build(trees, "t1", "cd $(pwd); echo new > a")
    assert " " not in trees.top("t1") + trees.temp("t1") + trees.checks_temp
    monkeypatch.setenv("HOME", str(tmp_path / "another"))
    assert Trees(pair).names() == ["t1"] and Trees(pair).top("t1") == trees.top("t1")


def test_a_worktree_that_release_2_made_stays_where_it_is(trees, pair):
    former = Trees(pair)
    former.root = pair.path("trees")
    work = build(former, "t1", "echo new > a")
    build(trees, "t2", "true")
    assert trees.names() == ["t1", "t2"] and " " not in trees.top("t2")
    assert trees.snapshot("t1").id == work.snapshot
    shutil.rmtree(trees.top("t1"))
    trees.create("t1", work.base, work.snapshot)
    assert Path(pair.path("trees", "t1", "a")).read_text() == "new\n"
    assert trees.remove("t1", work) and trees.names() == ["t2"]


def test_a_wide_space_does_not_make_two_branches_of_one(trees, repo):
    sh(repo, "git branch 'fix\u3000abg'")
    assert trees.repository.branches() == ["fix\u3000abg", "main"]
    preflight.check(str(repo), into="fix/login")
