"""A stand-in for git and the checks: trees are dicts from path to text, and every job is done at once."""

import fnmatch
import hashlib

from msgspec.structs import replace

from bridge.core.admission.facts import START, Ancestry, BranchCommit, Found
from bridge.core.tasks import jobs, results
from bridge.worktree.trees import merge_tree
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
        self.snapshots, self.branches, self.parents, self.checked_out = {}, {}, {}, set()
        # By commit: the others whose work it holds, and those that it reverts.
        self.copies, self.reverts = {}, {}
        self.merged = {}  # The second parent of each merge.
        self.kept = set()  # The old tips of branches.
        self.head = self.keep(self.trees[PROJECT])
        self.check = passes_unless_a_file_has_a_bug

    def keep(self, tree, left_out=()):
        """A snapshot, which also serves as a commit."""
        kept = {path: text for path, text in tree.items() if path not in left_out}
        name = hashlib.sha1(repr(sorted(kept.items())).encode()).hexdigest()
        self.snapshots[name] = kept
        return name

    def lineage(self, commit):
        while commit:
            yield commit
            commit = self.parents.get(commit)

    def ancestors(self, commit):
        """By every parent, and each before its own."""
        found, walk = {}, [commit] if commit else []
        while walk:
            found.pop(each := walk.pop(0), None)
            found[each] = None
            walk += [
                parent for parent in (self.parents.get(each), self.merged.get(each)) if parent and parent not in walk
            ]
        return list(found)

    def holds(self, holder, commit):
        return commit in self.ancestors(holder)

    def ancestry(self, inquiry):
        refs = {f"refs/heads/{name}": tip for name, tip in self.branches.items()} | {"HEAD": self.head}
        base, tip = refs.get(inquiry.base, inquiry.base), self.branches.get(inquiry.into)
        refs[START] = tip or base
        held = (
            pair for pair in inquiry.pairs if refs.get(pair[1], pair[1]) in self.lineage(refs.get(pair[0], pair[0]))
        )
        ahead = self.ahead(base, tip) if inquiry.lists_branch else []
        asked = {*inquiry.commits, *ahead}
        return Ancestry(
            inquiry,
            base,
            tip,
            frozenset(held),
            is_behind=bool(tip) and base not in self.lineage(tip),
            ahead=tuple(BranchCommit(commit, self.parents[commit], f"Commit {commit}") for commit in ahead),
            in_base={commit: found for commit in asked if (found := self.find(base, commit))},
            on_branch={commit: found for commit in asked if (found := self.find(tip, commit))},
            elsewhere={commit: "main" for commit in asked if self.find(self.branches.get("main"), commit)},
        )

    def ahead(self, base, tip):
        shared = set(self.lineage(base))
        return [commit for commit in self.lineage(tip) if commit not in shared][::-1]

    def find(self, holder, commit):
        history = list(self.lineage(holder))
        is_persons = commit in self.reverts  # Any other copy was carried, and is the same work as its original.
        same = {commit, *(() if is_persons else self.copies.get(commit, ()))}
        if by := next((each for each in history if same & {each, *self.copies.get(each, ())}), None):
            return Found(by, any(commit in self.reverts.get(each, ()) for each in history))
        return None

    def on_top(self, parent, changes, copies=(), reverts=()):
        """A commit. A file that `changes` to None is deleted."""
        name = f"commit-{len(self.snapshots)}"
        self.snapshots[name] = {path: text for path, text in (self.snapshots[parent] | changes).items() if text}
        self.parents[name], self.reverts[name] = parent, {*reverts}
        self.copies[name] = {each for commit in copies for each in (commit, *self.copies.get(commit, ()))}
        return name

    def patch(self, old, new):
        return {
            path: self.snapshots[new].get(path) for path in changes_between(*map(self.snapshots.get, (old, new))).paths
        }

    def person_commits(self, changes, **relations):
        self.head = self.on_top(self.head, changes, **relations)

    def person_squashes(self, branch, count=None):
        """Its first commits that they lack."""
        taken = [commit for commit in self.ahead(self.head, self.branches[branch]) if not self.find(self.head, commit)]
        if taken := taken[:count]:
            self.person_commits(self.patch(self.parents[taken[0]], taken[-1]), copies=taken)

    def person_reverts(self, commit):
        self.person_commits(self.patch(commit, self.parents[commit]), reverts=[commit])

    def tree_of(self, task):
        return self.trees[task.place.cwd or PROJECT]

    def directory_of(self, files):
        return f"/{files.task}" if files.in_worktree else PROJECT

    def do(self, job):
        return getattr(self, type(job).__name__.lower())(job, job.files)

    def prepare(self, job, files):
        if not files.in_worktree:
            reviews = job.terms.kind != "in_place"
            if files.start:
                return results.Prepared(PROJECT, None, files.start, snapshot=self.takesnapshot(job, files).snapshot)
            return results.Prepared(PROJECT, None, self.head if reviews else self.keep(self.trees[PROJECT]))
        if commit := files.carried:
            self.trees[f"/{job.task}"], base = dict(self.snapshots[commit]), files.base or self.parents[commit]
            return results.Prepared(f"/{job.task}", base, base, snapshot=commit)
        base = files.base or self.branches.get(job.terms.into) or job.terms.base or self.head
        self.trees[f"/{job.task}"] = dict(self.snapshots[files.snapshot or base])
        return results.Prepared(f"/{job.task}", base, files.start or base)

    def takesnapshot(self, job, files):
        now = self.keep(self.trees[self.directory_of(files)], files.left_out)
        return results.Taken(now, changes_between(self.snapshots.get(files.snapshot, {}), self.snapshots[now]))

    def clean(self, job, files):
        return results.Cleaned()

    def runcheck(self, job, files, directory=None):
        tree = self.trees[directory or self.directory_of(files)]
        before = self.keep(tree, files.left_out)
        passed = self.check(job.check, tree)
        changes = changes_between(self.snapshots[before], self.snapshots[self.keep(tree, files.left_out)])
        outcome = ("passed", 0, "all green") if passed else ("failed", 1, "one is red")
        return results.Checked(*outcome, 1.0, before, changes)

    def checkcandidate(self, job, files):
        directory = f"/{merge_tree(job.slot)}"
        if not job.after:
            self.trees[directory] = dict(self.snapshots[job.candidate])
        return self.runcheck(job, replace(files, left_out=()), directory)

    def diff(self, job, files):
        start, work = self.snapshots.get(files.start, {}), self.snapshots[files.snapshot]
        whole, shown = changes_between(start, work), changes_between(self.snapshots.get(job.since, {}), work)
        news = changes_between(self.snapshots[job.reviewed], work) if job.reviewed else None
        return results.Diffed(
            f"the diff of {', '.join(shown.paths)}",
            tuple(FileChange(path, "added" if path in whole.added else "modified", 1, 0) for path in whole.paths),
            tuple(GuardedChange(path, "modified", "test") for path in whole.altered if path.startswith("test_")),
            tuple(path for path in whole.paths if any(fnmatch.fnmatch(path, glob) for glob in job.protect)),
            tuple(path for path, text in work.items() if MARKER in text),
            f"the diff of {', '.join(news.paths)}" if news else "",
            swappable=tuple(self.old_tests(files)),
            too_big=tuple(path for path in whole.paths if path in work and path.endswith(".bin")),
        )

    def old_tests(self, files):
        start, work = self.snapshots.get(files.start, {}), self.snapshots[files.snapshot]
        return {path: text for path, text in start.items() if path.startswith("test_") and work.get(path) != text}

    def runoldtests(self, job, files):
        passed = self.check(job.check, self.snapshots[files.snapshot] | self.old_tests(files))
        outcome = ("passed", 0, "all green") if passed else ("failed", 1, "an old one is red")
        return results.TriedOldTests(results.Checked(*outcome, 1.0, files.snapshot))

    def reset(self, job, files):
        self.trees[self.directory_of(files)] = dict(self.snapshots[files.snapshot])
        return results.Done()

    rebuild = reset

    def carried(self, files, tip):
        """The work on top of `tip`, and its conflicts."""
        start, work, tree = self.snapshots[files.start], self.snapshots[files.snapshot], dict(self.snapshots[tip])
        changed = changes_between(start, work).paths
        conflicts = tuple(path for path in changed if tree.get(path) not in (start.get(path), work.get(path)))
        tree |= {path: MARKER if path in conflicts else work.get(path) for path in changed}
        return {path: text for path, text in tree.items() if text is not None}, conflicts

    def already_carried(self, files, tip):
        copy = self.taken_by(files.carried, tip)
        return copy and results.Built(copy, "", tip, copy, is_there=True)

    def taken_by(self, commit, tip):
        found = commit and self.find(tip, commit)
        return found.by if found and not found.reverted else ""

    def for_pull(self, job, files):
        to, branch = job.to, f"abg/{job.task}"
        if files.carried == to.joins != "" and self.holds(to.joins, to.onto):
            return results.Built(to.joins, branch, to.onto, to.joins, is_there=True)
        tree, conflicts = self.carried(files, to.onto)
        if conflicts:
            return results.Built(files.snapshot, branch, to.onto, "", conflicts)
        commit = self.on_top(parent := to.joins or to.onto, dict.fromkeys(self.snapshots[parent]) | tree)
        self.merged[commit] = to.onto if to.joins else None
        return results.Built(commit, branch, to.onto, commit, empty=not to.joins and tree == self.snapshots[to.onto])

    def buildcandidate(self, job, files):
        if job.to:
            return self.for_pull(job, files)
        tip = job.onto or self.branches.get(job.into)
        tree, conflicts = self.carried(files, tip or files.base)
        if there := self.already_carried(files, tip):
            return there
        candidate = "" if conflicts else self.keep(tree)
        if candidate and (original := files.carried or job.as_written):
            self.copies[candidate] = {original, *self.copies.get(original, ())}
        if candidate and candidate not in self.lineage(tip or files.base):
            self.parents[candidate] = tip or files.base
        return results.Built(
            files.snapshot,
            f"abg/{job.task}",
            tip,
            candidate,
            conflicts,
            empty=tree == self.snapshots[tip or files.base] and not conflicts,
            taken_by=self.taken_by(job.replaces, tip),
        )

    def movebranch(self, job, files):
        is_reset = isinstance(job, jobs.ResetBranch) and job.old not in self.lineage(job.new)
        history = set(self.lineage(self.branches.get(job.branch)))
        if job.new in history and not (is_reset and job.old in history):
            return results.Moved("moved")
        if job.branch in self.checked_out:
            return results.Moved("checked_out")
        if self.branches.get(job.branch) != job.old:
            return results.Moved("stale")
        self.branches[job.branch] = job.new
        return results.Moved("moved")

    def must_wait(self, job):
        return isinstance(job, jobs.AwaitBranch) and job.branch in self.checked_out

    def awaitbranch(self, job, files):
        return results.Done()

    def resetbranch(self, job, files):
        self.kept.add(job.old)
        return self.movebranch(job, files)

    def rebase(self, job, files):
        tip = self.branches.get(job.tip.removeprefix("refs/heads/"), files.base if "/" in job.tip else job.tip)
        tree, conflicts = self.carried(files, tip)
        self.trees[self.directory_of(files)] = tree
        return results.Rebased(tip, tip, self.keep(tree), conflicts)

    def remove(self, job, files):
        self.trees.pop(f"/{job.task}", None)
        return results.Done()


def is_check(job):
    return isinstance(job, jobs.RunCheck)
