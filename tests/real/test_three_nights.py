"""One repository through three nights, on the real Claude Code and the real Codex with scripted mock models."""

import shlex

import pytest

from bridge.standins.script import CallTool, Shell
from tests.harness.project import approval, done
from tests.real.lifelike import CHECK, Models, git, make_dirty_repository, need_a_sandbox, passes, spec, write
from tests.real.test_night import module

pytestmark = pytest.mark.real

NIGHTLY = ("run", "specs", "--into", "night", "--to", "codex", "--jobs", "1", "--no-input")


def builds(models, task, name, factor, review=None):
    steps = module(name, f"def of(n): return {factor} * n", factor), Shell(f"echo {name} >> index.txt")
    models.on(f"Build task {task}", *steps, done(task), "Built.")
    models.on(f"Review task {task}", review or approval(task), "Good.")


def commit(sandbox, files):
    write(sandbox, files)
    git(sandbox, "add", *files)
    git(sandbox, "commit", "-qm", f"Change {', '.join(files)}", "--", *files)


def morning(sandbox, tasks):
    """The one git command that the report gives."""
    (branch,) = sandbox.abg_json("report")["branches"]
    assert (branch["merged"], branch["command"]) == (tasks, "git merge night")
    return shlex.split(branch["command"])[1:]


def test_nothing_is_built_twice_and_each_morning_takes_one_git_command(sandbox):
    need_a_sandbox(sandbox)
    models, names = Models(sandbox), ("1-double", "2-triple", "3-tenfold")
    make_dirty_repository(sandbox, {f"specs/{name}.md": spec(name) for name in names} | {"index.txt": "add\n"})
    git(sandbox, "commit", "-qam", "My own line")

    builds(models, "t1", "double", 2)
    builds(models, "t2", "triple", 3)
    builds(models, "t3", "tenfold", 10)
    assert "3 of 3 tasks merged" in sandbox.abg(*NIGHTLY, *CHECK).stdout

    # Without t2, the line that t3 added below its own conflicts.
    models.on("Fix task t3", Shell("printf 'add\\ndouble\\ntenfold\\n' > index.txt"), done("t3"), "Resolved.")
    models.on("Review task t3", approval("t3"), "Still good.")
    before = git(sandbox, "rev-parse", "night")
    kept = sandbox.abg("task", "drop", "t2").stderr.partition("is kept as ")[2].split(".")[0]
    assert git(sandbox, "rev-parse", kept) == before
    assert "Do not bring that work back" in models.told("codex", "Fix task t3")[0]
    git(sandbox, *morning(sandbox, ["t1", "t3"]))
    assert not (sandbox.project / "triple.py").exists()
    assert sandbox.abg("run", "t2", check=False).returncode == 1

    commit(sandbox, {"specs/1-double.md": spec("1-double") + "- [ ] It has a docstring\n"})
    commit(sandbox, {"specs/4-square.md": spec("4-square", after="1-double"), "day1.txt": "mine\n"})
    results = [{"id": f"AC-00{number}", "passed": True} for number in (1, 2, 3)]
    documents = Shell("""test -e day1.txt && printf '"It doubles."\\ndef of(n): return 2 * n\\n' > double.py""")
    models.on("Build task t4", documents, done("t4"), "Built.")
    models.on(
        "Review task t4",
        CallTool("give_verdict", {"task_id": "t4", "verdict": "approved", "results": results}),
        "Good.",
    )
    builds(models, "t5", "square", 1)
    second = sandbox.abg(*NIGHTLY)
    for said in ("starts again from", "As last time: tests: `sh check.sh`", "You dropped t2", "as a follow-up"):
        assert said in second.stderr
    assert "New or changed since: AC-003" in models.told("codex", "Build task t4")[0]
    git(sandbox, *morning(sandbox, ["t1", "t3", "t4", "t5"]), "--squash")
    git(sandbox, "commit", "-qm", "The second night, in my own words")

    commit(sandbox, {"double.py": '"Twice as much."\ndef of(n): return n + n\n', "index.txt": "See the modules.\n"})
    commit(sandbox, {"specs/5-nothing.md": spec("5-nothing", after="4-square")})
    assert len(sandbox.abg_json("task", "prune")["branches"]) == 4
    git(sandbox, "branch", "-D", "night")
    git(sandbox, "reflog", "expire", "--expire=now", "--all")
    git(sandbox, "gc", "-q", "--prune=now")
    builds(models, "t6", "nothing", 0)
    assert "4 of 4 tasks merged" in sandbox.abg(*NIGHTLY).stdout
    git(sandbox, *morning(sandbox, ["t1", "t3", "t4", "t5", "t6"]), "--ff-only")

    assert passes(sandbox) and not (sandbox.project / "triple.py").exists()
    added = sandbox.events(type="task.added")
    assert [each["name"] for each in added] == [*names, "1-double", "4-square", "5-nothing"]
    assert [len(models.told("codex", f"Build task {each['task']}")) for each in added] == [1] * 6
    checked = {each["tree"] for each in sandbox.events(type="check.started", purpose="merge", label="tests")}
    assert {each["commit"] for each in sandbox.events(type="task.ended")} <= checked
    assert "You have taken them already" in sandbox.abg("report").stdout
