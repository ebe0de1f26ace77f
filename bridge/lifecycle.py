"""Starting and stopping a pair at the person's word."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from bridge import client, config, processes
from bridge.core.state import CODEX
from bridge.replay import replay
from protocol import control
from protocol.errors import Refused
from store.files import open_private, remove
from store.pairs import Pair, register
from store.reader import Log


def wake(pair: Pair) -> None:
    """The person wants this pair running, even if they stopped it before."""
    register(pair)
    remove(pair.path("killed"))


def start(pair: Pair) -> list[str]:
    """Have a daemon running, with the settings of this environment. Return the warnings about the settings."""
    wake(pair)
    return list(client.call(pair, control.Configure(config.overrides_from(os.environ))))


def ask(pair: Pair, request: control.Request) -> Any:
    """A command of the person's, for which the daemon is started if need be."""
    wake(pair)
    return client.call(pair, request)


@contextlib.contextmanager
def presence(pair: Pair, request: control.Launch, on_stop: Callable[[], None]) -> Iterator[dict[str, Any]]:
    """Tell the daemon that a launcher is there, and start it again whenever it dies, until the pair is stopped."""
    connection = client.connect(pair)
    answer = connection.call(request)
    leaving = threading.Event()

    def hold() -> None:
        nonlocal connection
        while True:
            with contextlib.suppress(OSError):
                connection.wait_closed()
            connection.link.close()
            if leaving.is_set():
                return
            if pair.killed or not pair.exists:
                on_stop()
                return
            try:
                connection = client.connect(pair)
                with contextlib.suppress(Refused):  # Codex may be down, and we are there all the same.
                    connection.call(request)
            except (OSError, Refused):
                leaving.wait(1)

    threading.Thread(target=hold, daemon=True).start()
    try:
        yield answer
    finally:
        leaving.set()


def kill(pair: Pair) -> bool:
    """Stop everything of the pair's, even after a crash of its daemon. Return whether anything was running."""
    os.close(open_private(pair.path("killed"), os.O_WRONLY))
    victims = {pid: processes.birth_of(pid)} if (pid := client.daemon_pid(pair)) else {}
    stopped = processes.end(victims)
    with Log(pair.log) as log:
        server = replay(log).agents[CODEX].process
    family = processes.family(server.pid, server.birth, pair.dir) if server else {}
    if not (processes.end(family) and stopped):
        raise Refused("stop_failed", f"A process of pair {pair.id} does not end: `abg doctor` lists it.")
    return bool(victims or family)
