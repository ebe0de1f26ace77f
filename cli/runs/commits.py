"""How a run's commits will differ from the person's own, said before it starts."""

import tempfile
from collections.abc import Iterator

from bridge.worktree import commit_hooks, signing
from bridge.worktree.repository import Repository
from cli.runs.proposal import Proposal


def manner(proposal: Proposal) -> str:
    """To follow "merged" or "committed". Where signing is asked for and fails, a warning says why."""
    return "" if signing.is_wanted(repository_of(proposal)) else ", unsigned"


def warnings(proposal: Proposal) -> Iterator[str]:
    if proposal.terms.kind != "worktree" or not proposal.preview.admitted:
        return
    repository = repository_of(proposal)
    if signing.is_wanted(repository) and (cause := signing.obstacle(repository)):
        yield f"Commits will be unsigned: {cause}."
    labels = ({check.label for check in checks} for checks in proposal.all_checks().values())
    yield from commit_hooks.notes(repository, set.intersection(*labels))


def repository_of(proposal: Proposal) -> Repository:
    return Repository(proposal.pair.cwd, tempfile.gettempdir())
