"""The real Codex TUI through `abg codex`, against a mock model."""

import itertools

import pytest

from bridge.standins.script import CallTool, Shell
from tests.real.watching import (
    assert_tokens_match,
    entries,
    open_claude,
    open_codex,
    receipt_of,
    wait_endings,
)

pytestmark = pytest.mark.real


def thread_of(sandbox, other_than=None):
    __tracebackhide__ = True

    def bound():
        thread = sandbox.status()["codex"]["threadId"]
        return thread != other_than and thread

    return sandbox.wait_for(bound, "a thread to be bound")


def said(sandbox):
    return [message["text"] for message in sandbox.history(from_="codex")]


def rest(sandbox):
    sandbox.wait_for(lambda: sandbox.status()["codex"]["state"] == "idle")


def is_unsandboxed(request):
    parts = [part.get("text", "") for item in request.body["input"] for part in item.get("content", [])]
    permissions = [part for part in parts if "<permissions instructions>" in part][-1]
    assert ("danger-full-access" in permissions) == ("is currently never" in permissions)
    return "danger-full-access" in permissions


def test_both_terminals_talk_through_crashes(sandbox):
    sandbox.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
    sandbox.env["AGENTBRIDGE_STATE_DIR"] = str(sandbox.state.joinpath(*["too deep for a socket's path"] * 6))
    codex_model, claude_model = sandbox.use_real_codex(), sandbox.use_real_claude()
    for heard, number in (("begin the game", 1), ("pong 1", 2), ("pong 2", 3)):
        sandbox.claude_script.on(heard, CallTool("reply", {"text": f"ping {number}"}), f"Sent {number}.", once=True)
        sandbox.codex_script.on(f"ping {number}", f"pong {number}")
    sandbox.claude_script.on("pong 3", "Game over.", once=True)
    codex, claude = open_codex(sandbox), open_claude(sandbox)
    thread = thread_of(sandbox)

    # The person's own turn is logged, and its answer wakes nobody.
    codex.type_line("typed by hand")
    wait_endings(sandbox, "codex", "completed")
    assert [(m["text"], m["state"]) for m in sandbox.history()] == [("echo: typed by hand", "queued")]

    claude.type_line("begin the game")
    claude.wait_for("Game over.")
    for number in (1, 2, 3):
        codex.wait_for(f"ping {number}")
        codex.wait_for(f"pong {number}")
        assert receipt_of(sandbox, f"pong {number}") in ("hook", "transcript")
    assert [message["text"] for message in sandbox.history()[1:]] == [f"p{v}ng {n}" for n in (1, 2, 3) for v in "io"]
    assert_tokens_match(sandbox, "codex", codex_model)
    assert_tokens_match(sandbox, "claude", claude_model)

    # The daemon dies in mid-turn: the turn runs on, and its answer crosses once.
    sandbox.codex_script.on("slow one", gate := sandbox.gate(), "answer one")
    sandbox.claude_script.on("ask the first", CallTool("reply", {"text": "slow one"}), "Sent.", once=True)
    claude.type_line("ask the first")
    sandbox.wait_for(gate.reached)
    sandbox.kill_daemon()
    gate.open()
    codex.wait_for("answer one")
    receipt_of(sandbox, "answer one")

    # The app-server dies in mid-turn: the turn is continued, and the TUI finds the new server by itself.
    sandbox.codex_script.on("cut short", "answer two")
    sandbox.codex_script.on("slow two", gate := sandbox.gate(), "never said")
    sandbox.claude_script.on("ask the second", CallTool("reply", {"text": "slow two"}), "Sent.", once=True)
    sandbox.wait_for(lambda: sandbox.status()["claude"]["state"] == "idle")
    claude.type_line("ask the second")
    sandbox.wait_for(gate.reached)
    sandbox.kill_app_server()
    receipt_of(sandbox, "answer two")
    codex.wait_for("answer two")

    for text in ("slow one", "slow two"):
        assert len(codex_model.saw(text)) == 1
    for text in ("answer one", "answer two"):
        assert len(sandbox.wait_for(lambda text=text: claude_model.saw(text))) == 1
    assert (thread_of(sandbox), entries(sandbox)) == (thread, [])


def test_approvals_esc_and_the_persons_moves(sandbox):
    """Claude here is the stand-in."""
    model = sandbox.use_real_codex('developer_instructions = "Speak like a pirate."')
    script, claude = sandbox.codex_script, sandbox.standin_claude()
    tui = open_codex(sandbox)
    first = thread_of(sandbox)

    # Only the TUI answers an approval. The command shows that an agent cannot speak for the person.
    script.on("risky", Shell("abg continue 2> refusal", ask_approval=True), CallTool("get_budget"), "It ran.")
    claude.call("reply", text="something risky")
    tui.wait_for("Yes, proceed")
    sandbox.wait_for(lambda: entries(sandbox) == ["permission"])
    assert not (sandbox.project / "refusal").exists()
    tui.press("enter")
    claude.wait_for_push("It ran.")
    assert "speaks for the person" in (sandbox.project / "refusal").read_text()
    assert "Codex" in "".join(model.requests[-1].tool_results.values())
    assert model.requests[0].mentions("Speak like a pirate.") and model.requests[0].mentions("You work with Claude")
    assert entries(sandbox) == []

    # Esc holds the queue until the person's next turn.
    script.on("ponder", gate := sandbox.gate())
    claude.call("reply", text="ponder")
    claude.call("reply", text="next in line")
    sandbox.wait_for(gate.reached)
    tui.wait_for("esc to interrupt")
    tui.press("esc")
    sandbox.wait_for(lambda: sandbox.history(text="next in line", state="held"))
    claude.wait_for_push("interrupted by the person")
    script.on("next in line", "Served.")
    tui.type_line("carry on")
    claude.wait_for_push("Served.")
    rest(sandbox)
    old = said(sandbox)

    tui.type_line("/fork")
    fork = thread_of(sandbox, other_than=first)
    sandbox.abg("send", "codex", "in the fork", "--wait")
    tui.wait_for("echo: in the fork")

    # A side conversation is a hidden thread.
    tui.type_line("/side an aside")
    tui.wait_for("echo: an aside")
    tui.press("ctrl-c")
    tui.wait_for("echo: in the fork")

    tui.type_line("/new")
    new = thread_of(sandbox, other_than=fork)
    sandbox.abg("send", "codex", "in the new one", "--wait")
    tui.wait_for("echo: in the new one")
    assert not model.requests[-1].mentions("carry on")

    tui.type_line(f"/resume {first}")
    tui.wait_for("Served.")
    tui.type_line("back again")
    assert thread_of(sandbox, other_than=new) == first
    sandbox.abg("send", "codex", "in the first", "--wait")
    tui.wait_for("echo: in the first")
    news = ["in the fork", "in the new one", "back again", "in the first"]
    assert said(sandbox) == old + [f"echo: {text}" for text in news]


def test_resuming_and_unattended_mode(sandbox):
    model = sandbox.use_real_codex()

    numbers = itertools.count()

    def prompts_are_off(tui=None):
        """In a turn of the bridge's, and one of the person's, by what Codex tells its model."""
        sandbox.abg("send", "codex", sent := f"sent {next(numbers)}", "--wait")
        verdicts = {is_unsandboxed(model.requests[-1])}
        if tui:
            tui.wait_for(f"echo: {sent}")
            tui.type_line(typed := f"typed after {sent}")
            sandbox.wait_for(lambda: sandbox.history(text=f"echo: {typed}"))
            verdicts.add(is_unsandboxed(model.saw(typed)[0]))
        [verdict] = verdicts
        return verdict

    def leave(tui):
        tui.type_line("/quit")
        assert tui.wait_exit() == 0
        sandbox.wait_for(lambda: not sandbox.status()["codex"]["unattended"])

    tui = open_codex(sandbox, "--unattended")
    thread = thread_of(sandbox)
    assert prompts_are_off(tui) and sandbox.status()["codex"]["unattended"]
    assert "already open" in sandbox.abg("codex", check=False).stderr
    leave(tui)
    assert not prompts_are_off()

    tui = open_codex(sandbox, "--unattended")
    tui.wait_for("echo: sent 1")
    assert prompts_are_off(tui) and thread_of(sandbox) == thread
    tui.close()  # The window is closed.
    sandbox.wait_for(lambda: not sandbox.status()["codex"]["unattended"])

    tui = open_codex(sandbox)
    assert not prompts_are_off(tui) and thread_of(sandbox) == thread
    leave(tui)

    tui = open_codex(sandbox, "--new", "--model", "mock-model-two", "an opening prompt")
    thread_of(sandbox, other_than=thread)
    sandbox.wait_for(lambda: sandbox.history(text="echo: an opening prompt"))
    assert model.requests[-1].body["model"] == "mock-model-two" and not is_unsandboxed(model.requests[-1])
