"""What a set-up changes, when it must run again, and which dependencies are new."""

import socket
from functools import partial

import anyio
import pytest

from bridge.core.tasks import check_output, jobs
from bridge.daemon.disk import Disk
from bridge.worktree import checks, manifests, preflight, suggestions
from bridge.worktree.errors import TreeError
from bridge.worktree.setup_run import SetupRun
from protocol.events.agents import Access
from protocol.events.files import COMMAND
from protocol.events.tasks import Check, Terms
from tests.worktree.helpers import COMMIT, sh
from tests.worktree.test_task_files import as_they_are, begin, diff

REWRITE = "cat package.json > package-lock.json; echo by-setup > a; rm -f sub/b"


def set_up(task, command=REWRITE, purpose="setup", label="setup"):
    check, access = Check(label, command, "setup"), Access("all")
    job = (
        jobs.RunCheck(task.files, 0, check, purpose, access, True)
        if purpose
        else jobs.TryCheck(task.files, 0, check, access)
    )
    return anyio.run(Disk(task.trees.pair).run_check, task.trees, "t1", job).outcome


def changed(task):
    return [change.path for change in diff(as_they_are(task)).files]


@pytest.fixture
def task(trees, repo):
    sh(repo, f"echo {{}} > package.json; echo old > package-lock.json; {COMMIT}")
    return begin(trees, Terms("worktree", into="night"))


def test_what_it_changed_stays_for_the_checks_and_is_work_only_once_the_builder_changes_it(task):
    assert set_up(task) == "passed" and changed(task) == []
    sh(task.dir, "echo by-reviewer > a")
    task.reset()
    assert sh(task.dir, "cat a package-lock.json; ls sub 2>/dev/null || true") == "by-setup\n{}"
    sh(task.dir, "echo mine > a")
    assert changed(task) == ["a"]


def test_nor_is_it_work_if_the_set_up_was_cut_half_way(task):
    SetupRun(task, jobs.RunCheck(task.files, 0, Check("setup", REWRITE, "setup"), "setup", Access("all"), True))
    sh(task.dir, "echo by-setup > a")
    assert set_up(task) == "passed" and changed(task) == []


def test_it_runs_again_for_a_changed_manifest_and_the_lock_file_then_follows_the_work(task):
    set_up(task)
    sh(task.dir, "touch new.js")
    assert not as_they_are(task).clean().needs_setup
    sh(task.dir, """echo '{"devDependencies": {"two": "1"}}' > package.json""")
    assert as_they_are(task).clean().needs_setup
    assert set_up(task, "false", "proof") == "failed" and as_they_are(task).clean().needs_setup
    set_up(task, purpose="proof")
    assert changed(task) == ["new.js", "package-lock.json", "package.json"]
    assert not as_they_are(task).clean().needs_setup and diff(as_they_are(task)).packages == ("two (package.json)",)


def test_a_builder_may_update_the_lock_file_to_just_what_the_set_up_made_of_it(task):
    set_up(task)
    set_up(task, "cat package.json > package-lock.json", purpose="", label=COMMAND)
    assert changed(task) == ["package-lock.json"] and as_they_are(task).clean().needs_setup


def test_a_task_is_carried_onto_one_that_merged_the_same_lock_file(task, repo):
    set_up(task)
    sh(task.dir, "touch new.js")
    tip = sh(repo, f"echo {{}} > package-lock.json; {COMMIT}; git rev-parse HEAD")
    rebased = as_they_are(task).rebase(tip)
    assert task.changes(rebased.start, rebased.snapshot).paths == ("new.js",) and not rebased.conflicts
    assert task.store.objects.read(task.store.files(rebased.snapshot)["package-lock.json"].id) == b"{}\n"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("pyproject.toml", '[project]\nname = "x"\ndependencies = ["One>=1"]\n[dependency-groups]\ndev = ["two[a]"]'),
        ("pyproject.toml", '[tool.poetry.dependencies]\none = "1"\n[tool.poetry.group.x.dependencies]\ntwo = {a = 1}'),
        (
            "requirements/dev.txt",
            "\ufeff# three\r\n-r base.txt\r\none==1 \\\r\n  --hash=sha256:0\r\ntwo ; python_version>'3'",
        ),
        ("web/package.json", '{"scripts": {"x": "y"}, "dependencies": {"one": "1"}, "devDependencies": {"two": "1"}}'),
        ("Cargo.toml", '[dependencies]\none = "1"\n[target.\'cfg(unix)\'.dev-dependencies.two]\nversion = "1"'),
        ("go.mod", "module x\ngo 1.22\nrequire one v1.0.0\nrequire (\n\ttwo v1.2.0\n\tthree v1.0.0 // indirect\n)"),
        ("Gemfile", "source 'https://rubygems.org'\ngem 'one'\n  gem \"two\", '~> 1'"),
    ],
)
def test_the_packages_of_a_manifest(path, text):
    assert manifests.is_manifest(path) and manifests.packages_in(path, text.encode()) == {"one", "two"}
    assert manifests.packages_in(path, b"\xff{") == set()


@pytest.mark.parametrize(
    ("files", "flags"),
    [
        ("touch pyproject.toml uv.lock", "--setup 'uv sync' --check 'tests:uv run pytest -q'"),
        (
            """touch package-lock.json; echo '{"scripts": {"test": "jest"}}' > package.json""",
            "--setup 'npm ci' --check 'tests:npm run test'",
        ),
        ("echo {} > package.json; echo 'test: all' > Makefile", "--check 'tests:make test'"),
        ("true", ""),
    ],
)
def test_the_checks_that_a_projects_files_imply(plain, files, flags):
    sh(plain, files)
    assert suggestions.flags(str(plain), with_setup=True) == flags


def test_a_sparse_blobless_clone_is_refused_with_a_command_that_mends_it(trees, repo):
    sh(repo, "git config uploadpack.allowFilter true; mv .git ../origin; rm -r a sub .gitignore")
    sh(repo, 'git clone -q --sparse --filter=blob:none "file://$(dirname "$PWD")/origin" .')
    with pytest.raises(TreeError, match="partial clone, which lacks 1 of") as refusal:
        preflight.check(str(repo))
    sh(repo, str(refusal.value).split("`")[1])
    preflight.check(str(repo))
    task = begin(trees, Terms("worktree"))
    assert (sh(task.dir, "cat sub/b"), sh(repo, "ls")) == ("two", "a")


def test_a_check_that_cannot_connect_is_told_apart_by_whether_its_service_is_up(trees):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        access = Access("all", services=(str(server.getsockname()[1]),))
        run = partial(anyio.run, checks.run_for, trees, "", Check("tests", "echo cannot connect; false"), access)
        assert check_output.lacks_service(run().output)
        server.listen()
        assert run().output == "cannot connect\n"
