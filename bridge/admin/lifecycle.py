"""Starting and stopping a pair at the person's word."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from bridge import config
from bridge.admin import maintenance, watchdog
from bridge.core.pair import CODEX
from bridge.runtime.replay import state_of
from bridge.system import client, environment, processes, roster
from bridge.system.process_tree import ANY_TAG, ProcessTree
from protocol import control
from protocol.errors import Refused
from protocol.framing import well_formed
from store.files import check_ours, open_private, remove
from store.pairs import Pair, register, unwritable


def wake(pair: Pair) -> None:
    """The person wants this pair running, even if they stopped it before."""
    register(pair)
    watchdog.stop_asking(pair)
    try:
        if pair.killed:
            remove(pair.path("killed"))
    except OSError as error:
        raise unwritable(pair, error) from None


def start(pair: Pair, for_claude: bool = True, *, keeps_tools: bool = False) -> list[str]:
    """Have a daemon running, with the settings of this environment. Return the warnings about the settings."""
    warnings = list(ask(pair, control.Configure(config.overrides_from(os.environ))))
    client.call(pair, control.Clear(watchdog.KIND))  # The watchdog asked for the person, and here they are.
    if for_claude:
        lend_environment(pair, keeps_tools=keeps_tools)
    return warnings


def lend_environment(pair: Pair, guests_only: bool = False, *, keeps_tools: bool = False, again: bool = False) -> None:
    """A headless agent is to run as if it had been started from here, wherever the daemon was."""
    variables = {name: value for name, value in os.environ.items() if well_formed(name + value) == name + value}
    with contextlib.suppress(Refused):  # An agent has no environment to lend.
        client.call(pair, control.Lend(environment.for_daemon(pair, variables), guests_only, keeps_tools, again))


def ask(pair: Pair, request: control.Request) -> Any:
    """A command of the person's, for which the daemon is started or upgraded if need be."""
    wake(pair)
    maintenance.upgrade(pair)
    return client.call(pair, request)


@contextlib.contextmanager
def presence(pair: Pair, request: control.Launch, on_stop: Callable[[], None]) -> Iterator[dict[str, Any]]:
    """Tell the daemon that a launcher is there, and start it again whenever it dies, until the pair is stopped."""
    connection = client.connect(pair)
    answer = connection.call(request)
    roster.enrol(pair, "launcher", os.getpid())
    leaving = threading.Event()

    def hold() -> None:
        nonlocal connection
        while True:
            with contextlib.suppress(OSError):
                connection.wait_closed()
            connection.link.close()
            if leaving.is_set():
                return
            if pair.killed or not pair.exists or (request.role != "tui" and pair.project_gone):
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
    """Stop everything of the pair's, whatever has crashed or is damaged. Return whether anything was running."""
    # Before the mark, since a daemon that sees it leaves by itself.
    daemon = {pid: processes.birth_of(pid)} if (pid := client.daemon_pid(pair)) else {}
    unmarked = None
    try:
        os.close(open_private(pair.path("killed"), os.O_WRONLY))
    except OSError as error:
        unmarked = None if pair.killed else unwritable(pair, error)
    launchers = {member.pid: member.birth for member in roster.living(pair, "launcher") if member.pid != os.getpid()}
    # First, while parents still show whose children are whose.
    agents = agents_of(pair).members()
    if pid := client.daemon_pid(pair):  # One may have started meanwhile.
        daemon[pid] = processes.birth_of(pid)
    if unmarked:
        processes.end(launchers)  # They cannot know of the stop, and would start another daemon.
    processes.end(daemon)
    # Launchers end their agent in good order when they see the daemon go.
    processes.await_end(launchers, processes.GRACE_SECONDS if daemon else 0)
    tree = ProcessTree(pair.dir, agents_of(pair).seen | agents.items(), ANY_TAG)
    agents |= tree.members()
    processes.end(launchers)
    tree.end()
    left = [one for one, birth in (daemon | tree.members() | launchers).items() if processes.is_alive(one, birth)]
    if left or pid == 0:  # The kernel names no holder that is in another pid namespace.
        what = f"Process {left[0]} of {pair.id} does not end" if left else f"The daemon of {pair.id} is out of reach"
        raise Refused("stop_failed", f"{what}: run this again outside any sandbox, then `abg doctor`.")
    if unmarked and (daemon or agents or launchers):
        raise Refused("state_dir", f"{pair.id} was stopped, but a running Claude may start it again. {unmarked}")
    if pair.socket_dir != pair.dir:
        clear_sockets(pair)
    return bool(daemon or agents or launchers)


def agents_of(pair: Pair) -> ProcessTree:
    """The recorded agents and all that they started."""
    leaders = {(member.pid, member.birth) for member in roster.members(pair, "server", "tui", "headless", "session")}
    with contextlib.suppress(Refused, OSError):
        if server := state_of(pair).agents[CODEX].link.process:
            leaders.add((server.pid, server.birth))
    return ProcessTree(pair.dir, leaders, ANY_TAG)


def clear_sockets(pair: Pair) -> None:
    """A crashed daemon leaves its directory under /tmp behind."""
    with contextlib.suppress(OSError, Refused):
        check_ours(pair.socket_dir)
        for name in ("daemon", CODEX):
            remove(pair.socket(name))
        os.rmdir(pair.socket_dir)
