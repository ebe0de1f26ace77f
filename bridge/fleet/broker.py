"""One connection to one account of a NATS server, and the beats by which the server tells who is there.

A beat is the last message on its subject, and the server drops it by its own clock. So no two clocks are compared.
"""

import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Iterator
from typing import TypeVar

import anyio
import msgspec
import nats.errors
from msgspec import Struct
from nats.aio.client import Client
from nats.js.api import StorageType
from nats.js.errors import NotFoundError

from bridge.fleet.hub_server import PINNED_NAME
from bridge.fleet.link import Unavailable
from bridge.fleet.records import Id, Line, Login, Project
from protocol import __version__
from protocol.errors import Refused

Value = TypeVar("Value")

# OpenSSL's X509_V_FLAG_NO_CHECK_TIME. A pinned certificate needs no dates, and a worker's clock may be wrong.
NO_CHECK_TIME = 0x200000
BEATS, MACHINE = "ABG_BEATS", "machine"
BEAT_SECONDS = 2
# A busy daemon may miss three beats.
BEAT_LIFE_SECONDS = 4 * BEAT_SECONDS
# A chunk of a bundle passes within this at 10 kB a second.
ANSWER_SECONDS = 15
CHUNK_BYTES = 128 * 1024
CONNECT_SECONDS, CLOSE_SECONDS = 5, 1

logger = logging.getLogger(__name__)
# The client's way of starting TLS has asyncio say this whenever a server closes a connection.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received" not in str(record.msg))


class Beat(Struct, frozen=True):
    """A daemon's. `session` is new with each connection, and only home's has `project`."""

    session: Id
    version: Line = __version__
    project: Project | None = None


class MachineBeat(Struct, frozen=True):
    """That of `abg worker join`. `troubles` says why it cannot serve a project, by the project's id."""

    id: Id
    host: Line
    jobs: int
    held: int
    troubles: dict[str, str]
    version: Line = __version__


class LoginRefused(Unavailable):
    pass


class Untrusted(Unavailable):
    """The server lacks TLS, or the certificate that we expect."""


class Account:
    def __init__(self, client: Client) -> None:
        self.client, self.streams = client, client.jetstream(timeout=ANSWER_SECONDS)

    async def prepare(self) -> None:
        """Whoever comes first makes the stream, so a server that forgot it needs nobody's help."""
        try:
            await self.streams.stream_info(BEATS)
        except NotFoundError:
            await self.streams.add_stream(
                name=BEATS,
                subjects=["abg.beat.>"],
                storage=StorageType.MEMORY,
                max_msgs_per_subject=1,
                max_age=BEAT_LIFE_SECONDS,
                max_bytes=4 * 2**20,
            )

    async def beat(self, whose: str, beat: Beat | MachineBeat) -> None:
        await self.streams.publish(f"abg.beat.{whose}", msgspec.json.encode(beat))

    async def last_beat(self, whose: str, kind: type[Value]) -> Value | None:
        """None only on the server's word. A beat that cannot be read is none."""
        try:
            found = await self.streams.get_msg(BEATS, subject=f"abg.beat.{whose}")
        except NotFoundError as error:
            if error.err_code != 10037:  # "No message found", and not "stream not found".
                raise
            return None
        return decoded(found.data or b"", kind)

    async def beating(self, role: str) -> list[str]:
        """Whose beats of this role the server holds."""
        info = await self.streams.stream_info(BEATS, subjects_filter=f"abg.beat.{role}.*")
        return [subject.removeprefix("abg.beat.") for subject in info.state.subjects or ()]

    async def drop(self, stream: str) -> None:
        with contextlib.suppress(NotFoundError):
            await self.streams.delete_stream(stream)


def decoded(data: bytes, kind: type[Value]) -> Value | None:
    try:
        return msgspec.json.decode(data, type=kind)
    except (ValueError, RecursionError):
        return None


def trusting(login: Login) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if login.certificate:
        context.load_verify_locations(cadata=login.certificate)
    else:
        context.load_default_certs()
    if login.pinned:
        context.verify_flags |= NO_CHECK_TIME
    return context


@contextlib.asynccontextmanager
async def connected(login: Login) -> AsyncIterator[Account]:
    """The client never reconnects by itself, since its user must know when something may have been lost."""
    client, errors = Client(), list[Exception]()

    async def on_error(error: Exception) -> None:
        errors.append(error)
        if client.is_connected:  # It has dropped a message, or the server has refused one.
            await client.close()

    try:
        with failing_as_unavailable(errors):
            await client.connect(
                login.url,
                user=login.user,
                password=login.password,
                tls=trusting(login),
                tls_hostname=PINNED_NAME if login.pinned else None,
                error_cb=on_error,
                connect_timeout=CONNECT_SECONDS,
                allow_reconnect=False,
                max_reconnect_attempts=1,  # It takes 0 for no limit, even on the first connection.
                reconnect_time_wait=0,
            )
            yield Account(client)
    finally:
        with anyio.move_on_after(CLOSE_SECONDS, shield=True), contextlib.suppress(OSError):
            await client.close()


@contextlib.contextmanager
def failing_as_unavailable(earlier: list[Exception] | None = None) -> Iterator[None]:
    """The other side can answer in the server's place, so the client may fail in any way. No such failure is fatal."""
    try:
        yield
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, Refused | Unavailable):
            raise error from None
        if not isinstance(error, OSError | nats.errors.Error):
            logger.exception("Unexpected on the way to the hub")
        raise explained(earlier[0] if earlier else error) from None


def explained(error: Exception) -> Unavailable:
    if "authorization violation" in str(error).lower() or isinstance(error, nats.errors.AuthorizationError):
        return LoginRefused("it refuses the login")
    if isinstance(error, ssl.SSLCertVerificationError):
        return Untrusted(f"its certificate is not trusted: {error.verify_message}")
    if isinstance(error, nats.errors.SecureConnWantedError):
        return Untrusted("it does not offer TLS")
    if isinstance(error, TimeoutError):
        return Unavailable("it does not answer")
    if isinstance(error, ConnectionRefusedError):
        return Unavailable("nothing listens there")
    return Unavailable(str(error).removeprefix("nats: ") or type(error).__name__)
