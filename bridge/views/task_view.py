"""A task as a value, which is also what `--json` prints. docs/json.md says what each field holds."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import asdict

from bridge.core.tasks.description import Description
from protocol.events.base import Value
from protocol.events.files import BrokenTests, CheckOutcome, FileChange, GuardedChange
from protocol.events.pulls import CiVerdict, PullObstacle
from protocol.events.tasks import Check, Criterion, Finding, Outcome, Result, TaskKind, Verdict


class JudgedCriterion(Criterion, frozen=True):
    passed: bool | None = None
    note: str = ""


class SignedFinding(Finding, frozen=True):
    reviewer: str = ""


class OpenFinding(SignedFinding, frozen=True):
    round: int = 0  # The review that last raised it.


class Session(Value, frozen=True):
    name: str
    member: str
    role: str
    model: str | None
    effort: str | None
    joined_at: float
    left_at: float | None = None


class Handover(Value, frozen=True):
    at: float
    role: Literal["builder", "reviewer"]
    former: str = field(name="from")
    to: str


class Attempt(Value, frozen=True):
    """A worker had the task, less the rights that its owner has `withheld`. With a `cause`, it was taken back."""

    at: float
    machine: str
    withheld: tuple[str, ...] = ()
    cause: str | None = None
    reason: str = ""


class Author(Value, frozen=True):
    agents: tuple[str, ...]
    role: str  # `builder`, `reviewer` or `other`.
    files: tuple[str, ...]


class LeftOut(Value, frozen=True):
    path: str
    by: str | None = None  # A reviewer. With none, a check left it.


class SetAside(Value, frozen=True):
    at: float
    reviewer: str
    snapshot: str
    files: tuple[str, ...]


class Note(Value, frozen=True):
    at: float
    text: str


class Plan(Value, frozen=True):
    text: str
    by: str
    criticism: str | None = None
    critic: str | None = None
    approved_at: float | None = None
    edited: bool = False


class Review(Value, frozen=True):
    round: int
    at: float
    tree: str
    since: str | None


class Judgement(Value, frozen=True):
    round: int
    at: float
    reviewer: str
    verdict: Verdict | Literal["voided"]
    summary: str = ""
    results: tuple[Result, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def signed_findings(self) -> list[OpenFinding]:
        return [OpenFinding(**asdict(each), reviewer=self.reviewer, round=self.round) for each in self.findings]


class CheckRun(Value, frozen=True):
    """One with no result is `running`, or `incomplete` once its task has stopped or its daemon is gone."""

    label: str
    at: float
    input_hash: str = ""
    tree: str = ""
    outcome: CheckOutcome | Literal["running", "incomplete"] = "incomplete"
    exit_code: int | None = None
    seconds: float | None = None
    output: str = ""
    changed: tuple[str, ...] = ()
    voided: bool = False
    flaky: bool = False
    skipped: int | None = None
    by: str | None = None  # The agent that asked for it,
    command: str | None = None  # and its own command, if it gave one.


class FailedMerge(Value, frozen=True):
    at: float
    tip: str | None
    conflicts: tuple[str, ...]


class EarlierEnd(Value, frozen=True):
    outcome: Outcome | None
    ended_at: float | None
    branch: str | None
    commit: str | None


class IssueView(Value, frozen=True):
    number: int
    url: str
    withdrawn: str | None = None  # `closed` or `unlabelled`.


class PullView(Value, frozen=True, kw_only=True):
    """`ci` is that of its `head`. The checks and the review speak for `pushed`, our own last commit there."""

    url: str | None
    number: int | None
    state: str  # `unopened`, `open`, `merged` or `closed`.
    draft: bool
    branch: str
    base: str
    stacked_on: int | None
    head: str | None
    pushed: str | None
    has_others: bool  # Somebody else has committed to it.
    is_behind: bool  # Approved work has yet to be pushed.
    ci: CiVerdict | None
    ci_checks: tuple[str, ...]  # Those that fail, or else those that have not ended.
    obstacle: PullObstacle | None

    @property
    def is_to_take(self) -> bool:
        return self.state in ("unopened", "open")


class Standing(Struct, kw_only=True, rename="camel"):
    """Where a task stands. `state` is the step of an open task, and the outcome of one that has ended.

    The work of a merged task may be `gone`. The log knows only of a drop: `TaskWork.complete` asks git.
    """

    state: str = "draft"
    step: str | None = None
    step_since: float | None = None
    running: bool = False
    needs_you: bool = False
    parked: str | None = None
    halted: str | None = None
    waits_for: tuple[str, ...] = ()
    quota_wait: str | None = None
    provider_wait: str | None = None
    actor: str | None = None
    machine: str | None = None  # The worker that has it, or that built it.
    worker_wait: str | None = None
    run: str | None = None
    gone: Literal["dropped", "reverted", "lost"] | None = None

    @property
    def is_stopped(self) -> bool:
        """Nothing happens until the person acts."""
        return self.needs_you or bool(self.halted and not self.running)

    @property
    def built_on(self) -> str | None:
        """The worker, once its part is done."""
        return self.machine if self.step in (None, "merging") else None


class TaskView(Standing, kw_only=True):
    """Every field is immutable, so a shallow copy is a view of its own."""

    id: str
    name: str | None
    title: str
    kind: TaskKind
    by: str
    origin: str | None
    after: tuple[str, ...]
    outcome: Outcome | None = None
    # Who works on it.
    builder: str | None = None
    reviewer: str | None = None
    reviewers: tuple[str, ...] = ()
    sessions: tuple[Session, ...] = ()
    handovers: tuple[Handover, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    authors: tuple[Author, ...] = ()
    # Its files. `tree` is what the last review saw, and `snapshot` the latest that is known.
    worktree: str | None = None
    base: str | None = None
    start: str | None = None
    snapshot: str | None = None
    tree: str | None = None
    files: tuple[FileChange, ...] = ()
    guarded: tuple[GuardedChange, ...] = ()
    broken_tests: BrokenTests | None = None
    hidden_files: tuple[str, ...] = ()
    ignored_changes: tuple[str, ...] = ()
    kept_in: str | None = None
    review_cautions: tuple[str, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    caches: tuple[str, ...] = ()
    set_aside: tuple[SetAside, ...] = ()
    into: str | None
    branch: str | None = None
    commit: str | None = None
    unsigned: bool = False
    issue: IssueView | None = None
    pull: PullView | None = None
    failed_merges: tuple[FailedMerge, ...] = ()
    # What was said and proven.
    criteria: tuple[JudgedCriterion, ...]
    notes: tuple[Note, ...] = ()
    plan: Plan | None = None
    summary: str = ""
    description: Description = Description()
    round: int = 0
    reviews: tuple[Review, ...] = ()
    verdicts: tuple[Judgement, ...] = ()
    findings: tuple[SignedFinding, ...] = ()
    open_findings: tuple[OpenFinding, ...] = ()
    approved_by: tuple[str, ...] = ()
    checks: tuple[Check, ...]
    setup_runs: tuple[CheckRun, ...] = ()
    requested_setups: tuple[CheckRun, ...] = ()
    baseline_runs: tuple[CheckRun, ...] = ()
    check_runs: tuple[CheckRun, ...] = ()
    old_test_runs: tuple[CheckRun, ...] = ()
    merge_runs: tuple[CheckRun, ...] = ()
    added_at: float
    started_at: float | None = None
    accepted_at: float | None = None
    ended_at: float | None = None
    earlier_ends: tuple[EarlierEnd, ...] = ()
    # The log cannot say these: `TaskWork.complete` looks at the files.
    approval_holds: bool | UnsetType | None = UNSET
    changed_since_approval: tuple[str, ...] | UnsetType = UNSET
    # It may be a megabyte, so only the export of one task has it.
    spec: str | UnsetType = UNSET

    @property
    def is_merged(self) -> bool:
        """Its work is a commit, and is not known to be gone."""
        return bool(self.commit and not self.gone)
