"""Filling one of our worktrees, and its record in the person's repository."""

import collections
import contextlib
import functools
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator

from bridge.sandbox.policy import is_within
from bridge.worktree import disk, includes, objects, places, restore, scans
from bridge.worktree.git import Git
from bridge.worktree.objects import EXECUTABLE, FILE, LINK, Entry
from bridge.worktree.repository import Repository

_ROW = re.compile(r"([^\t]*)\t([^\0]*)\0")
_ROWS_OF_A_DIRECTORY = re.compile(r"([^\t]*\t((?:[^\0]*/)?)[^\0/]*\0(?:[^\t]*\t\2[^\0/]*\0)*)")


def register(repository: Repository, record: str, top: str, commit: str) -> None:
    """Make `record` that of a linked worktree at `top`, with HEAD detached at the commit.

    These are the files of gitrepository-layout(5). `git worktree add` would choose its own name for the record, and
    a kill in its midst leaves one that is locked for good.
    """
    disk.write(os.path.join(record, "commondir"), "../..\n")
    if os.path.isdir(os.path.join(repository.common_dir, "reftable")):
        disk.write(os.path.join(record, "HEAD"), "ref: refs/heads/.invalid\n")
        os.makedirs(os.path.join(record, "reftable"), exist_ok=True)
        disk.delete(os.path.join(record, "reftable", "tables.list.lock"))
        Git(record, {"GIT_DIR": record}).disarmed().run("update-ref", "--no-deref", "HEAD", commit)
    else:
        disk.write(os.path.join(record, "HEAD"), f"{commit}\n")
    disk.write(os.path.join(record, "gitdir"), os.path.join(top, ".git\n"))


def link(top: str, record: str) -> None:
    """Lead git from the worktree to its record, wherever an agent has pointed it."""
    path, text = os.path.join(top, ".git"), f"gitdir: {record}"
    if os.path.islink(path) or disk.read(path) != text:
        disk.delete(path)
        disk.write(path, f"{text}\n")


def read_tree(repository: Repository, top: str, index: str, tree: str, *, files: bool) -> None:
    """Set the index to a commit or tree, and with `files` the work tree too."""
    disk.delete(f"{index}.lock")  # The caller holds the worktree's lock, so this one is a dead git's.
    with repository.scratch(top) as git:
        git.using(GIT_INDEX_FILE=index).run("read-tree", "--reset", *(["-u"] if files else []), tree)
    if files:
        _trust(index)
        _fill_submodules(repository, top, index, tree)


@contextlib.contextmanager
def as_written(repository: Repository, commit: str) -> Iterator[scans.Known]:
    """Git's own hashes, for files that it has just written and nobody has touched. New line ends change the size."""
    spans = collections.defaultdict[str, list[tuple[int, int]]](list)  # Where the rows of each directory are.

    @functools.lru_cache(maxsize=1)
    def files_in(directory: str) -> dict[str, str]:
        runs = (os.fsdecode(os.pread(rows.fileno(), *span)) for span in spans[directory])
        return {path.rpartition("/")[2]: fields for run in runs for fields, path in _ROW.findall(run)}

    def known(directory: str, name: str, status: scans.FileStatus) -> Entry | None:
        kind = LINK if stat.S_ISLNK(status.mode) else EXECUTABLE if status.mode & stat.S_IXUSR else FILE
        match files_in(directory).get(name, "").split():
            case mode, "blob", id, size if mode == kind and size == str(status.size):
                return Entry(mode, id) if repository.algorithm == "sha1" and status.size <= objects.KEEP_BYTES else None
        return None

    disk.make_directories(repository.temp)
    with tempfile.TemporaryFile(dir=repository.temp) as rows:
        for piece in repository.git.pieces("ls-tree", "-r", "-z", "--long", commit):
            for run, directory in _ROWS_OF_A_DIRECTORY.findall(piece):
                start = rows.tell()
                spans[places.from_project(repository.prefix, directory)].append((rows.write(os.fsencode(run)), start))
        rows.flush()
        yield known


def set_index(repository: Repository, top: str, index: str, tree: str) -> None:
    """With the files' times in it. In a sandbox git cannot store those, and would take the files for changed."""
    read_tree(repository, top, index, tree, files=False)
    with repository.scratch(top) as git:
        git.using(GIT_INDEX_FILE=index).run("update-index", "-q", "--ignore-submodules", "--refresh", may_fail=True)
    _trust(index)


def _trust(index: str) -> None:
    """Git distrusts a file that is as new as the index, and runs its filter. In a sandbox, LFS's cannot run."""
    os.utime(index, (later := os.path.getmtime(index) + 1, later))


def _fill_submodules(repository: Repository, top: str, index: str, tree: str) -> None:
    """As plain files, from the person's own copy: cloning would need the network, and run what .gitmodules names."""
    for path, commit in repository.git.submodules(tree).items():
        if inner := repository.submodule(path, commit):
            os.mkdir(dir := _emptied(top, path))
            disk.delete(inner_index := f"{index}-submodule")
            read_tree(inner, dir, inner_index, commit, files=True)
            disk.delete(inner_index)


def _emptied(top: str, path: str) -> str:
    disk.delete(full := restore.make_room(top, path))
    return full


def copy_included(repository: Repository, top: str, but_under: str) -> list[str]:
    """Returns the paths that it copied. Nothing comes from the directory `but_under`."""
    copied = []
    for path in includes.to_copy(repository.top, repository.prefix):
        source = os.path.join(repository.top, path)
        if not is_within(source, but_under) and not os.path.lexists(os.path.join(top, path)):
            # A relative link that leaves the project, as `.env` often does, would lead nowhere from the worktree.
            leaves = os.path.isfile(source) and not is_within(os.path.realpath(source), repository.top)
            shutil.copy2(source, restore.make_room(top, path), follow_symlinks=leaves)
            copied.append(path)
    return copied
