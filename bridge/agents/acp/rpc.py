"""JSON-RPC over an agent's standard streams."""

import asyncio
import itertools
from collections.abc import Callable

from bridge.agents.acp.errors import RpcError
from bridge.agents.acp.frames import Json
from bridge.agents.errors import Ended
from bridge.agents.pipes import Framing, Pipes

FRAMING = Framing("ACP", "jsonrpc")

Answered = Callable[[object, RpcError | None], None]


class Rpc:
    def __init__(self, pipes: Pipes) -> None:
        self.pipes, self.process = pipes, pipes.process
        self.ids = itertools.count(1)
        self.pending: dict[object, Answered] = {}
        self.has_answered = False

    def send(self, frame: Json) -> None:
        self.pipes.send({"jsonrpc": "2.0", **frame})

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

    async def read(self, receive: Callable[[Json], None]) -> None:
        """Pass on its notifications and requests, until it has `Ended`."""
        async for frame in self.pipes.frames():
            if "method" in frame:
                receive(frame)
            elif isinstance(frame.get("id"), int) and (answered := self.pending.pop(frame["id"], None)):
                self.has_answered = True
                answered(frame.get("result"), RpcError.of(frame["error"]) if frame.get("error") else None)
        raise Ended(await self.pipes.last_words())
