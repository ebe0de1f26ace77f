"""`abg review`, and the person's controls of a task, through the installed command. Both agents are stand-ins."""

import json
import signal
import subprocess

from bridge.standins.script import Shell, WriteFile
from tests.harness import ABG
from tests.harness.project import SPEC, Run, approval, done, objection, task, verdict, waiting

FINDINGS = [
    {"file": "b.py", "line": 2, "text": "Rename it.", "severity": "low"},
    {"file": "a.py", "line": 1, "text": "It divides by \x1b[2Jzero.", "severity": "high"},
]


def test_a_review_changes_nothing_and_lists_its_findings_by_severity(team):
    nothing = team.abg("review", check=False)
    assert nothing.returncode == 1 and "Nothing to review" in nothing.stderr
    team.run("git", "branch", "-M", "main")
    team.run("git", "switch", "-qc", "work")
    (team.project / "a.py").write_text("1 / 0\n")
    team.run("git", "add", ".")
    team.run("git", "commit", "-qm", "Divide")
    assert "`abg review --base main`" in team.abg("review", check=False).stderr

    team.abg("check", "add", "format", "touch formatted", "--unsandboxed")
    team.codex_script.on("Review task t1", verdict("t1", "changes_requested", FINDINGS), "Not yet.")
    team.claude_script.on("Review task t1", verdict("t1", "approved"), "Good.")
    both = team.abg("review", "--base", "main", "--by", "claude", "--by", "codex", check=False)
    assert both.returncode == 1 and "(format)" in both.stderr
    assert both.stdout.startswith("Changes requested by Codex (1 file, +1 -0). 2 findings: 1 high, 1 low.")
    assert both.stdout.index(r"a.py:1: It divides by \x1b[2Jzero.") < both.stdout.index("b.py:2: Rename it.")
    assert team.run("git", "status", "--porcelain").stdout == ""

    team.codex_script.on("Review task t2", verdict("t2", "approved"), "Good.")
    failed = team.abg("review", "--base", "main", "--check", "false", "--unsandboxed", check=False)
    assert failed.returncode == 1 and "a check failed" in failed.stdout

    team.abg("check", "rm", "format")
    team.codex_script.on("Review task t3", verdict("t3", "changes_requested", FINDINGS), "Not yet.")
    assert "add --fix" in team.abg("review", "--base", "main", check=False).stdout
    team.claude_script.on("b.py:2: Rename it.", WriteFile("a.py", "1 / 1\n"), done("t4"), "Fixed.")
    team.codex_script.on("Review task t4", verdict("t4", "approved"), "Good.")
    team.run("sh", "-ec", "git switch -q main; git commit -q --allow-empty -m Pulled; git rebase -q main work")
    fixed = team.abg("review", "--base", "main", "--fix", "--permissions", "all").stdout
    assert fixed.startswith("Approved by Codex") and "Claude changed a.py" in fixed
    team.abg("task", "undo", "t4", "--yes")
    assert (team.project / "a.py").read_text() == "1 / 0\n"


def test_a_review_says_what_changed_meanwhile_and_one_that_is_interrupted_is_cancelled(team):
    (team.project / "a.py").write_text("1 / 0\n")
    first, second = team.gate(), team.gate()
    team.codex_script.on("Review task t1", first, verdict("t1", "changes_requested", FINDINGS), "Not yet.")
    team.codex_script.on("Review task t2", second)
    review = team.spawn(ABG, "review", "--json", stdout=subprocess.PIPE)
    team.wait_for(first.reached)
    (team.project / "a.py").write_text("2 / 0\n")
    first.open()
    result = json.loads(review.communicate()[0])
    assert (review.returncode, result["reason"], result["changedMeanwhile"]) == (1, "rejected", ["a.py"])
    assert [finding["severity"] for finding in result["findings"]] == ["high", "low"]

    review = team.spawn(ABG, "review")
    team.wait_for(second.reached)
    review.send_signal(signal.SIGHUP)
    assert (review.wait(), task(team, "t2")["state"], team.abg_json("inbox")["entries"]) == (130, "cancelled", [])


def test_the_person_edits_a_plan_steers_the_task_accepts_it_and_reopens_it(team):
    team.codex_script.on("Plan task", "First the file, then the words.")
    team.claude_script.on("plan, below", "It lacks a test.")
    status, result = Run(team, "spec.md", "--plan", "--into", "night", "--rounds", "1", "--permissions", "all").end()
    assert (status, result["reason"]) == (3, "plan")
    plan = waiting(team, "plan")["id"]
    assert "nothing was approved" in team.abg("approve", plan, "--edit", env={"EDITOR": "false"}, check=False).stderr

    team.codex_script.on("Build task", WriteFile("hello.txt", "hello\n"), done(), "Built.")
    team.claude_script.on("Review task", objection(), "Not yet.", once=True)
    team.abg("task", "note", "t1", "Use", "lower", "case.")
    team.abg("task", "amend", "t1", SPEC.replace("Greet", "Salute"))
    team.wait_for(lambda: len(team.events(type="plan.criticised")) == 2)
    team.abg("approve", waiting(team, "plan")["id"], "--edit", env={"EDITOR": "sed -i.old s/words/tests/"})
    waiting(team, "round_limit")
    (built,) = [text for text in team.codex_script.inputs() if "Build task" in text]
    assert all(words in built for words in ("then the tests.", "Use lower case.", "Salute the world"))

    assert team.abg("task", "open", "t1", "--shell", input="cat hello.txt").stdout == "hello\n"
    team.abg("task", "accept", "t1")
    team.wait_for(lambda: team.events(type="worktree.removed"))
    status, result = Run(team, "t1").end()
    assert (status, result["ok"], result["reason"], result["branch"]) == (1, False, "accepted", "night")

    team.codex_script.on("Name the world after all", Shell("echo world >> hello.txt"), done(), "Named.")
    team.claude_script.on("Review task", approval(), "Good.")
    team.abg("task", "reopen", "t1", "Name the world after all.")
    assert Run(team, "t1").end()[0] == 0
    assert team.run("git", "show", "night:hello.txt").stdout == "hello\nworld\n"

    team.abg("task", "add", "Do more", "--plan", "--worktree", "--to", "codex", "--permissions", "all")
    team.abg("deny", waiting(team, "plan")["id"])
    assert task(team, "t2")["state"] == "cancelled"
