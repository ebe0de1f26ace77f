"""What a workspace found when it carried out a job."""

from typing import Literal

from msgspec import Struct

from protocol.events.files import CheckOutcome, Clash, FileChange, GuardedChange
from protocol.events.tasks import EarlierCommit

# An event names at most this many files, where it only tells of them.
NAMED_FILES = 200


class Changes(Struct, frozen=True):
    """`added` may name a whole new directory."""

    added: tuple[str, ...] = ()
    altered: tuple[str, ...] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        return (*self.altered, *self.added)[:NAMED_FILES]


class Prepared(Struct, frozen=True):
    """`snapshot` has the work of a task that carries a commit, or is reopened in the person's files."""

    cwd: str
    base: str | None
    start: str
    subjects: tuple[str, ...] = ()
    earlier: tuple[EarlierCommit, ...] = ()
    snapshot: str = ""


class Taken(Struct, frozen=True):
    """`changes` are from the task's snapshot, or from its start if it has none.

    Git ignores the `hidden` new source files, which have copies in `kept_in`, and those of the `ignored_changes`.
    """

    snapshot: str
    changes: Changes
    caches: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    ignored_changes: tuple[str, ...] = ()
    kept_in: str = ""


class Checked(Struct, frozen=True):
    """The check began on `snapshot`, and `changes` came with it."""

    outcome: CheckOutcome
    exit_code: int | None
    output: str
    seconds: float
    snapshot: str = ""
    changes: Changes = Changes()


class TriedOldTests(Struct, frozen=True):
    """The `run`'s changes are those to the work. One that `fails_anyway` does so with the new tests too."""

    run: Checked
    fails_anyway: bool = False


class Diffed(Struct, frozen=True):
    """`news` is the diff from the snapshot that was last reviewed. `marked` still have conflict markers.

    `copies` says which files hold which of the person's secrets. The `swappable` tests have old versions to be run.
    """

    diff: str
    files: tuple[FileChange, ...] = ()
    guarded: tuple[GuardedChange, ...] = ()
    protected: tuple[str, ...] = ()
    marked: tuple[str, ...] = ()
    news: str = ""
    withheld: tuple[str, ...] = ()
    exposed: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    swappable: tuple[str, ...] = ()
    too_big: tuple[str, ...] = ()


class Cleaned(Struct, frozen=True):
    moved: tuple[str, ...] = ()
    to: str = ""
    needs_setup: bool = False


class Built(Struct, frozen=True):
    """With `conflicts` there is no `candidate`. With no branch to merge into, the candidate is the commit itself."""

    commit: str
    branch: str
    tip: str | None
    candidate: str
    conflicts: tuple[str, ...] = ()
    unsigned: bool = False
    is_there: bool = False  # The branch has this carried work already, as the `candidate`.
    empty: bool = False
    taken_by: str = ""  # The commit by which the branch has the one that this work `replaces`.


class Moved(Struct, frozen=True):
    how: Literal["moved", "stale", "checked_out"]
    kept: str = ""  # The ref that has the tip from before a reset.


class Rebased(Struct, frozen=True):
    base: str
    start: str
    snapshot: str
    conflicts: tuple[str, ...] = ()
    clashes: tuple[Clash, ...] = ()
    met: tuple[EarlierCommit, ...] = ()


class Done(Struct, frozen=True):
    """All that `Reset`, `Rebuild` and `Remove` have to say."""


class TreeLost(Struct, frozen=True):
    """The task's worktree has been deleted."""


class CandidateLost(Struct, frozen=True):
    """The tree in which merges are checked is not as the job says."""


class Blocked(Struct, frozen=True):
    """The job cannot begin yet. `text` says why, if the person should know."""

    text: str = ""


class Failed(Struct, frozen=True):
    """`text` gives the cause and the remedy."""

    text: str


JobResult = (
    Prepared
    | Taken
    | Checked
    | TriedOldTests
    | Diffed
    | Cleaned
    | Built
    | Moved
    | Rebased
    | Done
    | TreeLost
    | CandidateLost
    | Blocked
    | Failed
)
