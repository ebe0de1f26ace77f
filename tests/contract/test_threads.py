"""A second client: who hears what, and how threads differ."""

from bridge.standins.script import SpawnAgent

from .reading import answers, refused, settled_history

NOTE = {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "A note."}]}


def test_only_subscribers_hear_a_turn_and_starting_one_does_not_subscribe(codex, tui, thread):
    other = codex.connect()
    tui.wait_turn(other.start_turn(thread, "one"))
    other.wait("thread/status/changed", threadId=thread, status={"type": "idle"})
    assert not other.seen("turn/started") and not other.seen("account/rateLimits/updated")

    other.resume(thread)
    tui.wait("thread/goal/cleared", threadId=thread)
    other.wait_turn(tui.start_turn(thread, "two"))

    assert other.call("thread/unsubscribe", threadId=thread) == {"status": "unsubscribed"}
    tui.run_turn(thread, "three")
    assert other.call("thread/unsubscribe", threadId=thread) == {"status": "notSubscribed"}
    assert answers(other) == ["echo: two"]
    assert answers(tui) == ["echo: one", "echo: two", "echo: three"]


def test_an_empty_thread_cannot_be_joined_until_something_stores_it(codex, tui):
    bridge = codex.connect()
    for method, params in {
        "thread/section/move": {"sectionId": None},
        "thread/name/set": {"name": "A name"},
        "thread/inject_items": {"items": [NOTE]},
    }.items():
        thread = tui.start_thread()
        assert bridge.call("thread/read", threadId=thread)["thread"]["status"] == {"type": "idle"}
        with refused("no rollout found for thread id"):
            bridge.resume(thread)
        with refused("not materialized yet"):
            bridge.turns(thread)
        bridge.call(method, threadId=thread, **params)
        assert bridge.resume(thread)["id"] == thread
        assert bridge.turns(thread) == []


def test_a_first_turn_stores_a_thread(codex, tui):
    bridge, thread = codex.connect(), tui.start_thread()
    turn = tui.wait_turn(bridge.start_turn(thread, "hello"))
    assert bridge.resume(thread)["status"] == {"type": "idle"}
    assert settled_history(bridge, thread, 1)[0]["id"] == turn["id"]


def test_each_kind_of_thread_is_announced_with_its_marks(codex, tui):
    bridge = codex.connect()
    person = tui.start_thread()
    tui.run_turn(person, "hello")
    marks = {
        person: ("user", False, None),
        tui.fork_thread(person): ("user", False, person),
        tui.fork_thread(person, ephemeral=True, excludeTurns=True): ("user", True, person),
        tui.start_thread(threadSource="thread_title", ephemeral=True): ("thread_title", True, None),
        bridge.call("thread/start")["thread"]["id"]: (None, False, None),
    }
    for thread, expected in marks.items():
        seen = bridge.wait("thread/started", thread={"id": thread})["thread"]
        assert (seen["threadSource"], seen["ephemeral"], seen["forkedFromId"]) == expected
        assert (seen["source"], seen["parentThreadId"]) == ("vscode", None)
        assert seen["cwd"] == str(codex.sandbox.project)
    assert set(bridge.call("thread/loaded/list")["data"]) == set(marks)


def test_a_sub_agent_is_heard_unasked_and_unannounced(codex, tui, thread, bridge):
    codex.script.on("delegate", SpawnAgent("an errand"), "Done.")
    tui.start_turn(thread, "delegate")
    child = bridge.wait("item/completed", item={"text": "echo: an errand"})["threadId"]
    facts = bridge.call("thread/read", threadId=child)["thread"]
    assert (facts["threadSource"], facts["parentThreadId"]) == ("subagent", thread)
    assert "subAgent" in facts["source"]
    assert not bridge.seen("thread/started", thread={"id": child})


def test_a_fork_inherits_turns_and_token_totals_and_the_old_thread_lives_on(tui, thread, bridge):
    tui.run_turn(thread, "before")
    inherited = settled_history(bridge, thread, 1)
    fork = tui.fork_thread(thread)
    bridge.resume(fork)
    assert bridge.turns(fork) == inherited

    turn = tui.run_turn(fork, "after")
    usage = bridge.wait("thread/tokenUsage/updated", turnId=turn["id"])["tokenUsage"]
    assert (usage["total"]["totalTokens"], usage["last"]["totalTokens"]) == (220, 110)
    assert bridge.run_turn(thread, "unseen")["status"] == "completed"
