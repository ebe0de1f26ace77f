"""The watchdog, run as a timer would run it: from elsewhere, with a bare environment."""

import json
import os
import plistlib
import shutil

import psutil
import pytest

from tests.admin.support import DAY, age, busy, pair_dir, said

BARE = {"PATH": "/nowhere", "CODEX_HOME": None}


def visit(sandbox, *args):
    result = sandbox.abg("watchdog", "--json", *args, env=BARE, cwd="/", check=False)
    [row] = json.loads(result.stdout)["pairs"]
    assert result.returncode == (row["action"] in ("asked", "failed"))
    return row["action"], row["reason"]


def test_it_restarts_a_pair_that_lost_all_its_processes_with_work_owed(standin):
    (home := standin.root / "own codex home").mkdir()
    gate = busy(standin, env={"CODEX_HOME": home, "AGENTBRIDGE_RETRY_SECONDS": "0.1"})
    directory = pair_dir(standin)
    standin.kill_daemon()
    standin.kill_app_server()
    gate.open()
    assert visit(standin) == ("none", "it was active in the last 2 minutes")
    age(directory, 300)
    cause = "the daemon died, and a turn is running"
    assert visit(standin, "--dry-run") == ("restart", cause)
    assert not standin.status()["daemon"]["running"]
    assert visit(standin) == ("restarted", cause)
    standin.wait_for(lambda: standin.events(type="ask.settled", outcome="answered"))
    assert psutil.Process(standin.status()["codex"]["pid"]).environ()["CODEX_HOME"] == str(home)
    assert [event["cause"] for event in standin.events(type="watchdog.restarted")] == [cause]
    text = standin.abg("logs").stdout
    assert text.index(cause) < text.rindex("started for")


def test_it_leaves_alone_a_pair_that_owes_nothing_or_was_killed(standin):
    standin.abg("send", "codex", "hello", "--wait")
    directory = pair_dir(standin)
    standin.kill_daemon()
    age(directory, 300)
    assert visit(standin) == ("none", "no work is owed")
    busy(standin)
    standin.abg("kill")
    age(directory, 300)
    assert visit(standin) == ("none", "it was stopped with `abg kill`")


def test_after_three_restarts_in_a_day_it_asks_for_the_person_once(standin):
    alerts = standin.root / "alerts"
    (config := standin.home / ".config/agentbridge/config.json").parent.mkdir()
    config.write_text(json.dumps({"alerts": {"command": f"cat >> {alerts}"}}))
    gate, directory = busy(standin), pair_dir(standin)
    for action in ("restarted", "restarted", "restarted", "asked"):
        standin.kill_daemon()
        age(directory, 300)
        assert visit(standin)[0] == action
    assert visit(standin)[0] == "asked"
    assert [json.loads(line)["reason"] for line in alerts.read_text().splitlines()] == ["restarts"]
    status = standin.status()
    assert not status["daemon"]["running"] and [entry["kind"] for entry in status["attention"]] == ["restarts"]
    age(directory, DAY)
    assert visit(standin, "--dry-run")[0] == "restart"
    standin.abg("start")
    assert standin.status()["attention"] == []
    gate.open()
    said(standin, "Long job done.")
    assert len(alerts.read_text().splitlines()) == 1


def test_the_launchd_agent_runs_the_watchdog(sandbox):
    state = str(sandbox.state / 'a <b> & "c"')
    agent = plistlib.loads(
        sandbox.abg("watchdog", "unit", "launchd", env={"AGENTBRIDGE_STATE_DIR": state}).stdout.encode()
    )
    assert agent["EnvironmentVariables"] == {"AGENTBRIDGE_STATE_DIR": state} and agent["AbandonProcessGroup"]
    assert "no pairs to watch" in sandbox.run(*agent["ProgramArguments"], env=BARE).stderr


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_units(sandbox):
    env = {"AGENTBRIDGE_STATE_DIR": sandbox.state / 'a "b" 100% \\ é'}
    both, paths = sandbox.abg("watchdog", "unit", env=env), []
    for kind in ("service", "timer"):
        paths.append(sandbox.root / f"agentbridge-watchdog.{kind}")
        paths[-1].write_text(text := sandbox.abg("watchdog", "unit", kind, env=env).stdout)
        assert text in both.stdout and os.path.basename(paths[-1]) in both.stderr
    assert "KillMode=process" in both.stdout
    assert "agentbridge-watchdog" not in sandbox.run(shutil.which("systemd-analyze"), "verify", *paths).stderr
