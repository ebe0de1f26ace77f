"""What the state holds of a forge. A pull request that is over stays, since it says what must not be built again."""

from msgspec import Struct, field

from protocol.events.pulls import CiVerdict, Footing, ForgeWatched, IssueRef, PullObstacle
from protocol.events.tasks import TaskEnded, TaskReopened
from protocol.forge import PullRequest, Repository, Trouble


class Part(Struct):
    """One task of a pull request: how it is reopened, and how it had ended when its work was last pushed."""

    reopening: TaskReopened
    end: TaskEnded | None = None


class Unpushed(Struct, frozen=True):
    """One with a `footing` merges that, and does nothing else."""

    end: TaskEnded
    footing: Footing | None = None


class OpenRound(Struct, frozen=True):
    """A `RoundBegan` less its texts."""

    why: str
    comments: dict[str, str] = {}  # Their links, by id.
    footing: Footing | None = None
    joins: str = ""  # The head into which that is merged.


class OwedAnswer(Struct, frozen=True):
    """`reports` says where the builder's words are in the log."""

    comments: dict[str, str]
    reports: tuple[int, ...]
    reviewers: tuple[str, ...]
    has_changed: bool


class Ci(Struct):
    """Of the head, which has been that `since` this time."""

    verdict: CiVerdict | None = None
    checks: tuple[str, ...] = ()
    since: float = 0
    has_run: bool = False  # On any head.
    rounds: int = 0  # Since it last passed.
    told: str = ""  # The head of whose failure the builder last heard.


class Posts(Struct):
    intended: str = ""
    described: str = ""  # The commit of which the description speaks.
    base: str = ""  # As we last set it.
    heard: dict[str, str] = {}  # A digest of each comment that has gone to the builder, by its id.
    answers: list[OwedAnswer] = []
    replaces: int = 0  # The number of the pull request that the forge closed.


class Pull(Struct):
    branch: str
    target: str
    footing: Footing
    into: str = ""  # The local branch that it stands for.
    draft: bool = False
    run: str = ""
    parts: dict[str, Part] = {}  # By task. The last to land comes last.
    rounds: dict[str, OpenRound] = {}  # By task.
    unpushed: list[Unpushed] = []
    lease: str | None = None  # The forge's commit on which those lie.
    pushed: str = ""
    head: str | None = None  # Of the forge's branch, as last seen.
    has_others: bool = False  # Somebody else has committed there.
    request: PullRequest | None = None
    merged_seq: int = 0  # Where a base was first fetched that has it.
    unseen: bool = False  # It is to be looked at before anything is made of it.
    ci: Ci = field(default_factory=Ci)
    posts: Posts = field(default_factory=Posts)
    obstacle: PullObstacle | None = None
    is_outlived: bool = False
    declined: str = ""  # A footing whose merge was given up.

    @property
    def state(self) -> str:
        return self.request.state if self.request else "unopened"

    @property
    def is_over(self) -> bool:
        return self.state in ("merged", "closed")

    @property
    def is_blocked(self) -> bool:
        """No push or post is tried until the person has spoken."""
        return self.obstacle in ("refused", "diverged")

    @property
    def name(self) -> str:
        return f"Pull request {self.request.url}" if self.request else f"The pull request from {self.branch}"


class KnownIssue(Struct):
    """`ref` is its text as last seen. `built`, `approved` and `denied` are revisions."""

    ref: IssueRef
    label: str = ""
    task: str = ""
    built: str = ""
    asked: tuple[str, ...] = ()
    approved: str = ""
    denied: str = ""
    is_held: bool = False
    reason: str = ""  # Why it is held, unless that is for approval.
    blocked: str = ""  # Why its task was last held back.
    withdrawn: str = ""


class Watch(Struct):
    order: ForgeWatched
    unseen: bool = False  # Its issues are to be looked at.


class ForgeState(Struct):
    repository: Repository | None = None
    watches: dict[str, Watch] = {}  # By run.
    bases: dict[str, Footing] = {}  # By branch.
    pulls: dict[str, Pull] = {}  # By branch.
    branches: dict[str, str] = {}  # Each task's latest pull.
    issues: dict[int, KnownIssue] = {}
    trouble: Trouble | None = None
    trouble_since: float = 0
    is_trouble_lasting: bool = False

    def pull_of(self, task: str) -> Pull | None:
        return self.pulls.get(self.branches.get(task, ""))

    def pull_for(self, into: str) -> Pull | None:
        """Of a local branch."""
        return next((pull for pull in self.pulls.values() if into and pull.into == into and not pull.is_outlived), None)

    def issue_of(self, task: str) -> KnownIssue | None:
        return next((issue for issue in self.issues.values() if issue.task == task), None)

    def round_of(self, task: str) -> OpenRound | None:
        return pull.rounds.get(task) if (pull := self.pull_of(task)) else None

    def withdrawn_issue(self, pull: Pull) -> KnownIssue | None:
        issue = None if pull.into else self.issue_of(next(iter(pull.parts), "-"))
        return issue if issue and issue.withdrawn else None

    def is_withdrawn(self, pull: Pull) -> bool:
        """Its issue no longer asks for it, so it is left as it is."""
        return self.withdrawn_issue(pull) is not None
