"""The processes of the daemon's headless sessions, each known by its agent's name.

A session's process is on the roster, and all that it starts inherits a tag. So whoever comes next can end it whole:
this daemon, the one after a crash, or `abg kill`.
"""

import contextlib
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

import anyio
import anyio.to_thread
from anyio.abc import Process

from bridge.system import roster
from bridge.system.environment import PAIR_VARIABLE, TAG_VARIABLE
from bridge.system.process_tree import ANY_TAG, ProcessTree
from store.files import remove
from store.pairs import Pair, project_missing

logger = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def running(
    pair: Pair, name: str, argv: Sequence[str], *, env: Mapping[str, str], **options: Any
) -> AsyncIterator[Process]:
    """Run the session's process for the length of the block. `options` are those of `anyio.open_process`.

    What is left of an earlier process of that name is ended first, so two never work side by side.
    """
    await end(pair, name)
    if pair.project_gone:
        raise project_missing(pair)
    tagged = {**env, PAIR_VARIABLE: pair.dir, TAG_VARIABLE: name}
    with anyio.CancelScope(shield=True):
        process = await anyio.open_process(argv, env=tagged, start_new_session=True, **options)
    try:
        roster.enrol(pair, "session", process.pid, name)
        yield process
    finally:
        with anyio.CancelScope(shield=True):
            await end(pair, name)
            await process.aclose()


async def end(pair: Pair, name: str) -> None:
    """End the session's process and all that it started."""
    recorded = [member for member in roster.members(pair, "session") if name in (ANY_TAG, member.name)]
    tree = ProcessTree(pair.dir, [(member.pid, member.birth) for member in recorded], name)
    if not await anyio.to_thread.run_sync(tree.end):
        logger.warning("A process of the session %s does not end: see `%s`", name, pair.command("doctor"))
        return
    with contextlib.suppress(OSError):  # The record of a dead process misleads nobody.
        for member in recorded:
            remove(member.path(pair))


async def end_left_overs(pair: Pair) -> None:
    """For a daemon that has started no session yet: nobody can hear those of the daemon before it."""
    if roster.members(pair, "session"):
        await end(pair, ANY_TAG)
