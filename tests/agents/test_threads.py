"""Following the person's thread and recovering from crashes, on the stand-in Codex and on the real one."""

from bridge.standins.script import SpawnAgent


def person(sandbox):
    sandbox.abg("start")
    return sandbox.codex_client()


def bound(sandbox, thread):
    sandbox.wait_for(lambda: sandbox.status()["codex"]["threadId"] == thread, "the thread to be bound")


def said(sandbox, count):
    sandbox.wait_for(lambda: len(sandbox.history(from_="codex")) >= count, f"{count} messages from Codex")
    return [message["text"] for message in sandbox.history(from_="codex")]


def test_new_fork_and_resume_are_followed_and_nothing_old_crosses(any_codex):
    tui = person(any_codex)
    first = tui.start_thread()
    tui.run_turn(first, "one")
    bound(any_codex, first)
    fork = tui.fork_thread(first)
    bound(any_codex, fork)
    assert any_codex.abg_json("send", "codex", "two", "--wait")["answer"] == "echo: two"
    assert len(tui.turns(fork)) == 2
    tui.run_turn(first, "three")
    bound(any_codex, first)
    assert said(any_codex, 3) == ["echo: one", "echo: two", "echo: three"]


def test_hidden_threads_are_ignored(any_codex):
    any_codex.codex_script.on("delegate", SpawnAgent("sub-task"), "Delegated.")
    any_codex.codex_script.on("subagent_notification", "Noted.")  # Codex may tell the parent within either turn.
    tui = person(any_codex)
    thread = tui.start_thread()
    tui.run_turn(thread, "delegate")
    tui.run_turn(tui.start_thread(ephemeral=True, threadSource="thread_title"), "make a title")
    any_codex.wait_for(lambda: "sub-task" in any_codex.codex_script.inputs())
    any_codex.abg("send", "codex", "last", "--wait")
    assert any_codex.status()["codex"]["threadId"] == thread
    assert set(said(any_codex, 2)) <= {"Delegated.", "Noted.", "echo: last"}
    assert len(any_codex.events(type="thread.bound")) == 1


def test_what_happened_while_the_daemon_was_down_is_taken_in(any_codex):
    tui = person(any_codex)
    first = tui.start_thread()
    tui.run_turn(first, "one")
    said(any_codex, 1)
    server = any_codex.status()["codex"]["pid"]
    any_codex.kill_daemon()
    tui.run_turn(first, "two")
    second = tui.start_thread()
    tui.run_turn(second, "three")
    any_codex.abg("start")
    assert said(any_codex, 3) == ["echo: one", "echo: two", "echo: three"]
    assert any_codex.status()["codex"] | {"pid": server, "threadId": second} == any_codex.status()["codex"]
    any_codex.wait_for(lambda: sum(event["input"] for event in any_codex.events(type="turn.tokens")) == 300)


def test_bind_chooses_a_thread_by_hand(any_codex):
    tui = person(any_codex)
    first = tui.start_thread()
    tui.run_turn(first, "one")
    bound(any_codex, first)
    bound(any_codex, tui.start_thread())
    any_codex.abg("bind", first)
    assert [(event["op"], event["by"]) for event in any_codex.events(type="control.taken")] == [("bind", "cli")]
    any_codex.abg("send", "codex", "two", "--wait")
    assert (len(tui.turns(first)), said(any_codex, 2)) == (2, ["echo: one", "echo: two"])
    assert "check the id" in any_codex.abg("bind", "019a0000-0000-7000-8000-000000000000", check=False).stderr


def test_a_message_already_sent_is_answered_in_its_own_thread(any_codex):
    gate = any_codex.gate()
    any_codex.codex_script.on("slow", gate, "Slow answer.")
    tui, claude = person(any_codex), any_codex.standin_claude()
    claude.call("reply", text="slow")
    any_codex.wait_for(gate.reached)
    bound(any_codex, tui.start_thread())
    gate.open()
    claude.wait_for_push("Slow answer.")


def test_a_turn_cut_by_the_servers_death_is_continued(any_codex):
    any_codex.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    gate = any_codex.gate()
    any_codex.codex_script.on("cut short", "Carried on.")
    any_codex.codex_script.on("slow", gate, "Never said.")
    claude = any_codex.standin_claude()
    claude.call("reply", text="slow")
    any_codex.wait_for(gate.reached)
    any_codex.wait_for(lambda: any_codex.history(text="slow", state="delivered"))
    claude.call("reply", text="after")
    any_codex.kill_app_server()
    claude.wait_for_push("after")
    assert ["Carried on." in push.text for push in claude.pushes] == [True, False]
    assert any_codex.status()["attention"] == []
