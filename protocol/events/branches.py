"""A run's branch from one night to the next."""

from typing import Literal

from protocol.events.base import Event
from protocol.events.tasks import Check


class ResetIntended(Event, frozen=True, tag="branch.reset_intended"):
    """The branch is to start again at `new`. Nothing joins it meanwhile.

    It is `taken` if the person has all that it held. With no `old` tip, it had been deleted.
    For the `forge`, it follows the branch of its pull request.
    """

    branch: str
    old: str | None
    new: str
    why: Literal["taken", "rebase", "drop", "forge"]


class ResetEnded(Event, frozen=True, tag="branch.reset_ended"):
    """The ref `kept` has the old tip, unless the new one holds it. With an `error`, the branch stays as it was."""

    branch: str
    kept: str = ""
    error: str = ""


class TaskDropped(Event, frozen=True, tag="task.dropped"):
    """The person rejects a task that was merged."""

    task: str


class TaskCarried(Event, frozen=True, tag="task.carried"):
    """The task's work is `commit`, which has only to be merged again, once those that it comes `after` are.

    The commit was approved, or else it is `accepted`, as the person's own are. With `as_written`, the task stands for
    nothing but that commit, and keeps its author and its message whatever becomes of it.
    """

    task: str
    commit: str
    after: tuple[str, ...] = ()
    accepted: bool = False
    as_written: bool = False


class RebaseRequested(Event, frozen=True, tag="task.rebase_requested"):
    """Before its builder is next asked for anything, the task's worktree moves to where `onto` then stands."""

    task: str
    onto: str


class ChecksRemembered(Event, frozen=True, tag="check.remembered"):
    """The set-up and checks for later tasks of this backlog or branch."""

    backlog: str
    branch: str
    checks: tuple[Check, ...]
