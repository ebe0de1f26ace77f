"""What a reviewer and the person are shown of the work, and taking it back."""

import pytest

from bridge.worktree import baseline, changes, guarded, objects, restore, review_diff
from bridge.worktree.errors import TreeError
from tests.worktree.helpers import COMMIT, ENCRYPT, contents, needs_lfs, sh


@pytest.fixture
def work(store, repo):
    """Runs a script in the project, and returns the snapshots from before and after it."""

    def run(script):
        before = store.take(str(repo)).id
        sh(repo, script)
        return before, store.take(str(repo)).id

    return run


def test_the_patch_is_one_that_git_applies(store, repo, tmp_path, work):
    sh(repo, "git clone -q . ../copy")
    old, new = work("echo more >> a; rm -r sub; echo new > sub; echo '* -diff' > .gitattributes; echo x > '[a]'")
    (tmp_path / "patch").write_text(changes.patch(store, old, new))
    sh(tmp_path / "copy", "git apply ../patch")
    assert store.take(str(tmp_path / "copy")).id == new
    assert changes.summary(changes.between(store, old, new)).splitlines()[-3:] == [
        "added    sub (+1 -0)",
        "deleted  sub/b (+0 -1)",
        "5 files changed, +4 -1",
    ]


def test_source_comes_first_and_bulk_is_named_when_room_is_short(store, repo, work):
    sh(repo, "echo mine > .env; echo 'api/* linguist-generated' > .gitattributes; mkdir api")
    old, new = work("seq 9000 > a-lock.json; seq 9000 > api/x.py; seq 3 > b.csv; echo fix > z.py; printf '\\0' > c.png")
    short = review_diff.render(store, old, new, 3000)
    assert short.split("\n\n")[0].splitlines() == [
        "5 files changed, +18004 -0:",
        "  added    c.png (binary)",
        "  added    z.py (+1 -0)",
        "  added    a-lock.json (+9000 -0) [not shown: no room]",
        "  added    api/x.py (+9000 -0) [not shown: no room]",
        "  added    b.csv (+3 -0)",
    ]
    assert short.index("+fix") < short.index("+3\n") and "mine" not in short
    assert review_diff.render(store, old, new, 200_000).count("+9000\n") == 2
    assert review_diff.render(store, new, new, 3000) == "No file changed.\n"


def test_long_source_files_share_the_room_and_never_push_a_short_one_out(store, work):
    old, new = work(
        "seq 9000 > a.py; yes 很长 | head -9000 > b.py; yes | head -90000 | tr -d '\\n' > c.py; echo fix > z.py"
    )
    text = review_diff.render(store, old, new, 6000)
    assert 5500 < len(text) <= 6000 and text.count("diff is cut") == 3 and text.endswith("+fix\n")


def test_a_flood_of_files_stays_within_the_limit(store, work):
    text = review_diff.render(store, *work("for n in $(seq 300); do echo $n > f$n; done"), 3000)
    assert len(text) <= 3000 and text.startswith("300 files changed") and "more, too many to name" in text


def test_a_filtered_file_is_named_and_never_shown(store, repo, work):
    sh(repo, f"{ENCRYPT}; echo x > dir; mkdir -p .git/info; echo 'dir/* filter=crypt' > .git/info/attributes")
    old, new = work("echo passphrase > secret; rm .gitattributes dir; mkdir dir; echo passport > dir/key")
    for text in (review_diff.render(store, old, new, 9000), changes.patch(store, old, new)):
        assert "secret (has a git filter" in text and "dir/key (has a git filter" in text and "pass" not in text


def test_changes_to_what_judges_the_work_are_told_apart(store, repo, work):
    sh(
        repo,
        """mkdir tests tools web; touch tests/test_a.py tests/test_b.py tools/lint.py tools/inner.sh web/ci.js lib.py
        echo 'sh "$ROOT"/tools/inner.sh' > check.sh; printf 'test:\n\t@./check.sh\n' > Makefile
        echo '{"scripts": {"test": "node ci.js"}}' > web/package.json; echo '{"version": "1"}' > package.json
        printf '[project]\nname = "a"\n[tool.pytest.ini_options]\n' | tee pyproject.toml > sub/pyproject.toml""",
    )
    old, new = work(
        """for f in tests/test_a.py tests/test_c.py tests/conftest.py tools/* web/ci.js lib.py; do echo >> $f; done
        rm tests/test_b.py; echo 'exit 0' > check.sh; echo '{"version": "2"}' > package.json
        echo 'addopts = "-k nothing"' >> pyproject.toml; echo '[tool.other]' >> sub/pyproject.toml"""
    )
    assert guarded.touched(store, old, new, ["make test", "python -m tools.lint", "cd web && npm test"]) == [
        ("check.sh", "modified", "run_by_check"),
        ("pyproject.toml", "modified", "test_config"),
        ("tests/conftest.py", "added", "test_config"),
        ("tests/test_a.py", "modified", "test"),
        ("tests/test_b.py", "deleted", "test"),
        ("tools/inner.sh", "modified", "run_by_check"),
        ("tools/lint.py", "modified", "run_by_check"),
        ("web/ci.js", "modified", "run_by_check"),
    ]


@pytest.mark.parametrize(
    ("glob", "matched"),
    [
        ("tests", ["tests/a.py", "tests/unit/b.py", "src/tests/c.py"]),
        ("./tests/", ["tests/a.py", "tests/unit/b.py"]),
        ("tests/**", ["tests/a.py", "tests/unit/b.py"]),
        ("tests/*.py", ["tests/a.py"]),
        ("**/unit/*.py", ["tests/unit/b.py"]),
        ("*.sh", ["check.sh"]),
        ("app/[id].tsx", ["app/[id].tsx"]),
    ],
)
def test_protected_globs_are_written_like_gitignore(glob, matched):
    paths = ["tests/a.py", "tests/unit/b.py", "src/tests/c.py", "check.sh", "tests.md", "app/[id].tsx"]
    assert guarded.protected(paths, [glob]) == matched


def test_undo_takes_back_the_work_and_leaves_what_came_later(store, repo, work):
    sh(repo, "echo mine > notes; chmod 600 notes; ln -s a link; echo x > run; chmod +x run; echo key > .env.log")
    before = contents(repo)
    old, new = work("rm -r notes link run sub .gitignore a; echo file > sub; mkdir -p a new/deep; touch a/x new/deep/y")
    sh(repo, "echo later > other")
    undone = restore.undo(store, str(repo), new, old)
    assert undone.restored == [".gitignore", "a", "link", "notes", "run", "sub/b"]
    assert undone.removed == ["a/x", "new/deep/y", "sub"] and not (repo / "new").exists()
    assert contents(repo, but="other") == before and (repo / "other").exists()
    assert restore.undo(store, str(repo), new, old).restored == []


@pytest.mark.parametrize(
    ("later", "named"),
    [("echo mine >> a; echo mine >> c", "a, c"), ("echo mine > sub", "sub"), ("ln -s .. sub", "sub")],
)
def test_undo_refuses_to_overwrite_later_changes(store, repo, work, later, named):
    old, new = work("echo new > a; echo new > c; echo new > d; rm -r sub")
    sh(repo, later)
    before = contents(repo)
    with pytest.raises(TreeError, match=f"changed since: {named}\\."):
        restore.undo(store, str(repo), new, old)
    assert contents(repo) == before


def test_undo_names_what_it_could_not_keep(store, repo, work, monkeypatch):
    monkeypatch.setattr(objects, "KEEP_BYTES", 10)
    sh(repo, "seq 100 > big")
    old, new = work("seq 200 > big; seq 50 > new-big; rm a")
    assert restore.undo(store, str(repo), new, old) == (["a"], [], ["big", "new-big"])


def test_reset_sets_aside_whatever_changed(store, repo):
    before, id = contents(repo), store.take(str(repo)).id
    sh(repo, "echo edit > a; touch junk; rm -r sub; mkdir ../out; ln -s ../out sub")
    aside = restore.reset(store, str(repo), id)
    assert contents(repo) == before and contents(repo / "../out") == {}
    assert "+edit" in changes.patch(store, id, aside.id)


def shown(store, dir, ref=None):
    found = baseline.of(store, str(dir), ref)
    return {change.path: change.status for change in changes.between(store, found.start, found.snapshot)}


def test_the_baseline_is_head_or_the_merge_base(store, repo):
    sh(repo, f"git branch old; echo x > ahead; {COMMIT}; git switch -q old; echo y > sub/c; {COMMIT}")
    assert shown(store, repo) == {}
    sh(repo, "git update-index --assume-unchanged a; echo new > a; rm sub/b; touch d .gitignore e; git add e")
    uncommitted = {"a": "modified", "sub/b": "deleted", "d": "added", "e": "added"}
    assert shown(store, repo) == uncommitted and shown(store, repo, "main") == uncommitted | {"sub/c": "added"}
    assert shown(store, repo / "sub", "main") == {"b": "deleted", "c": "added"}
    with pytest.raises(TreeError, match="names no commit"):
        shown(store, repo, "--nowhere")


def test_before_the_first_commit_every_file_is_new(store, plain):
    sh(plain, "git init -q")
    assert set(shown(store, plain).values()) == {"added"}


def test_encrypted_sparse_and_crlf_checkouts_show_only_real_changes(store, repo):
    sh(repo, f"{ENCRYPT}; git config core.autocrlf true; git worktree add -q ../linked")
    linked = repo.parent / "linked"
    sh(
        linked,
        "git sparse-checkout set other; touch -d 2001-01-01T00:00:00 secret; git status; printf 'new\\r\\n' >> a",
    )
    found = baseline.of(store, str(linked))
    assert changes.between(store, found.start, found.snapshot) == [("a", "modified", 1, 0, "")]


def test_a_submodule_shows_its_own_changes(store, repo):
    sh(repo, f"git init -q lib; cd lib; echo 1 > x; echo 2 > y; {COMMIT}; cd ..; {COMMIT}")
    sh(repo / "lib", f"echo new > x; {COMMIT}; touch z")
    assert shown(store, repo) == {"lib/x": "modified", "lib/z": "added"}


@needs_lfs
def test_an_untouched_lfs_file_is_no_change(store, repo):
    sh(repo, f"git lfs install --local; git lfs track '*.bin'; echo 1 > x.bin; echo 2 > y.bin; {COMMIT}")
    sh(repo, "touch -d 2001-01-01T00:00:00 x.bin; echo 3 > y.bin")
    found = baseline.of(store, str(repo))
    assert changes.between(store, found.start, found.snapshot) == [("y.bin", "modified", None, None, "filtered")]
