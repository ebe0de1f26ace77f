"""What the daemon itself asks of the computer: facts about processes, the spool, and random bits."""

import os
import random
from collections.abc import Iterator, Mapping

from bridge.system import client, environment, processes, roster, saved_environment
from bridge.worktree import known_secrets
from store import spool
from store.files import remove
from store.pairs import Pair


class Host:
    def __init__(self, pair: Pair) -> None:
        self.pair, self.pid = pair, os.getpid()
        self.installed_at = environment.installed_at()
        self.random: random.Random = random.SystemRandom()

    def is_alive(self, pid: int, birth: str) -> bool:
        return processes.is_alive(pid, birth)

    def lineage(self, pid: int) -> set[int]:
        """The process and its ancestors."""
        return set(processes.lineage(pid))

    def has_launchers(self) -> bool:
        return bool(roster.living(self.pair, "launcher"))

    def in_maintenance(self) -> bool:
        return client.in_maintenance(self.pair)

    def adopt(self, variables: Mapping[str, str], *, replacing: bool) -> None:
        environment.adopt(variables, replacing=replacing)
        saved_environment.remember(self.pair, environment.of_tasks())
        known_secrets.mask_of(self.pair)  # This has the mask learn the new variables' secrets.

    def spooled(self) -> Iterator[tuple[str, bytes]]:
        return spool.waiting(self.pair)

    def unspool(self, path: str) -> None:
        remove(path)
