"""The secrets in the person's own files: those that .worktreeinclude lists, and those of the usual names."""

import contextlib
import functools
import os
from collections.abc import Iterator

from bridge.sandbox import secret_files
from bridge.sandbox.masking import Secrets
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
