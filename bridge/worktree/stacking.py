"""Commits for a pull request. Each descends from the forge's head, so that no push needs force."""

from collections.abc import Iterable

from bridge.core.pulls.landing import Destination
from bridge.core.tasks.results import Built
from bridge.worktree import carrying, commits, refs, signing
from bridge.worktree.commits import Work
from bridge.worktree.errors import TreeError
from bridge.worktree.repository import Repository
from bridge.worktree.trees import Trees


def check_published(repository: Repository, branch: str, tip: str, known: Iterable[str]) -> None:
    if not repository.is_published(tip, known):
        raise TreeError(
            f"{branch} has commits that are not on the forge, and its pull request would publish them. "
            "Push them yourself, or move them to another branch. Then give the same `abg run` again.",
            "bad_branch",
        )


def fork_point(repository: Repository, head: str, old: str, new: str) -> str:
    """What `head` has beyond this commit is its own work, where it lay on `old` and is to lie on `new`.

    After a squash git knows nothing of `old`. But where somebody has merged or rebased by hand, git knows better.
    """
    shared = repository.merge_base(head, new)
    if shared is None or (repository.is_ancestor(shared, old) and repository.is_ancestor(old, head)):
        return old
    return shared


def candidate(trees: Trees, work: Work, commit: str, branch: str, to: Destination) -> Built:
    """`commit` has the work, on its base or wherever it was before."""
    repository = trees.repository
    if to.joins and repository.is_ancestor(to.onto, to.joins) and commit == to.joins:
        return Built(commit, branch, to.onto, commit, is_there=True)  # Somebody has merged it by hand.
    tree, parent, message = commits.read_commit(repository, commit)
    if parent == to.onto and not to.joins:
        made = commit
    elif (merged := commits.merge(repository, work.base, tree, to.onto)).conflicts:
        return Built(commit, branch, to.onto, "", tuple(merged.conflicts))
    elif to.joins:
        made = merge_commit(repository, merged.tree, to)
    else:
        moved = commits.write_commit(repository, merged.tree, to.onto, message, repository.identity())
        made = carrying.like(repository, moved, commit)
    kept = refs.put_on_branch(repository, made, branch)
    is_empty = not to.joins and repository.resolve(made, "tree") == repository.resolve(to.onto, "tree")
    return Built(
        kept.commit, kept.branch, to.onto, kept.commit, unsigned=signing.is_missed(repository, made), empty=is_empty
    )


def merge_commit(repository: Repository, tree: str, to: Destination) -> str:
    with repository.scratch(repository.private) as git:
        parents = ("-p", to.joins, "-p", to.onto)
        made = git.using(**repository.identity()).line("commit-tree", tree, *parents, feed=f"{to.subject}\n".encode())
    return signing.signed(repository, made)
