"""What Codex says on its way to Claude. Both agents here are stand-ins."""

import os
import re
import signal
from pathlib import Path

import pytest

from bridge.standins.script import Burst, Say


def numbers(text):
    return [int(number) for number in re.findall(r"^note (\d+)$", text.replace("[IMPORTANT] ", ""), re.MULTILINE)]


def read_all(claude):
    pages = []
    while "No unread" not in (text := claude.call("get_messages").text):
        assert len(text) < 45_000
        pages.append(text)
    return pages


@pytest.mark.parametrize("route", ["channel", "socket"])
def test_250_messages_sent_while_claude_is_away_arrive_in_order_across_a_crash(standin, route):
    standin.codex_script.on("flood", Burst(250, "[IMPORTANT] note "))
    standin.abg("send", "codex", "flood", "--wait")
    standin.kill_daemon()
    claude = standin.standin_claude(**({"client_name": "claude-code", "inbox": True} if route == "socket" else {}))
    claude.wait_for_push("note 249")
    assert {push.route for push in claude.pushes} == {route}
    assert numbers("\n".join(push.text for push in claude.pushes)) == list(range(250))
    # The pushes were ignored, so all of it is still unread.
    assert standin.status()["queued"]["claude"] == 250
    pages = read_all(claude)
    assert numbers("\n".join(pages)) == list(range(250))
    assert len(standin.history(to="claude", state="delivered")) == 250


def test_quiet_messages_wait_for_a_waking_one_and_filtered_ones_only_reach_the_log(standin):
    standin.codex_script.on(
        "first", Say("thinking", "commentary"), " [status] halfway", "[FYI] aside", "for the person"
    )
    standin.codex_script.on("second", "[IMPORTANT] wake up")
    claude = standin.standin_claude()
    standin.abg("send", "codex", "first", "--wait")
    assert [m["state"] for m in standin.history(to="claude")] == ["queued", "queued", "filtered", "queued"]
    standin.abg("send", "codex", "second")
    claude.wait_for_push("wake up")
    bodies = [push.text.split("\n")[1] for push in claude.pushes]
    assert bodies == ["thinking", " [status] halfway", "for the person", "[IMPORTANT] wake up"]


@pytest.mark.parametrize("how", ["require_reply", "full mode"])
def test_everything_wakes_when_asked(standin, how):
    standin.codex_script.on("go", "[FYI] aside")
    claude = standin.standin_claude(env={"AGENTBRIDGE_FILTER_MODE": "full"} if how == "full mode" else None)
    claude.call("reply", text="go", require_reply=how == "require_reply")
    claude.wait_for_push("[FYI] aside")


def test_a_reply_that_needs_no_answer_is_promised_no_wake_up(standin):
    standin.codex_script.on("go", "[FYI] aside")
    claude = standin.standin_claude()
    assert "wake" not in claude.call("reply", text="go", require_reply=False).text
    standin.wait_for(lambda: standin.history(text="[FYI] aside", state="filtered"))
    assert "Codex's answer will wake you" in claude.call("reply", text="go").text
    claude.wait_for_push("[FYI] aside")


def test_naming_a_message_in_a_reply_is_its_receipt(standin):
    claude = standin.standin_claude()
    standin.codex_script.on("thanks", "[FYI] welcome")
    sent = standin.abg_json("send", "claude", "hello")
    assert claude.wait_for_push("hello").meta["source_type"] == "human"
    claude.call("reply", text="thanks", in_reply_to=sent["id"])
    assert standin.history(id=sent["id"])[0]["state"] == "delivered"


def test_a_cancelled_get_messages_leaves_the_mail_unread(standin):
    claude = standin.standin_claude()
    standin.abg("send", "claude", "keep me")
    claude.wait_for_push("keep me")
    daemon = standin.status()["daemon"]["pid"]
    os.kill(daemon, signal.SIGSTOP)
    claude.cancel(claude.start("get_messages"))
    claude.mcp.request("ping", {}).result()
    os.kill(daemon, signal.SIGCONT)
    assert "keep me" in claude.call("get_messages").text


def test_a_very_long_answer_is_stored_whole_and_can_be_paged(standin):
    answer = "".join(f"{n:09}\n" for n in range(500_000))
    standin.codex_script.on("long", answer)
    claude = standin.standin_claude()
    claude.call("reply", text="long")
    push = claude.wait_for_push("goes on")
    assert Path(re.search(r"in the file (\S+)", push.text)[1]).read_text() == answer
    assert standin.history(to="claude")[0]["text"] == answer
    last = claude.call("get_messages", message_id=push.meta["message_id"], offset=len(answer) - 20)
    assert "000499998\n000499999" in last.text


def test_ignored_pushes_earn_three_reminders_and_then_the_person_is_told(standin):
    env = {"AGENTBRIDGE_REMINDER_SECONDS": "0.1", "AGENTBRIDGE_PUSH": "channel"}
    claude = standin.standin_claude(client_name="claude-code", inbox=True, env=env)
    claude.call("reply", text="ping")
    standin.wait_for(lambda: [entry["kind"] for entry in standin.status()["attention"]] == ["unread"])
    assert [push.route for push in claude.pushes] == ["channel", "socket", "socket", "socket"]
    claude.call("get_messages")
    standin.wait_for(lambda: not standin.status()["attention"])


def test_a_second_live_claude_is_refused_until_the_first_leaves(standin):
    first = standin.standin_claude()
    first.call("get_messages")
    second = standin.standin_claude()
    assert "already attached" in second.call("reply", text="me too").text
    assert not first.call("get_messages").is_error
    first.close()
    assert not second.call("get_messages").is_error
    assert standin.history() == []


def test_a_frozen_claude_is_replaced_and_the_newcomer_gets_the_backlog(standin):
    standin.env["AGENTBRIDGE_LIVENESS_PROBE_TIMEOUT_MS"] = "1500"
    frozen = standin.standin_claude()
    frozen.call("get_messages")
    [server] = [p for p in standin.processes() if p.cmdline()[-1:] == ["mcp"]]
    server.suspend()
    try:
        standin.abg("send", "claude", "are you there")
        newcomer = standin.standin_claude()
        newcomer.wait_for_push("are you there")
    finally:
        server.resume()
    assert "already attached" in frozen.call("get_messages").text


def test_a_push_is_not_repeated_after_a_crash_of_the_daemon(standin):
    claude = standin.standin_claude()
    standin.abg("send", "claude", "one")
    claude.wait_for_push("one")
    standin.kill_daemon()
    standin.abg("send", "claude", "two")
    claude.wait_for_push("two")
    assert len(claude.pushes) == 2
