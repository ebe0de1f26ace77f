"""The ignored files that .worktreeinclude asks for in each worktree. It is written like .gitignore."""

import os

from bridge.worktree.errors import TreeError
from bridge.worktree.git import Git
from protocol.text_files import decode_text

FILE = ".worktreeinclude"


def listed(top: str, prefix: str) -> list[str]:
    """From the top. The project, which lies at `prefix`, may have a list of its own."""
    paths: set[str] = set()
    for place in {"", prefix}:
        if patterns := _patterns(os.path.join(top, place, FILE), place):
            paths |= set(Git(top).records("ls-files", "-z", "--others", "--ignored", *patterns))
    return sorted(path for path in Git(top).ignored_among(paths) if not path.endswith("/"))


def in_virtual_environment(paths: list[str]) -> list[str]:
    """A copy of one would still import the person's checkout, so that checks would test the wrong code."""
    environments = tuple(path.removesuffix("pyvenv.cfg") for path in paths if path.endswith("/pyvenv.cfg"))
    return [path for path in paths if path.startswith(environments)]


def to_copy(top: str, prefix: str) -> list[str]:
    paths = listed(top, prefix)
    return sorted({*paths} - {*in_virtual_environment(paths)})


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
