"""Alerts, through a real daemon. The desktop's notifier is a stand-in script."""

import json
import sys
import time

import anyio
import psutil
import pytest

from bridge.daemon import notifiers
from bridge.standins.script import Limit
from protocol.events import attention, resumes, runs, tasks
from protocol.visible import safe
from tests.views.logs import HOSTILE, pair_of, writing

KEEP = "cat >> alerts.jsonl"


def received(sandbox):
    path = sandbox.home / "alerts.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def settled(sandbox, count):
    sandbox.wait_for(lambda: len(sandbox.events(type="alert.settled")) >= count, f"{count} settled alerts")
    return [(event["route"], event["outcome"]) for event in sandbox.events(type="alert.settled")]


def test_a_question_alerts_once_on_each_route_and_stays_text(standin):
    notifier = standin.bin / ("osascript" if sys.platform == "darwin" else "notify-send")
    notifier.write_text('#!/bin/sh\nfor word; do :; done; printf "%s\\n" "$word" >> banners\n')
    notifier.chmod(0o755)
    standin.env["OPENAI_API_KEY"] = "dummy"
    claude = standin.standin_claude()
    # The daemon runs already, so the command reaches it through the launcher.
    standin.abg("start", env={"AGENTBRIDGE_ALERT_COMMAND": f"{KEEP}; env > environment"})
    claude.call("ask_person", question=HOSTILE)
    assert sorted(settled(standin, 2)) == [("command", "sent"), ("desktop", "sent")]
    [alert] = received(standin)
    assert (alert["kind"], alert["reason"], alert["command"]) == ("needed", "question", "abg answer a1 TEXT")
    assert safe(HOSTILE) in alert["text"]
    banner = (standin.home / "banners").read_text()
    assert "\x1b" not in banner and ("&lt;script&gt;" in banner or sys.platform == "darwin")
    assert "OPENAI_API_KEY" not in (standin.home / "environment").read_text()
    assert not list(standin.root.rglob("owned"))

    standin.kill_daemon()
    standin.abg("pause")  # The person's own pause is no news to them.
    claude.call("ask_person", question="And this?")
    standin.wait_for(lambda: standin.events(type="alert.settled", route="desktop")[1:])
    assert (standin.home / "banners").read_text().count("\n") == 2


def test_a_quota_pause_and_its_end_alert_by_the_users_config(standin):
    for place, command in {
        standin.home / ".config/agentbridge": KEEP,
        standin.project / ".agentbridge": "false",
    }.items():
        place.mkdir()
        (place / "config.json").write_text(json.dumps({"alerts": {"command": command, "desktop": False}}))
    standin.codex_script.on("work", Limit(seconds=3), once=True)
    standin.abg("send", "codex", "work")
    assert settled(standin, 2) == [("command", "sent")] * 2
    assert [(alert["kind"], alert["agent"]) for alert in received(standin)] == [
        ("paused", "codex"),
        ("resumed", "codex"),
    ]


def test_the_projects_command_never_runs_and_no_notifier_is_no_failure(standin):
    (standin.project / ".agentbridge").mkdir()
    (standin.project / ".agentbridge/config.json").write_text(json.dumps({"alerts": {"command": KEEP}}))
    with writing(pair_of(standin)) as scribe:
        scribe.note(attention.AttentionRaised("a1", "question", "Well?", "claude"))
    standin.abg("start", env={"PATH": standin.bin})
    [due] = standin.wait_for(lambda: standin.events(type="alert.due"))
    assert due["routes"] == []


def test_what_a_dead_daemon_owed_is_sent_in_order(standin):
    with writing(pair_of(standin), hours_ago=30) as scribe:
        scribe.note(resumes.PauseBegan("claude", "Too old to be news."), resumes.PauseEnded("claude"))
        scribe.at = time.time()
        for task in ("t1", "t2"):
            scribe.note(tasks.TaskAdded(task, f"Title of {task}", "", (), (), "human"))
        scribe.note(tasks.TaskEnded("t1", "approved"), runs.RunEnded("t1", 1, "approved"))
        scribe.note(tasks.TaskParked("t2", "round_limit"), attention.AttentionRaised("a1", "round_limit", "Parked."))
        scribe.note(attention.HoldPlaced("h2", "loop_guard", "They only talk."))
    standin.abg("start", env={"AGENTBRIDGE_ALERT_COMMAND": KEEP, "AGENTBRIDGE_ALERT_DESKTOP": "0"})
    settled(standin, 3)
    assert [(alert["kind"], alert["reason"], alert["text"]) for alert in received(standin)] == [
        ("ended", "approved", "Title of t1"),
        ("needed", "round_limit", "Parked."),
        ("needed", "loop_guard", "They only talk."),
    ]


def test_a_hanging_then_failing_command_holds_up_nothing_and_is_retried_by_the_next_daemon(standin):
    command = f"touch called; until [ -e go ]; do sleep 0.05; done; [ -e mended ] && {KEEP}"
    standin.env |= {"AGENTBRIDGE_ALERT_COMMAND": command, "AGENTBRIDGE_ALERT_DESKTOP": "0"}
    claude = standin.standin_claude()
    claude.call("ask_person", question="Well?")
    standin.wait_for((standin.home / "called").exists)
    assert standin.abg("send", "codex", "ping", "--wait").stdout == "echo: ping\n"
    (standin.home / "go").touch()
    standin.wait_for(lambda: standin.events(type="alert.failed"))
    claude.close()
    standin.abg("kill")
    (standin.home / "mended").touch()
    standin.abg("start")
    assert settled(standin, 1) == [("command", "sent")]
    assert len(received(standin)) == 1


def test_retries_end_once_the_person_has_answered(standin):
    standin.env |= {"AGENTBRIDGE_ALERT_COMMAND": "false", "AGENTBRIDGE_ALERT_DESKTOP": "0"}
    standin.standin_claude().call("ask_person", question="Well?")
    standin.abg("answer", "a1", "Yes.")
    assert settled(standin, 1) == [("command", "moot")]


def test_a_command_that_never_ends_is_killed(monkeypatch):
    monkeypatch.setattr(notifiers, "TIMEOUT_SECONDS", 0.2)
    before = set(psutil.Process().children())
    call = notifiers.Call(["/bin/sh", "-c", "sleep 600"], b"x" * 1_000_000)
    assert "did not end" in anyio.run(notifiers.place, call, {"PATH": "/bin:/usr/bin"})
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(("platform", "body"), [("darwin", '-e "<b>\\n'), ("linux", '-e "&lt;b&gt;\\\\n')])
def test_a_banners_text_is_one_inert_argument(tmp_path, platform, body):
    for name in ("osascript", "notify-send"):
        (tmp_path / name).touch(0o755)
    alert = {"title": "Codex paused", "cwd": "/project", "text": '-e "<b>\\n'}
    assert notifiers.banner(alert, str(tmp_path), platform)[-2:] == ["Codex paused · project", body]
