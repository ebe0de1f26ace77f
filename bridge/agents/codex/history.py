"""Reading a thread's past in small pages, so that the daemon's memory does not grow with the thread."""

import os
from collections.abc import AsyncIterator
from typing import Literal

import msgspec

from bridge.agents.codex.rpc import Rpc, RpcError
from protocol import codex
from protocol import codex_requests as requests

# Most looks need only the last turn or two.
PAGE_TURNS = 4
# An item may hold a megabyte.
PAGE_ITEMS = 8
# A turn's last token count is followed by little more than its answer.
ROLLOUT_TAIL_BYTES = 2 * 1024 * 1024
# How Codex says that a thread has no turn yet.
NO_HISTORY = ("not materialized", "not loaded", "not found", "no rollout")

View = Literal["full", "summary", "notLoaded"]


async def turns(rpc: Rpc, thread: str, view: View = "notLoaded", limit: int = PAGE_TURNS) -> AsyncIterator[codex.Turn]:
    """Newest first, and by default without their items."""
    request = requests.ListTurns(thread, view, "desc", limit)
    while True:
        try:
            page = await rpc.call(request)
        except RpcError as error:
            if any(words in str(error) for words in NO_HISTORY):
                return
            raise
        for turn in page.data:
            yield turn
        if not page.next_cursor or not page.data:
            return
        request.cursor = page.next_cursor


async def with_items(rpc: Rpc, thread: str, turn: codex.Turn) -> codex.Turn:
    request = requests.ListItems(thread, turn.id, PAGE_ITEMS, requests.Deferral(True, True))
    items: list[codex.Item] = []
    while True:
        try:
            page = await rpc.call(request)
        except RpcError as error:
            if not error.is_unsupported:
                raise
            return await whole_turn(rpc, thread, turn)
        items += (entry.item for entry in page.data)
        if not page.next_cursor or not page.data:
            return msgspec.structs.replace(turn, items=items)
        request.cursor = page.next_cursor


async def whole_turn(rpc: Rpc, thread: str, turn: codex.Turn) -> codex.Turn:
    """For a thread in Codex's older format, whose items cannot be paged."""
    async for whole in turns(rpc, thread, "full", limit=1):
        if whole.id == turn.id:
            return whole
    return turn


def last_usage(rollout: str) -> codex.TokenUsage | None:
    """The thread's token count, from the end of its file. The only request that gives it sends every turn along.

    If this finds none, the count that follows the next response makes up for it.
    """
    try:
        with open(rollout, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - ROLLOUT_TAIL_BYTES))
            rows = file.read(ROLLOUT_TAIL_BYTES).split(b"\n")
    except OSError:
        return None
    for row in reversed(rows):
        if b'"token_count"' in row and (usage := codex.usage_in_row(row)):
            return usage
    return None
