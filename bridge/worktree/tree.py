"""Two questions about a work tree that need no snapshot. Every call blocks."""

import hashlib
import os
import stat

from bridge.worktree import listing
from bridge.worktree.errors import TreeError, explained

__all__ = ["TreeError", "counts_file", "tree_hash"]


def tree_hash(dir: str) -> str:
    """The hash by which an approval in a log of format 1 names the files. It counted the caches too."""
    with explained(dir):
        total = hashlib.sha256()
        for path in sorted(listing.of(dir, with_litter=True).files):
            total.update(os.fsencode(path) + b"\0" + _fingerprint(os.path.join(dir, path)))
        return total.hexdigest()


def _fingerprint(path: str) -> bytes:
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return b"l" + hashlib.sha256(os.fsencode(os.readlink(path))).digest()
    with open(path, "rb") as file:
        return (b"x" if mode & stat.S_IXUSR else b"f") + hashlib.file_digest(file, "sha256").digest()


def counts_file(dir: str, descriptor: int) -> bool:
    """Whether writing to this open file changes the next snapshot."""
    opened = os.fstat(descriptor)
    with explained(dir):
        files = listing.of(dir).files if stat.S_ISREG(opened.st_mode) else {}
    return any(os.path.samestat(opened, status) for status in files.values())
