"""A stand-in for git and the checks: trees are dicts from path to text, and every job is done at once."""

import fnmatch
import hashlib

from bridge.core.tasks import jobs
from bridge.core.tasks import outcomes as results
from protocol.events.files import FileChange, GuardedChange

PROJECT, MERGE = "/project", "/merge"
MARKER = "<<<<<<<"


def changes_between(old, new):
    added = tuple(sorted(new.keys() - old.keys()))
    return results.Changes(added, tuple(sorted(path for path in old if new.get(path) != old[path])))


def passes_unless_a_file_has_a_bug(check, tree):
    return not any("BUG" in text for text in tree.values())


class Files:
    """`check(check, tree)` says whether a check passes, and may change the tree as a real one can."""

    def __init__(self):
        self.trees = {PROJECT: {"a.py": "old", "test_a.py": "old"}}
        self.snapshots, self.branches, self.checked_out = {}, {}, set()
        self.head = self.keep(self.trees[PROJECT])
        self.check = passes_unless_a_file_has_a_bug

    def keep(self, tree, left_out=()):
        """A snapshot, which also serves as a commit."""
        kept = {path: text for path, text in tree.items() if path not in left_out}
        name = hashlib.sha1(repr(sorted(kept.items())).encode()).hexdigest()
        self.snapshots[name] = kept
        return name

    def tree_of(self, task):
        return self.trees[task.place.cwd or PROJECT]

    def do(self, job, task):
        return getattr(self, type(job).__name__.lower())(job, task)

    def prepare(self, job, task):
        if not task.in_worktree:
            reviews = task.terms.kind != "in_place"
            return results.Prepared(
                PROJECT, None, task.place.start or (self.head if reviews else self.keep(self.tree_of(task)))
            )
        base = task.place.base or self.branches.get(task.terms.into) or task.terms.base or self.head
        self.trees[f"/{task.id}"] = dict(self.snapshots[task.proof.snapshot or base])
        return results.Prepared(f"/{task.id}", base, task.place.start or base)

    def look(self, job, task):
        snapshot = self.keep(self.tree_of(task), task.left_out)
        return results.Looked(
            snapshot, changes_between(self.snapshots.get(task.proof.snapshot, {}), self.snapshots[snapshot])
        )

    def runcheck(self, job, task):
        tree = self.trees[MERGE] if job.purpose == "merge" else self.tree_of(task)
        before = self.keep(tree, task.left_out)
        passed = self.check(job.check, tree)
        changes = changes_between(self.snapshots[before], self.snapshots[self.keep(tree, task.left_out)])
        outcome = ("passed", 0, "all green") if passed else ("failed", 1, "one is red")
        return results.Checked(*outcome, 1.0, before, changes)

    def describe(self, job, task):
        start, work = self.snapshots.get(task.place.start, {}), self.snapshots[job.snapshot]
        whole, shown = changes_between(start, work), changes_between(self.snapshots.get(job.since, {}), work)
        return results.Described(
            f"the diff of {', '.join(shown.paths)}",
            tuple(FileChange(path, "added" if path in whole.added else "modified", 1, 0) for path in whole.paths),
            tuple(GuardedChange(path, "modified", "test") for path in whole.altered if path.startswith("test_")),
            tuple(path for path in whole.paths if any(fnmatch.fnmatch(path, glob) for glob in task.terms.protect)),
            tuple(path for path, text in work.items() if MARKER in text),
            f"the diff of {', '.join(changes_between(self.snapshots[task.texts.reviewed], work).paths)}"
            if task.texts.reviewed
            else "",
        )

    def reset(self, job, task):
        self.trees[task.place.cwd] = dict(self.snapshots[task.proof.snapshot])
        return results.Done()

    def carried(self, task, tip):
        """The work on top of `tip`, and its conflicts."""
        start, work, tree = (
            self.snapshots[task.place.start],
            self.snapshots[task.proof.snapshot],
            dict(self.snapshots[tip]),
        )
        changed = changes_between(start, work).paths
        conflicts = tuple(path for path in changed if tree.get(path) not in (start.get(path), work.get(path)))
        tree |= {path: MARKER if path in conflicts else work.get(path) for path in changed}
        return {path: text for path, text in tree.items() if text is not None}, conflicts

    def combine(self, job, task):
        tip = self.branches.get(task.terms.into)
        self.trees[MERGE], conflicts = self.carried(task, tip or task.place.base)
        candidate = "" if conflicts else self.keep(self.trees[MERGE])
        return results.Combined(task.proof.snapshot, f"abg/{task.id}", tip, candidate, conflicts)

    def movebranch(self, job, task):
        if job.branch in self.checked_out:
            return results.Moved("checked_out")
        if self.branches.get(job.branch) not in (job.old, job.new):
            return results.Moved("stale")
        self.branches[job.branch] = job.new
        return results.Moved("moved")

    def rebase(self, job, task):
        self.trees[task.place.cwd], conflicts = self.carried(task, job.tip)
        return results.Rebased(job.tip, self.keep(self.trees[task.place.cwd]), conflicts)

    def remove(self, job, task):
        self.trees.pop(f"/{job.task}", None)
        return results.Done()


def is_check(job):
    return isinstance(job, jobs.RunCheck)
