"""Restarts."""

import os
import signal

import pytest

from tests.admin.support import alive, background, busy, ran, refusal, said
from tests.harness import CODEX_READY


def pids(sandbox):
    status = sandbox.status()
    return status["daemon"]["pid"], status["codex"]["pid"]


def waiting_restart(sandbox, *args):
    restart = background(sandbox, "restart", *args)
    assert "Waiting for Codex's turn" in restart.stderr.readline()
    return restart


@pytest.mark.real
def test_a_restart_waits_for_the_turn_and_the_thread_the_queue_and_the_tui_carry_on(sandbox):
    sandbox.use_real_codex()
    tui = sandbox.terminal("abg", "codex")
    tui.wait_for(CODEX_READY)
    thread = sandbox.wait_for(lambda: sandbox.status()["codex"]["threadId"])
    gate, before = busy(sandbox), pids(sandbox)
    for number in range(3):
        sandbox.abg("send", "codex", f"queued {number}")
    restart = waiting_restart(sandbox)
    assert "under way" in refusal(sandbox.abg("restart", "daemon", "--now", check=False))
    assert pids(sandbox) == before
    gate.open()
    assert restart.wait() == 0, restart.stderr.read()
    assert not any(map(alive, before)) and all(pids(sandbox))
    said(sandbox, "queued 2")
    sandbox.abg("send", "codex", "afterwards", "--wait")
    tui.wait_for("afterwards")
    assert sandbox.events(type="server.exited")[0]["seq"] < sandbox.events(type="turn.started")[1]["seq"]
    assert ran(sandbox) == ["long job", "queued 0", "queued 1", "queued 2", "afterwards"]
    assert {event["status"] for event in sandbox.events(type="turn.ended")} == {"completed"}
    assert sandbox.status()["codex"]["threadId"] == thread
    sandbox.abg("kill")
    tui.wait_exit()
    assert sandbox.processes() == []


def test_now_cuts_the_turn_which_is_then_continued(standin):
    standin.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    gate, (daemon, server) = busy(standin), pids(standin)
    standin.abg("restart", "codex", "--now")
    assert pids(standin)[0] == daemon and not alive(server)
    assert "restarted" in standin.events(type="server.exited")[0]["detail"]
    gate.open()
    standin.wait_for(lambda: standin.events(type="ask.settled", outcome="answered"))


def test_a_change_of_the_configuration_meanwhile_stops_the_restart(standin):
    gate, before = busy(standin), pids(standin)
    restart = waiting_restart(standin)
    (standin.codex_home / "config.toml").write_text('model = "other"\n')
    gate.open()
    assert restart.wait() == 1 and "config.toml changed meanwhile" in restart.stderr.read()
    assert pids(standin) == before


def test_a_restart_that_is_given_up_frees_the_queue_and_keeps_the_persons_pause(standin):
    gate, before = busy(standin), pids(standin)
    restart = waiting_restart(standin, "codex")
    assert [entry["kind"] for entry in standin.status()["attention"]] == ["restart"]
    restart.kill()
    standin.wait_for(lambda: standin.status()["attention"] == [])
    assert pids(standin) == before
    standin.abg("pause", "codex")
    gate.open()
    standin.abg("restart", "codex")
    assert [entry["kind"] for entry in standin.status()["attention"]] == ["pause"]


def test_what_would_fail_is_found_before_anything_stops(standin):
    standin.abg("start")
    before = pids(standin)
    (config := standin.project / ".agentbridge/config.json").parent.mkdir()
    config.write_text("{,}")
    assert "line 1" in refusal(standin.abg("restart", "daemon", check=False))
    config.unlink()
    (toml := standin.codex_home / "config.toml").write_text("model =")
    assert "not valid TOML" in refusal(standin.abg("restart", check=False))
    toml.unlink()
    (standin.bin / "codex").write_text("#!/bin/sh\necho codex-cli 0.40.0\n")
    assert "older than" in refusal(standin.abg("restart", "codex", check=False))
    (standin.bin / "codex").unlink()
    assert "not on PATH" in refusal(standin.abg("restart", "codex", check=False))
    assert pids(standin) == before


def test_a_silent_daemon_is_not_taken_for_dead(standin):
    standin.abg("start")
    daemon, server = pids(standin)
    os.kill(daemon, signal.SIGSTOP)
    restart, doctor = background(standin, "restart", "daemon"), background(standin, "doctor")
    assert standin.abg_json("watchdog")["pairs"][0]["reason"] == "its daemon is running"
    assert f"alive (pid {daemon}), but gave no answer" in doctor.stdout.read()
    assert restart.wait() == 1 and "--now" in restart.stderr.read()
    assert pids(standin) == (daemon, server)
    standin.abg("restart", "daemon", "--now")
    assert not alive(daemon) and pids(standin)[1] == server


def test_a_restart_from_another_shell_keeps_the_settings_the_keys_and_the_threads(standin):
    launched = {"AGENTBRIDGE_LOOP_GUARD_ROUNDS": "7", "OPENAI_API_KEY": "dummy-secret"}
    standin.abg("start", env=launched)
    standin.abg("restart", env={"CODEX_HOME": standin.root})
    [server] = [process for process in standin.processes() if process.pid == pids(standin)[1]]
    assert standin.events(type="attention.raised") == []
    assert server.environ().items() >= {"OPENAI_API_KEY": "dummy-secret", "CODEX_HOME": str(standin.codex_home)}.items()
    configured = [event for event in standin.events() if "settings" in event]
    assert configured[-1]["settings"]["loopGuardRounds"] == 7
    assert not any(b"dummy-secret" in path.read_bytes() for path in standin.state.rglob("*") if path.is_file())
