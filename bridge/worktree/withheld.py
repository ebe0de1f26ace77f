"""Which changes are named and never shown or committed, and which files hold a copy of a secret."""

import os
from collections.abc import Iterable
from typing import Literal

from bridge.sandbox import denials, secret_files
from bridge.sandbox.masking import Secrets
from bridge.worktree import local_secrets
from bridge.worktree.errors import spelled
from bridge.worktree.objects import Files
from bridge.worktree.snapshots import Snapshots, differing

Why = Literal["secret", "denied", "was_ignored"]


def between(store: Snapshots, old: str, new: str, before: Files, after: Files) -> dict[str, Why]:
    """`before` and `after` are the two snapshots' files. What is committed is no secret, unless the person says so."""
    old_marks, new_marks = store.marks(old), store.marks(new)
    rules, exposed = {*old_marks.denied, *new_marks.denied}, old_marks.exposed | new_marks.exposed
    found: dict[str, Why] = {}
    for path in differing(before, after):
        is_committed = path in before and old_marks.is_committed(path)
        sides = (files.content(path) for files in (before, after) if path in files)
        if _is_denied(rules, store.project, path):
            found[path] = "denied"
        elif not is_committed and any(secret_files.is_secret(path, data) for data in sides):
            found[path] = "secret"
        elif spelled(path) in exposed:
            found[path] = "was_ignored"
    return found


def copies(store: Snapshots, base: str, files: Files, paths: Iterable[str]) -> dict[str, Secrets]:
    """The secrets in each of these files that has any, less those that the commit `base` holds already."""
    found = {path: store.mask.found_in(files.content(path)) for path in paths if path in files}
    new = local_secrets.uncommitted(store.project, base, {k: v for each in found.values() for k, v in each.items()})
    held = {path: {value: name for value, name in each.items() if value in new} for path, each in found.items()}
    return {path: each for path, each in held.items() if each}


def _is_denied(rules: set[str], project: str, path: str) -> bool:
    full = os.path.normpath(os.path.join(project, path))
    return any(denials.matches(rule, full if os.path.isabs(rule) else path) for rule in rules)
