"""Other settings for git than the person's: hooks that go with a set-up, and no logins for any other command.

A worktree shares its settings and hooks with the person's checkout, and no variable names others for one repository
alone. So we put a `git` on PATH that takes both from a scratch directory.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from bridge.sandbox import credentials
from bridge.sandbox.places import expanded, text_of
from store.files import write_atomically
from store.pairs import digest

# Only for this repository: a package manager or a test may have others.
_SHIM = r"""options= is_value= count=0
for word; do
  if [ -n "$is_value" ]; then is_value=; else
    case $word in -C | -c | --git-dir | --work-tree) is_value=1 ;; -*) ;; *) break ;; esac
  fi
  count=$((count + 1))
  options="$options \"\${$count}\""
done
case "$word: $* " in clone:* | init:*) ;; COMMANDS)
  found=$(eval "GIT_COMMON_DIR=\$scratch \"\$git\" $options rev-parse --absolute-git-dir" 2>/dev/null)
  if [ "$found" -ef "$common" ] || [ "$found/.." -ef "$common/worktrees" ]; then
    export GIT_COMMON_DIR="$scratch"
  fi
esac
exec "$git" "$@"
"""
_HOOK_COMMANDS = 'config:* | rev-parse:* | lfs:*" install "*'
_SECRET_SETTING = re.compile(
    r"(?im)^\s*(?:extraHeader|(?!askPass)\w*(?:token|pass|password)|helper(?=.*password=))\s*=\s*(.+)"
)
_INCLUDE = re.compile(r'(?im)^([ \t]*(?:\[include.*\][ \t]*)?path[ \t]*=[ \t]*)"?([^"#;\r\n]*[^"#;\s])"?')


def directories(top: str) -> tuple[str, str]:
    """Git's record of this work tree, and the directory that all work trees of the repository share."""
    record = os.path.join(top, text_of(os.path.join(top, ".git")).removeprefix("gitdir: ").rstrip("\n") or ".git")
    return record, os.path.join(record, text_of(os.path.join(record, "commondir")).rstrip("\n"))


def for_setup(dir: str, common: str, environ: Mapping[str, str]) -> dict[str, str]:
    """Fill the new directory `dir`, and return the variables that lead there. Many a set-up installs hooks."""
    # pre-commit refuses to install while this one is set.
    settings = re.sub(r"(?im)^\s*hooksPath\s*=.*", "", _moved(os.path.join(common, "config"), {}, environ))
    shim = _shim(dir, common, settings, _HOOK_COMMANDS, environ)
    return shim and shim | own_global(os.path.join(dir, "config"), environ)


def without_logins(dir: str, common: str, environ: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the variables that lead to copies in `dir`, and the files that they stand for, which hold a login."""
    variables, local = dict[str, str](), os.path.join(common, "config")
    locals_, globals_ = _with_included([local], environ), _with_included(global_files(environ), environ)
    hidden = [path for path in (*globals_, *locals_) if logins_in(text_of(path))]
    copies = {path: os.path.join(dir, digest(path)[:16]) for path in (*globals_, *locals_) if hidden}
    for path, copy in copies.items():
        os.makedirs(dir, exist_ok=True)
        _write(copy, _cleaned(_moved(path, copies, environ)))
    if {*hidden} & {*locals_}:
        variables |= _shim(dir, common, text_of(copies[local]), "*", environ)
    if {*hidden} & {*globals_}:
        _write(copy := os.path.join(dir, "config"), "\n".join(text_of(copies[p]) for p in global_files(environ)))
        variables["GIT_CONFIG_GLOBAL"] = copy
    return variables, hidden


def submodules_with_logins(common: str) -> list[str]:
    return [path for path in _of_submodules(common) if logins_in(text_of(path))]


def all_files(common: str, environ: Mapping[str, str]) -> list[str]:
    return _with_included([*global_files(environ), os.path.join(common, "config"), *_of_submodules(common)], environ)


def _of_submodules(common: str) -> Iterator[str]:
    for dir, inner, files in os.walk(os.path.join(common, "modules")):
        if "config" in files:
            yield os.path.join(dir, "config")
            inner[:] = {"modules"} & {*inner}


def _with_included(files: Iterable[str], environ: Mapping[str, str]) -> list[str]:
    """Whatever the condition of an `includeIf`."""
    found = list(files)
    for path in found:  # It grows meanwhile.
        named = {_included(path, name, environ) for _, name in _INCLUDE.findall(text_of(path))}
        found += sorted(filter(os.path.isfile, named - {*found}))
    return found


def _included(path: str, name: str, environ: Mapping[str, str]) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(path), expanded(name, environ)))


def _moved(path: str, copies: Mapping[str, str], environ: Mapping[str, str]) -> str:
    """The file's text for another place, from which it includes the same files, or else their `copies`."""

    def turned(found: re.Match[str]) -> str:
        included = _included(path, found[2], environ)
        return f'{found[1]}"{copies.get(included, included)}"' if os.path.isfile(included) else found[0]

    return _INCLUDE.sub(turned, text_of(path))


def logins_in(settings: str) -> list[str]:
    in_urls = credentials.logins_in_urls(settings)
    return [*in_urls, *(value.split()[-1].strip('"') for value in _SECRET_SETTING.findall(settings) if value.strip())]


def _cleaned(settings: str) -> str:
    return _SECRET_SETTING.sub("", credentials.without_logins(settings))


def _shim(dir: str, common: str, settings: str, commands: str, environ: Mapping[str, str]) -> dict[str, str]:
    path = environ.get("PATH", os.defpath)
    if not (git := shutil.which("git", path=path)) or not os.path.isdir(common):
        return {}
    scratch, programs = os.path.join(dir, "repository"), os.path.join(dir, "bin")
    for directory in (os.path.join(scratch, "hooks"), programs):
        os.makedirs(directory, exist_ok=True)
    for name in set(os.listdir(common)) - {"config", "config.lock", "hooks"}:
        with suppress(FileExistsError):
            os.symlink(os.path.join(common, name), os.path.join(scratch, name))
    _write(f"{scratch}/config", settings)
    paths = {"git": git, "common": common, "scratch": scratch}
    names = "".join(f"{name}={shlex.quote(value)}\n" for name, value in paths.items())
    script = f"#!/bin/sh\n{names}{_SHIM.replace('COMMANDS', commands)}"
    if text_of(f"{programs}/git") != script:  # Another task's command may be about to run it.
        _write(f"{programs}/git", script)
    os.chmod(f"{programs}/git", 0o700)
    return {"PATH": os.pathsep.join([programs, path])}


def global_files(environ: Mapping[str, str]) -> list[str]:
    usual = ["$XDG_CONFIG_HOME/git/config", "~/.gitconfig"]
    return [expanded(place, environ) for place in (["$GIT_CONFIG_GLOBAL"] if "GIT_CONFIG_GLOBAL" in environ else usual)]


def own_global(path: str, environ: Mapping[str, str], more: str = "") -> dict[str, str]:
    """Write global settings that include the person's, and return the variable that leads there."""
    _write(path, "".join(f'[include]\npath = "{theirs}"\n' for theirs in global_files(environ)) + more)
    return {"GIT_CONFIG_GLOBAL": path}


def _write(path: str, text: str) -> None:
    write_atomically(path, os.fsencode(text), durable=False)
