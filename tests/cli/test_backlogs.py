"""`abg run` on backlogs, through the installed command. Both agents are stand-ins."""

import datetime
import json
import shutil
import signal
import sys

import psutil
import pytest

from bridge.standins.script import CallTool, Shell, WriteFile
from cli.runs.deadline import parse_until
from tests.harness import ABG
from tests.harness.project import SPEC, Run, approval, done, task

ALL = ("--permissions", "all")


def write_spec(sandbox, name, after=""):
    front = f"---\nafter: [{after}]\n---\n" if after else ""
    (sandbox.project / "specs").mkdir(exist_ok=True)
    (sandbox.project / "specs" / f"{name}.md").write_text(front + SPEC.replace("Greet the world", f"Write {name}"))


def builds(sandbox, task_id, *steps):
    sandbox.codex_script.on(f"Build task {task_id}.", *steps, done(task_id), "Built.", once=True)
    sandbox.claude_script.on(f"Review task {task_id},", approval(task_id), "Good.")


def git(sandbox, *words):
    return sandbox.run("git", *words).stdout.strip()


def outcome(sandbox, *arguments):
    result = sandbox.abg("run", *arguments, "--json", check=False)
    return result.returncode, json.loads(result.stdout)


def test_the_same_command_goes_on_keeps_its_terms_and_builds_only_what_is_missing(team):
    (team.project / "test_old.py").write_text("assert 1\n")
    git(team, "add", ".")
    git(team, "commit", "-qm", "A test")
    write_spec(team, "a")
    write_spec(team, "b", after="a")
    gate = team.gate()
    builds(team, "t1", WriteFile("a", "1"), WriteFile("test_old.py", "pass\n"))
    builds(team, "t2", gate)
    team.codex_script.on("cut short", Shell("cp a b"), done("t2"), "Built.")
    command = ("specs", "--check", "ready:test -e ready", "--setup", "touch ready", "--protect", "spec.md", *ALL)

    status, dry = outcome(team, *command, "--dry-run")
    assert (status, [(each["name"], each["after"]) for each in dry["tasks"]]) == (0, [("a", []), ("b", ["a"])])
    assert (dry["branch"], list(dry["payers"])) == ("abg/specs", ["codex", "claude"])
    assert [(each["label"], each["outcome"]) for each in dry["checks"]] == [("setup", "passed"), ("ready", "passed")]
    mistyped = team.abg("run", "specs", "--check", "tests:pytset -q", *ALL, "--dry-run", check=False)
    assert mistyped.returncode == 3
    assert "pytset" in mistyped.stdout and "The run would stop at check tests" in mistyped.stderr
    assert team.events() == [] and len(team.run("git", "worktree", "list").stdout.splitlines()) == 1

    run = Run(team, *command, "--builder-model", "small")
    team.wait_for(gate.reached)
    run.process.send_signal(signal.SIGINT)
    status, result = run.end()
    assert (status, result["reason"]) == (130, "interrupted")
    assert result["next"].startswith("abg run specs --check 'ready:test -e ready'")
    assert [each["state"] for each in result["tasks"]] == ["approved", "building"]
    for said in (
        "2 specs as",
        "uncommitted changes are left out",
        "Claude runs on",
        "of t1 with the old tests: passed",
    ):
        assert said in run.progress

    assert outcome(team, "t2")[0] == 0  # With no flag, so on the terms that are stored.
    assert task(team, "t2")["sessions"][0]["model"] == "small"
    assert not any(event.get("terms") for event in team.events(type="task.amended"))

    write_spec(team, "c", after="b")
    builds(team, "t3", Shell("cp b c"))
    shown = team.abg("run", *command).stdout
    assert "3 of 3 tasks merged into abg/specs" in shown and "`git merge abg/specs`" in shown
    assert "test_old.py" not in shown, "the old test passes, so nothing is raised"
    assert git(team, "show", "abg/specs:c") == "1" and not (team.project / "a").exists()
    assert outcome(team, *command)[1]["reason"] == "approved" and len(team.events(type="task.added")) == 3

    # A commit that the person took off the branch is built again. One that they merged is not.
    git(team, "merge", "-q", "abg/specs~1")
    git(team, "branch", "-D", "abg/specs")
    assert [each["name"] for each in outcome(team, *command, "--dry-run")[1]["tasks"]] == ["c"]


def test_bad_input_is_refused_with_its_cause_before_anything_is_recorded(team):
    def refusal(*arguments, **options):
        result = team.abg("run", *arguments, check=False, **options)
        assert result.returncode == 1, result.stderr
        return result.stderr

    write_spec(team, "a", after="b")
    write_spec(team, "b", after="a")
    assert "cycle" in refusal("specs")
    write_spec(team, "b", after="nothing")
    assert "waits for nothing" in refusal("specs")
    write_spec(team, "b")
    (team.project / "specs" / "bad.md").write_bytes(b"\x00\x01")
    assert "bad.md" in refusal("specs")
    (team.project / "specs" / "bad.md").unlink()
    for cause, *flags in (
        ("is checked out", "--into", git(team, "branch", "--show-current")),
        ("cannot name a branch", "--into", "a..b"),
        ("names no commit", "--base", "nowhere"),
        ("not an agent", "--reviewer", "gemini"),
        ("not a time", "--until", "dawn"),
        ("only one", "--unattended", "--permissions", "sandbox"),
    ):
        assert cause in refusal("specs", *flags)
    assert "No such file" in refusal("spces", "--into", "night")
    assert "its own work" in refusal("spec.md", "--to", "codex", "--reviewer", "codex")
    assert "git init" in refusal(team.project / "specs", cwd=team.home)
    if sys.platform == "linux":
        (team.bin / "bwrap").symlink_to(shutil.which("false"))
        assert "--unsandboxed" in refusal("spec.md", "--check", "true")
        assert "--permissions all" in refusal("specs")
    settings = team.home / ".config" / "agentbridge"
    settings.mkdir()
    (settings / "config.json").write_text(json.dumps({"agents": {"third": {"command": ["no-such-agent"]}}}))
    assert "`no-such-agent` is not on PATH" in refusal("specs", "--reviewer", "third", *ALL)
    (team.bin / "claude").unlink()
    assert "Claude Code is not on PATH" in refusal("specs", *ALL)
    assert not any(team.state.iterdir())


def test_a_failing_set_up_spends_nothing_and_a_script_is_never_kept_waiting(team):
    write_spec(team, "a")
    write_spec(team, "b", after="a")
    write_spec(team, "c")
    status, result = outcome(team, "specs", "--setup", "echo no index; false", "--into", "night", *ALL)
    assert (status, result["reason"], team.events(type="turn.started")) == (3, "setup_failed", [])
    assert "no index" in result["attention"][0]["text"]

    team.codex_script.on("Build task t1", CallTool("ask_person", {"question": "Which?"}), "Asked.")
    builds(team, "t3", WriteFile("c", ""))
    status, result = outcome(team, "specs", "--setup", "true", "--no-input")
    assert (status, result["reason"], result["branch"]) == (3, "question", "night")
    assert [each["state"] for each in result["tasks"]] == ["building", "queued", "approved"]


def test_only_ctrl_c_and_stop_end_a_run_and_a_deadline_leaves_it_resumable(team):
    gate = team.gate()
    builds(team, "t1", WriteFile("half", ""), gate)
    team.codex_script.on("cut short", done(), "Built.")
    command = ("spec.md", "--worktree", *ALL)
    detached = team.abg_json("run", *command, "--detach")
    team.wait_for(gate.reached)
    psutil.Process(detached["pid"]).kill()
    for count, number in enumerate((signal.SIGTERM, signal.SIGHUP), 2):
        follower = Run(team, *command)
        team.wait_for(lambda count=count: len(team.events(type="run.started")) == count)
        follower.process.send_signal(number)
        assert follower.process.wait() == -number
    assert team.events(type="run.ended") == [] and task(team)["running"]
    assert "Stopped the run of t1" in team.run(*detached["stop"].split()).stdout
    team.wait_for(lambda: not task(team)["running"])

    status, result = outcome(team, "t1", "--timeout", "0.001s")
    assert (status, result["reason"], result["next"]) == (3, "deadline", "abg run t1")

    # What comes after a task with a branch of its own starts from that branch.
    team.abg("task", "add", f"{SPEC}\nThe rest.", "--after", "t1", *ALL)
    builds(team, "t2", Shell("cp half whole"))
    assert outcome(team, "t2")[0] == 0
    assert "whole" in git(team, "ls-tree", task(team, "t2")["branch"])


def test_a_terminal_shows_a_table_and_a_recorded_backlog_is_run_by_its_names(team):
    (team.project / "tasks.md").write_text("- [x] 1. Begin\n- [ ] 2. Go [on]\n- [ ] 3. \x1b[2JEnd\n")
    added = team.abg_json("task", "add", "tasks.md", "--split", "--into", "night", *ALL)
    assert [each["id"] for each in added["tasks"]] == ["t1", "t2"]
    assert "wait for itself" in team.abg("task", "start", "t1", "--after", "t2", check=False).stderr
    team.codex_script.on("Build task", team.gate())
    terminal = team.terminal(ABG, "run", "tasks.md", "--split", "--into", "night")
    for words in ("Codex is to build t1", "after t1", "Go [on]", r"\x1b[2JEnd", "building"):
        terminal.wait_for(words)
    terminal.send("\x03")
    assert terminal.wait_exit() == 130
    assert len(team.events(type="task.added")) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="it holds the command in its probe of bubblewrap")
def test_a_task_that_ends_while_the_command_starts_is_reported_and_not_built_again(team):
    gate, asked = team.gate(), team.gate()
    builds(team, "t1", gate)
    first = Run(team, "spec.md")
    team.wait_for(gate.reached)
    # The second command has read the log by the time that it tries the sandbox.
    (team.bin / "bwrap").write_text(f"#!/bin/sh\n{team.command_until(asked).command}\n")
    (team.bin / "bwrap").chmod(0o755)
    second = Run(team, "spec.md", "--check", "true")
    team.wait_for(asked.reached)
    gate.open()
    assert first.end()[0] == 0
    asked.open()
    status, result = second.end()
    assert (status, result["task"]["id"], len(team.events(type="task.added"))) == (0, "t1", 1)


@pytest.mark.parametrize(
    ("text", "moment"), [("07:00", "2026-03-02T07:00"), ("11:30 pm", "2026-03-01T23:30"), ("7am", "2026-03-02T07:00")]
)
def test_a_time_of_day_is_its_next_occurrence(text, moment):
    now = datetime.datetime(2026, 3, 1, 22).timestamp()
    assert parse_until(text, now) == datetime.datetime.fromisoformat(moment).timestamp()


def test_a_red_base_stops_the_night_until_a_fix_is_committed_and_a_branch_in_use_only_delays_it(team):
    write_spec(team, "a")
    write_spec(team, "b", after="a")
    command = ("specs", "--check", "tests:seq 100; ls mended", "--into", "night", *ALL)
    status, result = outcome(team, *command)
    assert (status, result["reason"], team.events(type="turn.started")) == (3, "red_base", [])
    assert all("No such file" in team.abg(page, check=False).stdout for page in ("inbox", "report"))

    team.run("sh", "-c", "touch mended; git add mended; git commit -qm Mend")
    builds(team, "t1", WriteFile("a", "1"))
    builds(team, "t2", gate := team.gate(), WriteFile("b", "2"))
    run = Run(team, *command)
    team.wait_for(gate.reached)
    team.run("git", "switch", "-q", "night")
    gate.open()
    team.wait_for(lambda: team.events(type="task.parked", task="t2", cause="merge_blocked"))
    team.run("git", "switch", "-q", "-")
    assert run.end()[1]["reason"] == "approved"
    assert {"a", "b", "mended"} <= {*team.run("git", "ls-tree", "--name-only", "night").stdout.split()}
