"""The stand-in's command line, socket and signals."""

import argparse
import asyncio
import contextlib
import os
import signal
import socket
import sys
import tempfile
import zlib

from websockets.asyncio.server import unix_serve

from bridge.standins.codex.config import Config
from bridge.standins.codex.server import Server
from bridge.standins.codex.threads import VERSION

DRAIN_POLL_S = 0.02  # How soon a stopping server notices that its last turn has ended.


def main() -> int:
    if sys.argv[1:2] == ["sandbox"]:
        return 0  # `abg run` asks whether it works. The stand-in confines nothing, and runs nothing.
    parser = argparse.ArgumentParser("codex", description="A scripted stand-in for Codex. It has no TUI.")
    parser.add_argument("--version", action="version", version=f"codex-cli {VERSION} (stand-in)")
    parser.add_argument("command", choices=["app-server"])
    parser.add_argument("--listen", required=True, metavar="unix://PATH")
    parser.add_argument("-c", "--config", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    path = arguments.listen.removeprefix("unix://")
    if path in ("", arguments.listen):
        parser.error("the stand-in listens on unix://PATH only")
    if _is_live(path):
        print(f"Error: app-server control socket is already in use at {path}", file=sys.stderr)
        return 1
    asyncio.run(_serve(os.path.abspath(path), Config(arguments.config)))
    return 0


def _is_live(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return os.path.exists(path) and probe.connect_ex(os.path.realpath(path)) == 0


async def _serve(path: str, config: Config) -> None:
    """As with Codex, `path` is a symlink to a short path, so that it may be of any length."""
    directory = os.path.join(tempfile.gettempdir(), f"standin-codex-{os.getuid()}")
    os.makedirs(directory, mode=0o700, exist_ok=True)
    target = os.path.join(directory, f"{zlib.crc32(os.fsencode(path)):08x}")
    signals = asyncio.Queue[None]()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
    async with asyncio.TaskGroup() as tasks:
        server = Server(config, tasks)
        listener = await unix_serve(server.serve, target, max_size=None, compression=None, ping_interval=None)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        os.symlink(target, path)
        await signals.get()
        while server.is_busy() and signals.empty():  # A running turn defers the first signal.
            await asyncio.sleep(DRAIN_POLL_S)
        os.unlink(path)
        os.unlink(target)
        listener.close()
        os._exit(0)  # History is on disk already; an orderly close would wait for peers and commands.
