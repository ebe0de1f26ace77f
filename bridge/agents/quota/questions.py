"""Questions that an agent's own program answers with no model call. It uses its login, which we never read."""

import subprocess
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

import anyio
from anyio import to_thread
from anyio.abc import Process

from bridge.agents.quota.account import Account
from bridge.core.pair import CLAUDE
from bridge.core.state import State
from bridge.system import programs, session_processes
from bridge.system.environment import config_dir
from protocol import quota
from protocol.errors import Refused
from protocol.framing import LineReader, encode_line
from store.pairs import Pair

Json = dict[str, Any]

# For each account, whoever asks: the provider throttles the question.
ASK_SECONDS = 300
# It answers in a moment, unless the machine is busy or the provider slow.
ANSWER_SECONDS = 30
PROCESS_NAME = "claude-usage"
# The person's settings choose the account. Safe mode leaves out their hooks, their servers and their commands: one
# of those named `usage` would be sent to the model.
CLAUDE_ARGUMENTS = (
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--no-session-persistence",
    "--setting-sources=user",
    "--safe-mode",
    "--tools=",
)
GET_USAGE = {
    "type": "control_request",
    "request_id": "usage",
    "request": {"subtype": "get_usage", "skip_behaviors": True},
}
USAGE_COMMAND = {"type": "user", "message": {"role": "user", "content": "/usage"}}


class Exchange:
    """JSON lines to and from a process. It raises EOFError if that ends without an answer."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.frames = self.read()

    async def read(self) -> AsyncIterator[Json]:
        assert self.process.stdout
        lines = LineReader()
        async for data in self.process.stdout:
            for frame in lines.feed(data):
                if isinstance(frame, dict):
                    yield frame

    async def ask(self, question: Json, **marks: object) -> Json:
        """The first frame from now on that has these members."""
        assert self.process.stdin
        with suppress(anyio.BrokenResourceError, ConnectionError):
            await self.process.stdin.send(encode_line(question))
        async for frame in self.frames:
            if marks.items() <= frame.items():
                return frame
        raise EOFError


def claude_environment(state: State, variables: Mapping[str, str]) -> dict[str, str]:
    """For the account of the Claude that attached last. To name the default directory would select another login."""
    attached = state.agents[CLAUDE].link.config_dir
    is_other = attached not in ("", config_dir(CLAUDE, variables))
    return {**variables, "CLAUDE_CONFIG_DIR": attached} if is_other else dict(variables)


def is_old(state: State, seconds: float) -> bool:
    """Whether Claude's own figures are wanted, and are missing or as old as that."""
    latest = state.ledger.sides[CLAUDE].own.latest
    return state.settings.budget.enabled and (latest is None or not 0 <= time.time() - latest.at < seconds)


async def claude_usage(pair: Pair, state: State, environ: Mapping[str, str]) -> quota.Reading | None:
    """None if the account was asked lately, or Claude Code is missing, too old or has no subscription."""
    side, cooldown = state.ledger.sides[CLAUDE], Account(pair.base, CLAUDE, environ).usage_cooldown
    asked_at = time.time()
    if programs.locate("claude", environ) is None or not await to_thread.run_sync(cooldown.take, asked_at, ASK_SECONDS):
        return None
    answer, report = await ask_claude(pair, environ, uncached=bool(side.pause or side.pace))
    current = quota.from_usage_report(report.get("usage_report"), asked_at)
    return current if current and current.windows() else quota.from_usage(answer, asked_at)


async def ask_claude(pair: Pair, environ: Mapping[str, str], uncached: bool) -> tuple[object, Json]:
    """Its answer to `get_usage` and, if `uncached`, to `/usage`, which also scans a week of its transcripts."""
    answer: object = None
    report: Json = {}
    with anyio.move_on_after(ANSWER_SECONDS), suppress(OSError, EOFError, Refused):
        argv = [programs.find("claude", environ), *CLAUDE_ARGUMENTS]
        options = {"cwd": pair.dir, "stderr": subprocess.DEVNULL}
        async with session_processes.running(pair, PROCESS_NAME, argv, env=environ, **options) as process:
            exchange = Exchange(process)
            # A release that does not know the request might pass the command on to the model.
            match await exchange.ask(GET_USAGE, type="control_response"):
                case {"response": {"subtype": "success", "response": answer}} if uncached:
                    report = await exchange.ask(USAGE_COMMAND, type="assistant")
    return answer, report
