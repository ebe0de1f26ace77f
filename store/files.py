"""Private files and locks, whatever the umask."""

import fcntl
import os
import stat

from protocol.errors import Refused


def make_private_dir(path: str) -> None:
    try:  # noqa: SIM105 (contextlib costs the hot paths an import)
        os.mkdir(path, 0o700)
    except FileExistsError:
        pass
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
    try:  # noqa: SIM105
        os.fchown(descriptor, status.st_uid, status.st_gid)
    except PermissionError:  # Only root may give a file away.
        pass
    os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def sync_directory(path: str) -> None:
    """Make the names in it survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: str) -> None:
    try:  # noqa: SIM105
        os.unlink(path)
    except FileNotFoundError:
        pass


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
