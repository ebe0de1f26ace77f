"""Whether a history has a commit's work: by ancestry, or through a rebase, a cherry-pick or a squash.

The work is looked for in the commit that brought it, so later changes to the same lines do not hide it.
"""

import re
from collections.abc import Sequence

from bridge.core.admission.facts import Found
from bridge.worktree import patches
from bridge.worktree.patches import BLOB, Commit, Lines, Patch
from bridge.worktree.refs import OUR_REFS
from bridge.worktree.repository import Repository

_REVERT = re.compile(r"This reverts commit ([0-9a-f]{7,})(?:, reversing\s+changes made to ([0-9a-f]{7,}))?")
_TASK = re.compile(r"^[\w-]*Task: t\d+$", re.M)

# The commit that brought some work, and the later commits that came with it.
Arrival = tuple[Commit, list[Commit]]


class Presence:
    """It changes nothing. One serves one moment, since it remembers what it has found."""

    def __init__(self, repository: Repository) -> None:
        self.repository, self.git = repository, repository.git
        self.patches: dict[str, Patch] = {}
        self.arrivals: dict[tuple[str, str], dict[str, Arrival]] = {}

    def find(self, holder: str | None, id: str, tip: str | None = None) -> Found | None:
        """In the history of the commit `holder`. `tip` is where the commit's own branch stands."""
        if not (holder and self.repository.resolve(id)):
            return None
        (commit,) = self.load(patches.log(self.git, "--max-count=1", id))
        arrival = (commit, []) if self.repository.is_ancestor(id, holder) else self.copy_of(id, holder, tip)
        if arrival is None:
            return None
        bringer, beside = arrival
        paths = self.patches[id].paths
        later = self.load(patches.log(self.git, "--no-merges", holder, f"^{bringer.id}", paths=paths)) if paths else []
        later = [*beside, *later]
        is_undone = self.is_reverted(commit, bringer, later) or self.has_left_no_trace(commit, holder, later)
        return Found(by=bringer.id, reverted=is_undone)

    def load(self, commits: list[Commit]) -> list[Commit]:
        self.patches |= patches.read(self.git, (each for each in commits if each.id not in self.patches))
        return commits

    # How the work arrived.

    def copy_of(self, id: str, holder: str, tip: str | None) -> Arrival | None:
        """A squash may hold the commits that came after it too, so each line that goes on from it is tried."""
        kept = self.repository.refs("--contains", id, OUR_REFS).values()
        for end in dict.fromkeys(filter(None, [tip, *(kept or [id])])):
            if (holder, end) not in self.arrivals:
                self.arrivals[holder, end] = self.copies_in(holder, end)
            if found := self.arrivals[holder, end].get(id):
                return found
        return None

    def copies_in(self, holder: str, end: str) -> dict[str, Arrival]:
        pending = self.load(patches.log(self.git, "--no-merges", end, f"^{holder}"))
        paths = {path for each in pending for path in self.patches[each.id].paths}
        span, found = ("--no-merges", holder, f"^{end}"), dict[str, Arrival]()
        touching = set(self.load(patches.log(self.git, *span, paths=paths)) if paths else ())
        for other in patches.log(self.git, *span) if pending else ():
            brought = self.brought_by(other, pending, other in touching)
            found |= {each.id: (other, brought[place + 1 :]) for place, each in enumerate(brought)}
            pending = [each for each in pending if each.id not in found]
        return found

    def brought_by(self, other: Commit, pending: list[Commit], shares_files: bool) -> list[Commit]:
        named = [each for each in pending if is_named(each, other)]
        held = self.held_by(other, pending, named) if shares_files else set()
        return [each for each in pending if each in named or each.id in held]

    def held_by(self, other: Commit, pending: list[Commit], named: list[Commit]) -> set[str]:
        """No line of `other` speaks for two commits, which may be much alike."""
        patch, held = self.patches[other.id], self.squashed_in(other, pending) or named
        ids = {each.id for each in held}
        rest = [each for each in pending if each.id not in ids and self.patches[each.id].paths <= patch.paths]
        spoken_for = [patches.negated(self.patches[each.id].marks) for each in held]
        for each in sorted(rest, key=lambda each: -patches.share(self.patches[each.id].marks, patch.lines)):
            marks, left = self.patches[each.id].marks, patches.total([patch.lines, *spoken_for])
            # Another task is no copy of this one for being like it.
            if patches.share(marks, left) > (0.999 if _TASK.search(other.message) else patches.LIKENESS):
                ids.add(each.id)
                spoken_for.append(patches.negated(marks))
        return ids

    def squashed_in(self, other: Commit, pending: list[Commit]) -> list[Commit]:
        """The longest start of these, if `other` has what is left of each once all of them are applied."""
        patch, net = self.patches[other.id], patches.total(self.patches[each.id].lines for each in pending)
        for count in range(len(pending), 1, -1):
            parts = [self.patches[each.id] for each in reversed(pending[:count])]
            if all(agrees(part, net, patch) for part in parts) and any(surviving(part.marks, net) for part in parts):
                return pending[:count]
            net = patches.total([net, patches.negated(parts[0].lines)])
        return []

    # Whether the work was taken out again.

    def is_reverted(self, commit: Commit, bringer: Commit, later: Sequence[Commit]) -> bool:
        patch, bringers, revert = self.patches[commit.id], [commit.id, bringer.id], ""
        for other in later:
            theirs = self.patches[other.id]
            if not revert:
                undoes = self.says_it_reverts(other, bringers) or (is_by_hand(other) and is_inverse(patch, theirs))
                revert = other.id if undoes else ""
            elif self.says_it_reverts(other, [revert]) or (is_by_hand(other) and patches.is_in(patch.marks, theirs)):
                revert, bringers = "", [other.id]
        return bool(revert)

    def says_it_reverts(self, other: Commit, ids: list[str]) -> bool:
        for target, mainline in _REVERT.findall(other.message):
            if any(id.startswith(target) for id in ids):
                return True
            is_merge = mainline and self.repository.resolve(target) and self.repository.resolve(mainline)
            merged = (id for id in ids if self.repository.is_ancestor(id, target))
            if is_merge and any(not self.repository.is_ancestor(id, mainline) for id in merged):
                return True
        return False

    def has_left_no_trace(self, commit: Commit, holder: str, later: Sequence[Commit]) -> bool:
        """No task replaced its work and nobody moved it, yet its files are as before it, or as before its merge."""
        patch = self.patches[commit.id]
        by_tasks = patches.total(self.patches[other.id].lines for other in later if not is_by_hand(other))
        if not (patch.paths and commit.parents) or patches.share(patches.negated(patch.marks), by_tasks) == 1:
            return False
        if any(moves(patch, self.patches[other.id]) for other in later):
            return False
        return self.are_alike(commit.parents[0], holder, patch) or self.was_merged_away(commit.id, holder)

    def was_merged_away(self, id: str, holder: str) -> bool:
        """Its merge kept the other side in each of its files, and that side had no copy of it."""
        own = set(self.git.line("rev-list", "--first-parent", "--merges", holder, f"^{id}").split())
        merges = patches.log(self.git, "--merges", "--ancestry-path", holder, f"^{id}") if own else []
        merge = next((each for each in merges if each.id in own), None)
        if merge is None or self.repository.is_ancestor(id, before := merge.parents[0]):
            return False
        return self.are_alike(before, merge.id, self.patches[id]) and not self.copy_of(id, before, merge.parents[1])

    def are_alike(self, one: str, other: str, patch: Patch) -> bool:
        return patch.paths.isdisjoint(
            self.git.records("diff-tree", "-r", "-z", "--name-only", "--no-renames", one, other)
        )


def is_named(commit: Commit, other: Commit) -> bool:
    """A rebase and a cherry-pick keep the time and the subject. Git's own message for a squash lists the ids."""
    is_listed = re.search(rf"^(commit|\(cherry picked from commit) {commit.id}", other.message, re.M)
    is_alike = (commit.written_at, commit.subject) == (other.written_at, other.subject)
    return bool(is_listed) or (is_alike and _TASK.findall(other.message)[:1] in ([], _TASK.findall(commit.message)))


def is_by_hand(commit: Commit) -> bool:
    return not _TASK.search(commit.message)


def surviving(marks: Lines, net: Lines) -> Lines:
    return {key: net[key] for key, count in marks.items() if net.get(key, 0) * count > 0}


def agrees(part: Patch, net: Lines, squash: Patch) -> bool:
    """Where the others cancel all of a part, the squash must show that."""
    if left := surviving(part.marks, net):
        return patches.is_in(left, squash)
    return all(squash.lines.get(key, 0) == net.get(key, 0) for key in part.marks)


def is_inverse(patch: Patch, other: Patch) -> bool:
    """One that puts other lines in their place, or the same ones elsewhere, only carries the work on."""
    undone = patches.negated(patch.marks)
    writes = (key for key, count in other.marks.items() if count > 0 and key[0] in patch.paths)
    return patches.share(undone, other.lines) == 1 and all(key in undone for key in writes) and not moves(patch, other)


def moves(patch: Patch, other: Patch) -> bool:
    added = [line for (_, line), count in patch.marks.items() if count > 0 and line.strip(f"{BLOB}0")]
    elsewhere = {line for (path, line), count in other.lines.items() if count > 0 and path not in patch.paths}
    return sum(line in elsewhere for line in added) * 2 > len(added)
