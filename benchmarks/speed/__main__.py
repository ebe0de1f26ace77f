"""python -m benchmarks.speed [PART ...], with the names in PARTS."""

import compileall
import os
import sys
import tempfile

from benchmarks.speed import backlog, catching_up, dumps, files, history, queue, relay, starts, tokens
from benchmarks.speed.table import HEADER
from bridge.runtime.replay import ROOT
from bridge.standins import network

PARTS = {
    "relay": relay.measure,
    "starts": starts.measure,
    "history": history.measure,
    "dumps": dumps.measure,
    "catching-up": catching_up.measure,
    "tokens": tokens.measure,
    "queue": queue.measure,
    "files": files.measure,
    "backlog": backlog.measure_time,
    "backlog-growth": backlog.measure_growth,
    "backlog-memory": backlog.measure_real,
}

network.isolate()
for package in ("protocol", "store", "bridge", "cli"):  # As an installation has them.
    compileall.compile_dir(os.path.join(ROOT, package), quiet=1)
print(HEADER)
for part in sys.argv[1:] or PARTS:
    # /tmp may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix="abg-bench-", dir="/var/tmp") as root:
        for row in PARTS[part](root):
            print(row, flush=True)
