"""One task's files, in the person's directory or in its worktree: the facts that the core's jobs ask for.

Every call blocks. The task is a copy, which the daemon's loop does not change meanwhile.
"""

import collections
import os
from collections.abc import Iterable, Sequence

from bridge.core.tasks.outcomes import Changes, Combined, Described, Looked, Prepared, Rebased
from bridge.core.tasks.state import Task
from bridge.worktree import baseline, changes, commits, disk, guarded, review_diff
from bridge.worktree.commits import Work
from bridge.worktree.errors import TreeError, spelled
from bridge.worktree.git import Git, find_top, installed
from bridge.worktree.repository import Repository
from bridge.worktree.snapshots import Snapshot, differing
from bridge.worktree.trees import Trees
from protocol.events.files import FileChange, GuardedChange
from protocol.events.tasks import Criterion
from protocol.visible import one_line

# With the largest spec, a review still fits the few pages that a reviewer will read.
DIFF_CHARACTERS = 200_000
# What one event names at the most.
LISTED_FILES = 2000
# A new directory with more files than this is named in place of them.
NAMED_APART = 50


class TaskFiles:
    def __init__(self, trees: Trees, task: Task) -> None:
        self.trees, self.store, self.task = trees, trees.store, task
        self.dir = trees.dir(task.id) if task.in_worktree else trees.pair.cwd

    @property
    def is_gone(self) -> bool:
        return self.task.in_worktree and not self.trees.exists(self.task.id)

    @property
    def work(self) -> Work:
        return Work(
            self.task.place.base or "", self.task.place.start, self.task.proof.snapshot or self.task.place.start
        )

    def left_out(self) -> list[str]:
        """Less what has come into the task's start since, with another task's merged work."""
        task = self.task
        return (
            self.store.absent_from(task.place.start, task.left_out)
            if task.place.start and task.left_out
            else [*task.left_out]
        )

    def start(self) -> str:
        """A task of log format 1 has no first snapshot. It began at its base commit, or at nothing."""
        if self.task.place.start:
            return self.task.place.start
        if not self.task.place.base:
            return self.store.empty()
        now = self.take().id
        return baseline.snapshot_of(self.store, Repository(self.dir, self.store.dir), self.task.place.base, now)

    def take(self) -> Snapshot:
        if self.task.in_worktree:
            return self.trees.snapshot(self.task.id, self.left_out())
        return self.store.take(self.dir, self.left_out())

    def prepare(self) -> Prepared:
        task = self.task
        self._hide_state_directory()
        if task.place.start and self.store.has(task.place.start):  # It was reopened.
            if task.in_worktree:
                self.rebuild()
            return Prepared(self.dir, task.place.base, task.place.start)
        if task.terms.kind in ("review", "fix"):
            found = baseline.of(self.store, self.dir, task.terms.base or None)
            return Prepared(self.dir, found.commit, found.start)
        base = self._make_worktree() if task.in_worktree else _head(self.dir)
        return Prepared(self.dir, base, self.take().id)

    def _hide_state_directory(self) -> None:
        """Where it lies in the project, an agent's `git add -A` would take our logs along."""
        pair = self.trees.pair
        ignore = os.path.join(pair.base, ".gitignore")
        if pair.base != pair.cwd and disk.within(pair.base, [pair.cwd]) and not os.path.exists(ignore):
            disk.write(ignore, "*\n")

    def _make_worktree(self) -> str:
        repository, terms = self.trees.repository, self.task.terms
        base = (terms.into and repository.tip(terms.into)) or repository.resolve(terms.base or "HEAD")
        if not base:
            raise TreeError(f"{terms.base or 'HEAD'} names no commit, and a worktree starts from one. Commit first.")
        repository.identity()
        if self.trees.exists(self.task.id):  # An earlier try was cut, and the branch may have moved since.
            self.trees.remove(self.task.id)
        self.trees.create(self.task.id, base)
        return base

    def rebuild(self) -> None:
        self.trees.create(self.task.id, self.work.base, self.work.snapshot)

    def look(self) -> Looked:
        now = self.take()
        named = (*now.unreadable, *now.litter)[:LISTED_FILES]
        return Looked(now.id, self.changes(self.task.proof.snapshot or self.start(), now.id), named)

    def changes(self, old: str, new: str) -> Changes:
        if old == new:
            return Changes()
        before, after = self.store.files(old), self.store.files(new)
        paths = differing(before, after)
        added = _collapsed([path for path in paths if path not in before], before)
        return Changes(tuple(map(spelled, added)), tuple(spelled(path) for path in paths if path in before))

    def describe(self, since: str, snapshot: str) -> Described:
        task, start = self.task, self.start()
        files = changes.between(self.store, start, snapshot)
        touched = guarded.touched(self.store, start, snapshot, [check.command for check in task.checks])
        # A new test beside protected ones takes nothing from them, but new configuration may.
        judges = {change.path for change in touched}
        at_stake = [change.path for change in files if change.status != "added" or change.path in judges]
        reviewed = task.texts.reviewed and self.store.has(task.texts.reviewed)
        return Described(
            review_diff.render(self.store, since if self.store.has(since) else start, snapshot, DIFF_CHARACTERS),
            tuple(FileChange(*change[:4]) for change in files[:LISTED_FILES]),
            tuple(GuardedChange(*change) for change in touched[:LISTED_FILES]),
            tuple(guarded.protected(at_stake, task.terms.protect)),
            tuple(changes.with_markers(self.store, start, snapshot) if task.in_worktree else ()),
            review_diff.render(self.store, task.texts.reviewed, snapshot, DIFF_CHARACTERS) if reviewed else "",
        )

    def reset(self) -> None:
        self.trees.reset(self.task.id, self.work.snapshot, self.left_out())

    def combine(self, criteria: Sequence[Criterion]) -> Combined:
        task = self.task
        branch, message = commits.branch_name(task.id, task.spec.title), commit_message(task, criteria)
        made = self.trees.commit(task.id, self.work, branch, message)
        tip = self.trees.repository.tip(task.terms.into) if task.terms.into else None
        candidate = self.trees.candidate(made.commit, tip or self.work.base)
        return Combined(made.commit, made.branch, tip, candidate.commit or "", tuple(candidate.conflicts))

    def rebase(self, tip: str) -> Rebased:
        carried = self.trees.carry(self.task.id, self.work, tip)
        return Rebased(carried.start, carried.snapshot, tuple(carried.conflicts))

    def remove(self) -> str:
        """Returns the ref that keeps what the task's branch does not hold, if there is any such work."""
        branch = self.task.candidate.branch if self.task.candidate else ""
        has_work = bool(self.task.place.base) and self.store.has(self.work.start) and self.store.has(self.work.snapshot)
        if not has_work:
            return self.trees.remove(self.task.id)
        return self.trees.remove(self.task.id, self.work, branch, self.left_out())


def _head(dir: str) -> str | None:
    if not (installed() and find_top(dir)):
        return None
    return Git(dir).line("rev-parse", "--verify", "--quiet", "HEAD", may_fail=True) or None


def _directories(path: str) -> list[str]:
    """From the top down, each with its slash."""
    return [path[: place + 1] for place, character in enumerate(path) if character == "/"]


def _collapsed(added: list[str], before: Iterable[str]) -> list[str]:
    if len(added) <= NAMED_APART:
        return added
    old = {directory for path in before for directory in _directories(path)}
    tops = {path: next((directory for directory in _directories(path) if directory not in old), path) for path in added}
    counts = collections.Counter(tops.values())
    return sorted({top if counts[top] > NAMED_APART else path for path, top in tops.items()})


def commit_message(task: Task, criteria: Sequence[Criterion]) -> str:
    """It claims only what the log shows of this very snapshot."""
    lines = [one_line(task.spec.title), ""]
    if criteria:
        lines += ["Criteria:", *(f"- {criterion.id}: {one_line(criterion.text)}" for criterion in criteria), ""]
    if task.round.accepted:
        lines += ["The person accepted this work as it is, in place of a review.", ""]
    lines += [f"Task: {task.id}", f"Builder: {task.crew.builder}"]
    lines += [f"Reviewer: {member}" for member, verdict in task.verdicts.items() if verdict == "approved"]
    results = task.proof.results
    checks = [check for check in task.checks if check.lane != "setup"]
    lines += [f"Check: {c.label} ({results.get(c.label, 'not run')}): {one_line(c.command)}" for c in checks]
    return "\n".join(lines if checks else [*lines, "Check: none"])
