"""The least that Python can do here: two processes that pass the same frames over a Unix WebSocket,
with one synced SQLite insert per message.

    python bare_relay.py DIRECTORY DATABASE    is the front, which starts the back
"""

import asyncio
import contextlib
import os
import sqlite3
import sys
from typing import Any

import msgspec
from websockets.asyncio.client import ClientConnection, unix_connect
from websockets.asyncio.server import ServerConnection, unix_serve
from websockets.exceptions import ConnectionClosed

encode, decode = msgspec.json.encode, msgspec.json.decode


async def connect(path: str) -> ClientConnection:
    while True:
        try:
            return await unix_connect(path, compression=None, max_size=None, ping_interval=None)
        except OSError:
            await asyncio.sleep(0.01)


async def back(directory: str) -> None:
    db = sqlite3.connect(sys.argv[2], isolation_level=None)
    db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE messages (body)")
    codex = await connect(f"{directory}/codex.sock")

    async def call(method: str, params: dict[str, Any]) -> Any:
        await codex.send(encode({"id": 0, "method": method, "params": params}), text=True)
        while "result" not in (frame := decode(await codex.recv())):
            pass
        return frame["result"]

    await call("initialize", {"clientInfo": {"name": "bare"}})
    thread = (await call("thread/start", {}))["thread"]["id"]

    async def to_claude(front: ServerConnection) -> None:
        async for data in codex:
            frame = decode(data)
            if frame.get("method") == "item/completed" and (text := frame["params"]["item"].get("text")):
                db.execute("INSERT INTO messages VALUES (?)", (text,))
                await front.send(encode({"method": "notifications/claude/channel", "params": {"content": text}}))

    async def to_codex(front: ServerConnection) -> None:
        with contextlib.suppress(ConnectionClosed):
            async for data in front:
                call = decode(data)
                if text := call["params"].get("arguments", {}).get("text"):
                    db.execute("INSERT INTO messages VALUES (?)", (text,))
                    params = {"threadId": thread, "input": [{"type": "text", "text": text}]}
                    await codex.send(encode({"id": 1, "method": "turn/start", "params": params}), text=True)
                await front.send(encode({"id": call.get("id"), "result": {"content": [{"text": "No unread"}]}}))
        os._exit(0)

    async def serve(front: ServerConnection) -> None:
        await asyncio.gather(to_claude(front), to_codex(front))

    async with unix_serve(serve, f"{directory}/bare.sock", compression=None, ping_interval=None):
        await asyncio.Future()


async def front(directory: str) -> None:
    link, lines = await connect(f"{directory}/bare.sock"), asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)

    async def to_claude() -> None:
        while True:
            os.write(1, await link.recv(decode=False) + b"\n")

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(to_claude())
        async for line in lines:
            await link.send(line)
        os._exit(0)


if __name__ == "__main__":
    asyncio.run((front if os.fork() else back)(sys.argv[1]))
