"""The refs that hold a task's work: its own branch, and those for what would go with a worktree or a branch."""

import itertools
import os
from typing import NamedTuple

from bridge.worktree import commits, disk
from bridge.worktree.repository import MoveOutcome, Repository
from store.pairs import digest

OUR_REFS = "refs/abg"
KEPT_REFS = f"{OUR_REFS}/kept"
# The last commit of each line of merged tasks. Work that the person squashed can be recognised only while git has it.
MERGED_REFS = f"{OUR_REFS}/merged"


class Committed(NamedTuple):
    commit: str
    branch: str


def put_on_branch(repository: Repository, commit: str, branch: str) -> Committed:
    """If the branch is somebody else's, the next free one of `-2`, `-3` and so on is used."""
    wanted = commits.read_commit(repository, commit)
    for name in itertools.chain([branch], (f"{branch}-{number}" for number in itertools.count(2))):
        tip = repository.tip(name)
        if tip and commits.read_commit(repository, tip) == wanted:  # Made before a crash.
            return Committed(tip, name)
        if _claim(repository, name, tip, commit):
            repository.set_ref(f"refs/heads/{name}", commit, tip)
            break
    return Committed(commit, name)


def _claim(repository: Repository, branch: str, tip: str | None, commit: str) -> bool:
    """Whether the branch is ours to set: it is new, or holds a commit that we put there. Notes this one too."""
    notes = os.path.join(repository.private, "branches", digest(branch)[:16])
    if (tip and not os.path.exists(os.path.join(notes, tip))) or repository.checked_out(branch):
        return False
    disk.write(os.path.join(notes, commit), "")
    return True


def keep(repository: Repository, name: str, tree: str, base: str, branch: str) -> str:
    """The ref that now holds the tree. Empty if the commit `base` or the branch holds it already."""
    holders = [base, f"refs/heads/{branch}"] if branch else [base]
    if any(repository.resolve(holder, "tree") == tree for holder in holders):
        return ""
    ref = f"{KEPT_REFS}/{name}-{tree[:8]}"
    if not repository.resolve(ref):
        commit = commits.write_commit(repository, tree, base, f"Keep the unmerged work of {name}", commits.BRIDGE)
        repository.set_ref(ref, commit, None)
    return ref


def hold(repository: Repository, commit: str) -> None:
    """Unless a ref of ours has it already."""
    if not repository.refs("--count=1", "--contains", commit, OUR_REFS):
        repository.set_ref(f"{MERGED_REFS}/{commit[:12]}", commit, None)


def advance(repository: Repository, branch: str, new: str, old: str | None) -> MoveOutcome:
    if (how := repository.move_branch(branch, new, old)) == "moved":
        hold(repository, new)
        if old and old != new and repository.is_ancestor(old, new):
            repository.delete_ref(f"{MERGED_REFS}/{old[:12]}", old)
    return how


def reset(repository: Repository, branch: str, new: str, old: str | None) -> tuple[MoveOutcome, str]:
    """Also returns the ref that keeps the old tip, unless the new one holds that."""
    kept = f"{KEPT_REFS}/{branch.replace('/', '-')}-{old[:8]}" if old and not repository.is_ancestor(old, new) else ""
    if old and kept and not repository.resolve(kept):
        repository.set_ref(kept, old, None)
    # Where the branch goes back, the old tip holds the new one all along.
    return repository.move_branch(branch, new, old, without=old if kept else None), kept
