"""Reading the person's own Claude Code settings."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import msgspec

from bridge.system.environment import config_dir
from protocol.errors import Refused
from protocol.text_files import decode_text

MANAGED_DIR = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"


def read_settings(given: str) -> dict[str, Any]:
    try:
        if not given.lstrip().startswith("{"):
            with open(given, "rb") as file:
                given = decode_text(file.read())
        return msgspec.json.decode(given, type=dict[str, Any])
    except (OSError, ValueError) as error:
        fault = f"cannot read {given} ({error.strerror})" if isinstance(error, OSError) else error
        raise Refused("bad_settings", f"--settings needs a JSON object, or a file that holds one: {fault}.") from None


def read_if_there(path: str) -> dict[str, Any]:
    try:
        return read_settings(path)
    except Refused:
        return {}  # It is missing, or Claude Code will report it.


def settings_files(project: str, environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """By source, the one that wins first."""
    return {
        "local": os.path.join(project, ".claude", "settings.local.json"),
        "project": os.path.join(project, ".claude", "settings.json"),
        "user": os.path.join(config_dir("claude", environ), "settings.json"),
    }


def own_setting(name: str, given: dict[str, Any], sources: str | None) -> Any:
    """What Claude Code would go by without us, or None."""
    layers = [given]
    for source, path in settings_files(os.getcwd()).items():
        if sources is None or source in sources.split(","):
            layers.append(read_if_there(path))
    return next((layer[name] for layer in layers if layer.get(name) is not None), None)
