"""Making commits: one from a task's work, and that one again on top of another. No work tree of anybody's is used."""

import os
import re
import shutil
import unicodedata
from typing import NamedTuple

from bridge.sandbox.masking import Mask, Secrets
from bridge.worktree import disk, places, restore, withheld
from bridge.worktree.changes import TIP_LABEL, WORK_LABEL
from bridge.worktree.errors import TreeError, listed, spelled
from bridge.worktree.git import IDENTITY, Git, terminated
from bridge.worktree.objects import UNREADABLE, Entry, Files, read_file
from bridge.worktree.repository import LFS, Repository
from bridge.worktree.snapshots import Snapshots, differing

SLUG_CHARACTERS = 40
# The author of commits that are on no branch, and that nobody approved.
BRIDGE = {name: "AgentBridge" if name.endswith("_NAME") else "" for name in IDENTITY}
# A merge works on contents as they are stored.
_AS_STORED = "* -text -eol -ident -filter -working-tree-encoding"


class Work(NamedTuple):
    """The difference from the snapshot `start` to `snapshot`, which belongs on top of the commit `base`."""

    base: str
    start: str
    snapshot: str


class Merge(NamedTuple):
    """The files in `conflicts` have markers in `tree`, if they are text on both sides."""

    tree: str
    conflicts: list[str]
    work: str  # The commit that was merged with the tip.


def branch_name(task: str, title: str) -> str:
    letters = "".join(c for c in unicodedata.normalize("NFKD", title.lower()) if not unicodedata.combining(c))
    slug = "-".join(re.findall("[a-z0-9]+", letters))[:SLUG_CHARACTERS].rstrip("-")
    return f"abg/{task}-{slug or 'task'}"


def write_tree(repository: Repository, store: Snapshots, work: Work, dir: str) -> str:
    """The base's tree with the work in it, as `git add` would make it. `dir` has the files that are too big to keep.

    It holds no secret: a secret file is left out, and a copy of a secret is masked.
    """
    files, changed = _committable(store, work)
    copied = withheld.copies(store, work.base, files, changed)
    gone = [places.from_top(repository.prefix, path) for path in changed if path not in files]
    written = {places.from_top(repository.prefix, path): files[path] for path in changed if path in files}
    with disk.temporary(store.scratch) as stage, repository.scratch(stage) as git:
        git.run("read-tree", work.base)
        _refuse_submodules(git, work.base, [*gone, *written])
        _refuse_filters(repository, git, written)  # By the old rules too, or dropping one would publish a secret.
        if gone:
            git.run("update-index", "--force-remove", "-z", "--stdin", feed=terminated(gone))
        for path, entry in written.items():
            seen = places.from_project(repository.prefix, path)
            if entry.kept:
                restore.write(stage, path, entry.mode, Mask(copied.get(seen)).data(store.objects.read(entry.id)))
            else:
                _copy_big_file(os.path.join(dir, seen), stage, path, entry)
        _refuse_filters(repository, git, written)
        _, warnings = git.call("update-index", "--add", "--replace", "-z", "--stdin", feed=terminated(written))
        if refused := re.findall("^Ignoring path (.*)", warnings, re.M):
            raise TreeError(f"git does not allow these names: {listed(refused)}. Rename the files.", "cannot_commit")
        return git.line("write-tree", "--missing-ok")


def copies_in(store: Snapshots, work: Work) -> dict[str, Secrets]:
    """The files to be committed that hold a secret, each with those that it holds."""
    return withheld.copies(store, work.base, *_committable(store, work))


def _committable(store: Snapshots, work: Work) -> tuple[Files, list[str]]:
    """The work's files, and the paths at which a commit takes its changes."""
    start, files = store.files(work.start), store.files(work.snapshot)
    secret = withheld.between(store, work.start, work.snapshot, start, files)
    return files, [path for path in differing(start, files) if files.get(path) != UNREADABLE and path not in secret]


def _copy_big_file(source: str, stage: str, path: str, entry: Entry) -> None:
    copy = restore.make_room(stage, path)
    if os.path.isfile(source):
        shutil.copy(source, copy, follow_symlinks=False)
    if read_file(copy)[0] != entry:
        raise TreeError(
            f"{spelled(path)} is too big for a snapshot to keep, and has changed or gone since it was reviewed. "
            "Have the task built again.",
            "cannot_commit",
        )


def _refuse_submodules(git: Git, base: str, paths: list[str]) -> None:
    submodules = tuple(f"{path}/" for path in git.submodules(base))
    if inside := [path for path in paths if path.startswith(submodules)]:
        raise TreeError(
            f"The work changes files of a submodule, which a commit in this repository cannot hold: {listed(inside)}. "
            "Take those changes back, and make them a task in the submodule's own directory.",
            "cannot_commit",
        )


def _refuse_filters(repository: Repository, git: Git, files: dict[str, Entry]) -> None:
    unusable = repository.filters - ({LFS} if repository.has_lfs else set())
    if unusable and (paths := [path for path, name in git.filters(files).items() if name in unusable]):
        raise TreeError(
            f"The work changes files that have a git filter, which the bridge never runs: {listed(paths)}. Without it "
            "they could be committed in clear text. Take those changes back, or run this task in place.",
            "cannot_commit",
        )


def write_commit(repository: Repository, tree: str, parent: str, message: str, identity: dict[str, str]) -> str:
    text = message.replace("\0", "").strip() + "\n"
    with repository.scratch(repository.private) as git:
        return git.using(**identity).line("commit-tree", tree, "-p", parent, feed=text.encode(errors="replace"))


def sign_off(repository: Repository) -> str:
    return "Signed-off-by: {GIT_COMMITTER_NAME} <{GIT_COMMITTER_EMAIL}>".format_map(repository.identity())


def read_commit(repository: Repository, commit: str) -> tuple[str, str, str]:
    """Its tree, first parent and message."""
    head, _, message = repository.git.line("cat-file", "commit", commit).partition("\n\n")
    parent = re.search("^parent (.*)", head, re.M)
    return head.split()[1], parent[1] if parent else "", message


def merge(repository: Repository, base: str, tree: str, tip: str) -> Merge:
    """What changed from the commit `base` to `tree`, on top of the commit `tip`."""
    work = write_commit(repository, tree, base, "The work", BRIDGE)
    labels = {f"GITHEAD_{tip}": TIP_LABEL, f"GITHEAD_{work}": WORK_LABEL}
    with disk.temporary(repository.temp) as stage, repository.scratch(stage, attributes=_AS_STORED) as git:
        # The stage is empty, and gets only the files that the merge changes. `git merge-tree` would need git 2.40.
        git.run("read-tree", tip)
        rules = git.run("ls-files", "-z", ":(glob)**/.gitattributes")  # For `merge=union` and the like.
        git.run("checkout-index", "-u", "-z", "--stdin", feed=rules)
        git.using(**labels).run("merge-recursive", base, "--", tip, work, may_fail=True)
        sides = [record.split(" ", 2)[2].split("\t", 1) for record in git.records("ls-files", "-z", "--unmerged")]
        conflicts = sorted({path for _, path in sides})
        # Where the merge leaves the tip's side as it is, as with a binary file, it takes the file to be there.
        absent = [path for side, path in sides if side == "2" and not os.path.lexists(os.path.join(stage, path))]
        git.run("checkout-index", "--stage=2", "-z", "--stdin", feed=terminated(absent))
        git.run("update-index", "--force-remove", "-z", "--stdin", feed=terminated(conflicts))
        # These now, and any file that a directory displaced, which lies beside it under another name.
        git.run("update-index", "--add", "--replace", "-z", "--stdin", feed=git.run("ls-files", "-z", "--others"))
        names = [spelled(places.from_project(repository.prefix, path)) for path in conflicts]
        return Merge(git.line("write-tree", "--missing-ok"), names, work)
