"""python -m benchmarks.speed [PART ...], with the names in PARTS. Those of `growth.py` take a size: `large:5000`."""

import compileall
import os
import sys
import tempfile
from collections.abc import Callable, Iterator

from benchmarks.speed import (
    backlog,
    catching_up,
    checking,
    dumps,
    files,
    forge,
    growth,
    history,
    queue,
    relay,
    starts,
    tokens,
    web,
    workers,
)
from benchmarks.speed.table import HEADER, Row
from bridge.runtime.replay import ROOT
from bridge.standins import network

PARTS: dict[str, Callable[..., Iterator[Row]]] = {
    "relay": relay.measure,
    "starts": starts.measure,
    "history": history.measure,
    "dumps": dumps.measure,
    "catching-up": catching_up.measure,
    "tokens": tokens.measure,
    "forge": forge.measure,
    "queue": queue.measure,
    "files": files.measure,
    "large": growth.measure_time,
    "large-memory": growth.measure_memory,
    "web": web.measure,
    "backlog": backlog.measure_time,
    "checks": checking.measure,
    "backlog-growth": growth.measure_tasks,
    "backlog-memory": backlog.measure_real,
    "workers": workers.measure,
}

network.isolate()
for package in ("protocol", "store", "bridge", "cli"):  # As an installation has them.
    compileall.compile_dir(os.path.join(ROOT, package), quiet=1)
print(HEADER)
for part in sys.argv[1:] or PARTS:
    name, *size = part.split(":")
    # /tmp may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix="abg-bench-", dir="/var/tmp") as root:
        for row in PARTS[name](root, *map(int, size)):
            print(row, flush=True)
if not sys.argv[1:]:
    print("\nThe rows on quota are simulated: `make bench-budget` prints them.")
