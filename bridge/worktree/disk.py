"""Locks and directories that a killed process may have left behind."""

import contextlib
import fcntl
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar

from bridge.sandbox.policy import is_within
from bridge.worktree.errors import TreeError
from store.files import open_private, write_atomically

# Longer than any one git command may take.
LOCK_SECONDS = 600
POLL_SECONDS = 0.02
FULL_BYTES = 1024 * 1024

# Git inherits these, so a git that outlives a killed daemon keeps the next daemon waiting until it is done.
held_locks: ContextVar[tuple[int, ...]] = ContextVar("held_locks", default=())


@contextlib.contextmanager
def locked(path: str, *, shared: bool = False) -> Iterator[None]:
    """Excludes other threads as well as other processes."""
    make_directories(os.path.dirname(path))
    descriptor = open_private(path, os.O_RDWR)
    token = held_locks.set((*held_locks.get(), descriptor))
    try:
        deadline = time.monotonic() + LOCK_SECONDS
        while not _try_lock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise TreeError(f"Another process has held {path} for {LOCK_SECONDS} seconds. `lsof` names it.")
            time.sleep(POLL_SECONDS)
        yield
    finally:
        held_locks.reset(token)
        os.close(descriptor)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def make_directories(path: str) -> None:
    """Like `os.makedirs`, but each new level is private."""
    if not os.path.isdir(path):
        make_directories(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)


@contextlib.contextmanager
def temporary(parent: str | None) -> Iterator[str]:
    if parent:
        make_directories(parent)
    with tempfile.TemporaryDirectory(prefix="abg-", dir=parent) as path:
        yield path


def write(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(os.fsencode(text))


def save(path: str, data: bytes) -> None:
    """Privately and at once, in a directory that is made if need be."""
    make_directories(os.path.dirname(path))
    write_atomically(path, data)


def read(path: str) -> str:
    """A small file's text, without its last line break. Empty if there is no such file."""
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read()).removesuffix("\n")


def read_list(path: str) -> list[str]:
    """Of names that each end in a NUL."""
    return read(path).split("\0")[:-1]


def write_list(path: str, names: Iterable[str]) -> None:
    write(path, "".join(f"{name}\0" for name in names))


def names_in(dir: str) -> list[str]:
    """Empty if there is no such directory."""
    return os.listdir(dir) if os.path.isdir(dir) else []


def is_directory(path: str) -> bool:
    """A link to a directory is none."""
    return os.path.isdir(path) and not os.path.islink(path)


def delete(path: str) -> None:
    """Whatever is there, if anything. Some tools, such as Go's, leave directories that nobody may write."""
    if not is_directory(path):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        os.chmod(path, stat.S_IRWXU)
        for parent, names, _ in os.walk(path):
            for inner in filter(is_directory, (os.path.join(parent, name) for name in names)):
                os.chmod(inner, stat.S_IRWXU)
        shutil.rmtree(path)


def is_full(dir: str) -> bool:
    return os.path.isdir(dir) and shutil.disk_usage(dir).free < FULL_BYTES


def size(path: str) -> int:
    """The bytes of disk that a directory takes."""
    total = 0
    for parent, directories, files in os.walk(path):
        for name in [*directories, *files]:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_blocks * 512
    return total


def within(path: str, directories: Sequence[str]) -> bool:
    return any(is_within(os.path.realpath(path), os.path.realpath(outer)) for outer in directories)


def spoken(size_bytes: int) -> str:
    return f"{size_bytes / 2**20:,.1f} MiB" if size_bytes >= 2**20 else f"{size_bytes / 2**10:.0f} KiB"
