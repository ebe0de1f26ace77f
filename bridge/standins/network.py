"""Moves this process, and so all its children, into a network namespace that has only loopback."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

CLONE_NEWNET, CLONE_NEWUSER = 0x40000000, 0x10000000  # From <linux/sched.h>; `os` has them from 3.12.
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1  # From <linux/sockios.h> and <net/if.h>.


def isolate() -> bool:
    """Returns whether it worked. Call it before any thread starts: a user namespace needs that."""
    if sys.platform != "linux" or not _works_in_a_child():
        return False
    _enter()
    return True


def _works_in_a_child() -> bool:
    """Some systems grant the namespace and then refuse to set it up, and there is no way back."""
    pid = os.fork()
    if pid == 0:
        status = 1
        try:
            _enter()
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(pid, 0)[1] == 0


def _enter() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    uid, gid = os.getuid(), os.getgid()
    if libc.unshare(CLONE_NEWNET) != 0:
        if libc.unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "unshare")
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
