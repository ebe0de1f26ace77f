"""Where a merged task's work is now. The log says only where it was put, and the person has had a day since."""

from typing import Literal

from bridge.core.admission.facts import Ancestry, Found, Known

# `taken`: in the person's own history. `branch`: only on its branch. `lost`: in neither, and nobody has said why.
Whereabouts = Literal["taken", "branch", "reverted", "dropped", "lost"]
AT_HAND = ("taken", "branch")
REJECTED = ("reverted", "dropped")


def judge(in_base: Found | None, on_branch: Found | None, dropped: bool) -> Whereabouts:
    """Git has the last word, since a drop may have failed, or been undone by hand."""
    if any(found and found.reverted for found in (in_base, on_branch)):
        return "reverted"
    if in_base or on_branch:
        return "taken" if in_base else "branch"
    return "dropped" if dropped else "lost"


def of(known: Known, ancestry: Ancestry) -> Whereabouts:
    if known.is_carried:
        return "branch"
    on_own_branch = Found(known.commit) if (f"refs/heads/{known.branch}", known.commit) in ancestry.holds else None
    return judge(ancestry.in_base.get(known.commit), ancestry.on_branch.get(known.commit, on_own_branch), known.dropped)
