"""What one app-server says of its account's limits."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import anyio

from bridge.agents.codex.rpc import Rpc, RpcError
from bridge.agents.port import Port
from bridge.core import commands
from protocol import codex, quota
from protocol.codex_requests import ReadRateLimits

READ_SECONDS = 10
# Each read is a request to the provider, and a busy turn would ask for one every few seconds.
READ_GAP_SECONDS = 30
# A limit error has one code, whatever its cause. Only its words, in the server's local time, tell the rest.
RESET = re.compile(r"try again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)", re.IGNORECASE)
CAPPED = re.compile(r"out of credits|spend cap|quota exceeded|to use codex with your chatgpt plan", re.IGNORECASE)


class Limits:
    def __init__(self, port: Port, rpc: Rpc) -> None:
        self.port, self.rpc = port, rpc
        self.last: dict[str, Any] = {}  # The update that came with the running turn's last response.
        self.read_due = anyio.Event()

    def take(self, update: dict[str, Any]) -> None:
        """Of a response that reports several limits, Codex passes on only the last."""
        self.last = update
        if quota.is_one_models(update):
            self.read_due.set()
        self.tell(quota.from_codex(update, self.port.now(), self.port.name))

    def tell(self, reading: quota.Reading | None) -> None:
        if reading:
            self.port.tell(commands.TakeReading(self.port.agent.account, reading))

    async def keep_reading(self) -> None:
        while True:
            await self.read_due.wait()
            self.read_due = anyio.Event()
            await self.read()
            await anyio.sleep(READ_GAP_SECONDS)

    async def read(self) -> None:
        """Only a ChatGPT login can be asked. The figures date from the question, so a later response's win."""
        asked_at = self.port.now()
        with anyio.move_on_after(READ_SECONDS), suppress(RpcError, ConnectionError):
            answer = await self.rpc.call(ReadRateLimits())
            own = (answer.rate_limits_by_limit_id or {}).get("codex") or answer.rate_limits
            self.tell(quota.from_codex(own, asked_at))

    def facts_of(self, turn: codex.Turn, live: bool) -> dict[str, Any]:
        """The `reset_at` and `capped` of a turn that has ended. Updates are not replayed with history."""
        update = self.last if live else {}
        if live:
            self.last = {}
        message = turn.error.message if turn.error else ""
        capped = str(update.get("rateLimitReachedType")).startswith("workspace_") or bool(CAPPED.search(message))
        named = named_reset(message, turn.completed_at or self.port.now())
        return {"reset_at": limit_reset(update, named), "capped": capped or update.get("spendControlReached") is True}


def limit_reset(update: dict[str, Any], named: float | None) -> float | None:
    """The error's own time, made exact by a full window that agrees. A window with room is not what refused."""
    windows = [window for name in ("primary", "secondary") if isinstance(window := update.get(name), dict)]
    full = [quota.number(w.get("resetsAt")) or 0 for w in windows if (quota.number(w.get("usedPercent")) or 0) >= 100]
    reset = max(full, default=0)
    return reset if reset and (named is None or named - 60 <= reset <= named) else named


def named_reset(message: str, at: float) -> float | None:
    """The end of the minute that the message names. It leaves out the date if that is the day of the error."""
    if not (found := RESET.search(message)):
        return None
    day, year, clock = found.groups()
    try:
        date = f"{day} {year}" if day else datetime.fromtimestamp(at).strftime("%b %d %Y")
        return (datetime.strptime(f"{date} {clock}", "%b %d %Y %I:%M %p") + timedelta(minutes=1)).timestamp()
    except (ValueError, OverflowError, OSError):
        return None
