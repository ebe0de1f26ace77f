"""What came of an order. Exit 0 says that all that the person gets is what was checked and reviewed."""

from collections.abc import Sequence

from msgspec import Struct

from bridge.core.tasks.runs import OUTCOMES, worst_of
from protocol.events.tasks import Outcome, TaskKind

# By the reason for which a run stopped. Every other reason waits for the person.
STATUSES = {"approved": 0, "interrupted": 130} | dict.fromkeys(
    ("accepted", "changed", "rejected", "cancelled", "closed", "killed", "restarts"), 1
)
NEEDS_YOU = 3


class Worked(Struct, frozen=True, kw_only=True):
    """A task that was `asked` for, or a follow-up. It `has_changed` if the person no longer has what was approved."""

    asked: bool
    kind: TaskKind
    outcome: Outcome | None
    is_draft: bool = False
    ended_at: float = 0
    has_changed: bool = False


def status(reason: str) -> int:
    return STATUSES.get(reason, NEEDS_YOU)


def reason_for(stopped: str, tasks: Sequence[Worked], handed_on_at: float = 0) -> str:
    """`stopped` is why their run did, or empty if they had all ended before.

    Another task last began in the person's files at `handed_on_at`.
    """
    if stopped not in ("", *OUTCOMES):
        return stopped
    outcomes = [task.outcome for task in tasks if task.asked or task.outcome == "accepted"]
    if (reason := worst_of(outcomes if any(outcomes) else [stopped])) != "approved":
        return reason
    if any(not (task.outcome or task.is_draft) for task in tasks):
        return "unfinished"  # A follow-up that is built elsewhere.
    return "changed" if has_lapsed(tasks, handed_on_at if stopped else 0) else reason


def has_lapsed(tasks: Sequence[Worked], handed_on_at: float) -> bool:
    approved = [task for task in tasks if task.outcome == "approved"]
    # A follow-up's approval is of all the files, so it takes the place of its origin's.
    last = max((task for task in approved if task.kind != "worktree"), key=lambda task: task.ended_at, default=None)
    standing = [task for task in approved if task.kind == "worktree" or task is last]
    return any(task.has_changed and not was_handed_on(task, handed_on_at) for task in standing)


def was_handed_on(task: Worked, at: float) -> bool:
    """A task that waited for the person's files begins as this one ends, before its follower can look at them."""
    return task.kind == "in_place" and at > 0 and at >= task.ended_at
