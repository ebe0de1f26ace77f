"""The daemon's memory as it catches up with a long thread of the real Codex, which talks to a mock model."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.table import Row, limit
from bridge.standins.script import Shell
from tests.harness import Sandbox
from tests.harness.sandbox import link_system_tools

THREAD_BYTES = 50_000_000
COMMANDS_PER_TURN = 10


def measure(root: str) -> Iterator[Row]:
    if sys.platform != "linux":
        return  # No other system tells the peak of a process that still runs.
    link_system_tools(Path(root))
    with contextlib.closing(Sandbox(root)) as sandbox:
        model = sandbox.use_real_codex('sandbox_mode = "danger-full-access"')
        sandbox.codex_script.on("work", *[Shell("seq 150000; false")] * COMMANDS_PER_TURN, "Done.")
        sandbox.abg("start")
        person = sandbox.codex_client()
        thread, turns = person.start_thread(), 0
        while sum(path.stat().st_size for path in sandbox.codex_home.rglob("rollout-*")) < THREAD_BYTES:
            person.run_turn(thread, "work")
            turns += 1
            model.requests.clear()
        sandbox.wait_for(lambda: len(sandbox.events(type="turn.ended")) == turns)
        sandbox.kill_daemon()
        person.run_turn(thread, "work")
        sandbox.abg("start")
        sandbox.wait_for(lambda: len(sandbox.events(type="turn.ended")) == turns + 1)
        peak = peak_mebibytes(sandbox.status()["daemon"]["pid"])
        yield limit("Peak RSS of the daemon, catching up one missed turn of a 50 MB thread", peak, "MiB", 60)


def peak_mebibytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
