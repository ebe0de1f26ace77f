"""Finds and reads the configuration files."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from bridge.config.keys import ALERT_COMMAND, ALERT_DESKTOP, Key
from bridge.config.layers import Owner, look_up, resolve
from bridge.system.environment import user_config_path
from protocol.settings import Settings
from protocol.text_files import decode_text

MAX_FILE_BYTES = 1 << 20  # a thousand times a full configuration


class Loaded(NamedTuple):
    settings: Settings
    warnings: tuple[str, ...]
    broken: str | None  # why a file could not be read at all


def config_paths(project_dir: str) -> tuple[str, str]:
    """The user-level file and the project's, whether or not they exist."""
    return user_config_path(), os.path.join(project_dir, ".agentbridge", "config.json")


def load(project_dir: str, overrides: Mapping[str, str], last_good: Settings | None) -> Loaded:
    """While a file is broken, `last_good` stands in for both; without it, the other file still counts."""
    user, project = config_paths(project_dir)
    sources: dict[Owner, str] = {"user": user, "project": project}
    layers, problems = [], []
    for owner, path in sources.items():
        try:
            layers.append((path, owner, read(path)))
        except ValueError as error:
            problems.append(f"{path}: {error}")
    settings, warnings = resolve([], overrides, last_good) if problems and last_good else resolve(layers, overrides)
    return Loaded(settings, warnings, "; ".join(problems) or None)


def alert_command(environ: Mapping[str, str]) -> str | None:
    command: str | None = _personal(ALERT_COMMAND, environ)
    return command


def desktop_alerts(environ: Mapping[str, str]) -> bool:
    return _personal(ALERT_DESKTOP, environ) is not False


def _personal(key: Key, environ: Mapping[str, str]) -> Any:
    if (value := key.kind.parse(environ.get(key.variable or ""))) is not None:
        return value
    try:
        return key.kind.parse(look_up(read(user_config_path(environ)), key.path))
    except ValueError:  # `load` reports it
        return None


def read(path: str) -> dict[str, Any]:
    """The file's object, empty if there is no file. ValueError says what is wrong with it."""
    if not os.path.exists(path):
        return {}
    if not os.path.isfile(path):  # opening a pipe would hang
        raise ValueError("it is not a regular file")
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"it cannot be read ({error.strerror})") from None
    if len(data) > MAX_FILE_BYTES:
        raise ValueError("it is over 1 MiB, too large for a configuration")
    try:
        content = json.loads(decode_text(data))
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno}, column {error.colno}: {_mistake(error)}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(content, dict):
        raise ValueError('it must hold one JSON object, such as {"budget": {"pauseAt": 85}}')
    return content


def _mistake(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "the file is empty; write {} or delete it"
    if rest.startswith(("//", "/*", "#", "```")):
        return "JSON has no comments or code fences; remove this one"
    if before.endswith(",") and rest.startswith(("}", "]")):
        return "JSON allows no comma before a closing bracket; remove it"
    return f"not valid JSON ({error.msg})"
