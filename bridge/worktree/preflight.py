"""Whether tasks can run in worktrees here, found out before a token is spent. This changes nothing."""

import shlex
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from bridge.worktree import includes
from bridge.worktree.errors import TreeError, explained, listed
from bridge.worktree.listing import CHECKPOINT, NOTES
from bridge.worktree.repository import LFS, Repository


class Preflight(NamedTuple):
    """`tip` is where the branch to merge into stands, if it exists."""

    base: str
    tip: str | None
    warnings: list[str]


def check(dir: str, base: str = "HEAD", into: str | None = None, may_be_checked_out: bool = False) -> Preflight:
    with explained(dir):
        repository = Repository(dir, tempfile.gettempdir())
        commit = _base(repository, base)
        if into is not None and not may_be_checked_out:
            _check_into(repository, into)
        if "abg" in repository.branches():
            raise TreeError(
                "Each task gets a branch `abg/…`, which git cannot keep beside your branch `abg`. "
                "Rename it: `git branch -m abg NAME`.",
                "bad_branch",
            )
        repository.identity()
        tip = repository.tip(into) if into else None
        _check_whole(repository, tip or commit)
        warnings = [*_left_out(repository), *_lacking(repository, tip or commit)]
        return Preflight(commit, tip, warnings)


def _base(repository: Repository, base: str) -> str:
    if base == "HEAD" and not repository.resolve(base):
        raise TreeError(
            "The repository has no commit yet, and a worktree starts from one. "
            'Make it: `git add -A && git commit -m "First commit"`.',
            "no_commit",
        )
    commit = repository.base_named(base)
    if repository.prefix and not repository.git.line("--literal-pathspecs", "ls-tree", commit, repository.prefix):
        raise TreeError(f"{base} has no directory {repository.prefix}. Commit the project first.", "bad_base")
    return commit


def _check_into(repository: Repository, into: str) -> None:
    ref = f"refs/heads/{into}"
    is_valid = "\0" not in into and repository.git.line("check-ref-format", "--normalize", ref, may_fail=True) == ref
    if not is_valid or into.startswith(("-", "refs/")) or into in ("HEAD", "@", "abg"):
        raise TreeError(f"--into {into!r} cannot name a branch. Use a plain name, such as `night`.", "bad_branch")
    for other in repository.branches():
        if other.startswith(f"{into}/") or into.startswith(f"{other}/"):
            raise TreeError(f"git cannot keep a branch {into} beside {other}. Give --into another name.", "bad_branch")
    if target := repository.git.line("symbolic-ref", "--quiet", "--short", ref, may_fail=True):
        raise TreeError(f"{into} is only another name for {target}. Give --into a branch of its own.", "bad_branch")
    if place := repository.checked_out(into):
        raise TreeError(
            f"The branch {into} is checked out in {place}, and the bridge never moves a branch under anybody's files. "
            f"Give --into another name and merge that later, or run `git -C {shlex.quote(place)} switch --detach`.",
            "checked_out",
        )


def _check_whole(repository: Repository, commit: str) -> None:
    """A partial clone would fetch what it lacks with whatever command its configuration names."""
    if not repository.is_partial_clone:
        return
    objects = repository.git.line("rev-list", "--objects", "--no-walk", "--missing=print", commit)
    if missing := sum(line.startswith("?") for line in objects.splitlines()):
        nothing = repository.git.line("hash-object", "-t", "tree", "--stdin")
        raise TreeError(
            f"This is a partial clone, which lacks {missing} of the files that a worktree needs. "
            f"`git diff --shortstat {nothing} {commit[:12]}` fetches them, and changes none of yours.",
            "partial_clone",
        )


def _left_out(repository: Repository) -> Iterator[str]:
    paths = (path.removeprefix(repository.prefix) for path in repository.uncommitted(under=repository.prefix))
    if changed := [path for path in paths if path not in ("", f"{NOTES}/", f"{NOTES}/{CHECKPOINT}")]:
        yield f"Your uncommitted changes are left out of the tasks' worktrees: {listed(changed)}."
    if includes.in_virtual_environment(includes.listed(repository.top, repository.prefix)):
        yield (
            f"{includes.FILE} lists a virtual environment. It is not copied, since it would import your "
            "checkout's code and not the task's. Make one in each worktree with --setup."
        )


def _lacking(repository: Repository, commit: str) -> Iterator[str]:
    submodules = repository.git.submodules(commit)
    if missing := [path for path, id in submodules.items() if not repository.submodule(path, id)]:
        yield (
            f"These submodules will be empty in the worktrees: {listed(missing)}. "
            "`git submodule update --init --recursive` fetches them."
        )
    filters = repository.git.filters(repository.git.paths(commit))
    if LFS in filters.values() and not repository.has_lfs:
        yield "LFS files will be pointers in the worktrees. Install git-lfs, then `git lfs install; git lfs pull`."
    if stored := [path for path, name in filters.items() if name in repository.filters - {LFS}]:
        yield (
            f"The bridge runs no git filter but LFS, so worktrees get these files as they are stored, and a task that "
            f"changes one cannot be committed: {listed(stored)}."
        )
