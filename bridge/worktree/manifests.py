"""The files that say what a project depends on, and the packages that they name."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any

from bridge.worktree import globs
from bridge.worktree.errors import spelled
from bridge.worktree.snapshots import Snapshots, differing

# Whatever a package manager reads or writes: manifests, lock files and their settings.
_FILES = globs.listed("""
    pyproject.toml setup.py setup.cfg Pipfile tox.ini uv.toml pylock*.toml environment.y*ml *requirements*.txt
    *requirements*.in **/requirements/*.txt constraints*.txt package.json package-lock.json npm-shrinkwrap.json
    pnpm-lock.yaml pnpm-workspace.yaml deno.json Cargo.toml go.mod go.sum go.work Gemfile *.gemspec composer.json
    mix.exs pubspec.yaml pom.xml *.gradle *.gradle.kts *.versions.toml *.csproj Directory.Packages.props Package.swift
    Package.resolved *.lock *.lockb *.lockfile packages.lock.json
""")
_REQUIREMENT = re.compile(r"^\s*(?:-e\s+)?(\w+\+?\w*://[^\s#]+|[A-Za-z0-9][\w.-]*)", re.M)


def is_manifest(path: str) -> bool:
    return globs.matches(path, _FILES)


def added_packages(store: Snapshots, old: str, new: str) -> list[str]:
    """Each as "NAME (FILE)". Those that they bring along are in the lock file's diff."""
    before, after = store.files(old), store.files(new)

    return [
        store.mask.text(f"{name} ({spelled(path)})")
        for path in filter(is_manifest, differing(before, after))
        for name in sorted(packages_in(path, after.content(path)) - packages_in(path, before.content(path)))
    ]


def packages_in(path: str, data: bytes) -> set[str]:
    """None in a file that cannot be parsed, which the set-up will refuse."""
    name = os.path.basename(path)
    read = _READERS.get(name, _of_requirements if "requirements" in path and name.endswith((".txt", ".in")) else None)
    try:
        return set(read(data.decode("utf-8-sig"))) if read else set()
    except (ValueError, RecursionError):
        return set()


def _of_requirements(text: str) -> Iterator[str]:
    return (name if "://" in name else re.sub(r"[-_.]+", "-", name).lower() for name in _REQUIREMENT.findall(text))


def _of_tables(value: Any, inside: bool = False) -> Iterator[str]:
    """In TOML and JSON, packages are the keys or the items of whatever is called dependencies, at any depth."""
    if isinstance(value, list) and inside:
        yield from _of_requirements("\n".join(item for item in value if isinstance(item, str)))
    for key, inner in value.items() if isinstance(value, dict) else ():
        if inside and not isinstance(inner, list):
            yield key
        else:
            yield from _of_tables(inner, inside or _is_list_of_packages(key))


def _is_list_of_packages(key: str) -> bool:
    return key.lower().endswith("dependencies") or key in ("dependency-groups", "requires", "require", "require-dev")


def _of_toml(text: str) -> Iterator[str]:
    return _of_tables(tomllib.loads(text))


def _of_json(text: str) -> Iterator[str]:
    return _of_tables(json.loads(text))


def _matching(pattern: str) -> Callable[[str], Iterator[str]]:
    return lambda text: iter(re.findall(pattern, text, re.M))


_READERS: dict[str, Callable[[str], Iterator[str]]] = {
    "pyproject.toml": _of_toml,
    "Cargo.toml": _of_toml,
    "package.json": _of_json,
    "composer.json": _of_json,
    "go.mod": _matching(r"^\s*(?:require\s+)?([\w.~/-]+)\s+v\d\S*\s*$"),
    "Gemfile": _matching(r"""^\s*gem\s+["']([^"']+)"""),
    "pom.xml": _matching(r"<artifactId>\s*([^<\s]+)"),
}
