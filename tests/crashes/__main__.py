"""`python -m tests.crashes --faults 500 [--seed S]`: the crash soak. It fails if anything was lost or doubled."""

import argparse
import contextlib
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from bridge.standins import network
from tests.harness import Sandbox
from tests.harness.sandbox import link_system_tools

from .driver import Storm


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.crashes", description=__doc__)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    network.isolate()
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as tools:
        link_system_tools(Path(tools))
        with contextlib.closing(Sandbox(tools)) as sandbox:
            storm = Storm(sandbox, arguments.seed)
            tally = storm.run(arguments.faults, show_progress)
    report(tally, Counter(text.strip()[:100] for text in storm.traffic.refusals), time.monotonic() - began)
    return 1 if tally.problems() else 0


def show_progress(count):
    if sys.stderr.isatty():
        print(f"{count} faults", end="\r", file=sys.stderr)


def report(tally, refusals, seconds):
    accepted, events = {sender: len(tokens) for sender, tokens in tally.accepted.items()}, tally.events
    print(f"{tally.faults.total()} faults in {seconds:.0f} s: {dict(sorted(tally.faults.items()))}")
    print(f"accepted: {accepted['claude'] + accepted['human']} messages for Codex, {accepted['note']} for Claude")
    print(f"the model received {len(tally.received)}, and Codex gave {len(tally.answers_given)} answers")
    print(f"turns cut: {events['turn.ended cut']}; sends found lost and made again: {events['message.requeued codex']}")
    print(f"saved by a dying Codex with no receipt, so shown twice in their one turn: {len(tally.shown_twice)}")
    for text, count in refusals.items():
        print(f"refused {count} times, and sent again: {text}")
    for name, tokens in tally.problems().items():
        print(f"FAILED, {name}: {' '.join(tokens)}")
    if not tally.problems():
        print("nothing lost, out of order or run twice")


if __name__ == "__main__":
    sys.exit(main())
