"""What the bridge found and did in a task's files: snapshots, checks and merges."""

from typing import Literal

from protocol.events.base import Event, Value
from protocol.events.tasks import EarlierCommit

# A check prepares a worktree, shows what failed before the build, proves the work, or proves it once merged.
Purpose = Literal["setup", "baseline", "proof", "merge"]
CheckOutcome = Literal["passed", "failed", "timeout", "unavailable"]
# The label of a command of an agent's own. None of the person's checks can have it.
COMMAND = "(your command)"


class FileChange(Value, frozen=True):
    """The counts are of lines, and unknown for a file that is never shown."""

    path: str
    status: Literal["added", "modified", "deleted"]
    added: int | None = None
    removed: int | None = None


class GuardedChange(Value, frozen=True):
    """A change to an existing file that decides what the checks prove."""

    path: str
    status: str
    why: Literal["test", "test_config", "run_by_check"]


class MoreSkipped(Value, frozen=True):
    """A check skips more tests than it did at the task's start. `before` is None if its runner did not say."""

    label: str
    before: int | None
    after: int


class BrokenTests(Value, frozen=True):
    """These `checks` pass on the work, and fail once the tests and configuration in `paths` are as they were."""

    checks: tuple[str, ...]
    paths: tuple[str, ...]


class Clash(Value, frozen=True):
    """A conflict with no lines to merge: one side lacks the file, or it is not text."""

    path: str
    merged_has_it: bool
    task_has_it: bool


class SnapshotTaken(Event, frozen=True, tag="task.snapshot"):
    """`changed` differs from the snapshot before, and `by` lists the agents that were at work in between.

    `caches` were there too, and are in no snapshot.
    """

    task: str
    snapshot: str
    changed: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    caches: tuple[str, ...] = ()


class FilesLeftOut(Event, frozen=True, tag="task.left_out"):
    """New files that a check, or the reviewer `by`, left behind. They are no part of the work."""

    task: str
    paths: tuple[str, ...]
    by: str = ""


class ChangesSetAside(Event, frozen=True, tag="task.set_aside"):
    """A worktree changed during its review. `snapshot` keeps that, and with `voids` the approval does not count."""

    task: str
    reviewer: str
    snapshot: str
    changed: tuple[str, ...]
    voids: bool = False


class WorktreeLost(Event, frozen=True, tag="worktree.lost"):
    """Somebody has deleted it. The task's sessions stop until it has been made again."""

    task: str


class WorktreeReset(Event, frozen=True, tag="worktree.reset"):
    """It holds the task's snapshot again. One that was `rebuilt` had been deleted, so it needs its set-up."""

    task: str
    rebuilt: bool = False


class WorktreeCleaned(Event, frozen=True, tag="worktree.cleaned"):
    """Before the checks, the ignored files that a merge would lack were `moved` to the directory `to`.

    With `needs_setup`, the set-up had built some of them or a manifest has changed, so it runs before the checks.
    """

    task: str
    moved: tuple[str, ...] = ()
    to: str = ""
    needs_setup: bool = False


class WorktreeRemoved(Event, frozen=True, tag="worktree.removed"):
    task: str


class CheckStarted(Event, frozen=True, tag="check.started"):
    task: str
    label: str
    input_hash: str
    tree: str
    purpose: Purpose = "proof"


class CheckFinished(Event, frozen=True, tag="check.finished"):
    """`changed` lists the files that changed while it ran, and `doubtful` the new ones that may be an agent's.

    `skipped` counts tests, if their runner says. A failure that is `retried` does not count, and a check that passes
    after one is `flaky`.
    """

    task: str
    label: str
    outcome: CheckOutcome
    exit_code: int | None
    output: str
    seconds: float
    purpose: Purpose = "proof"
    changed: tuple[str, ...] = ()
    doubtful: tuple[str, ...] = ()
    skipped: int | None = None
    retried: bool = False
    flaky: bool = False


class BaselineReused(Event, frozen=True, tag="check.reused"):
    """The checks do not run before the build, since they have passed on the same commit for the task `passed_for`."""

    task: str
    passed_for: str
    skipped: dict[str, int | None]


class SetupRequested(Event, frozen=True, tag="setup.requested"):
    """An agent has the set-up run on files that nobody has reviewed, or a `command` of its own with such rights."""

    task: str
    agent: str
    label: str
    command: str = ""


class SetupTried(Event, frozen=True, tag="setup.tried"):
    """How that ended. `tree` is the snapshot on which it ran."""

    task: str
    agent: str
    label: str
    tree: str
    outcome: CheckOutcome
    exit_code: int | None
    output: str
    seconds: float


class JobRetried(Event, frozen=True, tag="task.job_retried"):
    """Git, a set-up or a check could not do its work, perhaps only because it was killed. It is tried again."""

    task: str
    reason: str
    outage: bool = False  # A registry or a service is down, so that is after a wait.


class JobCut(Event, frozen=True, tag="task.job_cut"):
    """The daemon ended during the task's job, which the next one does again."""

    task: str


class ChecksVoided(Event, frozen=True, tag="task.checks_voided"):
    """The files changed under the checks, so all of them run again."""

    task: str


class ChecksFailed(Event, frozen=True, tag="task.checks_failed"):
    task: str


class ReviewOpened(Event, frozen=True, tag="review.opened"):
    """`tree` is the snapshot under review. `diff` runs from the task's start, or for a reviewer's edit from `since`.

    `news` is the diff from the review before, for a reviewer who still knows that one. The changes to the `withheld`
    files are in no diff or commit, for the sake of secrets. Git has stopped ignoring the `exposed` ones.
    `guarded` leaves out the changes that the old tests have cleared.
    """

    task: str
    reviewer: str
    tree: str
    diff: str
    files: tuple[FileChange, ...] = ()
    guarded: tuple[GuardedChange, ...] = ()
    since: str = ""
    news: str = ""
    withheld: tuple[str, ...] = ()
    exposed: tuple[str, ...] = ()
    more_skipped: tuple[MoreSkipped, ...] = ()
    packages: tuple[str, ...] = ()  # The new dependencies, each with its manifest.
    broken_tests: BrokenTests | None = None
    too_big: tuple[str, ...] = ()
    empty: bool = False


class MergeQueued(Event, frozen=True, tag="merge.queued"):
    """The task waits for its turn to be merged, or for another.

    Then its branch has moved or is `checked_out`, or it goes on `without` the task that was ahead of it.
    """

    task: str
    checked_out: bool = False
    without: str = ""


class MergeBegan(Event, frozen=True, tag="merge.began"):
    """The work is `commit`, on the task's own `branch`. `candidate` is the same on top of `tip`, to be checked.

    If it is `behind` a task, `tip` is that one's candidate. With `conflicts` there is no candidate. `slot` numbers the
    tree for its checks. It is `unsigned` if it lacks a signature that the person's configuration asks for.
    """

    task: str
    commit: str
    branch: str
    tip: str | None
    candidate: str
    unsigned: bool = False
    behind: str = ""
    conflicts: tuple[str, ...] = ()
    slot: int = 0


class MergeIntended(Event, frozen=True, tag="merge.intended"):
    """Committed before the branch moves, so that after a crash the branch itself tells whether it did."""

    task: str


class MergeFailed(Event, frozen=True, tag="merge.failed"):
    """The work has `conflicts` with `tip`, or with none it fails its checks there."""

    task: str
    tip: str
    conflicts: tuple[str, ...] = ()


class TaskRebased(Event, frozen=True, tag="task.rebased"):
    """The worktree holds the work on top of `base`, with markers in the `conflicts`. It has `met` those commits.

    Its merge had failed, unless the person `requested` this.
    """

    task: str
    base: str
    start: str
    snapshot: str
    conflicts: tuple[str, ...] = ()
    clashes: tuple[Clash, ...] = ()
    met: tuple[EarlierCommit, ...] = ()
    requested: bool = False
