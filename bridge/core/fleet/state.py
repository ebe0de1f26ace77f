"""What the state holds of other machines."""

from typing import Literal

from msgspec import Struct, field

from protocol.events.fleet import Capacity, Instruction, Progress, Whereabouts
from protocol.events.tasks import Check, Limits, Terms

# Between the name of a worker's session, or the id of its message, and the worker's own name.
AT = "@"


def is_elsewhere(agent: str) -> bool:
    """A worker's session is in the log, and never in the state."""
    return AT in agent


class Worker(Struct):
    presence: Whereabouts = "unknown"
    capacity: Capacity = field(default_factory=Capacity)
    lapsed_at: float = 0  # When it last let an offer lapse.


class Lease(Struct):
    """A worker's right to one task. It lasts until the task has ended, since a merge may need its builder."""

    worker: str
    attempt: int
    since: float
    stage: Literal["offered", "granted", "fetched", "received"] = "offered"
    bases: list[str] = []  # The commits that it was told to build on.
    # What the worker has been told. A number is the place of a text in the log.
    brief: list[int] = []
    told: list[int] = []
    conditions: tuple[Terms, tuple[Check, ...], Limits] | None = None
    unheard: list[Instruction] = []
    may_accept: bool = False
    run_seq: int = 0  # Where its run was last started.
    # What the worker has said.
    log: str = ""
    copied: int = 0
    seq: int = 0
    progress: Progress = field(default_factory=Progress)
    entries: dict[str, str] = {}  # Home's id of each, by the worker's.


class Trail(Struct):
    """What outlasts an attempt: the `builder` that the person named, the last `commit`, and who refused it why."""

    builder: str
    is_rework: bool = False
    commit: str = ""
    refusals: dict[str, str] = {}


class Hire(Struct):
    """On a worker: a task that it took at `seq`, from the home whose log is `log`."""

    log: str
    attempt: int
    seq: int
    is_round: bool = False
    heard: int = 0
    may_run: bool = False


class Fleet(Struct):
    is_used: bool = False
    # At home.
    workers: dict[str, Worker] = {}
    alone_since: float = 0  # Since when no worker has been present.
    leases: dict[str, Lease] = {}
    trails: dict[str, Trail] = {}
    # On a worker.
    places: int = 0
    hires: dict[str, Hire] = {}
    past: dict[str, tuple[Hire, int]] = {}  # By task: its last attempt here, and how many sessions it has had.

    def is_round(self, task: str) -> bool:
        """It goes on with a pull request, of which only home knows."""
        return task in self.hires and self.hires[task].is_round
