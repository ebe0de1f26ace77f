"""An ACP agent beside Claude and Codex, on tasks."""

import pytest

from bridge.standins.script import Limit, Shell
from tests.harness.project import CHECK, Run, approval, done, make_repository, verdict

from .guests import Guest


@pytest.mark.real
def test_codex_builds_and_claude_and_gemini_review_through_a_kill_of_gemini(sandbox):
    make_repository(sandbox)
    sandbox.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    sandbox.use_real_codex(), sandbox.use_real_claude()
    gemini, gate = Guest(sandbox, "gemini"), sandbox.gate()
    del sandbox.env["GEMINI_CLI_TRUST_WORKSPACE"]  # Nobody has trusted a worktree.
    sandbox.codex_script.on("Build task", Shell("echo hello world > hello.txt"), done(), "Built.")
    sandbox.claude_script.on("Review task", approval(), "Good.")
    gemini.script.on("cut short", approval(), "Good too.")
    gemini.script.on("Review task", Shell("cat hello.txt"), gate)

    reviewers = ("--reviewer", "claude", "--reviewer", "gemini")
    run = Run(sandbox, "spec.md", "--worktree", "--check", CHECK, "--to", "codex", *reviewers)
    sandbox.wait_for(gate.reached, timeout=120)
    gemini.kill(sandbox.events(type="agent.joined", member="gemini")[0]["name"])
    status, result = run.end()

    assert (status, result["reason"]) == (0, "approved")
    verdicts = [(one["reviewer"], one["verdict"]) for one in result["task"]["verdicts"]]
    assert verdicts == [("claude", "approved"), ("gemini", "approved")]
    assert gemini.runs_of("Review task") == 1 and gemini.model.saw("cut short")[0].mentions("+hello world")
    assert sandbox.run("git", "show", f"{result['branch']}:hello.txt").stdout == "hello world\n"


def test_a_review_of_the_persons_files_cannot_change_them(machine):
    make_repository(machine)
    guest = Guest(machine, "standin")
    (machine.project / "new.py").write_text("mine\n")
    guest.script.on("Review task", Shell("echo theirs > new.py"), verdict("t1", "approved"), "Fine.")
    assert machine.abg_json("review", "--by", guest.name)["reason"] == "approved"
    assert guest.model.saw("Read-only file system") and (machine.project / "new.py").read_text() == "mine\n"


def test_a_fallback_builds_while_both_subscriptions_are_paused(machine):
    make_repository(machine)
    machine.use_standin_claude()
    spare, judge = Guest(machine, "standin", name="spare"), Guest(machine, "standin", name="judge")
    machine.codex_script.on("task", Limit())
    machine.claude_script.on("task", Limit())
    spare.script.on("Take over task", Shell("echo hello world > hello.txt"), done(), "Built.")
    judge.script.on("Review task", approval(), "Good.")
    crew = ("--to", "codex", "--reviewer", "judge", "--fallback", "spare")
    status, result = Run(machine, "spec.md", "--worktree", "--check", CHECK, *crew).end()
    assert (status, result["task"]["builder"]) == (0, "spare")
