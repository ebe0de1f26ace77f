"""Tasks and runs on the real Claude Code and the real Codex, each with a scripted mock model."""

import signal
import time

import pytest

from bridge.standins.script import CallTool, Limit, Shell, Usage, WriteFile
from tests.harness import CLAUDE_READY, CODEX_READY
from tests.harness.project import CHECK, SPEC, Run, approval, done, make_repository, objection, task, waiting

pytestmark = pytest.mark.real


@pytest.fixture
def models(sandbox):
    make_repository(sandbox)
    sandbox.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    return {"codex": sandbox.use_real_codex(), "claude": sandbox.use_real_claude()}


def headless_claudes(sandbox):
    return [process for process in sandbox.processes() if "--input-format=stream-json" in process.cmdline()]


def sandbox_flags(sandbox):
    """Some systems forbid what Codex's sandbox needs."""
    return [] if sandbox.run("codex", "sandbox", "--", "true", check=False).returncode == 0 else ["--unsandboxed"]


def test_a_run_lives_through_a_failed_check_a_review_a_limit_and_a_crash(sandbox, models):
    claude, codex, gate = sandbox.claude_script, sandbox.codex_script, sandbox.gate()
    claude.on("Build task", Usage(1000, 400, 50), WriteFile("hello.txt", "helo\n"), done(), "Built.")
    claude.on("a check failed", WriteFile("hello.txt", "hello\n"), done(), "Fixed.")
    claude.on("Name the world", gate, WriteFile("hello.txt", "hello world\n"), done(), "Named.")
    codex.on("Review task", Usage(700, 300, 30), objection(), "Not yet.", once=True)

    @models["codex"].respond
    def second_review(request):
        if "Review task" in request.text and "+hello world" in request.text:
            return [Limit(int(time.time()) + 3)]
        return [approval(), "Good."] if "Your quota allows" in request.text else None

    run = Run(sandbox, "spec.md", "--check", CHECK, "--to", "claude", *sandbox_flags(sandbox))
    sandbox.wait_for(gate.reached, timeout=60)
    sandbox.kill_daemon()
    gate.open()
    status, result = run.end()

    report = result["task"]
    assert (status, result["reason"]) == (0, "approved")
    assert [run["outcome"] for run in report["checkRuns"]] == ["failed", "passed", "passed"]
    assert [verdict["verdict"] for verdict in report["verdicts"]] == ["changes_requested", "approved"]
    assert [(c["id"], c["passed"]) for c in report["criteria"]] == [("AC-001", True), ("AC-002", True)]
    assert "Codex pauses" in run.progress and "The daemon has started again" in run.progress
    # Three turns of two responses each: the reviewer's limit cost the builder nothing.
    assert len(models["claude"].requests) == 6
    assert not headless_claudes(sandbox)

    stats, by_claude, by_codex = sandbox.abg_json("stats"), models["claude"].usage(), models["codex"].usage()
    figures = {name: (tally["input"], tally["cached"], tally["output"]) for name, tally in stats["byAgent"].items()}
    assert figures == {
        "claude": (by_claude.input + by_claude.cached, by_claude.cached, by_claude.output),
        "codex": (by_codex.input, by_codex.cached, by_codex.output),
    }
    assert stats["byTask"] == {"t1": stats["tokens"]}
    assert set(stats["byStep"]) == {"build", "fix", "review", "rereview"}
    assert stats["runsStopped"] == {"approved": 1}
    assert stats["waitingSeconds"]["quota"] > 0


def test_permission_requests_and_a_question_wait_for_the_person(sandbox, models):
    sandbox.codex_script.on(
        "Build task", Shell("echo hello > hello.txt", ask_approval=True), Shell("touch no", ask_approval=True),
        CallTool("ask_person", {"question": "Which world?"}), "[FYI] Asked.",
    )  # fmt: skip
    sandbox.codex_script.on("My answer: this one", done(), "Built.")
    sandbox.claude_script.on("Review task", Shell("touch ../yes"), Shell("touch ../no"), approval(), "Good.")
    run = Run(sandbox, "spec.md", "--to", "codex")

    def settle(verb, agent, words):
        entry = waiting(sandbox, "permission")
        assert entry["agent"] == agent and words in entry["text"]
        sandbox.wait_for(lambda: f"abg approve {entry['id']}" in run.progress)
        sandbox.abg(verb, entry["id"])

    settle("approve", "codex", "echo hello")
    settle("deny", "codex", "touch no")
    sandbox.abg("answer", waiting(sandbox, "question")["id"], "this", "one")
    settle("approve", "claude", "touch ../yes")
    settle("deny", "claude", "touch ../no")
    assert run.end()[0] == 0
    assert (sandbox.project / "hello.txt").exists() and not (sandbox.project / "no").exists()
    assert (sandbox.root / "yes").exists() and not (sandbox.root / "no").exists()
    assert models["claude"].saw("The person denied this.")
    assert sandbox.abg_json("inbox")["entries"] == []


def test_claude_goes_on_in_its_session_after_its_death_and_after_ctrl_c(sandbox, models):
    first, second = sandbox.gate(), sandbox.gate()
    sandbox.claude_script.on("cut short", Shell("touch ../began"), second, once=True)
    sandbox.claude_script.on("cut short", Shell("echo hello > hello.txt"), done(), "Built.")
    sandbox.claude_script.on("Build task", Shell("true"), first)
    sandbox.codex_script.on("Review task", Shell("touch ~/unasked"), approval(), "Good.")
    arguments = ("spec.md", "--check", CHECK, "--to", "claude", "--unattended")
    run = Run(sandbox, *arguments)
    sandbox.wait_for(first.reached)
    session = sandbox.status()["claude"]["sessionId"]
    assert sandbox.status()["claude"]["unattended"]
    headless_claudes(sandbox)[0].kill()
    sandbox.wait_for(second.reached)
    run.process.send_signal(signal.SIGINT)
    status, result = run.end()
    assert (status, result["next"], headless_claudes(sandbox)) == (130, "abg run t1", [])

    # The same command goes on with the same task.
    detached = sandbox.abg_json("run", *arguments, "--detach")
    assert detached["id"] == "t1"
    sandbox.wait_for(lambda: sandbox.abg_json("stats")["runsStopped"] == {"interrupted": 1, "approved": 1})
    assert sandbox.status()["claude"]["sessionId"] == session
    assert models["claude"].requests[-1].mentions("touch ../began")
    assert (sandbox.home / "unasked").exists()
    assert task(sandbox)["approvalHolds"] is True


def test_two_runs_take_turns_and_the_first_to_end_cuts_no_turn_of_the_second(sandbox, models):
    claude, codex, queued, reviewed = sandbox.claude_script, sandbox.codex_script, sandbox.gate(), sandbox.gate()
    building = sandbox.gate()
    claude.on("Build task t1", queued, done(), "Built.")
    claude.on("Build task t2", building, done("t2"), "Built.")
    codex.on("Review task t1", approval(), reviewed, "Good.")
    codex.on("Review task t2", approval("t2"), "Good.")
    first = Run(sandbox, "spec.md", "--to", "claude")
    sandbox.wait_for(queued.reached, timeout=60)
    second = Run(sandbox, f"{SPEC}\nOnce more.", "--to", "claude")
    sandbox.wait_for(lambda: len(sandbox.events(type="run.started")) == 2)
    queued.open()
    sandbox.wait_for(building.reached)
    reviewed.open()
    sandbox.wait_for(lambda: sandbox.events(type="turn.ended", agent="codex"))
    building.open()
    assert [(status, result["task"]["id"]) for status, result in (first.end(), second.end())] == [(0, "t1"), (0, "t2")]
    assert not models["claude"].saw("cut short")


def test_kill_ends_a_run_and_its_claude(sandbox, models):
    sandbox.claude_script.on("Build task", Shell("touch ../never"))
    run = Run(sandbox, "Write hello.txt", "--to", "claude")
    waiting(sandbox, "permission")
    sandbox.abg("kill")
    status, result = run.end()
    assert (status, result["reason"], result["task"]["state"]) == (1, "killed", "building")
    sandbox.wait_for(lambda: not sandbox.processes())
    assert not (sandbox.root / "never").exists()
    assert "permission" not in [entry["kind"] for entry in sandbox.abg_json("inbox")["entries"]]
    assert sandbox.abg_json("stats")["runsStopped"] == {"killed": 1}


def test_a_task_works_in_both_terminals_and_an_answer_there_clears_the_inbox(sandbox, models):
    delegate = CallTool("delegate_task", {"title": "Greet", "spec": SPEC, "builder": "codex"})
    sandbox.claude_script.on("Review task", approval(), "I approve.")
    sandbox.claude_script.on("please delegate", delegate, "Delegated.", once=True)
    sandbox.codex_script.on("Build task", Shell("echo hello > hello.txt", ask_approval=True), done(), "Built.")
    codex, claude = sandbox.terminal("abg", "codex"), sandbox.terminal("abg", "claude")
    codex.wait_for(CODEX_READY)
    claude.wait_for(CLAUDE_READY)
    claude.type_line("please delegate")
    waiting(sandbox, "permission")
    codex.wait_for("Yes, proceed")
    codex.press("enter")
    claude.wait_for("I approve.")
    assert (task(sandbox)["state"], sandbox.abg_json("inbox")["entries"]) == ("approved", [])
    assert models["claude"].saw("+hello")
