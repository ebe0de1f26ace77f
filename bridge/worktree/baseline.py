"""A commit as a snapshot, to compare a directory's files with."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from bridge.worktree import disk, places
from bridge.worktree.errors import TreeError
from bridge.worktree.git import SUBMODULE, Git, terminated
from bridge.worktree.objects import Batch, Entry
from bridge.worktree.repository import Repository
from bridge.worktree.snapshots import Snapshots

Files = Mapping[str, Entry]


class Baseline(NamedTuple):
    """`start` is the snapshot of `commit`, and `snapshot` that of the files. Before the first commit, all are new."""

    commit: str | None
    start: str
    snapshot: str


def of(store: Snapshots, dir: str, ref: str | None = None) -> Baseline:
    """For the uncommitted changes, or with `ref` for all that the branch has done since it left `ref`."""
    repository = Repository(dir, store.dir)
    commit = repository.resolve("HEAD")
    if ref is not None:
        other = repository.resolve(ref)
        if not other:
            raise TreeError(f"--base {ref!r} names no commit here. `git branch --all` lists the branches.", "bad_base")
        if not (commit := commit and repository.merge_base(commit, other)):
            raise TreeError(
                f"HEAD and {ref} have no commit in common. In a shallow clone, run `git fetch --unshallow`.", "bad_base"
            )
    store.note_ignored(dir)
    now = store.take(dir).id
    return Baseline(commit, snapshot_of(store, repository, commit, now) if commit else store.empty(), now)


def snapshot_of(store: Snapshots, repository: Repository, commit: str, now: str, beside: Files | None = None) -> str:
    """The commit as this checkout would show it, and the files `beside` it. `now` is a snapshot of the checkout."""
    with store.writing(repository.top) as batch:
        files = _committed(batch, repository, commit, store.files(now))
        return store.seal(batch, {**(beside or {}), **files}, store.marks(now))


def whole_snapshot_of(store: Snapshots, top: Repository, prefix: str, commit: str, now: str, beside: Files) -> str:
    """The same for a snapshot of the whole work tree, as the project at `prefix` sees it."""
    with store.writing(top.top) as batch:
        there = {places.from_top(prefix, path): entry for path, entry in store.files(now).walk()}
        files = {places.from_project(prefix, path): e for path, e in _committed(batch, top, commit, there).items()}
        return store.seal(batch, {**beside, **files}, store.marks(now))


def _committed(batch: Batch, repository: Repository, commit: str, now: Files) -> Files:
    """A file that git finds unchanged is taken as it is, since we cannot run the filter that decrypted it."""
    git = Git(os.path.join(repository.top, repository.prefix))
    doubtful = _may_differ(git, commit, now)
    files: dict[str, Entry] = {}
    wanted = []
    for path, (mode, id) in git.entries(commit).items():
        if mode == SUBMODULE:
            files.update(_of_submodule(batch, repository, path, id, now))
        elif path in doubtful:
            wanted.append(path)
        elif path in now:  # A sparse checkout lacks the others.
            files[path] = now[path]
    return {**files, **_check_out(batch, repository, commit, wanted)}


def _may_differ(git: Git, commit: str, now: Files) -> set[str]:
    paths = git.disarmed().records("diff-index", "-z", "--name-only", "--relative", "--ignore-submodules", commit, "--")
    # Git does not look at a file that it was told to assume unchanged, or to skip.
    unwatched = (record[2:] for record in git.records("ls-files", "-z", "-v") if record[0] != "H")
    return {*paths, *(path for path in unwatched if path in now)}


def _of_submodule(batch: Batch, repository: Repository, path: str, commit: str, now: Files) -> Files:
    files: Files = {name.removeprefix(f"{path}/"): entry for name, entry in now.items() if name.startswith(f"{path}/")}
    if inner := repository.submodule(repository.prefix + path, commit):
        files = _committed(batch, inner, commit, files)
    return {f"{path}/{name}": entry for name, entry in files.items()}


def _check_out(batch: Batch, repository: Repository, commit: str, paths: list[str]) -> Files:
    if not paths:
        return {}
    with disk.temporary(os.path.join(repository.private, "scratch")) as stage, repository.scratch(stage) as git:
        git.run("read-tree", commit)
        git.run("checkout-index", "-z", "--stdin", feed=terminated(repository.prefix + path for path in paths))
        entries = {path: batch.add_file(os.path.join(stage, repository.prefix, path)) for path in paths}
    return {path: entry for path, entry in entries.items() if entry}
