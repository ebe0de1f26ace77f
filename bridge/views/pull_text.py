"""What we post: a pull request's description, and answers to its comments. None claims more than the log shows."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from bridge.core.forge_text import quiet
from bridge.core.pulls import stacks
from bridge.core.pulls.effects import Answer
from bridge.core.pulls.state import ForgeState
from bridge.core.tasks import description, issue_links
from bridge.views import markdown, tasks
from bridge.views.task_view import TaskView
from bridge.views.task_words import who
from protocol.events.base import Event, Record
from protocol.events.branches import TaskCarried
from protocol.events.pulls import PushIntended
from protocol.events.tasks import SpecReplaced, TaskAdded, TaskEnded, TaskReported, VerdictGiven

KINDS: tuple[type[Event], ...] = (*tasks.KINDS, PushIntended)


class Landed(Struct, frozen=True):
    """A task as it was when it had made one of the commits."""

    view: TaskView
    closes: tuple[str, ...]


def landings(forge: ForgeState, branch: str, records: Iterable[Record]) -> Iterator[Landed]:
    """From the `KINDS`, oldest first. Work that was only carried has nothing new to say."""
    whole, stories = forge.pulls[branch], tasks.Stories()
    own = {task for pull in forge.pulls.values() if whole in (pull, stacks.holder(forge, pull)) for task in pull.parts}
    specs, carried, pushes = dict[str, TaskAdded | SpecReplaced](), set[str](), dict[str, str]()
    for record in records:
        if isinstance(event := record.event, PushIntended):
            pushes[event.task] = event.pull
            continue
        stories.take(record)
        if getattr(event, "task", "") not in own:
            continue
        if isinstance(event, TaskAdded | SpecReplaced):
            specs[event.task] = event
        elif isinstance(event, TaskCarried | VerdictGiven):
            (carried.add if isinstance(event, TaskCarried) else carried.discard)(event.task)
        elif isinstance(event, TaskEnded):
            if pushes.pop(event.task, "") and event.task in specs.keys() - carried:
                issue = forge.issue_of(event.task)
                closes = issue_links.closings(issue.ref.number if issue else 0, specs[event.task])
                yield Landed(stories.by_id[event.task].look(None, daemon_alive=False), closes)
            carried.discard(event.task)


def body(forge: ForgeState, branch: str, records: Iterable[Record]) -> str:
    landed = list(landings(forge, branch, records))
    closes = tuple(dict.fromkeys(line for each in landed for line in each.closes))
    parts = ["\n".join(closes), *standing(forge, branch)]
    described: set[str] = set()
    for view in (each.view for each in landed):
        text = markdown.description(for_others(view))
        later = markdown.folded(f"A later change to {view.id}, checked and reviewed by itself", [text])
        parts += later if view.id in described else [text]
        described.add(view.id)
    return quiet("\n\n".join(filter(None, parts)), closes)


def for_others(view: TaskView) -> TaskView:
    """Nobody reads it before it is posted. A command may hold a password, and a note was meant for the agents."""
    checks = tuple(replace(check, command="") for check in view.checks)
    return replace(view, checks=checks, notes=(), merge_runs=(), commit=None, into=None, earlier_ends=())


def standing(forge: ForgeState, branch: str) -> Iterator[str]:
    pull = forge.pulls[branch]
    if (parent := forge.pulls.get(pull.footing.on)) and parent.request and not parent.is_over:
        yield f"Stacked on #{parent.request.number}. Merge that first, and this is carried over."
    if pull.posts.replaces:
        yield f"It replaces #{pull.posts.replaces}, which the forge closed when its base was deleted."
    others = "Somebody else has committed here too, and no" if pull.has_others else "No"
    yield (
        f"The checks last ran on {pull.pushed[:12]}, and the reviews are of the agents' own changes. "
        f"{others} agent reviews a commit that a person adds."
    )


def answer(effect: Answer, reports: Sequence[object]) -> str:
    owed = effect.owed
    words = description.describe([each for each in reports if isinstance(each, TaskReported)]).text
    judged = f"{who(owed.reviewers)} approved" if owed.reviewers else "the person accepted"
    fact = (
        f"Pushed as {effect.commit[:12]}: the checks ran on it, and {judged} the change."
        if owed.has_changed
        else f"Nothing was changed for this, and {judged} that."
    )
    links = " and ".join(filter(None, owed.comments.values()))
    return "\n\n".join([f"In answer to {links or 'the comments above'}:", *markdown.prose(words), fact])
