"""What snapshots cost: in memory for a huge file, and in time for a large project."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks.speed.dumps import PEAK
from benchmarks.speed.table import Row
from bridge.worktree import disk, scans, snapshots
from store.pairs import Pair

FILES, FILES_IN_A_DIRECTORY = 20_000, 50
# As the daemon does it for a review. The peak is that of this process or of any git that it runs.
REVIEW = """
import sys
from bridge.worktree import review_diff, snapshots
from store.pairs import Pair
project, state, megabytes = sys.argv[1:]
store = snapshots.Snapshots(Pair("main", "main", project, state))
start = store.take(project).id
with open(f"{project}/data.txt", "w") as file:
    for number in range(int(megabytes) * 100_000 + 1):
        file.write(f"{number:9}\\n")
assert "data.txt" in review_diff.render(store, start, store.take(project).id, 200_000)
"""


def repository(path: str) -> str:
    subprocess.run(["git", "init", "-q", path], check=True)
    return path


def review_peak_mib(root: str, megabytes: int) -> float:
    review = [sys.executable, "-c", REVIEW, repository(f"{root}/{megabytes}"), f"{root}/state", str(megabytes)]
    return float(subprocess.check_output([sys.executable, "-c", PEAK, *review]))


def measure(root: str) -> Iterator[Row]:
    name = "Peak RSS of a snapshot and review diff, with a new text file of 100 MB"
    yield Row(name, review_peak_mib(root, 100), "MiB", review_peak_mib(root, 0), "of one line", 1.5)

    project = repository(f"{root}/large")
    for number in range(FILES):
        disk.write(os.path.join(project, str(number // FILES_IN_A_DIRECTORY), f"{number}.py"), f"x = {number}\n" * 200)
    time.sleep(scans.SETTLED_WHOLE_SECONDS)
    store = snapshots.Snapshots(Pair("main", "main", project, f"{root}/state"))
    for which in ("First", "Later"):
        began = time.perf_counter()
        store.take(project)
        yield Row(f"{which} snapshot of {FILES:,} files", time.perf_counter() - began, "s")
