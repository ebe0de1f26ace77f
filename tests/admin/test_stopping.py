"""`abg kill`, and a daemon that ends by itself. Nothing may be left running."""

import os
import shutil
import signal

import psutil
import pytest

from bridge.admin import lifecycle
from store.pairs import pair_at
from tests.admin.support import alive, as_plain_user, busy, checks, pair_dir, refusal
from tests.harness import ABG, CODEX_READY


@pytest.mark.parametrize("mishap", [signal.SIGKILL, signal.SIGSTOP], ids=["crashed", "frozen"])
def test_kill_leaves_nothing_whatever_became_of_the_daemon(standin, mishap):
    gate = standin.gate()
    standin.codex_script.on("build", standin.command_until(gate))
    standin.abg("send", "codex", "build")
    standin.wait_for(gate.reached)
    os.kill(standin.status()["daemon"]["pid"], mishap)
    assert "Stopped" in standin.abg("kill").stdout
    assert standin.processes() == []


def test_a_running_claude_does_not_bring_a_killed_pair_back(standin):
    claude = standin.standin_claude()
    claude.call("reply", text="first")
    standin.abg("kill")
    refused = claude.call("reply", text="second")
    assert refused.is_error and "abg start" in refused.text
    assert not standin.status()["daemon"]["running"]
    standin.abg("start")
    assert not claude.call("reply", text="third").is_error


def test_kill_takes_one_pair_or_those_of_the_directory(standin):
    ids = [standin.abg_json("start", "--pair", name)["pairId"] for name in ("a", "b", "c")]
    assert standin.abg_json("kill", "--pair", "b")["stopped"] == [ids[1]]
    assert standin.abg_json("kill", "--pair", "unknown")["stopped"] == []
    assert standin.abg_json("kill", cwd=standin.home)["stopped"] == []
    assert "one or the other" in refusal(standin.abg("kill", "--all", "--pair", "a", check=False))
    assert "--pair" in refusal(standin.abg("kill", "a", check=False))
    assert standin.abg_json("kill")["stopped"] == [ids[0], ids[2]]


def test_a_recorded_pid_that_is_now_anothers_is_not_signalled(standin):
    standin.abg("start")
    bystander = standin.spawn("sleep", "600")
    [record] = (pair_dir(standin) / "processes").glob("server_*")
    role, _, birth = record.name.split("_")
    record.with_name(f"{role}_{bystander.pid}_{birth}").touch()
    standin.abg("kill")
    assert bystander.poll() is None


def test_a_read_only_state_directory_is_explained_and_can_still_be_stopped(standin):
    gate, directory = busy(standin), pair_dir(standin)
    directory.chmod(0o500)
    assert "fix its permissions" in refusal(as_plain_user(standin, "restart"))
    assert "chmod u+rwX" in as_plain_user(standin, "doctor").stdout
    assert "was stopped" in refusal(as_plain_user(standin, "kill"), status=2)
    assert standin.processes() == [] and not gate.is_open()
    assert "permissions" in refusal(as_plain_user(standin, "start"))
    directory.chmod(0o700)
    assert standin.history()[0]["text"] == "long job"


def test_an_idle_daemon_takes_its_app_server_along(standin):
    standin.abg("send", "codex", "hello", "--wait", env={"AGENTBRIDGE_IDLE_SHUTDOWN_MS": "500"})
    standin.wait_for(lambda: not standin.processes())
    assert standin.events(type="daemon.stopped")[-1]["reason"] == "idle"


def test_a_daemon_whose_project_is_gone_exits_even_in_mid_turn(standin):
    busy(standin, env={"AGENTBRIDGE_IDLE_SHUTDOWN_MS": "500"})
    shutil.rmtree(standin.project)
    standin.project = standin.home
    standin.wait_for(lambda: not standin.processes())


@pytest.mark.real
def test_an_open_tui_keeps_the_daemon_and_kill_ends_it_without_its_launcher(sandbox):
    sandbox.use_real_codex()
    sandbox.abg("start")
    # The shell stays, so that the terminal does not hang up when the launcher dies.
    terminal = sandbox.terminal("sh", "-c", "abg codex; exec sleep 600")
    terminal.wait_for(CODEX_READY)
    [launcher] = psutil.Process(terminal.pid).children()
    [tui] = launcher.children()
    sandbox.abg("start", env={"AGENTBRIDGE_IDLE_SHUTDOWN_MS": "100"})
    launcher.kill()
    before = sandbox.status()
    # A second pair, with no terminal, shows that more than enough idle time has passed.
    sandbox.abg("start", "--pair", "control", env={"AGENTBRIDGE_IDLE_SHUTDOWN_MS": "1500"})
    sandbox.wait_for(lambda: not sandbox.status("--pair", "control")["daemon"]["running"])
    assert sandbox.status()["daemon"] == before["daemon"]
    assert f"(pid {tui.pid}) was left behind" in checks(sandbox)["stray processes"]["detail"]
    sandbox.abg("kill")
    assert not alive(tui.pid)
    assert [process.pid for process in sandbox.processes()] == [terminal.pid]


@pytest.mark.real
def test_kill_ends_the_claude_of_a_dead_run_and_resume_opens_its_session(standin):
    standin.use_real_claude()
    standin.run("git", "init")
    standin.run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "--allow-empty", "-m", "Begin")
    (spec := standin.root / "spec.md").write_text("# Paint the fence\n\n- [ ] It is white.\n")
    gate = standin.gate()
    standin.claude_script.on("Paint the fence", standin.command_until(gate), once=True)
    runner = standin.spawn(ABG, "run", spec, "--to", "claude", "--unattended")
    standin.wait_for(gate.reached)
    session = standin.wait_for(lambda: standin.status()["claude"]["sessionId"])
    runner.kill()
    runner.wait()
    standin.abg("kill")
    assert standin.processes() == []
    assert f"--resume {session}" in standin.abg("resume").stdout
    standin.terminal("abg", "resume", "claude").wait_for("Paint the fence")


def test_a_slow_kill_still_counts_a_daemon_that_left_at_its_mark(standin, monkeypatch):
    standin.abg("start")
    agents_of = lifecycle.agents_of

    def once_all_has_ended(pair):
        standin.wait_for(lambda: not standin.processes())
        return agents_of(pair)

    monkeypatch.setattr(lifecycle, "agents_of", once_all_has_ended)
    assert lifecycle.kill(pair_at(str(standin.project), "main", str(standin.state)))
