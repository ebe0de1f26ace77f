"""The process that runs one check and outlasts it. Its arguments are `TIMEOUT PROCESSES MARK COMMAND...`.

It leads a session of its own. When the command exits, the time is up, it gets SIGTERM, or its
standard input closes (the caller gave up, or died), it ends all that the command started and prints
a JSON report. A flood of output costs this process, not the daemon.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time

from bridge.system import processes
from bridge.worktree.process_limit import ProcessLimit

# A failure's first cause is near the start, and a test runner's summary is at the end.
HEAD_BYTES = 8 * 1024
TAIL_BYTES = 24 * 1024
# Time to clean up after SIGTERM.
GRACE_SECONDS = 2.0
# Short enough to go unnoticed, long enough to cost nothing.
POLL_SECONDS = 0.02
# The most that a pipe can hold.
PIPE_BYTES = 1024 * 1024
# A longer gap between two looks at the clock means that the machine slept, or that we were frozen.
LONGEST_GAP_SECONDS = 1.0
_PR_SET_CHILD_SUBREAPER = 36  # From <linux/prctl.h>.


class Stopwatch:
    """Counts only the time for which this process was awake. Read it often."""

    def __init__(self) -> None:
        self._seconds, self._last = 0.0, time.monotonic()

    def read(self) -> float:
        now = time.monotonic()
        self._seconds += min(now - self._last, LONGEST_GAP_SECONDS)
        self._last = now
        return self._seconds


class KeptOutput:
    """The two ends of what follows the mark. Until the mark comes, the two ends of everything."""

    def __init__(self, mark: bytes) -> None:
        self.started = not mark
        self._mark = mark
        self._kept = b""
        self._cut = 0

    def add(self, data: bytes) -> None:
        kept = self._kept + data
        if not self.started and self._mark in kept:
            self.started, self._cut, kept = True, 0, kept.partition(self._mark)[2]
        excess = max(0, len(kept) - HEAD_BYTES - TAIL_BYTES)
        self._kept = kept[:HEAD_BYTES] + kept[HEAD_BYTES + excess :]
        self._cut += excess

    def text(self) -> str:
        gap = f"\n[… {self._cut} bytes of output cut …]\n".encode() if self._cut else b""
        return (self._kept[:HEAD_BYTES] + gap + self._kept[HEAD_BYTES:]).decode(errors="replace")


def end_session(leader: int) -> None:
    """End all of the session but its leader. A group would miss what `timeout` or job control starts."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + GRACE_SECONDS
        told: set[int] = set()
        while (members := _members(leader)) and time.monotonic() < deadline:
            for pid in members - told:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, number)
            told |= members
            time.sleep(POLL_SECONDS)


def _members(leader: int) -> set[int]:
    """With their descendants, which may have sessions of their own."""
    return processes.with_followers({leader}, processes.table()) - {leader}


def _adopt_orphans() -> bool:
    """So that a server which detaches itself stays our descendant. Only Linux can."""
    import ctypes  # The daemon imports this module too, and has no use for it.

    return sys.platform == "linux" and bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def _reap_orphans(child: int) -> None:
    """A check may wait for a server that it stopped to be gone, and a zombie would not be."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid != child:
            os.waitpid(ended.si_pid, 0)


def _supervise(
    timeout_seconds: float, limit: ProcessLimit, output: KeptOutput, command: list[str]
) -> dict[str, object]:
    stops: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
    adopts = _adopt_orphans()
    # Our own write end stays open: the end of the check is its exit, never the end of its output.
    reader, writer = os.pipe()
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=writer, stderr=writer, process_group=0, preexec_fn=limit.confine
    )
    stopwatch, timed_out = Stopwatch(), False
    while child.poll() is None and not stops and not (timed_out := stopwatch.read() >= timeout_seconds):
        ready, _, _ = select.select([sys.stdin, reader], [], [], POLL_SECONDS)
        if sys.stdin in ready:
            break
        if ready:
            output.add(os.read(reader, PIPE_BYTES))
        if adopts:
            _reap_orphans(child.pid)
        if limit.has_overflowed(lambda: len(_members(os.getpid()))):
            os.killpg(child.pid, signal.SIGKILL)  # All at once, so that none forks meanwhile.
            output.add(f"\n[The check was stopped: it had started over {limit.most} processes.]".encode())
            stops.append(signal.SIGKILL)
    seconds = stopwatch.read()
    end_session(os.getpid())
    if select.select([reader], [], [], 0)[0]:
        output.add(os.read(reader, PIPE_BYTES))
    return {
        # A command that is told to stop may well exit 0, with its work undone.
        "status": -stops[0] if stops else child.poll(),
        "timed_out": timed_out,
        "started": output.started,
        "output": output.text(),
        "seconds": seconds,
    }


def main() -> None:
    timeout, most, mark, *command = sys.argv[1:]
    try:
        report = _supervise(float(timeout), ProcessLimit(int(most)), KeptOutput(mark.encode()), command)
    except OSError as error:
        report = {"started": False, "output": str(error)}
    if not select.select([sys.stdin], [], [], 0)[0]:  # Otherwise nobody is listening.
        print(json.dumps(report))
