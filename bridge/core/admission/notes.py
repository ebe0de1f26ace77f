"""What the person should know of an order, where it does not do what they may think."""

from collections.abc import Iterator

from msgspec.structs import replace

from bridge.core.admission import selection, terms
from bridge.core.admission.facts import Facts, Known
from bridge.core.admission.resets import Reset
from bridge.core.admission.selection import Selection
from bridge.core.state import State
from bridge.core.tasks.state import Task
from protocol import control
from protocol.events.tasks import Terms
from protocol.text import digest_of


def about(
    state: State, order: control.Order, facts: Facts, chosen: Selection, asked: Terms, tasks: list[Task]
) -> Iterator[str]:
    if order.items and chosen.kind in ("in_place", "worktree") and not selection.is_always_new(order):
        yield from repeats(state, order, facts.abg, chosen)
        yield from edits(order, facts, chosen)
    for task in tasks:
        if terms.has_lapsed(state, task) and not order.permissions:
            yield f"Task {task.id} last ran with all permissions. Now it asks: --unattended stops that."
        wanted = terms.overlaid(task.terms, asked if order.terms.base and not order.rebase else replace(asked, base=""))
        if task.has_begun and (late := terms.too_late(task, wanted, order.builder)):
            yield f"Task {task.id} has begun, so it is too late for {' and '.join(late)}."


def repeats(state: State, order: control.Order, abg: str, chosen: Selection) -> Iterator[str]:
    ours = {task.id for task in chosen.existing.values()}
    if others := " ".join(task.id for task in selection.similar_tasks(state, order.items) if task.id not in ours):
        yield f"The same is open already, and is now built a second time. `{abg} run {others}` goes on with that."
    # In place a spec is known by its text, so an edited one is a new task.
    if chosen.kind == "in_place" and not ours and (task := state.task) and task.spec.title == order.items[0].title:
        yield (
            f"Task {task.id} has this title and another text, so this is a new task, which waits for it. To give "
            f"{task.id} the new text instead, run `{abg} task cancel t{state.counts.tasks + 1}` and "
            f"`{abg} task amend {task.id} FILE`."
        )


def edits(order: control.Order, facts: Facts, chosen: Selection) -> Iterator[str]:
    for item in order.items:
        task = chosen.existing.get(item.name)
        if task and task.has_begun and task.id in facts.history and has_changed(facts.history[task.id], item, order):
            amend = f"{facts.abg} task amend {task.id} FILE"
            yield f"{item.name} has changed since {task.id} began on it: `{amend}` passes that on."


def has_changed(known: Known, item: control.Item, order: control.Order) -> bool:
    """The text of a part holds its whole list, ticks and all, and that of an amendment lacks the files beside it."""
    is_read_alike = (known.title, known.criteria) == (item.title, item.criteria)
    return known.digest != digest_of(item.spec) and not (is_read_alike and (known.amended or order.split))


def of_unbuilt_edit(order: control.Order, abg: str, item: control.Item, built: list[Known], last: Known) -> list[str]:
    if not all(has_changed(known, item, order) for known in built):
        return []
    reopen = f"{abg} task reopen {last.id} TEXT"
    return [f"{item.name} has changed since it was merged, but has no new criterion: `{reopen}` asks for more."]


def of_branch(order: control.Order, facts: Facts, reset: Reset | None) -> Iterator[str]:
    if (ancestry := facts.ancestry) is None or order.drop:
        return
    branch, base = ancestry.inquiry.into, ancestry.inquiry.base
    if reset:
        merges = (commit.id[:12] for commit in ancestry.ahead if commit.only_updates)
        yield from (f"The commit {merge} only merged {base} into {branch}, so it is not carried." for merge in merges)
    elif order.rebase and ancestry.tip:
        yield f"The branch {branch} has all of {base} already."
    elif ancestry.is_behind and not order.terms.pr:
        yield f"Tasks start from the tip of {branch}, which lacks commits of {base}. --rebase carries it onto those."
