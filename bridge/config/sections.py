"""The sections of the user-level file that commands write, such as `agents`. Each has an entry for each name."""

import json
import os
from typing import Any

from bridge.config.files import read
from bridge.system.environment import user_config_path
from protocol.errors import Refused
from store.files import write_atomically


def load(path: str, section: str) -> dict[str, Any]:
    return _entries(path, _content_of(path), section)


def save(section: str, name: str, entry: object) -> bool:
    """Add, replace or with None remove one, and leave the rest of the file. Return whether it was there before."""
    path = os.path.realpath(user_config_path())  # It may be a link into the person's dotfiles.
    content = _content_of(path)
    entries = content[section] = _entries(path, content, section)
    was_there = name in entries
    if entry is not None:
        entries[name] = entry
    elif was_there:
        del entries[name]
    else:
        return False
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_atomically(path, f"{json.dumps(content, indent=2)}\n".encode())
    return was_there


def _content_of(path: str) -> dict[str, Any]:
    try:
        return read(path)
    except ValueError as error:
        raise Refused("bad_config", f"{path}: {error}") from None


def _entries(path: str, content: dict[str, Any], section: str) -> dict[str, Any]:
    if not isinstance(entries := content.get(section, {}), dict):
        each = section.removesuffix("s")
        raise Refused("bad_config", f"{path}: {section} must be an object, with an entry for each {each}'s name.")
    return entries
