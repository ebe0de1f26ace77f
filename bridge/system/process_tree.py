"""Finding and ending all that a process started.

No one sign shows all of it. A process belongs to the tree if its parent does, which an orphan no longer shows; if its
session's leader does, which `setsid` hides; or if it inherited the tree's tag, which `env -i` drops. Only one that has
shed all three before we first look gets away.
"""

import os
import time
from collections.abc import Iterable

from bridge.system import processes
from bridge.system.environment import PAIR_VARIABLE, TAG_VARIABLE

ANY_TAG = "*"


class ProcessTree:
    """It remembers whom it has seen, so a look before a parent ends keeps the children in it."""

    def __init__(self, pair_dir: str, roots: Iterable[tuple[int, str]], tag: str = "") -> None:
        """`roots` are pids with their birth marks, alive or not. A tag counts only within its pair."""
        self.pair_dir, self.tag = pair_dir, tag
        self.seen = {(pid, birth) for pid, birth in roots if pid > processes.INIT}

    def members(self) -> dict[int, str]:
        """Those alive now, as pid to birth mark. Never the caller or its ancestors."""
        table = processes.table()
        table.pop(os.getpid(), None)
        living = {pid for pid, birth in self.seen if pid in table and table[pid].birth == birth}
        ended = {pid for pid, _ in self.seen if pid not in table}
        marked = {pid for pid, facts in table.items() if self.is_marked(pid, leader_ended=facts.session in ended)}
        found = processes.with_followers(living | marked, table) - set(processes.lineage(os.getpid()))
        members = {pid: table[pid].birth for pid in found}
        self.seen |= members.items()
        return members

    def is_marked(self, pid: int, leader_ended: bool) -> bool:
        """The id of a session whose leader has ended may have been reused, so it is no proof by itself."""
        if not (self.tag or leader_ended):
            return False
        environ = processes.environment_of(pid)
        if environ.get(PAIR_VARIABLE) != self.pair_dir:
            return leader_ended and is_sandbox_of_codex(pid)
        return leader_ended or (TAG_VARIABLE in environ and self.tag in (ANY_TAG, environ[TAG_VARIABLE]))

    def end(self) -> bool:
        """End every member, and any that they start meanwhile. Return whether all are gone. It blocks for up to 8 s."""
        for number, seconds in processes.ENDING:
            deadline = time.monotonic() + seconds
            while members := self.members():
                processes.signal_all(members, number)
                if not processes.await_end(members, deadline - time.monotonic()) or time.monotonic() > deadline:
                    break
            else:
                return True
        return not self.members()


def is_sandbox_of_codex(pid: int) -> bool:
    """Codex starts some with an empty environment, and one whose parent dies as it starts waits for ever."""
    words = processes.command_line(pid)
    return words[:1] == ["bwrap"] and "codex" in " ".join(words)
