"""The handshake, a turn, and sending to a busy thread."""

import json
import sys

from bridge.standins.script import Burst, CallTool, Say, Usage, WriteFile
from tests.harness import mirror_mcp, wait_for

from .reading import answers, client_ids, refused, settled_history, text_input


def test_bad_requests_are_refused_and_the_connection_stays(codex, tui, thread):
    with refused("Not initialized"):
        codex.connect(name=None).call("thread/loaded/list")
    with refused("requires experimentalApi"):
        codex.connect(experimentalApi=False).call("thread/settings/update", threadId=thread)
    tui.socket.send("{not json")
    with refused("unknown variant") as error:
        tui.call("no/such/method")
    assert error.value.code == -32600
    with refused("missing field `params`"):
        tui.request({"method": "thread/loaded/list"})
    with refused("maximum length of 1048576") as error:
        tui.start_turn(thread, "x" * 1_048_577)
    assert (error.value.code, error.value.data["input_error_code"]) == (-32602, "input_too_large")
    assert tui.run_turn(thread, "hello")["status"] == "completed"


def test_the_frames_of_a_turn(codex, thread):
    bridge = codex.connect(optOutNotificationMethods=["item/started"])
    bridge.resume(thread)
    turn = bridge.run_turn(thread, "你好 \U0001f600", "m1")
    prefixes = ("turn/", "item/", "thread/status", "thread/tokenUsage", "account/rateLimits")
    assert [frame["method"] for frame in bridge.frames if frame["method"].startswith(prefixes)] == [
        "thread/status/changed",
        "turn/started",
        "item/completed",
        "item/agentMessage/delta",
        "item/completed",
        "thread/tokenUsage/updated",
        "account/rateLimits/updated",
        "thread/status/changed",
        "turn/completed",
    ]
    statuses = [params["status"] for params in bridge.seen("thread/status/changed")]
    assert statuses == [{"type": "active", "activeFlags": []}, {"type": "idle"}]
    (question,) = bridge.items("userMessage", threadId=thread, turnId=turn["id"])
    assert (question["clientId"], question["content"][0]["text"]) == ("m1", "你好 \U0001f600")
    assert (turn["status"], turn["error"], turn["itemsView"]) == ("completed", None, "summary")
    assert [item["text"] for item in turn["items"]] == ["echo: 你好 \U0001f600"]
    assert turn["startedAt"] <= turn["completedAt"]


def test_messages_keep_their_order_phase_and_size(codex, tui, thread):
    long = "x" * 2_000_000
    codex.script.on("go", Burst(3), Say("plain", None), WriteFile("a/b.txt", "written"), long)
    tui.run_turn(thread, "go")
    assert [(item["text"], item["phase"]) for item in tui.items("agentMessage")] == [
        *[(f"message {number}", "commentary") for number in range(3)],
        ("plain", None),
        (long, "final_answer"),
    ]
    assert (codex.sandbox.project / "a/b.txt").read_text() == "written"


def test_token_usage_adds_up_and_a_client_id_is_never_deduplicated(codex, tui, thread):
    codex.script.on("same", Usage(1000, 200, 50, 7), "Costly.", once=True)
    tui.run_turn(thread, "same", "m1")
    turn = tui.run_turn(thread, "same", "m1")
    usage = tui.wait("thread/tokenUsage/updated", turnId=turn["id"])["tokenUsage"]
    names = ["totalTokens", "inputTokens", "cachedInputTokens", "outputTokens", "reasoningOutputTokens"]
    assert [usage["last"][name] for name in names] == [110, 100, 20, 10, 3]
    assert [usage["total"][name] for name in names] == [1160, 1100, 220, 60, 10]
    assert client_ids(settled_history(tui, thread, 2)) == ["m1", "m1"]
    assert codex.script.inputs() == ["same", "same"]


def test_starting_a_turn_on_a_busy_thread_steers_it_and_may_repeat_the_last_usage(codex, tui, thread, bridge):
    tui.run_turn(thread, "first", "first")
    turn, _ = codex.hang(tui, thread, "Never said.")
    assert bridge.start_turn(thread, "instead", "m1") == turn
    assert bridge.wait_turn(turn)["status"] == "completed"
    assert answers(bridge, turnId=turn) == ["echo: instead"]
    assert client_ids(settled_history(bridge, thread, 2)) == ["first", "hanging", "m1"]
    updates = bridge.seen("thread/tokenUsage/updated", turnId=turn)
    # Codex repeats it only if it had begun to read the response that it drops, and no frame tells when it has.
    assert [update["tokenUsage"]["total"]["totalTokens"] for update in updates] in ([110, 220], [220])


def test_a_steer_names_the_active_turn(codex, tui, thread):
    def steer(turn):
        message = {"input": text_input("instead"), "clientUserMessageId": "m1"}
        return tui.call("turn/steer", threadId=thread, expectedTurnId=turn, **message)

    turn, _ = codex.hang(tui, thread)
    with refused(f"expected active turn id `other` but found `{turn}`"):
        steer("other")
    assert steer(turn) == {"turnId": turn}
    tui.wait_turn(turn)
    assert tui.items("userMessage")[-1]["clientId"] == "m1"
    with refused("no active turn to steer"):
        steer(turn)


def test_an_interrupt_names_the_active_turn(codex, tui, thread, bridge):
    turn, _ = codex.hang(bridge, thread)
    with refused("expected active turn id"):
        tui.interrupt(thread, "other")
    assert tui.interrupt(thread, turn) == {}
    assert bridge.wait_turn(turn)["status"] == "interrupted"
    assert bridge.resume(thread)["status"] == {"type": "idle"}
    assert settled_history(bridge, thread, 1)[0]["completedAt"] is not None
    with refused("no active turn to interrupt"):
        tui.interrupt(thread, turn)


def start_command(codex, client, thread):
    client.call("thread/settings/update", threadId=thread, sandboxPolicy={"type": "dangerFullAccess"})
    gate = codex.sandbox.gate()
    codex.script.on("work", codex.sandbox.command_until(gate), "Never said.")
    turn = client.start_turn(thread, "work", "working")
    client.wait("item/started", item={"type": "commandExecution"})
    wait_for(gate.reached)
    return turn, gate


def test_a_steer_waits_unseen_for_a_running_command(codex, tui, thread):
    turn, gate = start_command(codex, tui, thread)
    assert tui.start_turn(thread, "instead", "m1") == turn
    assert "m1" not in client_ids(tui.turns(thread))
    gate.open()
    tui.wait_turn(turn)
    assert answers(tui) == ["echo: instead"]


def test_an_interrupt_drops_a_waiting_steer_and_spares_the_command(codex, tui, thread):
    turn, gate = start_command(codex, tui, thread)
    assert tui.start_turn(thread, "dropped", "m1") == turn
    tui.interrupt(thread, turn)
    assert tui.wait_turn(turn)["status"] == "interrupted"
    gate.open()
    assert tui.wait("item/completed", turnId=turn, item={"type": "commandExecution"})["item"]["exitCode"] == 0
    tui.run_turn(thread, "next", "m2")
    assert client_ids(settled_history(tui, thread, 2)) == ["working", "m2"]


def test_a_tool_of_an_mcp_server_is_told_the_thread_and_turn(codex):
    codex.start(
        f"mcp_servers.mirror.command={json.dumps(sys.executable)}",
        f"mcp_servers.mirror.args={json.dumps([mirror_mcp.__file__])}",
        'mcp_servers.mirror.default_tools_approval_mode="approve"',
        "mcp_servers.mirror.required=true",
    )
    codex.script.on("call", CallTool("show", {"n": 1}, "mirror"), "Called.")
    tui = codex.connect()
    thread = tui.start_thread()
    turn = tui.run_turn(thread, "call")
    (item,) = tui.items("mcpToolCall")
    assert (item["server"], item["tool"], item["status"]) == ("mirror", "show", "completed")
    call = json.loads(item["result"]["content"][0]["text"])
    assert (call["arguments"], call["_meta"]["threadId"]) == ({"n": 1}, thread)
    assert call["_meta"]["x-codex-turn-metadata"]["turn_id"] == turn["id"]
    assert answers(tui) == ["Called."]
