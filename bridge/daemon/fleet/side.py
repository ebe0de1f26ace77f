"""What home and a worker both do: say how things stand whenever that changes, and say it again in case it was lost."""

import contextlib
import logging
import math
from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import anyio
import msgspec
from msgspec.structs import replace

from bridge.core.commands import FromFleet
from bridge.fleet.link import HOME, Link, Presence, Unavailable
from bridge.runtime.engine import Engine
from protocol.errors import Refused
from protocol.fleet import Frame, encode

# A frame is repeated after this long, and then ever more seldom.
REPEAT_SECONDS, LONGEST_REPEAT_SECONDS = 2, 300

Theirs = TypeVar("Theirs", bound=Frame)
logger = logging.getLogger(__name__)


class Said(NamedTuple):
    body: Frame
    again_at: float
    wait: float


class Side(Generic[Theirs]):
    """A `Listener`. Each pass acts on the committed state, so nothing leaves that a crash could undo."""

    def __init__(self, engine: Engine, link: Link, theirs: type[Theirs]) -> None:
        self.engine, self.link, self.decode = engine, link, msgspec.json.Decoder(theirs).decode
        self.presences: dict[str, Presence] = {}
        self.said: dict[str, Said] = {}
        self.newest: dict[str, tuple[str, int, int]] = {}
        self.count = 0
        self.fetches: dict[tuple[str, str], anyio.CancelScope] = {}
        self.fetched: dict[tuple[str, str], str] = {}  # By peer and commit: "", or why it cannot be had.
        self.changed = anyio.Event()
        self.tasks = anyio.create_task_group()
        engine.on_commit.append(lambda records: self.changed.set())

    def act(self) -> None:
        """Tell the core what it must know."""
        raise NotImplementedError

    def take(self, peer: str, frame: Theirs) -> None:
        raise NotImplementedError

    def bodies(self) -> Iterator[tuple[str, Frame]]:
        """For each peer that is present."""
        raise NotImplementedError

    def stamps(self) -> dict[str, Any]:
        """The fields that are no news when they change."""
        raise NotImplementedError

    def shares(self, peer: str, commit: str) -> bool:
        raise NotImplementedError

    def tell(self, fact: object) -> None:
        self.engine.tell(FromFleet(fact))

    def presence(self, peer: str, presence: Presence) -> None:
        self.presences[peer] = presence
        self.said.pop(peer, None)
        for key in [key for key in self.fetches if key[0] == peer and key not in self.fetched]:
            self.fetches.pop(key).cancel()  # The next pass tries again at once.
        self.changed.set()

    async def receive(self, peer: str, frame: bytes) -> None:
        try:
            taken = self.decode(frame)
        except (msgspec.DecodeError, RecursionError) as error:
            logger.warning("A frame from %s was dropped: %s", peer, error)
            return
        log, *place = self.newest.get(peer, ("", 0, 0))
        if taken.log != log or [taken.seq, taken.count] > place:
            self.newest[peer] = taken.log, taken.seq, taken.count
            self.take(peer, taken)
            self.changed.set()

    async def run(self) -> None:
        async with self.tasks:
            self.tasks.start_soon(self.link.run, self)
            while True:
                self.changed = anyio.Event()
                with contextlib.suppress(Refused):  # The log cannot be written. Its next commit wakes us.
                    await self.make_a_pass()
                with anyio.CancelScope(deadline=min((said.again_at for said in self.said.values()), default=math.inf)):
                    await self.changed.wait()

    async def make_a_pass(self) -> None:
        engine = self.engine
        await self.settled()
        self.act()
        if await self.settled():
            return  # What was committed has woken the next pass.
        place = {"log": engine.state.salt, "seq": engine.state.seq, **self.stamps()}
        bodies = dict(self.bodies())
        self.said = {peer: said for peer, said in self.said.items() if peer in bodies}
        for peer, body in bodies.items():
            said = self.said.get(peer)
            if said and said.body == body and anyio.current_time() < said.again_at:
                continue
            wait = min(2 * said.wait, LONGEST_REPEAT_SECONDS) if said and said.body == body else REPEAT_SECONDS
            self.said[peer], self.count = Said(body, anyio.current_time() + wait, wait), self.count + 1
            with contextlib.suppress(Unavailable):
                # The log's secrets are masked already, but for those that were learnt of later.
                await self.link.send(peer, encode(engine.screen(replace(body, count=self.count, **place))))

    async def settled(self) -> bool:
        """Wait until the state is that of the disk. Return whether it has changed meanwhile."""
        engine, on_disk = self.engine, self.engine.seq_on_disk
        while engine.batch or engine.commit_due or engine.trouble:
            await engine.next_commit()
        return engine.state.seq != on_disk

    def fetch(self, wanted: set[tuple[str, str]]) -> None:
        """Keep fetching these commits from these peers, and no others."""
        for key in self.fetches.keys() - wanted:
            self.fetches.pop(key).cancel()
            self.fetched.pop(key, None)
        for key in sorted(wanted - self.fetches.keys()):
            self.fetches[key] = anyio.CancelScope()
            self.tasks.start_soon(self.keep_fetching, key, self.fetches[key])

    async def keep_fetching(self, key: tuple[str, str], scope: anyio.CancelScope) -> None:
        """Ever more seldom, since each try may send a whole bundle. Finished work outwaits a full disk at home."""
        (peer, commit), wait = key, REPEAT_SECONDS
        with scope:
            while key not in self.fetched:
                try:
                    await self.link.fetch(peer, commit)
                    self.fetched[key] = ""
                except (Unavailable, Refused) as error:
                    if isinstance(error, Refused) and (peer == HOME or error.code != "disk_full"):
                        self.fetched[key] = str(error)
                    elif self.presences.get(peer) == "present":
                        logger.warning("The commit %.12s has not come from %s: %s", commit, peer, error)
                        await anyio.sleep(wait)
                        wait = min(2 * wait, LONGEST_REPEAT_SECONDS)
                    else:
                        await anyio.sleep_forever()
            self.changed.set()
