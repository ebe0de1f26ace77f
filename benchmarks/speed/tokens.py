"""What the bridge adds to the requests that the real Claude Code sends to a mock model, in characters."""

import contextlib
import json
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.table import Row, limit
from bridge.agents.claude import confinement, process
from bridge.standins.script import CallTool, Say
from protocol.events.agents import Access
from tests.harness import CLAUDE_READY, Sandbox
from tests.harness.project import make_repository
from tests.harness.sandbox import link_system_tools

UNIT = "characters"
# As a person would take. To a prompt that comes at once, Claude Code adds a note that our server is connecting.
TYPING_SECONDS = 3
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
        added = added_to_a_session(sandbox, model)
        yield limit("Added to the first request of a task's own session", added, UNIT, 2500)


def size(request) -> int:
    return len(json.dumps(request.body, ensure_ascii=False, separators=(",", ":")))


def first_request(sandbox, model, *command: str) -> int:
    seen, terminal = len(model.requests), sandbox.terminal(*command)
    terminal.wait_for(CLAUDE_READY)
    time.sleep(TYPING_SECONDS)
    terminal.type_line("hello")
    terminal.wait_for("Noted.")
    return size(model.requests[seen])


def added_to_a_session(sandbox, model) -> int:
    """A reviewer's, which has the largest tools. Without the bridge, Claude Code gets the same prompt and limits."""
    make_repository(sandbox)
    (sandbox.project / "hello.txt").write_text("hello\n")
    sandbox.spawn("abg", "review", "--by", "claude", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    ours = sandbox.wait_for(lambda: model.saw("Review task"))[0]
    prompt = re.search(r"\[abg:\w+\] system_task.*\[abg:end \d+\]", ours.text, re.DOTALL)[0]
    frame = {"type": "user", "message": {"role": "user", "content": prompt}, "client_composed": True}
    flags = [*process.ARGUMENTS, *confinement.flags(Access("read-only"), str(sandbox.project))]
    sandbox.run("claude", *flags, input=json.dumps(frame) + "\n")
    [bare] = [request for request in model.saw(prompt) if not request.mentions("mcp__agentbridge")]
    return size(ours) - size(bare)


def framing(sandbox, model, *answers: str) -> int:
    """Claude asks, and Codex's answers come back in one push."""
    question, remarks = f"question {len(answers)}", [Say(text, "commentary") for text in answers[:-1]]
    sandbox.codex_script.on(question, idle := sandbox.gate(), *remarks, answers[-1])
    sandbox.claude_script.on(f"ask {question}", CallTool("reply", {"text": question}), "Asked.", once=True)
    sandbox.abg("send", "claude", f"ask {question}", "--wait")
    idle.open()
    [request] = sandbox.wait_for(lambda: model.saw(answers[-1]))
    sandbox.wait_for(lambda: sandbox.status()["claude"]["state"] == "idle")
    push = request.text[request.text.index(OPENING) + len(OPENING) : request.text.index(CLOSING)]
    assert all(answer in push for answer in answers)
    return len(push) - sum(map(len, answers))
