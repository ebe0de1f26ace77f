"""The test harness. Fixtures: `sandbox` (no agent), `standin` (a stand-in Codex), `any_codex` (both kinds).

    from bridge.standins.script import CallTool, Fail, Limit, Say, Shell

    def test_an_answer_survives_a_crash(standin):
        gate = standin.gate()
        standin.codex_script.on("review", Say("Looking.", "commentary"), gate, "[IMPORTANT] Two bugs.")
        claude = standin.standin_claude()
        claude.call("reply", text="Please review")
        standin.wait_for(gate.reached)
        standin.kill_daemon()
        gate.open()
        claude.wait_for_push("Two bugs")
        assert len(standin.codex_script.inputs()) == 1

One vocabulary of steps (`bridge.standins.script`) drives the stand-in Codex and both mock models.
A plain string is a final answer. With no rule, Codex says `echo: TEXT` and Claude Code says `Noted.`

    @pytest.mark.real
    def test_both_tuis(sandbox):
        sandbox.use_real_codex()
        model = sandbox.use_real_claude()
        sandbox.claude_script.on("ask Codex", CallTool("reply", {"text": "ping"}), "Sent.", once=True)
        codex, claude = sandbox.terminal("abg", "codex"), sandbox.terminal("abg", "claude")
        claude.wait_for(CLAUDE_READY)
        claude.type_line("ask Codex")
        codex.wait_for("ping")
        sandbox.wait_for(lambda: model.saw("echo:"))

- `sandbox.abg`, `abg_json`, `status`, `history`, `events`; `run`, `spawn` and `terminal` for any program.
  All take `env=` and `cwd=`, except the three queries. `sandbox.env` may be edited.
- `sandbox.codex_client()` plays the person's TUI: `start_thread`, `run_turn`, `interrupt`, `answer`.
- A mock has `requests`, `saw(text)`, `usage()`, and `respond(callable)` for what rules cannot say.
- A test fails if it leaves a process behind after `abg kill --all`.

| Variable | Effect |
|---|---|
| `ABG_TEST_CODEX`, `ABG_TEST_CLAUDE` | the path of another release to test |
| `ABG_TEST_NETWORK=1` | stay on the network, and run the tests marked `network` |
| `ABG_TEST_KEEP=1` | keep each sandbox, as `/tmp/abg-*` |
"""

import re

from .app_server import AppServerClient, RpcError
from .sandbox import ABG, Sandbox
from .terminal import Terminal
from .waiting import wait_for

# What each TUI shows once it takes input.
CODEX_READY = "mock-model"
CLAUDE_READY = re.compile("─\n❯")  # The composer. Its hints are hidden by a status line, and so by `abg claude`.

__all__ = [
    "ABG",
    "CLAUDE_READY",
    "CODEX_READY",
    "AppServerClient",
    "RpcError",
    "Sandbox",
    "Terminal",
    "wait_for",
]
