"""The process that runs one check and outlasts it: `supervisor.py TIMEOUT MARK COMMAND...`.

It leads a session of its own. When the command exits, the time is up, it gets SIGTERM, or its
standard input closes (the caller gave up, or died), it ends everything in that session and prints
a JSON report. A flood of output costs this process, not the daemon.

It runs isolated, so that a project's modules cannot shadow its own: the standard library only.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time

# A failure's first cause is near the start, and a test runner's summary is at the end.
HEAD_BYTES = 8 * 1024
TAIL_BYTES = 24 * 1024
# Time to clean up after SIGTERM. Codex's sandbox uses it to take its mount points out of the tree.
GRACE_SECONDS = 2.0
# Short enough to go unnoticed, long enough to cost nothing.
POLL_SECONDS = 0.02
# The most that a pipe can hold.
PIPE_BYTES = 1024 * 1024


class Output:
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
    members = set()
    if sys.platform == "linux":
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as file:
                state, _, _, session, *_ = file.read().rpartition(b")")[2].split()
                if int(session) == leader and state != b"Z":
                    members.add(int(pid))
    else:
        for row in subprocess.check_output(["/bin/ps", "-A", "-o", "pid=,stat="], text=True).splitlines():
            pid, status = row.split()
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if os.getsid(int(pid)) == leader and not status.startswith("Z"):
                    members.add(int(pid))
    return members - {leader}


def _keep(timeout_seconds: float, output: Output, command: list[str]) -> dict[str, object]:
    stops: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
    # Our own write end stays open: the end of the check is its exit, never the end of its output.
    reader, writer = os.pipe()
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=writer, stderr=writer)
    deadline = time.monotonic() + timeout_seconds
    timed_out = False
    while child.poll() is None and not stops and not (timed_out := time.monotonic() >= deadline):
        ready, _, _ = select.select([sys.stdin, reader], [], [], POLL_SECONDS)
        if sys.stdin in ready:
            break
        if ready:
            output.add(os.read(reader, PIPE_BYTES))
    end_session(os.getpid())
    if select.select([reader], [], [], 0)[0]:
        output.add(os.read(reader, PIPE_BYTES))
    return {
        # A command that is told to stop may well exit 0, with its work undone.
        "status": -stops[0] if stops else child.poll(),
        "timed_out": timed_out,
        "started": output.started,
        "output": output.text(),
    }


if __name__ == "__main__":
    _timeout, _mark, *_command = sys.argv[1:]
    try:
        _report = _keep(float(_timeout), Output(_mark.encode()), _command)
    except OSError as error:
        _report = {"started": False, "output": str(error)}
    if not select.select([sys.stdin], [], [], 0)[0]:  # Otherwise nobody is listening.
        print(json.dumps(_report))
