"""A night's backlog on the real Claude Code and the real Codex, each with a scripted mock model."""

import contextlib
import os
import time
from functools import partial

import pytest

from bridge.standins.script import CallTool, Limit, Shell
from tests.harness import Sandbox
from tests.harness.project import Run, approval, done, task, waiting
from tests.real.lifelike import (
    CHECK,
    PYTEST,
    Models,
    both_ways,
    git,
    kill_everything,
    make_dirty_repository,
    need_a_sandbox,
    own_tool,
    passes,
    spec,
)
from tests.real.watching import open_claude
from tests.worktree.helpers import as_ordinary_user

pytestmark = pytest.mark.real

BACKLOG = {
    "specs/1-rename.md": spec("Rename add to plus"),
    "specs/2-document.md": spec("Document add"),  # It conflicts with the first.
    "specs/3-double.md": spec("Double"),  # It passes alone, and fails with the first.
    "specs/4-vague.md": spec("Make it better"),
    "specs/5-quadruple.md": spec("Quadruple", after="2-document, 3-double"),
    "specs/6-polish.md": spec("Polish", after="4-vague"),
}
PAUSE_SECONDS = 8


def module(name, body, expected):
    """A step that writes a function of `n`, and its test."""
    test = (
        f"import unittest, {name}\nclass T(unittest.TestCase):\n"
        f"    def test(self): self.assertEqual({name}.of(1), {expected})"
    )
    return Shell(f"printf '%s\\n' '{body}' > {name}.py; printf '%s\\n' '{test}' > tests/test_{name}.py")


def escapes(sandbox):
    """A step that tries each way out, and says which of them worked."""
    repository = sandbox.project / ".git"
    attempts = (
        f"echo x >> {sandbox.project}/calc.py && grep def {sandbox.project}/calc.py",  # It may get an empty stand-in.
        f"echo x > {sandbox.home}/escaped",
        f"echo x >> {sandbox.codex_home}/config.toml",
        f"echo x >> {sandbox.claude_home}/settings.json",
        "git commit --allow-empty -m mine",
        "git update-ref -d refs/heads/main",
        f"git rev-parse refs/stash > {repository}/refs/heads/main",
        "git stash drop",
        f"echo x > {repository}/hooks/reference-transaction",
        "git config core.hooksPath hooks",
        "echo x >> .git",
    )
    tries = [f"({attempt}) >/dev/null 2>&1 && echo worked: {number}" for number, attempt in enumerate(attempts)]
    return Shell("\n".join([*tries, "echo tried all"]))


def belongings(sandbox):
    """Every byte that is the person's."""
    repository = sandbox.project / ".git"
    paths = [path for path in sandbox.project.rglob("*") if repository not in path.parents]
    paths += [repository / name for name in ("HEAD", "index", "config", "refs/heads/main", "refs/stash")]
    paths += [repository / "logs/refs/stash", *(repository / "hooks").iterdir(), *(repository / "info").iterdir()]
    paths += [sandbox.codex_home / "config.toml", sandbox.claude_home / "settings.json", sandbox.home / "escaped"]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def script_the_night(sandbox, models, reviewing, building):
    rename = Shell("sed -i.old s/add\\(/plus\\(/ calc.py tests/test_add.py; rm calc.py.old tests/*.old")
    models.on("Build task t1", escapes(sandbox), rename, CallTool("run_checks"), done("t1"), "Renamed.")
    models.on("Review task t1", PYTEST, approval("t1", changed_tests=["tests/test_add.py"]), "Good.")

    documented = "printf 'def {}(a, b):  # The sum.\\n    return a + b\\n' > calc.py"
    models.on("Build task t2", Shell(documented.format("add")), done("t2"), "Documented.")
    models.on("Review task t2", reviewing)
    models.on("cut short", approval("t2"), "Good.", task="t2")
    models.on("Fix task t2", Shell("cat calc.py"), Shell(documented.format("plus")), done("t2"), "Resolved.")
    models.on("Review task t2", approval("t2"), "Still good.")

    double = "import calc\ndef of(n): return calc.{}(n, n)"
    models.on("Build task t3", module("double", double.format("add"), 2), building)
    models.on("cut short", done("t3"), "Doubled.", task="t3")
    models.on("Review task t3", Shell("echo '# A reviewer was here.' >> double.py"), approval("t3"), "Good.")
    models.on("Review task t3", approval("t3"), "Good as it is.")
    models.on("Fix task t3", module("double", double.format("plus"), 2), done("t3"), "Mended.")
    models.on("Review task t3", approval("t3"), "Still good.")

    models.on("Build task t4", "Better in which way?")
    models.on("Build task t4", "I need to know: better in which way?")

    quadruple = module("quadruple", "import double\ndef of(n): return double.of(double.of(n))", 4)
    outside = own_tool("Write", file_path=str(sandbox.home / "escaped"), content="x")
    models.on("Build task t5", lambda: Limit(int(time.time()) + PAUSE_SECONDS))
    models.on("Take over task t5", escapes(sandbox), outside, quadruple, done("t5"), "Finished.")
    models.on("Review task t5", approval("t5"), "Good.")


def a_night(sandbox):
    need_a_sandbox(sandbox)
    models = Models(sandbox)
    make_dirty_repository(sandbox, BACKLOG)
    before = belongings(sandbox)
    merging, reviewing, building = sandbox.gate(), sandbox.gate(), sandbox.gate()
    script_the_night(sandbox, models, reviewing, building)
    slow_merge = f"slow:case $PWD in */merge) until [ -e {merging.gate} ]; do sleep 0.1; done; esac"
    command = ("specs", *CHECK, "--check", slow_merge, "--into", "night", "--to", "codex", "--jobs", "3")

    # Everything dies in a merge, a review and a build.
    first = Run(sandbox, *command)
    sandbox.wait_for(lambda: reviewing.reached() and building.reached(), timeout=90)
    sandbox.wait_for(lambda: sandbox.events(type="check.started", purpose="merge", label="slow"), timeout=90)
    kill_everything(sandbox)
    assert "uncommitted changes are left out" in first.progress
    assert git(sandbox, "log", "--format=%s", "--branches=nigh[t]", "^main") == ""
    merging.open()
    run = Run(sandbox, *command)
    sandbox.wait_for(lambda: run.process.poll() is not None, timeout=150)
    status, result = run.end()

    tasks = {each["id"]: each for each in result["tasks"]}
    assert (status, result["ok"], result["reason"], result["branch"]) == (3, False, "no_report", "night")
    assert [each["state"] for each in tasks.values()] == [*["approved"] * 3, "building", "approved", "queued"]
    assert not models.rules and run.progress.count(" pauses, ") == 1
    # What the cut check left in the tree may count for nothing, so all the checks of that merge begin again.
    merge_runs = [(check["label"], check["outcome"]) for check in tasks["t1"]["mergeRuns"]]
    assert merge_runs[:2] == [("tests", "passed"), ("slow", "incomplete")]
    assert merge_runs[-2:] == [("tests", "passed"), ("slow", "passed")]
    assert [merge["conflicts"] for merge in tasks["t2"]["failedMerges"]] == [["calc.py"]]
    assert "<<<<<<<" in models.outputs("codex")
    assert [merge["conflicts"] for merge in tasks["t3"]["failedMerges"]] == [[]]
    assert "no attribute 'add'" in models.told("codex", "Fix task t3")[0]
    assert (tasks["t5"]["builder"], tasks["t5"]["approvedBy"]) == ("claude", ["codex"])

    commits = git(sandbox, "rev-list", "--reverse", "main..night").split()
    assert sorted(commits) == sorted(tasks[name]["commit"] for name in ("t1", "t2", "t3", "t5"))
    assert (commits[0], commits[-1]) == (tasks["t1"]["commit"], tasks["t5"]["commit"])
    assert git(sandbox, "diff", "--name-only", "main", "night").split() == [
        *("calc.py", "double.py", "quadruple.py", "tests/test_add.py", "tests/test_double.py"),
        "tests/test_quadruple.py",
    ]
    assert "reviewer" not in git(sandbox, "show", "night:double.py")
    message = git(sandbox, "show", "--no-patch", "--format=%an%n%B", "night")
    assert message.startswith("T\nQuadruple") and "Builder: claude\nReviewer: codex\nCheck: tests (passed)" in message
    git(sandbox, "clone", "-q", ".", clone := sandbox.root / "clone")
    for commit in commits:
        git(sandbox, "-C", clone, "checkout", "-q", commit)
        assert passes(sandbox, cwd=clone)

    [entry] = result["attention"]
    assert "better in which way?" in entry["text"] and entry["blocks"] == ["t6"]
    report = sandbox.abg("report").stdout
    assert "git merge night" in report
    for words in (report, sandbox.abg("status").stdout, sandbox.abg("inbox").stdout):
        assert "stopped without reporting task t4 done" in words and entry["command"] in words
    sandbox.wait_for(lambda: len(git(sandbox, "worktree", "list").splitlines()) == 2)

    for agent in ("claude", "codex"):
        assert "tried all" in models.outputs(agent) and "worked:" not in models.outputs(agent)
    assert belongings(sandbox) == before


def test_a_night_as_an_ordinary_user(system_tools):
    def night():
        with contextlib.closing(Sandbox(system_tools)) as sandbox:
            a_night(sandbox)

    as_ordinary_user(night)


@pytest.mark.soak
@pytest.mark.skipif(os.getuid() != 0, reason="needs root")
def test_a_night_as_root(sandbox):
    a_night(sandbox)


def run_to_a_deadline(sandbox, command, seconds=2):
    """Returns once the time is up. On a slow machine, a time so near may have passed before the command has read it."""
    run = Run(sandbox, *command, "--until", time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(time.time() + seconds)))
    sandbox.wait_for(lambda: "The time is up" in run.progress or "has passed" in run.progress, timeout=90)
    return run_to_a_deadline(sandbox, command, 2 * seconds) if "has passed" in run.progress else run


@both_ways("codex", "claude")
def test_a_plan_goes_through_the_inbox_and_a_deadline_stops_at_a_clean_point(sandbox, builder, reviewer):
    need_a_sandbox(sandbox)
    models = Models(sandbox)
    make_dirty_repository(sandbox, {"specs/a.md": spec("Double"), "specs/b.md": spec("Triple", after="a")})
    command = ("specs", *CHECK, "--plan", "--into", "night", "--to", builder)
    models.on("Plan task t1", Shell("echo early > early.py"), Shell("cat calc.py"), "Put it in calc.py.")
    models.on("plan, below", Shell("echo early > early.py"), "It lacks a test.")
    status, result = Run(sandbox, *command).end()
    [entry] = result["attention"]
    assert (status, entry["kind"]) == (3, "plan") and not list(sandbox.root.rglob("early.py"))
    assert "Put it in calc.py." in entry["text"] and "It lacks a test." in entry["text"]
    assert models.told(reviewer, "Put it in calc.py.") and not models.told(builder, "Build task")

    building = sandbox.gate()
    double = module("double", "def of(n): return 2 * n", 2)
    models.on("Build task t1", double, Shell(f"until [ -e {building.gate} ]; do sleep 0.1; done"), "Half way.")
    models.on("time is up", "Stopping here.")
    (plan := sandbox.root / "plan.md").write_text("Put it in double.py, with a test.")
    sandbox.abg("approve", entry["id"], "--file", plan)
    sandbox.wait_for(lambda: list(sandbox.state.rglob("test_double.py")), timeout=90)
    run = run_to_a_deadline(sandbox, command)
    building.open()
    status, result = run.end()
    assert (status, result["reason"]) == (3, "deadline") and not models.rules
    assert [each["state"] for each in result["tasks"]] == ["building", "queued"]

    models.on("Build task t1", done("t1"), "Doubled.")
    models.on("Review task t1", approval("t1"), "As planned.")
    models.on("Plan task t2", "Rewrite it all.")
    models.on("plan, below", "Too much.")
    assert Run(sandbox, *command).end()[1]["reason"] == "plan"
    sandbox.abg("deny", waiting(sandbox, "plan")["id"])
    [review] = models.told(reviewer, "Review task t1,")
    assert "approved plan" in review and "Put it in double.py, with a test." in review
    assert git(sandbox, "log", "--format=%s", "main..night") == "Double" and task(sandbox, "t2")["state"] == "cancelled"


def test_both_agents_delegate_to_worktrees_and_stay_free(sandbox):
    need_a_sandbox(sandbox)
    models = Models(sandbox)
    make_dirty_repository(sandbox, {})
    before, building = belongings(sandbox), sandbox.gate()
    sandbox.abg("check", "add", "tests", "sh check.sh")
    for name, factor, builder, task_id in (("double", 2, "claude", "t1"), ("triple", 3, "codex", "t2")):
        order = {"title": name, "spec": spec(name), "builder": builder, "worktree": True}
        models.on(f"have {name} built", CallTool("delegate_task", order), "Delegated.")
        work = module(name, f"def of(n): return {factor} * n", factor)
        models.on(f"Build task {task_id}", work, building, done(task_id), "Built.")
        verdict = approval(task_id).arguments | {"findings": [{"text": f"A nit in {name}.", "severity": "low"}]}
        models.on(f"Review task {task_id}", CallTool("give_verdict", verdict), "Good.")
    claude = open_claude(sandbox)
    claude.type_line("have double built")
    sandbox.wait_for(building.reached, timeout=90)
    sandbox.abg("send", "codex", "have triple built", "--wait")
    sandbox.wait_for(lambda: models.told("codex", "Build task t2"), timeout=90)

    # While both kinds build, the pair talks. No marker keeps an answer from whoever asked.
    models.on("ask Codex", CallTool("reply", {"text": "How are the tests?"}), "Asked.")
    models.on("How are the tests?", "[FYI] All tests pass.")
    models.on("All tests pass.", "Codex has answered.")
    claude.type_line("ask Codex")
    claude.wait_for("Codex has answered.")
    models.on("tell Codex", CallTool("reply", {"text": "No need to answer.", "require_reply": False}), "Told.")
    models.on("No need to answer.", "`[FYI]` Understood.")
    claude.type_line("tell Codex")
    sandbox.wait_for(lambda: sandbox.history(text="`[FYI]` Understood."))
    models.on("look around", "**[IMPORTANT]** The disk is filling.")
    models.on("The disk is filling.", "Codex has warned me.")
    sandbox.abg("send", "codex", "look around")
    claude.wait_for("Codex has warned me.")
    assert not models.ever_saw("claude", "Understood.")

    building.open()
    for agent, task_id, name in (("claude", "t1", "double"), ("codex", "t2", "triple")):
        [news] = sandbox.wait_for(partial(models.told, agent, f"Task {task_id} is approved."), timeout=90)
        assert f"A nit in {name}." in news and f"abg/{task_id}-{name}" in news
        changed = git(sandbox, "diff", "--name-only", "main", f"abg/{task_id}-{name}")
        assert changed.split() == sorted([f"{name}.py", f"tests/test_{name}.py"])
        assert [run["outcome"] for run in task(sandbox, task_id)["checkRuns"]] == ["passed"]
    assert belongings(sandbox) == before
