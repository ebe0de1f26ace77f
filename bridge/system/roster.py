"""The processes that belong to a pair. Only these are ever signalled.

Each is the name of an empty file, so it can be written on a full disk, and read beside a damaged log.
"""

import contextlib
import os
from typing import Literal, NamedTuple

from bridge.system import processes
from store.files import make_private_dir, open_private, remove
from store.pairs import Pair

# A launcher is `abg codex` or `abg run`. `tui` and `headless` are the agents that those start.
Role = Literal["server", "launcher", "tui", "headless"]


class Member(NamedTuple):
    role: str
    pid: int
    birth: str

    @property
    def alive(self) -> bool:
        return processes.is_alive(self.pid, self.birth)

    def path(self, pair: Pair) -> str:
        return pair.path("processes", f"{self.role}_{self.pid}_{self.birth}")


def enrol(pair: Pair, role: Role, pid: int) -> None:
    """A process that cannot be recorded still runs: `abg doctor` reports the directory, and the stray."""
    with contextlib.suppress(OSError):
        make_private_dir(pair.path("processes"))
        for member in members(pair, role):
            if not member.alive:
                remove(member.path(pair))
        os.close(open_private(Member(role, pid, processes.birth_of(pid)).path(pair), os.O_WRONLY))


def members(pair: Pair, *roles: Role) -> list[Member]:
    """Dead ones too, since their children may live on."""
    try:
        entries = [name.split("_") for name in os.listdir(pair.path("processes"))]
    except OSError:
        return []
    return [
        Member(entry[0], int(entry[1]), entry[2])
        for entry in entries
        if len(entry) == 3 and entry[0] in roles and entry[1].isdecimal()
    ]


def living(pair: Pair, *roles: Role) -> list[Member]:
    return [member for member in members(pair, *roles) if member.alive]
