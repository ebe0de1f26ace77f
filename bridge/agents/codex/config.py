"""The settings that an app-server is started with. They are flags, so the person's own files are only ever read.

Any user can read those flags, so they hold no words of the person's or the project's.
"""

import os
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from bridge.agents import project_instructions
from bridge.agents.codex import file_rules
from bridge.sandbox import credentials
from bridge.sandbox.policy import Policy
from bridge.system import environment
from protocol.events.agents import Access
from protocol.mcp import SERVER_NAME
from store.pairs import Pair

Table = dict[str, Any]

# The name of the permission profile that we define.
PROFILE = "agentbridge"
FULL_ACCESS = ":danger-full-access"
# `run_checks` answers only when the checks are done, and they have limits of their own.
TOOL_SECONDS = 24 * 3600
# With many sessions starting at once, Codex's own 10 s are not always enough.
TOOL_START_SECONDS = 60
# Ours extend the person's values of these, which may hold a password.
EXTENDED_VARIABLES = ("MAVEN_OPTS", "GOPROXY", "GOFLAGS")


def read(path: str) -> Table:
    try:
        with open(path, "rb") as file:
            return tomllib.loads(file.read().decode("utf-8-sig"))
    except (OSError, ValueError):
        return {}  # Codex reports its own broken settings.


def table(parent: Table, *names: str) -> Table:
    for name in names:
        child = parent.get(name)
        parent = child if isinstance(child, dict) else {}
    return parent


def home_file(name: str) -> str:
    return os.path.join(environment.config_dir("codex"), name)


def briefing_file(pair: Pair) -> str:
    """What the threads of the pair's running server are to be told, beside its flags."""
    return pair.path("codex-briefing.md")


def layers(project: str, cwd: str) -> list[Table]:
    """The person's settings for work in `cwd`, which is the project or a worktree of it. A later layer wins."""
    home = read(home_file("config.toml"))
    found = [read("/etc/codex/config.toml"), home, table(home, "profiles", str(home.get("profile")))]
    if is_trusted(project):
        found += [read(os.path.join(place, ".codex", "config.toml")) for place in down_to(cwd)]
    return found


def is_trusted(project: str) -> bool:
    """Codex reads a project's own settings only once the person has said that they trust it."""
    projects = table(read(home_file("config.toml")), "projects")
    return any(table(projects, place).get("trust_level") == "trusted" for place in down_to(project))


def down_to(directory: str) -> list[str]:
    """From the top of the git work tree, if there is one."""
    places = [directory]
    while not os.path.exists(os.path.join(places[0], ".git")):
        if (parent := os.path.dirname(places[0])) == places[0]:
            return [directory]
        places.insert(0, parent)
    return places


def text_setting(theirs: list[Table], key: str) -> str:
    return next((layer[key] for layer in reversed(theirs) if isinstance(layer.get(key), str)), "")


def joining(pair: Pair, *mcp_options: str) -> Table:
    """Our tools."""
    program, *arguments = environment.abg_command("mcp", *mcp_options, "--dir", pair.dir)
    tools = {
        "command": program,
        "args": arguments,
        "cwd": pair.dir,  # It runs outside the sandbox, so not among files that the agent can write.
        # Codex strips a server's environment, and this one may have to start the daemon again.
        "env_vars": sorted(name for name in os.environ if name.isidentifier()),
        "default_tools_approval_mode": "approve",
        "startup_timeout_sec": TOOL_START_SECONDS,
        "tool_timeout_sec": TOOL_SECONDS,
    }
    return {"mcp_servers": {SERVER_NAME: tools}}


def lacking_instructions(pair: Pair, cwd: str, theirs: list[Table]) -> str:
    """None for a project that the person distrusts, whose AGENTS.md Codex leaves out too."""
    projects = table(read(home_file("config.toml")), "projects")
    if any(table(projects, place).get("trust_level") == "untrusted" for place in down_to(pair.cwd)):
        return ""
    lists = (layer.get("project_doc_fallback_filenames") for layer in reversed(theirs))
    fallbacks = next((names for names in lists if isinstance(names, list)), [])
    return project_instructions.for_codex(pair, cwd, [*map(str, fallbacks)])


def thread_settings(access: Access) -> Table:
    """The settings of a thread that has this access, on a server that was started with `confining`."""
    return {
        "approvalPolicy": "on-request" if access.permissions == "ask" else "never",
        "permissions": FULL_ACCESS if access.permissions == "all" else PROFILE,
    }


def confining(access: Access, policy: Policy, denied: Iterable[str] = ()) -> Table:
    """A policy as a permission profile, which takes the place of whatever sandbox the person has set."""
    chosen = thread_settings(access)
    settings = {"approval_policy": chosen["approvalPolicy"], "default_permissions": chosen["permissions"]}
    if not policy.confined:
        return settings
    # With no network at all, even a socket pair fails. Behind Codex's proxy, which lets nothing out, commands have a
    # loopback of their own.
    profile = {
        "filesystem": file_rules.of(policy, may_ask=not access.is_confined) | dict.fromkeys(denied, "deny"),
        "network": {"enabled": True, "allow_local_binding": True},
    }
    return settings | {
        "approvals_reviewer": "user",
        "permissions": {PROFILE: profile},
        "features": {"network_proxy": not policy.network},
        # Codex's own instructions would say that the network is on. A confined model needs none of them.
        "include_permissions_instructions": not access.is_confined,
    }


def private_variables(policy: Policy, environ: Mapping[str, str]) -> dict[str, str]:
    """Those of the policy that must reach commands by another way than a flag."""
    return {
        name: value
        for name, value in policy.variables.items()
        if name in EXTENDED_VARIABLES and name not in policy.withheld
        if name in environ or credentials.looks_secret(name, value)
    }


def commands_environment(policy: Policy, theirs: list[Table], private: Mapping[str, str]) -> Table:
    """For commands alone: the server needs its login, and must not find its programs in the worktree."""
    lists = (table(layer, "shell_environment_policy").get("exclude") for layer in reversed(theirs))
    own = next((names for names in lists if isinstance(names, list)), [])  # Ours would replace their list.
    # With the person's start-up files, commands would get the secrets back, and another PATH than the checks have.
    variables = {name: value for name, value in policy.variables.items() if name not in private}
    variables["ZDOTDIR"] = os.devnull
    return {
        "shell_environment_policy": {"exclude": [*own, *policy.withheld], "set": variables},
        "allow_login_shell": False,
    }


def as_flags(settings: Table) -> list[str]:
    """Codex merges a table into the person's table of that name."""
    return [word for key, value in settings.items() for word in ("-c", f"{key}={as_toml(value)}")]


def as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{as_toml(key)}={as_toml(inner)}" for key, inner in value.items()) + "}"
    return msgspec.json.encode(value).decode()  # JSON's strings, numbers and arrays are also TOML's.
