"""JSON-RPC with the app-server, over a WebSocket on a Unix socket."""

import asyncio
import itertools
import logging
import os
from collections.abc import Callable
from typing import Any, Self, TypeVar

import msgspec
from websockets.asyncio.client import ClientConnection, unix_connect
from websockets.exceptions import WebSocketException

from bridge.runtime.peers import peer_pid
from protocol import __version__
from protocol.codex import Frame
from protocol.codex_requests import Capabilities, ClientInfo, Initialize, Request
from protocol.framing import mend
from protocol.limits import CODEX_FRAME_BYTES

Returned = TypeVar("Returned")
METHOD_NOT_FOUND, INVALID_PARAMS = -32601, -32602

logger = logging.getLogger(__name__)
decode_frame = msgspec.json.Decoder(Frame).decode


class RpcError(Exception):
    """The server said no, or said something that we cannot read. It tells most errors apart by their text only."""

    def __init__(self, message: str, code: object = None) -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_unsupported(self) -> bool:
        """Codex lacks the method, at least for this thread."""
        return self.code == METHOD_NOT_FOUND or str(self).startswith("Invalid request")


def decode(raw: msgspec.Raw, kind: type[Returned]) -> Returned:
    try:
        try:
            return msgspec.json.decode(raw, type=kind)
        except ValueError:
            return msgspec.json.decode(mend(bytes(raw)), type=kind)
    except (ValueError, RecursionError) as error:
        raise RpcError(f"Codex sent something that cannot be read: {error}") from None


class Rpc:
    """A request has no time limit: while it may still run, it must not be sent again."""

    def __init__(self, socket: ClientConnection) -> None:
        self.socket = socket
        self.ids = itertools.count(1)
        self.pending: dict[int | str | None, asyncio.Future[Frame]] = {}
        self.sent_at: dict[int, float] = {}

    @classmethod
    async def connect(cls, path: str) -> Self:
        try:
            # The path is a link to a short one. No pings: a frozen server is not a dead one.
            socket = await unix_connect(
                os.path.realpath(path, strict=True),
                max_size=CODEX_FRAME_BYTES,
                compression=None,
                ping_interval=None,
            )
        except WebSocketException as error:
            raise ConnectionError(str(error)) from None
        return cls(socket)

    @property
    def server_pid(self) -> int:
        return peer_pid(self.socket.transport.get_extra_info("socket"))

    @property
    def waited_seconds(self) -> float:
        """For the oldest request that has no answer."""
        now = asyncio.get_running_loop().time()
        return now - min(self.sent_at.values(), default=now)

    async def initialize(self) -> str:
        """Return the server's user agent."""
        welcome = await self.call(Initialize(ClientInfo("agentbridge", "AgentBridge", __version__), Capabilities(True)))
        await self.send({"method": "initialized"})
        return welcome.user_agent

    def close(self) -> None:
        self.socket.transport.abort()

    async def send(self, frame: dict[str, Any]) -> None:
        try:
            await self.socket.send(msgspec.json.encode(frame), text=True)
        except WebSocketException as error:
            raise ConnectionError(str(error)) from None

    async def call(self, request: Request[Returned]) -> Returned:
        request_id = next(self.ids)
        answer = self.pending[request_id] = asyncio.get_running_loop().create_future()
        self.sent_at[request_id] = answer.get_loop().time()
        try:
            await self.send({"id": request_id, "method": request.method, "params": request.params})
            frame = await answer
        finally:
            del self.pending[request_id], self.sent_at[request_id]
        if frame.error is not None:
            raise RpcError(str(frame.error.get("message")), frame.error.get("code"))
        result: Returned = decode(frame.result, request.result)
        return result

    async def read(self, receive: Callable[[Frame], None]) -> None:
        """Pass on notifications and the server's requests, until the link ends with ConnectionError."""
        while True:
            try:
                data = await self.socket.recv(decode=False)
            except WebSocketException as error:
                raise ConnectionError(str(error)) from None
            try:
                frame = decode_frame(data)
            except (ValueError, RecursionError):
                try:
                    frame = decode(msgspec.Raw(data), Frame)
                except RpcError as error:
                    logger.warning("%s", error)
                    continue
            # The server's request ids collide with ours, so only `method` tells them apart.
            if frame.method is not None:
                receive(frame)
            elif (answer := self.pending.get(frame.id)) and not answer.done():
                answer.set_result(frame)
