"""The control socket: one task per connection, one per request, and a limit on everything."""

import asyncio
import contextlib
import logging
import os
import socket
import struct
import sys
from collections.abc import Awaitable, Callable
from typing import Any, get_args

import anyio
import msgspec
from anyio.abc import TaskGroup

from protocol import control
from protocol.errors import Refused
from protocol.framing import LineReader, encode_line
from protocol.limits import CONNECTIONS

# A client with more unanswered requests than this is not read until some are answered.
REQUESTS_IN_FLIGHT = 256
# A client that has left this much unread is cut off. All that it missed is in the log.
UNREAD_BYTES = 8 * 1024 * 1024
# A client that sends this many lines that are no frames is not one of ours, and is cut off.
BAD_FRAMES = 100
# Taken from one client before the others get their turn.
READ_BYTES = 64 * 1024
# How long a client that is turned away has to read why.
PARTING_SECONDS = 1

REQUESTS: dict[str, Any] = {kind.__struct_config__.tag: kind for kind in get_args(control.AnyRequest)}

logger = logging.getLogger(__name__)


class Peer:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.writer = writer
        self.pid = peer_pid(writer.get_extra_info("socket"))
        self.heard = anyio.Event()

    def send(self, frame: object) -> None:
        if self.writer.transport.get_write_buffer_size() > UNREAD_BYTES:
            self.writer.transport.abort()
        if not self.writer.is_closing():
            self.writer.write(encode_line(frame))

    def refuse(self, request_id: object, refusal: Refused) -> None:
        self.send({"id": request_id, "error": str(refusal), "code": refusal.code})

    async def answers_ping(self, seconds: float) -> bool:
        if self.heard.is_set():
            self.heard = anyio.Event()
        self.send({"push": "ping"})
        with anyio.move_on_after(seconds):
            await self.heard.wait()
        return self.heard.is_set() and not self.writer.is_closing()


def peer_pid(link: socket.socket) -> int:
    """As the kernel knows it, so that a caller cannot claim to be another."""
    try:
        if sys.platform == "darwin":
            return link.getsockopt(0, 2)  # SOL_LOCAL, LOCAL_PEERPID
        return int(struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
    except OSError:
        return 0


def parse(frame: dict[str, Any]) -> control.Request:
    # msgspec would analyse the whole union on every call, so that is left to word the error.
    kind = REQUESTS.get(str(frame.get("op")), control.AnyRequest)
    try:
        request: control.Request = msgspec.convert(frame, kind)
    except msgspec.ValidationError as error:
        raise Refused("bad_request", f"The daemon cannot use this request: {error}.") from None
    return request


async def turn_away(peer: Peer, reader: asyncio.StreamReader) -> None:
    """Its request is read and dropped: a client whose write fails would never look for the answer."""
    text = f"The daemon has its limit of {CONNECTIONS} connections: close some `abg` commands."
    peer.refuse(None, Refused("too_many_connections", text))
    with contextlib.closing(peer.writer), contextlib.suppress(ConnectionError), anyio.move_on_after(PARTING_SECONDS):
        while await reader.read(READ_BYTES):
            pass


Call = tuple[Peer, dict[str, Any], asyncio.Semaphore]  # A request, who sent it, and the slot that it holds.


class Switchboard:
    def __init__(
        self,
        handle: Callable[[Peer | None, control.Request], Awaitable[Any]],
        on_close: Callable[[Peer], None],
    ) -> None:
        self.handle, self.on_close = handle, on_close
        self.peers: set[Peer] = set()
        self.spare: asyncio.Future[Call] | None = None  # What an idle task waits for.

    async def listen(self, path: str, tasks: TaskGroup) -> asyncio.Server:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            peer = Peer(writer)
            if len(self.peers) >= CONNECTIONS:
                tasks.start_soon(turn_away, peer, reader)
            else:
                self.peers.add(peer)
                tasks.start_soon(self.serve, peer, reader, tasks)

        server = await asyncio.start_unix_server(accept, path, backlog=CONNECTIONS * 2)
        os.chmod(path, 0o600)
        return server

    async def serve(self, peer: Peer, reader: asyncio.StreamReader, tasks: TaskGroup) -> None:
        lines, slots, bad_frames = LineReader(), asyncio.Semaphore(REQUESTS_IN_FLIGHT), 0
        try:
            while bad_frames < BAD_FRAMES and not peer.writer.is_closing() and (data := await reader.read(READ_BYTES)):
                peer.heard.set()
                for frame in lines.feed(data):
                    if not isinstance(frame, Refused):
                        await slots.acquire()
                        # Tasks begin in this order, and a handler decides before it first waits.
                        self.hand_over((peer, frame, slots), tasks)
                    elif (bad_frames := bad_frames + 1) <= BAD_FRAMES:
                        peer.refuse(None, frame)
            await asyncio.sleep(0)  # Let a last request be decided before its sender counts as gone.
        except ConnectionError:
            pass
        finally:
            self.peers.discard(peer)
            peer.writer.transport.abort()  # `close` would keep the buffer for a client that may never read it.
            peer.heard.set()
            self.on_close(peer)

    def hand_over(self, call: Call, tasks: TaskGroup) -> None:
        spare, self.spare = self.spare, None
        if spare and not spare.done():
            spare.set_result(call)
        else:
            tasks.start_soon(self.keep_answering, call)

    async def keep_answering(self, call: Call) -> None:
        """One task stays for the next request, since starting one takes longer than deciding on a message."""
        while True:
            await self.answer(*call)
            del call  # It may be large, and the wait long.
            if self.spare:
                return
            self.spare = asyncio.get_running_loop().create_future()
            call = await self.spare

    async def answer(self, peer: Peer, frame: dict[str, Any], slots: asyncio.Semaphore) -> None:
        try:
            peer.send({"id": frame.get("id"), "result": await self.handle(peer, parse(frame))})
        except Refused as refusal:
            peer.refuse(frame.get("id"), refusal)
        except Exception as error:  # One bad request must not end the daemon.
            logger.exception("A %s request failed", frame.get("op"))
            peer.refuse(frame.get("id"), Refused("internal_error", f"The daemon failed ({error!r}): see `abg logs`."))
        finally:
            slots.release()
