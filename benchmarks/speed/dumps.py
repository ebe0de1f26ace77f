"""What it costs in memory to write a long history out."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.speed.history import LONG, TENTH, fill
from benchmarks.speed.table import Row
from bridge.standins.stage import Stage
from bridge.system import environment

COMMANDS = ("history --all --json", "export", "export --format html", "export --json")
# A child's peak counts its parent's memory at the fork, so a small process stands between us and it.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def peak_mib(stage: Stage, words: str) -> float:
    command = [sys.executable, "-c", PEAK, *environment.abg_command(*words.split())]
    return float(subprocess.check_output(command, env=stage.env, cwd=stage.pair.cwd))


def measure(root: str) -> Iterator[Row]:
    with Stage(f"{root}/tenth") as tenth, Stage(f"{root}/long") as long:
        fill(tenth, TENTH)
        fill(long, LONG)
        for words in COMMANDS:
            name = f"Peak RSS of `abg {words}` at {LONG:,} events"
            yield Row(name, peak_mib(long, words), "MiB", peak_mib(tenth, words), f"at {TENTH:,}", 1.5)
