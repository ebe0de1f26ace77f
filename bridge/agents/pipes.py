"""JSON lines over an agent's standard streams. Whatever the agent prints costs the daemon little time or memory."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any, NamedTuple, Self

import anyio
from anyio.abc import Process

from bridge.agents.errors import Ended
from protocol.framing import LineReader, encode_line
from protocol.visible import COLOUR

Json = dict[str, Any]

READ_BYTES = 16 * 1024
# After each read the other agents have their turn. It still lets through more than any model writes.
BREATH_SECONDS = 0.002
# A banner or a stray log line is skipped. This much with no frame between is no accident.
NOISE_LINES = 1000
# Ten times what the fastest model streams.
FLOOD_FRAMES, FLOOD_SECONDS = 50_000, 10
# How much of one process's standard error goes to the daemon's log, and how much says why it ended.
LOGGED_BYTES, LAST_WORDS_CHARACTERS = 64 * 1024, 500
# Its exit status comes a moment after the end of its output.
EXIT_SECONDS = 1

logger = logging.getLogger(__name__)


class Framing(NamedTuple):
    name: str
    member: str  # Every frame has it, so a line without it is noise.


class Pipes:
    def __init__(self, name: str, process: Process, framing: Framing) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.input, self.output, self.errors = process.stdin, process.stdout, process.stderr
        self.name, self.process, self.framing = name, process, framing
        self.unsent: asyncio.Queue[bytes] = asyncio.Queue()
        self.first_output = self.last_errors = ""
        self.errors_ended = anyio.Event()
        self.noise = self.frame_count = 0
        self.counted_since = anyio.current_time()

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Self]:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.keep_sending)
            tasks.start_soon(self.log_errors)
            yield self
            tasks.cancel_scope.cancel()

    def send(self, frame: Json) -> None:
        self.unsent.put_nowait(encode_line(frame))

    async def keep_sending(self) -> None:
        with contextlib.suppress(anyio.BrokenResourceError, ConnectionError):  # Its output ends too.
            while True:
                await self.input.send(await self.unsent.get())

    async def log_errors(self) -> None:
        logged = 0
        async for data in self.errors:
            text = COLOUR.sub("", data.decode(errors="replace"))
            self.last_errors = (self.last_errors + text)[-LAST_WORDS_CHARACTERS:]
            if logged < LOGGED_BYTES:
                logged += len(data)
                logger.warning("%s: %s", self.name, text.rstrip())
            await anyio.sleep(BREATH_SECONDS)
        self.errors_ended.set()

    async def frames(self) -> AsyncIterator[Json]:
        """All that it writes, until its output ends. A flood raises `Ended`."""
        lines = LineReader()
        with contextlib.suppress(anyio.EndOfStream):
            while True:
                data = await self.output.receive(READ_BYTES)
                self.first_output = self.first_output or data[:100].decode(errors="replace").strip().partition("\n")[0]
                for frame in lines.feed(data):
                    self.count(is_noise=not isinstance(frame, dict) or self.framing.member not in frame)
                    if isinstance(frame, dict):
                        yield frame
                await anyio.sleep(BREATH_SECONDS)

    def count(self, is_noise: bool) -> None:
        if (now := anyio.current_time()) - self.counted_since > FLOOD_SECONDS:
            self.counted_since, self.frame_count = now, 0
        self.frame_count, self.noise = self.frame_count + 1, self.noise + 1 if is_noise else 0
        if self.noise > NOISE_LINES:
            raise Ended(f"it printed over {NOISE_LINES:,} lines that are not {self.framing.name}")
        if self.frame_count > FLOOD_FRAMES:
            raise Ended(f"it flooded the bridge with over {FLOOD_FRAMES:,} messages in {FLOOD_SECONDS} s")

    @property
    def was_killed(self) -> bool:
        """A sandbox reports its child's signal as a shell does."""
        status = self.process.returncode or 0
        return status < 0 or status > 128

    async def last_words(self) -> str:
        with anyio.move_on_after(EXIT_SECONDS):
            await self.process.wait()
            await self.errors_ended.wait()
        status = self.process.returncode
        how = "it closed its output" if status is None else f"it exited with status {status}"
        if self.was_killed:
            how = f"it was killed by signal {abs(status or 0) % 128}"
        return f"{how}, after saying: {said}" if (said := self.last_errors.strip()) else how
