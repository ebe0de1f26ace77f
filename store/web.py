"""Where `abg web` keeps its files, and the two things that other processes want of it."""

import os

from store.files import lock_holder

LOCK, BELL, ADDRESS, PUBLIC_ADDRESS = "lock", "bell", "address", "public-address"


def path(base: str, *names: str) -> str:
    return os.path.join(base, "web", *names)


def address(base: str, name: str = ADDRESS) -> str:
    """Empty unless a server runs, and has such an address. The server itself must not ask: it would lose its lock."""
    try:
        with open(path(base, name), encoding="utf-8") as file:
            return file.read() if lock_holder(path(base, LOCK)) is not None else ""
    except OSError:
        return ""


def ring(base: str) -> None:
    """Have the server, if there is one, look again at what no event tells: daemons, devices, and the log's health."""
    try:
        bell = os.open(path(base, BELL), os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(bell, b".")
        finally:
            os.close(bell)
    except OSError:  # Nobody listens, or it has yet to hear an earlier ring.
        pass
