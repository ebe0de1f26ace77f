"""What the real Codex asks of the person, and what it keeps of their settings. Claude is the stand-in."""

import json
import re
import shlex

import pytest

from bridge.standins.script import CallTool, Shell
from tests.harness.project import SPEC, done, make_repository, waiting
from tests.real.watching import entries, open_codex

pytestmark = pytest.mark.real

SHIFT_TAB = "\x1b[Z"
PROFILE = """\
default_permissions = "mine"
[permissions.mine]
extends = ":workspace"
[permissions.mine.filesystem]
"~/secret" = "deny"
"""


def edit(old, new):
    patch = (
        f"*** Begin Patch\n*** Update File: f.py\n@@\n def f():\n-    return {old}\n+    return {new}\n*** End Patch"
    )
    return Shell(f"apply_patch <<'EOF'\n{patch}\nEOF")


def escalated(place):
    asking = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    return CallTool("exec_command", {"cmd": "echo one >> lines", "workdir": place, "login": False} | asking, server="")


def test_a_question_goes_to_the_inbox_and_a_plan_to_whoever_asked(sandbox):
    model, script, claude = sandbox.use_real_codex(), sandbox.codex_script, sandbox.standin_claude()
    sandbox.abg("start")
    person = sandbox.codex_client()
    # Codex offers this tool only to the models that it knows.
    thread = person.start_thread(model=next(m["id"] for m in person.call("model/list")["data"] if m["isDefault"]))
    sandbox.wait_for(lambda: sandbox.status()["codex"]["threadId"] == thread)
    ask = CallTool("request_user_input_async", {"questions": [{"title": "Which one?", "options": ["pg", "lite"]}]}, "")

    script.on("My answer: lite", "Lite it is.")
    script.on("choose", ask, gate := sandbox.gate())
    claude.call("reply", text="choose a database")
    entry = waiting(sandbox, "question")
    assert entry["text"] == "Which one?\n- pg\n- lite"
    sandbox.wait_for(gate.reached)
    sandbox.abg("answer", entry["id"], "lite")
    claude.wait_for_push("Lite it is.")
    assert not any("Which one?" in push.text for push in claude.pushes)

    # The terminal shows the question too, so the person's next words there settle it.
    script.on("wonder", ask, "Waiting.")
    person.run_turn(thread, "wonder")
    waiting(sandbox, "question")
    person.run_turn(thread, "pg")
    sandbox.wait_for(lambda: entries(sandbox) == [])

    mode = {"mode": "plan", "settings": {"model": "mock-model"}}
    person.call("thread/settings/update", threadId=thread, collaborationMode=mode)
    script.on("make a plan", "<proposed_plan>\n1. Write the test first.\n</proposed_plan>")
    claude.call("reply", text="make a plan")
    claude.wait_for_push("1. Write the test first.")
    assert not sandbox.history(text="no answer") and model.requests[-1].mentions("Plan Mode")


def test_a_task_waits_for_plan_mode_to_end_and_asks_for_its_edits(sandbox):
    model, script = sandbox.use_real_codex('sandbox_mode = "read-only"'), sandbox.codex_script
    (sandbox.project / "f.py").write_text("def f():\n    return 1\n")
    make_repository(sandbox)
    terminal = open_codex(sandbox)
    terminal.type_line("hello")
    terminal.wait_for("Worked for")
    terminal.send(SHIFT_TAB)
    terminal.wait_for("Plan mode")
    terminal.type_line("think it over")
    terminal.wait_for("echo: think it over")
    server = Shell("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: .mcp.json\n+{}\n*** End Patch\nEOF")
    steps = (edit(1, 2), edit(1, 3), edit(3, 4), server, *map(escalated, (".", ".", str(sandbox.home))))
    script.on("Build", *steps, done("t9"), gate := sandbox.gate(), once=True)
    sandbox.abg("task", "add", SPEC)
    sandbox.abg("task", "start", "t1", "--to", "codex")
    assert "Shift+Tab" in waiting(sandbox, "blocked")["text"] and not model.saw("Build")
    terminal.wait_for(re.compile("Worked for.*Worked for", re.DOTALL))
    terminal.send(SHIFT_TAB)

    first = waiting(sandbox, "permission")
    assert "| --- f.py\n" in (inbox := sandbox.abg("inbox").stdout) and "| +    return 2\n" in inbox
    sandbox.abg("deny", first["id"], "Three, please.")
    second = waiting(sandbox, "permission")
    assert model.requests[-1].mentions("Three, please.") and "+    return 3" in second["text"]
    sandbox.abg(*shlex.split(second["command"])[1:], "--always")
    settings = waiting(sandbox, "permission")
    assert ".mcp.json" in settings["text"]
    sandbox.abg("deny", settings["id"])
    sandbox.abg("approve", waiting(sandbox, "permission")["id"], "--always")
    elsewhere = waiting(sandbox, "permission")
    assert "cd ../home && " in elsewhere["text"] and (sandbox.project / "lines").read_text() == "one\none\n"
    sandbox.abg("deny", elsewhere["id"])
    sandbox.wait_for(gate.reached)
    assert "return 4" in (sandbox.project / "f.py").read_text() and "t9" in json.dumps(model.requests[-1].tool_results)
    assert len(sandbox.events(type="attention.raised", kind="permission")) == 5

    # The grant ends with the run.
    sandbox.abg("task", "cancel", "t1")
    gate.open()
    script.on("once more", edit(4, 5))
    sandbox.abg("send", "codex", "once more")
    third = waiting(sandbox, "permission")
    assert "No task is under way" in sandbox.abg("approve", third["id"], "--always", check=False).stderr


def test_the_persons_permission_profile_holds_and_what_is_ignored_is_named(sandbox):
    model = sandbox.use_real_codex(PROFILE)
    (sandbox.home / "secret").write_text("the-secret")
    (sandbox.codex_home / "work.config.toml").write_text('developer_instructions = "Be brief."')
    sandbox.codex_script.on("peek", Shell("cat ~/secret"), "Peeked.")

    def can_read():
        sandbox.abg("send", "codex", "peek", "--wait")
        [output] = model.requests[-1].tool_results.values()
        assert ("the-secret" in output) != ("Permission denied" in output)
        return "the-secret" in output

    def visit(*arguments):
        """Whether Codex can read the secret while that terminal is open, and afterwards."""
        terminal = open_codex(sandbox, *arguments)
        sandbox.wait_for(lambda: sandbox.status()["codex"]["threadId"])
        during = can_read()
        terminal.close()
        sandbox.wait_for(lambda: not sandbox.status()["codex"]["unattended"])
        return during, can_read()

    assert visit() == (False, False)
    assert visit("--unattended") == (True, False)
    assert visit("--unattended", "--new")[1] is False

    assert "type it once Codex is open" in sandbox.abg("codex", "-m", "other", "peek", check=False).stderr
    warning = sandbox.abg("codex", "-p", "work", check=False).stderr
    assert "ignores developer_instructions" in warning and "abg restart codex" in warning
    config = sandbox.codex_home / "config.toml"
    config.write_text(f'developer_instructions = "Be brief."\n{config.read_text()}')
    sandbox.abg("restart", "codex")
    thread = sandbox.codex_client().start_thread()
    sandbox.wait_for(lambda: sandbox.status()["codex"]["threadId"] == thread)
    assert not can_read() and model.requests[-1].mentions("Be brief.")
