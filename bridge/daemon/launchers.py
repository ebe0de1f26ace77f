"""The commands that stay connected while the person uses the pair, such as `abg codex`."""

import asyncio
import math

from bridge.daemon.host import Host
from bridge.runtime.peers import Peer
from protocol import control
from protocol.errors import Refused

# After a restart, the launchers have this long to come back before they count as gone.
REJOIN_SECONDS = 3
# A terminal makes its own thread as it opens. Ours would only be left behind.
TERMINAL_OPENING_SECONDS = 15


class Launchers:
    def __init__(self, host: Host) -> None:
        self.host, self.clock = host, asyncio.get_running_loop().time
        self.began_at, self.terminal_at = self.clock(), -math.inf
        self.present: dict[Peer, control.Launch] = {}

    @property
    def roles(self) -> list[str]:
        return [launch.role for launch in self.present.values()]

    def admit(self, peer: Peer, request: control.Launch) -> None:
        if self.present:
            raise Refused(
                "tui_running",
                "Codex is already open in this pair: use that terminal, or another pair (`abg codex --pair NAME`).",
            )
        if not peer.writer.is_closing():
            self.present[peer] = request
        self.terminal_at = self.clock()

    def forget(self, peer: Peer) -> bool:
        """Return whether it was a launcher."""
        if self.present.pop(peer, None) is None:
            return False
        self.terminal_at = -math.inf
        return True

    def wants_unattended(self) -> bool | None:
        """None while it is too early to tell."""
        if any(launch.unattended for launch in self.present.values()):
            return True
        may_rejoin = self.clock() - self.began_at < REJOIN_SECONDS and self.host.has_launchers()
        return None if may_rejoin else False

    def terminal_opening(self) -> bool:
        return self.clock() - self.terminal_at < TERMINAL_OPENING_SECONDS
