"""The server's link to the daemon. It is mended whenever it breaks, and unanswered requests go again."""

import os
import socket
import time
from collections.abc import Callable
from typing import Any

import msgspec

from bridge.system import client
from protocol.errors import Refused
from protocol.framing import LineReader, encode_line
from store.pairs import Pair

FIRST_RETRY_SECONDS = 0.02
LONGEST_RETRY_SECONDS = 1
# After a daemon has said why it cannot start, asking again at once would only hear the same.
FAILED_START_SECONDS = 5

Outcome = Callable[[Any, Refused | None], None]


class Pending(msgspec.Struct):
    request: dict[str, Any]
    done: Outcome
    deadline: float


class Link:
    """With a `greeting`, it stays connected, and sends nothing else until the greeting is accepted."""

    def __init__(self, pair: Pair, on_push: Callable[[dict[str, Any]], None]) -> None:
        self.pair, self.on_push = pair, on_push
        self.greeting: Callable[[], dict[str, Any]] | None = None
        self.socket: socket.socket | None = None
        self.starter: int | None = None
        self.lines = LineReader()
        self.pending: dict[int, Pending] = {}
        self.count = 0
        self.ready = False
        self.dormant = False  # It lost its seat, and asks again only when it has a request.
        self.retry_at, self.retry_seconds = 0.0, FIRST_RETRY_SECONDS

    @property
    def wanted(self) -> bool:
        return bool(self.pending) or (self.greeting is not None and not self.dormant)

    def descriptor(self) -> int | None:
        return self.socket.fileno() if self.socket else self.starter

    def timeout(self) -> float | None:
        times = [pending.deadline for pending in self.pending.values()]
        if self.wanted and self.descriptor() is None:
            times.append(self.retry_at)
        return max(min(times) - time.monotonic(), 0) if times else None

    def request(self, request: dict[str, Any], done: Outcome, seconds: float = client.ANSWER_SECONDS) -> None:
        self.count += 1
        self.pending[self.count] = Pending(request, done, time.monotonic() + seconds)
        if self.ready:
            self.write({"id": self.count, **request})
        else:
            self.retry_at = 0

    def write(self, frame: dict[str, Any]) -> None:
        try:
            if self.socket:
                self.socket.sendall(encode_line(frame))
        except OSError:
            self.close()

    def close(self) -> None:
        if self.socket:
            self.socket.close()
        self.socket, self.ready, self.lines = None, False, LineReader()

    def fail_all(self, refusal: Refused) -> None:
        pending, self.pending = self.pending, {}
        for entry in pending.values():
            entry.done(None, refusal)

    def step(self) -> None:
        """Do what is due: give up on what is too old, and reconnect."""
        now = time.monotonic()
        for number in [number for number, pending in self.pending.items() if pending.deadline <= now]:
            text = f"{client.unreachable(self.pair)} The call may yet take effect: check before you repeat it."
            self.pending.pop(number).done(None, Refused("daemon_unreachable", text))
        if self.wanted and self.descriptor() is None and now >= self.retry_at:
            self.retry_at = now + self.retry_seconds
            self.retry_seconds = min(self.retry_seconds * 2, LONGEST_RETRY_SECONDS)
            try:
                self.connect()
            except Refused as refusal:
                self.fail_all(refusal)

    def connect(self) -> None:
        try:
            self.socket = client.dial(self.pair)
        except OSError:
            if self.pair.killed or not (self.pair.exists and os.path.isdir(self.pair.cwd)):
                raise client.stopped(self.pair) from None
            if client.daemon_pid(self.pair) is None and not client.in_maintenance(self.pair):
                self.starter = client.spawn_daemon(self.pair)
            return
        if self.greeting:
            self.write({"id": 0, **self.greeting()})
        else:
            self.resend()

    def resend(self) -> None:
        self.ready, self.dormant, self.retry_seconds = True, False, FIRST_RETRY_SECONDS
        for number, pending in list(self.pending.items()):
            self.write({"id": number, **pending.request})

    def read(self) -> None:
        if self.socket is None:
            self.hear_starter()
            return
        try:
            data = self.socket.recv(1 << 18)
        except OSError:
            data = b""
        for frame in self.lines.feed(data):
            # Once a frame has closed the link, what follows it is stale: open requests go again on the next.
            if isinstance(frame, dict) and self.socket:
                self.receive(frame)
        if not data:
            self.close()

    def hear_starter(self) -> None:
        starter, self.starter = self.starter, None
        try:
            if starter is not None:
                client.await_start(starter)
        except Refused as refusal:
            self.retry_at = time.monotonic() + FAILED_START_SECONDS
            self.fail_all(refusal)

    def receive(self, frame: dict[str, Any]) -> None:
        refusal = Refused(frame.get("code", ""), frame["error"]) if "error" in frame else None
        if frame.get("push") == "ping":
            self.write({"op": "pong"})
        elif frame.get("push") == "evicted":
            self.dormant = True
            self.close()
        elif "push" in frame:
            self.on_push(frame)
        elif frame.get("id") == 0 and refusal:
            self.dormant = refusal.code in ("not_attached", "unknown_agent")
            self.close()
            self.fail_all(refusal)
        elif frame.get("id") == 0:
            self.resend()
        elif pending := self.pending.pop(frame.get("id") or 0, None):
            pending.done(frame.get("result"), refusal)
