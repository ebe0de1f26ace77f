"""What the state holds of an open task, and of a run."""

from typing import Literal

from msgspec import Struct, field

from bridge.core.tasks.phases import (
    AnyPhase,
    Asking,
    Candidate,
    Landing,
    Planning,
    Request,
    Results,
    Reviewing,
    Step,
)
from protocol.events.agents import Access, Role
from protocol.events.files import Purpose
from protocol.events.tasks import Check, Limits, Outcome, ParkCause, Terms, Verdict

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


class Spec(Struct, frozen=True):
    """What is asked, and `by` whom. The text is in the event at `seq`."""

    seq: int
    title: str
    criteria: tuple[str, ...]
    digest: str
    by: str
    name: str = ""  # What its backlog calls it.
    root: str = ""  # The first task of the line that it follows up.
    as_written: str = ""  # The commit that it only stands for, whose author and message it keeps.
    issue: int = 0  # The one that it was read from.
    feedback: int = 0  # Where that from its pull request is, for which it was reopened.


class Crew(Struct):
    """By member."""

    builder: str = ""
    reviewers: list[str] = []
    passed_from: str = ""
    sessions: dict[str, str] = {}  # By role and member.
    session_count: int = 0


class Tries(Struct):
    """What has gone wrong without counting against the task."""

    failures: dict[str, tuple[str, int]] = {}  # By label: on which files a check is being retried, and how often.
    flaky: list[str] = []
    outages: int = 0  # How often in a row a check or the set-up has found a server down.
    cuts: int = 0  # Of the job `cut_attempt`.
    cut_attempt: int = 0


class Ignored(Struct):
    """What has been done to files that git ignores. The `hidden` are new source files."""

    hidden: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    moved: tuple[str, ...] = ()  # The hidden ones that were moved aside before the checks.
    told: list[tuple[str, ...]] = []  # Those for which the task has gone back to the builder, each time.


class Place(Struct, tag=True):
    """Where the files are. The work is what differs from the snapshot `start`, which is of the commit `base`."""

    cwd: str = ""
    base: str | None = None
    start: str = ""
    baseline: Results = {}
    baseline_begun: bool = False
    skipped: dict[str, int | None] = {}  # How many tests each check skipped at the start.
    left_by_checks: list[str] = []
    doubtful: list[str] = []  # New files that came during a check, while an agent was at work too.
    tries: Tries = field(default_factory=Tries)
    ignored: Ignored = field(default_factory=Ignored)


class PersonsTree(Place):
    pass


class Worktree(Place):
    setup: Results = {}
    # `changed`: it holds changes that were set aside. `lost`: it has been deleted.
    damage: Literal["", "changed", "lost"] = ""
    moves_to: str = ""  # The ref or commit onto which it is carried before the builder's next prompt.


class Remote(Worktree):
    """It is offered to this worker, or built there."""

    machine: str = ""


class Proof(Struct):
    """All that speaks for one snapshot. Another snapshot gets a new `Proof`, so nothing outlives a change."""

    snapshot: str = ""
    authors: tuple[str, ...] = ()  # Who may have made the last change.
    seq: int = 0  # When it was last seen to be the files.
    stale: bool = False  # The files may have changed since.
    earlier_writers: tuple[str, ...] = ()  # Those that had a turn since, before the present builder's.
    results: Results = {}
    approvals: list[str] = []
    skipped: dict[str, int | None] = {}
    cleaned: bool = False  # Its worktree has been rid of stale ignored files,
    needs_setup: bool = False  # and of what the set-up built.


class OldTests(Struct):
    """The `checks` on the snapshot `tree`, with the files `paths` as they were at the start."""

    tree: str = ""
    paths: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    results: Results = {}
    failures: list[int] = []


class Round(Struct):
    """What has come of the builder's latest work. It starts afresh when the task goes back to the builder."""

    objections: list[str] = []
    once_approved: str = ""  # An earlier snapshot that its reviewers approved.
    accepted: bool = False
    carried: str = ""  # The commit that it was merged as before, and that has only to be merged again.
    seed: str = ""  # The commit with an earlier builder's work, which its worktree begins with.
    left_by_reviewers: list[str] = []
    voided_runs: int = 0
    to_judge: tuple[str, ...] = ()  # Changed tests whose old versions fail.
    too_big: tuple[str, ...] = ()
    # Not in `Proof`: a formatter under its old settings changes the files, and they then return to the same snapshot.
    old_tests: OldTests = field(default_factory=OldTests)


class Counts(Struct):
    reviews: int = 0
    rounds: int = 0  # Reviews since the person last let it go on.
    failed_runs: int = 0
    failed_merges: int = 0
    reworks: int = 0
    voided_verdicts: int = 0


class Texts(Struct):
    """What the next prompt tells of. A number is the place of a text in the log."""

    notes: list[int] = []
    came_after: list[str] = []
    plan: int = 0
    baseline: list[int] = []
    started: int = 0  # If there is anything to tell of the commits before it,
    met: int = 0  # and of those that were merged ahead of it.
    subjects: tuple[str, ...] = ()
    report: int = 0
    reports: list[int] = []  # Of every round, and by any builder.
    message: int = 0  # The last report that gave a commit message.
    runs: dict[str, int] = {}
    failures: list[int] = []
    last_failure: str = ""  # For the person: the check, and the end of its output.
    review: int = 0
    reviewed: str = ""  # The snapshot that `review` shows.
    guarded: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    withheld: list[str] = []
    cleaning: int = 0  # The last that moved files aside.
    findings: list[int] = []
    old_findings: list[int] = []
    checkpoint: int = 0


class Files(Struct, frozen=True):
    """Which files a job is about: where they are, what they began as, and what they are known to be."""

    task: str
    in_worktree: bool
    base: str | None = None
    start: str = ""
    snapshot: str = ""
    left_out: tuple[str, ...] = ()
    carried: str = ""
    is_delivery: bool = False  # That commit was proven on a worker, so it must be taken in exactly.


class SpentWorktree(Struct):
    """That of a task whose work is on its own `branch`, until it is removed."""

    files: Files
    branch: str
    retries: int = 0


class Task(Struct):
    id: str
    spec: Spec
    terms: Terms
    checks: tuple[Check, ...]
    limits: Limits
    phase: AnyPhase
    crew: Crew = field(default_factory=Crew)
    place: PersonsTree | Worktree | Remote = field(default_factory=PersonsTree)
    proof: Proof = field(default_factory=Proof)
    round: Round = field(default_factory=Round)
    counts: Counts = field(default_factory=Counts)
    texts: Texts = field(default_factory=Texts)
    spend: AllowanceUse = field(default_factory=AllowanceUse)
    attempt: int = 0  # Where the event is that last gave its jobs a new start.
    # Its place in the queue.
    run: str = ""
    after: list[str] = []
    running: bool = False
    halted: Halt = ""
    parked: ParkCause | Literal[""] = ""

    @property
    def step(self) -> Step:
        return self.phase.step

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
    def venue(self) -> tuple[str, str]:
        """Where it is built, and for which branch. One command runs only tasks that share this."""
        return self.terms.kind, self.terms.into

    @property
    def ground(self) -> str:
        """What it shares with the tasks that start where it does: their branch, or the commit under their pulls."""
        return self.terms.into or (self.terms.base if self.terms.pr else "")

    @property
    def has_begun(self) -> bool:
        return self.phase.step not in ("draft", "queued")

    @property
    def is_looked_at(self) -> bool:
        """A snapshot has followed the builder's report, so a later change may be anybody's."""
        return bool(self.round.voided_runs) or (self.step != "building" and 0 < self.texts.report < self.proof.seq)

    def still_asks(self, prompt_seq: int) -> bool:
        """Whether the prompt at this place in the log is for the move that is now wanted."""
        return 0 < self.request.first_seq <= prompt_seq

    @property
    def is_opening(self) -> bool:
        """It has begun, and no agent has been asked for anything."""
        return isinstance(self.phase, Asking) and self.phase.opening

    @property
    def is_untouched(self) -> bool:
        """Its files are still those that it began with."""
        return self.is_opening and self.proof.snapshot == self.place.start

    @property
    def checked_tree(self) -> str:
        """What its checks now run on."""
        return self.candidate.id if self.candidate else self.proof.snapshot

    @property
    def request(self) -> Request:
        """A blank one, in a phase that asks no agent for anything."""
        return self.phase.request if isinstance(self.phase, Asking) else Request()

    @property
    def pending_verdict(self) -> str:
        return self.phase.pending if isinstance(self.phase, Reviewing) else ""

    @property
    def candidate(self) -> Candidate | None:
        return self.phase.candidate if isinstance(self.phase, Landing) else None

    @property
    def machine(self) -> str:
        """The worker that has it, if one does."""
        return self.place.machine if isinstance(self.place, Remote) else ""

    @property
    def delivered(self) -> str:
        return self.phase.delivered if isinstance(self.phase, Landing) else ""

    @property
    def is_moving_branch(self) -> bool:
        return self.candidate is not None and self.candidate.stage == "intended" and not self.parked

    @property
    def damage(self) -> str:
        return self.place.damage if isinstance(self.place, Worktree) else ""

    @property
    def left_out(self) -> tuple[str, ...]:
        return (*self.place.left_by_checks, *self.round.left_by_reviewers)

    @property
    def files(self) -> Files:
        place, snapshot, carried = self.place, self.proof.snapshot, self.round.carried
        carried = carried if self.has_begun else carried or self.round.seed
        return Files(self.id, self.in_worktree, place.base, place.start, snapshot, self.left_out, carried=carried)

    @property
    def moves_to(self) -> str:
        """Where its worktree goes next, if now is the time: no prompt is out that speaks of the files as they are."""
        is_time = self.step == "building" and not (self.request.prompt or self.round.accepted)
        return self.place.moves_to if is_time and isinstance(self.place, Worktree) else ""

    @property
    def is_held_back(self) -> bool:
        """Its next step needs its branch, which those that it comes after have yet to make whole again.

        On a worker the branch is home's.
        """
        needs_branch = self.step == "queued" or self.moves_to or (self.step == "merging" and not self.candidate)
        return bool((self.after and needs_branch) or self.delivered)

    def results(self, purpose: Purpose) -> Results:
        """Each kind is kept with what it speaks of: the worktree, the start, the snapshot or the candidate."""
        if purpose == "setup":
            return self.place.setup if isinstance(self.place, Worktree) else {}
        if purpose == "merge":
            return self.candidate.results if self.candidate else {}
        return self.place.baseline if purpose == "baseline" else self.proof.results

    @property
    def verdicts(self) -> dict[str, Verdict]:
        verdicts: dict[str, Verdict] = dict.fromkeys(self.proof.approvals, "approved")
        return verdicts | dict.fromkeys(self.round.objections, "changes_requested")

    @property
    def panel(self) -> list[str]:
        """Who must approve. Nobody's word is enough for its own edit, so the builder reviews a reviewer's."""
        crew, authors = self.crew, self.proof.authors
        edited = authors and any(self.agent_for(Move("reviewer", member)) in authors for member in crew.reviewers)
        return [*crew.reviewers, crew.builder] if edited and crew.builder not in crew.reviewers else crew.reviewers

    @property
    def is_proven(self) -> bool:
        """The one meaning of "approved". An objection stands even if an edit has taken its author off the panel."""
        proof = self.proof
        wanted = {check.label for check in self.checks if check.lane != "setup"} | proof.results.keys()
        passed = all(proof.results.get(label) == "passed" for label in wanted)
        return passed and not (proof.stale or self.round.objections) and set() < set(self.panel) <= {*proof.approvals}

    @property
    def move(self) -> Move | None:
        phase, crew = self.phase, self.crew
        if isinstance(phase, Planning) and not phase.critique:
            return Move("planner", crew.reviewers[0] if self.texts.plan else crew.builder)
        if phase.step == "building":
            return Move("builder", crew.builder)
        return self.next_reviewer if isinstance(phase, Reviewing) and not phase.pending else None

    @property
    def next_reviewer(self) -> Move | None:
        """None while the worktree holds what was set aside."""
        spoken = (*self.proof.approvals, *self.round.objections)
        silent = (Move("reviewer", member) for member in self.panel if member not in spoken)
        return None if self.damage == "changed" else next(silent, None)

    def agent_for(self, move: Move) -> str:
        """Empty while the session that it needs has not joined."""
        if self.has_sessions or move.role == "planner":
            return self.crew.sessions.get(f"{move.role}:{move.member}", "")
        return move.member

    @property
    def actor(self) -> str:
        """The agent whose move it is, if any."""
        return self.agent_for(move) if (move := self.move) else ""

    @property
    def agents(self) -> list[str]:
        """Those that work on it."""
        members = [] if self.has_sessions or not self.has_begun else [self.crew.builder, *self.crew.reviewers]
        return [*members, *self.crew.sessions.values()]


class GreenCommit(Struct, frozen=True):
    """What the checks showed when they passed on a commit for `task`: the tests `skipped`, and the files `left`."""

    task: str
    skipped: dict[str, int | None]
    left: tuple[str, ...]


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
    local_jobs: int | None = None
    green_commits: dict[str, GreenCommit] = {}
