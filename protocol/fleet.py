"""What home and a worker tell each other.

Each frame says how all their business stands, and never what has changed. So any frame may be lost or come twice,
the newest is all that counts, and neither side needs more than its own log to say it again.
"""

import msgspec

from protocol.events import agents, files, mail, pulls, safeguards, tasks, turns
from protocol.events.base import Value
from protocol.events.budget import QuotaShared
from protocol.events.fleet import Capacity, Instruction, Progress, TaskDelivered
from protocol.events.tasks import Check, Limits, Terms

# The texts that an assignment cites.
Text = (
    tasks.TaskAdded | tasks.SpecReplaced | tasks.TaskNoted | tasks.PlanDrafted | tasks.PlanApproved
    | files.CheckFinished | pulls.RoundBegan
)  # fmt: skip
# All that a worker can put into home's log.
Copied = (
    tasks.TaskStarted | tasks.PlanDrafted | tasks.PlanCriticised | tasks.PlanApproved | tasks.TaskReported
    | tasks.TaskRemarked | tasks.VerdictGiven | tasks.ReviewVoided | tasks.ChangesRequested | tasks.TaskSentBack
    | tasks.TaskAccepted | tasks.TaskPassed | tasks.ReviewPassed | tasks.TaskNudged | tasks.TaskParked
    | tasks.TaskUnparked | files.SnapshotTaken | files.FilesLeftOut | files.ChangesSetAside | files.WorktreeReset
    | files.CheckStarted | files.CheckFinished | files.SetupRequested | files.SetupTried | files.JobRetried
    | files.ChecksVoided | files.ChecksFailed | files.ReviewOpened | files.MergeQueued | files.TaskRebased
    | files.BaselineReused | safeguards.IgnoredFilesSeen | safeguards.OldTestsDue | safeguards.OldTestsRan
    | TaskDelivered | agents.AgentJoined | agents.AgentLeft | mail.MessageQueued | turns.TokensSpent
    | turns.TurnEnded
)  # fmt: skip


class Frame(Value, frozen=True, kw_only=True, omit_defaults=True):
    """The sender's `log` stood at `seq`. Of two frames with the same, the one with the higher `count` is newer."""

    log: str = ""
    seq: int = 0
    count: int = 0


class Conditions(Value, frozen=True):
    terms: Terms
    checks: tuple[Check, ...]
    limits: Limits


class Brief(Value, frozen=True):
    """The grant: all that a fresh builder needs. The first of the `texts` is the spec.

    A task that `is_rework` was built before. If it `is_round` of a pull request, its checks may fail at the start, and
    it may turn out to need no change.
    """

    base: str
    texts: tuple[Text, ...]
    name: str = ""
    seed: str = ""
    came_after: tuple[str, ...] = ()
    is_rework: bool = False
    is_round: bool = False


class Step(Value, frozen=True):
    """The instruction of this `number`, with the `texts` that it cites."""

    number: int
    instruction: Instruction
    texts: tuple[Text, ...] = ()


class Assignment(Value, frozen=True, kw_only=True, omit_defaults=True):
    """An offer, until it is `granted`. The `brief` comes along until the worker has spoken of the task.

    Home has the task's events through `copied`. `until` is by home's clock.
    """

    task: str
    attempt: int
    builder: str
    conditions: Conditions
    granted: bool = False
    brief: Brief | None = None
    steps: tuple[Step, ...] = ()
    copied: int = 0
    may_run: bool = False
    halted: str = ""
    until: float = 0
    no_input: bool = False


class Assignments(Frame, frozen=True, kw_only=True):
    """From home. A task that is not among them is not the worker's. With `now`, a deadline is a duration."""

    tasks: tuple[Assignment, ...] = ()
    paused: tuple[str, ...] = ()
    shares: tuple[QuotaShared, ...] = ()
    now: float = 0


class Copy(Value, frozen=True):
    seq: int
    event: Copied


class Wait(Value, frozen=True):
    """An entry of the worker's inbox."""

    id: str
    kind: str
    text: str
    agent: str = ""
    grant: str = ""


class Answer(Value, frozen=True, omit_defaults=True):
    """To an offer or a grant. A claim names the rights that are `withheld`, and a refusal its `reason`."""

    task: str
    attempt: int
    word: str  # `claim`, `busy`, `forgotten` or `refused`
    reason: str = ""
    withheld: tuple[str, ...] = ()


class Holding(Value, frozen=True, omit_defaults=True):
    """The task's events `after` that place. Only with the last of them come its `progress` and `waits`."""

    task: str
    attempt: int
    after: int
    copies: tuple[Copy, ...] = ()
    progress: Progress | None = None
    waits: tuple[Wait, ...] = ()


class Bulletin(Frame, frozen=True, kw_only=True):
    """From a worker, which has seen home's log as far as `seen`."""

    capacity: Capacity
    answers: tuple[Answer, ...] = ()
    holdings: tuple[Holding, ...] = ()
    seen: int = 0


encode = msgspec.json.Encoder().encode
