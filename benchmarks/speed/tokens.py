"""What the bridge adds to the requests that the real Claude Code sends to a mock model, in characters."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.table import Row, limit
from bridge.standins.script import CallTool
from tests.harness import CLAUDE_READY, Sandbox
from tests.harness.sandbox import link_system_tools

UNIT = "characters"
# Half of what release 1 needs for the same two answers.
PUSH_TARGET, MESSAGE_TARGET = 101, 50
# Claude Code's own words around a push, which are the same for any sender.
OPENING, CLOSING = "Another Claude session sent a message:\n", "\n\nThis came from another Claude session"


def measure(root: str) -> Iterator[Row]:
    link_system_tools(Path(root))
    with contextlib.closing(Sandbox(root)) as sandbox:
        sandbox.use_standin_codex()
        model = sandbox.use_real_claude()
        bare = first_request(sandbox, model, "claude")
        joined = first_request(sandbox, model, "abg", "claude")
        yield limit("Added to the first request of `abg claude`", joined - bare, UNIT, 5500)

        one, two = framing(sandbox, model, "alpha"), framing(sandbox, model, "[STATUS] beta", "gamma")
        yield limit("Our framing of one push", one, UNIT, PUSH_TARGET)
        yield limit("Our framing of each further message in it", two - one, UNIT, MESSAGE_TARGET)


def size(request) -> int:
    return len(json.dumps(request.body, ensure_ascii=False, separators=(",", ":")))


def first_request(sandbox, model, *command: str) -> int:
    seen, terminal = len(model.requests), sandbox.terminal(*command)
    terminal.wait_for(CLAUDE_READY)
    terminal.type_line("hello")
    terminal.wait_for("Noted.")
    return size(model.requests[seen])


def framing(sandbox, model, *answers: str) -> int:
    """Claude asks, and Codex's answers come back in one push."""
    question = f"question {len(answers)}"
    sandbox.codex_script.on(question, idle := sandbox.gate(), *answers)
    sandbox.claude_script.on(f"ask {question}", CallTool("reply", {"text": question}), "Asked.", once=True)
    sandbox.abg("send", "claude", f"ask {question}", "--wait")
    idle.open()
    [request] = sandbox.wait_for(lambda: model.saw(answers[-1]))
    sandbox.wait_for(lambda: sandbox.status()["claude"]["state"] == "idle")
    push = request.text[request.text.index(OPENING) + len(OPENING) : request.text.index(CLOSING)]
    assert all(answer in push for answer in answers)
    return len(push) - sum(map(len, answers))
