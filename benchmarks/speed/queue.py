"""What it costs the daemon to take a message for an agent that is paused, as the queue grows."""

from collections.abc import Iterator

import psutil

from benchmarks.speed import timed_codex
from benchmarks.speed.client import TimedClient
from benchmarks.speed.relay import MESSAGE, cpu_seconds
from benchmarks.speed.table import Row
from bridge.standins.stage import Stage
from bridge.system import client, environment
from protocol import control

THOUSANDS = 10


def measure(root: str) -> Iterator[Row]:
    stage = Stage(root, AGENTBRIDGE_LOOP_GUARD_ROUNDS="0")
    timed_codex.install(stage.directory("bin"))
    with stage, TimedClient(environment.abg_command("mcp"), stage) as claude:
        claude.call("get_messages")
        client.call(stage.pair, control.Pause(("codex",)))
        daemon, costs = [psutil.Process(client.daemon_pid(stage.pair))], []
        for _ in range(THOUSANDS):
            before = cpu_seconds(daemon)
            for _ in range(1000):
                claude.call("reply", text=MESSAGE)
            costs.append(cpu_seconds(daemon) - before)
    name = "Daemon CPU to queue the tenth thousand messages for a paused Codex"
    yield Row(name, costs[-1], "s", costs[0], "the first thousand", 1.5)
