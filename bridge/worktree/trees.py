"""A pair's worktrees, from their making to their removal. Every call blocks, and may be repeated after a kill.

    trees/NAME/           the worktree, with HEAD detached; it is there only once it is whole
    trees/.NAME/tmp       its own temporary directory
    trees/.NAME/base      the commit that it was made from, or last carried onto
    trees/.NAME/included  the files that came from .worktreeinclude, which are never part of the work
    trees/.NAME/whole     its snapshots hold all of it; those of release 2 hold only the project's directory
    trees/.NAME/fetched   the ignored files that its set-up downloaded
    trees/.NAME/ignored   its ignored files as the task began, and those that checks have made since
    trees/.NAME/built     its set-up also builds, and so must run again on changed files
    trees/.NAME/setups    what its set-up changed, and for which manifests it ran
    trees/.NAME/index     its own index, while a check sees the work as committed
    trees/.NAME/draft     the worktree, while it is being made or deleted
    trees/.NAME/spare     for one that is only for checks: what is needed to use it again
    spares/NAME           the same with its files, from its removal to its next use or the last worktree's removal

`trees` is in the pair's work directory. Its record in the person's repository is `.git/worktrees/abg-PAIR-NAME`.
"""

import contextlib
import functools
import os
import shutil
from collections.abc import Collection, Iterator
from typing import NamedTuple

from bridge.worktree import (
    baseline,
    checkout,
    clashes,
    commits,
    disk,
    listing,
    outputs,
    places,
    refs,
    restore,
    signing,
    spares,
)
from bridge.worktree.commits import Work
from bridge.worktree.errors import TreeError, explained, listed, spelled
from bridge.worktree.git import Git
from bridge.worktree.repository import Repository
from bridge.worktree.setups import Setups
from bridge.worktree.snapshots import Snapshot, Snapshots
from protocol.events.files import Clash
from store.pairs import Pair, digest, make_work_dir, top_of, work_dir

# How the names begin of the worktrees in which merges are checked. The others bear their tasks' ids.
MERGE = "merge"


def merge_tree(slot: int) -> str:
    return f"{MERGE}-{slot + 1}" if slot else MERGE


def is_for_merges(name: str) -> bool:
    return name.startswith(MERGE)


class Candidate(NamedTuple):
    """A commit on top of the tip, or None and the files that conflict."""

    commit: str | None
    conflicts: list[str]


class Carried(NamedTuple):
    """The work on its new base: the snapshots without and with it."""

    start: str
    snapshot: str
    conflicts: list[str]
    clashes: list[Clash]


class Cleaned(NamedTuple):
    """`moved` is what a clean checkout would lack. With `needs_setup`, all that the set-up made is gone too."""

    moved: list[str]
    needs_setup: bool


class Trees:
    def __init__(self, pair: Pair) -> None:
        self.pair, self.store = pair, Snapshots(pair)
        self.root, self.spares = (os.path.join(work_dir(pair), name) for name in ("trees", "spares"))

    @functools.cached_property
    def checks_temp(self) -> str:
        """Each run of a check has a directory of its own in it."""
        with explained(self.pair.dir):
            return os.path.join(make_work_dir(self.pair), "tmp")

    @functools.cached_property
    def repository(self) -> Repository:
        return Repository(self.pair.cwd, self.store.dir)

    def top(self, name: str) -> str:
        return os.path.join(self._root_of(name), name)

    def dir(self, name: str) -> str:
        """Where the project lies in the worktree: below its top, if the project is a part of its repository."""
        return os.path.normpath(os.path.join(self.top(name), self._inside))

    def temp(self, name: str) -> str:
        return self._beside(name, "tmp")

    def setups(self, name: str) -> Setups:
        return Setups(self.store, self._beside(name, "setups"))

    def ignored_note(self, name: str) -> str:
        return self._beside(name, "ignored")

    @property
    def generated_note(self) -> str:
        return os.path.join(self.store.dir, "ignored", "generated")

    def exists(self, name: str) -> bool:
        return disk.is_directory(self.top(name))

    def names(self) -> list[str]:
        """Also those of which only a part is left."""
        roots = filter(os.path.isdir, {self.root, self.pair.path("trees")})
        return sorted({entry.name.removeprefix(".") for root in roots for entry in os.scandir(root) if entry.is_dir()})

    def size(self, name: str) -> int:
        return disk.size(self.top(name)) + disk.size(self._beside(name))

    def create(self, name: str, base: str, snapshot: str | None = None, *, for_checks: bool = False) -> str:
        """Make a worktree of the commit, with the snapshot's files if one is given.

        Returns a snapshot of the commit as it was checked out, or nothing if the worktree was there already.
        """
        with self._locked(name):
            make_work_dir(self.pair)
            disk.make_directories(self.temp(name))
            if self.exists(name):
                self._mend(name, base)
                return ""
            disk.delete(draft := self._beside(name, "draft"))
            os.mkdir(draft)
            try:
                first = self._fill(name, draft, base, snapshot, for_checks)
            except (OSError, TreeError):
                disk.delete(draft)  # It may be what filled the disk.
                raise
            os.rename(draft, self.top(name))
            return first

    def fresh(self, name: str, commit: str) -> str:
        """A worktree for checks alone, which holds the commit and nothing of its last use. Returns its snapshot."""
        with self._locked(name):
            self._delete(name)
        return self.create(name, commit, for_checks=True)

    def lay(self, name: str, commit: str) -> None:
        """Make the commit's files the work."""
        with self._locked(name):
            checkout.read_tree(self.repository, self.top(name), self._index(name), commit, files=True)

    def snapshot(self, name: str, leave_out: Collection[str] = ()) -> Snapshot:
        with self._locked(name):
            return self._take(name, leave_out)

    def reset(self, name: str, id: str, leave_out: Collection[str] = ()) -> Snapshot:
        """Returns a snapshot of what is set aside."""
        with self._locked(name):
            self._mend(name)
            id = self.setups(name).with_changes(id)
            return restore.reset(self.store, self.dir(name), id, [*leave_out, *self._included(name)], self._scope(name))

    def made(self, name: str) -> list[str]:
        """What git ignores in it, less what is included, installed or downloaded."""
        with self._locked(name):
            return self._outputs(name)[0]

    def note_setup(self, name: str, before: Collection[str]) -> None:
        """A set-up has run, where `before` was `made`. What it downloaded stays, but what it built goes stale."""
        after = self.made(name)
        if any(map(outputs.is_built, after)):
            disk.write(self._beside(name, "built"), "")
        new = (path for path in after if path not in before and not outputs.is_built(path))
        disk.write_list(self._beside(name, "fetched"), [*self._fetched(name), *new])

    def clean(self, name: str) -> Cleaned:
        """Move the ignored files that could be stale to `set_aside`. Installed packages stay, where they can."""
        with self._locked(name):
            self._mend(name)
            if not self._scope(name):  # Release 2 did not note what its set-up made.
                return Cleaned([], False)
            made, installed = self._outputs(name)
            needs_setup = os.path.exists(self._beside(name, "built"))
            # With its packages in place, a set-up may see no need to build again.
            for path in installed if needs_setup else ():
                disk.delete(os.path.join(self.top(name), path.removesuffix("/")))
            outputs.move(self.top(name), made, self.set_aside(name))
            return Cleaned([spelled(places.from_project(self.repository.prefix, path)) for path in made], needs_setup)

    def set_aside(self, name: str) -> str:
        return os.path.join(self.temp(name), "ignored")

    def exposed(self, name: str) -> list[str]:
        """The files from .worktreeinclude that the work has stopped ignoring, where the person's git would add them."""
        if not (included := self._included(name)):
            return []
        with self._locked(name):
            return sorted(filter(listing.of(self.dir(name), self._scope(name)).status, included))

    def show_committed(self, name: str, work: Work) -> None:
        """Have git in the worktree see the work as it will after the merge: tracked, and committed.

        `show_uncommitted` ends that. Work that cannot be committed stays as it is, and its merge will say why.
        """
        with self._locked(name), contextlib.suppress(TreeError):
            tree = commits.write_tree(self.repository, self.store, work, self.dir(name))
            commit = commits.write_commit(self.repository, tree, work.base, "The work", commits.BRIDGE)
            self._mend(name)
            record, saved = self._record(name), self._beside(name, "index")
            if not os.path.exists(saved):  # Or else a kill came before the last `show_uncommitted`.
                os.rename(shutil.copy2(self._index(name), f"{saved}.draft"), saved)
            checkout.set_index(self.repository, self.top(name), self._index(name), commit)
            checkout.register(self.repository, record, self.top(name), commit)

    def show_uncommitted(self, name: str) -> None:
        """For agents, who look at the work with `git status` and `git diff`."""
        with self._locked(name):
            if os.path.exists(saved := self._beside(name, "index")) and os.path.isdir(record := self._record(name)):
                os.rename(shutil.copy2(saved, os.path.join(record, "index.draft")), self._index(name))
                self._register(name, disk.read(self._beside(name, "base")))

    def commit(self, name: str, work: Work, branch: str, message: str) -> refs.Committed:
        """Put the work on the branch as its one commit."""
        with self._locked(name):
            if copies := commits.copies_in(self.store, work):
                remedy = "Have them taken out: the bridge commits no secret."
                raise TreeError(f"These files hold a secret of yours: {listed(copies)}. {remedy}", "cannot_commit")
            tree = commits.write_tree(self.repository, self.store, work, self.dir(name))
            commit = commits.write_commit(self.repository, tree, work.base, message, self.repository.identity())
            return refs.put_on_branch(self.repository, signing.signed(self.repository, commit), branch)

    def candidate(self, commit: str, tip: str) -> Candidate:
        """A task's commit as it would be on top of `tip`."""
        with self.store.in_use(self.repository.top):
            tree, base, message = commits.read_commit(self.repository, commit)
            if base == tip:
                return Candidate(commit, [])
            merged = commits.merge(self.repository, base, tree, tip)
            if merged.conflicts:
                return Candidate(None, merged.conflicts)
            moved = commits.write_commit(self.repository, merged.tree, tip, message, self.repository.identity())
            return Candidate(signing.signed(self.repository, moved), [])

    def carry(self, name: str, work: Work, tip: str) -> Carried:
        """Put the worktree on `tip`, with the work staged on top of it and markers where the two conflict."""
        with self._locked(name):
            self._mend(name, work.base)
            top, index = self.top(name), self._index(name)
            tree = commits.write_tree(self.repository, self.store, work, self.dir(name))
            merged = commits.merge(self.repository, work.base, tree, tip)
            restore.reset(self.store, self.dir(name), work.snapshot, self._included(name), self._scope(name))
            self.setups(name).forget()
            checkout.read_tree(self.repository, top, index, tree, files=False)
            checkout.read_tree(self.repository, top, index, merged.tree, files=True)
            self._register(name, tip)
            found = clashes.mark(self.repository, top, merged, tip, os.path.join(self.temp(name), "conflicts"))
            now = self._take(name).id
            tracked = (places.from_project(self.repository.prefix, p) for p in Git(top).stream("ls-files", "-z"))
            litter = set(self.store.files(now)).difference(tracked)
            return Carried(self._snapshot_of(name, tip, now, litter), now, merged.conflicts, found)

    def remove(self, name: str, work: Work | None = None, branch: str = "", leave_out: Collection[str] = ()) -> str:
        """Delete the worktree. Work in it that `branch` does not hold gets a ref first, which is returned.

        Without `work`, all that differs from the worktree's commit is work.
        """
        with self._locked(name):
            if self.exists(name):
                work = self._work_in(name, work, leave_out)
            ref = self._keep(name, work, branch) if work else ""
            self._delete(name)
        self.drop_spares()
        return ref

    def discard(self, name: str) -> None:
        """Delete a worktree that holds nobody's work."""
        with self._locked(name):
            self._delete(name)
        self.drop_spares()

    def drop_spares(self) -> None:
        """If no worktree is left, since no merge is then to come."""
        for name in () if self.names() else disk.names_in(self.spares):
            with self._locked(name):
                self._delete_files(os.path.join(self.spares, name, "files"))
                disk.delete(os.path.join(self.spares, name))

    @functools.cached_property
    def _inside(self) -> str:
        return os.path.relpath(self.pair.cwd, top_of(self.pair.cwd))

    def _beside(self, name: str, *names: str) -> str:
        return os.path.join(self._root_of(name), f".{name}", *names)

    def _root_of(self, name: str) -> str:
        """Release 2 made worktrees in the pair's directory. They stay, since sessions and environments name them."""
        former = self.pair.path("trees")
        return former if any(os.path.isdir(os.path.join(former, each)) for each in (name, f".{name}")) else self.root

    def _record(self, name: str) -> str:
        return os.path.join(self.repository.common_dir, "worktrees", f"abg-{digest(self.pair.dir)[:8]}-{name}")

    def _index(self, name: str) -> str:
        return os.path.join(self._record(name), "index")

    @contextlib.contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        with self.store.in_use(self.top(name)), disk.locked(os.path.join(self.store.dir, "locks", name)):
            yield

    def _included(self, name: str) -> list[str]:
        return disk.read_list(self._beside(name, "included"))

    def _fetched(self, name: str) -> list[str]:
        return disk.read_list(self._beside(name, "fetched"))

    def _take(self, name: str, leave_out: Collection[str] = ()) -> Snapshot:
        self._mend(name)
        taken = self.store.take(self.dir(name), [*leave_out, *self._included(name)], self._scope(name))
        return taken._replace(id=self.setups(name).without_changes(taken.id))

    def _outputs(self, name: str) -> tuple[list[str], list[str]]:
        included = (places.from_top(self.repository.prefix, path) for path in self._included(name))
        return outputs.find(self.top(name), {*included, *self._fetched(name)})

    def _scope(self, name: str) -> str:
        return self.top(name) if os.path.exists(self._beside(name, "whole")) else ""

    def _snapshot_of(self, name: str, commit: str, now: str, beside: Collection[str] = ()) -> str:
        if top := self._scope(name):
            whole = Repository(top, self.store.dir)
            return baseline.snapshot_of(self.store, whole, commit, now, beside, self.repository.prefix)
        return baseline.snapshot_of(self.store, Repository(self.dir(name), self.store.dir), commit, now, beside)

    def _register(self, name: str, commit: str) -> None:
        disk.write(self._beside(name, "base"), commit)
        checkout.register(self.repository, self._record(name), self.top(name), commit)
        disk.delete(self._beside(name, "index"))

    def _fill(self, name: str, draft: str, base: str, snapshot: str | None, for_checks: bool) -> str:
        self.setups(name).forget()
        disk.delete(record := self._record(name))
        self._register(name, base)
        index, spare = self._index(name), self._beside(name, "spare")
        disk.delete(spare)
        if for_checks and os.path.isdir(parked := os.path.join(self.spares, name)):
            os.rename(parked, spare)
            spares.use(spare, self.repository, base, draft, index)
            self._delete_files(os.path.join(spare, "files"))
        checkout.link(draft, record)
        checkout.read_tree(self.repository, draft, index, base, files=True)
        prefix, copied = self.repository.prefix, checkout.copy_included(self.repository, draft, self.pair.base)
        disk.write_list(self._beside(name, "included"), (spelled(places.from_project(prefix, p)) for p in copied))
        is_whole = not snapshot or self._is_whole(snapshot, base)
        disk.delete(marker := self._beside(name, "whole"))
        if is_whole:
            disk.write(marker, "")
        os.makedirs(dir := os.path.join(draft, self._inside), exist_ok=True)
        scope = draft if is_whole else ""
        with checkout.as_written(self.repository, base) as known:
            first = self.store.take(dir, self._included(name), scope, known)
        if for_checks:
            spares.note(spare, self.store, self.repository, base, draft, index, first.id)
        if snapshot:
            restore.reset(self.store, dir, snapshot, self._included(name), scope)
        return first.id

    def _is_whole(self, snapshot: str, base: str) -> bool:
        if not self.repository.prefix or self.store.files(snapshot).at(".."):
            return True
        return all(path.startswith(self.repository.prefix) for path in self.repository.git.paths(base))

    def _mend(self, name: str, base: str = "") -> None:
        """Put back the worktree's ties to the repository, which an agent or `git worktree prune` may have cut."""
        if not self.exists(name):
            raise TreeError(f"The worktree {self.top(name)} has been deleted.", "tree_gone")
        if not disk.within(self.dir(name), [self.top(name)]):
            raise TreeError(f"{self.dir(name)} has been replaced by a link. Put the directory back.")
        if base := disk.read(self._beside(name, "base")) or base:
            record = self._record(name)
            checkout.link(self.top(name), record)
            if not all(os.path.isfile(path) and os.path.getsize(path) for path in _essentials(record)):
                self._register(name, base)
                checkout.read_tree(self.repository, self.top(name), self._index(name), base, files=False)

    def _work_in(self, name: str, known: Work | None, leave_out: Collection[str]) -> Work:
        now = self._take(name, leave_out).id
        if known:
            return known._replace(snapshot=now)
        base = disk.read(self._beside(name, "base")) or Git(self.top(name)).line("rev-parse", "HEAD")
        return Work(base, self._snapshot_of(name, base, now), now)

    def _keep(self, name: str, work: Work, branch: str) -> str:
        try:
            tree = commits.write_tree(self.repository, self.store, work, self.dir(name))
        except TreeError as error:
            if error.code == "cannot_commit" and not self.exists(name):
                return ""  # The person has given it up, by deleting its worktree.
            raise
        return refs.keep(self.repository, name, tree, work.base, branch)

    def _delete(self, name: str) -> None:
        disk.make_directories(self._beside(name))
        self._delete_files(draft := self._beside(name, "draft"))
        if self.exists(name) and os.path.isdir(spare := self._beside(name, "spare")):
            os.rename(self.top(name), os.path.join(spare, "files"))
            disk.make_directories(self.spares)
            os.rename(spare, os.path.join(self.spares, name))
        elif self.exists(name):
            os.rename(self.top(name), draft)
        with contextlib.suppress(TreeError):  # With no repository, there is no record.
            disk.delete(os.path.join(self._record(name), "gitdir"))  # From here on git overlooks it.
            disk.delete(self._record(name))
        self._delete_files(draft)
        disk.delete(self._beside(name))

    def _delete_files(self, top: str) -> None:
        self.store.forget_directory(top)
        disk.delete(top)


def _essentials(record: str) -> list[str]:
    return [os.path.join(record, name) for name in ("commondir", "HEAD", "gitdir", "index")]
