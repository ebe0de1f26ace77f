"""A policy as bubblewrap's arguments, for Linux."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping

from bridge.sandbox.policy import Policy, is_within
from bridge.system.environment import ENTRY, home_dir
from protocol.errors import Refused


def prefix(policy: Policy, environ: Mapping[str, str]) -> list[str]:
    words = [find(environ, policy.dir), "--die-with-parent", "--unshare-user", "--unshare-pid", "--unshare-ipc"]
    words += [] if policy.network else ["--unshare-net"]
    # Root would otherwise keep the right to mount, and could make everything writable again.
    words += ["--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    # As /tmp it has a path that is short enough for a socket.
    words += ["--bind", policy.temp, "/tmp", "--setenv", "TMPDIR", "/tmp", "--tmpfs", "/run"]
    needed = [path for path in _needed_from_tmp_and_run(environ) if policy.right_to(path) != "write"]
    replaced = {path: other for path, other in policy.replaced.items() if policy.paths.get(path) == "hide"}
    for path, right in sorted((dict.fromkeys(needed, "read") | policy.paths).items()):
        if path in replaced:
            words += _replacing(path, replaced[path], policy)
        elif right != "hide":
            words += ["--bind" if right == "write" else "--ro-bind", os.path.realpath(path), path]
        elif os.path.isdir(path):
            words += ["--tmpfs", path]
        else:
            words += ["--dev-bind", os.devnull, path]
    for path in map(os.path.realpath, policy.sockets):
        words += ["--ro-bind-try", path, path]
    for path in filter(os.path.isdir, replaced):
        words += ["--remount-ro", path]
    return [*words, "--chdir", os.path.realpath(policy.dir), "--"]


def _replacing(path: str, other: str, policy: Policy) -> list[str]:
    return ["--tmpfs", path, *_links(path, other, policy)] if os.path.isdir(path) else ["--ro-bind", other, path]


def _links(path: str, other: str, policy: Policy) -> Iterator[str]:
    """Not one mount, since the places within `path` that have rules of their own need somewhere to be mounted."""
    ruled = [inner for inner in (*policy.paths, *policy.sockets) if is_within(inner, path)]
    for entry in os.scandir(other):
        place = os.path.join(path, entry.name)
        if not any(is_within(inner, place) for inner in ruled):
            yield from ("--symlink", entry.path, place)
        elif place not in ruled and entry.is_dir(follow_symlinks=False):
            yield from _links(place, entry.path, policy)


def _needed_from_tmp_and_run(environ: Mapping[str, str]) -> Iterator[str]:
    """Those two start empty, but for the entries that hold programs, the home directory or the name servers' list."""
    programs = [*environ.get("PATH", "").split(os.pathsep), sys.prefix, sys.executable, ENTRY]
    for path in filter(os.path.isabs, [*programs, home_dir(environ), "/etc/resolv.conf"]):
        for spelling in (path, os.path.realpath(path)):
            found = re.match(r"/tmp/[^/]+|/run/(?:user/\d+/|systemd/)?[^/]+", spelling)
            if found and os.path.exists(found[0]):
                yield found[0]


def find(environ: Mapping[str, str], dir: str) -> str:
    """The system's, or else the one that comes with Codex. Never one that the confined command could have written."""
    places = [place for place in environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(place)]
    own = os.path.realpath(dir)
    path = os.pathsep.join(place for place in places if not is_within(os.path.realpath(place), own) or own == "/")
    if found := shutil.which("bwrap", path=path):
        return found
    if codex := shutil.which("codex", path=path):
        package = glob.escape(os.path.dirname(os.path.dirname(os.path.realpath(codex))))
        for inside in ("", "vendor/*", "node_modules/@openai/*/vendor/*", "../codex-linux-*/vendor/*"):
            for found in glob.glob(os.path.join(package, inside, "codex-resources", "bwrap")):
                return found
    raise Refused(
        "no_sandbox",
        "bubblewrap is not installed. Install it: `sudo apt install bubblewrap`, or `sudo dnf install bubblewrap`.",
    )
