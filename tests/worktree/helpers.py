import ctypes
import os
import pickle
import shutil
import subprocess
import traceback
from pathlib import Path

import pytest

from bridge.standins.network import CLONE_NEWUSER
from bridge.worktree.commits import Work

COMMIT = "git add -A; git commit -qm work"
# All that the bridge may add to the person's repository.
OURS = (
    ".git/objects/",
    ".git/worktrees/",
    ".git/refs/abg/",
    ".git/refs/heads/abg/",
    ".git/refs/heads/night",
    ".git/logs/refs/heads/abg/",
    ".git/logs/refs/heads/night",
)
needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
# What git-crypt does, with a weaker cipher.
ENCRYPT = (
    "git config filter.crypt.clean 'tr a-z n-za-m'; git config filter.crypt.smudge 'tr a-z n-za-m';"
    f"echo 'secret* filter=crypt' > .gitattributes; echo password > secret;"
    f"touch -d 2001-01-01T00:00:00 secret; {COMMIT}"
)


def sh(dir, script):
    done = subprocess.run(["sh", "-ec", script], cwd=dir, check=True, stdout=subprocess.PIPE)
    return os.fsdecode(done.stdout).strip()


def contents(dir, *, but=()):
    """Every file under `dir`, with its mode and bytes."""
    paths = {str(path.relative_to(dir)): path for path in Path(dir).rglob("*") if path.is_symlink() or path.is_file()}
    return {
        name: (path.lstat().st_mode, os.readlink(path) if path.is_symlink() else path.read_bytes())
        for name, path in paths.items()
        if not name.startswith(but)
    }


def build(trees, name, script, base="HEAD"):
    """A task's work, as a builder that runs `script` in a new worktree would leave it."""
    commit = trees.repository.resolve(base)
    trees.create(name, commit)
    start = trees.snapshot(name).id
    sh(trees.dir(name), script)
    return Work(commit, start, trees.snapshot(name).id)


def as_ordinary_user(function):
    """Root reads everything. This runs the function in a child that owns the same files as user 1000."""
    if os.getuid():
        return function()
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            _drop_privileges()
            os.write(writer, pickle.dumps(function()))
        except BaseException:
            os.write(writer, pickle.dumps(AssertionError(traceback.format_exc())))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as file:
        result = pickle.load(file)
    os.waitpid(child, 0)
    if isinstance(result, AssertionError):
        raise result
    return result


def _drop_privileges():
    libc, capability_version = ctypes.CDLL(None), 0x20080522  # From <linux/capability.h>.
    assert libc.unshare(CLONE_NEWUSER) == 0
    for name, text in (("setgroups", "deny"), ("uid_map", "1000 0 1"), ("gid_map", "1000 0 1")):
        Path("/proc/self", name).write_text(text)
    assert libc.capset((ctypes.c_uint32 * 2)(capability_version, 0), (ctypes.c_uint32 * 6)()) == 0


def fresh(trees, name, commit):
    """The directory of a worktree for checks."""
    assert trees.fresh(name, commit) == trees.snapshot(name).id
    return trees.dir(name)
