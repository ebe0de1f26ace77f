"""One request to Codex at a time, with live frames held back while history is read, so the log keeps Codex's order."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from bridge.agents.codex.rpc import RpcError
from protocol.errors import Refused

Job = Callable[[], Awaitable[Any]]

logger = logging.getLogger(__name__)


class Worker:
    def __init__(self) -> None:
        self.jobs: asyncio.Queue[tuple[Job, bool, asyncio.Future[Any] | None]] = asyncio.Queue()
        # What waits for the history to be read. None: nothing has to wait.
        self.held: list[Callable[[], None]] | None = []

    def later(self, job: Job, reads_history: bool = False) -> None:
        self.jobs.put_nowait((job, reads_history, None))

    async def now(self, job: Job) -> Any:
        """Run a job in its turn, and return its result."""
        result = asyncio.get_running_loop().create_future()
        self.jobs.put_nowait((job, True, result))
        return await result

    async def run(self, first: Job, after_history: Callable[[], None]) -> None:
        """A failure of `first`, which reads history, ends the worker. Of later jobs, only a lost link does."""
        try:
            await first()
            reads_history = True
            while True:
                if reads_history:
                    self.release()
                    after_history()
                job, reads_history, result = await self.jobs.get()
                if reads_history and self.held is None:
                    self.held = []
                await attempt(job, result)
        finally:
            while not self.jobs.empty():
                fail(self.jobs.get_nowait()[2], gone())

    def in_order(self, action: Callable[[], None]) -> None:
        """Do it now, or behind all that is held."""
        if self.held is None:
            action()
        else:
            self.held.append(partial(self.in_order, action))

    def release(self) -> None:
        held, self.held = self.held or [], None
        for action in held:
            action()


async def attempt(job: Job, result: asyncio.Future[Any] | None) -> None:
    try:
        value = await job()
        if result and not result.done():
            result.set_result(value)
    except (RpcError, Refused) as error:
        logger.warning("Codex: %s", error)
        fail(result, error if isinstance(error, Refused) else Refused("codex_error", f"Codex refused: {error}."))
    finally:
        fail(result, gone())


def elapsed_seconds() -> float:
    """By the event loop's clock, which never goes back."""
    return asyncio.get_running_loop().time()


def gone() -> Refused:
    return Refused("codex_down", "Codex's app-server is not running: `abg status` says why.")


def fail(result: asyncio.Future[Any] | None, refusal: Refused) -> None:
    if result and not result.done():
        result.set_exception(refusal)
