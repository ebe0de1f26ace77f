"""The processes that belong to a pair. Only these are ever signalled.

Each is the name of an empty file, so it can be written on a full disk, and read beside a damaged log.
"""

import contextlib
import os
from typing import Literal, NamedTuple
from urllib.parse import quote, unquote

from bridge.system import processes
from store.files import make_private_dir, open_private, remove
from store.pairs import Pair

# A launcher is `abg codex` or `abg run`. `tui` and `headless` are the agents that those start.
# A `session` is a headless agent of the daemon's.
Role = Literal["server", "launcher", "tui", "headless", "session"]


class Member(NamedTuple):
    role: str
    pid: int
    birth: str
    name: str = ""  # A session's agent.

    @property
    def alive(self) -> bool:
        return processes.is_alive(self.pid, self.birth)

    def path(self, pair: Pair) -> str:
        named = f"_{quote(self.name, safe='')}" if self.name else ""
        return pair.path("processes", f"{self.role}_{self.pid}_{self.birth}{named}")


def enrol(pair: Pair, role: Role, pid: int, name: str = "") -> None:
    """A process that cannot be recorded still runs: `abg doctor` reports the directory, and the stray."""
    with contextlib.suppress(OSError):
        make_private_dir(pair.path("processes"))
        for member in members(pair, role):
            if member.name == name and not member.alive:
                remove(member.path(pair))
        os.close(open_private(Member(role, pid, processes.birth_of(pid), name).path(pair), os.O_WRONLY))


def members(pair: Pair, *roles: Role) -> list[Member]:
    """Dead ones too, since their children may live on."""
    try:
        entries = [name.split("_", 3) for name in os.listdir(pair.path("processes"))]
    except OSError:
        return []
    return [
        Member(entry[0], int(entry[1]), entry[2], *map(unquote, entry[3:]))
        for entry in entries
        if len(entry) >= 3 and entry[0] in roles and entry[1].isdecimal()
    ]


def living(pair: Pair, *roles: Role) -> list[Member]:
    return [member for member in members(pair, *roles) if member.alive]
