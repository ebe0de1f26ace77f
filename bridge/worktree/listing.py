"""Which files under a directory count: those that git does not ignore, with nested repositories, without notes."""

import contextlib
import functools
import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator

import msgspec

from bridge.worktree import places
from bridge.worktree.errors import TreeError, explained
from bridge.worktree.git import SUBMODULE, Git, empty_repository, find_top, installed, split, terminated

# Checkpoints and notes of the agents, which change without changing the work.
NOTES, CHECKPOINT = ".agent", "checkpoint.md"
# What running the code leaves behind. Unless git tracks it, it is no part of the work, even where nothing ignores it.
_LITTER = re.compile(
    r"(?:^|/)(?:(?:__pycache__|node_modules|\.(?:venv|tox|nox|hypothesis|gradle|nyc_output|(?:pytest|mypy|ruff)_cache))/"
    r"|(?:[^/]*\.pyc|\.coverage|\.coverage\.[^/]*|\.DS_Store|\.eslintcache)$)"
)
_CLOSED_DIRECTORY = re.compile(r"^warning: could not open directory '(.*)/': Permission denied$", re.M)


class Listing(msgspec.Struct):
    """Paths relative to the directory. `filtered` and `generated` are those that git's attributes mark."""

    with_litter: bool
    project: str = ""  # Where the project lies in it.
    files: dict[str, os.stat_result] = {}
    unreadable: set[str] = set()
    litter: set[str] = set()
    filtered: set[str] = set()
    generated: set[str] = set()
    uncommitted: set[str] = set()


def of(dir: str, top: str = "", *, with_litter: bool = False) -> Listing:
    """With the `top` of its work tree, all the rest of that too."""
    if top and (prefix := places.prefix_of(dir, top)):
        return _from_project(_fill(Listing(with_litter, prefix), top), prefix)
    return _fill(Listing(with_litter), dir)


def _fill(listing: Listing, dir: str) -> Listing:
    if not os.path.isdir(dir):
        raise TreeError(f"The work tree {dir} is not a directory. Put it back, or cancel the task.")
    if installed():
        _add_repository(listing, os.path.realpath(dir), "")
    else:
        for path in _walk(dir):
            if not _set_aside(listing, dir, "", path):
                _add(listing, path, os.path.join(dir, path))
        listing.uncommitted = {*listing.files}
    return listing


def ignored(dir: str) -> list[str]:
    """A directory that is ignored as a whole is named, with a slash, in place of its files."""
    if not installed():
        return []
    with _repository_at(dir, is_nested=False) as (git, _):
        paths = git.records("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        # Git also lists a directory that merely holds nothing else. `./` keeps a colon from being read as magic.
        feed = terminated(f"./{path}" for path in paths)
        return [path[2:] for path in git.records("check-ignore", "-z", "--stdin", feed=feed, may_fail=True)]


def is_litter(path: str) -> bool:
    return bool(_LITTER.search(path))


def _from_project(whole: Listing, prefix: str) -> Listing:
    def seen(paths: Iterable[str]) -> dict[str, str]:
        return {path: places.from_project(prefix, path) for path in paths}

    sets = ("unreadable", "litter", "filtered", "generated", "uncommitted")
    return msgspec.structs.replace(
        whole,
        files={new: whole.files[old] for old, new in seen(whole.files).items()},
        **{name: {*seen(getattr(whole, name)).values()} for name in sets},
    )


@contextlib.contextmanager
def _repository_at(dir: str, is_nested: bool) -> Iterator[tuple[Git, str]]:
    """Git for the directory, and the top of its work tree. A submodule that is not checked out is in none."""
    top = find_top(dir)
    if top and (not is_nested or os.path.samefile(top, dir)):
        yield Git(dir), top
    else:
        with empty_repository(dir) as git:
            yield git, dir


def _add_repository(listing: Listing, dir: str, prefix: str) -> None:
    with _repository_at(dir, is_nested=bool(prefix)) as (git, top):
        untracked, warnings = git.call("ls-files", "-z", "--others", "--exclude-standard")
        modes = {record.partition("\t")[2]: record[:6] for record in git.records("ls-files", "-z", "--stage")}
        if listing.with_litter:  # The hash of release 1 passed over even those that are tracked.
            modes = {path: mode for path, mode in modes.items() if path.partition("/")[0] != NOTES}
        notes = _notes(listing, prefix, modes)
        # A slash at the end marks a nested repository.
        names = [n for n in split(untracked) if not (f"{n}/".startswith(notes) or _set_aside(listing, dir, prefix, n))]
        listing.uncommitted |= {prefix + name for name in (*names, *(_only_staged(git, modes) if modes else ()))}
        modes |= {name.removesuffix("/"): SUBMODULE if name.endswith("/") else "" for name in names}
        resolve = functools.cache(os.path.realpath)
        paths = [path for path in modes if _is_inside(dir, path, resolve)]
        for path, name, _ in git.attributes(paths, "filter", "linguist-generated"):
            (listing.filtered if name == "filter" else listing.generated).add(prefix + path)
    for closed in _CLOSED_DIRECTORY.findall(warnings):
        listing.unreadable.add(prefix + os.path.relpath(os.path.join(top, closed), dir))
    for path in paths:
        full = os.path.join(dir, path)
        if not _add(listing, prefix + path, full) and modes[path] == SUBMODULE and os.path.isdir(full):
            _add_repository(listing, full, f"{prefix}{path}/")


def _notes(listing: Listing, prefix: str, tracked: Collection[str]) -> tuple[str, ...]:
    """How the paths of untracked notes begin. Where a project tracks files in `.agent/`, its new ones are work."""
    dirs = {f"{NOTES}/", f"{'' if prefix else listing.project}{NOTES}/"}
    return tuple(f"{dir}{CHECKPOINT}/" if any(path.startswith(dir) for path in tracked) else dir for dir in dirs)


def _only_staged(git: Git, tracked: Iterable[str]) -> Iterable[str]:
    try:
        return git.records("diff-index", "-z", "--cached", "--name-only", "--relative", "--diff-filter=A", "HEAD", "--")
    except TreeError:  # There is no commit yet.
        return tracked


def _set_aside(listing: Listing, dir: str, prefix: str, untracked: str) -> bool:
    if listing.with_litter:
        return False
    if found := _LITTER.search(untracked):
        listing.litter.add(prefix + untracked[: found.end()])
        return True
    # Claude Code's sandbox keeps empty, read-only placeholders in the tree for as long as a command runs.
    with contextlib.suppress(OSError):
        status = os.lstat(os.path.join(dir, untracked))
        return status.st_size == 0 and status.st_mode == stat.S_IFREG | 0o444
    return False


def _is_inside(dir: str, path: str, resolve: Callable[[str], str]) -> bool:
    """A path that leads through a link is no longer in the tree."""
    parent = os.path.dirname(os.path.join(dir, path))
    return resolve(parent) == parent


def _add(listing: Listing, path: str, full: str) -> bool:
    try:
        status = status_of(full)
    except PermissionError:
        listing.unreadable.add(path)
        return True
    if status:
        listing.files[path] = status
    return status is not None


def status_of(path: str) -> os.stat_result | None:
    """None for all but regular files and links: git knows no pipes, sockets or devices."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK) else None


def _walk(dir: str) -> Iterator[str]:
    for parent, directories, files in os.walk(dir):
        directories[:] = [name for name in directories if name != ".git" and (parent, name) != (dir, NOTES)]
        # A link to a directory is listed among the directories.
        yield from (os.path.relpath(os.path.join(parent, name), dir) for name in files + directories if name != ".git")


def counts_file(dir: str, descriptor: int) -> bool:
    """Whether writing to this open file changes the next snapshot."""
    opened = os.fstat(descriptor)
    with explained(dir):
        files = of(dir).files if stat.S_ISREG(opened.st_mode) else {}
    return any(os.path.samestat(opened, status) for status in files.values())
