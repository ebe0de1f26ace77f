"""What a daemon needs of the way to other machines. The simulator passes its own.

A link serves one project. At home its peers are the workers, by name. On a worker its only peer is `HOME`.
The broker may forget everything, so the two logs are the truth, and whoever still waits for something says it again.
"""

from collections.abc import Callable
from typing import Literal, Protocol

from bridge.core.fleet.rights import Allowed

HOME = "home"
# `unknown` while we cannot ask the broker. A worker that was revoked is `missing`.
Presence = Literal["present", "missing", "unknown"]


class Unavailable(Exception):
    """The broker or the peer is away, or a transfer was cut. The same call may work later."""


class Listener(Protocol):
    async def receive(self, peer: str, frame: bytes) -> None:
        """`peer` is known by its account, but may have written anything. Return once the frame needs no repeat."""

    def presence(self, peer: str, presence: Presence) -> None:
        """Told at each change. Frames may have been lost before any `present`, which is told again if they were."""

    def shares(self, peer: str, commit: str) -> bool:
        """Whether the peer may fetch this commit, with its history."""


class Link(Protocol):
    @property
    def allowed(self) -> Allowed | None:
        """None at home."""

    async def run(self, listener: Listener) -> None:
        """Until cancelled, through every outage."""

    async def send(self, peer: str, frame: bytes) -> None:
        """Raises `Unavailable`. Frames come in order as a rule, but may be repeated, late or lost."""

    async def fetch(self, peer: str, commit: str) -> None:
        """Bring a commit of the peer's into our repository. Raises `Unavailable`, or `Refused` with the remedy."""

    def reserve(self, places: int, /) -> int:
        """On a worker: hold this many of its places in all, or as many as other projects leave. Says how many."""


# Gives None on a machine that has no hub, and is no worker for this project. It is cheap enough for every tick.
FindLink = Callable[[], Link | None]
