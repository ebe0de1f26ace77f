"""A task adds a dependency, with real toolchains and both real agents."""

import contextlib

import pytest

from bridge.standins.script import CallTool
from tests.harness.package_index import PackageIndex
from tests.harness.project import Run, approval, done, make_repository
from tests.real.lifelike import git, spec, write
from tests.sandbox import toolchains
from tests.sandbox.conftest import write as write_in
from tests.sandbox.test_projects import writing

pytestmark = pytest.mark.real


def begin(sandbox, project):
    write(sandbox, project.files | {"two.md": spec("Two"), ".gitignore": ".venv\nnode_modules\n__pycache__\n"})
    write_in(sandbox.home, project.home)
    sandbox.run(*project.setup.split())
    make_repository(sandbox)


def see_through(sandbox, models, project, setup, builder, manifest, lock):
    flags = ("--setup", setup, "--check", f"tests:{project.test}", "--into", "night", "--to", builder)
    models.on("Review task t1", approval(), "Good.")
    run = Run(sandbox, "two.md", *flags)
    sandbox.wait_for(lambda: run.process.poll() is not None, timeout=600)
    assert (run.end()[0], models.rules) == (0, []), run.progress + models.outputs(builder)
    assert {*git(sandbox, "diff", "--name-only", "HEAD", "night").split()} == {*project.second, lock}
    assert "two" in git(sandbox, "show", f"night:{lock}")
    named = f"The work adds dependencies: two ({manifest})."
    assert any(models.told(agent, named) for agent in models.mocks) and named in sandbox.abg("report").stdout


def test_under_uv_the_builder_only_edits_the_manifest(sandbox, models, index):
    begin(sandbox, project := toolchains.uv(sandbox, index))
    models.on("Build task t1", writing(project.second), done(), "Built.")
    see_through(sandbox, models, project, "uv sync", "claude", "pyproject.toml", "uv.lock")


def test_under_npm_ci_it_updates_the_lock_file_as_it_is_told(sandbox, models, index):
    begin(sandbox, project := toolchains.npm(sandbox, index))
    probe = """node -e "fetch('http://%s/').then(() => console.log('reached'), () => console.log('closed'))" """
    with contextlib.closing(PackageIndex()) as other:
        command = f"npm install && {probe % other.host}"  # Naming a host does not open it.
        update = CallTool("run_checks", {"command": command, "registries": True})
        models.on('"registries": true', writing(project.second), update, done(), "Built.")
        see_through(sandbox, models, project, "npm ci", "codex", "package.json", "package-lock.json")
    assert "\nclosed" in models.outputs("codex").replace("\\n", "\n") and toolchains.TOKEN not in models.outputs(
        "codex"
    )
    assert sandbox.abg_json("task", "show", "t1")["task"]["requestedSetups"][0]["command"] == command
