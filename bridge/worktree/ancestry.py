"""Git's answers to the core's questions about an order."""

import tempfile

from bridge.core.admission.facts import START, Ancestry, BranchCommit, Found, Inquiry
from bridge.worktree import patches, preflight
from bridge.worktree.errors import explained
from bridge.worktree.presence import Presence
from bridge.worktree.repository import Repository

MAIN_BRANCHES = ("main", "master", "origin/main", "origin/master", "origin/HEAD")


def find(dir: str, inquiry: Inquiry) -> Ancestry:
    """It changes nothing. Raises `TreeError` if tasks cannot run in worktrees here."""
    found = preflight.check(dir, inquiry.base, inquiry.into or None, inquiry.may_be_checked_out)
    with explained(dir):
        repository, start = Repository(dir, tempfile.gettempdir()), found.tip or found.base
        presence = Presence(repository)

        def holds(holder: str, commit: str) -> bool:
            holder, commit = (start if name == START else name for name in (holder, commit))
            ends = repository.resolve(holder), repository.resolve(commit)
            return bool(ends[0] and ends[1]) and repository.is_ancestor(commit, holder)

        def search(holder: str | None, commits: set[str]) -> dict[str, Found]:
            return {commit: there for commit in commits if (there := presence.find(holder, commit, found.tip))}

        ahead = _ahead(repository, found.base, found.tip) if found.tip and inquiry.lists_branch else ()
        asked = {*inquiry.commits, *(each.id for each in ahead)}
        in_base, on_branch = search(found.base, asked), search(found.tip, asked)
        missing = asked - in_base.keys() - on_branch.keys()
        mains = {name: repository.resolve(name) for name in reversed(MAIN_BRANCHES)} if missing else {}
        return Ancestry(
            inquiry=inquiry,
            base=found.base,
            tip=found.tip,
            holds=frozenset(pair for pair in inquiry.pairs if holds(*pair)),
            warnings=tuple(found.warnings),
            is_behind=bool(found.tip) and not holds(START, found.base),
            ahead=ahead,
            in_base=in_base,
            on_branch=on_branch,
            elsewhere={
                commit: name for name, tip in mains.items() if tip != found.base for commit in search(tip, missing)
            },
        )


def _ahead(repository: Repository, base: str, tip: str) -> tuple[BranchCommit, ...]:
    return tuple(
        BranchCommit(
            id=each.id,
            parent=next(iter(each.parents), ""),
            message=each.message,
            only_updates=bool(each.parents[1:]) and all(repository.is_ancestor(p, base) for p in each.parents[1:]),
        )
        for each in patches.log(repository.git, "--first-parent", tip, f"^{base}")
    )
