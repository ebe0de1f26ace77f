"""How an agent is started: its command, its environment, and its sandbox."""

import os
import secrets
import shutil
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from bridge.agents import shells
from bridge.agents.acp import dialects
from bridge.agents.errors import Obstacle
from bridge.config import agents
from bridge.config.agents import AgentSetting
from bridge.sandbox import confine
from bridge.sandbox.places import expanded
from bridge.sandbox.policy import Policy
from bridge.system import environment
from protocol.errors import Refused
from protocol.events.agents import Access, AgentJoined
from store.files import write_atomically
from store.pairs import Pair

# OpenCode also serves HTTP, to anyone unless it has a password. Any command may be a wrapper around it.
SERVER_PASSWORD = "OPENCODE_SERVER_PASSWORD"


class Invocation(NamedTuple):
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


def prepare(
    pair: Pair, profile: AgentJoined, access: Access, environ: Mapping[str, str], tool_socket: str
) -> Invocation:
    """Raises an Obstacle if it cannot be started. It blocks."""
    setting = setting_of(profile.member or profile.name)
    env = environment_for(pair, setting, access, environ)
    argv = [find(setting.command, env), *setting.command[1:]]
    dialect = dialects.of(setting.command)
    # It runs wholly in the sandbox, so its commands inherit its own keys.
    with_keys = replace(access, env=(*access.env, *dialect.keys, *setting.keys, SERVER_PASSWORD))
    policy = shells.policy_of(pair, profile, with_keys, env, temp_dir(pair, profile.name) if access.is_confined else "")
    if access.is_confined:
        if fault := sandbox_fault(env):
            raise Obstacle(f"{fault}\nMend that")
        make_files(dialect, env)
        argv = [*confine.prefix(around_the_agent(policy, setting, env, tool_socket), env), *argv]
    return Invocation(argv, policy.environment(env), access, setting)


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
    env |= {key: environ[key] for key in (*dialect.keys, *setting.keys, *access.env) if key in environ}
    env[SERVER_PASSWORD] = environ.get(SERVER_PASSWORD) or secrets.token_urlsafe()
    if dialect.trust and access.permissions != "ask":
        # Trust lets a project's settings run commands. Here the agent may run any command already.
        env[dialect.trust] = "true"
    return env


def around_the_agent(policy: Policy, setting: AgentSetting, env: Mapping[str, str], tool_socket: str) -> Policy:
    """Beside what its commands may do, the agent needs its model, its own state and our tools."""
    dialect = dialects.of(setting.command)
    own = [expanded(path, env) for path in (*dialect.state, *setting.writable)]
    for path in own:
        if not os.path.exists(path):
            os.makedirs(path)
    obeyed = [path for place in own for path in truly_within(place, dialect.settings)]
    obeyed += truly_within(policy.dir, dialects.PROJECT_SETTINGS)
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
