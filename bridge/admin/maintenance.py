"""Replacing a pair's daemon. One such operation runs at a time, and nobody else starts a daemon meanwhile."""

import contextlib
import importlib
import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from bridge import config
from bridge.runtime.replay import state_of
from bridge.system import client, environment, processes
from protocol import __version__, control
from protocol.errors import Refused
from store.files import lock_holder, remove, take_lock, write_atomically
from store.pairs import Pair, project_missing, unwritable

# A daemon's last commit takes milliseconds. One that needs longer than this is stuck.
STOP_SECONDS = 20


@contextlib.contextmanager
def exclusive(pair: Pair) -> Iterator[None]:
    path = pair.path("maintenance.lock")
    try:
        lock = take_lock(path)
    except OSError as error:
        raise unwritable(pair, error) from None
    if lock is None:
        raise Refused(
            "maintenance_running",
            f"Another restart, upgrade or removal of {pair.id} is under way (pid {lock_holder(path)}): "
            "wait for it to end, or stop it with Ctrl-C.",
        )
    client.maintained.add(pair.dir)
    try:
        yield
    finally:
        client.maintained.discard(pair.dir)
        os.close(lock)


def prepare(pair: Pair) -> None:
    """Try all that a new daemon needs, while the old one still runs."""
    if pair.project_gone:
        raise project_missing(pair)
    try:
        write_atomically(pair.path("writable"), bytes(4096))
        remove(pair.path("writable"))
    except OSError as error:
        raise unwritable(pair, error) from None
    state_of(pair)
    try:
        importlib.import_module("bridge.daemon.main")
    except (ImportError, SyntaxError) as error:
        raise Refused("broken_install", f"This abg cannot run a daemon ({error}): install it again.") from None


def ensure_daemon(pair: Pair, environ: Mapping[str, str] = os.environ) -> None:
    """Start one if there is none, and return once it listens."""
    client.connect(pair, environ).link.close()


def replace_daemon(pair: Pair, reason: str, force: bool = False) -> None:
    """Under `exclusive`. The app-server stays, so neither a turn nor a terminal notices."""
    if (pid := client.daemon_pid(pair)) is not None:
        birth = processes.birth_of(pid)
        # Whether it heard shows in its lock, not in an answer.
        with contextlib.suppress(OSError), client.Connection(pair, client.PROBE_SECONDS) as connection:
            connection.call(control.Stop(reason, keep_server=True))
        if force:
            processes.end({pid: birth})
        deadline = time.monotonic() + STOP_SECONDS
        while client.daemon_pid(pair) == pid:
            if time.monotonic() > deadline:
                raise client.unreachable(pair)
            time.sleep(client.RETRY_SECONDS)
    # Settings come from the log, and change only by `Configure`, which checks that it is the person who asks.
    settings = config.overrides_from(os.environ)
    ensure_daemon(pair, {name: value for name, value in os.environ.items() if name not in settings})


def release(version: str) -> tuple[int, ...]:
    found = re.search(r"\d+(\.\d+)+", version)
    return tuple(map(int, found[0].split("."))) if found else ()


def drift(hello: dict[str, Any]) -> int:
    """1 if this installation is newer than the daemon's, -1 if it is older, else 0."""
    ours, theirs = (release(__version__), environment.installed_at()), (release(hello["version"]), hello["installed"])
    return (ours > theirs) - (ours < theirs)


def is_outdated(pair: Pair) -> bool:
    hello = client.probe(pair)
    return hello is not None and drift(hello) > 0


def upgrade(pair: Pair) -> None:
    """Replace an older daemon. If that cannot be done now, it serves on, and `abg doctor` shows the drift."""
    if not is_outdated(pair):
        return
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(exclusive(pair))
            prepare(pair)
        except Refused:
            return
        if is_outdated(pair):
            replace_daemon(pair, "upgrade")
