"""Issues that become tasks, and the pull requests that carry their work. A `pull` goes by its branch on the forge."""

from typing import Literal

from protocol.events.base import Event, Value
from protocol.events.tasks import Check, Limits, Terms
from protocol.forge import CiResult, Comment, PullRequest, Repository, Trouble

# Of a pull request's head. `none`: nothing has reported. `overdue`: it has not ended in time.
# `failed_on_base`: all that fails on it fails without the work too.
CiVerdict = Literal["pending", "passed", "none", "failed", "failed_on_base", "overdue"]
# Why only the person can bring a pull request further.
PullObstacle = Literal["ci_limit", "failed_on_base", "overdue", "parent_closed", "refused", "diverged"]


class Footing(Value, frozen=True):
    """The `commit` under a pull request's work: the head of the pull that it is stacked `on`, or else of the base.

    It holds the base as that was fetched at the event `seq`.
    """

    commit: str
    on: str = ""
    seq: int = 0


class IssueRef(Value, frozen=True):
    number: int
    url: str
    revision: str


class ForgeWatched(Event, frozen=True, tag="forge.watched"):
    """The run sees these `pulls` and `issues` through. An `endless` one also takes up whatever gets its `label`.

    The rest is for the tasks that it has yet to add or reopen.
    """

    run: str
    repository: Repository
    pulls: tuple[str, ...] = ()
    issues: tuple[int, ...] = ()
    named: tuple[int, ...] = ()  # Those that need no label.
    label: str = ""
    endless: bool = False
    backlog: str = ""
    terms: Terms = Terms()
    checks: tuple[Check, ...] = ()
    limits: Limits = Limits()
    builder: str = ""


class ForgeFailed(Event, frozen=True, tag="forge.failed"):
    """One that `lasts` is put before the person."""

    trouble: Trouble
    lasts: bool = False


class ForgeRecovered(Event, frozen=True, tag="forge.recovered"):
    pass


class BaseFetched(Event, frozen=True, tag="forge.base_fetched"):
    branch: str
    commit: str


class IssuesSeen(Event, frozen=True, tag="issue.listed"):
    """The run's first look at its issues, or the first since the person judged one."""

    run: str


class IssueHeld(Event, frozen=True, tag="issue.held"):
    """It waits for the person's approval of its text, or else for the `reason`."""

    issue: IssueRef
    label: str = ""
    reason: str = ""


class IssueJudged(Event, frozen=True, tag="issue.judged"):
    """The person's word on the text that they were shown, and on no other."""

    number: int
    revision: str
    approved: bool


class IssueTaken(Event, frozen=True, tag="issue.taken"):
    """The task answers for this text of it. `asked` has a digest of each of its criteria."""

    task: str
    issue: IssueRef
    label: str = ""
    asked: tuple[str, ...] = ()


class IssueBlocked(Event, frozen=True, tag="issue.blocked"):
    """Its task, which has not begun, has other blockers, so it is placed anew.

    The tasks that it `builds_on` have ended. With a `reason`, it has one that the run does not build.
    """

    task: str
    builds_on: tuple[str, ...] = ()
    reason: str = ""


class IssueWithdrawn(Event, frozen=True, tag="issue.withdrawn"):
    number: int
    why: Literal["closed", "unlabelled"]


class PullPlanned(Event, frozen=True, tag="pull.planned"):
    """The task's work is for this pull request, which is to reach the branch `target` in the end."""

    pull: str
    task: str
    target: str
    footing: Footing
    into: str = ""
    draft: bool = False


class PushIntended(Event, frozen=True, tag="pull.push_intended"):
    """The checks have passed on the commit. It goes on top of the forge's `lease`, or begins the branch."""

    pull: str
    task: str
    commit: str
    lease: str | None = None


class Pushed(Event, frozen=True, tag="pull.pushed"):
    pull: str
    commit: str


class PushOvertaken(Event, frozen=True, tag="pull.push_overtaken"):
    """Somebody has moved the branch to `head`, so nothing was pushed."""

    pull: str
    head: str


class PostIntended(Event, frozen=True, tag="pull.post_intended"):
    pull: str
    post: Literal["open", "describe", "answer"]


class PullOpened(Event, frozen=True, tag="pull.opened"):
    """Its description speaks of `commit`."""

    pull: str
    request: PullRequest
    commit: str


class PullOrphaned(Event, frozen=True, tag="pull.orphaned"):
    """The forge closed it along with its merged parent's branch, so another is opened in its place."""

    pull: str


class PullDescribed(Event, frozen=True, tag="pull.described"):
    pull: str
    commit: str
    base: str


class CommentsAnswered(Event, frozen=True, tag="pull.answered"):
    pull: str
    comments: tuple[str, ...]


class PullSeen(Event, frozen=True, tag="pull.seen"):
    """`checks` names those that fail, or else those that have not ended, or else the base's that have not begun."""

    pull: str
    request: PullRequest
    ci: CiVerdict | None = None
    checks: tuple[str, ...] = ()


class RoundBegan(Event, frozen=True, tag="pull.round_began"):
    """The task, just reopened, goes on with its pull request.

    It takes `feedback`, which is the `failures` and `comments`; or has to `merge` its new `footing`; or has to
    `carry` its commit onto what somebody pushed first.
    """

    pull: str
    task: str
    why: Literal["feedback", "merge", "carry", "note"]
    failures: tuple[CiResult, ...] = ()
    comments: tuple[Comment, ...] = ()
    footing: Footing | None = None


class RoundDropped(Event, frozen=True, tag="pull.round_dropped"):
    """Nothing comes of it, and the task ends as it did before. If it is `settled`, no change was needed."""

    pull: str
    task: str
    settled: bool = False


class PullStuck(Event, frozen=True, tag="pull.stuck"):
    """With no `obstacle`, it is free again."""

    pull: str
    obstacle: PullObstacle | None = None


class PullRetried(Event, frozen=True, tag="pull.retried"):
    """The person lets it go on."""

    pull: str


class BranchFollowed(Event, frozen=True, tag="pull.branch_followed"):
    """The local branch of the pull request has the forge's `commit`."""

    pull: str
    commit: str


class PullOutlived(Event, frozen=True, tag="pull.outlived"):
    """Its work is taken, so what its local branch gains from now on is for another pull request."""

    pull: str
