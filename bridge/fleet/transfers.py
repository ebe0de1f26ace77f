"""A bundle's way through JetStream. The receiver asks, with what it has, and the sender answers once it is all there.

Each direction of each project has one stream, made anew for each bundle. So the next transfer clears away the chunks
of one that was killed, and the server does if none comes.
"""

import contextlib
import os
import shutil
from collections.abc import Callable
from typing import Annotated

import anyio
import msgspec
from anyio.to_thread import run_sync
from msgspec import Meta, Struct

from bridge.fleet import broker
from bridge.fleet.bundles import COMMIT, MOST_HAVES, Bundles
from bridge.fleet.link import Unavailable
from bridge.worktree import disk
from bridge.worktree.errors import TreeError
from protocol.errors import Refused
from protocol.visible import clip, one_line

# Enough for the largest bundle on a home line. A peer that goes away ends a transfer long before.
TRANSFER_SECONDS = 6 * 3600
MOST_BYTES = 4 * 2**30
# The bundle, the pack that is made of it, and perhaps its copy on the repository's disk.
COPIES = 3

Commit = Annotated[str, Meta(pattern=rf"\A({COMMIT})\Z")]


class Want(Struct, frozen=True):
    commit: Commit
    haves: Annotated[list[Commit], Meta(max_length=MOST_HAVES)]


class Answer(Struct, frozen=True):
    """`refusal` lasts, and `delay` does not. A bundle of a shallow history cannot be read without its `boundary`."""

    size: Annotated[int, Meta(ge=0)] = 0
    boundary: list[Commit] = []
    refusal: str = ""
    delay: str = ""


class Transfers:
    """Those of one `sender`, which is a role and a project's id, as in `home.ID`."""

    def __init__(self, account: broker.Account, bundles: Bundles, sender: str) -> None:
        self.account, self.bundles = account, bundles
        self.wants, self.chunks = f"abg.want.{sender}", f"abg.code.{sender}"
        self.stream = f"ABG_CODE_{sender.replace('.', '_')}"

    async def answer(self, data: bytes, shares: Callable[[str], bool]) -> bytes:
        want = broker.decoded(data, Want)
        try:
            if not want or not shares(want.commit):
                raise Unavailable("that commit is not on offer")
            with broker.failing_as_unavailable():
                answer = await self.upload(want)
        except Refused as refusal:
            answer = Answer(delay=str(refusal)) if refusal.code == "disk_full" else Answer(refusal=str(refusal))
        except Unavailable as error:
            answer = Answer(delay=str(error))
        return msgspec.json.encode(answer)

    async def upload(self, want: Want) -> Answer:
        streams = self.account.streams
        with self.bundles.draft() as path:
            await run_sync(self.bundles.create, path, want.commit, want.haves, abandon_on_cancel=True)
            check_size(size := os.path.getsize(path))
            await self.clear()
            await streams.add_stream(
                name=self.stream, subjects=[self.chunks], max_age=TRANSFER_SECONDS, allow_direct=True
            )
            with open(path, "rb") as file:
                while chunk := file.read(broker.CHUNK_BYTES):
                    await streams.publish(self.chunks, chunk)
        return Answer(size, self.bundles.repository.shallow_ends())

    async def fetch(self, commit: str) -> None:
        """The sender takes a have for all of its history, which a shallow repository lacks. So it may take two."""
        if haves := await run_sync(self.bundles.haves):
            with contextlib.suppress(TreeError):
                await self.download(Want(commit, haves))
                return
        await self.download(Want(commit, []))

    async def download(self, want: Want) -> None:
        reply = await self.account.client.request(self.wants, msgspec.json.encode(want), TRANSFER_SECONDS)
        answer = broker.decoded(reply.data, Answer) or Answer(delay="its answer cannot be read")
        if answer.delay:
            raise Unavailable(clip(one_line(answer.delay), 500))
        if answer.refusal:
            raise TreeError(f"The other machine cannot send {want.commit[:12]}: {clip(one_line(answer.refusal), 500)}")
        check_size(answer.size)
        with self.bundles.draft() as path:
            if COPIES * answer.size > shutil.disk_usage(os.path.dirname(path)).free:
                raise Refused("disk_full", f"There is no room here for {disk.spoken(answer.size)} of code. Free some.")
            await self.read(path, answer.size)
            await self.clear()
            await run_sync(self.bundles.take, path, want.commit, answer.boundary)
        if not await run_sync(self.bundles.keep, want.commit):
            raise TreeError(f"The bundle of {want.commit[:12]} lacks a part of its history.")

    async def read(self, path: str, size: int) -> None:
        async with await anyio.open_file(path, "wb") as file:
            for number, start in enumerate(range(0, size, broker.CHUNK_BYTES), 1):
                chunk = await self.account.streams.get_msg(self.stream, number, direct=True)
                if not chunk.data or len(chunk.data) != min(broker.CHUNK_BYTES, size - start):
                    raise Unavailable("the bundle is not the one that was announced")
                await file.write(chunk.data)

    async def clear(self) -> None:
        await self.account.drop(self.stream)


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise Refused(
            "too_large",
            f"The code takes {disk.spoken(size)}, and at most {disk.spoken(MOST_BYTES)} can cross. Run from a clone "
            "with less history, as `git clone --depth 100` makes.",
        )
