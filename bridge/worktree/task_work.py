"""What the log cannot say of a task: whether its approval still holds, and what its snapshots differ in."""

import functools
import os

from msgspec.structs import replace

from bridge.core.admission import whereabouts
from bridge.core.admission.facts import Found
from bridge.views.task_view import TaskView
from bridge.worktree import changes, commits, format_1_hash, guarded
from bridge.worktree.ancestry import MAIN_BRANCHES
from bridge.worktree.errors import TreeError, on_worker
from bridge.worktree.presence import Presence
from bridge.worktree.trees import Trees
from protocol.events.files import FileChange, GuardedChange
from store.pairs import Pair


class TaskWork:
    """It changes nothing. One serves one moment, since it remembers what it has found."""

    def __init__(self, pair: Pair) -> None:
        self.pair, self.trees = pair, Trees(pair)
        self.tips: dict[str, str | None] = {}
        self.found: dict[tuple[str, str], tuple[Found | None, Found | None]] = {}

    def complete(self, view: TaskView) -> TaskView:
        """The view with its latest `files`, `gone`, `approval_holds` and `changed_since_approval`.

        `approval_holds` is None with no approval, or where it cannot be known.
        """
        holds, changed = self.approval(view)
        worktree = view.worktree if view.worktree and os.path.isdir(view.worktree) else None
        view = replace(view, worktree=worktree, approval_holds=holds, changed_since_approval=tuple(changed))
        if place := self.place_of(view):
            view.gone = None if place == "taken" or place == "branch" else place
        return self.with_latest_files(view)

    def with_latest_files(self, view: TaskView) -> TaskView:
        """The log lists the files as of the last review. Only work that has moved on since needs the snapshots."""
        if not (view.start and view.snapshot) or view.snapshot == view.tree:
            return view
        span = self.trees.store, view.start, view.snapshot
        try:
            found, touched = changes.between(*span), guarded.touched(*span, [check.command for check in view.checks])
        except TreeError:
            return view
        files = tuple(FileChange(each.path, each.status, each.added, each.removed) for each in found)
        if view.outcome == "approved":  # It was only carried, so what the old tests showed still stands.
            return replace(view, files=files)
        return replace(view, files=files, guarded=tuple(GuardedChange(*each) for each in touched))

    def approval(self, view: TaskView) -> tuple[bool | None, list[str]]:
        if view.outcome != "approved":
            return None, []
        if view.commit:
            place = self.place_of(view)
            return (place in whereabouts.AT_HAND if place else None), []
        try:
            if not view.snapshot:  # Release 1 kept only a hash, which cannot say which files differ.
                return self.tree_hash == view.tree, []
            left_out = [each.path for each in view.left_out]
            changed = self.trees.store.changed_since(self.pair.cwd, view.snapshot, left_out)
        except TreeError:
            return None, []
        return not changed, changed

    @functools.cached_property
    def tree_hash(self) -> str:
        return format_1_hash.tree_hash(self.pair.cwd)

    @functools.cached_property
    def presence(self) -> Presence:
        return Presence(self.trees.repository)

    @functools.cached_property
    def head(self) -> str | None:
        return self.trees.repository.resolve("HEAD")

    def tip(self, branch: str) -> str | None:
        if branch not in self.tips:
            self.tips[branch] = self.trees.repository.tip(branch)
        return self.tips[branch]

    def search(self, commit: str, branch: str) -> tuple[Found | None, Found | None]:
        """In the person's checkout, and on the branch. Work that is in neither may be on their main branch."""
        if (commit, branch) not in self.found:
            tip = self.tip(branch)
            taken, there = self.presence.find(self.head, commit, tip), self.presence.find(tip, commit)
            on_main = (self.presence.find(self.trees.repository.resolve(name), commit, tip) for name in MAIN_BRANCHES)
            self.found[commit, branch] = taken or (None if there else next(filter(None, on_main), None)), there
        return self.found[commit, branch]

    def place_of(self, view: TaskView) -> whereabouts.Whereabouts | None:
        """None for a task that was not merged, or where git cannot be asked."""
        if view.pull:  # The forge says what has come of it.
            return "taken" if view.pull.state == "merged" and not view.pull.is_behind else None
        if not (view.commit and view.branch):
            return None
        try:
            return whereabouts.judge(*self.search(view.commit, view.branch), dropped=view.gone == "dropped")
        except TreeError:
            return None

    def would_return(self, view: TaskView) -> bool:
        """Git knows nothing of the revert of a copy, so a merge of the branch would bring the work back."""
        if view.gone != "reverted" or not (view.commit and view.branch):
            return False
        taken, there = self.search(view.commit, view.branch)
        return bool(taken and there and not there.reverted and taken.by != there.by)

    def is_to_take(self, view: TaskView) -> bool:
        """Whether a merge of its branch would bring its work. The many of earlier nights cost no search."""
        if not view.commit:
            return False
        try:
            return view.commit in self.unmerged and (self.place_of(view) == "branch" or self.would_return(view))
        except TreeError:
            return False

    @functools.cached_property
    def unmerged(self) -> set[str]:
        """The commits that a branch has, and the person's checkout lacks."""
        return set(self.trees.repository.git.line("rev-list", "--branches", "--not", "HEAD", "--").split())

    def conflicts(self, branch: str) -> list[str]:
        """The files in which `git merge` would stop."""
        try:
            repository, head, tip = self.trees.repository, self.head, self.tip(branch)
            if not (head and tip) or (base := repository.merge_base(head, tip)) in (None, head, tip):
                return []
            return list(commits.merge(repository, base or "", f"{tip}^{{tree}}", head).conflicts)
        except TreeError:
            return []

    def diff(self, view: TaskView, most: int = -1) -> str:
        """The work as a patch, cut at `most` bytes. Raises `TreeError` if its snapshots are gone."""
        if view.machine and not (view.worktree or view.commit):
            raise on_worker(view.id, view.machine)
        if not (view.start and view.snapshot):
            return ""
        return changes.patch(self.trees.store, view.start, view.snapshot, most)
