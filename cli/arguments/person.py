"""Commands that speak for the person to the whole machine, and so have no one daemon to refuse them."""

import getpass
import os
import sys

from bridge.system import environment, processes
from protocol.errors import Refused

# More than any token or password.
SECRET_CHARACTERS = 256 * 1024


def refuse_agents() -> None:
    """A guard rail, not a boundary: an agent outside the sandbox runs as the person, and could detach itself."""
    if any(environment.PAIR_VARIABLE in processes.environment_of(pid) for pid in processes.lineage(os.getpid())):
        raise Refused(
            "not_the_person",
            "This command speaks for the person, and it comes from one of a pair's agents: "
            "run it in a terminal of your own.",
        )


def read_secret(prompt: str) -> str:
    """From standard input, where `ps` does not show it."""
    if sys.stdin.isatty():
        return getpass.getpass(f"{prompt}: ")
    return sys.stdin.buffer.read(SECRET_CHARACTERS).decode(errors="replace").strip("\r\n")
