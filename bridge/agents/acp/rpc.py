"""JSON-RPC over an agent's standard streams. Whatever the agent prints costs the daemon little time or memory."""

import asyncio
import contextlib
import itertools
import logging
import re
from collections.abc import Callable

import anyio
from anyio.abc import Process

from bridge.agents.acp.errors import SHOWN_CHARACTERS, Ended, RpcError
from bridge.agents.acp.frames import Json
from protocol.framing import LineReader, encode_line

READ_BYTES = 16 * 1024
# After each read the other agents have their turn. It still lets through more than any model writes.
BREATH_SECONDS = 0.002
# A banner or a stray log line is skipped. This much with no frame between is no accident.
NOISE_LINES = 1000
# Ten times what the fastest model streams.
FLOOD_FRAMES, FLOOD_SECONDS = 50_000, 10
# How much of one process's standard error goes to the daemon's log.
LOGGED_BYTES = 64 * 1024
# Its exit status comes a moment after the end of its output.
EXIT_SECONDS = 1
COLOUR = re.compile(r"\x1b\[[0-9;]*m")

logger = logging.getLogger(__name__)

Answered = Callable[[object, RpcError | None], None]


class Rpc:
    def __init__(self, name: str, process: Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.input, self.output, self.errors = process.stdin, process.stdout, process.stderr
        self.name, self.process = name, process
        self.ids = itertools.count(1)
        self.pending: dict[object, Answered] = {}
        self.unsent: asyncio.Queue[bytes] = asyncio.Queue()
        self.has_answered = False
        self.first_output = self.last_errors = ""
        self.noise = self.frames = 0
        self.counted_since = anyio.current_time()

    def send(self, frame: Json) -> None:
        self.unsent.put_nowait(encode_line({"jsonrpc": "2.0", **frame}))

    def request(self, method: str, params: Json, answered: Answered) -> None:
        """`answered` is called in its place among the frames, so nothing that follows the answer can overtake it."""
        self.pending[request_id := next(self.ids)] = answered
        self.send({"id": request_id, "method": method, "params": params})

    async def call(self, method: str, params: Json) -> object:
        answer: asyncio.Queue[tuple[object, RpcError | None]] = asyncio.Queue()
        self.request(method, params, lambda result, error: answer.put_nowait((result, error)))
        result, error = await answer.get()
        if error:
            raise error
        return result

    async def keep_sending(self) -> None:
        with contextlib.suppress(anyio.BrokenResourceError, ConnectionError):  # Its output ends too.
            while True:
                await self.input.send(await self.unsent.get())

    async def log_errors(self) -> None:
        logged = 0
        async for data in self.errors:
            text = COLOUR.sub("", data.decode(errors="replace"))
            self.last_errors = (self.last_errors + text)[-SHOWN_CHARACTERS:]
            if logged < LOGGED_BYTES:
                logged += len(data)
                logger.warning("%s: %s", self.name, text.rstrip())
            await anyio.sleep(BREATH_SECONDS)

    async def read(self, receive: Callable[[Json], None]) -> None:
        """Pass on its notifications and requests, until it has `Ended`."""
        lines = LineReader()
        with contextlib.suppress(anyio.EndOfStream):
            while True:
                data = await self.output.receive(READ_BYTES)
                self.first_output = self.first_output or data[:100].decode(errors="replace").strip().partition("\n")[0]
                for frame in lines.feed(data):
                    self.take(frame if isinstance(frame, dict) else {}, receive)
                await anyio.sleep(BREATH_SECONDS)
        with anyio.move_on_after(EXIT_SECONDS):
            await self.process.wait()
        raise Ended(self.last_words)

    def take(self, frame: Json, receive: Callable[[Json], None]) -> None:
        self.count(is_noise="jsonrpc" not in frame)
        if "method" in frame:
            receive(frame)
        elif isinstance(frame.get("id"), int) and (answered := self.pending.pop(frame["id"], None)):
            self.has_answered = True
            answered(frame.get("result"), RpcError.of(frame["error"]) if frame.get("error") else None)

    def count(self, is_noise: bool) -> None:
        if (now := anyio.current_time()) - self.counted_since > FLOOD_SECONDS:
            self.counted_since, self.frames = now, 0
        self.frames, self.noise = self.frames + 1, self.noise + 1 if is_noise else 0
        if self.noise > NOISE_LINES:
            raise Ended(f"it printed over {NOISE_LINES:,} lines that are not ACP")
        if self.frames > FLOOD_FRAMES:
            raise Ended(f"it flooded the bridge with over {FLOOD_FRAMES:,} messages in {FLOOD_SECONDS} s")

    @property
    def was_killed(self) -> bool:
        """A sandbox reports its child's signal as a shell does."""
        status = self.process.returncode or 0
        return status < 0 or status > 128

    @property
    def last_words(self) -> str:
        status = self.process.returncode
        how = "it closed its output" if status is None else f"it exited with status {status}"
        if self.was_killed:
            how = f"it was killed by signal {abs(status or 0) % 128}"
        return f"{how}, after saying: {said}" if (said := self.last_errors.strip()) else how
