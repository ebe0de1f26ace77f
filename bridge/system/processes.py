"""Telling one process from another. A pid alone is never enough, since pids are reused."""

import os
import signal
import sys
import time

# How long a process may take to end by itself before it is killed.
GRACE_SECONDS = 3


def linux_stat(pid: int) -> list[str] | None:
    """The fields of /proc/PID/stat after the name. Reading them spares the hot paths the import of psutil."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def inspect(pid: int) -> tuple[str, int, bool] | None:
    """The process's birth mark, its parent, and whether it is stopped; None if it has ended."""
    if sys.platform == "linux":
        stat = linux_stat(pid)
        if not stat or stat[0] in "ZX":
            return None
        with open("/proc/sys/kernel/random/boot_id") as file:
            return f"{file.read(8)}-{stat[19]}", int(stat[1]), stat[0] == "T"
    import psutil

    try:
        process = psutil.Process(pid)
        status = process.status()
        return None if status == "zombie" else (f"{process.create_time():.2f}", process.ppid(), status == "stopped")
    except psutil.Error:
        return None


def birth_of(pid: int) -> str:
    """A mark that no later process with this pid shares; empty if there is no such process."""
    found = inspect(pid)
    return found[0] if found else ""


def is_alive(pid: int, birth: str) -> bool:
    return bool(birth) and birth_of(pid) == birth


def is_stopped(pid: int) -> bool:
    found = inspect(pid)
    return bool(found and found[2])


def lineage(pid: int) -> list[int]:
    """The process and its ancestors."""
    pids = []
    while pid > 1 and (found := inspect(pid)):
        pids.append(pid)
        pid = found[1]
    return pids


def send_signal(pid: int, birth: str, number: int) -> None:
    if is_alive(pid, birth):
        try:  # noqa: SIM105
            os.kill(pid, number)
        except (ProcessLookupError, PermissionError):  # The caller sees whether it is still there.
            pass


def end(victims: dict[int, str]) -> bool:
    """End these processes, given as pid to birth mark. Return whether all are gone."""
    # Codex's app-server takes a first SIGTERM as leave to finish its turn.
    for number, seconds in (
        (signal.SIGTERM, 0.5),
        (signal.SIGTERM, GRACE_SECONDS - 0.5),
        (signal.SIGKILL, 5),
    ):
        for pid, birth in victims.items():
            send_signal(pid, birth, number)
            send_signal(pid, birth, signal.SIGCONT)
        if await_end(victims, seconds):
            return True
    return False


def await_end(watched: dict[int, str], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while any(is_alive(pid, birth) for pid, birth in watched.items()):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def family(leader: int, birth: str, pair_dir: str) -> dict[int, str]:
    """A process and all that it started. If it led a session, that works even after it has died."""
    import psutil

    if birth_of(leader) not in (birth, ""):
        return {}  # The pid is another process's now.
    members = set()
    for pid in psutil.pids():
        try:
            if leader in (pid, os.getsid(pid)):
                members |= {pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))}
        except (OSError, psutil.Error):
            continue
    if not is_alive(leader, birth):
        # A session id can be reused too. Only our own descendants carry our mark.
        members = {pid for pid in members if environment_of(pid).get("AGENTBRIDGE_PAIR_DIR") == pair_dir}
    return {pid: birth_of(pid) for pid in members - set(lineage(os.getpid()))}


def environment_of(pid: int) -> dict[str, str]:
    import psutil

    try:
        return psutil.Process(pid).environ()
    except (psutil.Error, OSError):
        return {}


def using_socket(path: str) -> list[int]:
    """The Codex terminals that are joined to the app-server at this socket."""
    import psutil

    address = f"unix://{path}"
    return [
        process.pid
        for process in psutil.process_iter(["cmdline"])
        if (words := process.info["cmdline"])
        and ({address, "--remote"} <= set(words) or f"--remote={address}" in words)
    ]
