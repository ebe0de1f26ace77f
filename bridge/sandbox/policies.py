"""The policy of each kind of command. These block, and make the directories that they name."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from bridge.sandbox import caches, credentials, denials
from bridge.sandbox.places import expanded, text_of
from bridge.sandbox.policy import Policy, is_within
from bridge.system import environment
from protocol.events.agents import Access
from store.pairs import Pair, make_work_dir, up_to_work_tree, work_dir

# What git and the agents obey, outside any sandbox.
SETTINGS = (".git", ".claude", ".codex", ".agents", ".mcp.json")
_PATH_VARIABLES = ("PATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH")


class Site(NamedTuple):
    """Where a command runs. `dir` is the pair's project, or the same place in one of its worktrees.

    The commands that judge a `merge` have caches apart, which no code has written that was not reviewed.
    """

    pair: Pair
    dir: str
    temp: str
    merge: bool = False

    @property
    def in_worktree(self) -> bool:
        return self.dir != self.pair.cwd

    @property
    def checkout(self) -> str:
        return list(up_to_work_tree(self.pair.cwd))[-1]

    @property
    def top(self) -> str:
        """Not found by its `.git`, which an agent could have moved."""
        return os.path.normpath(os.path.join(self.dir, os.path.relpath(self.checkout, self.pair.cwd)))

    @property
    def caches(self) -> str:
        return os.path.join(os.path.realpath(make_work_dir(self.pair)), "caches", "merges" if self.merge else "tasks")


def for_shell(site: Site, access: Access, environ: Mapping[str, str]) -> Policy:
    """For the commands that an agent runs itself."""
    os.makedirs(site.temp, 0o700, exist_ok=True)
    policy = Policy(
        dir=site.dir,
        temp=site.temp,
        confined=access.permissions != "all",
        network=access.network or access.permissions == "all",
        withheld=(*credentials.secret_variables(environ, access.env), *caches.displaced(environ)),
        variables={"TMPDIR": site.temp, "TMPPREFIX": os.path.join(site.temp, "zsh")}
        | caches.prepare(site.caches, environ)
        | _turned(site, environ),
    )
    return _with_paths(policy, site, access, environ)


def for_check(site: Site, access: Access, environ: Mapping[str, str]) -> Policy:
    """For a check, and any other command that the bridge runs for an agent."""
    policy = replace(for_shell(site, access, environ), services=access.services)
    # In place, a check may leave files in /tmp for the person. Worktrees must not meet there.
    return policy if site.in_worktree else policy.giving("write", ["/tmp"])


def for_setup(site: Site, access: Access, environ: Mapping[str, str], *, command: str, reviewed: bool) -> Policy:
    return replace(for_check(site, access, environ), network=True)


def _with_paths(policy: Policy, site: Site, access: Access, environ: Mapping[str, str]) -> Policy:
    pair = site.pair
    writable = [os.path.join(pair.cwd, expanded(path, environ)) for path in access.writable]
    for path in writable:
        if not os.path.exists(path):
            os.makedirs(path)
    # Through the daemon's socket a command could speak as the person. Through those of their session, such as
    # D-Bus's and tmux's, it could start another outside.
    session = (environ.get("XDG_RUNTIME_DIR", ""), f"{environ.get('TMUX_TMPDIR', '/tmp')}/tmux-{os.getuid()}")
    settings = [os.path.join(place, name) for place in (site.top, site.dir) for name in SETTINGS]
    own = site.top if site.in_worktree else site.dir
    return (
        policy.giving("hide", [pair.base, work_dir(pair), pair.socket_dir, *session])
        .giving("hide", credentials.places(environ, access.env))
        .giving("read", [site.checkout, site.top, *_git_directories(site.checkout)])
        .giving("read" if access.permissions == "read-only" else "write", [own])
        .giving("write", [site.temp, site.caches, *writable])
        .giving("read", [path for path in settings if not os.path.islink(path)])  # A link could lead to what is hidden.
        .giving("hide", denials.paths(pair.cwd, site.dir, environ))
    )


def _git_directories(top: str) -> Iterator[str]:
    yield (own := os.path.join(top, ".git"))
    yield (record := os.path.join(top, text_of(own).removeprefix("gitdir: ").removesuffix("\n") or ".git"))
    yield os.path.join(record, text_of(os.path.join(record, "commondir")).removesuffix("\n"))


def _turned(site: Site, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables whose paths lead into the person's checkout, turned to the worktree."""

    def turned(path: str) -> str:
        is_inside = os.path.isabs(path) and is_within(real := os.path.realpath(path), site.checkout)
        return site.top + real.removeprefix(site.checkout) if is_inside else path

    # Where the home directory is itself a repository, all the person's programs lie in it.
    if not site.in_worktree or is_within(os.path.realpath(environment.home_dir(environ)), site.checkout):
        return {}
    given = {name: environ[name] for name in _PATH_VARIABLES if name in environ}
    values = {name: os.pathsep.join(map(turned, value.split(os.pathsep))) for name, value in given.items()}
    return {name: value for name, value in values.items() if value != given[name]}
