"""Commits as incremental bundles. What comes in is examined apart, and joins the repository only if it is sound.

Every call blocks.
"""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence

from bridge.worktree import checkout, disk
from bridge.worktree.errors import TreeError, explained
from bridge.worktree.git import Git, empty_repository
from bridge.worktree.refs import KEPT_REFS
from bridge.worktree.repository import Repository
from store.files import sync, write_atomically
from store.pairs import Pair

# Apart from `refs/abg`, whose refs are taken to be there for good.
RECEIVED_REFS = "refs/abg-received"
# By then a task's commit is on a branch, or was refused.
KEEP_SECONDS = 30 * 24 * 3600
# A base that is older than so many commits only makes the bundle larger.
MOST_HAVES = 1000
COMMIT = r"[0-9a-f]{40}|[0-9a-f]{64}"
# Real histories have these, and they can harm nobody.
OLD_FLAWS = """
    badDate badDateOverflow badEmail badName badTimezone missingEmail missingNameBeforeEmail missingSpaceBeforeDate
    missingSpaceBeforeEmail zeroPaddedDate zeroPaddedFilemode
"""


class Bundles:
    """A `mirror` is a worker's copy. Only that takes over the limits of a shallow history, and gets a checkout."""

    def __init__(self, pair: Pair, *, mirror: bool) -> None:
        self.mirror, self.temp = mirror, pair.path("bundles")
        self.repository = Repository(pair.cwd, self.temp)
        self.objects = os.path.join(self.repository.common_dir, "objects")
        self.shallow_file = os.path.join(self.repository.common_dir, "shallow")
        self.drafts = os.path.join(self.temp, "drafts")
        disk.delete(self.drafts)

    @contextlib.contextmanager
    def draft(self) -> Iterator[str]:
        """A path for one bundle. What a crash leaves is deleted by the next daemon."""
        with disk.temporary(self.drafts) as dir:
            yield os.path.join(dir, "bundle")

    def haves(self) -> list[str]:
        tips = ("--branches", "--glob=refs/abg", f"--glob={RECEIVED_REFS}", "--ignore-missing", "HEAD")
        return self.repository.git.line("rev-list", f"--max-count={MOST_HAVES}", *tips, "--").split()

    def create(self, path: str, commit: str, haves: Sequence[str]) -> None:
        with self._scratch(self.repository.shallow_ends()) as git:
            found = git.line("cat-file", "--batch-check", feed="\n".join(haves).encode()).splitlines()
            known = [f"^{line.split()[0]}" for line in found if line.split()[1] == "commit"]
            git.run("update-ref", "refs/heads/code", commit)
            git.run("bundle", "create", "--quiet", path, "refs/heads/code", *known)

    def take(self, path: str, commit: str, boundary: Sequence[str]) -> None:
        """`git fetch` would be shorter, but before 2.46 it never examines a bundle, whatever it is told."""
        shallow = sorted({*self.repository.shallow_ends(), *(boundary if self.mirror else ())})
        excused = ",".join(f"{flaw}=ignore" for flaw in OLD_FLAWS.split())
        with explained(self.repository.top), self._scratch(shallow) as git, open(path, "rb") as file:
            while file.readline(4096).strip():  # The header's refs and bases are only claims.
                pass
            strict = f"--strict={excused}" if self.mirror else "--strict"
            git.run("index-pack", "--stdin", "--fix-thin", strict, feed=file)
            if git.line("cat-file", "-t", commit) != "commit":
                raise TreeError(f"{commit[:12]} is no commit.")
            with disk.locked(os.path.join(self.temp, "lock")):
                if shallow != self.repository.shallow_ends():
                    write_atomically(self.shallow_file, "".join(f"{id}\n" for id in shallow).encode())
                self._move_packs(git)

    def keep(self, commit: str) -> bool:
        """Hold the commit with a ref. False if we lack it, or any of its history."""
        repository = self.repository
        try:
            if repository.resolve(commit) != commit:
                return False
            repository.git.run("rev-list", "--objects", "--quiet", commit, "--not", "--all", "--")
        except TreeError:
            return False
        with explained(repository.top), disk.locked(os.path.join(self.temp, "lock")):
            if not repository.refs("--contains", commit, RECEIVED_REFS):
                repository.set_ref(f"{RECEIVED_REFS}/{int(time.time())}-{commit[:12]}", commit, None)
                self._release_spent(commit)
            if self.mirror:
                self._check_out(commit)
        if self.mirror:  # Each bundle leaves a pack, and nobody else runs git here.
            with contextlib.suppress(TreeError):
                repository.git.disarmed().run("gc", "--auto", "--quiet")
        return True

    def _release_spent(self, newest: str) -> None:
        within = self.repository.refs("--merged", newest, RECEIVED_REFS)
        for ref, id in self.repository.refs(RECEIVED_REFS).items():
            since = re.search(r"/(\d+)-", ref)
            if id != newest and (ref in within or (since and time.time() - int(since[1]) > KEEP_SECONDS)):
                self.repository.delete_ref(ref, id)
        if self.mirror:  # Home has what was delivered, and has long had the rest built again.
            form = "--format=%(refname) %(objectname) %(committerdate:unix)"
            rows = self.repository.git.line("for-each-ref", form, KEPT_REFS, "refs/heads/abg")
            for ref, id, made_at in map(str.split, rows.splitlines()):
                if time.time() - int(made_at) > KEEP_SECONDS:
                    self.repository.delete_ref(ref, id)

    def _check_out(self, commit: str) -> None:
        """The project's settings and instructions are read from its checkout."""
        repository = self.repository
        if (head := repository.resolve("HEAD")) == commit:
            return
        place = f"{commit}:{repository.prefix.removesuffix('/')}"
        # A link in the project's place would lead the daemon out of the repository.
        if repository.git.line("cat-file", "--batch-check=%(objecttype)", feed=os.fsencode(place)) != "tree":
            raise TreeError(f"{commit[:12]} has no directory {repository.prefix}. Commit the project first.")
        checkout.read_tree(repository, repository.top, os.path.join(repository.common_dir, "index"), commit, files=True)
        repository.set_ref("HEAD", commit, head)

    @contextlib.contextmanager
    def _scratch(self, shallow: Sequence[str]) -> Iterator[Git]:
        """It reads the repository's objects, and writes its own."""
        with empty_repository(self.temp, self.drafts, self.repository.algorithm) as git:
            dir = git.git_dir
            disk.write(os.path.join(dir, "objects", "info", "alternates"), f"{self.objects}\n")
            os.mkdir(os.path.join(dir, "objects", "pack"))
            if shallow:
                disk.write(os.path.join(dir, "shallow"), "".join(f"{id}\n" for id in shallow))
            yield git

    def _move_packs(self, git: Git) -> None:
        """Git sees a pack once its index is there. The repository may be on another disk."""
        source, target = os.path.join(git.git_dir, "objects", "pack"), os.path.join(self.objects, "pack")
        os.makedirs(target, exist_ok=True)
        for name in sorted(os.listdir(source), key=lambda name: name.endswith(".idx")):
            draft = os.path.join(target, f"tmp_{name}")  # `git gc` clears these away.
            disk.delete(draft)
            shutil.move(os.path.join(source, name), draft)
            sync(draft)
            os.replace(draft, os.path.join(target, name))
        sync(target)
