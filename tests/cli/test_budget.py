"""The status line and `abg budget simulate`, as installed, and the benchmark."""

import json
import os
import signal
from pathlib import Path

from benchmarks.budget import Run
from bridge.views.budget_simulation import simulate
from tests.daemon.wired import Running, ahead

CASES = Path(__file__).parent.parent / "core" / "budget" / "cases.jsonl"
OWN = "AGENTBRIDGE_OWN_STATUS_LINE"


def test_the_status_line_shows_no_error_and_needs_no_daemon(standin):
    pair = Running(standin)

    def shown(payload, own=None):
        result = pair.status_line(payload, env={OWN: own})
        assert result.stderr == ""
        return result.stdout

    assert shown({}).startswith("abg main · Codex")
    daemon = standin.status()["daemon"]["pid"]
    os.kill(daemon, signal.SIGSTOP)
    try:
        assert shown({}).startswith("abg main")
        assert shown('{"model": "é"}', "cat; yes | head -1; exit 3") == '{"model": "é"}y\n'
    finally:
        os.kill(daemon, signal.SIGCONT)
    standin.kill_daemon()
    windows = ({"used_percentage": -5, "resets_at": ahead()}, {"used_percentage": 95, "resets_at": 1000}, [])
    for bad in ("", '{"rate_limits": NaN', *({"rate_limits": {"five_hour": window}} for window in windows)):
        assert shown(bad, "echo mine") == "mine\n"
    assert pair.claude_reads(42, ahead()).stdout.startswith("abg main")
    assert not standin.status()["daemon"]["running"]
    standin.abg("start")
    budget = standin.abg_json("budget")["budget"]
    assert (budget["phase"], budget["claude"]["gateUtil"], budget["claude"]["source"]) == ("normal", 42, "status-line")
    assert standin.abg("statusline", standin.root / "gone", input="{}", env={OWN: "echo mine"}).stdout == "mine\n"


def test_status_and_budget_say_why_an_agent_is_paused(standin):
    pair = Running(standin)
    pair.claude_reads(95, ahead())
    shown = standin.wait_for(lambda: "pause line" in (text := standin.abg("status").stdout) and text)
    assert "Claude is paused: 5-hour window at 95%" in shown and "expected to resume" in shown
    explained = standin.abg("budget", "--explain").stdout
    assert "Claude is paused" in explained and "Claude tripped" in explained


def test_simulate_needs_no_pair_and_names_a_bad_line(sandbox):
    lines = sandbox.abg("budget", "simulate", CASES).stdout.splitlines()
    assert [json.loads(line)["name"] for line in lines] == [case["name"] for case in simulate(CASES.read_text())]
    case = '{"name": "near", "steps": [{"now": 1000, "codex": {"util": 91, "reset_epoch": 5000}}]}'
    result = sandbox.abg("budget", "simulate", "-", input=f"{case}\nnonsense\n", check=False)
    assert json.loads(result.stdout)["snapshots"][0]["gateState"] == "closed"
    assert result.returncode == 1
    assert "line 2" in result.stderr
    assert not any(sandbox.state.iterdir())


def test_the_benchmark_repeats_itself_and_the_core_cuts_fewer_turns_than_no_coordination():
    ours, again, none = (
        Run("heavy", "claude", policy, "seed", 1, False).play()
        for policy in ("AgentBridge", "AgentBridge", "no coordination")
    )
    assert ours == again
    assert ours.cut < none.cut
    assert 85 < ours.weeks[0] < none.weeks[0]
