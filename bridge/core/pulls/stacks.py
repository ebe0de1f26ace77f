"""What a task's work lies on: the forge's base, or the head of the one unmerged pull request that it comes after."""

from collections.abc import Iterator

from bridge.core.pulls.state import ForgeState, Pull
from bridge.core.state import State
from bridge.core.tasks.state import Task
from protocol.events.pulls import Footing


def has_own_pull(task: Task) -> bool:
    """Otherwise its pull request, if any, is that of its branch."""
    return bool(task.terms.pr) and not task.terms.into


def awaits_footing(state: State, task: Task) -> bool:
    """Never on a worker, which knows no forge."""
    return has_own_pull(task) and state.forge.repository is not None and task.id not in state.forge.branches


def is_kept_back(state: State, task: Task) -> bool:
    """Its issue may have been closed or blocked since the last run, so that is looked at first."""
    watch = state.forge.watches.get(task.run)
    return awaits_footing(state, task) or bool(task.spec.issue and watch and watch.unseen and not state.forge.trouble)


def holder(forge: ForgeState, pull: Pull) -> Pull:
    """One that was merged into another's branch is a part of that one."""
    for _ in forge.pulls:  # A person can merge two into each other.
        if not (pull.request and pull.state == "merged" and pull.request.base in forge.pulls):
            break
        pull = forge.pulls[pull.request.base]
    return pull


def parent_of(forge: ForgeState, pull: Pull) -> Pull | None:
    parent = holder(forge, forge.pulls[pull.footing.on]) if pull.footing.on in forge.pulls else None
    return None if parent is pull else parent


def beneath(forge: ForgeState, pull: Pull) -> Iterator[Pull]:
    """Nearest first."""
    for _ in forge.pulls:
        if (parent := parent_of(forge, pull)) is None:
            return
        yield (pull := parent)


def pull_named(forge: ForgeState, name: str) -> Pull | None:
    """By a task's id, or else the latest by its name."""
    named = (pull for pull in reversed(forge.pulls.values()) for p in pull.parts.values() if p.reopening.name == name)
    return forge.pull_of(name) or next(named, None)


def parents(forge: ForgeState, task: Task) -> list[Pull]:
    found = (holder(forge, pull) for name in task.texts.came_after if (pull := pull_named(forge, name)))
    return list({pull.branch: pull for pull in found}.values())


def unmerged_parents(forge: ForgeState, task: Task) -> list[Pull]:
    """Less those that another of them is stacked on."""
    unmerged = [pull for pull in parents(forge, task) if pull.state != "merged"]
    covered = {other.branch for pull in unmerged for other in beneath(forge, pull)}
    return [pull for pull in unmerged if pull.branch not in covered]


def needs_base_of(forge: ForgeState, task: Task) -> int:
    """Its footing must hold a base that was fetched no earlier than this, or it would lack a parent's work."""
    return max((pull.merged_seq for pull in parents(forge, task)), default=0)


def on_top_of(pull: Pull) -> Footing:
    return Footing(pull.head or "", on=pull.branch, seq=pull.footing.seq)


def first_footing(forge: ForgeState, task: Task) -> Footing | None:
    """None while there is no commit on the forge that has the work of all its parents."""
    if not (unmerged := unmerged_parents(forge, task)):
        return forge.bases.get(task.terms.pr)
    parent = unmerged[0]
    is_fit = len(unmerged) == 1 and parent.state == "open" and parent.footing.seq >= needs_base_of(forge, task)
    return on_top_of(parent) if is_fit and not (parent.unseen or is_undermined(forge, parent)) else None


def is_undermined(forge: ForgeState, pull: Pull) -> bool:
    """It holds the work of one that somebody closed."""
    return any(other.state == "closed" for other in beneath(forge, pull))


def is_orphaned(forge: ForgeState, pull: Pull) -> bool:
    """The forge closed it along with the branch of a parent that is merged."""
    lost = forge.pulls.get(pull.request.base) if pull.request and pull.request.lost_base else None
    return lost is not None and lost.state == "merged"


def new_footing(state: State, pull: Pull) -> Footing | None:
    """If it no longer lies where it should."""
    forge = state.forge
    if parent := parent_of(forge, pull):
        wanted = forge.bases.get(pull.target) if parent.state == "merged" else on_top_of(parent)
    else:
        wanted = forge.bases.get(pull.target) if is_too_old(state, pull) else None
    is_new = wanted is not None and wanted != pull.footing and wanted.commit != pull.declined
    return wanted if is_new and not is_undermined(forge, pull) else None


def is_too_old(state: State, pull: Pull) -> bool:
    """A task waits to be stacked above it, and also comes after one that has been merged since it began."""
    forge = state.forge
    waiting = (task for task in map(state.tasks.__getitem__, state.board.ready) if task.texts.came_after)
    for task in (task for task in waiting if awaits_footing(state, task)):
        unmerged = unmerged_parents(forge, task) if needs_base_of(forge, task) > pull.footing.seq else []
        if len(unmerged) == 1 and any(each is pull for each in (*unmerged, *beneath(forge, unmerged[0]))):
            return True
    return False


def base_of(forge: ForgeState, pull: Pull) -> str:
    parent = parent_of(forge, pull)
    return parent.branch if parent and parent.state != "merged" else pull.target


def onto(state: State, task: Task) -> str:
    """The commit on which the task's work is to land, unless that is the tip of a local branch."""
    if not has_own_pull(task) or (pull := state.forge.pull_of(task.id)) is None:
        return ""
    open_round = pull.rounds.get(task.id)
    return open_round.footing.commit if open_round and open_round.footing else pull.head or pull.footing.commit
