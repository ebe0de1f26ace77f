"""The ignored files that .worktreeinclude asks for in each worktree. It is written like .gitignore."""

import os

from bridge.worktree.errors import TreeError
from bridge.worktree.git import Git, terminated
from protocol.text_files import decode_text

FILE = ".worktreeinclude"


def listed(top: str, prefix: str) -> list[str]:
    """From the top. The project, which lies at `prefix`, may have a list of its own."""
    paths: set[str] = set()
    for place in {"", prefix}:
        if patterns := _patterns(os.path.join(top, place, FILE), place):
            paths |= set(Git(top).records("ls-files", "-z", "--others", "--ignored", *patterns))
    if not paths:
        return []
    # `./` keeps a name that begins with a colon from being read as magic.
    ignored = Git(top).records("check-ignore", "-z", "--stdin", feed=terminated(f"./{p}" for p in paths), may_fail=True)
    return sorted(path.removeprefix("./") for path in ignored if not path.endswith("/"))


def _patterns(path: str, prefix: str) -> list[str]:
    if not os.path.isfile(path):
        return []
    with open(path, "rb") as file:
        try:
            lines = [line.rstrip() for line in decode_text(file.read()).split("\n")]
        except ValueError as error:
            raise TreeError(f"{path} cannot be read: {error}.") from None
    return [f"--exclude={_from_top(line, prefix)}" for line in lines if line and not line.startswith("#")]


def _from_top(pattern: str, prefix: str) -> str:
    if not prefix:
        return pattern
    sign, rest = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    return f"{sign}/{prefix}{rest.lstrip('/') if '/' in rest.rstrip('/') else f'**/{rest}'}"
