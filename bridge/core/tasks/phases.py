"""The phases of a task, each with only its own data, and the one table of the events that lead from one to another."""

from typing import ClassVar, Literal

from msgspec import Struct, field

from protocol.events import files, tasks
from protocol.events.base import Event
from protocol.events.files import CheckOutcome

Step = Literal["draft", "queued", "planning", "building", "checking", "reviewing", "merging"]
# How each check ended, by its label.
Results = dict[str, CheckOutcome]


class Request(Struct):
    """How it stands with the move that a task waits for."""

    prompt: str = ""  # The message that asks for it.
    first_seq: int = 0  # Where the first such message is. Any earlier one asked for another move.
    abridged: bool = False  # That message leaves out what the agent was told before.
    turn_over: bool = False  # A turn has ended since that message arrived.
    progressed: bool = False  # And it changed the files, or was cut short.
    nudges: int = 0
    words: str = ""  # The start of the agent's last words.
    error: str = ""  # Why its last turn failed, if it did.


class Candidate(Struct):
    """The task's `commit`, on its own `branch`, and the `id` of the same work on top of `tip`.

    The results belong to it, so none can speak for another candidate.
    """

    commit: str
    branch: str
    tip: str | None
    id: str
    results: Results = {}
    stage: Literal["checking", "intended", "failed"] = "checking"
    conflicts: tuple[str, ...] = ()
    touched: list[str] = []  # What its set-up and checks have written so far. A new directory stands for its files.
    behind: str = ""  # The task whose candidate is its `tip`, until the branch is there.
    slot: int = 0  # Of the tree in which it is checked.
    left: list[str] = []  # The files that its checks have added,
    skipped: dict[str, int | None] = {}  # and how many tests each has skipped.

    @property
    def has_failed(self) -> bool:
        return bool(self.conflicts) or any(outcome != "passed" for outcome in self.results.values())

    def has_touched(self, path: str) -> bool:
        return any(path == each or (each.endswith("/") and path.startswith(each)) for each in self.touched)

    @property
    def is_bare(self) -> bool:
        """It is the tip itself, checked only to learn whose fault a failure is."""
        return self.id == self.tip != self.commit


class Phase(Struct, tag=True):
    step: ClassVar[Step]
    since: float
    retries: int = 0  # Of jobs that failed through no fault of the work.

    def restart(self, at: float) -> None:
        self.since, self.retries = at, 0


class Asking(Phase):
    """A phase in which agents have the move."""

    request: Request = field(default_factory=Request)
    opening: bool = False  # No agent has been asked for anything yet.

    def restart(self, at: float) -> None:
        super().restart(at)
        self.request = Request()


class Draft(Phase):
    step = "draft"


class Queued(Phase):
    step = "queued"


class Planning(Asking):
    step = "planning"
    words: str = ""  # The start of the plan.
    critique: int = 0
    refused: tuple[int, ...] = ()  # Where the plan is that the person sent back, and its critique.


class Building(Asking):
    step = "building"
    conflicts: tuple[str, ...] = ()
    clashes: tuple[files.Clash, ...] = ()
    sent_back: tasks.TaskSentBack | None = None


class Checking(Phase):
    step = "checking"


class Reviewing(Asking):
    step = "reviewing"
    pending: str = ""  # The member whose verdict awaits a snapshot.


class Landing(Phase):
    """With no `candidate`, it waits for its turn."""

    step = "merging"
    candidate: Candidate | None = None
    checked_out: bool = False  # Whether its branch was checked out at the last try.
    delivered: str = ""  # The commit that a worker has for home.


AnyPhase = Draft | Queued | Planning | Building | Checking | Reviewing | Landing
# A task starts with a plan, with work that exists already, with a commit to carry, or else with its build.
Trigger = type[Event] | tuple[type[Event], Literal["plan", "work", "commit"]]

# `TaskEnded` ends a task in any phase. An event of this table does nothing in a phase whose row lacks it.
TRANSITIONS: dict[type[AnyPhase], dict[Trigger, type[AnyPhase]]] = {
    Draft: {tasks.TaskQueued: Queued, tasks.SpecReplaced: Draft},
    Queued: {
        tasks.TaskQueued: Queued,
        tasks.SpecReplaced: Queued,
        tasks.TaskStarted: Building,
        (tasks.TaskStarted, "plan"): Planning,
        (tasks.TaskStarted, "work"): Checking,
        (tasks.TaskStarted, "commit"): Landing,
    },
    Planning: {
        tasks.TaskQueued: Planning,
        tasks.SpecReplaced: Planning,
        tasks.PlanApproved: Building,
        tasks.TaskRewound: Queued,
    },
    Building: {
        tasks.TaskQueued: Building,
        tasks.SpecReplaced: Building,
        tasks.TaskRewound: Queued,
        tasks.TaskReported: Checking,
        files.TaskRebased: Building,
        files.MergeQueued: Landing,  # On the person's word alone, as from `Checking`.
    },
    Checking: {
        tasks.TaskQueued: Checking,
        tasks.SpecReplaced: Building,
        tasks.TaskReported: Checking,
        files.ChecksVoided: Checking,
        files.ChecksFailed: Building,
        files.ReviewOpened: Reviewing,
        tasks.TaskSentBack: Building,
        files.MergeQueued: Landing,
    },
    Reviewing: {
        tasks.TaskQueued: Reviewing,
        tasks.SpecReplaced: Building,
        tasks.TaskReported: Reviewing,
        files.ChecksVoided: Checking,
        files.ChecksFailed: Building,
        tasks.ReviewVoided: Checking,
        tasks.ChangesRequested: Building,
        tasks.TaskSentBack: Building,
        files.MergeQueued: Landing,
    },
    Landing: {
        tasks.TaskQueued: Landing,
        tasks.SpecReplaced: Building,
        files.MergeQueued: Landing,
        files.TaskRebased: Building,
        tasks.TaskSentBack: Building,
    },
}
MOVING_EVENTS = frozenset(trigger for row in TRANSITIONS.values() for trigger in row if isinstance(trigger, type))
