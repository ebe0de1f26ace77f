"""Tasks and runs on the real Claude Code and the real Codex, each with a scripted mock model."""

import contextlib
import signal
import time

import psutil
import pytest

from bridge.standins.script import CallTool, Limit, Shell, Usage, WriteFile
from tests.admin.support import age, pair_dir
from tests.harness import CLAUDE_READY, CODEX_READY
from tests.harness.project import CHECK, SPEC, Run, approval, done, make_repository, objection, task, verdict, waiting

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
    claude.on("cut short", WriteFile("hello.txt", "hello world\n"), done(), "Named.")
    claude.on("Name the world", gate)
    codex.on("Review task", Usage(700, 300, 30), objection(), "Not yet.", once=True)

    @models["codex"].respond
    def second_review(request):
        if "Review task" in request.text and "+hello world" in request.text:
            return [Limit(int(time.time()) + 3)]
        return [approval(), "Good."] if "Your quota allows" in request.text else None

    run = Run(sandbox, "spec.md", "--check", CHECK, "--to", "claude", *sandbox_flags(sandbox))
    sandbox.wait_for(gate.reached, timeout=60)
    sandbox.kill_daemon()
    status, result = run.end()

    report = result["task"]
    assert (status, result["reason"]) == (0, "approved")
    assert [run["outcome"] for run in report["checkRuns"]] == ["failed", "failed", "passed", "passed"]
    assert [verdict["verdict"] for verdict in report["verdicts"]] == ["changes_requested", "approved"]
    assert [(c["id"], c["passed"]) for c in report["criteria"]] == [("AC-001", True), ("AC-002", True)]
    assert "Codex pauses" in run.progress and "The daemon has started again" in run.progress
    # Three turns of two responses each, and the one that the crash cut: the reviewer's limit cost the builder nothing.
    assert len(models["claude"].requests) == 7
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


def test_the_same_spec_twice_is_one_task_and_another_takes_its_turn(sandbox, models):
    claude, codex, queued, building = sandbox.claude_script, sandbox.codex_script, sandbox.gate(), sandbox.gate()
    claude.on("Build task t1", queued, done(), "Built.")
    claude.on("Build task t2", WriteFile("more.txt", ""), building, done("t2"), "Built.")
    codex.on("Review task t1", approval(), "Good.")
    codex.on("Review task t2", approval("t2"), "Good.")
    twins = [Run(sandbox, "spec.md", "--to", "claude") for _ in range(2)]
    sandbox.wait_for(queued.reached, timeout=60)
    other = Run(sandbox, f"{SPEC}\nOnce more.", "--to", "claude")
    sandbox.wait_for(lambda: len(sandbox.events(type="run.started")) == 3)
    queued.open()
    assert [(status, result["task"]["id"]) for status, result in map(Run.end, twins)] == [(0, "t1"), (0, "t1")]
    sandbox.wait_for(building.reached)
    building.open()
    status, result = other.end()
    assert (status, result["task"]["id"], len(sandbox.events(type="task.added"))) == (0, "t2", 2)
    assert not models["claude"].saw("cut short")


def reboot(sandbox):
    """Every process dies at once, and some minutes later nothing runs but the watchdog."""
    directory = pair_dir(sandbox)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in sandbox.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    sandbox.wait_for(lambda: not sandbox.processes())
    age(directory, 300)
    assert "restarted" in sandbox.abg("watchdog").stdout.lower()


@pytest.mark.parametrize(
    ("builder", "reviewer", "place"), [("claude", "codex", ()), ("codex", "claude", ("--worktree",))]
)
def test_a_detached_run_ends_approved_though_all_dies_in_the_build_and_the_review(
    sandbox, models, builder, reviewer, place
):
    scripts = {"claude": sandbox.claude_script, "codex": sandbox.codex_script}
    building, reviewing = sandbox.gate(), sandbox.gate()
    scripts[builder].on("cut short", done(), "Built.")
    scripts[builder].on("Build task", Shell("echo hello >> hello.txt"), building)
    scripts[reviewer].on("cut short", approval(), "Good.")
    scripts[reviewer].on("Review task", reviewing)
    sandbox.abg("run", "spec.md", "--to", builder, "--check", CHECK, "--unattended", "--detach", *place)
    for gate in (building, reviewing):
        sandbox.wait_for(gate.reached, timeout=60)
        reboot(sandbox)
    sandbox.wait_for(lambda: sandbox.events(type="task.ended"), timeout=60)
    report = task(sandbox)
    assert (report["state"], report["approvalHolds"], report["round"]) == ("approved", True, 1)
    assert report["files"] == [{"path": "hello.txt", "status": "added", "added": 1, "removed": 0}]


def test_each_agent_reviews_and_neither_can_change_the_files(sandbox, models):
    (sandbox.project / "spec.md").write_text("Divide by zero.\n")
    finding = {"file": "spec.md", "line": 1, "text": "That fails.", "severity": "high"}
    sandbox.claude_script.on("Review task", Shell("touch by-claude"), verdict("t1", "approved"), "Good.")
    sandbox.codex_script.on(
        "Review task", Shell("touch by-codex"), verdict("t1", "changes_requested", [finding]), "Not yet."
    )
    result = sandbox.abg("review", "--by", "claude", "--by", "codex", check=False)
    assert result.returncode == 1, result.stderr
    assert "high  spec.md:1: That fails. (Codex)" in result.stdout and "Claude: approved" in result.stdout
    assert "Claude runs on an API key" in result.stderr
    assert all(model.saw("+Divide by zero.") for model in models.values())
    assert sandbox.run("git", "status", "--porcelain").stdout == " M spec.md\n"
    assert not headless_claudes(sandbox)


def test_the_person_steps_into_a_resting_codex_session_and_the_task_waits_for_them(sandbox, models):
    sandbox.codex_script.on("My answer", Shell("echo red > hello.txt"), done(), "Built.")
    sandbox.codex_script.on("Build task", "Which colour?")
    sandbox.claude_script.on("Review task", approval(), "Good.")
    assert Run(sandbox, "spec.md", "--worktree", "--to", "codex", "--unattended").end()[1]["reason"] == "no_report"
    terminal = sandbox.terminal("abg", "task", "open", "t1")
    terminal.wait_for("Which colour?")
    sandbox.abg("answer", waiting(sandbox, "no_report")["id"], "Red")
    assert task(sandbox)["running"] and len(sandbox.events(type="server.started", agent="codex-t1")) == 1
    terminal.close()
    assert Run(sandbox, "t1").end()[0] == 0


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
