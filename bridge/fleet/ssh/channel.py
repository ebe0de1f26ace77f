"""Messages and streams of bytes over one pair of pipes. Each end keeps talking, so that silence means a lost link."""

import contextlib
import json
import os
import queue
import select
import struct
import threading
import time
from collections.abc import Callable, Iterator
from typing import IO, TypeVar

import msgspec

from bridge.fleet.ssh import messages
from bridge.fleet.ssh.messages import BULK, Data, Failed, Message
from protocol.errors import Refused

HEADER = struct.Struct("!BI")
MESSAGE, BEAT = 254, 255
PIECE_BYTES = 64 * 1024
# A reader that falls this far behind holds up the other end.
QUEUED_FRAMES = 64
BEATS_BEFORE_LOST = 6

Expected = TypeVar("Expected", bound=Message)


class Lost(Exception):
    """The other end has gone, or has been silent for too long."""


def encode(message: Message) -> bytes:
    """Unlike msgspec's, this JSON keeps a name or an argument that is not UTF-8."""
    return json.dumps(msgspec.to_builtins(message)).encode()


def decode(data: bytes) -> Message:
    message: Message = msgspec.convert(json.loads(data), messages.Any)
    return message


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def in_background(work: Callable[[], object]) -> threading.Thread:
    (thread := threading.Thread(target=work, daemon=True)).start()
    return thread


class Channel:
    """`on_lost` is called from another thread, and must free whoever is blocked in `send`."""

    def __init__(self, source: int, sink: int, silence_seconds: float, on_lost: Callable[[], object]) -> None:
        self.source, self.sink, self.silence_seconds, self.on_lost = source, sink, silence_seconds, on_lost
        self.arrived: queue.Queue[Message | Data | None] = queue.Queue(QUEUED_FRAMES)
        self.sending = threading.Lock()
        in_background(self._listen)
        in_background(self._beat)

    def send(self, what: Message | Data) -> None:
        self._send(*((what.stream, what.piece) if isinstance(what, Data) else (MESSAGE, encode(what))))

    def offer(self, what: Message | Data) -> None:
        """For a thread that leaves a lost link to whoever receives."""
        with contextlib.suppress(Lost):
            self.send(what)

    def receive(self) -> Message | Data:
        if (what := self.arrived.get()) is None:
            self.arrived.put(None)
            raise Lost
        if isinstance(what, Failed):
            raise Refused(what.code, what.text)
        return what

    def expect(self, kind: type[Expected]) -> Expected:
        """It passes over what came late for a command that has ended, such as a key press."""
        while not isinstance(what := self.receive(), kind):
            pass
        return what

    def ask(self, request: Message, kind: type[Expected]) -> Expected:
        self.send(request)
        return self.expect(kind)

    def send_stream(self, file: IO[bytes]) -> None:
        while piece := file.read(PIECE_BYTES):
            self.send(Data(BULK, piece))
        self.send(Data(BULK, b""))

    def stream(self) -> Iterator[bytes]:
        while (what := self.receive()) != Data(BULK, b""):
            if isinstance(what, Data) and what.stream == BULK:
                yield what.piece

    def _send(self, kind: int, payload: bytes) -> None:
        try:
            with self.sending:
                write_all(self.sink, HEADER.pack(kind, len(payload)) + payload)
        except OSError:
            raise Lost from None

    def _beat(self) -> None:
        with contextlib.suppress(Lost):
            while True:
                time.sleep(self.silence_seconds / BEATS_BEFORE_LOST)
                self._send(BEAT, b"")

    def _listen(self) -> None:
        with contextlib.suppress(Lost, OSError, ValueError):
            while True:
                kind, size = HEADER.unpack(self._read(HEADER.size))
                payload = self._read(size)
                if kind != BEAT:
                    self.arrived.put(decode(payload) if kind == MESSAGE else Data(kind, payload))
        self.on_lost()
        self.arrived.put(None)

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            is_ready = select.select([self.source], [], [], self.silence_seconds)[0]
            if not (is_ready and (piece := os.read(self.source, min(size - len(data), PIECE_BYTES)))):
                raise Lost
            data += piece
        return bytes(data)
