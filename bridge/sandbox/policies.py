"""The policy of each kind of command. These block, and make the directories that they name."""

import os
import tempfile
from collections.abc import Mapping

from msgspec.structs import replace

from bridge.sandbox import caches, credentials, denials, environments, git_settings, registries
from bridge.sandbox.places import expanded
from bridge.sandbox.policy import LOOPBACK, LOWEST_PORT, Policy
from bridge.sandbox.site import Site
from protocol.events.agents import Access
from store.files import write_atomically
from store.pairs import work_dir

# What git and the agents obey, outside any sandbox.
SETTINGS = (".git", ".claude", ".codex", ".agents", ".mcp.json")


def for_shell(site: Site, access: Access, environ: Mapping[str, str]) -> Policy:
    """For the commands that an agent runs itself."""
    policy = _common(site, access, environ)
    known = registries.read(site.pair.cwd, environ)
    known = known._replace(variables=[name for name in known.variables if name not in access.env])
    variables = policy.variables | registries.stand_ins(known, site.tool_settings, environ)
    variables["MAVEN_OPTS"] += registries.maven_options(known, site.tool_settings, environ)
    if "GOPROXY" in policy.variables and "GOPROXY" not in access.env:  # Ours extends theirs, which may be from a file.
        variables["GOPROXY"] = credentials.without_logins(policy.variables["GOPROXY"])
    copies = os.path.join(site.tool_settings, "git")
    to_copies, with_logins = git_settings.without_logins(copies, site.repository, policy.environment(environ))
    with_logins += git_settings.submodules_with_logins(site.repository) if site.in_worktree else []
    return (
        replace(policy, variables=variables | to_copies)
        .giving("read", [site.tool_settings])
        .giving("hide", [*known.files, *with_logins])
        .simplified()
    )


def for_check(site: Site, access: Access, environ: Mapping[str, str]) -> Policy:
    return _with_services(for_shell(site, access, environ), site, access)


def for_command(site: Site, access: Access, environ: Mapping[str, str]) -> Policy:
    """For a command that an agent has the bridge run. It reaches what a check does, and writes what a shell does."""
    return replace(for_shell(site, access, environ), services=access.services)


def for_setup(site: Site, access: Access, environ: Mapping[str, str], *, command: str, reviewed: bool) -> Policy:
    """It can log in to the person's registries. It reaches more only if its files are committed or `reviewed`."""
    known = registries.read(site.pair.cwd if reviewed or site.in_worktree else None, environ)
    policy = _with_services(_common(site, replace(access, env=(*access.env, *known.variables)), environ), site, access)
    hosts = [*registries.PUBLIC.split(), *known.hosts, *registries.hosts_in(command), *access.hosts]
    own = tempfile.mkdtemp(prefix=".abg-", dir=site.temp)
    write_atomically(netrc := os.path.join(own, "netrc"), registries.netrc_for(hosts, environ).encode(), durable=False)
    theirs = os.path.realpath(registries.netrc_path(environ))
    variables = policy.variables | {"NETRC": netrc}
    variables |= git_settings.for_setup(own, site.repository, policy.environment(environ))
    policy = replace(policy, variables=variables, replaced=policy.replaced | {theirs: netrc}).simplified()
    return replace(policy, network=True) if reviewed or policy.network else _reaching(policy, hosts)


def _common(site: Site, access: Access, environ: Mapping[str, str]) -> Policy:
    os.makedirs(site.temp, 0o700, exist_ok=True)
    secret = credentials.secret_variables(environ, access.env)
    # Some of ours extend the person's, and must not bring back what is withheld.
    plain = {name: credentials.without_logins(environ[name]) if name in secret else environ[name] for name in environ}
    for name in credentials.secret_variables(plain, access.env):
        plain.pop(name, None)
    changes = {"TMPDIR": site.temp, "TMPPREFIX": os.path.join(site.temp, "zsh")} | caches.prepare(site, plain)
    turned = environments.variables(site, environ)
    unset = [name for name in environ if name in caches.DISPLACED or turned.get(name, "") is None]
    policy = Policy(
        dir=site.dir,
        temp=site.temp,
        confined=access.permissions != "all",
        replaced={site.checkout: site.top} if site.stands_for_checkout else {},
        network=access.network or access.permissions == "all",
        withheld=(*secret, *sorted({*unset} - {*access.env})),
        variables=changes | {name: value for name, value in turned.items() if value is not None},
    )
    return _with_paths(policy, site, access, environ)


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
    repository = [os.path.join(site.checkout, ".git"), *git_settings.directories(site.checkout)]
    installed = environments.installed_in(site) if policy.replaced else ()
    return (
        policy.giving("hide", [pair.base, work_dir(pair), pair.socket_dir, *session, *credentials.places(environ)])
        .giving("hide" if policy.replaced else "read", [site.checkout])
        .giving(
            "read",
            [site.top, *site.set_aside, *repository, *installed, *credentials.passed_places(environ, access.env)],
        )
        .giving("read" if access.permissions == "read-only" else "write", [site.top if site.in_worktree else site.dir])
        .giving("write", [site.temp, site.caches, *writable])
        .giving("read", [path for path in settings if not os.path.islink(path)])  # A link could lead to what is hidden.
        .giving("hide", denials.paths(pair.cwd, site.dir, environ))
    )


def _with_services(policy: Policy, site: Site, access: Access) -> Policy:
    policy = replace(policy, services=access.services)
    # In place, a check may leave files in /tmp for the person. Worktrees must not meet there.
    return policy if site.in_worktree else policy.giving("write", ["/tmp"])


def _reaching(policy: Policy, hosts: list[str]) -> Policy:
    """Tools ask no proxy for a registry on this machine, so that one is a service."""
    addresses = [host.replace("[", "").replace("]", "") for host in hosts]
    local = [port for name, _, port in (host.rpartition(":") for host in addresses) if name in LOOPBACK]
    ports = [port for port in local if port.isdigit() and LOWEST_PORT <= int(port) < 2**16]
    return replace(
        policy, hosts=tuple(dict.fromkeys(addresses)), services=tuple(dict.fromkeys([*policy.services, *ports]))
    )
