"""What is found of ignored files, huge ones and empty work, and how the old tests stand in, on real repositories."""

import json
import os
import shlex
import sys
import tomllib
from pathlib import Path

import anyio
import pytest

from bridge.core.tasks import jobs
from bridge.core.tasks.commit_message import Credits
from bridge.daemon.disk import Disk
from bridge.daemon.workspace import Workspace
from bridge.sandbox import confine
from bridge.worktree import ignored, objects, old_tests
from bridge.worktree.errors import TreeError
from bridge.worktree.snapshots import Marks
from protocol.events.agents import Access
from protocol.events.tasks import Check, Terms
from tests.worktree.helpers import COMMIT, contents, sh
from tests.worktree.test_task_files import as_they_are, begin, diff

RULES = f"printf 'lib/\\ndist/\\nbuild/\\ndata/\\n.env\\nnode_modules\\n' >> .gitignore; echo x > index.ts; {COMMIT}"
PYPROJECT = '[project]\ndependencies = [{}]\n\n[tool.pytest.ini_options]\naddopts = "{}"\n\n[tool.other]\nkey = 1\n'


def test_a_source_file_that_git_hides_outlasts_its_worktree_and_what_builds_make_is_not_named(trees, repo):
    sh(repo, RULES)
    task = begin(trees, Terms("worktree"))
    sh(task.dir, "mkdir -p lib; echo by-setup > lib/schema.py")
    task.ignored.note_generated([])
    sh(task.dir, "mkdir -p web/lib src/build dist build/lib node_modules/x; echo api > web/lib/api.ts")
    sh(task.dir, "echo plan > src/build/plan.go; cp index.ts build/lib; date > dist/app.js; date > node_modules/x/y.ts")
    sh(task.dir, "date > lib/index.js; date > lib/index.d.ts; date > run.log")
    found = task.look()
    assert found.hidden == ("src/build/plan.go", "web/lib/api.ts")
    task.remove("")
    assert Path(found.kept_in, "web/lib/api.ts").read_text() == "api\n"


def test_a_hidden_file_is_no_build_of_every_file_with_its_stem_and_an_example_is_source_too(trees, repo):
    sh(repo, f"echo '.env*' >> .gitignore; echo docs | tee README.md > utils.md; {RULES}")
    task = begin(trees, Terms("worktree"))
    sh(task.dir, "mkdir lib; for f in lib/README.md lib/utils.js lib/en.yml .env.example; do echo $f > $f; done")
    sh(task.dir, "date > lib/utils.html")
    assert task.look().hidden == (".env.example", "lib/README.md", "lib/en.yml", "lib/utils.js")


def test_in_place_the_ignored_files_that_changed_or_went_are_named(trees, repo, monkeypatch):
    monkeypatch.setattr(ignored, "WALKED_FILES", 3)
    sh(repo, f"{RULES}; mkdir data lib dist sub/data; touch .env x.log dist/a.js lib/old.py lib/mine.py data/1 data/2")
    sh(repo, "cd sub/data; touch 1.py 2.py 3.py 4.py")
    task = begin(trees)
    assert (task.look().ignored_changes, task.look().hidden) == ((), ())
    sh(repo, "echo key > .env; rm -r data lib/old.py sub/data/1.py; date | tee x.log dist/a.js > lib/new.py")
    assert (task.look().ignored_changes, task.look().hidden) == ((".env", "data/", "lib/old.py"), ("lib/new.py",))


def test_a_file_too_big_to_show_is_named_unless_the_work_deletes_it(trees, repo, monkeypatch):
    monkeypatch.setattr(objects, "KEEP_BYTES", 50)
    sh(repo, "seq 100 > old")
    task = begin(trees)
    sh(repo, "rm old; seq 200 > new")
    assert diff(as_they_are(task)).too_big == ("new",)


def test_work_that_changes_nothing_gets_no_branch_until_it_is_accepted(trees, repo):
    task = begin(trees, Terms("worktree", into="night"))
    for accepted in (False, True):
        job = jobs.BuildCandidate(task.files, 0, "night", Credits("Do it", 0, ()), "Do it", may_be_empty=accepted)
        assert task.build_candidate(job).empty and bool(sh(repo, "git branch --list 'abg/*'")) == accepted


def test_tracked_notes_are_no_change_to_a_snapshot_of_release_2_which_lacks_them(repo, store):
    files = store.files(new := store.take(str(repo)).id)
    sh(repo, f"mkdir .agent; echo rules > .agent/rules.md; {COMMIT}")
    assert store.changed_since(str(repo), new) == [".agent/rules.md"]
    with store.writing(str(repo)) as batch:
        old = store.seal(batch, batch.add_tree(files), Marks())
    assert store.changed_since(str(repo), old) == []


def test_a_conflict_that_nobody_has_settled_is_never_committed(trees, repo):
    task = begin(trees, Terms("worktree", into="night"))
    sh(task.dir, "printf '\\0ours' > a")
    tip = sh(repo, f"printf '\\0theirs' > a; {COMMIT}; git branch night; git rev-parse night")
    task = as_they_are(task, start=as_they_are(task).rebase(tip).start, base=tip)
    with pytest.raises(TreeError, match="still have conflict markers: a"):
        task.build_candidate(jobs.BuildCandidate(task.files, 0, "night", None))


@pytest.fixture
def weakened(trees, repo):
    """A task that has changed its code, its tests and their configuration in every way."""
    (repo / "pyproject.toml").write_text(PYPROJECT.format("", "-q"))
    (repo / "package.json").write_text('{"scripts": {"test": "jest"}}')
    sh(repo, f"mkdir tests; echo old | tee tests/test_a.py tests/test_gone.py; {COMMIT}")
    task = begin(trees, Terms("worktree"))
    (repo := Path(task.dir)).joinpath(".github/workflows").mkdir(parents=True)
    (repo / "pyproject.toml").write_text(PYPROJECT.format('"attrs"', "-k nothing"))
    (repo / "package.json").write_text('{"scripts": {"test": "true"}, "dependencies": {"left-pad": "1"}}')
    sh(
        repo,
        "rm tests/test_gone.py; echo new | tee a conftest.py tests/test_a.py tests/test_new.py .github/workflows/ci",
    )
    return as_they_are(task)


def test_the_old_tests_stand_in_beside_the_new_code_and_its_packages(weakened):
    repo = Path(weakened.dir)
    work, found = contents(repo), diff(weakened)
    assert {change.path for change in found.guarded} - {*found.swappable} == {".github/workflows/ci"}
    times = {int((repo / "tests/test_a.py").stat().st_mtime)}
    weakened.put_old_tests_in(["pytest -q", "grep new a"])
    times.add(int((repo / "tests/test_a.py").stat().st_mtime))
    assert sh(repo, "cat a tests/*; ls *.py 2>/dev/null || true") == "new\nold\nold"
    assert tomllib.loads((repo / "pyproject.toml").read_text()) == tomllib.loads(PYPROJECT.format('"attrs"', "-q"))
    package = json.loads((repo / "package.json").read_text())
    assert package == {"scripts": {"test": "jest"}, "dependencies": {"left-pad": "1"}}
    weakened.put_tests_back()
    assert contents(repo) == work and not weakened.has_old_tests
    assert len(times | {int((repo / "tests/test_a.py").stat().st_mtime)}) == 3, "or Python runs what it compiled before"


def test_after_a_crash_the_work_comes_back(weakened, store):
    work = contents(weakened.dir)
    weakened.put_old_tests_in(["pytest"])
    sh(weakened.dir, "echo formatted > tests/test_a.py")
    old_tests.put_all_back(store)
    assert contents(weakened.dir) == work


@pytest.fixture(params=["all", "sandbox"])
def old_run(request, trees, repo):
    """In place, in a project with its own environment, packages and data. The work changes the code and its test."""
    if request.param != "all" and (trouble := confine.probe(os.environ)):
        pytest.skip(trouble)
    sh(repo, f"{RULES}; mkdir -p src/app data node_modules/x dist; echo 1 | tee data/n node_modules/x/n > dist/n")
    sh(repo, "echo 'N = 1' > src/app/__init__.py; echo 'import app; assert app.N < 2' > src/app/test_n.py")
    sh(repo, f"{COMMIT}; {shlex.quote(sys.executable)} -m venv --without-pip .venv")
    (next(repo.glob(".venv/lib/*/site-packages")) / "app.pth").write_text(f"{repo}/src\n")
    task = begin(trees)
    sh(repo, "echo 'N = 2' > src/app/__init__.py; echo 'import app' > src/app/test_n.py")
    task, access = as_they_are(task), Access(permissions="all") if request.param == "all" else Access()

    def run(command):
        job = jobs.RunOldTests(task.files, 0, Check("tests", command), access, (command,))
        before, result = contents(repo), anyio.run(Workspace(Disk(trees.pair)).run, job)
        assert contents(repo) == before and not os.listdir(trees.checks_temp)
        return result.run.outcome, result.fails_anyway

    return run


def test_in_place_the_old_tests_run_in_a_copy_and_no_file_of_the_persons_changes(old_run):
    needs = "git grep -q N && cat data/n node_modules/x/n dist/n && date > dist/n && mkdir node_modules/.vite-temp"
    assert old_run(needs) == ("passed", False)
    assert old_run(".venv/bin/python -m app.test_n") == ("failed", False)
    assert old_run("false") == ("failed", True)
