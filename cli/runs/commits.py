"""How a run's commits will differ from the person's own, said before it starts."""

import tempfile
from collections.abc import Iterator

from bridge.worktree import commit_hooks, signing
from bridge.worktree.repository import Repository
from cli.runs.plan import Plan


def manner(plan: Plan) -> str:
    """To follow "merged" or "committed". Where signing is asked for and fails, a warning says why."""
    return "" if signing.is_wanted(repository_of(plan)) else ", unsigned"


def warnings(plan: Plan) -> Iterator[str]:
    if plan.terms.kind != "worktree" or not plan.preview.admitted:
        return
    repository = repository_of(plan)
    if signing.is_wanted(repository) and (cause := signing.obstacle(repository)):
        yield f"Commits will be unsigned: {cause}."
    labels = ({check.label for check in checks} for checks in plan.all_checks().values())
    yield from commit_hooks.notes(repository, set.intersection(*labels))


def repository_of(plan: Plan) -> Repository:
    return Repository(plan.pair.cwd, tempfile.gettempdir())
