import argparse
import gc
import os
import secrets
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation import coverage, run
from tests.simulation.fleet import run as fleet

PROGRAM = "python -m tests.simulation"
CHUNK_SEEDS = 10
# So many that two runs all but never share a seed. One that a fault was mended on proves little.
FIRST_SEEDS = 10**12
# In this many seeds, every fault must have fired.
COVERING_SEEDS = 1000


def collect_less():
    """The collector's defaults cost a fifth of the time."""
    gc.freeze()
    gc.set_threshold(50_000)


def show(failures):
    """At once, since a long run takes half an hour."""
    for seed, (_, text) in failures.items():
        print(f"seed {seed}: {text}", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(PROGRAM, description="Run the daemon through seeded faults.")
    parser.add_argument("--seeds", type=int, default=300, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=secrets.randbelow(FIRST_SEEDS), help="by default, a new seed")
    parser.add_argument("--seed", type=int, help="run only this seed, and print its trace")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes to use")
    parser.add_argument("--fleet", action="store_true", help="run several machines, with a broker between them")
    given = parser.parse_args(arguments)
    run_seeds, find_missed = (fleet.run_seeds, fleet.missed) if given.fleet else (run.run_seeds, coverage.missed)
    program = f"{PROGRAM} --fleet" if given.fleet else PROGRAM
    if given.seeds < 1 or given.jobs < 1:
        parser.error("--seeds and --jobs must be at least 1")
    seeds = range(given.first, given.first + given.seeds) if given.seed is None else [given.seed]
    counts, failures = Counter(), {}
    if given.seed is None:
        print(f"Seeds {seeds[0]} to {seeds[-1]}. To run them again: {program} --first {seeds[0]} --seeds {len(seeds)}")
        sys.stdout.flush()  # Before the workers inherit the buffer.
        with ProcessPoolExecutor(given.jobs, initializer=collect_less) as pool:
            chunks = [seeds[start : start + CHUNK_SEEDS] for start in range(0, len(seeds), CHUNK_SEEDS)]
            for more_counts, more_failures, _ in pool.map(run_seeds, chunks):
                counts += more_counts
                failures |= more_failures
                show(more_failures)
    else:
        counts, failures, trace = run_seeds(seeds, tracing=True)
        print(*trace, sep="\n")
        show(failures)
    for name, count in sorted(counts.items(), key=lambda entry: ("." in entry[0], entry[0].lower())):
        print(f"{count:>10,}  {name}")
    if failures and given.seed is None:
        print(f"For a trace: {program} --seed {min(failures)}")
    missed = find_missed(counts) if given.seed is None else []
    if missed:
        print("Never happened:", "; ".join(missed))
    kinds = Counter(invariant for invariant, _ in failures.values())
    print(f"{len(seeds):,} seeds, {len(failures):,} failed", dict(kinds) or "")
    return int(bool(failures or (missed and len(seeds) >= COVERING_SEEDS)))


if __name__ == "__main__":
    sys.exit(main())
