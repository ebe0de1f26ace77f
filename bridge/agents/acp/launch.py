"""How an agent is started: its command, its environment, and its sandbox."""

import os
import secrets
import shutil
from collections.abc import Mapping
from string import Template
from typing import NamedTuple

from msgspec.structs import replace

from bridge.agents.acp import dialects
from bridge.agents.acp.errors import Obstacle
from bridge.config import agents
from bridge.config.agents import AgentSetting
from bridge.sandbox import confine, policies
from bridge.sandbox.policy import Policy
from bridge.system import environment
from bridge.worktree.trees import Trees
from protocol.errors import Refused
from protocol.events.agents import Access, AgentJoined
from store.files import write_atomically
from store.pairs import Pair

XDG_DEFAULTS = {
    "XDG_DATA_HOME": "~/.local/share",
    "XDG_STATE_HOME": "~/.local/state",
    "XDG_CACHE_HOME": "~/.cache",
    "XDG_CONFIG_HOME": "~/.config",
}


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    access: Access
    setting: AgentSetting

    @property
    def dialect(self) -> dialects.Dialect:
        return dialects.of(self.setting.command)

    @property
    def program(self) -> str:
        """Its arguments may hold a secret, so messages name only this."""
        return f"`{self.setting.command[0]}`"


def temp_dir(pair: Pair, name: str) -> str:
    return pair.path("sessions", name)


def prepare(pair: Pair, profile: AgentJoined, access: Access, environ: Mapping[str, str], tool_socket: str) -> Launch:
    """Raises an Obstacle if it cannot be started. It blocks."""
    setting = setting_of(profile.member or profile.name)
    env = environment_for(pair, setting, access, environ)
    argv = [find(setting.command, env), *setting.command[1:]]
    if profile.cwd:
        env = Trees(pair).environment(profile.task, env)
    if access.is_confined:
        if fault := sandbox_fault(env):
            raise Obstacle(f"{fault}\nMend that")
        make_files(dialects.of(setting.command), env)
        argv = [*confine.prefix(confinement(pair, profile, access, setting, env, tool_socket), env), *argv]
    return Launch(argv, env, access, setting)


def sandbox_fault(environ: Mapping[str, str]) -> str:
    """Why no agent can be confined here, if that is so."""
    cause = confine.probe(environ).rpartition("\n")[0]  # Its last line is a remedy for checks.
    return cause and f"An ACP agent's own modes are no sandbox, so the bridge must confine it. {cause}"


def setting_of(member: str) -> AgentSetting:
    try:
        return agents.load()[member]
    except Refused as refusal:
        raise Obstacle(f"{refusal} Mend that") from None
    except KeyError:
        raise Obstacle(f"It is no longer in your settings. Cancel its tasks, or `abg agent add {member}`") from None


def find(command: tuple[str, ...], environ: Mapping[str, str]) -> str:
    if path := shutil.which(command[0], path=environ.get("PATH", os.defpath)):
        return path
    package = dialects.of(command[:1]).package
    remedy = f"Install it with `npm install -g {package}`" if package else "Install it, or correct the command"
    raise Obstacle(f"`{command[0]}` is {'no program' if os.sep in command[0] else 'not on PATH'}. {remedy}")


def environment_for(pair: Pair, setting: AgentSetting, access: Access, environ: Mapping[str, str]) -> dict[str, str]:
    dialect = dialects.of(setting.command)
    env = dialect.variables | environment.for_commands(pair, environ)
    env |= {key: environ[key] for key in (*dialect.keys, *setting.keys) if key in environ}
    # OpenCode also serves HTTP, to anyone unless it has a password. Any command may be a wrapper around it.
    env["OPENCODE_SERVER_PASSWORD"] = environ.get("OPENCODE_SERVER_PASSWORD") or secrets.token_urlsafe()
    if dialect.trust and access.permissions != "ask":
        # Trust lets a project's settings run commands. Here the agent may run any command already.
        env[dialect.trust] = "true"
    return env


def confinement(
    pair: Pair, profile: AgentJoined, access: Access, setting: AgentSetting, env: Mapping[str, str], tool_socket: str
) -> Policy:
    """The agent needs its model, so unlike a check it keeps the network."""
    dialect, cwd = dialects.of(setting.command), profile.cwd or pair.cwd
    own = [expanded(path, env) for path in (*dialect.state, *setting.writable)]
    for path in own:
        if not os.path.exists(path):
            os.makedirs(path)
    policy = policies.for_shell(policies.Site(pair, cwd, temp_dir(pair, profile.name)), access, env)
    obeyed = [path for place in own for path in truly_within(place, dialect.settings)]
    obeyed += truly_within(cwd, dialects.PROJECT_SETTINGS)
    return replace(policy, network=True).opening([*own, tool_socket]).giving("read", obeyed)


def truly_within(directory: str, names: tuple[str, ...]) -> list[str]:
    """The agent could have made a link, which would lead to what is hidden from it."""
    paths = (os.path.join(os.path.realpath(directory), name) for name in names)
    return [path for path in paths if os.path.realpath(path) == path]


def make_files(dialect: dialects.Dialect, environ: Mapping[str, str]) -> None:
    for name, text in dialect.files.items():
        if not os.path.lexists(path := expanded(name, environ)):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            write_atomically(path, text.encode(), durable=False)


def expanded(path: str, environ: Mapping[str, str]) -> str:
    path = Template(path).safe_substitute({name: environ.get(name) or usual for name, usual in XDG_DEFAULTS.items()})
    return os.path.join(environment.home_dir(environ), path[2:]) if path.startswith("~/") else path
