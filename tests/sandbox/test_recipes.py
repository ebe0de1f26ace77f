"""The manual's recipes, with their flags as they stand there, on the real tools and both real agents."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from bridge.standins.script import CallTool, Shell
from tests.harness import programs
from tests.harness.package_index import TOKEN
from tests.harness.project import Run, approval, done, make_repository, task
from tests.real.lifelike import git, spec, write
from tests.sandbox import toolchains
from tests.sandbox.conftest import write as write_in
from tests.sandbox.test_projects import digests, writing

pytestmark = pytest.mark.real

RECIPES = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
PASSWORD = "planted-database-password"


def see_through(sandbox, models, *flags):
    run = Run(sandbox, "specs/", "--into", "night", *flags)
    sandbox.wait_for(lambda: run.process.poll() is not None, timeout=600)
    assert (run.end()[0], models.rules) == (0, []), run.progress + models.outputs("claude") + models.outputs("codex")


@pytest.mark.parametrize(
    ("name", "builder", "add", "manifests"),
    [
        ("Poetry", "claude", "poetry add two", {"pyproject.toml", "poetry.lock"}),
        ("pnpm", "codex", "pnpm add two", {"package.json", "pnpm-lock.yaml"}),
        ("Cargo", "claude", "cargo add two && cargo fetch", {"Cargo.toml", "Cargo.lock"}),
        ("pip", "codex", ".venv/bin/pip install two", set()),
    ],
)
def test_a_task_adds_a_package_and_both_agents_run_the_tests(sandbox, models, index, name, builder, add, manifests):
    project = getattr(toolchains, name.lower())(sandbox, index)
    ignored = ".venv\nnode_modules\n__pycache__\ntarget\n"
    write(sandbox, project.files | {"specs/two.md": spec("Two"), ".gitignore": ignored})
    write_in(sandbox.home, project.home)
    sandbox.run(*project.setup.split())
    make_repository(sandbox)
    theirs = digests(sandbox)

    test = Shell(f'{project.test} && echo "tests: $((6 * 7))"')
    adding = CallTool("run_checks", {"command": add, "registries": True})
    models.on("Build task t1", adding, writing(project.second), test, done(), "Built.")
    # A plain approval does not count where the old test inside the source fails.
    judging = [approval(changed_tests=["src/lib.rs"])] * (name == "Cargo")
    models.on("Review task t1", test, approval(), *judging, "Good.")
    see_through(sandbox, models, "--to", builder, *shlex.split(re.search(rf"(?m)^\| {name} \| `(.*)`", RECIPES)[1]))

    for agent in models.mocks:
        assert "tests: 42" in models.outputs(agent) and project.passed in models.outputs(agent), models.outputs(agent)
        assert not models.ever_saw(agent, TOKEN)
    assert ("The old tests fail on this work" in models.outputs("codex")) == bool(judging)
    assert {*git(sandbox, "diff", "--name-only", "HEAD", "night").split()} == {*project.second, *manifests}
    assert digests(sandbox) == theirs


@pytest.fixture
def postgres():
    """The port of a real server that asks for a password. It refuses to run as root."""
    tools, user = Path(programs.require("postgres")).resolve().parent, None if os.geteuid() else "nobody"
    with tempfile.TemporaryDirectory(dir="/tmp") as dir, socket.create_server(("127.0.0.1", 0)) as free:
        port, how = free.getsockname()[1], {"user": user, "cwd": dir, "env": {}, "check": True}
        free.close()
        Path(dir, "password").write_text(PASSWORD)
        shutil.chown(dir, user or os.geteuid())
        subprocess.run([tools / "initdb", "-N", "-U", "me", "-A", "scram-sha-256", "--pwfile=password", "data"], **how)
        control = [tools / "pg_ctl", "-w", "-D", "data", "-l", "log"]
        subprocess.run([*control, "-o", f"-p {port} -h 127.0.0.1 -k ''", "start"], **how)
        yield port, tools / "psql"
        subprocess.run([*control, "-m", "immediate", "stop"], **how)


def test_two_tasks_share_a_real_postgresql_and_its_password_goes_nowhere(sandbox, models, postgres):
    port, psql = postgres
    sandbox.env["DATABASE_URL"] = f"postgres://me:{PASSWORD}@127.0.0.1:{port}/postgres"
    # Two of these at once would fail.
    queries = "-c 'create table t ()' -c 'select pg_sleep(0.3), 6 * 7' -c 'drop table t'"
    script = f'echo "$DATABASE_URL"; {psql} "$DATABASE_URL" -v ON_ERROR_STOP=1 {queries}\n'
    write(sandbox, {"test.sh": script, "specs/a.md": spec("First"), "specs/b.md": spec("Second")})
    make_repository(sandbox)
    for name in ("t1", "t2"):
        models.on(f"Build task {name}", Shell(f"touch {name}"), CallTool("run_checks"), done(name), "Built.")
        models.on(f"Review task {name}", CallTool("run_checks"), approval(name), "Good.")
    line = re.search(r"(?m)^abg run specs/ (.*--service.*)", RECIPES)[1]
    see_through(sandbox, models, *shlex.split(line.replace("5432", str(port)).replace("pytest", "sh test.sh")))

    assert {run["outcome"] for name in ("t1", "t2") for run in task(sandbox, name)["checkRuns"]} == {"passed"}
    assert all("42" in models.outputs(agent) and not models.ever_saw(agent, PASSWORD) for agent in models.mocks)
    assert PASSWORD not in sandbox.abg("events").stdout
