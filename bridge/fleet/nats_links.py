"""The real links: a channel to each worker at home, and one to home on a worker."""

import contextlib
import logging
import os
import re
from collections.abc import Awaitable, Callable

import anyio
import msgspec
from anyio.to_thread import run_sync

from bridge.fleet import hub_server, places, portability, records
from bridge.fleet.bundles import COMMIT, Bundles
from bridge.fleet.channel import FRAME_BYTES, PeerChannel, PeerSession
from bridge.fleet.link import HOME, Listener, Presence, Unavailable
from protocol.errors import Refused
from store.files import lock_holder
from store.pairs import Pair

# How soon an invitation, a revocation or the end of `abg worker join` is noticed.
LOOK_SECONDS = 1
# Between tries of what the person may have to mend first.
PATIENCE_SECONDS = 20
# In JSON: not within a longer path, though perhaps after an escaped line break, tab or colour.
PATH_START = rb"(?:(?<![\w.-])|(?<=\\[nrt])|(?<=\dm))"

Logins = dict[str, records.Login]

logger = logging.getLogger(__name__)


class Channels:
    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.bundles: Bundles | None = None
        self.channels: dict[str, PeerChannel] = {}

    async def send(self, peer: str, frame: bytes) -> None:
        if len(frame) >= FRAME_BYTES:
            logger.error("A frame of %d bytes is too long for %s.", len(frame), peer)
            raise Unavailable("the frame is too long")
        await self.session(peer).send(frame)

    async def fetch(self, peer: str, commit: str) -> None:
        if not re.fullmatch(COMMIT, commit):
            raise Refused("bad_commit", f"{peer} named something that is no commit.")
        if self.bundles is None or not await run_sync(self.bundles.keep, commit):
            await self.session(peer).fetch(commit)

    def session(self, peer: str) -> PeerSession:
        if (channel := self.channels.get(peer)) and channel.session and channel.told[0] == "present":
            return channel.session
        raise Unavailable(f"{peer} is not there")

    async def follow(
        self, listener: Listener, project: str | records.Project, logins: Callable[[], Awaitable[Logins]]
    ) -> None:
        """Keep a channel running for each of the `logins`, as they change."""
        assert self.bundles
        running: dict[tuple[str, records.Login], anyio.CancelScope] = {}

        async def run(channel: PeerChannel, login: records.Login, scope: anyio.CancelScope) -> None:
            with scope:
                await channel.run(login)

        async with anyio.create_task_group() as tasks:
            while True:
                wanted = (await logins()).items()
                for peer, login in running.keys() - wanted:
                    running.pop((peer, login)).cancel()
                    self.channels.pop(peer).tell(self.without_channel(peer))
                for peer, login in wanted - running.keys():
                    self.channels[peer] = PeerChannel(peer, project, self.bundles, listener)
                    running[peer, login] = anyio.CancelScope()
                    tasks.start_soon(run, self.channels[peer], login, running[peer, login])
                await anyio.sleep(LOOK_SECONDS)

    def without_channel(self, peer: str) -> Presence:
        return "unknown"


class HomeLink(Channels):
    allowed = None

    def __init__(self, pair: Pair) -> None:
        super().__init__(pair)
        self.hub = records.Hub("")
        self.revived_at = -float("inf")

    def reserve(self, count: int, /) -> int:
        return 0

    async def run(self, listener: Listener) -> None:
        missing: set[str] = set()

        async def logins() -> Logins:
            self.read_hub()
            for name in {*self.hub.revoked} - missing:
                listener.presence(name, "missing")
            for name in missing - {*self.hub.revoked}:
                listener.presence(name, "unknown")
            missing.clear()
            missing.update(self.hub.revoked)
            await self.revive()
            return {} if self.hub.stopped else self.hub.workers

        await self.follow(listener, await self.describe(), logins)

    def without_channel(self, peer: str) -> Presence:
        return "missing" if peer in self.hub.revoked else "unknown"

    def read_hub(self) -> None:
        with contextlib.suppress(Refused):  # `abg hub status` and `abg doctor` name a damaged record.
            self.hub = records.load_hub(self.pair.base) or records.Hub("")

    async def describe(self) -> records.Project:
        said = ""
        while True:
            try:
                project = await run_sync(portability.describe, self.pair)
                self.bundles = self.bundles or await run_sync(lambda: Bundles(self.pair, mirror=False))
                return project
            except (Refused, OSError) as error:
                if said != (said := str(error)):
                    logger.warning("Tasks stay on this machine. %s", error)
            await anyio.sleep(PATIENCE_SECONDS)

    async def revive(self) -> None:
        """A night must not end because our own server crashed, or the machine restarted."""
        is_cut_off = all(channel.trouble for channel in self.channels.values()) and self.channels
        if is_cut_off and self.hub.listen and anyio.current_time() - self.revived_at > PATIENCE_SECONDS:
            self.revived_at = anyio.current_time()
            try:
                await run_sync(hub_server.revive, self.pair.base)
            except (Refused, OSError) as error:
                logger.warning("The hub is down. %s", error)


class WorkerLink(Channels):
    def __init__(self, pair: Pair, project: str, membership: records.Membership) -> None:
        super().__init__(pair)
        self.project, self.login, self.allowed = project, membership.login, membership.allowed

    async def send(self, peer: str, frame: bytes) -> None:
        await super().send(peer, without_paths(frame, self.pair))

    def reserve(self, count: int, /) -> int:
        return places.reserve(self.pair.base, self.pair.dir, count, self.allowed.jobs)

    async def run(self, listener: Listener) -> None:
        self.bundles = self.bundles or await run_sync(lambda: Bundles(self.pair, mirror=True))
        await self.follow(listener, self.project, self.logins)

    async def logins(self) -> Logins:
        """A worker whose `abg worker join` has ended is no longer one, however that ended."""
        return {} if lock_holder(records.worker_file(self.pair.base, "join.lock")) is None else {HOME: self.login}


def without_paths(frame: bytes, pair: Pair) -> bytes:
    """Prompts and checks name places on this machine, with its owner's name, and home may publish what they say."""
    for path, name in ((os.path.expanduser("~"), b"~"), (pair.base, b"$AGENTBRIDGE_STATE_DIR")):
        if spelled := re.escape(msgspec.json.encode(os.path.realpath(path).rstrip("/"))[1:-1]):
            frame = re.sub(PATH_START + spelled + rb"(?![\w-])", name, frame)
    return frame
