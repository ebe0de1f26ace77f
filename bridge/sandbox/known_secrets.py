"""The secrets that this process knows of a pair. What one part of it learns, every other part masks."""

import os

from bridge.sandbox import masking, passwords, registries
from store.pairs import Pair

_masks: dict[Pair, masking.Mask] = {}


def mask_of(pair: Pair) -> masking.Mask:
    mask = _masks.setdefault(pair, masking.Mask())
    mask.learn(masking.in_environment(os.environ) | passwords.known(pair))
    for login in registries.logins(pair.cwd, os.environ):
        mask.learn(dict.fromkeys(masking.in_setting("PASSWORD", login), "login"))
    return mask
