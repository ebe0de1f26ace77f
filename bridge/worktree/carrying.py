"""Carrying a commit that exists onto a new base. It needs only the commit, whoever made it and however long ago."""

import re

from bridge.core.tasks.results import Built, Prepared
from bridge.worktree import commits, signing
from bridge.worktree.errors import TreeError, listed
from bridge.worktree.presence import Presence
from bridge.worktree.repository import Repository
from bridge.worktree.trees import Trees

_AUTHOR = re.compile(r"^author (.*?) ?<(.*)> (\d+ \S+)$", re.M)


def prepare(trees: Trees, name: str, commit: str, since: str = "") -> Prepared:
    """A worktree as its builder left it, in case it must go back to one. The work is all `since` that, or its own."""
    if not (parent := since or commits.read_commit(trees.repository, commit)[1]):
        raise TreeError(f"The commit {commit[:12]} begins a history of its own, so it cannot be carried onto another.")
    if trees.exists(name):
        trees.remove(name)
    start = trees.create(name, parent)
    trees.lay(name, commit)
    return Prepared(trees.dir(name), parent, start, snapshot=trees.snapshot(name).id)


def take_in(trees: Trees, name: str, commit: str) -> Prepared:
    """The same for a worker's commit. What is committed from this worktree must be what was approved there."""
    laid, repository = prepare(trees, name, commit), trees.repository
    work = commits.Work(laid.base or "", laid.start, laid.snapshot)
    tree = commits.write_tree(repository, trees.store, work, laid.cwd)
    if paths := repository.git.records("diff-tree", "-r", "-z", "--name-only", tree, f"{commit}^{{tree}}"):
        raise TreeError(
            f"These files of its worker's would be left out or changed here, as secrets or by your git settings: "
            f"{listed(paths)}. `abg task note {name} TEXT` sends it back to its builder.",
            "cannot_commit",
        )
    return laid


def candidate(trees: Trees, commit: str, branch: str, base: str) -> Built:
    repository = trees.repository
    tip = repository.tip(branch)
    if repository.contains(branch, commit):  # The branch did not start again after all.
        return Built(commit, "", tip, commit, is_there=True)
    made = trees.candidate(commit, tip or base)
    adds_nothing = made.conflicts or repository.resolve(made.commit or "", "tree") == repository.resolve(
        tip or base, "tree"
    )
    if adds_nothing and (copy := taken_by(repository, commit, tip)):
        return Built(copy, "", tip, copy, is_there=True)  # The person has taken it while it waited.
    new = like(repository, made.commit, commit) if made.commit and made.commit != commit else made.commit
    return Built(commit, "", tip, new or "", tuple(made.conflicts), bool(new and signing.is_missed(repository, new)))


def taken_by(repository: Repository, commit: str, tip: str | None) -> str:
    """The commit that has brought this one's work into the history of `tip`, if any has."""
    found = Presence(repository).find(tip, commit)
    return found.by if found and not found.reverted else ""


def like(repository: Repository, commit: str, original: str) -> str:
    """The commit's tree and parent, with the original's author, date and message, and whatever that one merged."""
    tree, parent, _ = commits.read_commit(repository, commit)
    head, _, message = repository.git.run("cat-file", "commit", original).partition(b"\n\n")
    text = head.decode(errors="surrogateescape")
    identity = repository.identity()
    if author := _AUTHOR.search(text):
        identity |= {"GIT_AUTHOR_NAME": author[1], "GIT_AUTHOR_EMAIL": author[2], "GIT_AUTHOR_DATE": f"@{author[3]}"}
    parents = [word for each in (parent, *re.findall("^parent (.*)", text, re.M)[1:]) for word in ("-p", each)]
    encoding = [
        word for name in re.findall("^encoding (.*)", text, re.M) for word in ("-c", f"i18n.commitEncoding={name}")
    ]
    with repository.scratch(repository.private) as git:
        made = git.using(**identity).line(*encoding, "commit-tree", tree, *parents, feed=message)
    return signing.signed(repository, made)
