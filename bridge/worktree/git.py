"""Calling git on repositories whose configuration the agents can edit.

In such a repository we only list files, resolve names and move refs. Whatever reads or writes file contents runs
in a scratch repository, whose configuration is ours and names no command.
"""

import contextlib
import io
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple

from bridge.worktree import disk
from bridge.worktree.errors import TreeError, disk_full, spelled

# Ample for a huge repository. A named pipe in place of .gitignore would block git for ever.
GIT_SECONDS = 300
ERROR_BYTES = 64 * 1024
# A list of all files is read in pieces, so that memory does not grow with the project.
PIECE_BYTES = 32 * 1024
SUBMODULE = "160000"
# Git's input: whole, in parts, or as a file.
Feed = bytes | Iterable[bytes]
# Is given git's warnings, once it has ended.
Warn = Callable[[str], object]

_SETTINGS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsync=loose-object,reference")
_OPTIONS = ("--no-pager", "--no-replace-objects", *_SETTINGS)
_ENVIRON = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone fetches a missing object with whatever command its configuration names.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
}
NO_CONFIG = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
IDENTITY = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")
# The person's other GIT_ variables would point us at another repository, or run a program.
_INHERITED = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_CEILING_DIRECTORIES", *IDENTITY)


def installed() -> bool:
    return shutil.which("git") is not None


def require() -> None:
    if not installed():
        raise TreeError("This needs git, which is not on PATH. Install git.", "no_git")


def terminated(records: Iterable[str]) -> bytes:
    """Input for a command that was given `-z`."""
    return b"".join(os.fsencode(record) + b"\0" for record in records)


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


class Git(NamedTuple):
    """Git as run in `dir`: in the repository that it finds there, or in the one that `environ` names."""

    dir: str
    environ: dict[str, str] = {}
    options: tuple[str, ...] = ()

    @property
    def git_dir(self) -> str:
        """Of a scratch repository."""
        return self.environ["GIT_DIR"]

    def _start(self, arguments: Iterable[str], source: IO[bytes] | int, errors: IO[bytes]) -> subprocess.Popen[bytes]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k in _INHERITED}
        return subprocess.Popen(
            ["git", "-C", self.dir, *_OPTIONS, *self.options, *arguments],
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=inherited | _ENVIRON | self.environ,
            pass_fds=disk.held_locks.get(),
        )

    @contextlib.contextmanager
    def output(
        self, *arguments: str, feed: Feed = b"", may_fail: bool = False, warn: Warn = lambda _: None
    ) -> Iterator[IO[bytes]]:
        """Git is stopped if some is left unread. With `may_fail`, status 1 is an answer."""
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
            if isinstance(feed, io.BufferedIOBase):  # Not by lines, since it may be one huge line.
                shutil.copyfileobj(feed, source)
            else:
                source.writelines([feed] if isinstance(feed, bytes) else feed)
            source.seek(0)
            with self._start(arguments, source, errors) as process:
                assert process.stdout
                watchdog = threading.Timer(GIT_SECONDS, process.kill)
                watchdog.daemon = True
                watchdog.start()
                try:
                    yield process.stdout
                finally:
                    if is_cut := bool(process.stdout.read(1)):
                        process.kill()
                    status = process.wait()
                    watchdog.cancel()
            errors.seek(0)
            said = os.fsdecode(errors.read(ERROR_BYTES))
        if not (status == 0 or is_cut or (may_fail and status == 1)):
            raise self._failure(status, said)
        warn(said)

    @contextlib.contextmanager
    def pipes(self, *arguments: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Git's input and output, for a pack: that may fit in no memory, and take longer than any other command."""
        with tempfile.TemporaryFile() as errors:
            process = self._start(arguments, subprocess.PIPE, errors)
            assert process.stdin and process.stdout
            with contextlib.suppress(BrokenPipeError), process:  # One that has stopped reading says why.
                yield process.stdin, process.stdout
                process.stdin.close()
                process.wait()
            if process.returncode:
                errors.seek(0)
                raise self._failure(process.returncode, os.fsdecode(errors.read(ERROR_BYTES)))

    def _failure(self, status: int, said: str) -> TreeError:
        # Git does not always give the reason why it could not write.
        if disk.is_full(self.dir) or re.search("no space left|quota exceeded|out of diskspace", said, re.I):
            return disk_full(self.dir)
        cause = f"it was killed, or took over {GIT_SECONDS} seconds" if status < 0 else said[:2000].strip()
        return TreeError(spelled(f"git failed in {self.dir}: {cause}"))

    def call(self, *arguments: str, feed: Feed = b"", most: int = -1, may_fail: bool = False) -> tuple[bytes, str]:
        """Git's output, cut at `most` bytes, and its warnings."""
        warnings: list[str] = []
        with self.output(*arguments, feed=feed, may_fail=may_fail, warn=warnings.append) as output:
            data = output.read(most)
        return data, warnings[0]

    def run(self, *arguments: str, feed: Feed = b"", most: int = -1, may_fail: bool = False) -> bytes:
        return self.call(*arguments, feed=feed, most=most, may_fail=may_fail)[0]

    def pieces(self, *arguments: str, feed: Feed = b"", warn: Warn = lambda _: None) -> Iterator[str]:
        """The output of a command that was given `-z`. Each piece ends with a record."""
        with self.output(*arguments, feed=feed, warn=warn) as output:
            rest = b""
            while data := output.read(PIECE_BYTES):
                whole, end, rest = (rest + data).rpartition(b"\0")
                yield os.fsdecode(whole + end)

    def stream(self, *arguments: str, feed: Feed = b"") -> Iterator[str]:
        """As `records`, for when there is one for each file."""
        for piece in self.pieces(*arguments, feed=feed):
            yield from piece.split("\0")[:-1]

    def line(self, *arguments: str, feed: bytes = b"", may_fail: bool = False) -> str:
        return os.fsdecode(self.run(*arguments, feed=feed, may_fail=may_fail)).removesuffix("\n")

    def records(self, *arguments: str, feed: bytes = b"", may_fail: bool = False) -> list[str]:
        return split(self.run(*arguments, feed=feed, may_fail=may_fail))

    def settings(self, pattern: str) -> dict[str, str]:
        """The configuration's keys that match, with their last values."""
        found = (
            record.partition("\n") for record in self.records("config", "-z", "--get-regexp", pattern, may_fail=True)
        )
        return {key: value if has_value else "true" for key, has_value, value in found}

    def attributes(self, paths: Iterable[str], *names: str) -> Iterator[tuple[str, str, str]]:
        """Each path, attribute and value, where the attribute is set."""
        words = self.stream("check-attr", "-z", "--stdin", "--all", feed=(terminated([path]) for path in paths))
        for path, name, value in zip(words, words, words, strict=True):
            if name in names and value not in ("unset", "false"):
                yield path, name, value

    def filters(self, paths: Iterable[str]) -> dict[str, str]:
        """The name of the filter of each path that has one."""
        return {path: name for path, _, name in self.attributes(paths, "filter")}

    def ignored_among(self, paths: Iterable[str]) -> list[str]:
        feed = terminated(f"./{path}" for path in paths)  # `./` keeps a colon from being read as magic.
        found = self.records("check-ignore", "-z", "--stdin", feed=feed, may_fail=True) if feed else []
        return [path.removeprefix("./") for path in found]

    def untracked(self) -> list[str]:
        return self.records("ls-files", "-z", "--others", "--exclude-standard")

    def ignored(self) -> list[str]:
        """A directory that is ignored as a whole is named, with a slash, in place of its files."""
        paths = self.records("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return self.ignored_among(paths)  # Git also lists a directory that merely holds nothing else.

    def rows(self, tree: str, *options: str) -> Iterator[tuple[str, str, str]]:
        """Each path that a commit or tree has under `dir`, with its mode and object."""
        rows = (record.partition("\t") for record in self.stream("ls-tree", "-r", "-z", *options, tree))
        return ((path, fields[:6], fields.split()[2]) for fields, _, path in rows)

    def paths(self, tree: str) -> Iterator[str]:
        return self.stream("ls-tree", "-r", "-z", "--name-only", tree)

    def submodules(self, tree: str) -> dict[str, str]:
        """The commit of each."""
        return {path: id for path, mode, id in self.rows(tree, "-d") if mode == SUBMODULE}

    def blobs(self, ids: Iterable[str]) -> Iterator[bytes]:
        """The contents of those that the repository has."""
        with self.output("cat-file", "--batch", feed="".join(f"{id}\n" for id in ids).encode()) as output:
            while header := output.readline().split():
                if header[1] != b"missing":
                    yield output.read(int(header[2]) + 1)[:-1]

    def using(self, **variables: str) -> "Git":
        return self._replace(environ=self.environ | variables)

    def disarmed(self) -> "Git":
        """With each filter and hook that the configuration defines turned off."""
        off = {"filter": ("clean", "smudge", "process", "required"), "hook": ("enabled",)}
        sections = {key.rpartition(".")[0] for key in self.settings(r"^(filter|hook)\..*\.")}
        keys = [f"{section}.{key}" for section in sorted(sections) for key in off[section.partition(".")[0]]]
        # Not `-c`, which would cut a name that holds `=`.
        return self.using(ABG_EMPTY="")._replace(options=tuple(f"--config-env={key}=ABG_EMPTY" for key in keys))


class Location(NamedTuple):
    """`prefix` is where a directory lies in the work tree: empty, or a path that ends in a slash."""

    algorithm: str
    top: str
    prefix: str
    common_dir: str


def find_top(dir: str) -> str | None:
    return found.top if (found := locate(dir)) else None


def locate(dir: str) -> Location | None:
    """In the work tree that `dir` belongs to. A directory that it ignores belongs to none."""
    git = Git(dir)
    try:
        facts = ("--show-object-format", "--show-toplevel", "--show-prefix", "--path-format=absolute")
        lines = git.line("rev-parse", *facts, "--git-common-dir")
    except TreeError as error:
        if "not a git repository (or any" in str(error):
            return None
        raise
    found = Location(*re.findall(r"(\w+)\n(/.*?)\n(|[^/].*?/)\n(/.*)", lines, re.S)[0])  # A name may hold a line break.
    top = found.top
    if not any(os.path.samefile(top, parent) for parent in _holders_of_git(dir)):
        raise TreeError(f"git places the work tree of {dir} at {top}. Remove core.worktree from .git/config.")
    ignored = not os.path.samefile(top, dir) and git.run("check-ignore", ".", may_fail=True)
    return None if ignored else found


def _holders_of_git(dir: str) -> Iterator[str]:
    if os.path.lexists(os.path.join(dir, ".git")):
        yield dir
    if (parent := os.path.dirname(dir)) != dir:
        yield from _holders_of_git(parent)


def make_repository(path: str, algorithm: str = "sha1") -> None:
    """The least that git takes for a repository."""
    for name in ("objects", "refs"):
        os.makedirs(os.path.join(path, name), exist_ok=True)
    extension = (
        "" if algorithm == "sha1" else f"repositoryformatversion = 1\n[extensions]\nobjectformat = {algorithm}\n"
    )
    disk.write(os.path.join(path, "config"), f"[core]\n{extension}")
    disk.write(os.path.join(path, "HEAD"), "ref: refs/heads/none\n")


@contextlib.contextmanager
def empty_repository(work_tree: str, parent: str | None = None, algorithm: str = "sha1") -> Iterator[Git]:
    """A scratch repository over these files. One that reads their contents needs a `parent` that no agent can write."""
    with disk.temporary(parent) as path:
        make_repository(path, algorithm)
        yield Git(work_tree, NO_CONFIG | {"GIT_DIR": path, "GIT_WORK_TREE": work_tree})
