"""How long `abg watch` takes to draw its first full screen, and a search to answer, on a log of a million events."""

import argparse
import os
import signal
import statistics
import subprocess
import tempfile
import time

import pexpect

from bridge.system import environment
from protocol.events import files, tasks, turns
from store import search
from store.pairs import pair_at, register
from store.writer import SNAPSHOT_SPACING, LogWriter
from tests.views.logs import HOUR, write_night, writing

DAYS, RUNS = 60, 7
# An exchange is ten events, so a million events hold a thousand tasks.
EXCHANGES_PER_TASK = 100


def fill(pair, events):
    with writing(pair, hours_ago=DAYS * 24 + 9) as scribe:
        number, saved = 0, 0
        while scribe.state.seq < events:
            number += 1
            scribe.at += DAYS * 24 * HOUR / (events / 10)
            scribe.say("claude", "codex", f"Please look at module_{number} and say what its 错误处理 misses. " * 3)
            scribe.note(turns.TurnStarted("codex", "x", str(number), f"s{number}"))
            scribe.say("codex", "claude", f"It drops the timeout in step {number}, which I have now mended. " * 3)
            scribe.note(turns.TokensSpent("codex", "x", str(number), "gpt", 900, 600, 40, f"t{number}"))
            reset = (scribe.at // (5 * HOUR) + 1) * 5 * HOUR
            scribe.read_quota(("claude", "codex")[number % 2], (number % 80, reset), (40, reset + 50 * HOUR))
            scribe.note(turns.TurnEnded("codex", "x", str(number), "completed", f"e{number}"))
            if number % EXCHANGES_PER_TASK == 0:
                finish_task(scribe, f"old{number}")
            if scribe.state.seq // SNAPSHOT_SPACING > saved:
                saved += 1
                scribe.snapshot()
        scribe.snapshot()
    write_night(pair)


def finish_task(scribe, task):
    criteria = tuple(tasks.Criterion(f"AC-{n}", "It holds.") for n in range(5))
    scribe.note(
        tasks.TaskAdded(task, "Earlier work", "A spec. " * 200, criteria, (), "human"),
        tasks.TaskStarted(task, "codex", None),
        files.CheckStarted(task, "tests", "", ""),
        files.CheckFinished(task, "tests", "passed", 0, "ok\n" * 500, 1),
        files.ReviewOpened(task, "claude", "", "+ a line of the diff\n" * 500),
        tasks.VerdictGiven(task, "claude", "approved", "", tuple(tasks.Result(c.id, True) for c in criteria)),
        tasks.TaskEnded(task, "approved"),
    )


def measure(what, run):
    before = os.times()
    seconds = [run() for _ in range(RUNS)]
    cpu = (sum(os.times()[2:4]) - sum(before[2:4])) / RUNS
    print(f"{what}: median {statistics.median(seconds):.2f} s, from {min(seconds):.2f} to {max(seconds):.2f}", end="")
    print(f"; {cpu:.2f} s of processor time")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    events = parser.parse_args().events
    with tempfile.TemporaryDirectory(prefix="abg-bench-") as scratch:
        root = os.path.realpath(scratch)
        register(pair := pair_at(root, "main", f"{root}/state"))
        place = {"cwd": root, "env": {"HOME": root, "TERM": "xterm-256color", "AGENTBRIDGE_STATE_DIR": pair.base}}

        def open_dashboard():
            (program, *words), began = environment.abg_command("watch"), time.perf_counter()
            with pexpect.spawn(program, words, dimensions=(40, 140), maxread=1 << 16, **place) as child:
                child.expect_exact("full of bars")  # The end of the last message.
                child.kill(signal.SIGKILL)
                return time.perf_counter() - began

        def find():
            began = time.perf_counter()
            command = environment.abg_command("history", "--search", "module_4242 错误")
            subprocess.run(command, check=True, capture_output=True, **place)
            return time.perf_counter() - began

        fill(pair, events)
        measure("abg watch", open_dashboard)
        measure("abg history --search, with no index", find)
        with LogWriter(pair.log) as log:
            indexer, slices = search.Indexer(log), []
            while indexer.seen < log.last_seq:
                began = time.perf_counter()
                indexer.catch_up(log.last_seq)
                slices.append(time.perf_counter() - began)
        print(f"indexing: {len(slices)} slices, median {statistics.median(slices):.3f} s, most {max(slices):.3f} s")
        measure("abg history --search", find)


if __name__ == "__main__":
    main()
