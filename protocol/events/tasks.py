"""Tasks, their checks and their reviews."""

from typing import Literal

from protocol.events.base import Event, Value


class Criterion(Value, frozen=True):
    id: str
    text: str
    body: str = ""


class Check(Value, frozen=True):
    label: str
    command: str
    lane: str = "behavior"
    timeout_seconds: float = 600
    unsandboxed: bool = False


class Result(Value, frozen=True):
    id: str
    passed: bool
    note: str = ""


class Finding(Value, frozen=True):
    text: str
    file: str = ""
    line: int | None = None
    severity: Literal["", "high", "medium", "low"] = ""


class Limits(Value, frozen=True):
    """One task's own limits. None leaves the setting in force."""

    tokens: int | None = None
    turns: int | None = None
    rounds: int | None = None


class CheckRegistered(Event, frozen=True, tag="check.registered"):
    check: Check


class CheckRemoved(Event, frozen=True, tag="check.removed"):
    label: str


class TaskAdded(Event, frozen=True, tag="task.added"):
    """`origin` is the task that this one follows up, and `root` the first of that line."""

    task: str
    title: str
    spec: str
    criteria: tuple[Criterion, ...]
    checks: tuple[Check, ...]
    by: str
    limits: Limits = Limits()
    origin: str = ""
    root: str = ""
    key: str = ""


class TaskAmended(Event, frozen=True, tag="task.amended"):
    """The task's checks and limits from now on."""

    task: str
    checks: tuple[Check, ...]
    limits: Limits


class TaskQueued(Event, frozen=True, tag="task.queued"):
    task: str
    builder: str = ""


class TaskStarted(Event, frozen=True, tag="task.started"):
    task: str
    builder: str
    base: str | None


class TaskReported(Event, frozen=True, tag="task.reported"):
    task: str
    agent: str
    summary: str
    key: str = ""


class CheckStarted(Event, frozen=True, tag="check.started"):
    task: str
    label: str
    input_hash: str
    tree: str


class CheckFinished(Event, frozen=True, tag="check.finished"):
    """`outcome` is `passed`, `failed`, `timeout` or `unavailable`."""

    task: str
    label: str
    outcome: str
    exit_code: int | None
    output: str
    seconds: float


class ChecksFailed(Event, frozen=True, tag="task.checks_failed"):
    task: str


class ReviewOpened(Event, frozen=True, tag="review.opened"):
    task: str
    reviewer: str
    tree: str
    diff: str


class VerdictGiven(Event, frozen=True, tag="review.verdict"):
    """`verdict` is `approved`, `changes_requested` or `not_run`."""

    task: str
    reviewer: str
    verdict: str
    summary: str = ""
    results: tuple[Result, ...] = ()
    findings: tuple[Finding, ...] = ()
    key: str = ""


class ReviewVoided(Event, frozen=True, tag="review.voided"):
    """The files changed under the review. Its reviewer made the last change, so the roles swap."""

    task: str
    reviewer: str
    key: str = ""


class TaskPassed(Event, frozen=True, tag="task.passed"):
    task: str
    builder: str
    checkpoint: int = 0


class TaskNudged(Event, frozen=True, tag="task.nudged"):
    task: str


class TaskParked(Event, frozen=True, tag="task.parked"):
    """It waits for the person. `cause` names the limit or fault."""

    task: str
    cause: str


class TaskUnparked(Event, frozen=True, tag="task.unparked"):
    task: str


class TaskEnded(Event, frozen=True, tag="task.ended"):
    """`outcome` is `approved` or `cancelled`."""

    task: str
    outcome: str


class RunStarted(Event, frozen=True, tag="run.started"):
    """An `abg run` drives this task. `birth` tells its process from a later one with the same pid."""

    task: str
    pid: int
    birth: str


class RunEnded(Event, frozen=True, tag="run.ended"):
    """`reason` is the task's outcome, the kind of entry that needs the person, `restarts` or `interrupted`."""

    task: str
    pid: int
    reason: str
