"""One task's files, in the person's directory or in its worktree: the facts that the core's jobs ask for.

Every call blocks.
"""

import collections
import os
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from bridge.core.tasks import jobs
from bridge.core.tasks.results import NAMED_FILES, Built, Changes, Cleaned, Diffed, Moved, Prepared, Rebased, Taken
from bridge.core.tasks.state import Files
from bridge.worktree import (
    baseline,
    carrying,
    changes,
    commits,
    disk,
    earlier_commits,
    guarded,
    manifests,
    objects,
    old_tests,
    places,
    refs,
    review_diff,
    signing,
    stacking,
)
from bridge.worktree.changes import Change
from bridge.worktree.commits import Work
from bridge.worktree.errors import TreeError, listed, spelled
from bridge.worktree.git import Git, find_top, installed
from bridge.worktree.ignored import IgnoredFiles
from bridge.worktree.old_tests import Version
from bridge.worktree.own_paths import without_own_paths
from bridge.worktree.repository import Repository
from bridge.worktree.snapshots import Snapshot, differing
from bridge.worktree.trees import Trees
from protocol.events.files import FileChange, GuardedChange
from protocol.events.tasks import Terms
from store.pairs import work_dir

# With the largest spec, a review still fits the few pages that a reviewer will read.
DIFF_CHARACTERS = 200_000
# What one event names at the most.
LISTED_FILES = 2000
# A new directory with more files than this is named in place of them.
NAMED_APART = 50


class TaskFiles:
    def __init__(self, trees: Trees, files: Files) -> None:
        self.trees, self.store, self.files = trees, trees.store, files
        self.tree = files.task if files.in_worktree else ""  # The name of its worktree, if it has one.
        self.dir = trees.dir(self.tree) if self.tree else trees.pair.cwd
        self.work = Work(files.base or "", files.start, files.snapshot or files.start)

    @property
    def is_gone(self) -> bool:
        return bool(self.tree) and not self.trees.exists(self.tree)

    @property
    def kept_in(self) -> str:
        """Where files are kept that are no part of the work, and would be lost."""
        return os.path.join(self.trees.pair.path("kept"), self.files.task)

    @property
    def ignored(self) -> IgnoredFiles:
        pair, tree = self.trees.pair, self.tree
        if tree:
            return IgnoredFiles.of_worktree(self.trees, tree)
        note = os.path.join(self.store.dir, "ignored", "in-place")  # One task at a time has the person's directory.
        return IgnoredFiles(self.files.task, self.dir, note, ours=(pair.base, work_dir(pair)))

    def left_out(self) -> list[str]:
        """Less what has come into the task's start since, with another task's merged work."""
        start, left_out = self.files.start, self.files.left_out
        return self.store.absent_from(start, left_out) if start and left_out else [*left_out]

    def start(self) -> str:
        """A task of log format 1 has no first snapshot. It began at its base commit, or at nothing."""
        if self.files.start:
            return self.files.start
        if not self.files.base:
            return self.store.empty()
        now = self.take().id
        return baseline.snapshot_of(self.store, Repository(self.dir, self.store.dir), self.files.base, now)

    def take(self) -> Snapshot:
        if self.tree:
            return self.trees.snapshot(self.tree, self.left_out())
        return self.store.take(self.dir, self.left_out())

    def prepare(self, terms: Terms, came_after: Sequence[str] = ()) -> Prepared:
        prepared = self._prepare(terms)
        if terms.kind != "review":
            self.ignored.begin()
        if not (self.tree and prepared.base):
            return prepared
        subjects, earlier = earlier_commits.before(self.trees.repository, prepared.base, came_after)
        return replace(prepared, subjects=subjects, earlier=earlier)

    def _prepare(self, terms: Terms) -> Prepared:
        self._hide_state_directory()
        if self.files.is_delivery:
            return carrying.take_in(self.trees, self.tree, self.files.carried)
        if self.files.carried:
            head, old = self.files.carried, self.files.base if terms.pr else None
            since = stacking.fork_point(self.trees.repository, head, old, terms.base) if old else ""
            return carrying.prepare(self.trees, self.tree, head, since)
        if self.files.start and self.store.has(self.files.start):  # It was reopened.
            if self.tree:
                self.rebuild()
            return Prepared(self.dir, self.files.base, self.files.start, snapshot="" if self.tree else self.take().id)
        if terms.kind in ("review", "fix"):
            found = baseline.of(self.store, self.dir, terms.base or None)
            return Prepared(self.dir, found.commit, found.start)
        if self.tree:
            return self._make_worktree(terms)
        self.store.note_ignored(self.dir)
        return Prepared(self.dir, _head(self.dir), self.take().id)

    def _hide_state_directory(self) -> None:
        """Where it lies in the project, an agent's `git add -A` would take our logs along."""
        pair = self.trees.pair
        ignore = os.path.join(pair.base, ".gitignore")
        if pair.base != pair.cwd and disk.within(pair.base, [pair.cwd]) and not os.path.exists(ignore):
            disk.write(ignore, "*\n")

    def _make_worktree(self, terms: Terms) -> Prepared:
        repository = self.trees.repository
        base = (terms.into and repository.tip(terms.into)) or repository.resolve(terms.base or "HEAD")
        if not base:
            raise TreeError(f"{terms.base or 'HEAD'} names no commit, and a worktree starts from one. Commit first.")
        repository.identity()
        if self.trees.exists(self.tree):  # An earlier try was cut, and the branch may have moved since.
            self.trees.remove(self.tree)
        start = self.trees.create(self.tree, base)
        return Prepared(self.dir, base, self.take().id if self.files.left_out else start)

    def rebuild(self) -> None:
        self.trees.create(self.tree, self.work.base, self.work.snapshot)

    def look(self) -> Taken:
        now = self.take()
        named = (*now.unreadable, *now.litter)[:LISTED_FILES]
        hidden = self.ignored.hidden(lambda: self.store.files(now.id))[:NAMED_FILES]
        if self.tree:
            self.ignored.copy(hidden, self.kept_in)
        return Taken(
            snapshot=now.id,
            changes=self.changes(self.files.snapshot or self.start(), now.id),
            caches=named,
            hidden=self._named(hidden),
            ignored_changes=self._named(self.ignored.changed()[:NAMED_FILES]),
            kept_in=self.kept_in if self.tree else "",
        )

    def _named(self, ignored: list[str]) -> tuple[str, ...]:
        """Those of a worktree are listed from its top."""
        prefix = places.prefix_of(self.dir, self.trees.top(self.tree)) if self.tree else ""
        return tuple(spelled(places.from_project(prefix, path)) for path in ignored)

    def changes(self, old: str, new: str) -> Changes:
        if old == new:
            return Changes()
        before, after = self.store.files(old), self.store.files(new)
        paths = differing(before, after)
        added = _collapsed([path for path in paths if path not in before], before)
        return Changes(tuple(map(spelled, added)), tuple(spelled(path) for path in paths if path in before))

    def diff(self, job: jobs.Diff) -> Diffed:
        store, start, snapshot = self.store, self.start(), self.files.snapshot
        files = changes.between(store, start, snapshot)
        touched = guarded.touched(store, start, snapshot, job.commands)
        # A new test beside protected ones takes nothing from them, but new configuration may.
        judges = {change.path for change in touched}
        at_stake = [change.path for change in files if change.status != "added" or change.path in judges]
        swapped = {*map(spelled, self.old_tests(job.commands))} if touched else set()
        reviewed = job.reviewed and store.has(job.reviewed)
        return Diffed(
            diff=review_diff.render(store, job.since if store.has(job.since) else start, snapshot, DIFF_CHARACTERS),
            files=tuple(FileChange(*change[:4]) for change in files[:LISTED_FILES]),
            guarded=tuple(GuardedChange(*change) for change in touched[:LISTED_FILES]),
            protected=tuple(guarded.protected(at_stake, job.protect)),
            marked=tuple(changes.with_markers(store, start, snapshot) if self.tree else ()),
            news=review_diff.render(store, job.reviewed, snapshot, DIFF_CHARACTERS) if reviewed else "",
            withheld=tuple(change.path for change in files if change.is_withheld),
            exposed=tuple(self._exposed(files)),
            copies=tuple(self._copies()),
            packages=tuple(manifests.added_packages(store, start, snapshot)),
            swappable=tuple(change.path for change in touched if change.path in swapped),
            too_big=tuple(self._too_big(files)),
        )

    def _too_big(self, files: list[Change]) -> list[str]:
        if not (unshown := {change.path for change in files if change.hidden in ("too_big", "filtered")}):
            return []
        changed = self.store.objects.differences(self.start(), self.files.snapshot)
        big = (path for path, _, entry in changed if entry and not entry.kept and entry != objects.UNREADABLE)
        return sorted(unshown.intersection(map(spelled, big)))

    def old_tests(self, commands: Iterable[str]) -> dict[str, Version]:
        return old_tests.versions(self.store, self.dir, self.start(), self.files.snapshot, commands)

    @property
    def has_old_tests(self) -> bool:
        return bool(self.tree) and old_tests.Swap(self.store, self.tree).is_pending

    def put_old_tests_in(self, commands: Iterable[str]) -> None:
        old_tests.Swap(self.store, self.tree).put_in(self.dir, self.files.snapshot, self.old_tests(commands))

    def put_tests_back(self) -> None:
        old_tests.Swap(self.store, self.tree).put_back()

    def _exposed(self, files: list[Change]) -> list[str]:
        if self.tree:
            return self.trees.exposed(self.tree)
        exposed = self.store.marks(self.files.snapshot).exposed
        return [change.path for change in files if change.path in exposed]

    def _copies(self) -> list[str]:
        """In place the bridge commits nothing, and the person's own files may well hold their secrets."""
        found = commits.copies_in(self.store, self.work) if self.tree else {}
        return [f"{spelled(path)} holds {', '.join(sorted({*held.values()}))}" for path, held in found.items()]

    def clean(self) -> Cleaned:
        moved, needs_setup = self.trees.clean(self.tree)
        needs_setup |= self.trees.setups(self.tree).is_outdated(self.files.snapshot)
        return Cleaned(tuple(moved), to=self.trees.set_aside(self.tree), needs_setup=needs_setup)

    def show_committed(self, now: str = "") -> None:
        """The files as they are `now`, since an agent may ask for a check in mid-work."""
        if (now := now or self.take().id) != self.work.start:
            self.trees.show_committed(self.tree, self.work._replace(snapshot=now))

    def reset(self) -> None:
        self.trees.reset(self.tree, self.work.snapshot, self.left_out())

    def build_candidate(self, job: jobs.BuildCandidate) -> Built:
        is_merge = job.to is not None and bool(job.to.joins)
        if self.work.start == self.work.snapshot and not (job.may_be_empty or self.files.carried or is_merge):
            return Built("", "", None, "", empty=True)  # It gets no branch, which would outlast a cancel.
        if job.to:
            commit = self.files.carried or self._commit(job).commit
            return stacking.candidate(self.trees, self.work, commit, self._own_branch(job), job.to)
        built, tree_of = self._build_candidate(job), partial(self.trees.repository.resolve, kind="tree")
        if job.publishable is not None and built.tip and not (built.is_there and built.candidate == built.commit):
            stacking.check_published(self.trees.repository, job.into, built.tip, job.publishable)
        is_new = built.candidate not in ("", self.files.carried) and not built.is_there
        empty = is_new and tree_of(built.candidate) == tree_of(built.tip or self.work.base)
        return replace(built, empty=empty)

    def _own_branch(self, job: jobs.BuildCandidate) -> str:
        return commits.branch_name(job.task, job.credits.title)

    def _commit(self, job: jobs.BuildCandidate) -> refs.Committed:
        if marked := changes.with_markers(self.store, self.work.start, self.work.snapshot):  # Accepted in mid-conflict.
            remedy = f"`abg task note {job.task} TEXT` sends it back to its builder."
            raise TreeError(f"These files still have conflict markers: {listed(marked)}. {remedy}", "cannot_commit")
        message = f"{job.message}\n{commits.sign_off(self.trees.repository)}" if job.credits.signoff else job.message
        message = without_own_paths(self.trees.pair, message) if job.credits.is_pushed else message
        return self.trees.commit(self.tree, self.work, self._own_branch(job), message)

    def _build_candidate(self, job: jobs.BuildCandidate) -> Built:
        if self.files.carried:
            return carrying.candidate(self.trees, self.files.carried, job.into, self.work.base)
        made = self._commit(job)
        tip = job.onto or (self.trees.repository.tip(job.into) if job.into else None)
        candidate = self.trees.candidate(made.commit, tip or self.work.base)
        commit = candidate.commit or ""
        if commit and job.as_written:
            commit = carrying.like(self.trees.repository, commit, job.as_written)
        unsigned = signing.is_missed(self.trees.repository, commit or made.commit)
        taken_by = carrying.taken_by(self.trees.repository, job.replaces, tip) if job.replaces else ""
        return Built(made.commit, made.branch, tip, commit, tuple(candidate.conflicts), unsigned, taken_by=taken_by)

    def move_branch(self, job: jobs.MoveBranch) -> Moved:
        return Moved(refs.advance(self.trees.repository, job.branch, job.new, job.old))

    def reset_branch(self, job: jobs.ResetBranch) -> Moved:
        return Moved(*refs.reset(self.trees.repository, job.branch, job.new, job.old))

    def is_checked_out(self, branch: str) -> bool:
        return bool(self.trees.repository.checked_out(branch))

    def rebase(self, tip: str) -> Rebased:
        tip = self.trees.repository.resolve(tip) or self.work.base
        carried = self.trees.carry(self.tree, self.work, tip)
        met = earlier_commits.met(self.trees.repository, self.work.base, tip, carried.conflicts)
        return Rebased(
            tip, carried.start, carried.snapshot, tuple(carried.conflicts), clashes=tuple(carried.clashes), met=met
        )

    def remove(self, branch: str) -> str:
        """Returns the ref that keeps what the task's `branch` does not hold, if there is any such work."""
        if self.files.carried and (self.is_gone or self.take().id == self.work.snapshot):
            self.trees.discard(self.tree)  # The ref of the branch's old tip has it.
            return ""
        if not (self.files.base and self.store.has(self.work.start) and self.store.has(self.work.snapshot)):
            return self.trees.remove(self.files.task)
        return self.trees.remove(self.files.task, self.work, branch, self.left_out())


def _head(dir: str) -> str | None:
    if not (installed() and find_top(dir)):
        return None
    return Git(dir).line("rev-parse", "--verify", "--quiet", "HEAD", may_fail=True) or None


def _directories(path: str) -> list[str]:
    """From the top down, each with its slash."""
    return [path[: place + 1] for place, character in enumerate(path) if character == "/"]


def _collapsed(added: list[str], before: objects.Files) -> list[str]:
    if len(added) <= NAMED_APART:
        return added
    tops = {path: next((each for each in _directories(path) if not before.has_directory(each)), path) for path in added}
    counts = collections.Counter(tops.values())
    return sorted({top if counts[top] > NAMED_APART else path for path, top in tops.items()})
