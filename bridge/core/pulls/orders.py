"""What an order takes from a forge, and what its run then follows there."""

from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from bridge.core import inbox
from bridge.core.admission import terms
from bridge.core.admission.facts import History
from bridge.core.admission.preview import Preview
from bridge.core.pulls import issues, looks
from bridge.core.pulls.issues import Offer
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks.orders import merged
from bridge.core.tasks.state import Task
from protocol import control
from protocol.events import pulls as events


class Taken(Struct):
    """Of some issues: the `items` to build, the open `tasks` that go on, and why the `held` do neither."""

    items: list[control.Item] = []
    tasks: list[str] = []
    held: dict[str, str] = {}


def sort_out(state: State, history: History, offers: Iterable[Offer], for_pulls: bool) -> Taken:
    """The blockers of each come before it. Whatever is not an item here, the run's first look takes up."""
    taken, coming = Taken(), list[int]()
    for offer in offers:
        known = state.forge.issues.get(offer.ref.number)
        task = known.task if known else ""
        if task in state.tasks:
            taken.tasks.append(task)
        elif for_pulls and task in history and history[task].commit and state.forge.pull_of(task):
            continue
        elif reason := why_not_yet(state, offer, coming):
            taken.held[offer.name] = reason
        else:
            after = tuple(ahead_of(state, history, offer, coming))
            taken.items.append(control.Item(offer.title, offer.spec, offer.criteria, offer.name, after, offer.ref))
            coming.append(offer.ref.number)
    return taken


def why_not_yet(state: State, offer: Offer, coming: list[int]) -> str:
    if offer.problem or issues.may_be_built(state, offer):
        return issues.why_held(state, offer, coming)
    known = state.forge.issues.get(offer.ref.number)
    if known and known.denied == offer.ref.revision:
        return "You denied this text of it."
    return f"It is by {offer.author}, who cannot write to the repository, so it waits for your approval in the inbox."


def ahead_of(state: State, history: History, offer: Offer, coming: list[int]) -> Iterator[str]:
    for number in (blocker.number for blocker in offer.blockers if blocker.number and blocker.open):
        if number in coming:
            yield f"issue-{number}"
        elif issues.is_under_way(state, number) and (task := state.forge.issues[number].task) in history:
            yield task


def run_to_join(state: State, preview: Preview) -> str:
    """The open run that follows the same, if any."""
    same = (run for run, watch in state.forge.watches.items() if watch.order.backlog == preview.order.backlog != "")
    return next((run for run in (*(pull.run for pull in preview.pulls), *same) if run in state.runs), "")


def rounds_to_run(state: State, preview: Preview, tasks: list[Task]) -> list[Task]:
    """Those that an earlier run left unfinished."""
    named = {task.id for task in tasks}
    left = (task for pull in preview.pulls for task in pull.rounds if task in state.tasks and task not in named)
    return [state.tasks[task] for task in left]


def watch(state: State, preview: Preview, run: str, ids: dict[str, str]) -> Steps:
    """Return the event from which the run can be followed. `ids` are the items' tasks, by name."""
    order, forge = preview.order, state.forge
    earlier = forge.watches.get(run)
    named = next(iter(preview.open_tasks), None) if order.tasks and not order.items else None
    if repository := (order.forge and order.forge.repository) or forge.repository:
        wish = order.forge or control.Watching()
        watched = events.ForgeWatched(
            run=run,
            repository=repository,
            pulls=tuple(pull.branch for pull in preview.pulls),
            issues=wish.issues,
            named=wish.named,
            label=wish.label,
            endless=wish.endless,
            backlog=order.backlog,
            terms=preview.terms,
            checks=terms.checks_for(state, order, named, preview.terms, preview.remembered),
            limits=order.limits,
            builder=order.builder,
        )
        yield joined(earlier.order, watched) if earlier else watched
    seq = state.seq
    yield from begin(state, preview, ids)
    return seq


def watch_again(state: State, order: control.StartRun, run: str) -> Steps:
    """A watch that only its deadline was to end does not outlive that."""
    if (old := state.board.stopped.get(order.resumes)) and (watch := state.forge.watches.get(old.id)):
        pulls = tuple(pull.branch for pull in state.forge.pulls.values() if pull.run == old.id and not pull.is_over)
        endless = watch.order.endless and bool(order.until or not old.until)
        yield replace(watch.order, run=run, pulls=pulls, endless=endless)


def joined(old: events.ForgeWatched, new: events.ForgeWatched) -> events.ForgeWatched:
    """An order that is about only a part of a run leaves it following the rest, on the terms that it had."""
    is_part = new.backlog != old.backlog and (old.label or not (new.label or new.issues))
    whole, part = (old, new) if is_part else (new, old)
    is_other = part.issues and part.backlog != whole.backlog  # Its issues are not to be built without its checks.
    return replace(
        whole,
        checks=merged([*part.checks, *whole.checks], unsandboxed=False) if is_other else whole.checks,
        pulls=new.pulls,
        issues=tuple(dict.fromkeys((*old.issues, *new.issues))),
        named=tuple(dict.fromkeys((*old.named, *new.named, *(part.issues if part.label != whole.label else ())))),
        endless=old.endless or new.endless,
    )


def begin(state: State, preview: Preview, ids: dict[str, str]) -> Steps:
    order = preview.order
    if order.terms.pr:
        yield from looks.note_base(state, order.terms.pr, order.terms.base)
    if preview.reset and (outlived := state.forge.pull_for(preview.reset.branch)):
        yield events.PullOutlived(outlived.branch)
    for item in order.items:
        if item.issue and order.forge and (task := ids.get(item.name) or preview.done_as.get(item.name)):
            yield from issues.take(state, order.forge.label, task, item.issue, item.criteria)
    for pull in (pull for pull in preview.pulls if pull.is_blocked or pull.obstacle == "overdue"):
        yield from inbox.clear(state, "pull_request", subject=pull.branch)
        yield events.PullRetried(pull.branch)
