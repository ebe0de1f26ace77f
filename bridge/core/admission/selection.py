"""What an order is about: which open tasks, where they are built, and for which branch."""

from collections.abc import Iterable, Sequence
from itertools import chain, permutations

from msgspec import Struct

from bridge.core.admission import edits, resets
from bridge.core.admission.facts import START, History, Inquiry, Known
from bridge.core.state import HUMAN, State
from bridge.core.tasks import bases
from bridge.core.tasks.orders import open_task
from bridge.core.tasks.state import Task
from protocol import control
from protocol.errors import Refused
from protocol.events.tasks import TaskKind
from protocol.text import digest_of


class Selection(Struct):
    """`tasks` are open and named by id. `existing` has the open task of each item that has one, by the item's name."""

    kind: TaskKind
    into: str = ""
    tasks: list[Task] = []
    existing: dict[str, Task] = {}
    done: list[str] = []

    @property
    def first(self) -> Task | None:
        return next(iter([*self.tasks, *self.existing.values()]), None)


def select(state: State, order: control.Order, history: History) -> Selection:
    if order.drop:
        return Selection("worktree", branch_to_drop_from(state, history, order.drop))
    if not (order.items or order.backlog):
        return select_tasks(state, order, history)
    kind = order.terms.kind
    into = branch_for_items(state, order, history) if kind == "worktree" else ""
    is_new = kind in ("review", "fix") or is_always_new(order)
    existing = {} if is_new else existing_tasks(state, order.items, kind, into)
    # These are the tasks of its issues, and a run may have ended one since the forge was asked.
    return Selection(kind, into, [state.tasks[task_id] for task_id in order.tasks if task_id in state.tasks], existing)


def branch_to_drop_from(state: State, history: History, ids: tuple[str, ...]) -> str:
    found = [find(state, history, task_id) for task_id in ids]
    for task_id, task in zip(ids, found, strict=True):
        if task.id != task_id:
            raise Refused("unknown_task", f"{task_id} is the name of task {task.id}: give its id.")
        if isinstance(task, Task):
            how = "being merged again: drop it afterwards" if task.id in state.board.carrying else "open: cancel it"
            raise Refused("wrong_step", f"Task {task.id} is {how}.")
        if not task.commit:
            raise Refused("wrong_step", f"Task {task.id} is on no branch: `abg task undo` takes back work in place.")
    if len(branches := {history[task_id].branch for task_id in ids}) > 1:
        raise Refused("usage", "These tasks are on different branches: drop those of each with a command of their own.")
    return branches.pop()


def is_always_new(order: control.Order) -> bool:
    """A single spec that is only added is a new task, however often it comes."""
    return isinstance(order, control.AddTasks) and not order.backlog


def select_tasks(state: State, order: control.Order, history: History) -> Selection:
    named, is_run = dict.fromkeys(order.tasks), isinstance(order, control.StartRun)
    done = [task_id for task_id in named if is_run and task_id in history and history[task_id].end]
    tasks = [open_task(state, task_id) for task_id in named if task_id not in done]
    first = next(iter(tasks or left_by(state, done)), None)
    if first is None:
        return select_ended(order, history, done)
    tasks = with_those_ahead(state, tasks) if is_run else tasks
    wants_worktree = order.terms.kind == "worktree" and first.terms.kind == "in_place"
    into = order.terms.into or first.terms.into or branch_of(state, history, order.after)
    return Selection("worktree" if wants_worktree else first.terms.kind, into, tasks, done=done)


def select_ended(order: control.Order, history: History, done: list[str]) -> Selection:
    if not order.rebase:
        return Selection("in_place", done=done)
    if into := order.terms.into or next((history[task_id].branch for task_id in done), ""):
        return Selection("worktree", into, done=done)
    raise Refused("usage", "--rebase needs a branch: name the specs, a merged task, or `--into BRANCH`.")


def left_by(state: State, done: list[str]) -> list[Task]:
    """A run that stopped after these tasks had ended may have left their follow-ups."""
    return [task for task in state.tasks.values() if task.spec.root in done and task.step != "draft"]


def with_those_ahead(state: State, tasks: list[Task]) -> list[Task]:
    """What they wait for must run too."""
    found, seen = list(tasks), {task.id for task in tasks}
    for task in found:  # The loop appends to this list.
        for other in filter(None, map(state.tasks.get, task.after)):
            if other.id not in seen and other.run not in state.runs:
                seen.add(other.id)
                found.append(other)
    return found


def existing_tasks(state: State, items: Iterable[control.Item], kind: TaskKind, into: str) -> dict[str, Task]:
    """The person's own, so that the same command goes on with them. A spec with no name is known by its text."""
    own = persons_own(state)
    by_name = {task.spec.name: task for task in own if task.terms.into == into}
    by_text = {task.spec.digest: task for task in own if task.terms.kind == kind or task.step == "draft"}
    found = {item.name: by_name.get(item.name) if item.name else by_text.get(digest_of(item.spec)) for item in items}
    return {name: task for name, task in found.items() if task}


def persons_own(state: State) -> list[Task]:
    """The newest first. One that is only carried counts as built."""
    return [t for t in reversed(state.tasks.values()) if t.spec.by == HUMAN and t.id not in state.board.carrying]


def similar_tasks(state: State, items: Iterable[control.Item]) -> list[Task]:
    """The open worktree tasks that these items seem to be, whatever their branch."""
    specs = {(item.title, tuple(criterion.id for criterion in item.criteria)) for item in items}
    return [t for t in state.tasks.values() if t.in_worktree and (t.spec.title, t.spec.criteria) in specs]


def branch_for_items(state: State, order: control.Order, history: History) -> str:
    if order.terms.pr:
        return order.terms.into
    if into := order.terms.into or next((task.terms.into for task in similar_tasks(state, order.items)), ""):
        return into
    if order.backlog:
        return branch_of(state, history, order.after) or f"abg/{order.backlog}"
    return branch_of(state, history, awaited_names(order))


def find(state: State, history: History, name: str) -> Task | Known:
    """By id, or else the newest of that name. An open one comes first."""
    task = state.tasks.get(name) or next((t for t in reversed(state.tasks.values()) if t.spec.name == name), None)
    if name in history and history[name].end:
        return history[name]
    if found := task or next((known for known in history.values() if known.name == name), None):
        return found
    raise Refused("unknown_task", f"There is no task {name!r}: `abg task list` shows them.")


def branch_of(state: State, history: History, names: Iterable[str]) -> str:
    """A task that comes after another joins its branch, unless that is the other's own."""
    for task in (find(state, history, name) for name in names):
        if isinstance(task, Task):
            return task.terms.into
        if not task.branch.startswith(f"abg/{task.id}-"):
            return task.branch
    return ""


def awaited_names(order: control.Order) -> list[str]:
    """Those of tasks outside the order."""
    own = {item.name for item in order.items}
    names = (*order.after, *(name for item in order.items for name in item.after))
    return [name for name in dict.fromkeys(names) if name not in own]


def built_before(history: History, items: Sequence[control.Item]) -> dict[str, list[Known]]:
    """The commits that were made of each item or its like, by its name, the last first."""
    everything = [known for known in history.values() if known.commit or known.is_carried]
    built = {item.name: [known for known in everything if known.is_of(item) or known.is_like(item)] for item in items}
    return {item.name: built[item.name] or edits.regrouped(item, items, everything) for item in items}


def inquiry_for(state: State, order: control.Order, history: History) -> Inquiry | None:
    """None for work in the person's own files."""
    chosen = select(state, order, history)
    if chosen.kind != "worktree":
        return None
    built = [known for known in chain(*built_before(history, order.items).values()) if known.commit]
    awaited = awaited_commits(state, order, history)
    # The base that a task was given is only where its branch first began.
    follows = order.rebase or resets.last_merged(history, chosen.into) is not None
    return Inquiry(
        base=forges_base(state, order, chosen)
        or order.terms.base
        or ("HEAD" if follows else stored_base(state, chosen)),
        into=chosen.into,
        pairs=frozenset({*permutations((START, *awaited), 2), *own_branches(built, chosen.into)}),
        commits=frozenset({*awaited, *(known.commit for known in built), *resets.at_stake(order, history)}),
        lists_branch=follows and bool(chosen.into),
    )


def forges_base(state: State, order: control.Order, chosen: Selection) -> str:
    """A task that is for a pull request never starts from the person's own commits, however it is named now."""
    base = state.forge.bases.get(chosen.first.terms.pr) if chosen.first and not order.terms.pr else None
    return base.commit if base else ""


def own_branches(built: list[Known], into: str) -> list[tuple[str, str]]:
    """With no branch to join: whether its own still has each, and whether a follow-up could start there."""
    pairs = (((f"refs/heads/{known.branch}", known.commit), (known.commit, START)) for known in built)
    return [] if into else [*chain(*pairs)]


def awaited_commits(state: State, order: control.Order, history: History) -> list[str]:
    awaited = (find(state, history, name) for name in awaited_names(order))
    return [known.commit for known in awaited if isinstance(known, Known) and known.commit]


def inquiry_to_reopen(known: Known, task: Task) -> Inquiry:
    pairs = frozenset() if task.terms.into else frozenset({(f"refs/heads/{known.branch}", known.commit)})
    return Inquiry(
        "HEAD",
        task.terms.into,
        pairs,
        frozenset({known.commit}),
        lists_branch=bool(task.terms.into),
        may_be_checked_out=True,
    )


def stored_base(state: State, chosen: Selection) -> str:
    """Tasks that are stuck at their base start again from where the person is now."""
    if any(map(bases.is_stuck, chosen.existing.values())):
        return "HEAD"
    first = chosen.first or next(iter(left_by(state, chosen.done)), None)
    return (first.terms.base if first else "") or "HEAD"
