"""Where an order for pull requests differs: the forge says what has become of earlier work, and git is not asked."""

from collections.abc import Iterable

from bridge.core.admission import edits
from bridge.core.admission.built import Finding
from bridge.core.admission.facts import Known
from bridge.core.pulls import stacks
from bridge.core.pulls.state import Pull
from bridge.core.state import State
from bridge.core.tasks.state import Task
from protocol import control
from protocol.errors import Refused


def find(state: State, order: control.Order, item: control.Item, built: list[Known]) -> Finding:
    """For a task with a pull request of its own."""
    own = [known for known in built if known.is_of(item) and state.forge.pull_of(known.id)]
    if not own:
        return Finding("new")
    last, name = max(own, key=lambda known: known.added_seq), item.name or item.title
    pull, has_grown = state.forge.pulls[state.forge.branches[last.id]], edits.asks_for_more(item, own, order.split)
    if pull.state == "closed" and has_grown:
        return Finding("new", notes=(f"{pull.name} was closed, but {name} has changed since, so it is built again.",))
    if not has_grown:
        return Finding("done", last)
    note = f"{name} has changed since {last.id} was built, so that is built as a follow-up."
    return Finding("revised", last, (note,), edits.brief(item, last, own))


def pulls_for(state: State, order: control.Order, done: Iterable[str], tasks: Iterable[Task]) -> list[Pull]:
    """Those that the order is about, with all that they lie on."""
    forge, wish = state.forge, order.forge or control.Watching()
    asked = (i.task for i in forge.issues.values() if i.ref.number in wish.issues or i.label == wish.label != "")
    names = [*done, *(name for item in order.items for name in item.after if order.terms.pr)]
    names += [name for task in tasks for name in (task.id, *task.texts.came_after)]
    found = [stacks.pull_named(forge, name) for name in names if name]
    found += [pull for task in asked if (pull := forge.pull_of(task)) and is_still_asked(state, pull, wish)]
    found.append(forge.pull_for(order.terms.into) if order.terms.pr else None)
    lines = (each for pull in found if pull and pull.parts for each in (pull, *stacks.beneath(forge, pull)))
    return list({pull.branch: pull for pull in lines}.values())


def is_still_asked(state: State, pull: Pull, wish: control.Watching) -> bool:
    """Its issue is listed, or has gone since it was last seen, as through the merge of this."""
    issues = (state.forge.issue_of(task) for task in pull.parts)
    is_listed = any(issue and issue.ref.number in wish.issues for issue in issues)
    return is_listed or not (pull.is_over or state.forge.is_withdrawn(pull))


def check(state: State, order: control.Order, into: str) -> None:
    forge, pull = state.forge, state.forge.pull_for(into)
    if pull and not pull.is_over and (order.rebase or order.drop):
        raise Refused(
            "bad_branch", f"{pull.name} has the commits of {into}, and nothing is pushed by force. Change it there."
        )
    named = order.forge.repository if order.forge else None
    if named and forge.repository and named != forge.repository and any(task.terms.pr for task in state.tasks.values()):
        raise Refused(
            "bad_forge", f"Open tasks are for {forge.repository.url}, and origin is {named.url} now. Cancel them first."
        )


def check_parent(state: State, known: Known) -> None:
    if state.forge.pull_of(known.id) is None:
        raise Refused(
            "bad_backlog",
            f"Task {known.id} has no pull request to be stacked on. Once its work is on the forge, name it no more.",
        )
