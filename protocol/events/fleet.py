"""Tasks on other machines. `bridge.core.fleet` gives the theory.

An `attempt` is the place in home's log of the offer with which it began, so none comes twice.
"""

from typing import Literal

from protocol.events.base import Event, Value

# One that is `gone` has been `missing` for so long that its tasks are given away.
Whereabouts = Literal["present", "missing", "unknown", "gone"]
# The offer `lapsed`; the worker is `gone`, has `forgotten` the task, or has `refused` it or had its work refused; or
# the work is `kept`, and goes on at home.
TakeBackCause = Literal["lapsed", "gone", "forgotten", "refused", "kept"]


class AccountUse(Value, frozen=True):
    """One machine's `steps` on an account, those that are `waiting` to begin, and the `room` that it reckons with.

    Machines know that they share the account by when its windows reset and by the percentage that is used of its
    `week`, so no name of it has to leave any of them.
    """

    account: str
    resets: dict[str, float]
    steps: int = 0
    waiting: int = 0
    room: dict[str, int] = {}
    week: int = 0


class Capacity(Value, frozen=True):
    """A worker's `places` for tasks and its `members`, of whom some are `ready` for work now.

    It `may_hold` a task from its first offer until it has heard that it has none. Only its owner can end its `trouble`.
    """

    places: int = 0
    members: tuple[str, ...] = ()
    ready: tuple[str, ...] = ()
    accounts: tuple[AccountUse, ...] = ()
    may_hold: bool = False
    trouble: str = ""


class Instruction(Value, frozen=True, omit_defaults=True):
    """What a worker must do to a task once. `entry` is the id in its own inbox, and `cites` are places in home's log.

    To `merge_again`, it has the builder mend the `conflicts` with `tip`, or the cited failures there.
    """

    verb: Literal["note", "spec", "terms", "answer", "approve", "deny", "continue", "accept", "merge_again"]
    entry: str = ""
    text: str = ""
    always: bool = False
    cites: tuple[int, ...] = ()
    tip: str = ""
    conflicts: tuple[str, ...] = ()


class Progress(Value, frozen=True, omit_defaults=True):
    """What a worker's events do not say of a task. It has `heard` so many instructions.

    A task that `waits` needs no place. With a `stall`, only the person can move it.
    """

    heard: int = 0
    waits: bool = False
    stall: str = ""
    actor: str = ""
    quota_wait: str = ""
    provider_wait: str = ""


# In home's log


class WorkerSeen(Event, frozen=True, tag="worker.seen"):
    worker: str
    presence: Whereabouts


class WorkerHeard(Event, frozen=True, tag="worker.heard"):
    worker: str
    capacity: Capacity


class TaskOffered(Event, frozen=True, tag="task.offered"):
    task: str
    worker: str
    attempt: int


class TaskGranted(Event, frozen=True, tag="task.granted"):
    """The worker holds the task, and starts from the commit `base`. Its owner has `withheld` these rights."""

    task: str
    worker: str
    attempt: int
    base: str
    withheld: tuple[str, ...] = ()


class TaskTakenBack(Event, frozen=True, tag="task.taken_back"):
    """The attempt is over, and nothing of it counts from now on."""

    task: str
    worker: str
    attempt: int
    cause: TakeBackCause
    reason: str = ""


class WorkerInstructed(Event, frozen=True, tag="worker.instructed"):
    task: str
    worker: str
    instruction: Instruction


class EventsCopied(Event, frozen=True, tag="worker.copied"):
    """The `count` events before this one are the worker's. Home has the task's `through` that place in `log`."""

    task: str
    worker: str
    count: int
    log: str
    through: int


class ProgressCopied(Event, frozen=True, tag="worker.progress"):
    """As of `seq` in the worker's `log`. `entries` gives home's id for each entry of its inbox."""

    task: str
    worker: str
    log: str
    seq: int
    progress: Progress
    entries: dict[str, str] = {}


class WorkFetched(Event, frozen=True, tag="task.fetched"):
    """The commit that was delivered is in home's repository."""

    task: str
    commit: str


class WorkReceived(Event, frozen=True, tag="task.received"):
    """A worktree at home holds the `commit`, as `snapshot`. From here on it lands as any other task does."""

    task: str
    worker: str
    attempt: int
    commit: str
    cwd: str
    base: str
    start: str
    snapshot: str


class WorkReturned(Event, frozen=True, tag="task.returned"):
    """What was received goes back to its builder."""

    task: str
    worker: str
    attempt: int


# In a worker's log


class PlacesHeld(Event, frozen=True, tag="worker.places"):
    """How many of the worker's places this project has."""

    places: int


class TaskTaken(Event, frozen=True, tag="task.taken"):
    """It is built for the home whose log is `log`. `seed` is a commit with an earlier builder's work.

    `plan` and `feedback` are places in this log. The rest is as in the `Brief`.
    """

    task: str
    log: str
    attempt: int
    seed: str = ""
    plan: int = 0
    feedback: int = 0
    came_after: tuple[str, ...] = ()
    is_rework: bool = False
    is_round: bool = False


class TaskCleared(Event, frozen=True, tag="task.cleared"):
    """Whether home counts it among its run's jobs."""

    task: str
    may_run: bool


class InstructionHeard(Event, frozen=True, tag="worker.obeyed"):
    task: str


class TaskDelivered(Event, frozen=True, tag="task.delivered"):
    """`commit` holds the `snapshot`. The task stays open, since its merge may fail."""

    task: str
    commit: str
    snapshot: str


class TaskReleased(Event, frozen=True, tag="task.released"):
    """Home no longer has it built here."""

    task: str
