"""Folds for a forge, its issues and our pull requests."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from msgspec.structs import replace

from bridge.core.evolve.table import folds
from bridge.core.pulls import stacks
from bridge.core.pulls.state import Ci, ForgeState, KnownIssue, OpenRound, OwedAnswer, Part, Pull, Unpushed, Watch
from bridge.core.state import State
from bridge.core.tasks.orders import reopening
from bridge.core.tasks.state import Task
from protocol.events import pulls as events
from protocol.events.tasks import Outcome, TaskEnded
from protocol.text import digest_of

PullFold = TypeVar("PullFold", bound=Callable[[State, Pull, Any, float], None])


def folds_pull(*kinds: type) -> Callable[[PullFold], PullFold]:
    def register(fold: PullFold) -> PullFold:
        @folds(*kinds)
        def find_and_fold(state: State, event: Any, at: float) -> None:
            if pull := state.forge.pulls.get(event.pull):
                fold(state, pull, event, at)

        return fold

    return register


@folds(events.ForgeWatched)
def watched(state: State, event: events.ForgeWatched, at: float) -> None:
    if state.forge.repository != event.repository:
        state.forge = ForgeState(event.repository)
    forge, runs = state.forge, state.runs | state.board.stopped
    forge.watches = {run: watch for run, watch in forge.watches.items() if run in runs}
    forge.watches[event.run], forge.trouble = Watch(event, unseen=bool(event.issues)), None
    for pull in filter(None, map(forge.pulls.get, event.pulls)):
        pull.run, pull.unseen, pull.declined = event.run, True, ""
        if run := state.runs.get(event.run):
            ends = (*(part.end for part in pull.parts.values()), *(each.end for each in pull.unpushed))
            run.tasks |= {end.task: end.outcome for end in ends if end and end.task not in state.tasks}


@folds(events.ForgeFailed)
def failed(state: State, event: events.ForgeFailed, at: float) -> None:
    forge = state.forge
    if forge.trouble is None:
        forge.trouble_since = at
    forge.trouble, forge.is_trouble_lasting = event.trouble, event.lasts


@folds(events.ForgeRecovered)
def recovered(state: State, event: events.ForgeRecovered, at: float) -> None:
    state.forge.trouble, state.forge.is_trouble_lasting = None, False


@folds(events.BaseFetched)
def base_fetched(state: State, event: events.BaseFetched, at: float) -> None:
    state.forge.bases[event.branch] = events.Footing(event.commit, seq=state.seq)


# Issues


@folds(events.IssuesSeen)
def issues_seen(state: State, event: events.IssuesSeen, at: float) -> None:
    if watch := state.forge.watches.get(event.run):
        watch.unseen = False


def known_issue(state: State, event: events.IssueHeld | events.IssueTaken) -> KnownIssue:
    issue = state.forge.issues.setdefault(event.issue.number, KnownIssue(event.issue))
    issue.ref, issue.label, issue.withdrawn = event.issue, event.label, ""
    return issue


@folds(events.IssueHeld)
def issue_held(state: State, event: events.IssueHeld, at: float) -> None:
    issue = known_issue(state, event)
    issue.is_held, issue.reason = True, event.reason


@folds(events.IssueJudged)
def issue_judged(state: State, event: events.IssueJudged, at: float) -> None:
    if issue := state.forge.issues.get(event.number):
        issue.approved, issue.denied = (event.revision, "") if event.approved else (issue.approved, event.revision)
        issue.is_held = False
    for watch in state.forge.watches.values():
        watch.unseen |= bool(watch.order.issues or watch.order.label)


@folds(events.IssueTaken)
def issue_taken(state: State, event: events.IssueTaken, at: float) -> None:
    issue = known_issue(state, event)
    issue.blocked = issue.blocked if issue.task == event.task else ""
    issue.task, issue.built, issue.is_held, issue.reason = event.task, event.issue.revision, False, ""
    issue.asked = tuple(dict.fromkeys((*issue.asked, *event.asked)))
    if task := state.tasks.get(event.task):
        task.spec = replace(task.spec, issue=event.issue.number)
        if run := state.runs.get(task.run):
            run.tasks.setdefault(task.id, None)


@folds(events.IssueBlocked)
def issue_blocked(state: State, event: events.IssueBlocked, at: float) -> None:
    if (task := state.tasks.get(event.task)) and (issue := state.forge.issue_of(task.id)):
        issue.blocked, task.texts.came_after = event.reason, [*task.texts.came_after, *event.builds_on]
        state.forge.pulls.pop(state.forge.branches.pop(task.id, ""), None)


@folds(events.IssueWithdrawn)
def issue_withdrawn(state: State, event: events.IssueWithdrawn, at: float) -> None:
    """Work that is no longer asked for says nothing of its run."""
    if issue := state.forge.issues.get(event.number):
        issue.withdrawn, issue.is_held = event.why, False
        if task := state.tasks.get(issue.task):
            if run := state.runs.get(task.run):
                run.tasks.pop(task.id, None)
            if not ((pull := state.forge.pull_of(task.id)) and task.id in pull.parts):
                issue.built, issue.asked = "", ()


# Pull requests


@folds(events.PullPlanned)
def planned(state: State, event: events.PullPlanned, at: float) -> None:
    new = Pull(event.pull, event.target, event.footing, into=event.into)
    pull = state.forge.pulls.setdefault(event.pull, new)
    pull.footing, pull.draft, state.forge.branches[event.task] = event.footing, event.draft, event.pull


def owe_answer(pull: Pull, task: Task, open_round: OpenRound | None, has_changed: bool) -> None:
    if open_round and open_round.comments:
        reports, reviewers = tuple(task.texts.reports), tuple(task.proof.approvals)
        pull.posts.answers.append(OwedAnswer(open_round.comments, reports, reviewers, has_changed))


@folds_pull(events.PushIntended)
def push_intended(state: State, pull: Pull, event: events.PushIntended, at: float) -> None:
    if (task := state.tasks.get(event.task)) is None:
        return
    branch = task.terms.into or (task.candidate.branch if task.candidate else "")
    outcome: Outcome = "accepted" if task.round.accepted else "approved"
    end = TaskEnded(task.id, outcome, task.proof.snapshot, event.commit, branch)
    open_round, earlier = pull.rounds.pop(task.id, None), pull.parts.pop(task.id, None)
    pull.parts[task.id] = Part(reopening(task), earlier.end if earlier else None)
    pull.unpushed.append(Unpushed(end, open_round.footing if open_round else None))
    pull.lease, pull.run = event.lease, task.run or (pull.run if pull.run in state.runs else "")
    owe_answer(pull, task, open_round, has_changed=True)


def move_head(pull: Pull, head: str, at: float) -> None:
    if head != pull.head:
        is_ours = head == pull.pushed
        pull.head, pull.has_others = head, pull.has_others or not is_ours
        pull.ci = Ci(since=at, has_run=pull.ci.has_run, rounds=pull.ci.rounds if is_ours else 0)


@folds_pull(events.Pushed)
def pushed(state: State, pull: Pull, event: events.Pushed, at: float) -> None:
    commits = [each.end.commit for each in pull.unpushed]
    count = len(commits) - commits[::-1].index(event.commit) if event.commit in commits else 0
    for each in pull.unpushed[:count]:
        pull.parts[each.end.task].end, pull.footing = each.end, each.footing or pull.footing
    del pull.unpushed[:count]
    pull.lease, pull.unseen = event.commit, True
    if event.commit != pull.head:  # Or else somebody's own commit has done all that was needed.
        pull.pushed = event.commit
        move_head(pull, event.commit, at)


@folds_pull(events.PushOvertaken)
def push_overtaken(state: State, pull: Pull, event: events.PushOvertaken, at: float) -> None:
    """A merge is simply made again."""
    pull.unpushed, pull.unseen = [each for each in pull.unpushed if not each.footing], True
    move_head(pull, event.head, at)


@folds_pull(events.PostIntended)
def post_intended(state: State, pull: Pull, event: events.PostIntended, at: float) -> None:
    pull.posts.intended = event.post


@folds_pull(events.PullOpened)
def opened(state: State, pull: Pull, event: events.PullOpened, at: float) -> None:
    """Only a look may say that it is over, since that has more to record."""
    pull.request, pull.unseen, pull.ci.since = replace(event.request, state="open"), True, at
    pull.posts.intended, pull.posts.described, pull.posts.base = "", event.commit, event.request.base


@folds_pull(events.PullOrphaned)
def orphaned(state: State, pull: Pull, event: events.PullOrphaned, at: float) -> None:
    pull.posts.replaces, pull.request = pull.request.number if pull.request else 0, None


@folds_pull(events.PullDescribed)
def described(state: State, pull: Pull, event: events.PullDescribed, at: float) -> None:
    pull.posts.intended, pull.posts.described, pull.posts.base = "", event.commit, event.base


def forget_answers(pull: Pull, comments: Collection[str]) -> None:
    def without(owed: OwedAnswer) -> OwedAnswer:
        return replace(owed, comments={each: link for each, link in owed.comments.items() if each not in comments})

    pull.posts.answers = [owed for owed in map(without, pull.posts.answers) if owed.comments]


@folds_pull(events.CommentsAnswered)
def answered(state: State, pull: Pull, event: events.CommentsAnswered, at: float) -> None:
    pull.posts.intended = ""
    forget_answers(pull, event.comments)


@folds_pull(events.PullSeen)
def seen(state: State, pull: Pull, event: events.PullSeen, at: float) -> None:
    pull.request, pull.unseen = event.request, False
    move_head(pull, event.request.head, at)
    if event.ci:
        ci = pull.ci
        ci.verdict, ci.checks, ci.has_run = event.ci, event.checks, ci.has_run or event.ci in ("passed", "failed")
        ci.rounds = 0 if event.ci == "passed" else ci.rounds
    if pull.state == "merged" and not pull.merged_seq:
        pull.merged_seq = state.forge.bases[pull.target].seq if pull.target in state.forge.bases else state.seq
        if (holder := stacks.holder(state.forge, pull)) is not pull:
            holder.posts.described = ""  # It now has this one's issue to close.


@folds_pull(events.RoundBegan)
def round_began(state: State, pull: Pull, event: events.RoundBegan, at: float) -> None:
    if (task := state.tasks.get(event.task)) is None:
        return
    comments, joins = {comment.id: comment.url for comment in event.comments}, (event.footing and pull.head) or ""
    pull.rounds[task.id] = OpenRound(event.why, comments, event.footing, joins)
    state.board.spent_worktrees.pop(task.id, None)  # Its worktree is made anew.
    pull.unpushed = [each for each in pull.unpushed if each.end.task != task.id or event.why != "carry"]
    issue = state.forge.issue_of(task.id)
    feedback = state.seq if event.failures or event.comments else 0
    task.spec = replace(task.spec, feedback=feedback, issue=issue.ref.number if issue else 0)
    pull.posts.heard |= {comment.id: digest_of(comment.text) for comment in event.comments}
    forget_answers(pull, comments)  # One that was edited gets its answer from this round.
    if event.failures:
        pull.ci.rounds, pull.ci.told = pull.ci.rounds + 1, pull.head or ""
    if run := state.runs.get(pull.run):
        task.run, run.tasks[task.id], run.open[task.id] = run.id, None, None
    else:
        pull.run = ""  # The person has asked for it since its run ended.


@folds_pull(events.RoundDropped)
def round_dropped(state: State, pull: Pull, event: events.RoundDropped, at: float) -> None:
    open_round, pull.unseen = pull.rounds.pop(event.task, None), True
    if event.settled and (task := state.tasks.get(event.task)):
        owe_answer(pull, task, open_round, has_changed=False)
    elif open_round and open_round.footing:
        pull.declined = open_round.footing.commit
    elif open_round and open_round.why == "carry":
        pull.posts.answers = [owed for owed in pull.posts.answers if not owed.has_changed]


@folds_pull(events.PullStuck)
def stuck(state: State, pull: Pull, event: events.PullStuck, at: float) -> None:
    pull.obstacle = event.obstacle


@folds_pull(events.PullRetried)
def retried(state: State, pull: Pull, event: events.PullRetried, at: float) -> None:
    if pull.obstacle == "ci_limit":
        pull.ci.rounds, pull.ci.told = 0, ""
    elif pull.obstacle == "overdue":
        pull.ci.verdict, pull.ci.since = None, at
    elif pull.obstacle == "diverged":
        pull.head = pull.lease  # The push is tried again: the person may have made it.
    if pull.obstacle not in ("failed_on_base", "parent_closed"):  # These are as they were, and are only dismissed.
        pull.obstacle, pull.unseen = None, True


@folds_pull(events.BranchFollowed)
def branch_followed(state: State, pull: Pull, event: events.BranchFollowed, at: float) -> None:
    pull.lease, pull.unseen = event.commit, True


@folds_pull(events.PullOutlived)
def outlived(state: State, pull: Pull, event: events.PullOutlived, at: float) -> None:
    pull.is_outlived = True
