"""Calling git on a repository whose configuration the agents can edit.

In the person's repository we only list files and resolve names, which runs no filter, driver or
hook. Whatever reads file contents runs in a scratch repository that borrows the objects.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from typing import NamedTuple

from protocol.errors import Refused

# Ample for a huge repository. A named pipe in place of .gitignore would block git for ever.
GIT_SECONDS = 120

_OPTIONS = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_ENVIRON = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone fetches a missing object with whatever command its configuration names.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
}
_NO_CONFIG = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
# The person's other GIT_ variables would point us at another repository, or run a program.
_INHERITED = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_CEILING_DIRECTORIES")


class TreeError(Refused):
    def __init__(self, message: str) -> None:
        super().__init__("bad_tree", message)


def installed() -> bool:
    return shutil.which("git") is not None


class Git(NamedTuple):
    """Git as run in `dir`: in the repository that it finds there, or in the one that `environ` names."""

    dir: str
    environ: dict[str, str] | None = None

    def run(self, *arguments: str, feed: bytes = b"", most: int = -1, may_fail: bool = False) -> bytes:
        """Git's output, cut at `most` bytes. With `may_fail`, status 1 is an answer: nothing found."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k in _INHERITED}
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
            source.write(feed)
            source.seek(0)
            with subprocess.Popen(
                ["git", "-C", self.dir, *_OPTIONS, *arguments],
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=inherited | _ENVIRON | (self.environ or {}),
            ) as process:
                assert process.stdout
                watchdog = threading.Timer(GIT_SECONDS, process.kill)
                watchdog.daemon = True
                watchdog.start()
                output = process.stdout.read(most)
                if len(output) == most:
                    process.kill()
                status = process.wait()
                watchdog.cancel()
            if status == 0 or len(output) == most or (may_fail and status == 1):
                return output
            errors.seek(0)
            said = errors.read(2000).decode(errors="replace").strip()
        cause = f"it was killed, or took over {GIT_SECONDS} seconds" if status < 0 else said
        raise TreeError(f"git failed in {self.dir}: {cause}")

    def line(self, *arguments: str, may_fail: bool = False) -> str:
        return os.fsdecode(self.run(*arguments, may_fail=may_fail)).removesuffix("\n")

    def records(self, *arguments: str, may_fail: bool = False) -> list[str]:
        return os.fsdecode(self.run(*arguments, may_fail=may_fail)).split("\0")[:-1]


def find_top(dir: str) -> str | None:
    """The top of the work tree that `dir` belongs to. A directory that it ignores belongs to none."""
    git = Git(dir)
    try:
        top = git.line("rev-parse", "--show-toplevel")
    except TreeError as error:
        if "not a git repository (or any" in str(error):
            return None
        raise
    if not any(os.path.samefile(top, parent) for parent in _holders_of_git(dir)):
        raise TreeError(f"git places the work tree of {dir} at {top}. Remove core.worktree from .git/config.")
    ignored = not os.path.samefile(top, dir) and git.run("check-ignore", ".", may_fail=True)
    return None if ignored else top


def _holders_of_git(dir: str) -> Iterator[str]:
    if os.path.lexists(os.path.join(dir, ".git")):
        yield dir
    if (parent := os.path.dirname(dir)) != dir:
        yield from _holders_of_git(parent)


@contextlib.contextmanager
def scratch_repository(dir: str, top: str | None, scratch: str | None) -> Iterator[Git]:
    """An empty repository over the same files, which reads the real one's objects and knows no command."""
    real = Git(dir)
    with tempfile.TemporaryDirectory(prefix="abg-git-", dir=scratch) as path:
        algorithm = real.line("rev-parse", "--show-object-format") if top else "sha1"
        Git(path, _NO_CONFIG).run("init", "--bare", "--template=", f"--object-format={algorithm}")
        git = Git(dir, _NO_CONFIG | {"GIT_DIR": os.path.abspath(path), "GIT_WORK_TREE": top or dir})
        # This outranks .gitattributes, where `-diff` would hide a change from the reviewer.
        _write(os.path.join(path, "info", "attributes"), "* !diff !filter\n")
        if top:
            objects = os.path.join(dir, real.line("rev-parse", "--git-path", "objects"))
            _write(os.path.join(path, "objects", "info", "alternates"), objects + "\n")
            harmless = r"^core\.(autocrlf|filemode|symlinks)$"
            for setting in real.records("config", "-z", "--get-regexp", harmless, may_fail=True):
                key, _, value = setting.partition("\n")
                git.run("config", "--", key, value or "true")
        yield git


def _write(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(os.fsencode(text))
