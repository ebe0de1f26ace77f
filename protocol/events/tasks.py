"""Tasks: what is asked, who works on it, and what they say of it."""

from typing import Literal

from msgspec import field

from protocol.events.agents import Access
from protocol.events.base import Event, Value
from protocol.settings import Tier

# `in_place` is built by the team's members in the person's directory, and `worktree` by fresh sessions in a tree of
# its own. `review` has fresh sessions judge the changes that exist, and `fix` also mend them.
TaskKind = Literal["in_place", "worktree", "review", "fix"]
Lane = Literal["setup", "static", "behavior"]
# `accepted` is the person's word, never a review's. Only a task of the kind `review` can be `rejected`.
Outcome = Literal["approved", "accepted", "rejected", "cancelled"]
Verdict = Literal["approved", "changes_requested", "not_run"]
ParkCause = Literal[
    "round_limit", "check_limit", "follow_up_limit", "no_report", "no_verdict", "unsettled", "dependency", "plan",
    "check_unavailable", "setup_failed", "merge_blocked", "no_change", "too_big", "red_base", "parents", "no_worker",
    "taken",
]  # fmt: skip
# The person's `note` came after the last review; git ignores its `hidden` files; the person has not accepted it with
# `no_change`, or with files that are `too_big`; or it begins with the `findings` of an earlier review.
SendBackCause = Literal["note", "hidden", "no_change", "too_big", "findings"]


class Criterion(Value, frozen=True):
    id: str
    text: str
    body: str = ""


class Check(Value, frozen=True):
    label: str
    command: str
    lane: Lane = "behavior"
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


class Terms(Value, frozen=True, omit_defaults=True):
    """Where, by whom and with what rights a task is worked on.

    A worktree starts from the tip of `into`, or from the commit `base` while there is no such branch. A review
    covers what has changed since `base`. `fallback` is a member that may take the work of a paused account.
    With `red_base`, the work is meant to make checks pass that fail before it.
    """

    kind: TaskKind = "in_place"
    base: str = ""
    into: str = ""
    reviewers: tuple[str, ...] = ()
    fallback: str = ""
    plan: bool = False
    protect: tuple[str, ...] = ()
    access: Access = Access()
    builder_model: Tier = Tier()
    reviewer_model: Tier = Tier()
    mends: tuple[int, ...] = ()  # Where the verdicts are whose findings a `fix` begins with.
    red_base: bool = False
    signoff: bool = False
    pr: str = ""  # The branch on the forge for which its work becomes a pull request.
    draft: bool = False


class EarlierCommit(Value, frozen=True):
    """A commit under a task's work. One with no `task` is the person's."""

    id: str
    task: str
    title: str
    summary: str = ""
    files: tuple[str, ...] = ()
    more_files: int = 0


class CheckRegistered(Event, frozen=True, tag="check.registered"):
    check: Check


class CheckRemoved(Event, frozen=True, tag="check.removed"):
    label: str


class TaskAdded(Event, frozen=True, tag="task.added"):
    """`origin` is the task that this one follows up, and `root` the first of that line.

    `name` is what its backlog calls it, and `after` lists the tasks that it waits for. Those that it `builds_on` had
    been merged already, and go by name or id.
    """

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
    terms: Terms = Terms()
    name: str = ""
    after: tuple[str, ...] = ()
    run: str = ""
    builds_on: tuple[str, ...] = ()


class TaskAmended(Event, frozen=True, tag="task.amended"):
    """The task's checks and limits from now on. None leaves the rest as it is."""

    task: str
    checks: tuple[Check, ...]
    limits: Limits
    terms: Terms | None = None
    after: tuple[str, ...] | None = None


class SpecReplaced(Event, frozen=True, tag="task.respecified"):
    task: str
    title: str
    spec: str
    criteria: tuple[Criterion, ...]


class TaskNoted(Event, frozen=True, tag="task.noted"):
    """The person's word to all who work on the task."""

    task: str
    text: str


class TaskReopened(Event, frozen=True, tag="task.reopened"):
    """A task that had ended is queued again. `spec` and `notes` say where its texts are.

    With `start`, the work so far stays part of it. `sessions` is how many it has had, so that no name comes twice.
    """

    task: str
    spec: int
    title: str
    criteria: tuple[str, ...]
    checks: tuple[Check, ...]
    limits: Limits
    terms: Terms
    builder: str
    name: str = ""
    notes: tuple[int, ...] = ()
    base: str | None = None
    start: str = ""
    snapshot: str = ""
    sessions: int = 0
    digest: str = ""
    left_out: tuple[str, ...] = ()
    reports: tuple[int, ...] = ()


class TaskQueued(Event, frozen=True, tag="task.queued"):
    task: str
    builder: str = ""


class TaskScheduled(Event, frozen=True, tag="task.scheduled"):
    """It may go on, and counts among its run's jobs."""

    task: str


class TaskSuspended(Event, frozen=True, tag="task.suspended"):
    """It makes room for another while it waits, and its sessions stop."""

    task: str


class TaskStarted(Event, frozen=True, tag="task.started"):
    """Its work is what changes from the snapshot `start`. With no `reviewers`, whom the builder reports to reviews.

    `subjects` show the style of the repository's commits, and `earlier` is what the tasks before it did.
    """

    task: str
    builder: str
    base: str | None
    start: str = ""
    cwd: str = ""
    reviewers: tuple[str, ...] = ()
    subjects: tuple[str, ...] = ()
    earlier: tuple[EarlierCommit, ...] = ()


class TaskRewound(Event, frozen=True, tag="task.rewound"):
    """It never got past its set-up or first checks, and is queued again. `base` replaces that of its terms."""

    task: str
    base: str


class PlanDrafted(Event, frozen=True, tag="plan.drafted"):
    task: str
    agent: str
    text: str


class PlanCriticised(Event, frozen=True, tag="plan.criticised"):
    task: str
    agent: str
    text: str


class PlanApproved(Event, frozen=True, tag="plan.approved"):
    """`text` is the plan, if the person edited it."""

    task: str
    text: str = ""


class TaskReported(Event, frozen=True, tag="task.reported"):
    """`kept` were left by a check, and are part of the work from now on."""

    task: str
    agent: str
    summary: str
    key: str = ""
    kept: tuple[str, ...] = ()
    commit_message: str = ""


class TaskRemarked(Event, frozen=True, tag="task.remarked"):
    """The last words of a turn on the task."""

    task: str
    agent: str
    text: str


class VerdictGiven(Event, frozen=True, tag="review.verdict"):
    """`tree` is the snapshot that was judged. It counts once the reviewer is at rest, and the files still match."""

    task: str
    reviewer: str
    verdict: Verdict
    summary: str = ""
    results: tuple[Result, ...] = ()
    findings: tuple[Finding, ...] = ()
    key: str = ""
    tree: str = ""


class ReviewVoided(Event, frozen=True, tag="review.voided"):
    """The files changed under the review, so they are checked and reviewed again."""

    task: str
    reviewer: str
    key: str = ""
    tree: str = ""


class ChangesRequested(Event, frozen=True, tag="task.changes_requested"):
    """Every reviewer has spoken, and not all of them approve."""

    task: str


class TaskSentBack(Event, frozen=True, tag="task.sent_back"):
    """The builder gets the task again, though no check has failed and no review of its own asks for that."""

    task: str
    cause: SendBackCause = "note"
    paths: tuple[str, ...] = ()


class TaskAccepted(Event, frozen=True, tag="task.accepted"):
    """The person takes the work as it is."""

    task: str


class TaskPassed(Event, frozen=True, tag="task.passed"):
    """Another member builds it. If that one was to review, the two swap."""

    task: str
    builder: str
    checkpoint: int = 0


class ReviewPassed(Event, frozen=True, tag="review.passed"):
    task: str
    reviewer: str
    successor: str = field(name="heir")


class TaskNudged(Event, frozen=True, tag="task.nudged"):
    task: str


class TaskParked(Event, frozen=True, tag="task.parked"):
    """It waits for the person."""

    task: str
    cause: ParkCause


class TaskUnparked(Event, frozen=True, tag="task.unparked"):
    task: str


class TaskEnded(Event, frozen=True, tag="task.ended"):
    """`snapshot` is the work as it ended. `commit` holds it on `branch`, if it was built in a worktree."""

    task: str
    outcome: Outcome
    snapshot: str = ""
    commit: str = ""
    branch: str = ""
