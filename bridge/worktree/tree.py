"""The state of a work tree: its base commit, a hash of its files, and its diff. Every call blocks.

Only what lies under the given directory counts, with nested repositories and without `.agent/`.
`scratch` is where a temporary repository may go. The default is the system's temporary directory,
which Codex's sandbox can write to, so the daemon passes a private one.
"""

import contextlib
import functools
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from typing import NamedTuple

from bridge.worktree.errors import TreeError
from bridge.worktree.git import Git, find_top, installed, scratch_repository

__all__ = ["TreeError", "base_commit", "counts_file", "diff", "leave_out", "tree_hash"]

# Checkpoints and notes of the agents, which change without changing the work.
_NOTES = ".agent"
_SUBMODULE = "160000"
_LIST_UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard")
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", "--relative")
_CUT = "\n[The diff is cut here, at {limit} characters. Run `git status` and read the other files.]\n"


class _Listing(NamedTuple):
    """One repository's paths under `dir`, relative to it."""

    dir: str
    top: str | None
    files: list[str]
    nested: list[str]
    # The mode and object of each tracked path, and those that a sparse checkout leaves out.
    tracked: dict[str, str]
    left_out: list[str]


def base_commit(dir: str) -> str | None:
    """The commit checked out; None before the first commit, outside a repository, or without git."""
    with _reading(dir) as dir:
        if not (installed() and find_top(dir)):
            return None
        return Git(dir).line("rev-parse", "--verify", "--quiet", "HEAD", may_fail=True) or None


def tree_hash(dir: str, *, scratch: str | None = None) -> str:
    """A hash of the names, kinds and bytes of the files that git does not ignore. Without git: of all."""
    with _reading(dir) as dir:
        total = hashlib.sha256()
        for path in sorted(_hashed_files(dir, scratch)):
            with contextlib.suppress(FileNotFoundError):
                total.update(os.fsencode(path) + b"\0" + _fingerprint(os.path.join(dir, path)))
        return total.hexdigest()


def counts_file(dir: str, descriptor: int) -> bool:
    """Whether writing to this open file changes the hash."""
    opened = os.fstat(descriptor)
    if stat.S_ISREG(opened.st_mode):
        with _reading(dir) as dir:
            for path in _hashed_files(dir, None):
                with contextlib.suppress(FileNotFoundError):
                    if os.path.samestat(opened, os.lstat(os.path.join(dir, path))):
                        return True
    return False


def leave_out(dir: str, inner: str) -> None:
    """Have git, and so the hash and the diff, ignore the directory `inner` if it lies within `dir`."""
    with _reading(dir) as dir, contextlib.suppress(FileExistsError):
        if os.path.realpath(inner).startswith(os.path.join(dir, "")):
            with open(os.path.join(inner, ".gitignore"), "x") as file:
                file.write("*\n")


def diff(dir: str, base: str | None, limit: int, *, scratch: str | None = None) -> str:
    """A patch from `base` (None: from nothing) to the files as they are, in at most `limit` characters.

    The note that says it was cut is never itself cut.
    """
    if base is not None and not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", base):
        raise TreeError(f"{base!r} is not the full id of a commit.")
    with _reading(dir) as dir:
        if installed():
            # No character takes over four bytes.
            patch = _patch(_list(dir, scratch), base, "", 4 * (limit + 1), scratch)
        else:
            patch = os.fsencode("\n".join(["There is no diff without git. The files:", *sorted(_walk(dir)), ""]))
    text = patch.decode(errors="replace")
    if len(text) <= limit:
        return text
    note = _CUT.format(limit=limit)
    return text[: max(0, limit - len(note))] + note


@contextlib.contextmanager
def _reading(dir: str) -> Iterator[str]:
    if not os.path.isdir(dir):
        raise TreeError(f"The work tree {dir} is not a directory. Put it back, or cancel the task.")
    try:
        yield os.path.realpath(dir)
    except OSError as error:
        raise TreeError(f"The work tree {dir} cannot be read: {error}") from error


def _list(dir: str, scratch: str | None, *, is_nested: bool = False) -> _Listing:
    top = find_top(dir)
    if is_nested and top and not os.path.samefile(top, dir):
        top = None  # A submodule that is not checked out.
    listing = _Listing(dir, top, [], [], {}, [])
    sparse = set()
    if top:
        untracked = Git(dir).records(*_LIST_UNTRACKED)
        for record in Git(dir).records("ls-files", "-z", "-t", "--stage"):
            fields, _, path = record.partition("\t")
            tag, mode, blob, _ = fields.split()
            listing.tracked[path] = f"{mode} {blob}"
            if tag == "S":
                sparse.add(path)
    else:
        with scratch_repository(dir, None, scratch) as git:
            untracked = git.records(*_LIST_UNTRACKED)

    resolve = functools.cache(os.path.realpath)
    for name in dict.fromkeys([*listing.tracked, *untracked]):
        path = name.removesuffix("/")  # The slash marks a nested repository.
        full = os.path.join(dir, path)
        # A path that leads through a link is no longer in the tree.
        if path.partition("/")[0] == _NOTES or resolve(os.path.dirname(full)) != os.path.dirname(full):
            continue
        if _is_file(full):
            listing.files.append(path)
        elif not os.path.isdir(full):
            listing.left_out.extend(sparse & {path})
        elif name != path or listing.tracked.get(path, "").startswith(_SUBMODULE):
            listing.nested.append(path)
    return listing


def _is_file(path: str) -> bool:
    """Git knows regular files and links, but no pipes, sockets or devices."""
    try:
        return stat.S_IFMT(os.lstat(path).st_mode) in (stat.S_IFREG, stat.S_IFLNK)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _hashed_files(dir: str, scratch: str | None) -> Iterator[str]:
    return _all_files(dir, scratch) if installed() else _walk(dir)


def _all_files(dir: str, scratch: str | None, *, is_nested: bool = False) -> Iterator[str]:
    listing = _list(dir, scratch, is_nested=is_nested)
    yield from listing.files
    for path in listing.nested:
        yield from (f"{path}/{inner}" for inner in _all_files(f"{dir}/{path}", scratch, is_nested=True))


def _walk(dir: str, prefix: str = "") -> Iterator[str]:
    with os.scandir(dir) as entries:
        for entry in entries:
            if entry.name == ".git" or prefix + entry.name == _NOTES:
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(entry.path, f"{prefix}{entry.name}/")
            elif _is_file(entry.path):
                yield prefix + entry.name


def _fingerprint(path: str) -> bytes:
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return b"l" + hashlib.sha256(os.fsencode(os.readlink(path))).digest()
    with open(path, "rb") as file:
        return (b"x" if mode & stat.S_IXUSR else b"f") + hashlib.file_digest(file, "sha256").digest()


def _patch(listing: _Listing, base: str | None, prefix: str, most: int, scratch: str | None) -> bytes:
    with scratch_repository(listing.dir, listing.top, scratch) as git:
        if base and not git.run("rev-parse", "--verify", "--quiet", f"{base}^{{commit}}", may_fail=True):
            raise TreeError(f"The base commit {base} is not in {listing.dir}. Fetch it, or start a new task.")
        start = base or git.line("hash-object", "-t", "tree", "--stdin")
        # An index with no timestamps, so that git reads every file and trusts nothing that was staged.
        new_file = "100644 " + git.line("hash-object", "--stdin")
        paths = [
            *listing.files,
            *listing.left_out,
            *(path for path in listing.nested if path in listing.tracked),
        ]
        from_top = git.line("rev-parse", "--show-prefix")
        entries = "".join(f"{listing.tracked.get(path, new_file)}\t{from_top}{path}\0" for path in paths)
        git.run("update-index", "-z", "--index-info", feed=os.fsencode(entries))
        left_out = "".join(f"{path}\0" for path in listing.left_out)
        git.run("update-index", "--skip-worktree", "-z", "--stdin", feed=os.fsencode(left_out))
        sides = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
        scope = (start, "--", ".", f":(exclude){_NOTES}")
        patch = git.run("-c", "core.quotePath=false", *_DIFF, *sides, *scope, most=most)
        for path in listing.nested:
            inner = _list(f"{listing.dir}/{path}", scratch, is_nested=True)
            if len(patch) < most and (inner.top or inner.files):
                was = git.line("--literal-pathspecs", "ls-tree", start, "--", path).split()
                inner_base = was[2] if inner.top and was[:1] == [_SUBMODULE] else None
                patch += _patch(inner, inner_base, f"{prefix}{path}/", most - len(patch), scratch)
    return patch
