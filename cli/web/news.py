"""Learns that something has happened, without polling.

Each running daemon is asked to answer at its next event, and its socket closes when it dies. One that starts rings the
bell, as `abg web revoke` does.
"""

import asyncio
import contextlib
import os
from collections.abc import Callable

from bridge.runtime.peers import peer_pid
from bridge.system import client, processes
from protocol import control
from protocol.errors import Refused
from protocol.framing import decode_frame, encode_line
from store import web
from store.files import remove
from store.pairs import Pair, all_pairs

# However busy a run is, the screens are drawn no more often than this.
DRAW_SECONDS = 0.25
# A daemon closes its socket first, and then ends its sessions.
LEAVING_SECONDS = 30


class Listener:
    def __init__(self, base: str, tasks: asyncio.TaskGroup, tell: Callable[[], None]) -> None:
        self.base, self.tasks, self.tell = base, tasks, tell
        self.followers: dict[str, asyncio.Task[None]] = {}
        self.wanted = False

    def listen(self) -> None:
        remove(path := web.path(self.base, web.BELL))
        os.mkfifo(path, 0o600)
        bell = os.open(path, os.O_RDWR | os.O_NONBLOCK)  # As a writer too, or it would read as closed after each ring.
        asyncio.get_running_loop().add_reader(bell, self.hear, bell)

    def hear(self, bell: int) -> None:
        os.read(bell, 4096)
        self.want(self.wanted)
        self.tell()

    def want(self, wanted: bool) -> None:
        """With no page open, no daemon is followed."""
        self.wanted = wanted
        if not wanted:
            while self.followers:
                self.followers.popitem()[1].cancel()
        for pair in all_pairs(self.base) if wanted else ():
            if pair.id not in self.followers or self.followers[pair.id].done():
                self.followers[pair.id] = self.tasks.create_task(self.follow(pair))

    async def follow(self, pair: Pair) -> None:
        """For as long as one daemon follows another."""
        while True:
            try:
                link = client.dial(pair, 0)
            except (OSError, Refused):
                return
            daemon = peer_pid(link)
            birth = processes.birth_of(daemon)
            reader, writer = await asyncio.open_unix_connection(sock=link)
            with contextlib.closing(writer), contextlib.suppress(OSError):
                await self.ask_on(reader, writer)
            await asyncio.to_thread(processes.await_end, {daemon: birth}, LEAVING_SECONDS)
            self.tell()
            await asyncio.sleep(DRAW_SECONDS)

    async def ask_on(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        seq = 0
        while True:
            writer.write(encode_line(control.Await(seq)))
            if not (line := await reader.readline()):
                return
            answer = decode_frame(line)
            if answer.get("code") == "bad_request":  # It is older than this request. The first act replaces it.
                await reader.read()
            seq = answer.get("result", seq)
            self.tell()
            await asyncio.sleep(DRAW_SECONDS)
