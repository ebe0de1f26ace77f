"""Whether an order starts its branch again, where, and which of its commits are then carried back onto it.

A branch whose work the person has all taken starts again from their base. `--rebase` does so for any branch, and
`task drop` starts it again just before the task's commit. Whatever else was on it returns through the merge queue, in
its old order, so the branch only ever gains commits on which the checks have passed.
"""

from itertools import dropwhile
from typing import Literal

from msgspec import Struct

from bridge.core.admission import whereabouts
from bridge.core.admission.facts import Ancestry, BranchCommit, Facts, History, Known
from bridge.core.state import State
from bridge.core.tasks.state import Task
from protocol import control
from protocol.errors import Refused


class Carry(Struct, frozen=True):
    """The commit is all that its `task` ended as, or an earlier part of it. With no task, it is the person's."""

    commit: BranchCommit
    task: Known | None = None

    @property
    def is_whole(self) -> bool:
        return self.task is not None and self.task.is_merged_whole and self.task.commit == self.commit.id

    @property
    def is_as_written(self) -> bool:
        return self.task is None or self.task.as_written or not self.is_whole

    @property
    def is_approved(self) -> bool:
        merges = self.task.merges if self.task else ()
        return any((end.commit, end.outcome) == (self.commit.id, "approved") for end in merges)


class Reset(Struct, frozen=True):
    """`like` is the task on whose terms the person's own commits are checked."""

    branch: str
    old: str | None
    new: str
    why: Literal["taken", "rebase", "drop", "forge"]
    carries: tuple[Carry, ...] = ()
    like: str = ""

    @property
    def tasks(self) -> list[str]:
        """Those of which it must be known how they ended."""
        whole = (carry.task.id for carry in self.carries if carry.task and carry.is_whole)
        return list(dict.fromkeys([*whole, self.like] if self.carries and self.like else whole))


def last_merged(history: History, branch: str) -> Known | None:
    """None for a branch that no task has joined, which is the person's to move."""
    return next((known for known in history.values() if any(end.branch == branch for end in known.merges)), None)


def tasks_for(state: State, branch: str) -> list[Task]:
    return [task for task in state.tasks.values() if task.terms.into == branch] if branch else []


def is_moving(state: State, branch: str) -> bool:
    """Then git's answers may be out of date, or show a commit of which the log has yet to hear."""
    intended = (task.candidate and task.candidate.stage == "intended" for task in tasks_for(state, branch))
    return branch in state.board.resets or any(intended)


def plan(state: State, order: control.Order, facts: Facts) -> Reset | None:
    ancestry = facts.ancestry
    if not (ancestry and ancestry.inquiry.lists_branch):
        return None
    if is_moving(state, branch := ancestry.inquiry.into):
        if order.drop or order.rebase:
            raise Refused("stale", f"The branch {branch} is being moved: try again in a moment.")
        return None
    if order.drop:
        return without(state, order, facts, ancestry)
    if not any((ancestry.tip, last_merged(facts.history, branch), tasks_for(state, branch), order.items, order.tasks)):
        raise Refused("bad_branch", f"There is no branch {branch} to rebase. `git branch` lists them.")
    return onto_base(facts.history, ancestry, order.rebase)


def onto_base(history: History, ancestry: Ancestry, is_asked: bool) -> Reset | None:
    if ancestry.tip and not ancestry.is_behind:
        return None
    left = [commit for commit in ancestry.ahead if not (commit.only_updates or commit.id in ancestry.in_base)]
    return (
        None if left and not is_asked else reset(history, ancestry, ancestry.base, "rebase" if left else "taken", left)
    )


def reset(
    history: History, ancestry: Ancestry, new: str, why: Literal["taken", "rebase", "drop"], left: list[BranchCommit]
) -> Reset:
    branch, owners = ancestry.inquiry.into, {end.commit: known for known in history.values() for end in known.merges}
    # What the person has reverted is no task's any more. It comes along for the sake of their revert.
    undone = {commit for commit, found in ancestry.on_branch.items() if found.reverted}
    carries = tuple(Carry(commit, None if commit.id in undone else owners.get(commit.id)) for commit in left)
    like = last_merged(history, branch)
    return Reset(branch, ancestry.tip, new, why, carries, like.id if like else "")


# Dropping.


def without(state: State, order: control.Order, facts: Facts, ancestry: Ancestry) -> Reset | None:
    gone = {commit for task in order.drop for commit in commits_of(facts.history[task], order, facts, ancestry)}
    if not order.keep_dependants:
        check_dependants(state, order, facts, ancestry)
    since = list(dropwhile(lambda commit: commit.id not in gone, ancestry.ahead))
    left = [commit for commit in since if commit.id not in gone]
    return reset(facts.history, ancestry, since[0].parent, "drop", left) if since else None


def check_dependants(state: State, order: control.Order, facts: Facts, ancestry: Ancestry) -> None:
    if not (others := dependants(state, facts.history, ancestry, [facts.history[task] for task in order.drop])):
        return
    named = ", ".join(f"{task} ({title})" for task, title in others.items())
    steps = [f"`{facts.abg} task cancel {task}`" for task in others if task in state.tasks]
    steps.append(f"`{facts.abg} task drop {' '.join((*order.drop, *(t for t in others if t not in state.tasks)))}`")
    raise Refused(
        "has_dependants",
        f"These build on {', '.join(order.drop)}: {named}. To give them up too, run {' and '.join(steps)}. "
        "To have them go on without it, add --keep-dependants.",
    )


def parts_of(known: Known, history: History) -> list[str]:
    """Each commit that it was merged as, and what those have been carried to."""
    parts = [other for other in history.values() if other.origin == known.id and other.as_written]
    return [end.commit for each in (known, *parts) for end in each.merges]


def at_stake(order: control.Order, history: History) -> list[str]:
    """The commits that a drop must find: those of its tasks, and of the others on their branch."""
    dropped = [history[task] for task in order.drop]
    beside = (other.commit for known in dropped[:1] for other in history.values() if other.branch == known.branch)
    return [*(commit for known in dropped for commit in parts_of(known, history)), *beside]


def commits_of(known: Known, order: control.Order, facts: Facts, ancestry: Ancestry) -> set[str]:
    """As the branch has them now, which the person may have rebased."""
    own = parts_of(known, facts.history)
    if taken := next((found for found in map(ancestry.in_base.get, own) if found and not found.reverted), None):
        raise Refused(
            "taken",
            f"You have taken task {known.id}: {ancestry.inquiry.base} has it from the commit {taken.by[:12]}. "
            "Take it out there, as with `git revert`. It is then not built again.",
        )
    there = {found.by for found in map(ancestry.on_branch.get, own) if found}
    if is_entangled(
        there, [part for task in order.drop for part in parts_of(facts.history[task], facts.history)], facts, ancestry
    ):
        raise Refused(
            "entangled",
            f"On {known.branch}, the work of task {known.id} is in one commit or merge with other work. Take it out by "
            "hand. It is then not built again.",
        )
    return there


def is_entangled(there: set[str], dropped: list[str], facts: Facts, ancestry: Ancestry) -> bool:
    """The person has squashed it with a task that is to stay, or brought it onto the branch by a merge."""
    spared = {known.commit for known in facts.history.values()} - set(dropped)
    shared = {found.by for commit, found in ancestry.on_branch.items() if commit in spared}
    listed = {commit.id for commit in ancestry.ahead} | {found.by for found in ancestry.in_base.values()}
    return bool(there & (shared - {found.by for found in ancestry.in_base.values()}) or there - listed)


def dependants(state: State, history: History, ancestry: Ancestry, dropped: list[Known]) -> dict[str, str]:
    """The titles of the tasks that come after these or follow them up, and are open or still merged."""
    # One that stands for a task's earlier commit is a part of that task.
    wholes = [history[known.origin] for known in dropped if known.as_written and known.origin in history]
    names, found = {word for known in (*dropped, *wholes) for word in (known.id, known.name)}, {}
    for known in sorted(history.values(), key=lambda known: known.added_seq):
        stands = known.id in state.tasks or (known.commit and whereabouts.of(known, ancestry) in whereabouts.AT_HAND)
        # A spec that it comes after may have been cancelled, and built anew under another id.
        needs = {*known.after, *(history[other].name for other in known.after if other in history), known.origin} - {""}
        if stands and needs & names and known.id not in names and not known.as_written:
            names |= {known.id, known.name}
            found[known.id] = known.title
    return found
