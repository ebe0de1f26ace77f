"""What a worktree does not read, store or write again, and that nothing is missed for it."""

import os
import shutil
from pathlib import Path

import msgspec
import pytest

from bridge.worktree import changes, git, known_secrets, objects, restore, scans, snapshots
from bridge.worktree.snapshots import Snapshots
from bridge.worktree.trees import Trees
from tests.worktree.helpers import COMMIT, build, contents, fresh, needs_lfs, sh


@pytest.fixture(autouse=True)
def like_a_large_project(monkeypatch):
    """Its files are old by the time that they are scanned, and git's lists come in many pieces."""
    monkeypatch.setattr(scans, "SETTLED_SECONDS", -1)
    monkeypatch.setattr(git, "PIECE_BYTES", 50)


def by_reading_all(trees, name):
    other = Snapshots(msgspec.structs.replace(trees.pair, base=f"{trees.pair.base}-{os.urandom(4).hex()}"))
    return other.take(trees.dir(name), top=trees.top(name)).id


def test_only_what_git_converted_is_read_and_stored(trees, repo, monkeypatch):
    rules = "crlf eol=crlf\nid ident\nebcdic working-tree-encoding=IBM037\n"
    (repo / ".gitattributes").write_text(rules)
    (repo / "ebcdic").write_text("same size", "cp037")
    sh(repo, f"printf 'x\\r\\n' > crlf; echo '$Id$' > id; ln -s a link; chmod +x a; seq 99 > big; {COMMIT}")
    monkeypatch.setattr(objects, "KEEP_BYTES", 200)
    read = []
    monkeypatch.setattr(objects, "read_file", lambda path, real=objects.read_file: read.append(path) or real(path))
    start = build(trees, "t1", "true").start
    assert sorted(map(os.path.basename, read)) == ["big", "crlf", "ebcdic", "id"]
    stored = [path for path, entry in trees.store.files(start).items() if trees.store.objects.has(entry.id)]
    assert sorted(stored) == ["crlf", "ebcdic", "id"] and start == by_reading_all(trees, "t1")


TRICKS = [
    ("cp -p a ../x; echo ONE > a; touch -r ../x a", ["a"]),
    ("git update-index --assume-unchanged a; echo 1 > a", ["a"]),
    ("git update-index --skip-worktree sub/b; echo TWO > sub/b", ["sub/b"]),
    ("echo 2 > a; git update-index --cacheinfo 100644,$(git rev-parse HEAD:a),a", ["a"]),
    ("git config core.fileMode false; chmod +x a", ["a"]),
    ("mv sub x; mv twin sub; mv x twin", ["sub/b", "twin/b"]),
    ("git config core.autocrlf true; printf '2\\r\\n' > a", ["a"]),
    ("rm -r twin; ln -s sub twin", ["twin", "twin/b"]),
    ("rm a; git init -q a; echo inner > a/x", ["a", "a/x"]),
    ("git read-tree --empty; echo 3 > sub/b", ["sub/b"]),
    ("git config extensions.worktreeConfig true; git config --worktree core.worktree /; touch c", ["c"]),
]


def test_whatever_git_is_told_each_change_is_seen(trees, repo, tmp_path):
    sh(repo, f"mkdir twin; echo owt > twin/b; {COMMIT}")
    last = build(trees, "t1", "true").snapshot
    trap = f"'touch {tmp_path}/ran; cat'"
    for trick, paths in TRICKS:
        sh(trees.dir("t1"), f"git config --remove-section filter.x 2>&- || true; git config core.fsmonitor ''; {trick}")
        sh(repo, f"git config core.fsmonitor {trap}; git config filter.x.clean {trap}")
        sh(repo, "echo '* filter=x' > .git/info/attributes")
        now = trees.snapshot("t1").id
        assert snapshots.differing(trees.store.files(last), trees.store.files(last := now)) == paths, trick
    assert last == by_reading_all(trees, "t1") and not (tmp_path / "ran").exists()


def test_a_diff_and_an_undo_need_nothing_of_the_repository(trees, repo, monkeypatch, tmp_path):
    token = "planted0token1with2digits3"
    monkeypatch.setenv("DEPLOY_TOKEN", token)
    sh(repo, f"echo {token} > sub/b; {COMMIT}")
    work = build(trees, "t1", "echo new > a; rm sub/b")
    monkeypatch.setattr(snapshots, "SPARED_SECONDS", -1)
    trees.store.clean([work.start, work.snapshot])
    shutil.rmtree(repo / ".git")
    monkeypatch.delenv("DEPLOY_TOKEN")
    monkeypatch.setattr(known_secrets, "_masks", {})
    patch = changes.patch(Snapshots(trees.pair), work.start, work.snapshot)
    assert "-one\n+new" in patch and "-[secret DEPLOY_TOKEN]" in patch
    os.remove(Path(trees.dir("t1"), ".git"))
    restore.undo(trees.store, trees.dir("t1"), work.snapshot, work.start)
    assert sh(trees.dir("t1"), "cat a sub/b") == f"one\n{token}"


def test_a_lost_scan_and_a_gc_cost_no_diff(trees, repo):
    work = build(trees, "t1", "true")
    shutil.rmtree(Path(trees.store.dir, "seen"))
    sh(repo, "git commit -q --amend -m other a; git rm -q a; git commit -q --amend -m other")
    sh(repo, "git reflog expire --expire=now --all; git gc -q --prune=now")
    sh(trees.dir("t1"), "echo new > a")
    assert "-one\n+new" in changes.patch(trees.store, work.start, trees.snapshot("t1").id)


def everything(top):
    directories = {str(path.relative_to(top)): path.lstat().st_mode for path in Path(top).rglob("*") if path.is_dir()}
    return contents(top, but=".git") | directories, sh(top, "git ls-files -v --stage; git status --short --ignored")


MESS = """
    cp -p same ../x; echo XXXX > same; touch -r ../x same; chmod 600 mode; ln linked ../link; echo changed > mine.log
    git update-index --skip-worktree skipped; echo x > skipped; chmod 700 closed; mv one x; mv two one; mv x two
    rm -r link; ln -s "$HOME/outside" link; mkdir -p empty node_modules/x; touch node_modules/x/y x.log sub/new
    git init -q sub; mkfifo pipe; rm .git; git init -q
"""


@pytest.mark.parametrize("project", [".", "sub"])
def test_a_tree_for_checks_is_used_again_and_is_as_new(pair, repo, tmp_path, project):
    trees = Trees(msgspec.structs.replace(pair, cwd=os.path.normpath(repo / project)))
    sh(tmp_path, f"mkdir outside; echo theirs > outside/f; git init -q lib; cd lib; echo 1 > x; {COMMIT}")
    sh(repo, "mkdir closed one two link; echo mine.log > .worktreeinclude; git submodule -q add ../lib lib")
    sh(repo, "for f in same mode linked skipped gone mine.log closed/f one/f two/f link/f; do echo $f > $f; done")
    old = sh(repo, f"{COMMIT}; git rev-parse HEAD")
    new = sh(repo, f"git rm -q gone lib; echo new | tee a > c; {COMMIT}; git rev-parse HEAD")
    sh(repo, f"git checkout -q {old}; git submodule -q update")
    trees.create("t1", new)
    trees.fresh("merge", old)
    top = Path(trees.top("merge"))
    untouched = (top / "sub/b").stat().st_ctime_ns
    sh(top, MESS)
    trees.discard("merge")
    assert trees.names() == ["t1"] and "merge" not in sh(repo, "git worktree list --porcelain | grep -o '/[^/]*$'")
    trees.fresh("merge", new)
    assert everything(top) == everything(trees.top("t1")) and trees.snapshot("merge") == trees.snapshot("t1")
    assert (top / "sub/b").stat().st_ctime_ns == untouched and (top / "linked").stat().st_nlink == 1
    assert (tmp_path / "outside/f").read_text() == "theirs\n"
    trees.discard("merge")
    trees.remove("t1")
    assert not os.listdir(trees.spares) and not os.listdir(Path(trees.store.dir, "seen"))


@pytest.mark.parametrize(
    "rule",
    [
        f"echo 'b eol=crlf' > sub/.gitattributes; {COMMIT}",
        "echo 'b eol=crlf' > .git/info/attributes",
        "git config core.autocrlf true",
    ],
)
def test_no_tree_is_used_again_under_other_rules_for_line_ends(pair, trees, repo, rule):
    trees.fresh("merge", trees.repository.resolve("HEAD"))
    commit = sh(repo, f"{rule}; git rev-parse HEAD")
    assert Path(fresh(Trees(pair), "merge", commit), "sub/b").read_bytes() == b"two\r\n"


@needs_lfs
def test_an_lfs_file_that_was_fetched_meanwhile_is_whole_in_the_next_tree(trees, repo):
    sh(repo, f"git lfs install --local; git lfs track '*.bin'; echo 1 > x.bin; {COMMIT}; mv .git/lfs/objects ..")
    commit = trees.repository.resolve("HEAD")
    assert "git-lfs" in Path(fresh(trees, "merge", commit), "x.bin").read_text()
    sh(repo, "rm -rf .git/lfs/objects; mv ../objects .git/lfs")
    assert Path(fresh(trees, "merge", commit), "x.bin").read_text() == "1\n"
