"""The secrets that this process knows of a pair. What one part of it learns, every other part masks."""

import functools
import re

from bridge.sandbox import masking, passwords, registries
from bridge.system import environment
from bridge.worktree import local_secrets
from store.pairs import Pair

_masks: dict[Pair, masking.Mask] = {}


def mask_of(pair: Pair) -> masking.Mask:
    mask = _masks.setdefault(pair, masking.Mask(sift=functools.partial(_less_the_projects_words, pair.cwd)))
    environ = environment.of_tasks()
    mask.learn(masking.in_environment(environ) | passwords.known(pair))
    for login in registries.logins(pair.cwd, environ):
        mask.learn(dict.fromkeys(masking.in_setting("PASSWORD", login), "login"))
    return mask


def _less_the_projects_words(project: str, secrets: masking.Secrets) -> masking.Secrets:
    """A local database's password is often the project's name. To mask that would spoil every spec and diff."""
    words = {value: name for value, name in secrets.items() if re.fullmatch(r"[\w.-]+", value)}
    words = {value: name for value, name in words.items() if not masking.looks_random(value)}
    public = words.keys() - local_secrets.uncommitted(project, "HEAD", words).keys()
    return {value: name for value, name in secrets.items() if value not in public}
