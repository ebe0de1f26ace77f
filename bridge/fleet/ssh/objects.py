"""Commits, and their LFS files, from one end's repository to the other's. No ref moves here."""

import hashlib
import os
from collections.abc import Collection, Iterable

from bridge.fleet.ssh.channel import Channel
from bridge.fleet.ssh.messages import LargeFiles
from bridge.worktree import disk
from bridge.worktree.errors import TreeError
from bridge.worktree.repository import Repository

POINTER = "^oid sha256:[0-9a-f]{64}$"


def lines(words: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{word}\n" for word in words))


def present(repository: Repository, ids: Iterable[str]) -> set[str]:
    answers = repository.git.line("cat-file", "--batch-check=%(objectname)", feed=lines(set(ids)))
    return {line for line in answers.splitlines() if not line.endswith(" missing")}


def lfs_store(repository: Repository) -> str:
    return os.path.join(repository.lfs_storage, "objects")


def lfs_path(store: str, id: str) -> str:
    return os.path.join(store, id[:2], id[2:4], id)


def large_files(repository: Repository, commits: Collection[str]) -> list[str]:
    """The LFS objects that these commits point to, and that are at hand."""
    if not (commits and os.path.isdir(store := lfs_store(repository))):
        return []
    found = repository.git.line("grep", "--no-color", "-ahoE", POINTER, *commits, "--", may_fail=True)
    return [id for id in sorted({line[-64:] for line in found.splitlines()}) if os.path.isfile(lfs_path(store, id))]


def give(channel: Channel, repository: Repository, revisions: list[str], large: list[str]) -> None:
    """LFS files go first, so that whoever has a commit has those too."""
    for id in channel.ask(LargeFiles(large), LargeFiles).ids:
        with open(lfs_path(lfs_store(repository), id), "rb") as file:
            channel.send_stream(file)
    options = ("--revs", "--thin", "--delta-base-offset", "-q", "--stdout")
    with repository.git.pipes("pack-objects", *options) as (feed, pack):
        feed.write(lines(revisions))
        feed.close()
        channel.send_stream(pack)


def take(channel: Channel, repository: Repository, *, strict: bool) -> None:
    """`strict` refuses a malformed object, which old history may well have."""
    offered, store = channel.expect(LargeFiles).ids, lfs_store(repository)
    channel.send(LargeFiles(missing := [id for id in offered if not os.path.exists(lfs_path(store, id))]))
    for id in missing:
        take_large_file(channel, lfs_path(store, id))
    with repository.git.pipes("index-pack", "--stdin", "--fix-thin", *(["--strict"] if strict else [])) as (feed, _):
        feed.writelines(channel.stream())


def take_large_file(channel: Channel, path: str) -> None:
    os.makedirs(directory := os.path.dirname(path), exist_ok=True)
    with disk.temporary(directory) as drafts:
        with open(draft := os.path.join(drafts, "draft"), "w+b") as file:
            file.writelines(channel.stream())
            file.seek(0)
            if hashlib.file_digest(file, "sha256").hexdigest() != (id := os.path.basename(path)):
                raise TreeError(f"The LFS object {id} is damaged where it came from. `git lfs fsck` there finds it.")
        os.replace(draft, path)
