"""How our child processes are called, what they may inherit, and where they keep their files."""

import contextlib
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping

from protocol.text_files import decode_text
from store.pairs import Pair

ENTRY = os.path.abspath(os.path.join(__file__, *[os.pardir] * 3, "agentbridge_entry.py"))

# By these we know our own processes: the pair's directory, and the name of the headless session that started them.
PAIR_VARIABLE, TAG_VARIABLE = "AGENTBRIDGE_PAIR_DIR", "AGENTBRIDGE_PROCESS_TREE"
# What belongs to one agent, and must not reach the other.
CLAUDE_SECRETS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_REFRESH_TOKEN",
)
CODEX_SECRETS = ("OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "AZURE_OPENAI_API_KEY")
GITHUB_KEYS = ("GH_TOKEN", "GITHUB_TOKEN")
FORGE_KEY_FIELD = "tokenVariable"
_SHORTEST_TOKEN = 16
# What marks a process as part of one Claude Code session.
CLAUDE_SESSION = (
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_PROJECT_DIR",
    "AGENTBRIDGE_LAUNCH",
    "AGENTBRIDGE_LAUNCH_MODE",
    "AGENTBRIDGE_LAUNCH_AGENT",
    "CLAUDE_CODE_CHILD_NOTES_DIR",
)
# These say whose accounts and state a pair uses, which no later command may change.
_ACCOUNT = re.compile(r"HOME|CLAUDE_CONFIG_DIR|CODEX_\w*HOME|XDG_\w+|AGENTBRIDGE_\w+")
_TOOLS = ("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH", "JAVA_HOME", "GOROOT", "GOPATH")

_adopted: dict[str, str] = {}


def of_tasks() -> dict[str, str]:
    """For the commands of tasks: this process's, with what the person has exported or activated since it started."""
    return {**os.environ, **_adopted}


def adopt(variables: Mapping[str, str], *, replacing: bool) -> None:
    """From a later command of the person's. Without `replacing`, only those that are new."""
    kept = () if replacing else of_tasks()
    _adopted.update({name: variables[name] for name in variables if name not in kept and not _ACCOUNT.fullmatch(name)})
    # A new token is given because the old one has expired, and most often in the middle of a run.
    _adopted.update({name: variables[name] for name in (*GITHUB_KEYS, *forge_keys(os.environ)) if variables.get(name)})


def with_tools_of_tasks(variables: Mapping[str, str], passed: Iterable[str]) -> dict[str, str]:
    """For an agent, whose account follows the person's latest shell. Its commands must still run as the checks do."""
    ours = of_tasks()
    kept = {name: ours[name] for name in (*_TOOLS, *passed) if name in ours}
    places = os.pathsep.join(filter(None, [ours.get("PATH"), variables.get("PATH")])).split(os.pathsep)
    return {**variables, **kept, "PATH": os.pathsep.join(dict.fromkeys(places))}


def config_dir(agent: str, environ: Mapping[str, str] = os.environ) -> str:
    """Where that agent keeps its settings, login and sessions."""
    variable = "CLAUDE_CONFIG_DIR" if agent == "claude" else "CODEX_HOME"
    return environ.get(variable) or os.path.join(home_dir(environ), f".{agent}")


def home_dir(environ: Mapping[str, str]) -> str:
    return environ.get("HOME") or os.path.expanduser("~")


def user_config_path(environ: Mapping[str, str] = os.environ) -> str:
    home = home_dir(environ)
    base = environ.get("XDG_CONFIG_HOME", "")
    # A relative XDG path is invalid, and would let the project speak for the person.
    return os.path.join(base if os.path.isabs(base) else os.path.join(home, ".config"), "agentbridge", "config.json")


def forge_keys(environ: Mapping[str, str]) -> set[str]:
    """The variables that hold the token of a forge that the person has added, under whatever name."""
    text, path = "", user_config_path(environ)
    if os.path.isfile(path):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            text = decode_text(file.read())
    # Not as JSON, since a slip elsewhere in the file must not hand the token to the agents.
    named = set(re.findall(rf'"{FORGE_KEY_FIELD}"\s*:\s*"(\w+)"', text))
    tokens = {environ[name] for name in named if len(environ.get(name, "")) >= _SHORTEST_TOKEN}
    return named | {name for name, value in environ.items() if value in tokens}


def without_github_keys(environ: Mapping[str, str], passed: Collection[str]) -> dict[str, str]:
    """For a session of ours. The person's own agent keeps them, as it would without us."""
    return {name: value for name, value in environ.items() if name not in GITHUB_KEYS or name in passed}


def abg_command(*words: str) -> list[str]:
    """This very installation, whatever is on PATH. `-P` keeps the working directory off `sys.path`."""
    return [sys.executable, "-P", ENTRY, *words]


def installed_at() -> float:
    """Tells apart two installations of one version."""
    return os.stat(ENTRY).st_mtime


def for_daemon(pair: Pair, environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """It starts both agents, and gives each only its own keys. It alone has the tokens of forges."""
    return _marked(pair, environ, CLAUDE_SESSION)


def for_codex(pair: Pair, environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    return joined(pair, environ, CLAUDE_SECRETS + CLAUDE_SESSION)


def for_codex_session(pair: Pair) -> dict[str, str]:
    """A key that was exported later must not change who pays."""
    later = {
        name: value for name, value in of_tasks().items() if not name.startswith(("CODEX_", "OPENAI_", "AZURE_OPENAI_"))
    }
    return for_codex(pair, {**os.environ, **later})


def for_claude(pair: Pair, environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    return joined(pair, environ, CODEX_SECRETS + CLAUDE_SESSION)


def for_commands(pair: Pair, environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """For checks and alerts, whose output may reach the log."""
    return joined(pair, environ, CLAUDE_SECRETS + CODEX_SECRETS + CLAUDE_SESSION)


def joined(pair: Pair, environ: Mapping[str, str], without: tuple[str, ...]) -> dict[str, str]:
    return _marked(pair, environ, (*without, *forge_keys(environ)))


def _marked(pair: Pair, environ: Mapping[str, str], without: tuple[str, ...]) -> dict[str, str]:
    kept = {name: value for name, value in environ.items() if name not in without}
    kept.pop("AGENTBRIDGE_BASE_DIR", None)
    kept.pop(TAG_VARIABLE, None)  # A daemon that a session starts again must not end with that session.
    return {**kept, "AGENTBRIDGE_STATE_DIR": pair.base, PAIR_VARIABLE: pair.dir}
