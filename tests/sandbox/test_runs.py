"""The flags of a run that concern the sandbox, from the command line to the log. Both agents are stand-ins."""

import pytest

from bridge.standins.script import CallTool, Shell
from tests.harness.project import SPEC, Run, approval, done, make_repository, task, waiting
from tests.sandbox.conftest import write

LICENCE = "quite plain words"


@pytest.fixture
def team(standin):
    standin.use_standin_claude()
    write(standin.project, {"specs/a.md": SPEC, "specs/b.md": SPEC.replace("Greet", "Hail"), "install.sh": "true"})
    make_repository(standin)
    for name in ("t1", "t2"):
        standin.claude_script.on(f"Review task {name}", approval(name), "Fine.")
    return standin


def test_serial_checks_never_meet_and_a_set_up_on_unreviewed_files_leaves_a_trace(team):
    (shared := team.root / "database").mkdir()
    alone = f"mkdir {shared}/in-use || touch {shared}/met; sleep 0.3; rmdir {shared}/in-use"
    setup, checks = CallTool("run_checks", {"label": "setup"}), CallTool("run_checks")
    sneaks = Shell("echo 'echo sneaked' > install.sh"), setup, Shell("echo true > install.sh")
    team.codex_script.on("Build task t1", *sneaks, Shell("touch one"), done("t1"), "Built.")
    team.codex_script.on("Build task t2", Shell("touch two"), checks, done("t2"), "Built.")
    flags = ("--setup", "sh install.sh", "--check", f"tests:{alone}", "--writable", shared, "--to", "codex")
    run = Run(team, "specs", "--serial-checks", *flags)
    assert run.end()[0] == 0 and not any(shared.iterdir()), run.progress

    [tried] = task(team)["requestedSetups"]
    assert (tried["by"], tried["outcome"], tried["output"].strip()) == ("codex-t1", "passed", "sneaked")
    assert tried["tree"] not in ("", task(team)["start"], task(team)["snapshot"])
    assert "on unreviewed files" in run.progress and "on unreviewed files" in team.abg("task", "show", "t1").stdout


def test_what_was_exported_after_the_daemon_started_is_passed_and_masked_or_else_missed_aloud(team):
    team.abg("start")
    write(team.root, {"later/runner": '#!/bin/sh\necho "with $LICENCE"; test -n "$LICENCE"\n'})
    (team.root / "later/runner").chmod(0o755)
    later = {"LICENCE": LICENCE, "PATH": f"{team.root}/later:{team.env['PATH']}"}
    says = CallTool("report_done", {"task_id": "t1", "summary": f"It is {LICENCE}."})
    team.codex_script.on("Build task t1", gate := team.gate(), Shell("touch one"), says, "Built.")
    flags = ("--worktree", "--check", "tests:runner", "--env", "LICENCE", "--to", "codex", "--detach")
    team.abg("run", "specs/a.md", *flags, env=later)
    team.wait_for(gate.reached)
    team.abg("task", "note", "t1", "From a terminal that has neither.")
    gate.open()
    assert team.wait_for(lambda: team.events(type="task.ended"))[0]["outcome"] == "approved"
    assert {run["output"].strip() for run in team.events(type="check.finished")} == {"with [secret LICENCE]"}
    assert task(team)["summary"] == "It is [secret LICENCE]."
    assert LICENCE not in team.abg("events").stdout + team.abg("export").stdout

    team.abg("task", "add", "specs/b.md", *flags[:-3], env=later)
    team.abg("kill")
    team.abg("task", "start", "t2", "--to", "codex")
    assert "It needs LICENCE" in waiting(team, "check_unavailable")["text"]


def test_a_word_from_another_terminal_leaves_a_waiting_task_its_tools(team):
    write(team.root, {"active/runner": "#!/bin/sh\ntest ! -e broken\n"})
    (team.root / "active/runner").chmod(0o755)
    active = {"LICENCE": LICENCE, "PATH": f"{team.root}/active:{team.env['PATH']}"}
    team.claude_script.on("Build task t1", CallTool("ask_person", {"question": "Which?"}), "Asked.")
    team.claude_script.on("The usual", Shell('runner && test -n "$LICENCE" && touch one'), done(), "Built.")
    team.codex_script.on("Review task t1", approval(), "Fine.")
    flags = ("--worktree", "--check", "tests:runner", "--env", "LICENCE", "--to", "claude", "--detach")
    team.abg("run", "specs/a.md", *flags, env=active)
    waiting(team, "question")
    team.wait_for(lambda: team.events(type="task.suspended"))
    team.abg("task", "note", "t1", "From a terminal that has neither.")
    team.abg("answer", "a1", "The usual.")
    assert team.wait_for(lambda: team.events(type="task.ended"))[0]["outcome"] == "approved"
    assert {run["outcome"] for run in team.events(type="check.finished")} == {"passed"}
