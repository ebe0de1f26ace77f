"""The daemon's part in a fleet. `bridge.core.fleet` decides, and the `Link` carries the frames and the commits."""

import contextlib
import logging
from collections.abc import Mapping

import anyio

from bridge.core.fleet import places
from bridge.daemon.disk import Disk
from bridge.fleet.link import HOME, FindLink, Link, Presence
from bridge.runtime.engine import Engine
from protocol.errors import Refused
from protocol.events.base import Record
from protocol.events.runs import RunStarted

# Well within the time that `abg kill` leaves a daemon.
STOP_SECONDS = 2

logger = logging.getLogger(__name__)


class Fleet:
    """It loads nothing until there is a link, and home looks for one only once a run wants workers."""

    def __init__(self, engine: Engine, disk: Disk, find_link: FindLink) -> None:
        self.engine, self.disk, self.find_link = engine, disk, find_link
        self.link: Link | None = None
        self.is_needed = anyio.Event()
        self.problem = ""
        self.presences: Mapping[str, Presence] = {}
        engine.on_commit.append(self.act_on)

    @property
    def serves_home(self) -> bool:
        """A worker's daemon stays for as long as it may be offered a task."""
        return bool(self.link and self.link.allowed) and self.presences.get(HOME) == "present"

    def act_on(self, records: list[Record]) -> None:
        if self.engine.state.board.fleet.is_used and any(isinstance(each.event, RunStarted) for each in records):
            self.tick()

    def tick(self) -> None:
        if not self.is_needed.is_set() and places.has_business(self.engine.state) and self.look():
            self.is_needed.set()

    async def await_stop(self) -> None:
        """Once the daemon has gone, nobody would tell the workers that their run has ended."""
        with anyio.move_on_after(STOP_SECONDS), contextlib.suppress(Refused):
            while any(self.presences.get(task.machine) == "present" for task in places.at_work(self.engine.state)):
                await self.engine.next_commit()

    def look(self) -> Link | None:
        try:
            self.link = self.find_link()
        except Refused as refusal:  # The inbox says so once a task waits for a worker.
            if self.problem != str(refusal):
                logger.warning("%s", refusal)
            self.problem = str(refusal)
        return self.link

    async def run(self) -> None:
        if not ((link := self.look()) and link.allowed):
            self.tick()
            await self.is_needed.wait()
        from bridge.daemon.fleet.home import Home
        from bridge.daemon.fleet.worker import Worker

        link = self.link
        assert link
        side = Worker(self.engine, link, link.allowed) if link.allowed else Home(self.engine, link, self.disk)
        self.presences = side.presences
        await side.run()
