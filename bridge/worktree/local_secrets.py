"""The secrets in the person's own files: those that .worktreeinclude lists, and those of the usual names."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator

from bridge.sandbox import secret_files
from bridge.sandbox.masking import Secrets
from bridge.sandbox.policy import Policy
from bridge.sandbox.site import Site
from bridge.worktree import includes, listing
from bridge.worktree.errors import TreeError
from bridge.worktree.git import Git, find_top, installed, locate

# .worktreeinclude may list a directory of data.
READ_FILES = 500
_VAULT = re.compile(r"(^|/)\.?(secrets?|credentials|keys|certs|private)/$", re.I)


def of(project: str) -> Secrets:
    """Less those that are committed, such as the values that a `.env` has kept from its example."""
    return uncommitted(project, "HEAD", _together(_by_file(project)))


def _together(files: dict[str, Secrets]) -> Secrets:
    return {value: name for secrets in files.values() for value, name in secrets.items()}


def _by_file(project: str) -> dict[str, Secrets]:
    found = {}
    for path in list(dict.fromkeys(_files(project)))[:READ_FILES]:
        if secrets := secret_files.values_in(path, _start_of(path)):
            found[path] = secrets
    return found


def _start_of(path: str) -> bytes:
    """Enough to tell whether it is too long for a file of settings."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(secret_files.SETTINGS_BYTES + 1)
    return b""


def hidden_from_shell(policy: Policy, site: Site, own_keys: Collection[str]) -> Policy:
    """What an agent's own tools print goes to its provider unmasked. So tests that need a `.env` have it only in
    `run_checks`. A file stays if the person has made it writable by name, or if the agent finds `own_keys` there."""
    if not policy.confined or policy.right_to(policy.dir) != "write":
        return hidden_from_readers(policy)
    files = _by_file(site.pair.cwd)
    private = uncommitted(site.pair.cwd, "HEAD", _together(files))
    tracked = _tracked(site.checkout, files) if private else set()
    paths = [
        site.top + path.removeprefix(site.checkout)
        for path, secrets in files.items()
        if secrets.keys() & private.keys() and not {*secrets.values()} & {*own_keys}
        if path not in tracked and policy.paths.get(os.path.realpath(path)) != "write"
    ]
    return policy.giving("hide", paths).simplified()


def _tracked(top: str, paths: Collection[str]) -> set[str]:
    """Git would take one of these for changed or deleted if it were hidden."""
    with contextlib.suppress(TreeError):
        if installed():
            return {full for path in Git(top).paths("HEAD") if (full := os.path.join(top, path)) in paths}
    return set()


def hidden_from_readers(policy: Policy) -> Policy:
    """An agent that only reads the files has no use for a `.env`, whatever is in it."""
    return policy if policy.right_to(policy.dir) == "write" else policy.giving("hide", _uncommitted_files(policy.dir))


def _uncommitted_files(dir: str) -> Iterator[str]:
    top, paths = dir, os.listdir(dir)
    with contextlib.suppress(TreeError):
        if installed() and (found := find_top(dir)):
            top, git = found, Git(found)
            paths = [*git.untracked(), *git.ignored()]
            paths += git.records("diff", "-z", "--cached", "--name-only", "--no-renames", "--diff-filter=A")
    yield from filter(_is_secret, _in(top, paths))


def _is_secret(path: str) -> bool:
    return os.path.isfile(path) and secret_files.is_secret(path, _start_of(path))


def _in(top: str, paths: Iterable[str]) -> Iterator[str]:
    """Of the directories that git ignores as a whole, only those are searched whose name suggests it."""
    for path in paths:
        if _VAULT.search(path):
            inner = (os.path.join(dir, name) for dir, _, names in os.walk(os.path.join(top, path)) for name in names)
            yield from itertools.islice(inner, READ_FILES)
        else:
            yield os.path.join(top, path)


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
        if installed() and (found := locate(project)):
            top, git = found.top, Git(found.top)
            loose = [*_in(top, [*git.ignored(), *git.untracked()])]
            yield from filter(secret_files.may_be_secret, loose)
            yield from _in(top, filter(secret_files.may_be_secret, git.stream("ls-files", "-z")))
            listed = includes.listed(top, found.prefix)
            yield from (os.path.join(top, path) for path in listed if not listing.is_litter(path))
            yield from filter(_is_secret, loose[:READ_FILES])  # A private key may have any name.
