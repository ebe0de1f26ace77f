"""The one reader of facts about processes. Pids are reused, so a process is known by its pid and its birth mark."""

import contextlib
import functools
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

# How long a process may take to end by itself before it is killed.
GRACE_SECONDS = 3
# Each signal, and how long it is given. Codex's app-server takes a first SIGTERM as leave to finish its turn.
ENDING = ((signal.SIGTERM, 0.5), (signal.SIGTERM, GRACE_SECONDS - 0.5), (signal.SIGKILL, 5))
POLL_SECONDS = 0.02
# Pid 0 is the kernel, and to `kill` and `getsid` it means the caller. Pid 1 adopts every orphan.
INIT = 1


Answer = TypeVar("Answer")


class Facts(NamedTuple):
    birth: str
    parent: int
    session: int
    stopped: bool


def inspect(pid: int) -> Facts | None:
    """None if the process has ended."""
    if pid < INIT:
        return None
    return inspect_in_proc(pid) if sys.platform == "linux" else inspect_with_psutil(pid)


def inspect_in_proc(pid: int) -> Facts | None:
    """Spares the hot paths the import of psutil."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].decode().split()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    if not fields or fields[0] in "ZX":
        return None
    return Facts(f"{boot_id()}-{fields[19]}", int(fields[1]), int(fields[3]), fields[0] == "T")


@functools.cache
def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read(8)


def inspect_with_psutil(pid: int) -> Facts | None:
    import psutil

    try:
        process = psutil.Process(pid)
        if (status := process.status()) == psutil.STATUS_ZOMBIE:
            return None
        # The time that the kernel noted at the fork. The public `create_time` shifts whenever the clock is set.
        started = process._proc.create_time(monotonic=True)  # type: ignore[attr-defined]
        return Facts(f"{started:.2f}", process.ppid(), os.getsid(pid), status == psutil.STATUS_STOPPED)
    except (psutil.Error, OSError):
        return None


def table() -> dict[int, Facts]:
    """Every live process that could be one of ours."""
    if sys.platform == "linux":
        pids = [int(name) for name in os.listdir("/proc") if name.isdecimal()]
    else:
        import psutil

        pids = psutil.pids()
    return {pid: facts for pid in pids if pid > INIT and (facts := inspect(pid))}


def with_followers(pids: set[int], table: dict[int, Facts]) -> set[int]:
    """These processes, their children and the members of the sessions that they lead, and so on."""
    followers = defaultdict(set)
    for pid, facts in table.items():
        followers[facts.parent].add(pid)
        followers[facts.session].add(pid)
    found, unvisited = set(pids), list(pids)
    while unvisited:
        new = followers[unvisited.pop()] - found
        found |= new
        unvisited += new
    return found


def birth_of(pid: int) -> str:
    """A mark that no later process with this pid shares; empty if there is no such process."""
    facts = inspect(pid)
    return facts.birth if facts else ""


def is_alive(pid: int, birth: str) -> bool:
    return bool(birth) and birth == birth_of(pid)


def is_stopped(pid: int) -> bool:
    facts = inspect(pid)
    return bool(facts and facts.stopped)


def lineage(pid: int) -> list[int]:
    """The process and its ancestors."""
    pids = []
    while pid > INIT and (facts := inspect(pid)):
        pids.append(pid)
        pid = facts.parent
    return pids


def ask_psutil(pid: int, method: str, unknown: Answer) -> Answer:
    import psutil

    try:
        answer: Answer = getattr(psutil.Process(pid), method)()
    except (psutil.Error, OSError):
        return unknown
    return answer


def environment_of(pid: int) -> dict[str, str]:
    """As it was started. Empty if the system does not tell."""
    if sys.platform == "linux":  # Each session's end asks this of every process.
        try:
            with open(f"/proc/{pid}/environ", "rb") as file:
                return dict(each.partition("=")[::2] for each in os.fsdecode(file.read()).split("\0") if "=" in each)
        except OSError:
            return {}
    return ask_psutil(pid, "environ", {})


def program_of(pid: int) -> str:
    """The file that the process runs. Linux adds " (deleted)" once that is gone. Empty if the system does not tell."""
    if sys.platform == "linux":
        try:
            return os.readlink(f"/proc/{pid}/exe")
        except OSError:
            return ""
    return ask_psutil(pid, "exe", "")


def command_line(pid: int) -> list[str]:
    return ask_psutil(pid, "cmdline", [])


def command_lines() -> Iterator[tuple[int, list[str]]]:
    import psutil

    for process in psutil.process_iter(["cmdline"]):
        if process.pid > INIT and (words := process.info["cmdline"]):
            yield process.pid, words


def using_socket(path: str) -> list[int]:
    """The Codex terminals that are joined to the app-server at this socket."""
    address = f"unix://{path}"
    return [
        pid for pid, words in command_lines() if {address, "--remote"} <= set(words) or f"--remote={address}" in words
    ]


def send_signal(pid: int, birth: str, number: int) -> None:
    if pid > INIT and is_alive(pid, birth):
        with contextlib.suppress(ProcessLookupError, PermissionError):  # The caller sees whether it is still there.
            os.kill(pid, number)


def end(victims: dict[int, str]) -> bool:
    """End these processes, given as pid to birth mark, and not their children. Return whether all are gone."""
    for number, seconds in ENDING:
        signal_all(victims, number)
        if await_end(victims, seconds):
            return True
    return False


def signal_all(victims: dict[int, str], number: int) -> None:
    for pid, birth in victims.items():
        send_signal(pid, birth, number)
        send_signal(pid, birth, signal.SIGCONT)  # A stopped process would not act on it.


def await_end(watched: dict[int, str], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while any(is_alive(pid, birth) for pid, birth in watched.items()):
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True
