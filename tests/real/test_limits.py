"""Limits and resumes on the real Codex and the real Claude Code, against mock models."""

import contextlib
import os
import re
import shutil
import signal
import sqlite3

import pytest

from bridge.standins.script import CallTool, Limit, RateLimits, Window, WriteFile
from tests.daemon.wired import Running, ahead, write_whole
from tests.harness import CLAUDE_READY

pytestmark = pytest.mark.real

RESUME = "Your quota allows work again"


def test_a_429_pauses_the_pair_and_one_resume_runs_after_the_reset_though_the_daemon_was_killed(sandbox):
    model = sandbox.use_real_codex()
    model.respond(lambda request: [Limit(ahead(5))] if "big job" in request.text else None)
    sandbox.codex_script.on(RESUME, "All of it is done.")
    pair, claude = Running(sandbox), sandbox.standin_claude()
    claude.call("reply", text="big job")
    claude.wait_for_push("Codex is paused")
    refusal = claude.call("reply", text="anything else")
    assert refusal.is_error
    assert "budget_paused" in str(refusal.raw)
    sandbox.kill_daemon()
    claude.wait_for_push("All of it is done.")
    claude.wait_for_push("takes messages again")
    assert len(model.requests) == 2
    assert model.saw(RESUME)[0].mentions("big job")
    assert pair.wait("resume.claimed")["at"] >= pair.wait("budget.limit_hit")["until"]
    assert [event["outcome"] for event in pair.events("resume.tombstoned")] == ["resumed"]


def codex_at_its_limit(sandbox):
    """The reset is far off, and the tests open the gate with an override, so that no step races the clock."""
    model = sandbox.use_real_codex()
    sandbox.codex_script.on("big job", Limit(ahead()), once=True)
    pair = Running(sandbox)
    sandbox.abg("send", "codex", "big job")
    pair.wait("turn.ended", status="limited")
    return model, pair


def wait_for_the_resume(pair):
    pair.wait("turn.ended", status="completed")
    assert len(pair.events("resume.claimed")) == len(pair.events("resume.tombstoned")) == 1
    assert [event["outcome"] for event in pair.events("ask.settled")] == ["answered"] * 2


def copy_log(source, target, through):
    """As if the daemon had died just after event `through`."""
    for suffix in ("", "-wal", "-shm"):
        target.with_name(target.name + suffix).unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(source)) as old, contextlib.closing(sqlite3.connect(target)) as new:
        old.backup(new)
        (trigger,) = new.execute("SELECT sql FROM sqlite_master WHERE name = 'events_last'").fetchone()
        new.executescript(
            f"DROP TRIGGER events_last; DELETE FROM events WHERE seq > {through}; DELETE FROM snapshots; {trigger}"
        )


def test_a_crash_after_any_event_between_claim_and_tombstone_leaves_exactly_one_resume_turn(sandbox):
    model, pair = codex_at_its_limit(sandbox)
    whole, unresumed = sandbox.root / "whole.db", sandbox.root / "codex-before"
    shutil.copytree(sandbox.codex_home, unresumed, symlinks=True, ignore=shutil.ignore_patterns("tmp", ".tmp"))
    sandbox.abg("continue", "--override", "10m")
    wait_for_the_resume(pair)
    claim, tombstone = pair.wait("resume.claimed"), pair.wait("resume.tombstoned")
    sent = pair.wait("message.sent", ids=[claim["id"]])
    copy_log(pair.log, whole, tombstone["seq"])

    # Codex has run the resume, so the new daemon must find the receipt and send nothing.
    for seq in range(sent["seq"], tombstone["seq"] + 1):
        sandbox.kill_daemon()
        copy_log(whole, pair.log, seq)
        sandbox.abg("start")
        wait_for_the_resume(pair)
        assert len(model.saw(RESUME)) == 1, f"after event {seq}"

    # Codex has not seen it, so the new daemon must send it.
    for seq in range(claim["seq"], sent["seq"] + 1):
        sandbox.abg("kill")
        shutil.rmtree(sandbox.codex_home)
        shutil.copytree(unresumed, sandbox.codex_home, symlinks=True)
        copy_log(whole, pair.log, seq)
        model.requests.clear()
        sandbox.abg("start")
        wait_for_the_resume(pair)
        assert [RESUME in request.text for request in model.requests] == [True], f"after event {seq}"


def test_a_resume_that_is_on_its_way_when_the_daemon_dies_runs_once(sandbox):
    model, pair = codex_at_its_limit(sandbox)
    server = os.getpgid(sandbox.status()["codex"]["pid"])
    os.killpg(server, signal.SIGSTOP)
    try:
        sandbox.abg("continue", "--override", "10m")
        pair.wait("message.sent", ids=[pair.wait("resume.claimed")["id"]])
        sandbox.kill_daemon()
    finally:
        os.killpg(server, signal.SIGCONT)
    sandbox.abg("start")
    wait_for_the_resume(pair)
    assert len(model.saw(RESUME)) == 1


def test_codex_takes_a_tier_a_slowdown_and_a_resume_with_its_checkpoint(sandbox):
    model, script, reset = sandbox.use_real_codex(), sandbox.codex_script, ahead()
    tiers = {"full": {"model": "mock-model"}, "eco": {"model": "mock-small"}}
    write_whole(sandbox.project / ".agentbridge/config.json", {"budget": {"codexTierControl": 1, "codexTiers": tiers}})
    script.on("first", RateLimits(Window(81, reset)), "One.")
    script.on("second", RateLimits(Window(93, reset)), CallTool("get_budget"), sandbox.gate(), "Never said.")
    script.on("Finish the step", WriteFile(".agent/checkpoint.md", "Next: step 3"), "Stopped.")
    script.on(RESUME, RateLimits(Window(2, reset + 18000)), "Two.")
    pair, claude = Running(sandbox), sandbox.standin_claude()
    claude.call("reply", text="first")
    claude.wait_for_push("One.")
    claude.call("reply", text="second")
    claude.wait_for_push("Codex is paused")
    assert "Codex: read" in "".join(model.saw("pause line")[0].tool_results.values())
    sandbox.abg("continue", "--override", "10m")
    claude.wait_for_push("Two.")
    assert "Next: step 3" in model.saw(RESUME)[0].text
    claude.call("reply", text="third")
    claude.wait_for_push("third")
    models = [model.saw(text)[0].body["model"] for text in ("first", "second", RESUME, "third")]
    assert models == ["mock-model", "mock-small", "mock-small", "mock-model"]
    assert {event["status"] for event in pair.events("turn.ended")} == {"completed"}


def test_claude_code_is_slowed_down_hands_off_and_acknowledges_its_resume(standin):
    model = standin.use_real_claude(statusLine={"type": "command", "command": "grep -o session_id | tr a-z A-Z"})
    script, gate = standin.claude_script, standin.gate()

    @model.respond
    def acknowledge(request):
        found = re.search(r'resume_id "([^"]+)"', request.text)
        return found and [CallTool("ack_resume", {"resume_id": found[1]}), "Back at work."]

    script.on("big job", gate, CallTool("get_budget"), "Never said.", once=True)
    script.on("Finish the step", WriteFile(".agent/checkpoint.md", "Next: step 3"), "Stopped.", once=True)
    script.on("Hand any work", CallTool("reply", {"text": "the rest"}), "Handed over.", once=True)
    pair, tui = Running(standin), standin.terminal("abg", "claude")
    tui.wait_for("SESSION_ID")
    tui.wait_for(CLAUDE_READY)
    pair.wait("agent.attached", agent="claude")
    tui.type_line("big job")
    standin.wait_for(gate.reached)
    pair.claude_reads(93, ahead())
    pair.wait("message.sent", to="claude")
    gate.open()
    tui.wait_for("Handed over.")
    assert model.saw("93% used")
    [answer] = standin.wait_for(lambda: standin.history(from_="codex"))
    standin.wait_for(lambda: any(answer["id"] in held["ids"] for held in standin.events(type="message.held")))

    pair.claude_reads(1, ahead(18000))
    tui.wait_for("Back at work.")
    assert pair.wait("resume.tombstoned")["outcome"] == "resumed"
    (resumed,) = model.saw(RESUME)
    assert "Next: step 3" in resumed.text
    assert "echo:" in resumed.text
