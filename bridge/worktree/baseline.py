"""A commit as a snapshot, to compare a directory's files with."""

import os
from collections.abc import Collection
from typing import NamedTuple

from bridge.worktree import disk, places
from bridge.worktree.errors import TreeError
from bridge.worktree.git import SUBMODULE, Git
from bridge.worktree.objects import Batch, Entry
from bridge.worktree.repository import Repository
from bridge.worktree.snapshots import Snapshots

Edits = dict[str, Entry | None]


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
        other = repository.base_named(ref)
        if not (commit := commit and repository.merge_base(commit, other)):
            raise TreeError(
                f"HEAD and {ref} have no commit in common. In a shallow clone, run `git fetch --unshallow`.", "bad_base"
            )
    store.note_ignored(dir)
    now = store.take(dir).id
    return Baseline(commit, snapshot_of(store, repository, commit, now) if commit else store.empty(), now)


def snapshot_of(
    store: Snapshots, repository: Repository, commit: str, now: str, beside: Collection[str] = (), prefix: str = ""
) -> str:
    """The commit as this checkout would show it. `now` is a snapshot of the checkout, whose files `beside` stay.

    If that holds the whole work tree as a project sees it, `repository` is at the top and `prefix` is the project's.
    """
    with store.writing(repository.top) as batch:
        edits = _edits(batch, repository, commit, {places.from_top(prefix, path) for path in store.files(now)})
        batch.finish()
        seen = {places.from_project(prefix, path): entry for path, entry in edits.items()}
        return store.edited(now, {path: entry for path, entry in seen.items() if entry or path not in beside})


def _edits(batch: Batch, repository: Repository, commit: str, now: set[str]) -> Edits:
    """What makes the commit of the files `now`, which this uses up. A sparse checkout goes on lacking the others.

    A file that git finds unchanged is taken as it is, since we cannot run the filter that decrypted it.
    """
    git = Git(os.path.join(repository.top, repository.prefix))
    doubtful = _may_differ(git, commit, now)
    edits: Edits = {}
    wanted = []
    for path, mode, id in git.rows(commit):
        if mode == SUBMODULE:
            now -= (inside := {name for name in now if name.startswith(f"{path}/")})
            if inner := repository.submodule(repository.prefix + path, id):
                own = _edits(batch, inner, id, {name.removeprefix(f"{path}/") for name in inside})
                edits |= {f"{path}/{name}": entry for name, entry in own.items()}
        elif path in doubtful:
            wanted.append(path)
        else:
            now.discard(path)
    return dict.fromkeys(now) | edits | _check_out(batch, repository, commit, wanted)


def _may_differ(git: Git, commit: str, now: set[str]) -> set[str]:
    paths = git.disarmed().records("diff-index", "-z", "--name-only", "--relative", "--ignore-submodules", commit, "--")
    # Git does not look at a file that it was told to assume unchanged, or to skip.
    unwatched = (record[2:] for record in git.stream("ls-files", "-z", "-v") if record[0] != "H")
    return {*paths, *(path for path in unwatched if path in now)}


def _check_out(batch: Batch, repository: Repository, commit: str, paths: list[str]) -> Edits:
    if not paths:
        return {}
    with disk.temporary(repository.temp) as stage:
        repository.write_files(commit, (repository.prefix + path for path in paths), stage)
        return {path: batch.add_file(os.path.join(stage, repository.prefix, path)) for path in paths}
