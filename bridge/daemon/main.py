"""The daemon's life: win the lock, replay, listen, serve until told or idle, and leave nothing behind."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sqlite3

import anyio
from anyio.abc import TaskGroup

from bridge.core.commands import StopDaemon
from bridge.daemon import parts, screen
from bridge.daemon.idleness import Idleness
from bridge.daemon.requests import Requests
from bridge.daemon.service import Service
from bridge.runtime.peers import Switchboard
from bridge.system import environment, logs, session_processes
from bridge.system.wakefulness import SleepInhibitor
from protocol import __version__, control
from protocol.errors import Refused
from protocol.framing import encode_line
from store import web
from store.files import make_private_dir, remove
from store.pairs import Pair
from store.search import Indexer

# How often files and the wall clock are looked at. A look is a few `stat` calls.
TICK_SECONDS, RESTING_TICK_SECONDS = 2, 5

logger = logging.getLogger(__name__)


def run(pair: Pair) -> int:
    """The caller holds the pair's lock. Standard output is its starter's pipe, which waits for `report`."""
    logging.basicConfig(level=logging.INFO)
    logging.root.handlers[0].setFormatter(screen.MaskingFormatter("%(asctime)s %(levelname)s %(message)s", pair))
    try:
        anyio.run(serve, pair)
    except Refused as refusal:
        logger.error("%s", refusal)
        report(refusal)
        return 1
    return 0


def report(refusal: Refused | None = None) -> None:
    with contextlib.suppress(BrokenPipeError):
        if refusal:
            os.write(1, encode_line({"code": refusal.code, "error": str(refusal)}))
    os.dup2(2, 1)


class ControlSocket:
    def __init__(self, requests: Requests, tasks: TaskGroup) -> None:
        self.pair, self.tasks = requests.service.pair, tasks
        self.path = self.pair.socket("daemon")
        self.switchboard = Switchboard(requests.handle, requests.service.on_close)
        self.listener: asyncio.Server | None = None

    async def open(self) -> None:
        self.close()
        self.listener = await self.switchboard.listen(self.path, self.tasks)

    def close(self) -> None:
        if self.listener:
            self.listener.close()
        remove(self.path)

    async def reopen_if_deleted(self) -> None:
        """It is in /tmp if the state directory is too deep for a socket, and /tmp gets cleaned."""
        if not os.path.exists(self.path) and self.pair.exists:
            make_private_dir(self.pair.socket_dir)
            await self.open()


async def serve(pair: Pair) -> None:
    service = Service(parts.of_this_computer(pair))
    requests = Requests(service)
    await service.begin()
    await screen.recall(service.engine)
    await requests.take_spool()
    logger.info("Daemon %s started for %s", __version__, pair.cwd)
    await session_processes.end_left_overs(pair)
    async with anyio.create_task_group() as tasks:
        control_socket = ControlSocket(requests, tasks)
        await control_socket.open()
        report()
        gc.freeze()  # The modules and the replayed state need not be searched for cycles again in every burst.
        web.ring(pair.base)
        tasks.start_soon(service.run)
        tasks.start_soon(screen.learn_from_files, pair)
        tasks.start_soon(keep_house, requests, control_socket)
        tasks.start_soon(take_signals, service)
        await service.stopping.wait()
        control_socket.close()
        if pair.killed:  # Now, since `abg kill` may not wait for the sessions to end.
            service.engine.tell(control.StopRun(reason="killed"))
            await service.fleet.await_stop()
        tasks.cancel_scope.cancel()
    await shut_down(service)


async def keep_house(requests: Requests, control_socket: ControlSocket) -> None:
    service, indexer = requests.service, Indexer(requests.engine.log)
    idleness, inhibitor = Idleness(service), SleepInhibitor(environment.for_commands(service.pair))
    seq = 0
    while True:
        state = service.engine.state
        resting = state.seq == seq and not any(agent.conversation.turns for agent in state.agents.values())
        seq, seconds = state.seq, RESTING_TICK_SECONDS if resting else TICK_SECONDS
        await anyio.sleep(min(seconds, state.settings.idle_shutdown_seconds / 2))
        try:
            service.tick()
            await control_socket.reopen_if_deleted()
            logs.rotate(service.pair)
            await requests.take_spool()
            indexer.catch_up(service.engine.state.seq)
        except (Refused, OSError, sqlite3.Error) as error:
            logger.warning("%s", error)
        inhibitor.keep_awake(idleness.is_working())
        if reason := idleness.reason_to_exit():
            service.halt(control.Stop(reason))


async def take_signals(service: Service) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async for _ in signals:
            # Unless the person stopped the pair, a turn or a terminal may be using the app-server.
            killed = service.pair.killed
            service.halt(control.Stop("killed" if killed else "signal", keep_server=not killed))


async def shut_down(service: Service) -> None:
    stop, engine = service.stop, service.engine
    assert stop is not None
    with contextlib.suppress(Refused):  # With a log that cannot be written, the next start finds a crash.
        engine.tell(StopDaemon(stop.reason))
        if not stop.keep_server:
            await service.codex.server.stop("the pair stopped")
        await engine.committed()
    engine.close()
    if not stop.keep_server and service.pair.socket_dir != service.pair.dir:
        remove(service.pair.socket("codex"))
        with contextlib.suppress(OSError):
            os.rmdir(service.pair.socket_dir)
    logger.info("Daemon stopped: %s", stop.reason)
