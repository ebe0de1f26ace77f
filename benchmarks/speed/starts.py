"""How long each short-lived process takes, against a bare start of Python."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import msgspec

from benchmarks.speed.client import TimedClient
from benchmarks.speed.table import Row
from bridge.admin import lifecycle
from bridge.standins.stage import Stage
from bridge.system import environment

RUNS, SLOW_RUNS = 41, 11
BARE_START = [sys.executable, "-c", "import sqlite3, msgspec.json"]

Timer = Callable[[], float]


def command_timer(stage: Stage, command: list[str], given: Callable[[], object] = dict) -> Timer:
    def run() -> float:
        data, began = msgspec.json.encode(given()), time.monotonic()
        subprocess.run(command, input=data, env=stage.env, cwd=stage.project, stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - began

    return run


def side_by_side(timer: Timer, baseline: Timer, runs: int = RUNS) -> tuple[float, float]:
    """Both lower quartiles, in milliseconds, since noise only adds time. The runs alternate, so it meets both alike."""
    pairs = [(timer(), baseline()) for _ in range(runs)]
    ours, theirs = (1000 * statistics.quantiles(times)[0] for times in zip(*pairs, strict=True))
    return ours, theirs


def status_line_input() -> object:
    now = int(time.time())
    windows = {
        name: {"used_percentage": 20, "resets_at": now // 3600 * 3600 + 7200} for name in ("five_hour", "seven_day")
    }
    return {"session_id": "s", "rate_limits": windows, "cost": {"total_api_duration_ms": time.monotonic() * 1000}}


def hook_input() -> object:
    return {
        "hook_event_name": "UserPromptSubmit",
        "session_id": "s",
        "prompt_id": str(time.time()),
        "prompt": "p" * 200,
    }


def measure(root: str) -> Iterator[Row]:
    abg = environment.abg_command
    with Stage(f"{root}/starts", AGENTBRIDGE_IDLE_SHUTDOWN_MS="600000") as stage:

        def initialize() -> float:
            with TimedClient(abg("mcp"), stage) as timed:
                return timed.initialize_seconds

        def cold_start() -> float:
            lifecycle.kill(stage.pair)
            began = time.monotonic()
            with TimedClient(abg("mcp"), stage) as timed:
                timed.call("reply", text="m" * 200)
                return time.monotonic() - began

        stage.abg("send", "codex", "hello", "--wait")
        timers = [
            ("MCP spawn to the `initialize` answer", initialize, 2, RUNS),
            ("Status line", command_timer(stage, abg("statusline", stage.pair.dir), status_line_input), 1.5, RUNS),
            ("Hook", command_timer(stage, abg("hook", stage.pair.dir), hook_input), 1.5, RUNS),
            ("`abg budget --json`", command_timer(stage, abg("budget", "--json")), 2, RUNS),
            ("`abg status --json`", command_timer(stage, abg("status", "--json")), 2, RUNS),
            ("Cold start to the first reply accepted", cold_start, 12, SLOW_RUNS),
        ]
        for name, timer, target, runs in timers:
            ours, bare = side_by_side(timer, command_timer(stage, BARE_START), runs)
            yield Row(name, ours, "ms", bare, "bare start", target)
