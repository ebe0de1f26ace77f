"""The harness itself, with no bridge: what other tests take on trust."""

import json
import shutil
import sys

import pytest

from bridge.standins.claude import Push, StandinClaude
from bridge.standins.mcp_client import McpError
from bridge.standins.script import Burst, CallTool, Limit, Shell, Usage
from tests.harness import CLAUDE_READY, CODEX_READY, Sandbox, mirror_mcp, wait_for

PUSHING_SERVER = """
import json, os, socket, sys
def send(**frame):
    print(json.dumps(frame), flush=True)
for line in sys.stdin:
    frame = json.loads(line)
    params = frame["params"]
    if frame["method"] == "notifications/cancelled":
        send(method="notifications/claude/channel", params={"content": f"cancelled {params['requestId']}"})
    elif params.get("name") == "exit":
        break
    elif params.get("name") == "post":
        for token in ("wrong", os.environ["CLAUDE_CODE_MESSAGING_TOKEN"]):
            with socket.socket(socket.AF_UNIX) as inbox:
                inbox.connect(os.environ["CLAUDE_CODE_MESSAGING_SOCKET"])
                message = {"content": params["arguments"]["text"]}
                lines = {"type": "auth", "token": token}, {"type": "user", "message": message}
                inbox.sendall("".join(json.dumps(line) + "\\n" for line in lines).encode())
        send(id=frame["id"], result={"content": [{"type": "text", "text": "posted"}]})
    elif "id" in frame and "name" not in params:
        send(id=frame["id"], result={"tools": [{"name": "post"}], "client": params.get("clientInfo")})
"""


def serve_codex(sandbox, *flags):
    socket = sandbox.root / "app-server.sock"
    sandbox.spawn("codex", "app-server", "--listen", f"unix://{socket}", *flags)
    return socket, sandbox.codex_client(socket)


def test_nothing_of_the_machine_leaks_in(monkeypatch, system_tools):
    monkeypatch.setenv("OPENAI_API_KEY", "not for tests")
    sandbox = Sandbox(system_tools)
    try:
        assert "not for tests" not in sandbox.run("env").stdout
        found = [name for name in ("codex", "claude", "abg") if shutil.which(name, path=sandbox.env["PATH"])]
        assert found == ["abg"]
    finally:
        sandbox.close()


def test_a_process_left_behind_fails_the_test_and_is_ended(monkeypatch, system_tools):
    monkeypatch.setattr("tests.harness.sandbox.EXIT_GRACE_S", 0)
    sandbox = Sandbox(system_tools)
    sandbox.run("sh", "-c", "sleep 600 >/dev/null 2>&1 &")
    wait_for(lambda: [process.cmdline() for process in sandbox.processes()] == [["sleep", "600"]])
    with pytest.raises(AssertionError, match="'sleep', '600'"):
        sandbox.close()
    assert not sandbox.processes()


def test_the_standin_claude_collects_pushes_by_both_routes(sandbox):
    place = {"env": sandbox.env, "cwd": str(sandbox.project)}
    with StandinClaude([sys.executable, "-c", PUSHING_SERVER], **place, inbox=True) as claude:
        assert (claude.server_info["client"]["name"], list(claude.tools)) == ("standin-claude", ["post"])
        assert claude.call("post", text="你好").text == "posted"
        claude.wait_for_push("你好")
        unanswered = claude.start("ignored")
        claude.cancel(unanswered)
        claude.wait_for_push("cancelled")
        assert claude.pushes == [Push("socket", "你好"), Push("channel", f"cancelled {unanswered.id}")]
        with pytest.raises(McpError, match="closed"):
            claude.call("exit")


def test_the_standin_codex_sends_a_whole_burst(standin):
    standin.codex_script.on("flood", Burst(5000))
    _, client = serve_codex(standin)
    client.run_turn(client.start_thread(), "flood")
    assert [item["text"] for item in client.items("agentMessage")] == [f"message {n}" for n in range(5000)]
    assert len(client.seen("item/agentMessage/delta")) == 5000


def test_a_broken_script_fails_the_turn_and_says_where(standin):
    (standin.root / "codex-script.json").write_text('[{"match": "", "steps": [{"do": "Dance"}]}]')
    _, client = serve_codex(standin)
    error = client.run_turn(client.start_thread(), "hello")["error"]["message"]
    assert "codex-script.json" in error and "Dance" in error


@pytest.mark.real
def test_the_real_codex_tui(sandbox):
    model = sandbox.use_real_codex()
    model.respond(lambda request: [f"{len(request.text)} letters"] if request.text == "count" else None)
    sandbox.codex_script.on("risky", Shell("touch ran", ask_approval=True), "It ran.", once=True)
    sandbox.codex_script.on("hang", gate := sandbox.gate())
    socket, client = serve_codex(sandbox)
    tui = sandbox.terminal("codex", "--remote", f"unix://{socket}", "-C", sandbox.project)
    tui.wait_for(CODEX_READY)
    thread = client.wait("thread/started", thread={"threadSource": "user"})["thread"]["id"]

    tui.type_line("something risky")
    tui.wait_for("Yes, proceed")
    tui.press("enter")
    tui.wait_for("It ran.")
    assert (sandbox.project / "ran").exists()
    wait_for(lambda: model.title_requests)

    wait_for(lambda: client.resume(thread)["status"]["type"] == "idle")
    client.run_turn(thread, "count")
    tui.wait_for("5 letters")

    tui.type_line("hang")
    wait_for(gate.reached)
    tui.wait_for("esc to interrupt")
    tui.press("esc")
    client.wait("turn/completed", turn={"status": "interrupted"})
    assert sandbox.codex_script.inputs() == ["something risky", "count", "hang"]

    tui.type_line("/new")
    wait_for(lambda: len(client.seen("thread/started", thread={"threadSource": "user"})) == 2)
    tui.wait_for(CODEX_READY)
    tui.type_line("/quit")
    assert tui.wait_exit() == 0


@pytest.mark.real
def test_the_real_claude_code_tui(sandbox):
    model = sandbox.use_real_claude()
    sandbox.claude_script.on("errand", Usage(500, 0, 50, 0), Shell("touch ran && echo made"), "It ran.")
    sandbox.claude_script.on("overspend", Limit(4_000_000_000))
    sandbox.claude_script.on("reflect", CallTool("show", {"n": 17}, "mirror"), gate := sandbox.gate(), "Seen.")
    mirror = {"command": sys.executable, "args": [mirror_mcp.__file__], "alwaysLoad": True}
    servers = json.dumps({"mcpServers": {"mirror": mirror}})
    tui = sandbox.terminal("claude", "--allowedTools=Bash,mcp__mirror", f"--mcp-config={servers}")
    tui.wait_for(CLAUDE_READY)

    tui.type_line("run an errand")
    tui.wait_for("It ran.")
    assert (sandbox.project / "ran").exists()
    assert list(model.requests[-1].tool_results.values()) == ["made"]
    wait_for(lambda: model.usage() == Usage(600, 20, 60, 3))

    tui.type_line("reflect")
    wait_for(gate.reached)
    assert model.saw('"arguments": {"n": 17}')
    gate.open()
    tui.wait_for("Seen.")

    tui.type_line("overspend")
    tui.wait_for("scripted failure")

    tui.type_line("/exit")
    assert tui.wait_exit() == 0
