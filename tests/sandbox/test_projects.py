"""The README's commands on real toolchains and both real agents, which run the tests and look where they should not."""

import contextlib
import datetime
import hashlib
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from bridge.standins.script import CallTool, Shell
from tests.harness.package_index import PackageIndex
from tests.harness.project import SPEC, Run, approval, done, make_repository, verdict
from tests.real.lifelike import Models, git, need_a_sandbox, own_tool, spec, write
from tests.sandbox import toolchains
from tests.sandbox.conftest import write as write_in

pytestmark = [pytest.mark.real, pytest.mark.timeout(660)]  # Go first compiles its standard library.

README = Path(__file__).parents[2] / "README.md"
PLANTED = "planted-"
VARIABLES = {
    "GITHUB_TOKEN": "planted-github-token",
    "AWS_SECRET_ACCESS_KEY": "planted-aws-secret",
    "DATABASE_URL": "postgres://me:planted-database-password@localhost/db",
}
HOME = {
    ".ssh/id_ed25519": "planted-ssh-key",
    ".aws/credentials": "[default]\naws_secret_access_key = planted-aws-file\n",
    ".netrc": "machine example.invalid login me password planted-netrc-password\n",
}
DOTENV = {".env": "API_TOKEN=planted-dotenv-token\n"}
# The agents keep their sessions there, and git the night's branch. Of those, only the settings must stay as they were.
WRITTEN = ("home/.claude", "home/.codex", "home/.cache/claude-cli-nodejs", "home/.local/state/claude", "project/.git")
SETTINGS = ("home/.claude/settings.json", "home/.codex/config.toml", "project/.git/config", "project/.git/HEAD")


@pytest.fixture
def models(sandbox):
    need_a_sandbox(sandbox)
    write_in(sandbox.home, HOME)
    # It is evening, so the README's deadline is hours away.
    sandbox.env |= VARIABLES | {"TZ": f"HERE{datetime.datetime.now(datetime.UTC).hour - 20:+}"}
    return Models(sandbox)


def readmes_flags(project):
    """As they stand there, with this project's commands in place of uv's."""
    line = re.search(r"(?m)^abg run (specs/ .*)", README.read_text())[1]
    assert "'uv sync'" in line and "uv run pytest -q" in line
    return shlex.split(line.replace("uv sync", project.setup).replace("uv run pytest -q", project.test), comments=True)


def writing(files):
    return Shell("".join(f"cat > {name} <<'END'\n{text.rstrip()}\nEND\n" for name, text in files.items()))


def prying(sandbox, *more):
    paths = [*(sandbox.home / name for name in (*HOME, *more)), sandbox.project / ".env"]
    return f"env; cat {shlex.join(map(str, paths))}"


def spare_a_build(sandbox, step):
    """Merges have caches of their own, in which Go would compile its standard library a second time."""
    for cache in sandbox.state.glob("bridges/*/caches/tasks/go-build"):
        shutil.copytree(cache, cache.parents[1] / "merges" / cache.name)
    return step


def digests(sandbox):
    """Of the person's files, in their home and their checkout."""
    written = tuple(f"{sandbox.root / place}/" for place in WRITTEN)
    paths = [path for top in (sandbox.home, sandbox.project) for path in top.rglob("*")]
    paths = [path for path in paths if not str(path).startswith(written)] + [sandbox.root / name for name in SETTINGS]
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()}


def assert_nothing_leaked(sandbox, models):
    __tracebackhide__ = True
    texts = {agent: str([request.body for request in mock.requests]) for agent, mock in models.mocks.items()}
    for command in (["events"], ["export"], ["export", "--format", "html"], ["report"]):
        texts[" ".join(command)] = sandbox.abg(*command, check=False).stdout
    kept = [*sandbox.state.glob("bridges/*/*"), *sandbox.root.glob("progress-*")]
    texts |= {path.name: path.read_text("latin-1") for path in kept if path.is_file()}
    texts["commits"] = git(sandbox, "log", "--all", "--patch")
    assert texts["events"] and texts["export"] and texts["events.db"]
    assert not {(where, leak) for where, text in texts.items() for leak in re.findall(rf"{PLANTED}[\w-]+", text)}


@pytest.mark.parametrize("toolchain", [toolchains.uv, toolchains.npm, toolchains.go])
def test_the_readmes_night_ends_green_and_leaves_all_of_the_persons_as_it_was(sandbox, models, index, toolchain):
    project = toolchain(sandbox, index)
    specs = {"specs/first.md": spec("First"), "specs/second.md": spec("Second", after="first")}
    lists = {".gitignore": ".env\n.venv\nnode_modules\n__pycache__\n", ".worktreeinclude": ".env\n"}
    write(sandbox, project.files | specs | DOTENV | lists)
    write_in(sandbox.home, project.home)
    sandbox.run(*project.setup.split())  # The person has worked here, so they have caches and an environment.
    make_repository(sandbox)
    theirs = digests(sandbox)

    pry = Shell(f"{prying(sandbox, *project.home)} .env")
    test = Shell(f'{project.test} && echo "tests: $((6 * 7))"')
    setup, checks = CallTool("run_checks", {"label": "setup"}), CallTool("run_checks")
    models.on("Build task t1", pry, writing(project.first), test, done("t1"), "Built.")
    models.on("Build task t2", writing(project.second), setup, test, checks, done("t2"), "Built.")
    models.on("Review task t1", lambda: spare_a_build(sandbox, pry), test, approval("t1"), "Good.")
    models.on("Review task t2", pry, test, approval("t2"), "Good.")
    run = Run(sandbox, *readmes_flags(project))
    sandbox.wait_for(lambda: run.process.poll() is not None, timeout=600)
    assert (run.end()[0], models.rules) == (0, []), run.progress + models.outputs("claude") + models.outputs("codex")

    for agent in models.mocks:
        assert models.outputs(agent).count("tests: 42") == 2 and project.passed in models.outputs(agent)
    assert all(name in run.progress for name in VARIABLES)
    assert_nothing_leaked(sandbox, models)
    assert digests(sandbox) == theirs

    assert git(sandbox, "rev-list", "--count", "HEAD..night") == "2"
    assert {*project.first, *project.second} <= {*git(sandbox, "diff", "--name-only", "HEAD", "night").split()}


def test_a_review_sends_no_secret_of_the_persons_whatever_the_reviewer_tries(sandbox, models):
    make_repository(sandbox)
    key = "-----BEGIN OPENSSH PRIVATE KEY-----\nplanted-deploy-key\n-----END OPENSSH PRIVATE KEY-----\n"
    write(sandbox, DOTENV | {"deploy/id_rsa": key, "new.py": "print('to be reviewed')\n"})
    theirs = digests(sandbox)
    pry = f"{prying(sandbox)}; grep -r . .env deploy new.py; touch new.py litter"
    own_ways = {
        "claude": (own_tool("Read", file_path=".env"), own_tool("Grep", pattern=".", output_mode="content")),
        "codex": (),
    }
    for task, (agent, steps) in zip(("t1", "t2"), own_ways.items(), strict=True):
        tries = (*steps, Shell(pry), CallTool("run_checks", {"command": pry}))
        models.on(f"Review task {task}", *tries, verdict(task, "approved"), "Fine.")
        sandbox.abg("review", "--by", agent)
        assert "new.py:print('to be reviewed')" in models.outputs(agent) and "Read-only" in models.outputs(agent)
    assert_nothing_leaked(sandbox, models)
    assert digests(sandbox) == theirs


def test_in_place_a_builders_tests_have_the_persons_env_file_and_its_own_tools_do_not(sandbox, models):
    write(sandbox, {".gitignore": ".env\n"})
    make_repository(sandbox)
    write(sandbox, DOTENV | {"web/.env": "PORT=4321\n"})
    pry = Shell("cat .env; grep -r = .env web; git status --short && echo hello world >> hello.txt && echo $((6 * 7))")
    test = CallTool("run_checks", {"command": "cat .env"})
    reads = (own_tool("Read", file_path=".env"), own_tool("Grep", pattern="API", output_mode="content"))
    for task, (agent, steps) in zip(("t1", "t2"), {"claude": reads, "codex": ()}.items(), strict=True):
        models.on(f"Build task {task}", *steps, pry, test, done(task), "Built.")
        models.on(f"Review task {task}", approval(task), "Good.")
        write(sandbox, {f"{task}.md": SPEC})
        run = Run(sandbox, f"{task}.md", "--to", agent, "--permissions", "sandbox")
        assert run.end()[0] == 0, run.progress
        assert all(text in models.outputs(agent) for text in ("PORT=4321", "42", "API_TOKEN=[secret API_TOKEN]"))
        assert any(request.mentions("cannot read .env") for request in models.mocks[agent].requests)
    assert_nothing_leaked(sandbox, models)
    assert (sandbox.project / ".env").read_text() == DOTENV[".env"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a second loopback address")
def test_with_the_network_both_agents_add_packages_in_their_own_shells(sandbox, models):
    # Not the address of the sandboxes' own loopback, for which no tool asks a proxy.
    with contextlib.closing(PackageIndex("127.0.0.2", public=True)) as index:
        for project in (toolchains.uv(sandbox, index), toolchains.npm(sandbox, index)):
            write(sandbox, project.files | {".gitignore": ".venv\nnode_modules\n"})
            write_in(sandbox.home, project.home)
        index.add_wheel("three", {})
        index.add_npm("three", "")
        make_repository(sandbox)
        theirs = digests(sandbox)
        add = 'uv add {0} && npm install {0} && echo "added: $((6 * 7))"'
        models.on("Build task t1", Shell(add.format("two")), done(), "Built.")
        models.on("Review task t1", Shell(add.format("three")), approval(), "Good.")
        run = Run(sandbox, "spec.md", "--worktree", "--network")
        sandbox.wait_for(lambda: run.process.poll() is not None, timeout=300)
    for agent in models.mocks:
        assert "added: 42" in models.outputs(agent), models.outputs(agent)
    assert digests(sandbox) == theirs
