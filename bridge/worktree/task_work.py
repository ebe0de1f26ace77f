"""What the log cannot say of a task: whether its approval still holds, and what its snapshots differ in."""

import functools
import os

from msgspec.structs import replace

from bridge.views.task_view import TaskView
from bridge.worktree import changes, format_1_hash, guarded
from bridge.worktree.errors import TreeError
from bridge.worktree.trees import Trees
from protocol.events.files import FileChange, GuardedChange
from store.pairs import Pair


class TaskWork:
    """It changes nothing. One serves one moment, since it remembers what it has found."""

    def __init__(self, pair: Pair) -> None:
        self.pair, self.trees = pair, Trees(pair)
        self.tips: dict[str, str | None] = {}

    def complete(self, view: TaskView) -> TaskView:
        """The view with its latest `files`, `approval_holds` and `changed_since_approval`.

        `approval_holds` is None with no approval, or where it cannot be known.
        """
        holds, changed = self.approval(view)
        worktree = view.worktree if view.worktree and os.path.isdir(view.worktree) else None
        view = replace(view, worktree=worktree, approval_holds=holds, changed_since_approval=tuple(changed))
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
        return replace(view, files=files, guarded=tuple(GuardedChange(*each) for each in touched))

    def approval(self, view: TaskView) -> tuple[bool | None, list[str]]:
        if view.outcome != "approved":
            return None, []
        try:
            if view.commit:
                return self.holds(f"refs/heads/{view.branch}", view.commit) or self.is_taken(view.commit), []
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

    def tip(self, ref: str) -> str | None:
        if ref not in self.tips:
            self.tips[ref] = self.trees.repository.resolve(ref)
        return self.tips[ref]

    def holds(self, ref: str, commit: str) -> bool:
        tip = self.tip(ref)
        return tip is not None and self.trees.repository.merge_base(tip, commit) == commit

    def has_branch(self, name: str) -> bool:
        """False only if it is known to be gone."""
        try:
            return self.tip(f"refs/heads/{name}") is not None
        except TreeError:
            return True

    def is_taken(self, commit: str) -> bool:
        """Whether the person's own checkout has the commit. They may then well delete its branch."""
        try:
            return self.holds("HEAD", commit)
        except TreeError:
            return False

    def diff(self, view: TaskView, most: int = -1) -> str:
        """The work as a patch, cut at `most` bytes. Raises `TreeError` if its snapshots are gone."""
        if not (view.start and view.snapshot):
            return ""
        return changes.patch(self.trees.store, view.start, view.snapshot, most)
