"""The secrets that this process knows of a pair. What one part of it learns, every other part masks."""

from bridge.sandbox import masking, passwords, registries
from bridge.system import environment
from store.pairs import Pair

_masks: dict[Pair, masking.Mask] = {}


def mask_of(pair: Pair) -> masking.Mask:
    mask, environ = _masks.setdefault(pair, masking.Mask()), environment.of_tasks()
    mask.learn(masking.in_environment(environ) | passwords.known(pair))
    for login in registries.logins(pair.cwd, environ):
        mask.learn(dict.fromkeys(masking.in_setting("PASSWORD", login), "login"))
    return mask
