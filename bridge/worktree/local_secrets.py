"""The secrets in the person's own files: those that .worktreeinclude lists, and those of the usual names."""

import contextlib
import functools
import os
from collections.abc import Iterator

from bridge.sandbox import secret_files
from bridge.sandbox.masking import Secrets
from bridge.sandbox.policy import Policy
from bridge.worktree import includes, listing
from bridge.worktree.errors import TreeError
from bridge.worktree.git import Git, find_top, installed

# .worktreeinclude may list a directory of data.
READ_FILES = 500


def of(project: str) -> Secrets:
    """Less those that are committed, such as the values that a `.env` has kept from its example."""
    found: Secrets = {}
    for path in list(dict.fromkeys(_files(project)))[:READ_FILES]:
        with contextlib.suppress(OSError):
            if os.path.isfile(path) and os.path.getsize(path) <= secret_files.SETTINGS_BYTES:
                with open(path, "rb") as file:
                    found |= secret_files.values_in(path, file.read())
    return uncommitted(project, "HEAD", found)


def hidden_from_readers(policy: Policy) -> Policy:
    """A builder's tests may need a `.env`. An agent that only reads the files has no use for it."""
    return policy if policy.right_to(policy.dir) == "write" else policy.giving("hide", _uncommitted_files(policy.dir))


def _uncommitted_files(dir: str) -> Iterator[str]:
    top, paths = dir, os.listdir(dir)
    with contextlib.suppress(TreeError):
        if installed() and (found := find_top(dir)):
            top, git = found, Git(found)
            paths = [*git.records("ls-files", "-z", "--others", "--exclude-standard"), *listing.ignored(top)]
            paths += git.records("diff", "-z", "--cached", "--name-only", "--no-renames", "--diff-filter=A")
    for path in paths:
        if os.path.isfile(full := os.path.join(top, path)):
            with contextlib.suppress(OSError), open(full, "rb") as file:
                if secret_files.is_secret(path, file.read(secret_files.SETTINGS_BYTES + 1)):
                    yield full


def uncommitted(project: str, commit: str, secrets: Secrets) -> Secrets:
    if not secrets or not installed():
        return secrets
    try:
        id = Git(project).line("rev-parse", "--verify", "--end-of-options", commit)
        public = _committed(project, id, frozenset(value for value in secrets if "\n" not in value))
    except TreeError:  # There is no repository, or no commit yet.
        return secrets
    return {value: name for value, name in secrets.items() if value not in public}


@functools.lru_cache(maxsize=8)
def _committed(project: str, commit: str, values: frozenset[str]) -> set[str]:
    # On standard input, where no other process sees them.
    search = ("grep", "--no-color", "-I", "-h", "-F", "-f", "-", commit, "--", ":/")
    lines = Git(project).line(*search, feed="\n".join(values).encode(), may_fail=True) if values else ""
    return {value for value in values if value in lines}


def _files(project: str) -> Iterator[str]:
    with contextlib.suppress(OSError, TreeError):
        yield from (os.path.join(project, name) for name in os.listdir(project) if secret_files.may_be_secret(name))
        if installed() and (top := find_top(project)):
            paths = [*Git(top).records("ls-files", "-z", "--cached", "--others", "--exclude-standard")]
            named = filter(secret_files.may_be_secret, [*paths, *listing.ignored(top)])
            yield from (os.path.join(top, path) for path in named)
            listed = includes.listed(top, Git(project).line("rev-parse", "--show-prefix"))
            yield from (os.path.join(top, path) for path in listed if not listing.is_litter(path))
