"""The installed command, the daemon's jobs and the MCP tools. Both agents here are stand-ins."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bridge.standins.script import CallTool, WriteFile
from protocol import mcp, tools
from tests.harness import ABG
from tests.harness.project import CHECK, SPEC, Run, approval, done, make_repository, objection, task, waiting


def call(claude, step):
    return claude.call(step.tool, **step.arguments)


def fake_claude(sandbox, script):
    (sandbox.bin / "claude").write_text(f"#!/bin/sh\n{script}\n")
    (sandbox.bin / "claude").chmod(0o755)


def test_task_add_only_records_and_a_bad_spec_records_nothing(standin):
    for name, data, cause in (
        ("empty.md", b" \n", "empty"),
        ("binary.md", b"\x89PNG\r\n\x1a\n\x00\x01\x02", "binary"),
        ("big.md", b"x" * (2**20 + 1), "over 1 MB"),
        ("missing.md", None, "No such file"),
        ("./my specs/missing.md", None, "No such file"),
    ):
        if data:
            (standin.project / name).write_bytes(data)
        result = standin.abg("task", "add", name, "--json", check=False)
        assert result.returncode == 1 and cause in json.loads(result.stdout)["error"]
    assert not any(standin.state.iterdir())

    added = standin.abg_json("task", "add", "-", input=SPEC.replace("Greet", "\x1b[2JGreet") + "\nSee AC-7.\n")
    assert added["task"]["criteria"] == [
        {"id": "AC-001", "text": "hello.txt says hello", "body": ""},
        {"id": "AC-002", "text": "It names the world", "body": ""},
    ]
    assert "AC-007" in added["warnings"][0]
    assert re.fullmatch(r"t1  draft  -  \\x1b\[2JGreet the world\n", standin.abg("task", "list").stdout)


def test_checks_that_hang_flood_and_fork_go_back_to_the_builder_and_static_ones_come_first(standin):
    base = make_repository(standin)
    hang = "test -e second || { sleep 600 & yes; }"
    standin.abg("check", "add", "tests", hang, "--timeout", "1", "--unsandboxed")
    standin.abg("check", "add", "lint", "test -e first", "--lane", "static", "--unsandboxed")
    standin.codex_script.on("Check lint: failed", WriteFile("first", ""), done(), "Fixed.")
    standin.codex_script.on("Check tests: timeout", WriteFile("second", ""), done(), "Fixed.")
    standin.codex_script.on("Build task", WriteFile("hello.txt", "hello\n"), done(), "Built.")
    claude = standin.standin_claude()
    assert "Task t1" in claude.call("delegate_task", title="Greet", spec=SPEC, builder="codex").text
    assert "+hello" in claude.wait_for_push("Review task t1").text
    assert not any(process.name() in ("sleep", "yes") for process in standin.processes())

    refused = call(claude, approval("t7"))
    assert refused.is_error and "unknown" in refused.text
    assert not call(claude, approval()).is_error
    report = task(standin)
    assert [(run["label"], run["outcome"]) for run in report["checkRuns"]] == [
        *[("lint", "failed")] * 2,
        ("lint", "passed"),
        *[("tests", "timeout")] * 2,
        ("lint", "passed"),
        ("tests", "passed"),
    ]
    assert len(report["checkRuns"][3]["output"]) < 100_000
    assert (report["state"], report["base"], report["approvalHolds"]) == ("approved", base, True)
    (standin.project / "hello.txt").write_text("bye\n")
    assert "no longer matches" in standin.abg("task", "show", "t1").stdout


def test_a_crash_in_a_check_leaves_an_incomplete_run_and_cancelling_ends_a_check(standin):
    standin.codex_script.on("Build task", WriteFile("built", ""), done(), "Built.")
    check = "slow:test -e built || exit 1; echo >> ../runs; sleep 600"
    standin.abg("task", "add", "Be slow", "--to", "codex", "--check", check, "--unsandboxed")
    runs = standin.root / "runs"
    standin.wait_for(runs.exists)
    standin.kill_daemon()
    assert [run["outcome"] for run in task(standin)["checkRuns"]] == ["incomplete"]
    standin.abg("start")
    standin.wait_for(lambda: runs.read_text() == "\n\n")
    assert [run["outcome"] for run in task(standin)["checkRuns"]] == ["incomplete", "running"]
    standin.abg("task", "cancel", "t1")
    standin.wait_for(lambda: not any(process.name() == "sleep" for process in standin.processes()))


def test_agents_only_name_checks_and_a_retried_follow_up_is_the_same_task(standin):
    standin.abg("task", "add", "First", "--check", CHECK, "--tokens", "5000")
    claude = standin.standin_claude()
    assert "abg check add" in claude.call("delegate_task", title="A", spec="B", checks=["touch x"]).text
    assert claude.call("delegate_task", title="A", spec="B", origin="t9").is_error
    follow_up = {"title": "More", "spec": "Do more.", "origin": "t1", "builder": "claude"}
    assert "Task t2" in claude.call("delegate_task", **follow_up).text
    standin.kill_daemon()
    assert "Task t2" in claude.call("delegate_task", **follow_up).text
    (added,) = standin.events(type="task.added", origin="t1")
    assert ([check["label"] for check in added["checks"]], added["limits"]["tokens"]) == (["says"], 5000)
    assert "t1 draft: First" in claude.call("list_tasks").text


def test_a_run_uses_the_attached_claude_stops_at_a_limit_and_sees_follow_ups_through(standin):
    make_repository(standin)
    more = CallTool("delegate_task", {"title": "More", "spec": SPEC, "builder": "codex"})
    standin.codex_script.on("Build task t1", done(), "Built.")
    standin.codex_script.on("Fix task t1", more, done(), "Fixed.")
    standin.codex_script.on("Build task t2", done("t2"), "Built.")
    claude = standin.standin_claude()
    claude.call("list_tasks")
    run = Run(standin, "spec.md", "--to", "codex", "--rounds", "1")
    claude.wait_for_push("Review task t1")
    call(claude, objection())
    status, result = run.end()
    assert (status, result["ok"], result["reason"], result["next"]) == (3, False, "round_limit", "abg run t1")

    standin.run("sh", "-c", result["attention"][0]["command"])
    run = Run(standin, "t1")
    standin.wait_for(lambda: len(standin.events(type="run.started")) == 2)
    claude.wait_for_push("last review: changes requested")
    call(claude, approval())
    claude.wait_for_push("Review task t2")
    call(claude, approval("t2"))
    status, result = run.end()
    assert (status, [report["state"] for report in result["followUps"]]) == (0, ["approved"])
    assert standin.abg_json("run", "t1")["reason"] == "approved"


def test_a_run_passes_on_the_quota_that_its_claude_reports_and_fails_when_cancelled(standin):
    """The real Claude Code reports its limits only under a subscription, so a script stands in for it."""
    limits = {"status": "allowed", "rateLimitType": "five_hour", "utilization": 0.42, "resetsAt": time.time() + 3600}
    fake_claude(standin, f"echo '{json.dumps({'type': 'rate_limit_event', 'rate_limit_info': limits})}'; cat")
    run = Run(standin, "Do it", "--to", "claude")
    (read,) = standin.wait_for(lambda: [e for e in standin.events(type="quota.read") if e["agent"] == "claude"])
    assert read["reading"]["fiveHour"]["util"] == 42
    standin.abg("task", "cancel", "t1")
    status, result = run.end()
    assert (status, result["reason"], result["next"]) == (1, "cancelled", None)


def test_a_run_whose_output_is_a_file_in_the_work_tree_does_not_void_its_own_review(standin):
    make_repository(standin)
    standin.codex_script.on("Build task", done(), "Built.")
    claude, out = standin.standin_claude(), standin.project / "nohup.out"
    claude.call("list_tasks")
    with open(out, "w") as file:
        run = standin.spawn(ABG, "run", "spec.md", "--to", "codex", stdout=file, stderr=subprocess.STDOUT)
    claude.wait_for_push("Review task t1")
    progress = Path(out.read_text().split()[-1])
    standin.wait_for(lambda: "Claude is to review t1" in progress.read_text())
    assert "recorded: approved" in call(claude, approval()).text
    standin.wait_for(lambda: run.poll() is not None)
    assert run.returncode == 0 and "met  AC-001" in out.read_text()
    later = standin.abg("run", "t1", check=False)
    assert later.returncode == 1 and "no longer matches them: nohup.out" in later.stdout


def test_a_state_directory_in_the_work_tree_does_not_void_a_review(standin):
    standin.codex_script.on("Build task", done(), "Built.")
    standin.state = standin.env["AGENTBRIDGE_STATE_DIR"] = standin.project / "state"
    claude = standin.standin_claude()
    standin.abg("task", "add", SPEC, "--to", "codex")
    assert "No file changed" in claude.wait_for_push("Review task t1").text
    assert "recorded: approved" in call(claude, approval()).text


def test_a_task_keeps_its_work_tree_from_other_pairs_even_while_its_daemon_is_down(standin):
    make_repository(standin)
    (inner := standin.project / "inner").mkdir()
    gate = standin.gate()
    standin.codex_script.on("Build task", gate)
    standin.abg("task", "add", "First", "--to", "codex")
    standin.wait_for(gate.reached)
    standin.kill_daemon()
    standin.abg("task", "add", "Second", "--to", "codex", "--pair", "b", cwd=inner)

    def second():
        return standin.abg_json("task", "show", "t1", "--pair", "b", cwd=inner)["task"]

    assert "`abg task cancel t1`" in waiting(standin, "tree_busy")["text"]
    assert (second()["state"], second()["attention"][0]["kind"]) == ("queued", "tree_busy")
    standin.abg("task", "cancel", "t1")
    standin.wait_for(lambda: (second()["state"], second()["attention"]) == ("building", []))


def test_a_run_says_what_cannot_work(standin):
    def refusal(*arguments):
        result = standin.abg("run", *arguments, check=False)
        assert result.returncode == 1
        return result.stderr

    assert "Claude Code is not on PATH" in refusal("Do it")
    fake_claude(standin, "echo 'out of luck' >&2; exit 1")
    assert standin.events(type="task.added") == []
    assert "out of luck" in refusal("Do it", "--to", "claude")
    assert "out of luck" in waiting(standin, "restarts")["text"]


@pytest.mark.skipif(sys.platform != "linux", reason="macOS always has its sandbox")
def test_a_task_without_a_sandbox_waits_for_the_flag(standin):
    (standin.bin / "bwrap").symlink_to(shutil.which("false"))
    standin.codex_script.on("Build task", done(), "Built.")
    standin.abg("task", "add", "Do it", "--to", "codex", "--check", "true")
    assert "--unsandboxed" in waiting(standin, "check_unavailable")["text"]
    standin.abg("task", "start", "t1", "--unsandboxed")
    standin.wait_for(lambda: task(standin)["state"] == "reviewing")
    standin.abg("kill")
    assert waiting(standin, "absent")["command"] == "abg run t1"  # The review waits for a Claude.


def test_the_inbox_spans_pairs_survives_a_broken_one_and_its_commands_work_anywhere(standin):
    (elsewhere := standin.root / "it's here").mkdir()
    standin.standin_claude("--pair", "b", cwd=elsewhere).call("ask_person", question="Older?")
    standin.standin_claude().call("ask_person", question="Newer?")
    broken = standin.state / "bridges" / "broken-00000000"
    broken.mkdir()
    (broken / "pair.json").write_text(json.dumps({"name": "broken", "cwd": str(standin.home)}))
    (broken / "events.db").write_text("not a database, " * 100)

    entries = standin.abg_json("inbox", cwd=standin.home)["entries"]
    assert [(entry["kind"], entry["pair"]) for entry in entries] == [
        ("question", "b"),
        ("question", "main"),
        ("broken", "broken"),
    ]
    standin.run("sh", "-c", entries[0]["command"], cwd=standin.home)
    shown = standin.abg("inbox").stdout
    assert "Older?" not in shown and "Newer?" in shown and "$ abg answer a1 TEXT" in shown


@pytest.mark.parametrize("tool", [mcp.describe(name) for name in tools.TOOLS], ids=lambda tool: tool["name"])
def test_the_manual_lists_each_tool_with_its_arguments(tool):
    manual = (Path(__file__).parents[2] / "docs" / "mcp-tools.md").read_text()
    sections = dict(re.findall(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", manual, re.MULTILINE | re.DOTALL))
    assert sections.keys() == tools.TOOLS.keys()
    schema, rows = tool["inputSchema"], re.findall(r"^\| `(\w+)` \| ([^|]*) \|", sections[tool["name"]], re.MULTILINE)
    assert dict(rows) == {
        name: (" or ".join(f"`{word}`" for word in field["enum"]) if "enum" in field else field["type"])
        + (", required" if name in schema["required"] else "")
        for name, field in schema["properties"].items()
    }
    for_both = manual.index(f"### `{tool['name']}`") > manual.index("## For both agents")
    assert for_both == (tool["name"] not in tools.MAIL)
