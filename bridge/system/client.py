"""Reaching a pair's daemon from another process, on a plain socket: hooks and `abg mcp` must start quickly."""

import os
import socket
import time
from collections.abc import Mapping
from typing import Any, Self

from msgspec import Struct, structs

from bridge.system import environment
from protocol.errors import Refused
from protocol.framing import LineReader, decode_frame, encode_line
from store.files import check_ours, lock_holder, open_private
from store.pairs import Pair, project_missing, register, unwritable

# A daemon that takes longer than this to answer is frozen, or its disk is.
ANSWER_SECONDS = 60
# Enough for a look at a daemon's health, where no answer is an answer too.
PROBE_SECONDS = 3
RETRY_SECONDS = 0.02

# The directories whose maintenance lock this process holds. Testing such a lock would drop it.
maintained: set[str] = set()


def daemon_pid(pair: Pair) -> int | None:
    return lock_holder(pair.path("daemon.lock"))


def in_maintenance(pair: Pair) -> bool:
    """Another process is replacing the daemon, and will start the next one itself."""
    return pair.dir not in maintained and lock_holder(pair.path("maintenance.lock")) is not None


def dial(pair: Pair, timeout_seconds: float | None = ANSWER_SECONDS) -> socket.socket:
    """Raises OSError if no daemon listens."""
    check_ours(pair.socket_dir)
    link = socket.socket(socket.AF_UNIX)
    try:
        link.settimeout(timeout_seconds)
        link.connect(pair.socket("daemon"))
    except OSError:
        link.close()
        raise
    return link


def spawn_daemon(pair: Pair, environ: Mapping[str, str] = os.environ) -> int:
    """Start a daemon. Return a pipe that closes once it listens or gives way, and says why if it cannot start."""
    register(pair)
    if environment.TAG_VARIABLE in environ:
        from bridge.system.saved_environment import recalled  # Hooks seldom need it.

        # A session's places, such as its temporary directory, are its agent's to write and go when it ends.
        environ = recalled(pair, environ)
    try:
        log = open_private(pair.path("agentbridge.log"), os.O_WRONLY | os.O_APPEND)
    except OSError as error:
        raise unwritable(pair, error) from None
    report, child_end = os.pipe()
    command = environment.abg_command("daemon", pair.dir)
    streams: list[tuple[Any, ...]] = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, child_end, 1),
        (os.POSIX_SPAWN_DUP2, log, 2),
    ]
    try:
        pid = os.posix_spawn(command[0], command, environment.for_daemon(pair, environ), file_actions=streams)
    finally:
        os.close(child_end)
        os.close(log)
    os.waitpid(pid, 0)  # It forks at once, so that the daemon is nobody's child.
    return report


def await_start(report: int) -> None:
    with open(report, "rb") as pipe:
        if failure := pipe.read():
            frame = decode_frame(failure)
            raise Refused(frame["code"], frame["error"])


class Connection:
    """One request at a time. Raises OSError if the daemon goes away, and Refused if it says no."""

    def __init__(self, pair: Pair, timeout_seconds: float | None = ANSWER_SECONDS) -> None:
        self.link = dial(pair, timeout_seconds)
        self.reader = LineReader()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.link.close()

    def call(self, request: object) -> Any:
        try:
            self.link.sendall(b'{"id":1,' + encode_line(request)[1:])
        except UnicodeEncodeError:
            raise Refused("bad_text", "An argument is not valid UTF-8: type it again.") from None
        while data := self.link.recv(1 << 16):
            for frame in self.reader.feed(data):
                if isinstance(frame, Refused):
                    raise frame
                if "error" in frame:
                    raise Refused(frame["code"], frame["error"])
                if "result" in frame:
                    return frame["result"]
        raise ConnectionResetError("the daemon closed the connection")

    def wait_closed(self) -> None:
        self.link.settimeout(None)
        while self.link.recv(1 << 16):
            pass


def probe(pair: Pair) -> dict[str, Any] | None:
    """How the daemon is. It starts nothing, and None does not mean that the daemon is dead."""
    try:
        with Connection(pair, PROBE_SECONDS) as connection:
            return dict(connection.call({"op": "hello"}))
    except (OSError, Refused):
        return None


def connect(pair: Pair, environ: Mapping[str, str] = os.environ) -> Connection:
    """Connect, starting the daemon if there is none and the person has not stopped or removed the pair."""
    deadline, starts = time.monotonic() + ANSWER_SECONDS, 0
    while True:
        try:
            return Connection(pair)
        except OSError:
            if time.monotonic() > deadline or starts > 5:
                raise unreachable(pair) from None
        if pair.killed or not pair.exists:
            raise stopped(pair)
        if daemon_pid(pair) is None and not in_maintenance(pair):
            starts += 1
            await_start(spawn_daemon(pair, environ))
        else:
            time.sleep(RETRY_SECONDS)


def call(pair: Pair, request: object) -> Any:
    """Ask the daemon, through its crashes. So the request must be safe to repeat, and gets a key if it takes one."""
    if isinstance(request, Struct) and getattr(request, "key", None) == "":
        request = structs.replace(request, key=os.urandom(12).hex())
    for _ in range(5):
        with connect(pair) as connection:
            try:
                return connection.call(request)
            except TimeoutError:
                break
            except OSError:
                continue
    raise unreachable(pair)


def stopped(pair: Pair) -> Refused:
    if pair.project_gone:
        return project_missing(pair)
    if not pair.exists:
        return Refused(
            "stopped",
            f"The files in {pair.dir} were deleted. The person starts afresh with `{pair.command('start')}`.",
        )
    return Refused(
        "stopped",
        f"This pair was stopped with `abg kill`. The person starts it with `{pair.command('start')}`.",
    )


def unreachable(pair: Pair) -> Refused:
    return Refused(
        "daemon_unreachable",
        f"The daemon does not answer: see `{pair.command('logs')}`, or run `{pair.command('restart daemon --now')}`.",
    )
