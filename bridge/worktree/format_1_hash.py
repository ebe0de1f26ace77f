"""The hash by which an approval in a log of format 1 names the files, which had no snapshot."""

import hashlib
import os
import stat

from bridge.worktree import listing
from bridge.worktree.errors import explained


def tree_hash(dir: str) -> str:
    """Unlike a snapshot, this hash covers untracked caches too."""
    with explained(dir):
        total = hashlib.sha256()
        for path in sorted(path for path, _ in listing.of(dir, with_litter=True).files()):
            total.update(os.fsencode(path) + b"\0" + _fingerprint(os.path.join(dir, path)))
        return total.hexdigest()


def _fingerprint(path: str) -> bytes:
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return b"l" + hashlib.sha256(os.fsencode(os.readlink(path))).digest()
    with open(path, "rb") as file:
        return (b"x" if mode & stat.S_IXUSR else b"f") + hashlib.file_digest(file, "sha256").digest()
