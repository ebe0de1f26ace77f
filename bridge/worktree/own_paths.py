"""Agents name files by their whole path, which tells others of the person's name and machine, and leads nowhere."""

import os
import re

from store.pairs import Pair

# Of a task's worktree, on this machine or on a worker.
_WORKTREE = r"(?:/[^\s/`'\"()]+)+?/trees/t[0-9]+"
_START, _END = r"(?<![\w.-])", r"(?![\w-]|\\?\.\w)"


def without_own_paths(pair: Pair, text: str) -> str:
    """Paths in the project become relative, and others in the person's home begin with `~`."""
    for place in (_WORKTREE, *_patterns_for(pair.cwd)):
        text = re.sub(
            rf"{_START}(?<![:/])(?:file\\?://)?{place}(?:(/)(?=\S)|{_END})", lambda found: "" if found[1] else ".", text
        )
    for place in _patterns_for(os.path.expanduser("~")):
        text = re.sub(rf"{_START}{place}{_END}", "~", text)
    return text


def _patterns_for(path: str) -> list[str]:
    """With or without Markdown's escapes. One as short as /app names nobody, and may well mean something else."""
    paths = {path, os.path.realpath(path)}
    return [r"\\?".join(map(re.escape, each)) for each in sorted(paths, key=len, reverse=True) if each.count("/") > 1]
