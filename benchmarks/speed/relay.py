"""Latency, throughput, memory and idle cost of the running relay."""

import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

import psutil

from benchmarks.speed import bare_relay, timed_codex
from benchmarks.speed.client import TimedClient
from benchmarks.speed.table import Row, limit
from bridge.standins.stage import Stage
from bridge.system import client, environment

ROUNDS, WARM_UP, BURSTS = 1000, 20, 10
IDLE_SECONDS = 30
# Between rounds, so that each meets a relay at rest.
REST_SECONDS = 0.012
MESSAGE = "m" * 200


@contextlib.contextmanager
def bare_client(stage: Stage, database: str) -> Iterator[TimedClient]:
    command = [timed_codex.install(stage.directory("bin")), "app-server", "--listen", f"unix://{stage.root}/codex.sock"]
    with subprocess.Popen(command, env=stage.env) as codex:
        try:
            with TimedClient([sys.executable, bare_relay.__file__, stage.root, database], stage) as timed:
                yield timed
        finally:
            codex.terminate()


def stamps(stage: Stage, what: str) -> list[float]:
    with open(os.path.join(stage.env["HOME"], f"{what}.stamps")) as file:
        return [float(line) for line in file]


def latencies(sides: list[tuple[Stage, TimedClient]]) -> list[tuple[list[float], list[float]]]:
    """Per side, the milliseconds to Codex and back. The sides take turns, so that noise meets both alike."""
    times: list[list[tuple[float, float]]] = [[] for _ in sides]
    for _ in range(WARM_UP + ROUNDS):
        for (_, timed), taken in zip(sides, times, strict=True):
            called = time.monotonic()
            timed.call("reply", text=MESSAGE)
            taken.append((called, timed.await_pushes(1)))
            timed.call("get_messages")
            time.sleep(REST_SECONDS)
    time.sleep(0.1)
    return [
        (
            [1000 * (end - start) for (start, _), end in zip(taken, stamps(stage, "arrived"), strict=True)][WARM_UP:],
            [1000 * (end - start) for (_, end), start in zip(taken, stamps(stage, "completed"), strict=True)][WARM_UP:],
        )
        for (stage, _), taken in zip(sides, times, strict=True)
    ]


def burst_rate(stage: Stage, timed: TimedClient) -> float:
    timed.call("reply", text="burst")
    ended = timed.await_pushes(timed_codex.BURST)
    timed.read_all()
    time.sleep(0.5)
    return timed_codex.BURST / (ended - stamps(stage, "burst")[-1])


def mebibytes(processes: list[psutil.Process]) -> float:
    return sum(process.memory_info().rss for process in processes) / 2**20


def cpu_seconds(processes: list[psutil.Process]) -> float:
    """From the scheduler where there is one to ask, since the usual counters move in steps of 0.01 s."""
    if sys.platform != "linux":
        return sum(sum(process.cpu_times()[:2]) for process in processes)
    total = 0
    for process in processes:
        for thread in process.threads():
            with open(f"/proc/{process.pid}/task/{thread.id}/schedstat") as file:
                total += int(file.read().split()[0])
    return total / 1e9


def measure(root: str) -> Iterator[Row]:
    ours, bare = Stage(f"{root}/ours", AGENTBRIDGE_LOOP_GUARD_ROUNDS="0"), Stage(f"{root}/bare")
    timed_codex.install(ours.directory("bin"))
    with (
        ours,
        TimedClient(environment.abg_command("mcp"), ours) as timed,
        bare_client(bare, f"{root}/bare.db") as baseline,
    ):
        timed.call("get_messages")
        processes = [psutil.Process(timed.process.pid), psutil.Process(client.daemon_pid(ours.pair))]
        time.sleep(3)
        before = cpu_seconds(processes)
        time.sleep(IDLE_SECONDS)
        yield limit(
            f"Idle CPU of daemon and MCP server, over {IDLE_SECONDS} s", cpu_seconds(processes) - before, "s", 0.01
        )
        yield limit("RSS of both, idle", mebibytes(processes), "MiB", 55)

        own, least = latencies([(ours, timed), (bare, baseline)])
        for name, mine, theirs in zip(
            ("`reply` to `turn/start`", "`item/completed` to the push"), own, least, strict=True
        ):
            for label, cut, factor in (("p50", 49, 1.5), ("p99", 98, 3)):
                value, base = (statistics.quantiles(sample, n=100)[cut] for sample in (mine, theirs))
                yield Row(f"{name}, {label}", value, "ms", base, "bare relay", factor)

        rates, sizes = [], []
        for _ in range(BURSTS):
            rates.append((burst_rate(ours, timed), burst_rate(bare, baseline)))
            sizes.append(mebibytes(processes))
        rate, base = (statistics.median(side) for side in zip(*rates, strict=True))
        yield Row(f"Burst of {timed_codex.BURST:,} from Codex", rate, "/s", base, "bare relay", 3, at_least=True)
        yield limit("RSS of both, after one burst", sizes[0], "MiB", 65)
        yield limit(f"RSS of both, after {BURSTS} bursts", sizes[-1], "MiB", 65)

    # What bounds the burst: with nothing on disk, all that is left is Python's own cost for each frame.
    with bare_client(unsynced := Stage(f"{root}/unsynced"), ":memory:") as ceiling:
        rate = statistics.median(burst_rate(unsynced, ceiling) for _ in range(BURSTS))
    yield Row("The same burst through the bare relay with nothing on disk", rate, "/s", base, "bare relay")
