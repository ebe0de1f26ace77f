"""What can go wrong with files and git, in words for the person."""

import contextlib
import errno
from collections.abc import Iterable, Iterator

from protocol.errors import Refused
from protocol.visible import first_few, one_line

# Enough to recognise the trouble by, and few enough for one line of an alert.
NAMED_PATHS = 10


class TreeError(Refused):
    def __init__(self, message: str, code: str = "bad_tree") -> None:
        super().__init__(code, message)


def disk_full(dir: str) -> TreeError:
    return TreeError(
        f"The disk is full, at work on {dir}. No work is lost. Free some space and go on: "
        "`abg task prune` removes the worktrees of tasks that have ended.",
        "disk_full",
    )


def on_worker(task: str, worker: str) -> TreeError:
    return TreeError(
        f"The files of task {task} are on the worker {worker}, and come here with its approval. "
        f"`abg task diff {task}` shows them there.",
        "on_worker",
    )


@contextlib.contextmanager
def explained(dir: str) -> Iterator[None]:
    """Turn the system's errors about `dir` into ours."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(dir) from error
        raise TreeError(f"The files of {dir} cannot be read or written: {error}") from error


def spelled(path: str) -> str:
    """A path as valid Unicode, which the log and JSON need. A byte that is no UTF-8 reads as `\\xff`."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def listed(paths: Iterable[str]) -> str:
    return first_few(sorted(one_line(spelled(path)) for path in paths), NAMED_PATHS)
