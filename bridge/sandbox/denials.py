"""The files that the person has told Claude Code or Codex not to read. What holds for one holds for all."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from bridge.sandbox.places import expanded, table, text_of, toml_of
from bridge.system.environment import config_dir

_MANAGED = ("/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json")
# Too large to search before each command, and a package's files are not the person's secrets.
_UNSEARCHED = {".git", "node_modules", ".venv", "venv", ".tox", "target", "__pycache__"}


def patterns(project: str, environ: Mapping[str, str]) -> list[str]:
    """As globs, in which `**` spans directories. One that is not absolute starts at the project's directory."""
    found = [*_of_claude(project, environ), *of_codex(environ)]
    return list(dict.fromkeys(os.path.normpath(pattern.removesuffix("/**") or "/") for pattern in found))


def matches(pattern: str, path: str) -> bool:
    """Whether the pattern names the path, or a directory above it. Both are absolute, or neither is."""
    return _begins(pattern.split("/"), path.split("/"))


def _begins(wanted: list[str], names: list[str]) -> bool:
    if not wanted:
        return True
    if wanted[0] == "**":
        return any(_begins(wanted[1:], names[skipped:]) for skipped in range(len(names)))
    return bool(names) and fnmatchcase(names[0], wanted[0]) and _begins(wanted[1:], names[1:])


def paths(project: str, dir: str, environ: Mapping[str, str]) -> Iterator[str]:
    """What the patterns name just now, in the project and in `dir`, which may be a worktree's copy of it."""
    rules = patterns(project, environ)
    rules += [rule.removeprefix(f"{project}/") for rule in rules if rule.startswith(f"{project}/")]
    for place in {project, dir}:
        full = [os.path.normpath(os.path.join(glob.escape(place), rule)) for rule in rules]
        for rule in full:  # Outside the project, a search of every depth could take minutes.
            for shallow in {rule.replace("**/", ""), rule.replace("**", "*")}:
                yield from glob.iglob(shallow, include_hidden=True)
        if deep := [rule for rule in full if "**" in rule]:
            yield from _search(place, deep)


def _search(top: str, rules: list[str]) -> Iterator[str]:
    for parent, directories, files in os.walk(top):
        inner = {name: os.path.join(parent, name) for name in [*directories, *files]}
        denied = {name for name, path in inner.items() if any(matches(rule, path) for rule in rules)}
        yield from (inner[name] for name in denied)
        directories[:] = set(directories) - denied - _UNSEARCHED


def _of_claude(project: str, environ: Mapping[str, str]) -> Iterator[str]:
    own = config_dir("claude", environ)
    files = {os.path.join(project, ".claude", name): "" for name in ("settings.json", "settings.local.json")}
    files |= {os.path.join(own, "settings.json"): own, **dict.fromkeys(_MANAGED, "")}
    for path, root in files.items():
        try:
            settings = msgspec.json.decode(text_of(path))
        except msgspec.DecodeError:
            continue  # It is missing, or Claude Code will report it.
        for entry in _texts(table(settings, "sandbox", "filesystem").get("denyRead")):
            named = _from_home(re.sub("^//", "/", entry), environ)
            yield from {named, os.path.join(root, named)}
        for rule in _texts(table(settings, "permissions").get("deny")):
            if found := re.fullmatch(r"Read\((.+)\)", rule.strip()):
                yield from _of_read_rule(found[1], root, environ)


def _of_read_rule(rule: str, root: str, environ: Mapping[str, str]) -> Iterator[str]:
    """`//` begins an absolute path, and `/` one from the settings' own root. A bare name is meant at any depth."""
    if rule.startswith("//"):
        yield rule[1:]
    elif rule.startswith("/"):
        yield from {rule[1:], os.path.join(root, rule[1:])}
    else:
        yield _from_home(rule, environ) if "/" in rule.rstrip("/") else f"**/{rule}"


def of_codex(environ: Mapping[str, str]) -> Iterator[str]:
    settings = toml_of(expanded("$CODEX_HOME/config.toml", environ))
    name, seen = settings.get("default_permissions"), set()
    while isinstance(name, str) and name not in seen:
        seen.add(name)
        for place, rule in table(settings, "permissions", name, "filesystem").items():
            start = "" if place == ":workspace_roots" else _from_home(place, environ)
            rules = rule if isinstance(rule, dict) else {".": rule}
            if not start.startswith(":"):
                yield from (os.path.join(start, inner) for inner in rules if rules[inner] in ("deny", "none"))
        name = table(settings, "permissions", name).get("extends")


def _from_home(path: str, environ: Mapping[str, str]) -> str:
    return expanded(path, environ) if path.startswith("~") else path


def _texts(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str) and item] if isinstance(value, list) else []
