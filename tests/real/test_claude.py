"""The real Claude Code through `abg claude`, against a mock model. Codex here is the stand-in."""

import json
import os
import signal
import sys

import psutil
import pytest

from bridge.standins.script import CallTool, Fail, Shell, SpawnAgent, Usage
from tests.harness.project import done
from tests.real.watching import assert_tokens_match, endings, entries, open_claude, receipt_of, wait_endings

pytestmark = pytest.mark.real


def assert_joined_from_the_start(model):
    first = model.requests[0]
    assert {"mcp__agentbridge__reply", "mcp__agentbridge__get_messages"} <= {t["name"] for t in first.body["tools"]}
    assert json.dumps(first.body).count("You work with Codex") == 1


def test_a_day_in_the_terminal(standin):
    standin.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    model, script = standin.use_real_claude(), standin.claude_script
    script.on("ask Codex", Usage(500, 40, 50, 0), CallTool("reply", {"text": "ping"}), "Asked.", once=True)
    standin.codex_script.on("ping", answer := standin.gate(), "pong")
    # Every process of ours runs this file first, and `abg mcp` is slow to start, as on a loaded machine.
    (standin.root / "sitecustomize.py").write_text("import sys, time\ntime.sleep(1.5 * ('mcp' in sys.orig_argv))\n")
    tui = open_claude(standin, "ask Codex", env={"PYTHONPATH": standin.root})

    # A push wakes the idle Claude.
    wait_endings(standin, "claude", "completed")
    assert_joined_from_the_start(model)
    answer.open()
    assert receipt_of(standin, "pong") == "hook"
    wait_endings(standin, "claude", *["completed"] * 2)
    assert len(model.saw("pong")) == 1
    tui.wait_for("abg main · Codex idle")

    # Quiet mail comes with the person's next prompt, and wakes nobody.
    standin.codex_script.on("progress", "[STATUS] halfway")
    standin.abg("send", "codex", "progress", "--wait")
    tui.type_line("anything new")
    assert receipt_of(standin, "[STATUS] halfway") == "prompt"
    wait_endings(standin, "claude", *["completed"] * 3)
    assert model.saw("halfway") == model.saw("anything new")
    assert_tokens_match(standin, "claude", model)

    # A permission prompt is put before the person, and mail joins the turn that waits there.
    script.on("errand", Shell("touch ran"), "It ran.", once=True)
    tui.type_line("run an errand")
    tui.wait_for("Do you want to proceed")
    standin.wait_for(lambda: entries(standin) == ["permission"])
    standin.abg("send", "claude", "meanwhile")
    tui.press("enter")
    assert receipt_of(standin, "meanwhile") in ("hook", "transcript")
    standin.wait_for(lambda: standin.status()["claude"]["state"] == "idle" and not entries(standin))

    # Esc fires no hook.
    script.on("ponder", pondering := standin.gate(), once=True)
    tui.type_line("ponder")
    standin.wait_for(pondering.reached)
    tui.press("esc")
    standin.wait_for(lambda: endings(standin, "claude")[-1] == "interrupted")
    tui.press("ctrl-u")  # Esc put the prompt back in the composer.

    # After /clear the same server serves a new session.
    session = standin.status()["claude"]["sessionId"]
    tui.type_line("/clear")
    standin.wait_for(lambda: standin.status()["claude"]["sessionId"] != session)

    # A wake-up whose turn fails stays owed.
    before = endings(standin, "claude")
    script.on("fragile", Fail("server"), once=True)
    standin.abg("send", "claude", "fragile")
    wait_endings(standin, "claude", *before, "cut", "completed")
    assert model.saw("cut short")[0].mentions("fragile")
    assert not model.requests[-1].mentions("anything new")

    tui.type_line("/exit")
    assert tui.wait_exit() == 0
    standin.wait_for(lambda: standin.status()["claude"]["state"] == "away")
    assert entries(standin) == []


def test_the_habits_of_a_real_model_in_the_terminal(standin):
    rules = {"defaultMode": "default", "allow": ["Bash"], "ask": ["mcp__agentbridge__list_tasks"]}
    model, script = standin.use_real_claude(permissions=rules), standin.claude_script
    refused = standin.abg("claude", "--worktree", check=False)
    assert refused.returncode == 1 and "git worktree add" in refused.stderr
    tui = open_claude(standin)

    def last_turn(count):
        wait_endings(standin, "claude", *["completed"] * count)
        return standin.events(type="turn.ended")[-1]

    # It ends its turn to wait for a command and a wake-up. A wake-up that recurs is nothing to wait for.
    job = standin.gate()
    script.on(
        "start the jobs",
        CallTool("EnterWorktree", server=""),
        CallTool("list_tasks"),
        CallTool("Bash", {"command": standin.command_until(job).command, "run_in_background": True}, ""),
        CallTool("CronCreate", {"cron": "0 0 29 2 *", "prompt": "every leap day"}, ""),
        CallTool("ScheduleWakeup", {"delaySeconds": 3000, "reason": "CI", "prompt": "look", "noop": False}, ""),
        "Waiting.",
        once=True,
    )
    tui.type_line("start the jobs")
    assert len(last_turn(1)["background"]) == 2
    assert model.saw("so work there") and model.saw("No tasks.")
    job.open()
    assert len(last_turn(2)["background"]) == 1
    assert len(standin.events(type="turn.prompted")) == 1

    # A cleaning of /tmp takes its inbox socket.
    [inbox] = (standin.root / "run").rglob("*.sock")
    inbox.unlink()
    script.on("an errand", done(), "Errand done.", once=True)
    script.on("after the cleaning", SpawnAgent("an errand"), "Sent off.", once=True)
    standin.abg("send", "claude", "after the cleaning")
    if sys.platform == "linux":
        assert receipt_of(standin, "after the cleaning") == "hook"
    else:
        standin.wait_for(lambda: entries(standin) == ["reconnect"])
        tui.type_line("anything new")
    standin.wait_for(lambda: model.saw("Only the main agent concludes") and model.saw("Errand done."))
    standin.wait_for(lambda: standin.status()["claude"]["state"] == "idle")

    tui.type_line("/compact")
    standin.wait_for(lambda: standin.events(type="session.compacted"))


def test_losing_the_server_and_then_claude_itself(standin):
    standin.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    model = standin.use_real_claude()
    first = open_claude(standin)
    second = standin.abg("claude", "-p", "me too", check=False)
    assert (second.returncode, f"Another Claude (pid {first.pid})" in second.stderr) == (1, True)

    [server] = [child for child in psutil.Process(first.pid).children() if "mcp" in child.cmdline()]
    server.kill()
    standin.wait_for(lambda: entries(standin) == ["reconnect"])
    standin.abg("send", "claude", "while away")
    assert "/mcp" in standin.status()["attention"][0]["text"]

    # Hooks still work, so the person's next prompt brings the mail, and tells them what to type.
    first.type_line("anyone there")
    assert receipt_of(standin, "while away") == "prompt"
    first.wait_for("has lost the bridge")
    wait_endings(standin, "claude", "completed")
    first.type_line("/mcp reconnect agentbridge")
    standin.wait_for(lambda: standin.status()["claude"]["attached"] and not entries(standin))

    standin.claude_script.on("long job", working := standin.gate(), once=True)
    standin.abg("send", "claude", "long job")
    standin.wait_for(working.reached)
    os.kill(first.pid, signal.SIGKILL)
    first.wait_exit()
    standin.abg("send", "claude", "for the next one")
    model.requests.clear()
    open_claude(standin)
    assert receipt_of(standin, "for the next one") in ("hook", "transcript")
    standin.wait_for(lambda: model.saw("for the next one") and model.saw("long job"))
    assert_joined_from_the_start(model)
    assert endings(standin, "claude")[:2] == ["completed", "cut"]
    assert entries(standin) == []


def test_with_hooks_disabled_the_transcript_shows_receipts_turns_and_tokens(standin):
    standin.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    model = standin.use_real_claude(disableAllHooks=True)
    tui = open_claude(standin)
    for text in ("first word", "second word"):
        standin.abg("send", "claude", text)
        assert receipt_of(standin, text) == "transcript"
        assert len(standin.wait_for(lambda text=text: model.saw(text))) == 1
    tui.type_line("my own word")  # With no hook to give the instructions, the server does.
    assert standin.wait_for(lambda: model.saw("my own word"))[0].mentions("You work with Codex")
    standin.wait_for(lambda: all(request.usage for request in model.requests))
    assert_tokens_match(standin, "claude", model)
    assert set(endings(standin, "claude")) == {"completed"}

    # What a killed turn had read goes to the next Claude. What was finished does not.
    standin.claude_script.on("long job", working := standin.gate(), once=True)
    standin.abg("send", "claude", "long job")
    standin.wait_for(working.reached)
    assert receipt_of(standin, "long job") == "transcript"
    os.kill(tui.pid, signal.SIGKILL)
    tui.wait_exit()
    model.requests.clear()
    open_claude(standin)
    assert not standin.wait_for(lambda: model.saw("long job"))[0].mentions("second word")
    standin.wait_for(lambda: endings(standin, "claude")[-2:] == ["cut", "completed"])
    assert entries(standin) == []


def test_mail_that_the_person_blocks_is_mentioned_at_the_end_of_a_turn(standin):
    """With `crossSessionInbound: refuse` no push arrives, and this mail is too long to ride with a prompt."""
    own_line = {"type": "command", "command": "grep -q session_id && echo my own line"}
    standin.use_real_claude(crossSessionInbound="refuse", statusLine=own_line)
    standin.claude_script.on("before you stop", CallTool("get_messages"), "Read it.", once=True)
    tui = open_claude(standin)
    standin.abg("send", "claude", letter := "long letter " * 1000)
    standin.wait_for(lambda: standin.history(state="sent"))
    tui.type_line("hello")
    tui.wait_for("Read it.")
    assert receipt_of(standin, letter) == "get_messages"
    wait_endings(standin, "claude", "completed")
    tui.wait_for("my own line")


def test_a_dead_channel_falls_back_on_reminders_by_the_socket(standin):
    """Claude Code refuses channels without a login, and does not tell the server."""
    standin.env["AGENTBRIDGE_REMINDER_SECONDS"] = "0.5"
    standin.use_real_claude()
    standin.claude_script.on("1 unread. Call", CallTool("get_messages"), "Read it.", once=True)
    open_claude(standin, "--push", "channel")
    assert standin.status()["claude"]["route"] == "channel"
    standin.abg("send", "claude", "by the channel")
    assert receipt_of(standin, "by the channel") == "get_messages"


def test_print_mode_keeps_all_that_is_the_persons_own(standin):
    def hook(name):
        return {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": f"touch {name}"}]}]}

    model = standin.use_real_claude(hooks=hook("user-hook"))
    standin.env["OPENAI_API_KEY"] = "dummy-for-codex"
    standin.codex_script.on("ping", Shell("env > codex-env"), "pong")
    standin.claude_script.on(
        "ask Codex",
        Usage(500, 40, 50, 0),
        CallTool("reply", {"text": "ping"}),
        Shell("env > claude-env; abg continue 2> refusal; true"),
        answered := standin.gate(),
        "Asked.",
        once=True,
    )
    (standin.project / "own.json").write_text(json.dumps({"hooks": hook("flag-hook"), "env": {"OWN": "kept"}}))
    arguments = ["--settings", "own.json", "--append-system-prompt", "Speak like a pirate.", "--model", "haiku"]
    claude = standin.spawn("abg", "claude", "-p", "ask Codex", *arguments, "--allowedTools", "Bash")
    standin.wait_for(lambda: answered.reached() and standin.history(text="pong"))
    answered.open()
    assert claude.wait() == 0

    assert_joined_from_the_start(model)
    assert "Speak like a pirate." in json.dumps(model.requests[0].body["system"])
    assert "haiku" in model.requests[0].body["model"]
    assert (standin.project / "user-hook").exists() and (standin.project / "flag-hook").exists()
    assert "speaks for the person" in (standin.project / "refusal").read_text()
    claudes, codexs = ((standin.project / name).read_text() for name in ("claude-env", "codex-env"))
    assert "OWN=kept" in claudes and "dummy-for-codex" not in claudes
    assert "dummy-for-codex" in codexs and "ANTHROPIC_API_KEY" not in codexs and "MESSAGING" not in codexs
    assert set(endings(standin, "claude")) == {"completed"}
    assert_tokens_match(standin, "claude", model)

    # A resumed session's earlier responses are not counted again.
    standin.abg("claude", "-p", "--continue", "once more")
    assert model.saw("once more")[0].mentions("ask Codex")
    assert_tokens_match(standin, "claude", model)
