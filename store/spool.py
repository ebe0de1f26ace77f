"""Requests that found no daemon. The next daemon takes each in once."""

import os
import time
from collections.abc import Iterator

from protocol.framing import encode_line
from store import web
from store.files import make_private_dir, write_atomically
from store.pairs import Pair


def leave(pair: Pair, request: object) -> None:
    make_private_dir(pair.path("spool"))
    write_atomically(pair.path("spool", f"{time.time_ns()}-{os.getpid()}.json"), encode_line(request))
    web.ring(pair.base)


def waiting(pair: Pair) -> Iterator[tuple[str, bytes]]:
    """Each file's path and content, oldest first."""
    try:
        names = sorted(os.listdir(pair.path("spool")))
    except FileNotFoundError:
        return
    for name in names:
        if not name.startswith("."):
            with open(path := pair.path("spool", name), "rb") as file:
                yield path, file.read()
