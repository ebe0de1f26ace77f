"""The person's repository. We add objects, our refs and our worktrees' records to it, and change nothing else."""

import contextlib
import functools
import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from typing import Literal

from bridge.worktree import disk
from bridge.worktree.errors import TreeError, explained
from bridge.worktree.git import Git, empty_repository, locate, require, terminated
from store.pairs import digest

MoveOutcome = Literal["moved", "stale", "checked_out"]

LFS = "lfs"
# Settings that are data, and decide a file's bytes or who may read an object.
_HARMLESS = ("core.autocrlf", "core.eol", "core.attributesfile", "core.sharedrepository")
# Git holds a ref's lock for moments. This outwaits the person's own command.
_REF_LOCK_MS = 3000


class Repository:
    """The repository that `dir` belongs to. `private` is a directory that no agent can write."""

    def __init__(self, dir: str, private: str) -> None:
        require()
        with explained(dir):
            found = locate(dir := os.path.realpath(dir))
        if found is None:
            raise TreeError(
                f"{dir} is not in a git repository, or the one around it ignores it. "
                "Run `git init`, and commit the project.",
                "no_repository",
            )
        self.top, self.prefix, self.algorithm = found.top, found.prefix, found.algorithm
        self.git, self.private, self.common_dir = Git(self.top), private, os.path.realpath(found.common_dir)

    @property
    def temp(self) -> str:
        """For whatever is being made."""
        return os.path.join(self.private, "scratch")

    def resolve(self, name: str, kind: str = "commit") -> str | None:
        found = self.git.line(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{{kind}}}", may_fail=True
        )
        return found if re.fullmatch("[0-9a-f]+", found) else None

    def base_named(self, name: str) -> str:
        """The commit that the person's `--base` means."""
        if commit := self.resolve(name):
            return commit
        raise TreeError(f"--base {name!r} names no commit here. `git branch --all` lists the branches.", "bad_base")

    def tip(self, branch: str) -> str | None:
        return self.resolve(f"refs/heads/{branch}")

    def merge_base(self, one: str, other: str) -> str | None:
        return self.git.line("merge-base", one, other, may_fail=True) or None

    def is_ancestor(self, commit: str, tip: str) -> bool:
        return commit == tip or self.merge_base(tip, commit) == commit

    def contains(self, branch: str, commit: str) -> bool:
        tip = self.tip(branch)
        return tip == commit or bool(tip and self.resolve(commit) and self.is_ancestor(commit, tip))

    def is_published(self, commit: str, known: Iterable[str]) -> bool:
        """Whether all of its history is on origin, or in one of the `known` commits."""
        only_here = ("--max-count=1", "--ignore-missing", commit, "--not", "--remotes=origin", *known, "--")
        return not self.git.line("rev-list", *only_here)

    def refs(self, *filters: str) -> dict[str, str]:
        """The object of each ref that `git for-each-ref` chooses."""
        rows = self.git.line("for-each-ref", "--format=%(refname) %(objectname)", *filters).split("\n")
        return {ref: id for ref, _, id in (row.partition(" ") for row in rows if row)}

    def branches(self) -> list[str]:
        return [ref.removeprefix("refs/heads/") for ref in self.refs("refs/heads")]

    def shallow_ends(self, file: str = "shallow") -> list[str]:
        """The commits at which a shallow history is cut off."""
        return sorted(disk.read(os.path.join(self.common_dir, file)).split())

    @property
    def is_partial_clone(self) -> bool:
        return bool(self.git.settings(r"^(remote\..*\.promisor|extensions\.partialclone)$"))

    def uncommitted(self, under: str = "") -> list[str]:
        """From the top. A new directory is named in place of its files."""
        options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", "-unormal")
        paths = [row[3:] for row in Git(os.path.join(self.top, under)).disarmed().records("status", *options, ".")]
        # With its filter off, git takes such a file for changed whenever it has to look inside.
        unsure = self.git.filters(paths)
        return [path for path in paths if path not in unsure]

    def checked_out(self, branch: str) -> str | None:
        """The work tree that has the branch checked out, or is rebasing or bisecting it."""
        # On a Mac, `Main` and `main` are one file.
        names, place = (f"refs/heads/{branch}".casefold(), branch.casefold()), self.top
        for line in self.git.line("worktree", "list", "--porcelain").split("\n"):
            key, _, value = line.partition(" ")
            if key == "worktree":
                place = value
            elif key == "branch" and value.casefold() == names[0]:
                return place
        for record in (self.common_dir, *glob.glob(os.path.join(glob.escape(self.common_dir), "worktrees", "*"))):
            for name in ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"):
                if disk.read(os.path.join(record, name)).casefold() in names:
                    return os.path.dirname(disk.read(os.path.join(record, "gitdir")) or record)
        return None

    def move_branch(self, branch: str, new: str, old: str | None, without: str | None = None) -> MoveOutcome:
        """Move it from `old` (None: create it). A move that was made before a crash counts as made.

        That is so if the branch has `new`, and is rid of the commit `without`.
        """
        with explained(self.top), self._locked(ref := f"refs/heads/{branch}"):
            if self.contains(branch, new) and not (without and self.contains(branch, without)):
                return "moved"
            if self.checked_out(branch):
                return "checked_out"
            try:
                self._update(ref, new, old or "")
            except TreeError:
                if self.tip(branch) == old:
                    raise
                return "stale"
            return "moved"

    def set_ref(self, ref: str, new: str, old: str | None) -> None:
        with explained(self.top), self._locked(ref):
            self._update(ref, new, old or "")

    def delete_ref(self, ref: str, old: str) -> bool:
        """Delete it only if it still stands at `old`. Return whether it did."""
        with explained(self.top), self._locked(ref):
            if is_there := self.resolve(ref) == old:
                self._update(ref, "0" * len(old), old)
            return is_there

    @contextlib.contextmanager
    def _locked(self, ref: str) -> Iterator[None]:
        """A git that is killed leaves its lock on the ref. Our note says that the lock is one of ours."""
        with disk.locked(os.path.join(self.private, "refs.lock")):
            if os.path.exists(note := self._note_on(ref)):
                disk.delete(os.path.join(self.common_dir, f"{ref}.lock"))
                disk.delete(note)
            yield

    def _note_on(self, ref: str) -> str:
        return os.path.join(self.private, f"moving-{digest(ref)[:16]}")

    def _update(self, ref: str, new: str, old: str) -> None:
        git, note = self.git.disarmed(), self._note_on(ref)
        if not os.path.exists(os.path.join(self.common_dir, f"{ref}.lock")):
            disk.write(note, ref)
        patience = f"core.filesRefLockTimeout={_REF_LOCK_MS}"
        git.run("-c", patience, "update-ref", "--no-deref", "-m", "agentbridge", ref, new, old)
        disk.delete(note)

    def identity(self) -> dict[str, str]:
        """The person's name and address, as the variables that `git commit-tree` reads."""
        variables: dict[str, str] = {}
        for role in ("AUTHOR", "COMMITTER"):
            try:
                ident = self.git.line("-c", "user.useConfigOnly=true", "var", f"GIT_{role}_IDENT")
            except TreeError as error:
                raise TreeError(
                    "git does not know who you are, and tasks are committed in your name. Run "
                    '`git config --global user.name "Your Name"` and `git config --global user.email you@example.com`.',
                    "no_identity",
                ) from error
            name, _, address = ident.rpartition(">")[0].partition(" <")
            variables |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": address}
        return variables

    @functools.cached_property
    def _settings(self) -> dict[str, str]:
        return self.git.settings(r"^(core\.|lfs\.storage$|filter\..*\.(clean|smudge|process)$)")

    @property
    def filters(self) -> set[str]:
        """The names of the filters that the person's git would run."""
        return {key.partition(".")[2].rpartition(".")[0] for key in self._settings if key.startswith("filter.")}

    @property
    def conversions(self) -> str:
        """What decides the bytes of a checkout, beside its commit."""
        return "\n".join([*self._options, self._attributes])

    @property
    def _attributes(self) -> str:
        return disk.read(os.path.join(self.common_dir, "info", "attributes"))

    @property
    def has_lfs(self) -> bool:
        return LFS in self.filters and shutil.which("git-lfs") is not None

    @property
    def lfs_storage(self) -> str:
        return os.path.join(self.common_dir, self._settings.get("lfs.storage", "lfs"))

    @functools.cached_property
    def _options(self) -> tuple[str, ...]:
        settings = {key: self._settings[key] for key in _HARMLESS if key in self._settings} | {"core.safecrlf": "false"}
        if self.has_lfs:
            settings |= {
                # Our own command line for it, and no server: a file that was never fetched stays a pointer.
                "filter.lfs.process": "git-lfs filter-process",
                "filter.lfs.required": "true",
                "lfs.storage": self.lfs_storage,
                "lfs.url": f"file://{os.devnull}",
                "lfs.skipdownloaderrors": "true",
            }
        return tuple(word for key, value in settings.items() for word in ("-c", f"{key}={value}"))

    @contextlib.contextmanager
    def scratch(self, work_tree: str, *, attributes: str = "") -> Iterator[Git]:
        """A scratch repository over `work_tree`, with this one's objects and line-end rules. Its one filter is LFS."""
        with empty_repository(work_tree, self.temp, self.algorithm) as git:
            disk.write(os.path.join(git.git_dir, "info", "attributes"), f"{self._attributes}\n{attributes}\n")
            sharing = git.using(GIT_OBJECT_DIRECTORY=os.path.join(self.common_dir, "objects"))
            yield sharing._replace(options=self._options)

    def write_files(self, commit: str, paths: Iterable[str], to: str) -> None:
        """Into the directory `to`, as a checkout would have them."""
        with self.scratch(to) as git:
            git.run("read-tree", commit)
            git.run("checkout-index", "-z", "--stdin", feed=terminated(paths))

    def submodule(self, path: str, commit: str) -> "Repository | None":
        """The submodule at `path` from the top, if the person has checked it out and it has that commit."""
        dir = os.path.join(self.top, path)
        if not os.path.exists(os.path.join(dir, ".git")):
            return None
        inner = Repository(dir, self.private)
        return inner if inner.resolve(commit) else None
