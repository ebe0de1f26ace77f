"""The text logs of the daemon and the app-server: rotating, reading and following them."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator, Mapping

from store.files import open_private, remove, stamp
from store.pairs import Pair

DAEMON_LOG, CODEX_LOG = "agentbridge.log", "codex.log"
SIZE_VARIABLE, KEEP_VARIABLE = "AGENTBRIDGE_LOG_MAX_BYTES", "AGENTBRIDGE_LOG_ROTATE_KEEP"
# Weeks of ordinary use, and 20 MiB at most for each log.
DEFAULTS = {SIZE_VARIABLE: 5 * 1024 * 1024, KEEP_VARIABLE: 3}
# Quick enough to read along.
FOLLOW_SECONDS = 0.1
# Holds the usual hundred lines in one read.
BLOCK_BYTES = 1 << 16


def limit(name: str, environ: Mapping[str, str] = os.environ) -> int | None:
    """None if the variable holds no positive whole number."""
    try:
        value = int(environ.get(name) or DEFAULTS[name])
    except ValueError:
        return None
    return value if value > 0 else None


def rotate(pair: Pair) -> None:
    """Copy and truncate, since the app-server keeps its log open. Only the daemon calls this."""
    size, keep = (limit(name) or DEFAULTS[name] for name in (SIZE_VARIABLE, KEEP_VARIABLE))
    for path in (pair.path(DAEMON_LOG), pair.path(CODEX_LOG)):
        with contextlib.suppress(OSError):  # On a full disk the log stays whole, and the next tick tries again.
            remove(f"{path}.next")  # From a crash in mid-rotation.
            if os.path.getsize(path) > size:
                rotate_file(path, keep)


def rotate_file(path: str, keep: int) -> None:
    older = generations(path)[1:]
    try:
        with open(path, "r+b") as log, open(f"{path}.next", "wb", opener=open_private) as copy:
            shutil.copyfileobj(log, copy)
            copy.flush()
            log.truncate(0)
        for number, name in reversed(list(enumerate(older, 1))):
            os.replace(name, f"{path}.{number + 1}") if number < keep else os.unlink(name)
        os.replace(f"{path}.next", f"{path}.1")
    finally:
        remove(f"{path}.next")


def generations(path: str) -> list[str]:
    """The log and its rotated copies, newest first."""
    paths = [path]
    while os.path.exists(older := f"{path}.{len(paths)}"):
        paths.append(older)
    return paths


def note(pair: Pair, text: str) -> None:
    """Add a line to the daemon's log from another process."""
    with open(pair.path(DAEMON_LOG), "a", encoding="utf-8", errors="replace", opener=open_private) as log:
        log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')},000 INFO {text}\n")


def tail(path: str, count: int) -> tuple[bytes, int]:
    """The last lines, from rotated copies too, and the place in the log where they end."""
    end = os.path.getsize(path)
    blocks: list[bytes] = []
    breaks = 0
    for name in generations(path):
        with open(name, "rb") as file:
            position = end if name == path else file.seek(0, os.SEEK_END)
            while position and breaks <= count:
                start = file.seek(max(position - BLOCK_BYTES, 0))
                blocks.append(file.read(position - start))
                position, breaks = start, breaks + blocks[-1].count(b"\n")
    lines = b"".join(reversed(blocks)).splitlines(keepends=True)
    return b"".join(lines[-count:] if count else []), end


def follow(path: str, position: int) -> Iterator[bytes]:
    """Whole lines as they are written, through rotations, until the log is removed."""
    copy, unfinished = stamp(f"{path}.1"), b""
    while os.path.exists(path):
        data, cut = read_from(path, position), os.path.getsize(path) < position
        if os.path.exists(f"{path}.next"):
            data = b""  # A rotation is under way.
        elif (latest := stamp(f"{path}.1")) != copy:
            data, copy, position = read_from(f"{path}.1", position), latest, 0
        else:
            position = 0 if cut else position + len(data)
        lines, mark, unfinished = (unfinished + data).rpartition(b"\n")
        if mark:
            yield lines + mark
        time.sleep(FOLLOW_SECONDS)


def read_from(path: str, position: int) -> bytes:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(position)
        return file.read()
    return b""
