"""What a client finds after it, or the server, has been away."""

from bridge.standins.script import Burst, Say
from tests.harness import wait_for

from .reading import answers, client_ids, refused, settled_history


def test_a_turn_outlives_its_client_and_history_holds_what_was_missed(codex, tui, thread):
    turn, gate = codex.hang(tui, thread, "Finished.")
    tui.close()
    late = codex.connect()
    assert late.resume(thread)["status"]["type"] == "active"
    wait_for(lambda: client_ids(late.turns(thread)) == ["hanging"])
    assert late.turns(thread)[0]["status"] == "inProgress"
    gate.open()
    late.wait_turn(turn)
    assert answers(late) == ["Finished."]
    assert not late.seen("turn/started") and not late.items("userMessage")


def test_history_is_paged_both_ways(codex, tui, thread):
    turns = [tui.run_turn(thread, f"turn {number}")["id"] for number in range(3)]
    settled_history(tui, thread, 3)
    first = tui.call("thread/turns/list", threadId=thread, limit=2)
    assert [turn["id"] for turn in first["data"]] == [turns[2], turns[1]]

    codex.script.on("more", Burst(120))
    newest = tui.run_turn(thread, "more")["id"]
    rest = tui.call("thread/turns/list", threadId=thread, limit=2, cursor=first["nextCursor"])
    assert ([turn["id"] for turn in rest["data"]], rest["nextCursor"]) == ([turns[0]], None)

    assert len(settled_history(tui, thread, 4)[-1]["items"]) == 121
    summary = tui.call("thread/turns/list", threadId=thread, limit=1)["data"][0]
    assert summary["itemsView"] == "summary" and len(summary["items"]) <= 2
    assert len(tui.call("thread/items/list", threadId=thread)["data"]) == 25
    page = tui.call("thread/items/list", threadId=thread, sortDirection="desc", limit=1000)
    assert len(page["data"]) == 100
    assert (page["data"][0]["turnId"], page["data"][0]["item"]["text"]) == (newest, "message 119")


def test_a_crash_cuts_the_turn_and_keeps_every_id(codex, tui, thread):
    tui.run_turn(thread, "whole", "m1")
    codex.script.on("cut", Say("Half.", "commentary"), codex.sandbox.gate())
    tui.start_turn(thread, "cut", "m2")
    tui.wait("item/completed", item={"text": "Half."})
    wait_for(lambda: len(tui.turns(thread)[-1]["items"]) == 2 and len(tui.turns(thread)) == 2)
    live = [(params["turnId"], params["item"]["id"]) for params in tui.seen("item/completed")]
    codex.crash_and_restart()

    client = codex.connect()
    turns = client.turns(thread)
    assert [(turn["id"], item["id"]) for turn in turns for item in turn["items"]] == live
    assert [turn["status"] for turn in turns] == ["completed", "interrupted"]
    assert turns[1]["completedAt"] is None
    assert client_ids(turns) == ["m1", "m2"]
    assert client.call("thread/read", threadId=thread)["thread"]["status"] == {"type": "notLoaded"}
    assert client.call("thread/loaded/list")["data"] == []
    with refused("thread not found"):
        client.start_turn(thread, "too early")
    assert client.resume(thread)["status"] == {"type": "idle"}
    assert client.run_turn(thread, "again")["status"] == "completed"


def test_usage_is_replayed_only_when_a_resume_loads_the_thread(codex, tui, thread):
    turn = tui.run_turn(thread, "hello")["id"]
    late = codex.connect()
    late.resume(thread)
    late.wait("thread/goal/cleared")
    assert not late.seen("thread/tokenUsage/updated") and not late.seen("account/rateLimits/updated")

    settled_history(tui, thread, 1)
    codex.crash_and_restart()
    client = codex.connect()
    client.resume(thread)
    assert client.wait("thread/tokenUsage/updated", turnId=turn)["tokenUsage"]["total"]["totalTokens"] == 110


def test_an_empty_thread_dies_with_the_server(codex, tui):
    thread = tui.start_thread()
    codex.crash_and_restart()
    client = codex.connect()
    with refused("no rollout found"):
        client.resume(thread)
    with refused("thread not loaded"):
        client.turns(thread)


def test_one_server_per_socket_however_long_its_path(codex):
    codex.socket = codex.sandbox.root / ("deep" * 40) / "app-server.sock"
    codex.socket.parent.mkdir(mode=0o700)
    codex.connect()
    second = codex.sandbox.run(*codex.command(), check=False)
    assert second.returncode == 1 and "already in use" in second.stderr
    assert codex.sandbox.run("codex", "--version").stdout.startswith("codex-cli 0.")
    codex.process.terminate()
    wait_for(lambda: codex.process.poll() is not None)


def test_sigterm_waits_for_a_running_turn(codex, tui, thread):
    codex.hang(tui, thread)
    codex.process.terminate()
    assert codex.connect().call("thread/read", threadId=thread)["thread"]["status"]["type"] == "active"
    codex.process.terminate()
    wait_for(lambda: codex.process.poll() is not None)
