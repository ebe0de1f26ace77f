"""The agents that the person has added: `agents` in the user-level file. No command is logged: it may hold a key."""

import os
import re
from collections.abc import Mapping
from typing import Annotated

import msgspec

from bridge.config import sections
from bridge.core.pair import AGENTS
from bridge.core.state import BRIDGE, HUMAN
from bridge.system.environment import user_config_path
from protocol.errors import Refused

KEY = "agents"
NAME = re.compile(r"[a-z][a-z0-9_-]{0,23}")
SESSION_NAME = re.compile(r".*-t\d+(-\d+)?")
TAKEN = (*AGENTS, HUMAN, BRIDGE, "person", "agentbridge")

Word = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]


class AgentSetting(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    command: Annotated[tuple[Word, ...], msgspec.Meta(min_length=1)]
    writable: tuple[Word, ...] = ()  # Where it keeps its own state, which a sandbox must let it write.
    keys: tuple[str, ...] = ()  # The variables of Claude's and Codex's secrets that it may have.


def name_problem(name: str) -> str:
    if not NAME.fullmatch(name):
        return "use up to 24 lower-case letters, digits, dashes or underscores, with a letter first"
    if name in TAKEN:
        return "the bridge uses that name itself, so choose another"
    if SESSION_NAME.fullmatch(name):
        return "an ending such as -t7 names a task's session, so choose another"
    return ""


def load(environ: Mapping[str, str] = os.environ) -> dict[str, AgentSetting]:
    """All of them or none: a slip of the pen must not pass for a removal, which would cancel the agent's mail."""
    path = user_config_path(environ)
    return {name: parse(path, name, entry) for name, entry in sections.load(path, KEY).items()}


def parse(path: str, name: str, entry: object) -> AgentSetting:
    if problem := name_problem(name):
        raise Refused("bad_config", f"{path}: {name[:40]!r} cannot name an agent: {problem}.")
    try:
        return msgspec.convert(entry, AgentSetting)
    except msgspec.ValidationError as error:
        example = '{"command": ["gemini", "--acp"]}'
        raise Refused("bad_config", f"{path}: {KEY}.{name} must look like {example}. {error}.") from None


def save(name: str, setting: AgentSetting | None) -> bool:
    """Add, replace or remove one, and leave the rest of the file. Return whether it was there before."""
    return sections.save(KEY, name, setting and msgspec.to_builtins(setting))
