"""Which files under a directory count: those that git does not ignore, with nested repositories, without notes."""

import contextlib
import os
import re
import stat
from collections.abc import Collection, Iterator

import msgspec

from bridge.worktree import places
from bridge.worktree.errors import TreeError, explained, spelled
from bridge.worktree.git import SUBMODULE, Git, empty_repository, find_top, installed

# Checkpoints and notes of the agents, which change without changing the work.
NOTES, CHECKPOINT = ".agent", "checkpoint.md"
# What running the code leaves behind. Unless git tracks it, it is no part of the work, even where nothing ignores it.
_LITTER = re.compile(
    r"(?:^|/)(?:(?:__pycache__|node_modules|\.(?:venv|tox|nox|hypothesis|gradle|nyc_output|(?:pytest|mypy|ruff)_cache))/"
    r"|(?:[^/]*\.pyc|\.coverage|\.coverage\.[^/]*|\.DS_Store|\.eslintcache)$)"
)
_CLOSED_DIRECTORY = re.compile(r"^warning: could not open directory '(.*)/': Permission denied$", re.M)
# These work on many records at once, since a project may have a hundred thousand.
_UNTRACKED = re.compile(r"\0[?K] ([^\0]*)")
_STAGE = re.compile(r"\0[HSM] \d{6} [0-9a-f]+ \d\t")
_SUBMODULE = re.compile(rf"\0[HSM] {SUBMODULE} [0-9a-f]+ \d\t([^\0]*)")
_IN_ONE_DIRECTORY = re.compile(r"(((?:[^\0]*/)?)[^\0/]*\0(?:\2[^\0/]*\0)*)")
# Attributes by which a file may differ from what git stores, and yet be of the same size.
_RECODING = ("filter", "ident", "working-tree-encoding")


class Listing(msgspec.Struct):
    """Paths relative to `dir`. `filtered`, `recoded` and `generated` are those that git's attributes mark.

    `names` has each directory, with its slash, and the names in it, each with a NUL. Not all of them need be files.
    The `closed` ones are directories that cannot be listed.
    """

    dir: str
    with_litter: bool
    project: str = ""  # Where the project lies in it.
    names: dict[str, str] = {}
    closed: set[str] = set()
    litter: set[str] = set()
    filtered: set[str] = set()
    recoded: set[str] = set()
    generated: set[str] = set()
    uncommitted: set[str] = set()

    def place(self, directory: str) -> str:
        return f"{os.path.normpath(f'{self.dir}/{directory}')}/"

    def directories(self) -> set[str]:
        """Also those that hold only others."""
        found = {""}
        for path in self.names:
            while path not in found:
                found.add(path)
                path = _split(path[:-1])[0]
        return found

    def files(self) -> Iterator[tuple[str, os.stat_result]]:
        for directory, names in self.names.items():
            for name in dict.fromkeys(names.split("\0")[:-1]):
                if status := status_of(self.place(directory) + name):
                    yield directory + name, status

    def status(self, path: str) -> os.stat_result | None:
        """None unless it is a file that counts."""
        directory, name = _split(path)
        return (
            status_of(self.place(directory) + name) if f"\0{name}\0" in "\0" + self.names.get(directory, "") else None
        )

    def add(self, names: dict[str, str], prefix: str = "") -> None:
        for directory, more in names.items():
            self.names[prefix + directory] = self.names.get(prefix + directory, "") + more

    def leave_out(self, paths: Collection[str]) -> None:
        """They are spelled. One that ends in a slash stands for all that lies under it."""
        out, whole = {*paths}, tuple(path for path in paths if path.endswith("/"))
        holders = {_split(path)[0] for path in paths}
        for directory, names in list(self.names.items()):
            if spelled(directory).startswith(whole):
                del self.names[directory]
            elif spelled(directory) in holders:
                kept = (name for name in names.split("\0")[:-1] if spelled(directory + name) not in out)
                self.names[directory] = "".join(f"{name}\0" for name in kept)


def of(dir: str, top: str = "", *, with_litter: bool = False) -> Listing:
    """With the `top` of its work tree, all the rest of that too."""
    prefix = places.prefix_of(dir, top) if top else ""
    if not os.path.isdir(dir := top if prefix else dir):
        raise TreeError(f"The work tree {dir} is not a directory. Put it back, or cancel the task.")
    listing = Listing(os.path.realpath(dir), with_litter, prefix)
    if installed():
        _add_repository(listing, listing.dir, "")
    else:
        listing.uncommitted = {path for path in _walk(dir) if not _set_aside(listing, dir, "", path)}
        _group("".join(f"{path}\0" for path in sorted(listing.uncommitted)), listing.names)
    return _from_project(listing, prefix) if prefix else listing


def ignored(dir: str) -> list[str]:
    """As `Git.ignored`, also where there is no repository."""
    if not installed():
        return []
    with _repository_at(dir, is_nested=False) as (git, _):
        return git.ignored()


def is_litter(path: str) -> bool:
    return bool(_LITTER.search(path))


def _split(path: str) -> tuple[str, str]:
    directory, slash, name = path.rpartition("/")
    return directory + slash, name


def _group(paths: str, names: dict[str, str]) -> None:
    """Each of the paths ends in a NUL."""
    for run, directory in _IN_ONE_DIRECTORY.findall(paths):
        names[directory] = names.get(directory, "") + run[len(directory) :].replace(f"\0{directory}", "\0")


def _from_project(whole: Listing, prefix: str) -> Listing:
    sets = ("closed", "litter", "filtered", "recoded", "generated", "uncommitted")
    return msgspec.structs.replace(
        whole,
        dir=os.path.join(whole.dir, prefix),
        names={places.from_project(prefix, directory): names for directory, names in whole.names.items()},
        **{name: {places.from_project(prefix, path) for path in getattr(whole, name)} for name in sets},
    )


@contextlib.contextmanager
def _repository_at(dir: str, is_nested: bool) -> Iterator[tuple[Git, str]]:
    """Git for the directory, and the top of its work tree. A submodule that is not checked out is in none."""
    if os.path.isfile(os.path.join(dir, ".git")):  # As in our worktrees. Git need not be asked where the top is.
        yield Git(dir, {"GIT_WORK_TREE": "."}), dir
    elif (top := find_top(dir)) and (not is_nested or os.path.samefile(top, dir)):
        yield Git(dir), top
    else:
        with empty_repository(dir) as git:
            yield git, dir


def _add_repository(listing: Listing, dir: str, prefix: str) -> None:
    with _repository_at(dir, is_nested=bool(prefix)) as (git, top):
        names, untracked, nested, warnings = _ask(git)
        if listing.with_litter:  # The hash of release 1 passed over even those that are tracked.
            names = {path: each for path, each in names.items() if not path.startswith(f"{NOTES}/")}
        notes = _notes(listing, prefix, names)
        new = [p for p in untracked if not (f"{p}/".startswith(notes) or _set_aside(listing, dir, prefix, p))]
        listing.uncommitted |= {prefix + path for path in (*new, *_only_staged(git, names))}
        nested |= {path[:-1] for path in new if path.endswith("/")}  # The slash marks a repository.
        _group("".join(f"{path}\0" for path in new if not path.endswith("/")), names)
        inside = {"": True}
        names = {path: each for path, each in names.items() if _is_inside(dir, path, inside)}
        for path, name, _ in git.attributes(_paths(names), *_RECODING, "linguist-generated"):
            (listing.recoded if name in _RECODING else listing.generated).add(prefix + path)
            if name == "filter":
                listing.filtered.add(prefix + path)
    listing.add(names, prefix)
    for closed in _CLOSED_DIRECTORY.findall(warnings):
        listing.closed.add(path := prefix + os.path.relpath(os.path.join(top, closed), dir))
        _group(f"{path}\0", listing.names)
    for path in sorted(nested):
        if _is_inside(dir, f"{path}/", inside) and os.path.isdir(full := os.path.join(dir, path)):
            _add_repository(listing, full, f"{prefix}{path}/")


def _ask(git: Git) -> tuple[dict[str, str], list[str], set[str], str]:
    """The tracked names by directory, the untracked paths, the submodules, and git's warnings."""
    names: dict[str, str] = {}
    untracked, submodules, warnings = list[str](), set[str](), list[str]()
    # Only `--killed` names a repository that has taken a tracked file's place.
    kinds = ("--stage", "--others", "--killed")
    for piece in git.pieces("ls-files", "-z", "-t", *kinds, "--exclude-standard", warn=warnings.append):
        records = f"\0{piece}"
        untracked += _UNTRACKED.findall(records)
        submodules.update(_SUBMODULE.findall(records) if SUBMODULE in records else ())
        _group(_STAGE.sub("\0", _UNTRACKED.sub("", records))[1:], names)
    return names, sorted({*untracked}), submodules, warnings[0]


def _paths(names: dict[str, str]) -> Iterator[str]:
    """Those of one directory come as one, with a NUL between them."""
    return (directory + each[:-1].replace("\0", f"\0{directory}") for directory, each in names.items())


def _notes(listing: Listing, prefix: str, tracked: Collection[str]) -> tuple[str, ...]:
    """How the paths of untracked notes begin. Where a project tracks files in `.agent/`, its new ones are work."""
    dirs = {f"{NOTES}/", f"{'' if prefix else listing.project}{NOTES}/"}
    return tuple(f"{dir}{CHECKPOINT}/" if any(path.startswith(dir) for path in tracked) else dir for dir in dirs)


def _only_staged(git: Git, tracked: dict[str, str]) -> list[str]:
    try:
        added = ("diff-index", "-z", "--cached", "--name-only", "--relative", "--diff-filter=A", "HEAD", "--")
        return git.records(*added) if tracked else []
    except TreeError:  # There is no commit yet.
        return [path for paths in _paths(tracked) for path in paths.split("\0")]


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


def _is_inside(dir: str, directory: str, known: dict[str, bool]) -> bool:
    """A directory that is reached through a link is no longer in the tree. A forged index may name any."""
    if directory not in known:
        parent, name = _split(directory[:-1])
        is_plain = name not in ("", ".", "..") and _is_inside(dir, parent, known)
        known[directory] = is_plain and not os.path.islink(f"{dir}/{parent}{name}")
    return known[directory]


def status_of(path: str) -> os.stat_result | None:
    """None for all but regular files and links: git knows no pipes, sockets or devices."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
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
        return stat.S_ISREG(opened.st_mode) and any(os.path.samestat(opened, each) for _, each in of(dir).files())
