"""The budget in a running daemon. Both agents, and the guard, are stand-ins."""

import asyncio
import json
import threading
import time

from bridge.agents.quota import account
from bridge.core import commands
from bridge.daemon.quota import QuotaFeed
from bridge.runtime.engine import Engine
from bridge.standins.script import Limit, RateLimits, Window
from protocol import quota
from store.pairs import pair_at, register
from tests.core.budget.driver import DAY, HOUR
from tests.daemon.wired import Running, ahead, install_probe, write_whole

RESUME = "Your quota allows work again"
OTHER = ("--pair", "other")


def probe_says(sandbox, agent, *buckets):
    output = {"ok": True, "util": max(b["util"] for b in buckets), "fetched_at": time.time(), "buckets": buckets}
    write_whole(sandbox.root / f"{agent}.json", output)


def five_hour(used, reset):
    return {"id": "five_hour", "util": used, "reset_epoch": reset}


def test_the_daemon_stays_up_for_an_owed_resume_and_leaves_after_it(standin):
    pair = Running(standin)
    standin.codex_script.on("warm up", gate := standin.gate(), "Ready.")
    standin.abg("send", "codex", "warm up")
    standin.wait_for(gate.reached)
    write_whole(standin.project / ".agentbridge/config.json", {"idleShutdownSeconds": 0.1})
    standin.abg("send", "codex", "big job")
    standin.codex_script.on("big job", Limit(seconds=4), once=True)
    gate.open()
    stopped = pair.wait("daemon.stopped")
    assert stopped["reason"] == "idle"
    assert pair.events("resume.tombstoned", outcome="resumed")
    assert pair.events("config.changed")[-1]["seq"] < pair.wait("pause.began")["seq"]


def test_the_engine_notices_a_reset_that_passed_while_its_timer_slept(tmp_path):
    register(pair := pair_at(str(tmp_path), "main", str(tmp_path / "state")))

    async def sleep_through_the_reset():
        engine, now = Engine(pair), time.time()
        engine.tell(commands.Begin("codex", "thread", "turn"))
        await engine.ask(commands.Finish("codex", "thread", "turn", "limited", reset_at=now + HOUR))
        assert engine.state.agents["codex"].pause
        engine.clock = lambda: now + 8 * HOUR  # The event loop's clock is not moved.
        engine.tick()
        await asyncio.sleep(0)
        engine.close()
        return engine.state.agents["codex"].pause

    assert asyncio.run(sleep_through_the_reset()) is None


def test_the_loop_runs_while_a_reading_waits_for_the_accounts_lock(tmp_path, monkeypatch):
    register(pair := pair_at(str(tmp_path), "main", str(tmp_path / "state")))
    loop_ran = threading.Event()
    waits = []
    monkeypatch.setattr(account, "_acquire", lambda lock: waits.append(loop_ran.wait(10)))
    monkeypatch.setattr(QuotaFeed, "keep_polling", lambda feed: asyncio.sleep(0))

    async def share_a_reading():
        engine, now = Engine(pair), time.time()
        feed = QuotaFeed(engine, codex=None, environment=None)
        running = asyncio.create_task(feed.run())
        await engine.ask(commands.TakeReading("codex", quota.Reading("codex", now, quota.Window(40, now + HOUR))))
        await asyncio.sleep(0.05)
        loop_ran.set()
        while not feed.accounts["codex"].latest():
            await asyncio.sleep(0.01)
        running.cancel()
        engine.close()

    asyncio.run(share_a_reading())
    assert waits == [True]


def test_an_unacknowledged_resume_becomes_one_hint_at_the_next_session_start(standin):
    standin.env["AGENTBRIDGE_RESUME_ACK_TIMEOUT_MS"] = "50"
    pair, claude = Running(standin), standin.standin_claude()
    pair.hook("UserPromptSubmit", prompt="big job", prompt_id="p")
    pair.hook("StopFailure", error="rate_limit")
    assert standin.abg_json("budget")["budget"]["pauseSide"] == "claude"
    standin.abg("continue", "--override", "10m")
    resume = pair.wait("resume.degraded")["id"]
    standin.wait_for(lambda: [push.meta["resume_id"] for push in claude.pushes] == [resume] * 3)
    assert "Resume the turn that was cut short" in pair.hook("SessionStart", session_id="new", source="startup")
    assert "Resume" not in pair.hook("SessionStart", session_id="newer", source="startup")
    assert pair.wait("resume.tombstoned")["outcome"] == "hinted"


def test_pairs_share_the_readings_of_an_account_and_only_of_that_account(standin):
    standin.codex_script.on("work", RateLimits(Window(93, ahead())), "Done.")
    main, _ = Running(standin), Running(standin, *OTHER)
    other, stranger = standin.standin_claude(*OTHER), {"CLAUDE_CONFIG_DIR": standin.root / "another-account"}
    standin.abg("send", "codex", "work", "--wait")
    main.claude_reads(40, ahead())
    main.status_line({"rate_limits": {"five_hour": {"used_percentage": 77, "resets_at": ahead()}}}, env=stranger)
    figures = other.call("get_budget").text
    assert "40% used" in figures
    assert "93% used" in figures
    assert "budget_paused" in str(other.call("reply", text="more").raw)


def test_two_pairs_give_one_notice_of_unused_quota_and_one_resume_of_a_guard_record(standin):
    standin.env |= {"AGENTBRIDGE_BUDGET_IDLE_ADVICE_ACTIVITY_WINDOW_SEC": "0", "AGENTBRIDGE_BUDGET_FRESH_TTL_SEC": "1"}
    install_probe(standin, f"cat {standin.root}/$2.json")
    week = {"id": "seven_day", "util": 10, "reset_epoch": ahead(DAY), "burn_rate_pct_per_hour": 1}
    for agent in ("claude", "codex"):
        probe_says(standin, agent, five_hour(5, ahead()), week | {"burn_confident": True})
    pairs = Running(standin), Running(standin, *OTHER)
    for pair in pairs:
        pair.wait("budget.fingerprinted")
    assert sum(len(pair.events("budget.directed", name="underutilized")) for pair in pairs) == 1

    claudes = standin.standin_claude(), standin.standin_claude(*OTHER)

    def both_poll_until(kind):
        standin.wait_for(lambda: all([c.call("get_budget") for c in claudes] + [p.events(kind) for p in pairs]))

    record = {"status": "paused", "agent": "codex", "session_id": "s", "cwd": str(standin.project), "util": 99}
    write_whole(path := standin.home / ".budget-guard/pending/codex_0123.json", record | {"reset_epoch": ahead()})
    probe_says(standin, "codex", five_hour(99, ahead()))
    both_poll_until("pause.began")
    probe_says(standin, "codex", five_hour(0, ahead(5 * HOUR)))
    both_poll_until("pause.ended")
    (winner,) = [pair for pair in pairs if pair.events("resume.claimed")]
    assert winner.wait("resume.tombstoned")["outcome"] == "resumed"
    standin.wait_for(lambda: winner.events("turn.ended")[-1]["seq"] > winner.wait("resume.tombstoned")["seq"])
    assert sum("agent-quota-guard stopped" in text for text in standin.codex_script.inputs()) == 1
    assert json.loads(path.read_text())["status"] == "paused"


def test_a_probe_that_hangs_or_talks_nonsense_holds_up_nothing(standin):
    standin.codex_script.on("work", RateLimits(Window(250, ahead()), Window(95, ahead(900 * DAY), 10080)), "Done.")
    install_probe(standin, f"[ -e {standin.root}/hang ] && exec sleep 600; echo nonsense")
    pair = Running(standin)
    pair.wait("quota.probe_failed", agent="claude")
    (standin.root / "hang").touch()
    claude = standin.standin_claude()
    claude.call("reply", text="work")
    claude.wait_for_push("Done.")
    figures = claude.call("get_budget").text
    assert "Codex: unknown" in figures
    assert "250 is not a percentage" in figures
    assert "Claude: unknown" in figures
    assert "not JSON" in figures
    assert not pair.events("pause.began")


def test_settings_change_without_a_restart_and_the_past_keeps_its_own(standin):
    path, pair = standin.project / ".agentbridge/config.json", Running(standin)
    pair.claude_reads(80, ahead())
    before = pair.wait("quota.read")["at"]
    write_whole(path, '{"budget":\r\n {"pauseAt": "75"}}\r\n'.encode("utf-16"))
    assert "pause line 75%" in pair.wait("pause.began")["reason"]
    write_whole(path, b'{"budget":\n {"pauseAt": 95,}}')
    standin.abg("pause", "codex")
    shown = standin.abg("budget", "--explain")
    assert "line 2" in shown.stderr
    for words in ("Phase paused", "pause at 75%", "Claude tripped", "80 is at or over", "The person paused Codex"):
        assert words in shown.stdout
    assert len(pair.events("daemon.started")) == 1

    standin.abg("kill")
    past = standin.abg("budget", "--at", before).stdout
    assert "Phase normal" in past
    assert "pause at 90%" in past
    assert standin.abg_json("budget", "--at", before)["budget"]["phase"] == "normal"
    assert standin.abg_json("budget", "--at", "1d")["budget"] is None
    assert standin.abg_json("budget")["budget"]["phase"] == "paused"
    assert "is not a time" in standin.abg("budget", "--at", "yesterday", check=False).stderr
