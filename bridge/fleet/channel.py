"""All that passes between one project's daemon and one peer's.

Frames are plain NATS messages, and never rest on the hub's disk: the two logs are the queue. One can be lost only
with a connection. Each connection is a new session, which the peer sees in our beat and tells its listener of.
"""

import contextlib
import logging
import zlib
from collections.abc import Iterator

import anyio
from anyio.to_thread import run_sync
from nats.aio.subscription import Subscription

from bridge.fleet import broker, records
from bridge.fleet.bundles import Bundles
from bridge.fleet.link import HOME, Listener, Presence, Unavailable
from bridge.fleet.transfers import Transfers
from protocol import __version__

WORKER = "worker"
FRAME_BYTES = 16 * 2**20
RETRY_SECONDS = 1

logger = logging.getLogger(__name__)


class PeerChannel:
    """At home `project` is the whole description, which its beats carry to the worker."""

    def __init__(self, peer: str, project: str | records.Project, bundles: Bundles, listener: Listener) -> None:
        self.peer, self.bundles, self.listener = peer, bundles, listener
        self.described = None if isinstance(project, str) else project
        id = project if isinstance(project, str) else project.id
        self.ours, self.theirs = (f"{role}.{id}" for role in ((HOME, WORKER) if self.described else (WORKER, HOME)))
        self.session: PeerSession | None = None
        self.told: tuple[Presence, str] = ("unknown", "")
        self.trouble = ""

    async def run(self, login: records.Login) -> None:
        """Until cancelled. Then the peer's presence is left for the caller to tell."""
        while True:
            try:
                async with broker.connected(login) as account:
                    await PeerSession(self, account).run()
            except Unavailable as error:
                if self.trouble != str(error):
                    logger.warning("The hub, on the way to %s: %s", self.peer, error)
                self.trouble = str(error)
            self.tell("unknown")
            await anyio.sleep(RETRY_SECONDS)

    def tell(self, presence: Presence, session: str = "") -> bool:
        if is_news := self.told != (presence, session):
            self.told = presence, session
            logger.info("%s is %s", self.peer, presence)
            self.listener.presence(self.peer, presence)
        return is_news


class PeerSession:
    def __init__(self, channel: PeerChannel, account: broker.Account) -> None:
        self.channel, self.account, self.id = channel, account, records.new_id()
        self.outward = Transfers(account, channel.bundles, channel.ours)
        self.inward = Transfers(account, channel.bundles, channel.theirs)
        self.began_at = anyio.current_time()
        self.sending, self.fetching, self.looking = anyio.Lock(), anyio.Lock(), anyio.Lock()
        self.calls: set[anyio.CancelScope] = set()

    async def run(self) -> None:
        channel, client = self.channel, self.account.client
        await self.account.prepare()
        frames = await client.subscribe(f"abg.frame.{channel.theirs}")
        wants = await client.subscribe(self.outward.wants)
        await self.beat()
        channel.session, channel.trouble = self, ""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self.take_frames, frames)
                tasks.start_soon(self.answer_wants, wants)
                while True:
                    await self.look()
                    await anyio.sleep(broker.BEAT_SECONDS)
                    await self.beat()
        finally:
            channel.session = None
            self.cut_calls()

    async def beat(self) -> None:
        await self.account.beat(self.channel.ours, broker.Beat(self.id, project=self.channel.described))

    async def look(self) -> None:
        async with self.looking:
            beat = await self.account.last_beat(self.channel.theirs, broker.Beat)
            session = beat.session if beat and beat.version == __version__ else ""
            # After the hub's own outage, the peer needs as long as we did to come back.
            is_early = anyio.current_time() - self.began_at < broker.BEAT_LIFE_SECONDS
            presence: Presence = "present" if session else "unknown" if is_early else "missing"
            if (presence, session) != self.channel.told:
                self.cut_calls()
                await self.inward.clear()
                self.channel.tell(presence, session)

    async def take_frames(self, subscription: Subscription) -> None:
        inflater, frame = zlib.decompressobj(), bytearray()
        while True:
            piece = await subscription.next_msg(None)
            headers = piece.headers or {}
            if "First" in headers:
                inflater, frame = zlib.decompressobj(), bytearray()
            with contextlib.suppress(zlib.error):
                if len(frame) < FRAME_BYTES and not inflater.eof:
                    frame += inflater.decompress(piece.data, FRAME_BYTES - len(frame))
                    if inflater.eof:
                        await self.deliver(bytes(frame), headers.get("Session", ""))

    async def deliver(self, frame: bytes, session: str) -> None:
        """The listener hears that a peer is present before it hears the peer."""
        if self.channel.told != ("present", session):
            await self.look()
        if self.channel.told == ("present", session):
            await self.channel.listener.receive(self.channel.peer, frame)

    async def answer_wants(self, subscription: Subscription) -> None:
        channel = self.channel
        while True:
            want = await subscription.next_msg(None)
            await want.respond(
                await self.outward.answer(want.data, lambda id: channel.listener.shares(channel.peer, id))
            )

    async def send(self, frame: bytes) -> None:
        packed, client = zlib.compress(frame, 1), self.account.client
        with self.call():
            async with self.sending:
                for start in range(0, len(packed), broker.CHUNK_BYTES):
                    headers = {"Session": self.id} | ({} if start else {"First": "1"})
                    piece = packed[start : start + broker.CHUNK_BYTES]
                    await client.publish(f"abg.frame.{self.channel.ours}", piece, headers=headers)
                    await client.flush(broker.ANSWER_SECONDS)  # Or a long frame would hold up our beats.

    async def fetch(self, commit: str) -> None:
        with self.call():
            async with self.fetching:
                if not await run_sync(self.channel.bundles.keep, commit):  # It may have come with the last.
                    await self.inward.fetch(commit)

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        """It is cut when either side loses its connection, since no answer would come."""
        with broker.failing_as_unavailable(), anyio.CancelScope() as scope:
            self.calls.add(scope)
            try:
                yield
            finally:
                self.calls.remove(scope)
        if scope.cancelled_caught:
            raise Unavailable(f"the connection to {self.channel.peer} was lost")

    def cut_calls(self) -> None:
        for scope in self.calls:
            scope.cancel()
