"""Home's side of keeping the server's copy up to date, and of bringing its branches back."""

import os
import re
import shlex
from collections.abc import Callable, Collection

from bridge.fleet.ssh import branches, objects
from bridge.fleet.ssh.branches import HEADS, Branch
from bridge.fleet.ssh.channel import Channel
from bridge.fleet.ssh.messages import Done, Get, Look, Move, Put, Stock
from bridge.fleet.ssh.project import Project
from bridge.worktree import refs
from bridge.worktree.ancestry import MAIN_BRANCHES
from bridge.worktree.errors import TreeError
from bridge.worktree.repository import Repository
from protocol.errors import Refused

Moves = dict[str, tuple[str | None, str | None]]


class Exchange:
    """`stranded` has the branches that could not come home, each with what the person can do about it."""

    def __init__(self, channel: Channel, project: Project, destination: str, tell: Callable[[str], None]) -> None:
        self.channel, self.project, self.destination, self.tell = channel, project, destination, tell
        self.repository = project.repository
        self.shelf = f"{refs.OUR_REFS}/on/{re.sub('[^A-Za-z0-9_]+', '-', destination)}/"
        self.targets = project.noted("targets")
        self.stranded: dict[str, str] = {}

    def add_target(self, branch: str) -> None:
        if branch not in self.targets:
            self.targets.append(branch)
            self.project.note("targets", "\n".join(self.targets))

    def may_come_home(self, branch: str) -> bool:
        """No other branch of the person's moves, whatever happens to it on the server."""
        return branch in self.targets or branch.startswith("abg/")

    def fetch(self) -> None:
        moves, _ = self.bring_home(self.channel.ask(Look(), Stock), ())
        if moves:
            self.channel.ask(Move("", moves), Done)

    def send(self, base: str, starts_work: bool) -> None:
        """Also fetches. `base` is the ref or commit that the command names, if any."""
        repository = self.repository
        stock = self.channel.ask(Look("", repository.algorithm if starts_work else ""), Stock)
        if not (stock.refs or starts_work):
            raise Refused("not_sent", f"No work has been sent to {self.destination} from {self.project.top}.")
        current = repository.git.line("symbolic-ref", "--quiet", "HEAD", may_fail=True)
        named = {base, current, *(f"refs/{'remotes' if '/' in name else 'heads'}/{name}" for name in MAIN_BRANCHES)}
        named.add(f"refs/remotes/origin/{current.removeprefix(HEADS)}")
        moves, outgoing = self.bring_home(stock, named)
        for branch in outgoing:
            moves |= {branch.ref: (branch.there, branch.here), branch.agreed_ref: (branch.agreed, branch.here)}
        head, start = repository.resolve("HEAD"), repository.resolve(base) if base else None
        others = repository.refs("refs/remotes", "refs/tags")
        ours = {ref: others[ref] for ref in others.keys() & named} | ({"refs/abg/base": start} if start else {})
        ours |= repository.refs(f"--merged={head}", "refs/tags") if head else {}  # Builds may read tags.
        moves |= {ref: (stock.refs.get(ref), id) for ref, id in ours.items()}
        # The server's daemon moves no branch that is checked out there.
        on = "" if self.may_come_home(current.removeprefix(HEADS)) else current
        tips = (head, start, *(branch.here for branch in outgoing if self.may_come_home(branch.name)))
        self.put(repository, stock, Move("", moves, head, on), list(filter(None, tips)), starts_work)

    def put(self, repository: Repository, stock: Stock, move: Move, tips: list[str], starts_work: bool) -> None:
        """Work may start from the `tips`, which therefore need their LFS files and submodules."""
        move.moves = {ref: (old, new) for ref, (old, new) in move.moves.items() if old != new}
        wants = {*tips, *(new for _, new in move.moves.values() if new)}
        tips = tips if starts_work else [tip for tip in tips if tip not in stock.refs.values()]
        large = objects.large_files(repository, tips)
        if large and starts_work and not stock.has_lfs:
            raise Refused("no_lfs", f"This project has LFS files: install git-lfs on {self.destination}.")
        shallow = repository.shallow_ends()
        # A history that has been deepened lies behind commits that the server has.
        haves = objects.present(repository, stock.refs.values()) if shallow == stock.shallow else set()
        if large or wants - haves:
            self.channel.send(Put(move.path, shallow))
            try:
                objects.give(self.channel, repository, [*wants, *(f"^{id}" for id in haves)], large)
            except TreeError as error:
                raise explained(repository, error) from None
            self.channel.expect(Done)
        self.channel.ask(move, Done)
        for path, commits in submodules(repository, tips).items():
            if inner := repository.submodule(path, commits[0]):
                at_hand = [commit for commit in commits if inner.resolve(commit)]
                theirs = self.channel.ask(Look(place := os.path.join(move.path, path), inner.algorithm), Stock)
                held: Moves = {(ref := f"refs/abg/held/{id}"): (theirs.refs.get(ref), id) for id in at_hand}
                self.put(inner, theirs, Move(place, held, commits[0]), at_hand, starts_work)

    def bring_home(self, stock: Stock, offered: Collection[str]) -> tuple[Moves, list[Branch]]:
        """Returns what the server is to note, and the branches in which it is to follow us."""
        here = self.repository.refs(HEADS, self.shelf)

        def crosses(name: str) -> bool:
            if self.may_come_home(name):
                return HEADS + name in stock.refs or not branches.belongs_to_a_task(name)
            return HEADS + name in offered and HEADS + name in here

        compared = branches.compare(here, stock.refs, crosses)
        self.get({each.there for each in compared if each.there and self.may_come_home(each.name)}, stock)
        moves, outgoing = Moves(), []
        for branch in compared:
            way = branch.way(self.repository.is_ancestor) if self.may_come_home(branch.name) else "out"
            if way == "out":
                outgoing.append(branch)
            elif way == "same" or (way == "home" and self.follow(branch)):
                moves |= {branch.agreed_ref: (branch.agreed, branch.there)} if branch.agreed != branch.there else {}
            else:
                self.strand(branch, here.get(self.shelf + branch.name), is_apart=way == "apart")
                continue
            self.stranded.pop(branch.name, None)
            if shelved := here.get(self.shelf + branch.name):
                self.repository.delete_ref(self.shelf + branch.name, shelved)
        return moves, outgoing

    def get(self, tips: set[str], stock: Stock) -> None:
        known = objects.present(self.repository, stock.refs.values())
        if tips - known:
            self.channel.send(Get(sorted(tips - known), sorted(known)))
            objects.take(self.channel, self.repository, strict=True)

    def follow(self, branch: Branch) -> bool:
        """Move the branch at home to where the server has it. False if it is in use, or its name is."""
        if self.repository.checked_out(branch.name):
            return False
        if not branch.there:
            assert branch.here
            refs.hold(self.repository, branch.here)
            return self.repository.delete_ref(branch.ref, branch.here)
        try:
            how, kept = refs.reset(self.repository, branch.name, branch.there, branch.here)
        except TreeError as error:
            self.tell(str(error))
            return False
        if how == "moved" and not branch.belongs_to_a_task:
            old = f" It started again there, and its old tip is kept as {kept}." if kept else ""
            self.tell(f"The branch {branch.name} has come home from {self.destination}, at {branch.there[:12]}.{old}")
        return how == "moved"

    def strand(self, branch: Branch, shelved: str | None, *, is_apart: bool) -> None:
        """Once is enough to speak of a task's own branch, whose name a task at home may have had first."""
        if not branch.there or (branch.belongs_to_a_task and shelved == branch.there):
            return
        self.repository.set_ref(ref := self.shelf + branch.name, branch.there, shelved)
        name, theirs = shlex.quote(branch.name), shlex.quote(ref.removeprefix("refs/"))
        if is_apart:
            why = "has commits that the server's lacks"
            remedy = f"join them with `git switch {name} && git merge {theirs}`"
        elif not (place := self.repository.checked_out(branch.name)):
            why, remedy = "could not be moved", f"take it with `git branch NAME {theirs}`"
        elif branch.here and self.repository.is_ancestor(branch.here, branch.there):
            why, remedy = f"is checked out in {place}", f"take it there with `git merge --ff-only {theirs}`"
        else:
            why, remedy = f"is checked out in {place}", "switch to another branch there, and give the command again"
        self.stranded[branch.name] = (
            f"Your branch {branch.name} {why}, so it stays as it is. That of {self.destination} is here as {theirs}: "
            f"{remedy}."
        )


def submodules(repository: Repository, tips: list[str]) -> dict[str, list[str]]:
    """The commits that each has in these tips, in their order."""
    found: dict[str, list[str]] = {}
    for tip in dict.fromkeys(tips):
        for path, commit in repository.git.submodules(tip).items():
            if commit not in found.setdefault(path, []):
                found[path].append(commit)
    return found


def explained(repository: Repository, error: TreeError) -> TreeError:
    if not (filters := repository.git.settings(r"^remote\..*\.partialclonefilter$")):
        return error
    key = next(iter(filters))
    remote = key.removeprefix("remote.").rpartition(".")[0]
    return TreeError(
        f"{repository.top} is a partial clone, which lacks some of the history to send. Fetch it there: "
        f"`git config --unset {shlex.quote(key)} && git fetch --refetch {shlex.quote(remote)}`.",
        "partial_clone",
    )
