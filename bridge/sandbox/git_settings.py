"""Git settings and hooks for one set-up, which go when it ends.

Many a set-up installs hooks, as husky and pre-commit do. A worktree shares those with the person's checkout, so we
put a `git` on PATH that takes both from a scratch directory.
"""

import os
import re
import shlex
import shutil
from collections.abc import Mapping

from bridge.sandbox.places import expanded, text_of
from store.files import write_atomically

# Only these commands, and only for this repository: a package manager may make clones of its own.
_SHIM = r"""options= is_value= count=0
for word; do
  if [ -n "$is_value" ]; then is_value=; else
    case $word in -C | -c | --git-dir | --work-tree) is_value=1 ;; -*) ;; *) break ;; esac
  fi
  count=$((count + 1))
  options="$options \"\${$count}\""
done
case "$word: $* " in config:* | rev-parse:* | lfs:*" install "*)
  if [ "$(eval "\"\$git\" $options rev-parse --absolute-git-dir" 2>/dev/null)" -ef "$record" ]; then
    export GIT_COMMON_DIR="$scratch"
  fi
esac
exec "$git" "$@"
"""


def directories(top: str) -> tuple[str, str]:
    """Git's record of this work tree, and the directory that all work trees of the repository share."""
    record = os.path.join(top, text_of(os.path.join(top, ".git")).removeprefix("gitdir: ").rstrip("\n") or ".git")
    return record, os.path.join(record, text_of(os.path.join(record, "commondir")).rstrip("\n"))


def prepare(dir: str, record: str, common: str, environ: Mapping[str, str]) -> dict[str, str]:
    """Fill the new directory `dir`, and return the variables that lead there."""
    path = environ.get("PATH", os.defpath)
    if not (git := shutil.which("git", path=path)) or not os.path.isdir(common):
        return {}
    scratch, programs, own = (os.path.join(dir, name) for name in ("repository", "bin", "config"))
    os.makedirs(os.path.join(scratch, "hooks"))
    os.mkdir(programs)
    for name in set(os.listdir(common)) - {"config", "config.lock", "hooks"}:
        os.symlink(os.path.join(common, name), os.path.join(scratch, name))
    # pre-commit refuses to install while this one is set.
    _write(f"{scratch}/config", re.sub(r"(?im)^\s*hooksPath\s*=.*", "", text_of(os.path.join(common, "config"))))
    paths = {"git": git, "record": record, "scratch": scratch}
    names = "".join(f"{name}={shlex.quote(value)}\n" for name, value in paths.items())
    _write(f"{programs}/git", f"#!/bin/sh\n{names}{_SHIM}")
    os.chmod(f"{programs}/git", 0o700)
    return {"PATH": os.pathsep.join([programs, path])} | own_global(own, environ)


def own_global(path: str, environ: Mapping[str, str], more: str = "") -> dict[str, str]:
    """Write global settings that include the person's, and return the variable that leads there."""
    theirs = (
        ["$GIT_CONFIG_GLOBAL"] if "GIT_CONFIG_GLOBAL" in environ else ["$XDG_CONFIG_HOME/git/config", "~/.gitconfig"]
    )
    _write(path, "".join(f'[include]\npath = "{expanded(place, environ)}"\n' for place in theirs) + more)
    return {"GIT_CONFIG_GLOBAL": path}


def _write(path: str, text: str) -> None:
    write_atomically(path, os.fsencode(text), durable=False)
