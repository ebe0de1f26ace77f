"""Private files and locks, whatever the umask."""

import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from protocol.errors import Refused

Value = TypeVar("Value")


def make_private_dir(path: str) -> None:
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, 0o700)
    if stat.S_IMODE(check_ours(path).st_mode) & 0o077:
        os.chmod(path, 0o700)


def check_ours(path: str) -> os.stat_result:
    """Refuse a directory, or a link to one, that another user put there."""
    status = os.stat(path)
    if not stat.S_ISDIR(status.st_mode) or {status.st_uid, os.lstat(path).st_uid} != {os.getuid()}:
        raise Refused(
            "foreign_directory",
            f"{path} is not a directory of yours: remove it, or set AGENTBRIDGE_STATE_DIR to another place.",
        )
    return status


def open_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def read_json(path: str, kind: type[Value]) -> Value | None:
    """None if the file is missing, unreadable or of another form."""
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=kind)
    except (OSError, UnicodeError, msgspec.DecodeError):
        return None


def write_atomically(path: str, data: bytes, *, like: os.stat_result | None = None, durable: bool = True) -> None:
    """Readers see the old content or the new: even after a power cut, if `durable`.

    The file is private, unless it is to have the owner and mode of `like`.
    """
    directory, name = os.path.split(path)
    draft = os.path.join(directory, f".{name}.{os.urandom(4).hex()}")
    try:
        with open(draft, "xb", opener=open_private) as file:
            if like:
                copy_owner_and_mode(like, file.fileno())
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError:
        remove(draft)
        raise


def copy_owner_and_mode(status: os.stat_result, descriptor: int) -> None:
    with contextlib.suppress(PermissionError):  # Only root may give a file away.
        os.fchown(descriptor, status.st_uid, status.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def sync(path: str) -> None:
    """Make a file's content, or the names in a directory, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def stamp(path: str) -> tuple[int, int, int] | None:
    """It changes when the file is written or replaced. None if the file cannot be looked at."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def take_lock(path: str) -> int | None:
    """Return a descriptor that holds the lock until it is closed or this process ends; None if it is taken.

    These are POSIX locks, which can be tested without being taken. Their price: a holder that
    closes any other descriptor of the same file loses the lock, so a holder never calls `lock_holder`.
    """
    descriptor = open_private(path, os.O_RDWR)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return None
    return descriptor


@contextlib.contextmanager
def lock_if_free(path: str) -> Iterator[bool]:
    """Whether this process has the lock, for the length of the block."""
    descriptor = take_lock(path)
    try:
        yield descriptor is not None
    finally:
        if descriptor is not None:
            os.close(descriptor)


def lock_holder(path: str) -> int | None:
    """The pid that holds the lock, as the kernel knows it, so that a stale file misleads nobody."""
    import struct
    import sys

    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        if sys.platform == "darwin":
            query = struct.pack("qqihh", 0, 0, 0, fcntl.F_WRLCK, 0)
            *_, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(descriptor, fcntl.F_GETLK, query))
        else:
            query = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)
            kind, *_, pid = struct.unpack("hhqqi4x", fcntl.fcntl(descriptor, fcntl.F_GETLK, query))
    finally:
        os.close(descriptor)
    return None if kind == fcntl.F_UNLCK else int(pid)
