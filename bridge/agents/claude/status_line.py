"""`abg statusline DIR`: records Claude's quota, then gives way to the person's own status line."""

import os
import sys
import time
from contextlib import suppress
from signal import SIGPIPE

from bridge.system import client
from protocol.errors import Refused
from protocol.framing import decode_frame
from store.pairs import Pair

OWN_COMMAND = "AGENTBRIDGE_OWN_STATUS_LINE"
# A frozen daemon must not hold up the line.
GLANCE_SECONDS = 0.3


def main(pair: Pair | None) -> int:
    """Whatever goes wrong, it shows no error: the line is redrawn all the time, under the person's eyes."""
    data, own = sys.stdin.buffer.read(), None
    if command := os.environ.get(OWN_COMMAND):
        with suppress(OSError):
            own = start_own(command, data)
    if pair:
        with suppress(Exception):
            record(pair, data)
    if own is not None:
        os.waitpid(own, 0)
    elif pair:
        with suppress(Exception):
            os.write(1, f"{glance(pair)}\n".encode())
    return 0


def start_own(command: str, data: bytes) -> int:
    """It writes straight to Claude Code, so that nothing of ours comes before its output."""
    their_input, our_output = os.pipe()
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    environ = {name: value for name, value in os.environ.items() if name != OWN_COMMAND}
    pid = os.posix_spawn(
        shell,
        [shell, "-c", command],
        environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, their_input, 0)],
        setsigdef=[SIGPIPE],  # Python ignores it, and a pipeline such as `… | head -1` would then complain.
    )
    os.close(their_input)
    with suppress(BrokenPipeError), open(our_output, "wb") as pipe:  # It may need no input.
        pipe.write(data)
    return pid


def record(pair: Pair, data: bytes) -> None:
    """The account's file is the daemon's source, so the reading is kept even while no daemon runs."""
    if b"rate_limits" not in data:
        return
    from bridge.agents.quota.account import Account
    from protocol.quota import from_status_line

    try:
        reading = from_status_line(decode_frame(data), time.time())
    except Refused:
        return
    if reading:
        Account(pair.base, "claude", os.environ).publish(reading)


def glance(pair: Pair) -> str:
    try:
        with client.Connection(pair, GLANCE_SECONDS) as connection:
            return str(connection.call({"op": "hello"})["line"])
    except (OSError, Refused):
        return f"abg {pair.name} · {'stopped' if pair.killed else 'starting'}"
