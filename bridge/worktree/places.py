"""Paths as the project sees them. Where it is a part of its repository, the rest lies at `../`.

`prefix` is where the project lies in the work tree: empty, or a path that ends in a slash.
"""

import os
import posixpath

UP = "../"


def prefix_of(dir: str, top: str) -> str:
    inside = os.path.relpath(os.path.realpath(dir), os.path.realpath(top))
    return "" if inside == "." else f"{inside}/"


def from_project(prefix: str, path: str) -> str:
    """`path` starts at the top of the work tree."""
    steps = 0
    while not path.startswith(prefix):
        prefix, steps = prefix[: prefix.rfind("/", 0, -1) + 1], steps + 1
    return UP * steps + path.removeprefix(prefix)


def from_top(prefix: str, path: str) -> str:
    return posixpath.normpath(prefix + path) if path.startswith(UP) else prefix + path
