"""Matching paths against patterns as .gitignore writes them."""

import fnmatch
import functools
import re
from collections.abc import Iterable


def listed(text: str) -> tuple[str, ...]:
    """The globs of a text that has white space between them."""
    return tuple(text.split())


def matches(path: str, globs: Iterable[str]) -> bool:
    """`*` stays within a name and `**` does not. A glob with no slash inside it matches at any depth, and one that
    matches a directory matches all that lies under it."""
    return any(_match(_parts(glob), path.split("/")) for glob in globs)


@functools.cache
def _parts(glob: str) -> tuple[re.Pattern[str] | None, ...]:
    """One pattern for each name. None stands for `**`."""
    names = [name for name in glob.split("/") if name not in ("", ".")]
    if "/" not in glob.rstrip("/"):
        names.insert(0, "**")
    if glob.endswith("/"):
        names.append("*")
    # A name such as `[id].tsx` also matches itself.
    return tuple(
        None if name == "**" else re.compile(rf"{fnmatch.translate(name)}|{re.escape(name)}\Z") for name in names
    )


def _match(parts: tuple[re.Pattern[str] | None, ...], names: list[str]) -> bool:
    if not parts:
        return True
    if parts[0] is None:
        return any(_match(parts[1:], names[skipped:]) for skipped in range(len(names)))
    return bool(names and parts[0].match(names[0])) and _match(parts[1:], names[1:])
