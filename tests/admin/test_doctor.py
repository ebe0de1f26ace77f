"""`abg doctor`, on a healthy pair and on each fault that it knows."""

import json
import os
import shutil
from types import SimpleNamespace
from unittest.mock import ANY

import pytest

from bridge.admin.doctor import machine
from bridge.standins.script import Fail
from tests.admin.support import checks, pair_dir, spoil
from tests.harness import CLAUDE_READY


def files(sandbox):
    return {path: path.stat().st_mtime_ns for path in sandbox.root.rglob("*") if path.is_file()}


def problems(found):
    return {name: check["detail"] for name, check in found.items() if check["status"] in ("warn", "fail")}


def test_on_a_bare_machine_it_says_what_to_install_and_writes_nothing(sandbox):
    before = files(sandbox)
    found = checks(sandbox)
    assert (found["codex binary"]["status"], found["claude binary"]["status"]) == ("fail", "warn")
    assert "npm install -g @openai/codex" in sandbox.abg("doctor", check=False).stdout
    assert files(sandbox) == before and not any(sandbox.state.iterdir())


def test_its_json_is_as_the_manual_says(standin):
    report = standin.abg_json("doctor")
    assert report == {"ok": True, "pairId": standin.status()["pairId"], "cwd": str(standin.project), "checks": ANY}
    assert {key for check in report["checks"] for key in check} == {"name", "status", "detail", "hint"}


def test_it_names_each_fault_in_the_settings(standin):
    (standin.project / ".agentbridge").mkdir()
    (standin.project / ".agentbridge/config.json").write_text('{"budget": {"pauseAt": "soon"}}')
    settings = {"disableAllHooks": True, "crossSessionInbound": "hold"}
    (standin.claude_home / "settings.json").write_text(
        json.dumps(settings | {"enabledPlugins": {"agentbridge@agentbridge": True}})
    )
    for name, text in (("claude", "2.0.1 (Claude Code)"), ("agentbridge", "agentbridge v0.1.30")):
        (standin.bin / name).write_text(f"#!/bin/sh\necho '{text}'\n")
        (standin.bin / name).chmod(0o755)
    found = checks(standin, env={"BUDGET_HARD": "92", "CODEX_WS_PORT": "4500"})
    for name, status, words in (
        ("config.json", "warn", "budget.pauseAt"),
        ("budget target", "warn", "92%"),
        ("env", "fail", "CODEX_WS_PORT"),
        ("claude binary", "fail", "--plugin-dir"),
        ("artifact alignment", "fail", "bin/agentbridge"),
        ("claude hooks", "warn", "disableAllHooks"),
        ("claude inbound messages", "warn", "hold"),
        ("old plugin", "warn", "settings.json"),
    ):
        assert found[name]["status"] == status and words in found[name]["detail"], found[name]
    (standin.project / ".claude").mkdir()
    (standin.project / ".claude/settings.local.json").write_text('{"disableAllHooks": false}')
    assert checks(standin)["claude hooks"]["status"] == "ok"


def test_it_finds_stuck_mail_a_failing_probe_strays_and_damage(standin):
    standin.abg("start", env={"AGENTBRIDGE_QUOTA_PROBE": shutil.which("false")})
    standin.abg("pause", "codex")
    standin.abg("send", "codex", "held up")
    found = standin.wait_for(lambda: "probe fails" in (now := checks(standin))["quota (codex)"]["detail"] and now)
    assert "paused Codex" in found["stuck messages"]["detail"] and "abg continue" in found["stuck messages"]["hint"]
    assert found["stray processes"]["status"] == found["event log"]["status"] == "ok"

    directory, server = pair_dir(standin), standin.status()["codex"]["pid"]
    standin.kill_daemon()
    spoiled = spoil(directory, "corrupt")
    directory.chmod(0o755)
    found = checks(standin)
    assert found["event log"]["status"] == "fail" and "salvage" in found["event log"]["hint"]
    assert "chmod 700" in found["state directory"]["hint"]
    assert str(server) in found["stray processes"]["detail"] and "abg kill" in found["stray processes"]["hint"]
    assert (directory / "events.db").read_bytes() == spoiled

    (directory / "processes").rename(directory / "hidden")
    assert f"kill {server}" in checks(standin)["stray processes"]["hint"]
    (directory / "hidden").rename(directory / "processes")


def test_a_daemon_that_left_is_no_fault_but_one_that_died_is(standin):
    standin.abg("start", env={"AGENTBRIDGE_IDLE_SHUTDOWN_MS": "1000"})
    standin.wait_for(lambda: not standin.processes())
    assert problems(checks(standin)).keys() == {"claude binary"}
    standin.abg("send", "claude", "anyone there?", env={"AGENTBRIDGE_IDLE_SHUTDOWN_MS": "600000"})
    assert "Claude is not attached" in problems(checks(standin))["stuck messages"]
    standin.kill_daemon()
    assert "It died" in problems(checks(standin))["daemon health"]


def test_on_a_mac_it_says_how_to_check_that_notifications_are_permitted(tmp_path, monkeypatch):
    (tmp_path / "osascript").symlink_to(shutil.which("true"))
    monkeypatch.setattr(machine, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path), "HOME": str(tmp_path)})
    finding = machine.desktop_alerts(None)
    assert finding.status == "skip" and "display notification" in finding.hint and "Script Editor" in finding.hint


def test_live_says_where_a_message_stopped(standin):
    standin.codex_script.on("abg doctor", Fail("unauthorized"), once=True)
    found = checks(standin, "--live")
    assert "stopped at delivered" in found["live (codex)"]["detail"]
    assert "Claude is not attached" in found["live (claude)"]["detail"]
    claude = standin.standin_claude()  # It takes pushes, and confirms none.
    claude.call("get_messages")
    assert "stopped at sent" in checks(standin, "--live", "--timeout", "2s")["live (claude)"]["detail"]


@pytest.mark.real
def test_a_healthy_install_gets_no_warning_live_reaches_both_real_agents_and_resume_reopens_claude(sandbox):
    sandbox.use_real_codex()
    model = sandbox.use_real_claude()
    assert problems(checks(sandbox)) == {}
    sandbox.abg("start")
    assert problems(checks(sandbox)) == {}
    claude = sandbox.terminal("abg", "claude")
    claude.wait_for(CLAUDE_READY)
    sandbox.wait_for(lambda: sandbox.status()["claude"]["attached"])
    found = checks(sandbox, "--live")
    assert problems(found) == {}
    assert "has all that the bridge uses" in found["codex binary"]["detail"]
    assert "By socket. The last receipt" in found["push route"]["detail"]
    sandbox.wait_for(lambda: model.saw("testing the bridge"))
    claude.wait_for("Noted.")
    claude.type_line("/exit")
    claude.wait_exit()

    status = sandbox.status()
    assert sandbox.abg("resume").stdout.splitlines() == [
        f"abg claude --resume {status['claude']['sessionId']}",
        f"abg codex resume {status['codex']['threadId']}",
    ]
    sandbox.terminal("abg", "resume", "claude", "--safe").wait_for("Noted.")
    sandbox.terminal("abg", "resume", "codex").wait_for("testing the bridge")
