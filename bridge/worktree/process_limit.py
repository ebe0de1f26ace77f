"""Keeping a check that forks without end from starving the daemon.

The kernel's limit acts at once, but spares root and lets the check spin on. So its processes are also counted.
"""

import contextlib
import os
import resource
import sys
import time
from collections.abc import Callable

from bridge.system import processes

# A process may have several threads, and Linux limits those too.
THREADS = 4
COUNT_SECONDS = 0.1 if sys.platform == "linux" else 1
_CGROUPS = "/sys/fs/cgroup"


class ProcessLimit:
    """A check may have `most` processes, and never more than half of the room that the daemon's own limits leave."""

    def __init__(self, most: int) -> None:
        self._soft = resource.getrlimit(resource.RLIMIT_NPROC)[0]
        self._in_use = _threads_in_use()
        left = [self._soft - self._in_use, *_left_in_cgroups()]
        self._room = min([most * THREADS, *(each // 2 for each in left if each > 0)])
        self.most = min(most, self._room // 2)
        self._counted_at = time.monotonic()

    def confine(self) -> None:
        """In the check's process, before it starts."""
        if self._soft == resource.RLIM_INFINITY or self._in_use + self._room < self._soft:
            resource.setrlimit(resource.RLIMIT_NPROC, (self._in_use + self._room,) * 2)
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")  # When memory runs out, Linux ends the check and not the daemon.

    def has_overflowed(self, count: Callable[[], int]) -> bool:
        """`count` is dear, so it is called only while the whole machine has that many."""
        if time.monotonic() - self._counted_at < COUNT_SECONDS:
            return False
        self._counted_at = time.monotonic()
        return _threads_in_use() > self.most and count() > self.most


def _threads_in_use() -> int:
    """The whole machine's, which are at least the user's."""
    if sys.platform != "linux":
        return len(processes.table())
    with open("/proc/loadavg") as file:
        return int(file.read().split()[3].partition("/")[2])


def _left_in_cgroups() -> list[int]:
    """A container or a systemd unit has one limit for the check and the daemon together."""
    left = []
    with contextlib.suppress(OSError), open("/proc/self/cgroup") as file:
        names = file.read().strip().rpartition("::")[2].split("/")
        for depth in range(len(names)):
            group = os.path.join(_CGROUPS, *names[: depth + 1])
            with (
                contextlib.suppress(OSError, ValueError),
                open(f"{group}/pids.max") as most,
                open(f"{group}/pids.current") as now,
            ):
                left.append(int(most.read()) - int(now.read()))
    return left
