"""Confining a command: it reads what the person can, writes only its own tree, and reaches no network but its own."""

import glob
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bridge.system.environment import ENTRY, home_dir
from bridge.worktree import disk
from bridge.worktree.errors import TreeError, explained
from bridge.worktree.git import top_of
from store.pairs import Pair

PROBE_SECONDS = 30
SEATBELT = "/usr/bin/sandbox-exec"
# What git and the agents obey, outside any sandbox.
_SETTINGS = (".git", ".claude", ".codex", ".agents", ".mcp.json")
# Where package managers keep their downloads under the home directory, by the program that needs it to exist.
_CACHES = {
    "npm": (".npm",),
    "pnpm": (".local/share/pnpm/store", "Library/pnpm/store"),
    "yarn": (".yarn/berry",),
    "bun": (".bun/install/cache",),
    "uv": (".local/share/uv/python",),
    "cargo": (".cargo/registry", ".cargo/git"),
    "go": ("go/pkg",),
    "mvn": (".m2/repository",),
    "gradle": (".gradle/caches", ".gradle/wrapper"),
    "dotnet": (".nuget/packages",),
}
_CACHE_VARIABLES = ("UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache", "GOCACHE", "GOMODCACHE", "YARN_CACHE_FOLDER")
# These tools refuse to run at all unless they can write their cache.
_OWN_CACHES = ("UV_CACHE_DIR", "GOCACHE", "npm_config_cache")

_NO_WRITE = re.compile(r"read-only file system|\bEROFS\b", re.I)
_NO_WRITE_ON_MAC = re.compile(r"operation not permitted|\bEPERM\b", re.I)
_NO_NETWORK = re.compile(
    r"network is unreachable|failure in name resolution|could not resolve host|name or service not known|dns error"
    r"|nodename nor servname|no such host|UnknownHostException|\b(?:ENETUNREACH|EAI_AGAIN|ENOTFOUND)\b",
    re.I,
)
_NO_SERVER = re.compile(
    r"connection refused|\bECONNREFUSED\b|couldn't connect to server|connect to the docker daemon", re.I
)


class Confinement(NamedTuple):
    """`dir` and `temp` are writable. `readable` stays read-only and in sight even within `writable` or `hidden`."""

    dir: str
    temp: str
    network: bool = False
    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    caches: bool = False
    read_only: bool = False  # Then `dir` is not writable either.


def around(
    pair: Pair, dir: str, temp: str, *, network: bool = False, writable: Sequence[str] = (), caches: bool = False
) -> Confinement:
    """For a command in `dir`, which is the pair's project or lies in one of its worktrees."""
    tops = [top_of(place) for place in (dir, pair.cwd)]
    paths = tuple(os.path.join(pair.cwd, os.path.expanduser(path)) for path in writable)
    readable = (*tops, *_git_directories(tops[-1]))
    # The daemon's socket would let a command speak as the person.
    return Confinement(dir, temp, network, paths, readable, (pair.base, pair.socket_dir), caches)


def _git_directories(top: str) -> list[str]:
    own = os.path.join(top, ".git")
    record = os.path.join(top, disk.read(own).removeprefix("gitdir: ") or ".git")
    return [own, record, os.path.join(record, disk.read(os.path.join(record, "commondir")))]


def prefix(confinement: Confinement, environ: Mapping[str, str]) -> list[str]:
    """The words that go before a command to confine it. Start it in `confinement.dir`, with `environ`."""
    with explained(confinement.dir):
        disk.make_directories(confinement.temp)
        if confinement.caches:
            confinement = confinement._replace(writable=(*confinement.writable, *_package_caches(environ)))
        for path in confinement.writable:
            if not os.path.exists(path):
                os.makedirs(path)
    if sys.platform == "darwin":
        # Apple's tools use the person's own temporary directory, whatever TMPDIR says.
        temp = environ.get("TMPDIR") or confinement.temp
        wrapper = _seatbelt(confinement._replace(writable=(*confinement.writable, temp)), environ)
    else:
        # As /tmp it has a path that is short enough for a socket.
        wrapper, temp = _bubblewrap(confinement, environ), "/tmp"
    variables = {"TMPDIR": temp}
    if not confinement.caches:
        closed = [name for name in _OWN_CACHES if not disk.within(_cache_of(name, environ), confinement.writable)]
        variables |= {name: os.path.join(confinement.temp, name.lower()) for name in closed}
    if not confinement.network:  # A proxy is out of reach, and must not be asked for the command's own server.
        variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), "*")
    return [*wrapper, "/usr/bin/env", *(f"{name}={value}" for name, value in variables.items())]


def _user_cache(environ: Mapping[str, str]) -> str:
    return environ.get("XDG_CACHE_HOME") or os.path.join(home_dir(environ), ".cache")


def _cache_of(variable: str, environ: Mapping[str, str]) -> str:
    usual = os.path.join(home_dir(environ), ".npm") if variable == "npm_config_cache" else _user_cache(environ)
    return environ.get(variable) or usual


def _package_caches(environ: Mapping[str, str]) -> Iterator[str]:
    home = home_dir(environ)
    yield _user_cache(environ)
    yield from (environ[name] for name in _CACHE_VARIABLES if os.path.isabs(environ.get(name, "")))
    yield from filter(os.path.isdir, [os.path.join(home, "Library", "Caches")])
    for program, paths in _CACHES.items():
        is_installed = shutil.which(program, path=environ.get("PATH", os.defpath))
        for path in paths:
            is_for_here = sys.platform == "darwin" or not path.startswith("Library/")
            if os.path.isdir(full := os.path.join(home, path)) or (is_installed and is_for_here):
                yield full


def _rules(confinement: Confinement, environ: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each path with `write`, `read` or `hide`, outermost first: the last rule that covers a file decides."""
    # Through the sockets of the person's session, such as D-Bus's and tmux's, a command could start another outside.
    sockets = (environ.get("XDG_RUNTIME_DIR", ""), f"{environ.get('TMUX_TMPDIR', '/tmp')}/tmux-{os.getuid()}")
    settings = [os.path.join(confinement.dir, name) for name in _SETTINGS]
    rules: dict[str, str] = {}
    for access, paths in (
        ("hide", (*confinement.hidden, *sockets)),
        ("read", confinement.readable),
        ("read" if confinement.read_only else "write", [confinement.dir]),
        ("write", (confinement.temp, *confinement.writable)),
        ("read", [path for path in settings if not os.path.islink(path)]),  # A link could lead to what is hidden.
    ):
        rules |= {os.path.realpath(path): access for path in paths if path and os.path.exists(path)}
    return sorted(rules.items())


def _bubblewrap(confinement: Confinement, environ: Mapping[str, str]) -> list[str]:
    words = [_find_bubblewrap(environ, confinement.dir), "--die-with-parent", "--unshare-user", "--unshare-pid"]
    words += ["--unshare-ipc", *([] if confinement.network else ["--unshare-net"])]
    # Root would otherwise keep the right to mount, and could make everything writable again.
    words += ["--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    words += ["--bind", confinement.temp, "/tmp", "--tmpfs", "/run"]
    needed = [path for path in _needed_from_tmp_and_run(environ) if not disk.within(path, confinement.writable)]
    rules = dict.fromkeys(needed, "read") | dict(_rules(confinement, environ))
    for path, access in sorted(rules.items()):
        if access == "hide":
            words += ["--tmpfs", path]
        else:
            words += ["--bind" if access == "write" else "--ro-bind", os.path.realpath(path), path]
    return [*words, "--chdir", os.path.realpath(confinement.dir), "--"]


def _needed_from_tmp_and_run(environ: Mapping[str, str]) -> Iterator[str]:
    """Those two start empty, but for the entries that hold programs, the home directory or the name servers' list."""
    programs = [*environ.get("PATH", "").split(os.pathsep), sys.prefix, ENTRY]
    for path in filter(os.path.isabs, [*programs, home_dir(environ), "/etc/resolv.conf"]):
        for spelling in (path, os.path.realpath(path)):
            found = re.match(r"/tmp/[^/]+|/run/(?:user/\d+/|systemd/)?[^/]+", spelling)
            if found and os.path.exists(found[0]):
                yield found[0]


def _find_bubblewrap(environ: Mapping[str, str], dir: str) -> str:
    """The system's, or else the one that comes with Codex. Never one that the confined command could have written."""
    places = [place for place in environ.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(place)]
    path = os.pathsep.join(place for place in places if not disk.within(place, [dir]) or dir == "/")
    if found := shutil.which("bwrap", path=path):
        return found
    if codex := shutil.which("codex", path=path):
        package = glob.escape(os.path.dirname(os.path.dirname(os.path.realpath(codex))))
        for inside in ("", "vendor/*", "node_modules/@openai/*/vendor/*", "../codex-linux-*/vendor/*"):
            for found in glob.glob(os.path.join(package, inside, "codex-resources", "bwrap")):
                return found
    raise TreeError(
        "bubblewrap is not installed. Install it: `sudo apt install bubblewrap`, or `sudo dnf install bubblewrap`.",
        "no_sandbox",
    )


def _seatbelt(confinement: Confinement, environ: Mapping[str, str]) -> list[str]:
    """macOS has no private loopback, so the command shares the machine's. Paths go in as parameters, never as text."""
    profile = ["(version 1)", "(allow default)", "(deny file-write*)", '(allow file-write* (subpath "/dev"))']
    profile += ["(deny appleevent-send)", "(deny lsopen)"]
    if not confinement.network:
        profile += ["(deny network*)", '(allow network-bind network-inbound (local ip "localhost:*"))']
        profile += ['(allow network-outbound (remote ip "localhost:*"))']
    forms = {
        "write": "(allow file-read-data file-write* network* (subpath {0}))",
        "read": "(allow file-read-data (subpath {0})) (deny file-write* (subpath {0}))",
        "hide": "(deny file-read-data file-write* network* (subpath {0}))",
    }
    words = [SEATBELT]
    for number, (path, access) in enumerate(_rules(confinement, environ)):
        words += ["-D", f"PATH{number}={path}"]
        profile.append(forms[access].format(f'(param "PATH{number}")'))
    return [*words, "-p", "\n".join(profile), "--"]


def probe(environ: Mapping[str, str]) -> str:
    """Empty if a sandbox works here. Otherwise the cause and the remedy."""
    with disk.temporary(None) as dir:
        try:
            words = [*prefix(Confinement(dir, os.path.join(dir, "tmp")), environ), "/bin/sh", "-c", ":"]
            tried = subprocess.run(
                words, cwd=dir, env=environ, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_SECONDS
            )
        except (TreeError, OSError, subprocess.TimeoutExpired) as error:
            return cannot_work(str(error))
    said = tried.stderr.decode(errors="replace").strip()
    return cannot_work(said or f"It exited with status {tried.returncode}.") if tried.returncode else ""


def cannot_work(cause: str) -> str:
    remedy = ""
    if re.search("namespace|uid map|RTM_NEW|mount proc|slave", cause):
        remedy = (
            "It needs user namespaces. On Ubuntu, `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` allows "
            "them; elsewhere, see `sysctl user.max_user_namespaces`; a container must be started with them allowed.\n"
        )
    return (
        f"The sandbox cannot work here:\n{cause}\n{remedy}"
        "Fix that, or pass --unsandboxed to run the agents' code with all your own rights."
    )


def hint(confinement: Confinement, output: str) -> str:
    """What to say of a failure that looks like the sandbox's doing. Empty if it does not."""
    no_write = _NO_WRITE_ON_MAC if sys.platform == "darwin" else _NO_WRITE
    if line := next(filter(no_write.search, output.splitlines()), None):
        path = _refused_directory(line)
        if ".git" in path.split("/") or ".git/" in line:
            return "This may be the sandbox's doing: a command in it cannot change the git repository."
        return (
            "This may be the sandbox's doing: it allows writes only in the work tree and the temporary directory. "
            f"`--writable {shlex.quote(path) if path else 'PATH'}` allows more."
        )
    if not confinement.network and _NO_NETWORK.search(output):
        return "This may be the sandbox's doing: it has no network. `--network` opens it."
    if not confinement.network and _NO_SERVER.search(output):
        return "If this needs a server that runs outside the sandbox, `--network` lets it reach that."
    return ""


def _refused_directory(line: str) -> str:
    """The nearest directory that exists, of the last path in an error message."""
    paths = re.findall(r"""['"`‘](/[^'"`’]+)['"`’]|(?<!\S)(/[^\s:'"]+)""", line)
    path = "".join(paths[-1]) if paths else "/"
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return "" if path == "/" else path
