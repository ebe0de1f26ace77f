"""Our copy of a project, on the server. Its work tree follows home's, and no work is ever done in it."""

import contextlib
import os
import re
import shutil

from bridge.fleet.ssh import files, objects
from bridge.fleet.ssh.channel import Channel
from bridge.fleet.ssh.messages import Furnish, Get, Look, Move, Open, Put, Stock, Write
from bridge.sandbox.places import expanded
from bridge.worktree import disk, restore
from bridge.worktree.errors import listed
from bridge.worktree.git import Git, require
from bridge.worktree.objects import EXECUTABLE, FILE
from bridge.worktree.repository import Repository

# Not in the state directory, which the sandbox hides from every task.
COPIES = "$XDG_DATA_HOME/agentbridge/copies"
CHECKED_OUT = "refs/abg/head"
HOMES_BOUNDARY = "abg-shallow"
LFS_SETTINGS = {"filter.lfs.process": "git-lfs filter-process", "filter.lfs.required": "true"}


class Copy:
    def __init__(self, request: Open) -> None:
        self.root = os.path.realpath(os.path.join(expanded(COPIES, os.environ), f"{request.name}-{request.id}"))
        self.top = os.path.join(self.root, request.name)
        self.written: set[str] = set()
        # One command at a time changes the copy. Once it has started, others may.
        self.turn = contextlib.ExitStack()
        self.has_turn = False

    def take_turn(self) -> None:
        if not self.has_turn:
            self.turn.enter_context(disk.locked(os.path.join(self.root, ".lock")))
            self.has_turn = True

    def end_turn(self) -> None:
        self.turn.close()
        self.has_turn = False

    def place(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.top, path))

    def directory(self, path: str) -> str:
        """Made if need be, and never through a link that the project has committed."""
        if not os.path.isdir(place := self.place(path)) or not disk.within(place, [self.root]):
            disk.make_directories(self.root)
            restore.make_room(self.root, os.path.join(os.path.relpath(place, self.root), "any"))
        return place

    def repository(self, path: str = "") -> Repository:
        return Repository(self.place(path), os.path.join(self.root, ".private"))

    def look(self, request: Look) -> Stock:
        self.take_turn()
        require()
        if not os.path.exists(os.path.join(self.place(request.path), ".git", "HEAD")):
            if not request.algorithm:
                return Stock()
            Git(self.directory(request.path)).run("init", "--template=", f"--object-format={request.algorithm}")
        repository = self.repository(request.path)
        return Stock(repository.refs(), repository.shallow_ends(HOMES_BOUNDARY), bool(shutil.which("git-lfs")))

    def put(self, channel: Channel, request: Put) -> None:
        objects.take(channel, repository := self.repository(request.path), strict=False)
        if os.path.isdir(objects.lfs_store(repository)):
            configure(repository, LFS_SETTINGS)
        if ends := objects.present(repository, {*request.shallow, *repository.shallow_ends()}):
            shallow = os.path.join(repository.common_dir, "shallow")
            if cut := [commit for commit in sorted(ends) if lacks_a_parent(repository, commit)]:
                disk.write(shallow, objects.lines(cut).decode())
            else:
                disk.delete(shallow)
        disk.write(os.path.join(repository.common_dir, HOMES_BOUNDARY), "\n".join(request.shallow))

    def get(self, channel: Channel, request: Get) -> None:
        repository, revisions = self.repository(), [*request.wants, *(f"^{id}" for id in request.haves)]
        commits = repository.git.line("rev-list", "--stdin", feed=objects.lines(revisions)).split()
        objects.give(channel, repository, revisions, objects.large_files(repository, commits))

    def move(self, request: Move) -> None:
        repository = self.repository(request.path)
        git, none = repository.git.disarmed(), "0" * (40 if repository.algorithm == "sha1" else 64)
        # A name that goes may be in the way of one that comes.
        for is_kept in (False, True):
            moves = [(ref, old, new) for ref, (old, new) in request.moves.items() if bool(new) == is_kept]
            if updates := [f"update {ref} {new or none} {old or none}" for ref, old, new in moves]:
                git.run("update-ref", "--no-deref", "--stdin", feed=objects.lines(updates))
        if not request.head:
            return
        if request.branch:
            git.run("symbolic-ref", "HEAD", request.branch)
        else:
            git.run("update-ref", "--no-deref", "HEAD", request.head)
        if repository.resolve(CHECKED_OUT) != request.head:
            # We have the turn, so this lock is a dead git's.
            disk.delete(os.path.join(repository.common_dir, "index.lock"))
            git.run("read-tree", "--reset", "-u", "--no-recurse-submodules", request.head)
            git.run("update-ref", CHECKED_OUT, request.head)

    def write(self, request: Write) -> None:
        self.take_turn()
        self.written.add(place := self.place(request.path))
        if request.content is None:
            self.directory(request.path)
        else:
            kind = EXECUTABLE if request.is_executable else FILE
            restore.write(self.root, os.path.relpath(place, self.root), kind, request.content, private=True)

    def furnish(self, request: Furnish) -> list[str]:
        """Returns what the person should know."""
        for source in map(self.place, request.sources):
            while stale := [path for path in map(os.path.normpath, files.read_for(source)) if self.is_stale(path)]:
                for path in stale:
                    os.unlink(path)
        if not request.settings:
            return []
        configure(repository := self.repository(), request.settings)
        if not request.sources:
            return []
        # At home they may be ignored by rules that are not committed.
        patterns = ("/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in request.included)
        disk.write(os.path.join(repository.common_dir, "info", "exclude"), "\n".join(patterns))
        if missing := [path for path in request.included if not os.path.exists(self.place(path))]:
            return [
                f"These files of .worktreeinclude stay here, so the tasks will lack them: {listed(missing)}. "
                f"`--send-included` sends them, or put the server's own in {self.top}."
            ]
        return []

    def is_stale(self, path: str) -> bool:
        is_ours = disk.within(os.path.dirname(path), [self.root])
        return is_ours and path not in self.written and not disk.is_directory(path)


def configure(repository: Repository, settings: dict[str, str]) -> None:
    known = repository.git.records("config", "-z", "--local", "--list")
    for key, value in settings.items():
        if f"{key}\n{value}" not in known:
            repository.git.run("config", "--local", "--", key, value)


def lacks_a_parent(repository: Repository, commit: str) -> bool:
    header = repository.git.line("cat-file", "commit", commit).partition("\n\n")[0]
    parents = set(re.findall(r"^parent (\w+)", header, re.MULTILINE))
    return objects.present(repository, parents) != parents
