"""Which issues become tasks, and which wait.

A stranger's text is in no task, where an agent could list it, until the person has approved that very text.
"""

from collections.abc import Collection, Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from bridge.core import inbox
from bridge.core.admission import carrying, edits
from bridge.core.pulls import looks, rounds
from bridge.core.pulls.state import KnownIssue, Pull
from bridge.core.state import HUMAN, Entry, State
from bridge.core.steps import Steps
from bridge.core.tasks import orders
from bridge.core.tasks.endings import end, park, unpark
from bridge.core.tasks.state import Task
from protocol import control
from protocol.events import pulls as events
from protocol.events.tasks import Criterion, SpecReplaced, TaskAmended, TaskNoted, TaskQueued
from protocol.forge import Blocker
from protocol.limits import OPEN_TASKS
from protocol.text import digest_of

CHANGED = "The issue has changed since it was built. Build what the files still lack of it, and keep the rest working."


class Offer(Struct, frozen=True):
    """An open issue, read as a spec. One that cannot be read has a `problem`."""

    ref: events.IssueRef
    author: str
    is_trusted: bool
    title: str
    spec: str
    criteria: tuple[Criterion, ...] = ()
    blockers: tuple[Blocker, ...] = ()
    problem: str = ""
    warnings: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"issue-{self.ref.number}"


class SeeIssues(Struct, frozen=True):
    """`tip` is where the base stands, if any of them may need that."""

    run: str
    offers: tuple[Offer, ...]
    withdrawn: tuple[tuple[int, Literal["closed", "unlabelled"]], ...] = ()
    tip: str = ""


def asked(criteria: Iterable[Criterion]) -> tuple[str, ...]:
    return tuple(digest_of(edits.wording(criterion)) for criterion in criteria)


def watched(state: State, order: events.ForgeWatched) -> list[KnownIssue]:
    known = state.forge.issues.values()
    own = (issue for issue in known if issue.ref.number in order.issues or issue.label == order.label != "")
    return [issue for issue in own if not issue.withdrawn]


def numbers(state: State, order: events.ForgeWatched) -> list[int]:
    """Of those that were named, one that was withdrawn is not asked after again."""
    unknown = (number for number in order.named if number not in state.forge.issues)
    return [*(issue.ref.number for issue in watched(state, order)), *unknown]


def may_start(state: State, offer: Offer) -> bool:
    """Whether a look at it may add a task, which needs the base as it is now."""
    return is_news(state, offer) and may_be_built(state, offer) and not why_held(state, offer)


def is_news(state: State, offer: Offer) -> bool:
    known = state.forge.issues.get(offer.ref.number)
    return known is None or offer.ref.revision not in (known.built, known.denied) or bool(known.withdrawn)


def may_be_built(state: State, offer: Offer) -> bool:
    known = state.forge.issues.get(offer.ref.number)
    return offer.is_trusted or (known is not None and offer.ref.revision in (known.approved, known.built))


def is_under_way(state: State, number: int | None) -> bool:
    """It has a task that another can come after."""
    issue = state.forge.issues.get(number or 0)
    return issue is not None and bool(issue.built) and not issue.withdrawn


def why_held(state: State, offer: Offer, coming: Collection[int] = ()) -> str:
    """Other than for approval. The issues that are `coming` get their tasks first."""
    if offer.problem:
        return offer.problem
    return "" if is_under_way(state, offer.ref.number) else why_blocked(state, offer, coming)


def why_blocked(state: State, offer: Offer, coming: Collection[int] = ()) -> str:
    ahead = (each for each in offer.blockers if each.open and each.number not in coming)
    links = " and ".join([each.url for each in ahead if not is_under_way(state, each.number)][:10])
    return links and f"It is blocked by {links}, which this run does not build. Close or add that."


def tasks_ahead(state: State, offer: Offer) -> list[str]:
    return [state.forge.issues[b.number].task for b in offer.blockers if b.number and is_under_way(state, b.number)]


def see(state: State, command: SeeIssues, now: float) -> Steps:
    watch, run = state.forge.watches.get(command.run), state.runs.get(command.run)
    if watch is None or run is None:
        return
    order = watch.order
    if command.tip:
        yield from looks.note_base(state, order.terms.pr, command.tip)
    for number, why in command.withdrawn:
        yield from withdraw(state, state.forge.issues[number], why)
    known = {issue.ref.number for issue in watched(state, order)}
    for offer in () if run.expired else command.offers:
        if is_news(state, offer) and (order.endless or offer.ref.number in (*order.issues, *known)):
            yield from consider(state, order, offer)
        elif offer.ref.number in known and state.forge.issues[offer.ref.number].is_held:
            yield from put_back(state, offer)
    for offer in command.offers:
        yield from follow_blockers(state, order, offer)
    if watch.unseen:
        yield events.IssuesSeen(run.id)


def follow_blockers(state: State, order: events.ForgeWatched, offer: Offer) -> Steps:
    """Until its task begins. A stranger's text counts for this too only once it is approved."""
    known = state.forge.issues.get(offer.ref.number)
    if not (known and known.built == offer.ref.revision and (task := state.tasks.get(known.task))):
        return
    if not (task.has_begun or task.running or task.machine or rounds.is_in_pull(state, task.id)):
        yield from put_behind(state, order, task, offer, known.blocked)


def put_behind(state: State, order: events.ForgeWatched, task: Task, offer: Offer, said: str) -> Steps:
    """The person may let it go on all the same, so what was `said` to hold it back does so only once."""
    known = (state.forge.issue_of(other) for other in (*task.after, *task.texts.came_after))
    ahead, reason = tasks_ahead(state, offer), why_blocked(state, offer, [each.ref.number for each in known if each])
    coming, landed = news_among(state, order, task, ahead)
    if not (coming or landed or reason != said):
        return
    after = (*task.after, *coming)
    if task.parked in ("dependency", "parents"):  # Either is said anew, if it still holds.
        yield from unpark(state, task)
    yield TaskAmended(task.id, task.checks, task.limits, after=after)
    yield events.IssueBlocked(task.id, landed, reason)
    if reason and not task.parked:
        yield from park(state, task, "dependency", f"Issue {offer.ref.url} waits. {reason}")


def news_among(
    state: State, order: events.ForgeWatched, task: Task, ahead: list[str]
) -> tuple[list[str], tuple[str, ...]]:
    """Those that it does not yet come after: the open ones, and those that have landed."""
    new = [other for other in ahead if other not in (*task.after, *task.texts.came_after)]
    coming = [other for other in new if other in state.tasks and not waits_for(state, other, task.id)]
    return coming, tuple(other for other in new if other not in state.tasks and has_landed(state, order, other))


def waits_for(state: State, task: str, other: str) -> bool:
    walk, seen = [task], set[str]()
    while walk and other not in seen:
        if (each := walk.pop()) not in seen:
            seen.add(each)
            walk += state.tasks[each].after if each in state.tasks else ()
    return other in seen


def clear(state: State, number: int) -> Steps:
    yield from inbox.clear(state, "issue", subject=str(number))
    yield from inbox.clear(state, "issue_waits", subject=str(number))


def put_back(state: State, offer: Offer) -> Steps:
    """An edit was undone, so the person's earlier word holds."""
    issue = state.forge.issues[offer.ref.number]
    yield from clear(state, offer.ref.number)
    yield events.IssueJudged(offer.ref.number, offer.ref.revision, approved=offer.ref.revision != issue.denied)


def withdraw(state: State, issue: KnownIssue, why: Literal["closed", "unlabelled"]) -> Steps:
    """A task that has ended stays as it is, so the merge that closes an issue stops nothing."""
    task = state.tasks.get(issue.task)
    if task and task.is_moving_branch:
        return
    yield from clear(state, issue.ref.number)
    yield events.IssueWithdrawn(issue.ref.number, why)
    if task and not (task.terms.into and task.round.carried):
        yield from end(state, task, "cancelled")


def consider(state: State, order: events.ForgeWatched, offer: Offer) -> Steps:
    reason = why_held(state, offer) or why_no_room(state, order)
    if offer.problem or not may_be_built(state, offer):
        yield from hold(state, order, offer, offer.problem)
    elif reason:
        yield from hold(state, order, offer, reason)
    elif task := (yield from build(state, order, offer)):
        yield from take(state, order.label, task, offer.ref, offer.criteria)


def why_no_room(state: State, order: events.ForgeWatched) -> str:
    if order.terms.pr and (pull := state.forge.pull_for(order.terms.into)) and pull.state == "closed":
        return f"{pull.name} was closed, and is not opened again. Reopen it, or give --into another name."
    return f"The limit of {OPEN_TASKS:,} open tasks is reached." if len(state.tasks) >= OPEN_TASKS else ""


def take(state: State, label: str, task: str, ref: events.IssueRef, criteria: Iterable[Criterion]) -> Steps:
    yield from clear(state, ref.number)
    yield events.IssueTaken(task, ref, label, asked(criteria))


def hold(state: State, order: events.ForgeWatched, offer: Offer, reason: str) -> Steps:
    known, ref = state.forge.issues.get(offer.ref.number), offer.ref
    if known and (known.is_held or known.denied == ref.revision) and (known.ref, known.reason) == (ref, reason):
        return
    yield from clear(state, ref.number)
    yield events.IssueHeld(ref, order.label, reason)
    if reason:
        yield from inbox.put(state, "issue_waits", f"Issue {ref.url} waits. {reason}", subject=str(ref.number))
        return
    edited = " It has been edited since you approved it." if known and known.approved else ""
    text = f"Issue {ref.url} is by {offer.author}, who cannot write to the repository.{edited} Approve this very text:"
    yield from inbox.put(state, "issue", f"{text}\n\n{offer.spec}", subject=str(ref.number))


def judge(state: State, entry: Entry, approved: bool) -> Steps:
    """An edit replaces the entry, so the issue as last seen is what the entry shows."""
    if issue := state.forge.issues.get(int(entry.subject)):
        yield events.IssueJudged(issue.ref.number, issue.ref.revision, approved)


def build(state: State, order: events.ForgeWatched, offer: Offer) -> Steps:
    """Return the task that answers for this text, unless none can take it just now. A tick in a box is no new work."""
    known = state.forge.issues.get(offer.ref.number)
    if known is None or not known.built:
        return (yield from add(state, order, offer))
    task, pull = state.tasks.get(known.task), state.forge.pull_of(known.task)
    is_fresh = task is not None and not (task.has_begun or task.counts.reworks)
    if not is_fresh and set(known.asked).issuperset(asked(offer.criteria)):
        return known.task
    if task:
        return (yield from respecify(state, task, offer))
    if pull and pull.parts and not pull.is_over:
        return (yield from reopen(state, pull, known.task, offer))
    return (yield from add(state, order, offer, origin="" if pull and pull.state != "merged" else known.task))


def respecify(state: State, task: Task, offer: Offer) -> Steps:
    if task.is_moving_branch or task.round.carried:
        return ""
    yield from orders.replace_spec(state, control.AmendTask(task.id, offer.title, offer.spec, offer.criteria), state.at)
    return task.id


def reopen(state: State, pull: Pull, task: str, offer: Offer) -> Steps:
    if not looks.is_open_to_feedback(state, pull):
        return ""
    yield from rounds.begin(state, pull, task, "note")
    yield SpecReplaced(task, offer.title, offer.spec, offer.criteria)
    return task


def add(state: State, order: events.ForgeWatched, offer: Offer, origin: str = "") -> Steps:
    ahead = tasks_ahead(state, offer)
    request = control.AddTask(offer.title, offer.spec, offer.criteria, limits=order.limits, terms=order.terms)
    added = replace(orders.added(state, HUMAN, request, order.checks), name=offer.name, origin=origin, run=order.run)
    after = tuple(task for task in ahead if task in state.tasks or not has_landed(state, order, task))
    yield replace(added, after=after, builds_on=tuple(task for task in ahead if task not in after))
    if origin:
        yield TaskNoted(added.task, CHANGED)
    yield TaskQueued(added.task, order.builder)
    yield from carrying.wait_for(state.tasks[added.task], carrying.last_carriers(state, order.terms.into))
    return added.task


def has_landed(state: State, order: events.ForgeWatched, task: str) -> bool:
    """Of one that has ended."""
    if order.terms.pr:
        return rounds.is_in_pull(state, task)
    return state.runs[order.run].tasks.get(task) != "cancelled"
