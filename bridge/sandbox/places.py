"""Where tools keep their files for this person, and reading those files."""

import os
import re
import sys
import tomllib
from collections.abc import Mapping
from typing import Any

from bridge.system.environment import home_dir

# What each variable stands for while it is unset.
_USUAL = {
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
    "CARGO_HOME": "~/.cargo",
    "GRADLE_USER_HOME": "~/.gradle",
    "POETRY_CONFIG_DIR": "$SETTINGS/pypoetry",
    "GOPATH": "~/go",
    "GOMODCACHE": "$GOPATH/pkg/mod",
    "UV_PYTHON_INSTALL_DIR": "$XDG_DATA_HOME/uv/python",
    "CLAUDE_CONFIG_DIR": "~/.claude",
    "CODEX_HOME": "~/.codex",
}
# The two that macOS has elsewhere, for the tools that follow its custom.
_BY_SYSTEM = {
    "CACHES": ("$XDG_CACHE_HOME", "~/Library/Caches"),
    "SETTINGS": ("$XDG_CONFIG_HOME", "~/Library/Application Support"),
}


def expanded(place: str, environ: Mapping[str, str]) -> str:
    """A path that begins with `~` or a variable. Empty if that variable has no value, not even a usual one."""
    first, slash, rest = place.partition("/")
    if first == "~":
        return home_dir(environ) + slash + rest
    if not first.startswith("$"):
        return place
    if (name := first[1:]) in _BY_SYSTEM:
        start = _BY_SYSTEM[name][sys.platform == "darwin"]
    else:
        start = environ.get(name, "").partition(os.pathsep)[0] or _USUAL.get(name, "")
    return start and expanded(start + slash + rest, {key: environ[key] for key in environ if key != name})


def text_of(path: str) -> str:
    """Empty unless it is a plain file that can be read. The tool that owns it reports its faults."""
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read().decode("utf-8-sig", errors="replace")
    except OSError:
        pass
    return ""


def toml_of(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(path))
    except ValueError:
        return {}


def table(parent: object, *names: str) -> dict[str, Any]:
    for name in names:
        parent = parent.get(name) if isinstance(parent, dict) else None
    return parent if isinstance(parent, dict) else {}


def without_comments(text: str) -> str:
    return re.sub(r"(?m)^\s*[#;].*|\s#.*|<!--[\s\S]*?-->", "", text)


def make_own_directory(path: str) -> bool:
    """False if a link is in the way. A confined command may have put it there, to have us write where it cannot."""
    if os.path.realpath(path) != path:
        return False
    try:
        os.makedirs(path, 0o700, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        return False
    return True
