"""What the state holds of an open task, and of a run."""

from typing import Literal

from msgspec import Struct, field

from protocol.events.agents import Access, Role
from protocol.events.files import CheckOutcome, Purpose
from protocol.events.tasks import Check, Limits, Outcome, ParkCause, Terms, Verdict

Step = Literal["draft", "queued", "planning", "building", "checking", "reviewing", "merging"]
# `deadline` lets a task come to a clean point. `interrupted` stops it where it is.
Halt = Literal["", "deadline", "interrupted"]


class AllowanceUse(Struct):
    """What has been used of the present allowance."""

    tokens: int = 0
    turns: int = 0
    warned: bool = False


class Move(Struct, frozen=True):
    """Who is to act, and as what."""

    role: Role
    member: str


class Merge(Struct):
    """One try at a merge. It is checked, then `intended`, then done; or it has `failed`, and goes back."""

    commit: str = ""
    branch: str = ""
    tip: str | None = None
    candidate: str = ""
    intended: bool = False
    failed: bool = False


class Task(Struct):
    id: str
    seq: int  # Where its spec is.
    title: str
    by: str
    criteria: tuple[str, ...]
    checks: tuple[Check, ...]
    limits: Limits
    since: float
    terms: Terms = field(default_factory=Terms)
    name: str = ""
    digest: str = ""  # Of its spec.
    root: str = ""
    step: Step = "draft"
    # Its place in the queue.
    run: str = ""
    after: list[str] = []
    running: bool = False
    halted: Halt = ""
    parked: ParkCause | Literal[""] = ""
    # Its crew, by member.
    builder: str = ""
    reviewers: list[str] = []
    passed_from: str = ""
    sessions: dict[str, str] = {}  # By role and member.
    session_count: int = 0
    # Its files.
    cwd: str = ""
    base: str | None = None
    start: str = ""
    snapshot: str = ""
    snapshot_seq: int = 0
    stale: bool = False
    astray: bool = False  # Its worktree holds changes that were set aside.
    lost: bool = False  # Its worktree has been deleted.
    authors: tuple[str, ...] = ()  # Who may have made the last change.
    left_by_checks: list[str] = []
    left_by_reviewers: list[str] = []
    guarded: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    # What is proven of that snapshot.
    results: dict[Purpose, dict[str, CheckOutcome]] = {}
    reviewed: str = ""
    once_approved: str = ""  # An earlier snapshot that its reviewers approved, if it has not been reworked since.
    verdicts: dict[str, Verdict] = {}
    judge: str = ""  # Whose verdict awaits a snapshot.
    accepted: bool = False
    merge: Merge | None = None
    # The move that it waits for.
    unprompted: bool = False
    prompt: str = ""  # The message that asks for it.
    abridged: bool = False  # That message leaves out what the agent was told before.
    turn_over: bool = False  # A turn has ended since that message arrived.
    progressed: bool = False  # And it changed the files, or was cut short.
    nudges: int = 0
    words: str = ""  # The start of the agent's last words.
    plan_words: str = ""
    # What counts towards its limits.
    reviews: int = 0
    rounds: int = 0  # Reviews since the person last let it go on.
    failed_runs: int = 0
    voided_runs: int = 0
    retried_jobs: int = 0  # In this step.
    failed_merges: int = 0
    set_aside: bool = False
    reworked: bool = False
    spend: AllowanceUse = field(default_factory=AllowanceUse)
    # Where the texts are that the next prompt cites.
    notes: list[int] = []
    plan: int = 0
    critique: int = 0
    old_plan: tuple[int, ...] = ()
    baseline: list[int] = []
    report: int = 0
    runs: dict[str, int] = {}
    failures: list[int] = []
    review: int = 0
    findings: list[int] = []
    old_findings: list[int] = []
    checkpoint: int = 0

    @property
    def has_sessions(self) -> bool:
        return self.terms.kind != "in_place"

    @property
    def in_worktree(self) -> bool:
        return self.terms.kind == "worktree"

    @property
    def takes_tree(self) -> bool:
        """It changes the person's own files, as one task at a time may."""
        return self.terms.kind in ("in_place", "fix")

    @property
    def has_begun(self) -> bool:
        return self.step not in ("draft", "queued")

    @property
    def left_out(self) -> tuple[str, ...]:
        return (*self.left_by_checks, *self.left_by_reviewers)

    @property
    def panel(self) -> list[str]:
        """Who must approve. Nobody's word is enough for its own edit, so the builder reviews a reviewer's."""
        edited = any(self.agent_for(Move("reviewer", member)) in self.authors for member in self.reviewers)
        return [*self.reviewers, self.builder] if edited and self.builder not in self.reviewers else self.reviewers

    @property
    def move(self) -> Move | None:
        if self.step == "planning" and not self.critique:
            return Move("planner", self.reviewers[0] if self.plan else self.builder)
        if self.step == "building":
            return Move("builder", self.builder)
        if self.step == "reviewing" and not (self.judge or self.astray):
            return next((Move("reviewer", member) for member in self.panel if member not in self.verdicts), None)
        return None

    def agent_for(self, move: Move) -> str:
        """Empty while the session that it needs has not joined."""
        if self.has_sessions or move.role == "planner":
            return self.sessions.get(f"{move.role}:{move.member}", "")
        return move.member

    @property
    def actor(self) -> str:
        """The agent whose move it is, if any."""
        return self.agent_for(move) if (move := self.move) else ""

    @property
    def crew(self) -> list[str]:
        """The agents that work on it."""
        members = [] if self.has_sessions or not self.has_begun else [self.builder, *self.reviewers]
        return [*members, *self.sessions.values()]


class Run(Struct):
    id: str
    pid: int = 0
    jobs: int = 0
    until: float = 0
    no_input: bool = False
    access: Access = field(default_factory=Access)
    tasks: dict[str, Outcome | None] = {}  # Those that were asked for, and how they ended.
    open: dict[str, None] = {}  # With their follow-ups.
    expired: bool = False
    stalled: str = ""
