"""The secrets that this process knows of a pair. What one part of it learns, every other part masks."""

import functools
import glob
import os
import re
from collections.abc import Iterator, Mapping

from bridge.sandbox import credentials, masking, passwords, places, registries, secret_files
from bridge.system import environment
from bridge.worktree import local_secrets
from store.pairs import Pair

_masks: dict[Pair, masking.Mask] = {}
_added: masking.Secrets = {}


def add(value: str, name: str) -> None:
    """One that is in no variable or file, such as the token that `gh` gives."""
    _added[value] = name
    for mask in _masks.values():
        mask.learn(_added)


def mask_of(pair: Pair) -> masking.Mask:
    mask = _masks.setdefault(pair, masking.Mask(sift=functools.partial(_less_the_projects_words, pair.cwd)))
    environ = environment.of_tasks()
    mask.learn(masking.in_environment(environ, environment.forge_keys(environ)) | passwords.known(pair) | _added)
    for login in registries.logins(pair.cwd, environ):
        mask.learn(dict.fromkeys(masking.in_setting("PASSWORD", login), "login"))
    for path in _login_files(pair, environ):
        mask.learn(secret_files.values_in(path, places.text_of(path).encode()))
    return mask


def _login_files(pair: Pair, environ: Mapping[str, str]) -> Iterator[str]:
    """The fleet's own. A worker's log goes to somebody else, so there it is also every login of its owner's."""
    paths = [os.path.join(pair.base, name) for name in ("hub/hub.json", "hub/key.pem", "worker/worker.json")]
    if os.path.exists(pair.path("home.json")):
        for place in credentials.places(environ):
            paths += [place, *glob.glob(os.path.join(glob.escape(place), "*"))]
    return (path for path in paths if os.path.isfile(path) and os.path.getsize(path) <= secret_files.SETTINGS_BYTES)


def _less_the_projects_words(project: str, secrets: masking.Secrets) -> masking.Secrets:
    """A local database's password is often the project's name. To mask that would spoil every spec and diff."""
    words = {value: name for value, name in secrets.items() if re.fullmatch(r"[\w.-]+", value)}
    words = {value: name for value, name in words.items() if not masking.looks_random(value)}
    public = words.keys() - local_secrets.uncommitted(project, "HEAD", words).keys()
    return {value: name for value, name in secrets.items() if value not in public}
