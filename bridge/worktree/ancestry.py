"""Git's answers to the core's questions about an order."""

import tempfile

from bridge.core.admission.facts import START, Ancestry, Inquiry
from bridge.worktree import preflight
from bridge.worktree.errors import explained
from bridge.worktree.repository import Repository


def find(dir: str, inquiry: Inquiry) -> Ancestry:
    """It changes nothing. Raises `TreeError` if tasks cannot run in worktrees here."""
    found = preflight.check(dir, inquiry.base, inquiry.into or None)
    with explained(dir):
        repository, start = Repository(dir, tempfile.gettempdir()), found.tip or found.base

        def holds(holder: str, commit: str) -> bool:
            holder, commit = (start if name == START else name for name in (holder, commit))
            return repository.merge_base(holder, commit) == commit

        held = frozenset(pair for pair in inquiry.pairs if holds(*pair))
    return Ancestry(inquiry, found.base, found.tip, held, tuple(found.warnings))
