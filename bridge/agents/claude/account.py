"""Which account a headless Claude runs on, and the environment that says so. No credential is ever stored."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec

from bridge.agents.claude.settings import read_if_there, settings_files
from bridge.system import environment
from protocol.events.agents import Access
from store.files import write_atomically
from store.pairs import Pair

Payer = Literal["subscription", "api_key", "cloud", "unknown"]

KEY = "ANTHROPIC_API_KEY"
# Claude Code remembers the person's answer about a key by this many of its last characters.
KEY_MARK_CHARACTERS = 20
CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
# Which account a confined Claude runs on, where the project's settings name one: `project`, or `own`.
CHOICE = "AGENTBRIDGE_CLAUDE_ACCOUNT"
# The settings and the variables that say who serves a request, and who pays for it.
ACCOUNT_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "forceLoginOrgUUID")
ACCOUNT_VARIABLES = (
    *environment.CLAUDE_SECRETS,
    *CLOUDS,
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_BEDROCK_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL",
    "ANTHROPIC_FOUNDRY_BASE_URL",
    "ANTHROPIC_VERTEX_PROJECT_ID",
    "ANTHROPIC_FOUNDRY_RESOURCE",
)
# What goes with those, such as a region or a gateway's names for its models.
COMPANIONS = ("ANTHROPIC_", "AWS_", "CLOUD_ML_", "VERTEX_", "CLAUDE_CODE_SKIP_", "GOOGLE_APPLICATION_CREDENTIALS")
# These choose where requests go and what is sent home, and hold no secret. They are kept for after a reboot.
STORED = {
    *CLOUDS,
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_MODEL",
    "ANTHROPIC_VERTEX_PROJECT_ID",
    "ANTHROPIC_FOUNDRY_RESOURCE",
    "AWS_PROFILE",
    "AWS_REGION",
    "CLOUD_ML_REGION",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_CODE_TMPDIR",
    "DISABLE_AUTOUPDATER",
    "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    CHOICE,
}


def global_config(environ: Mapping[str, str]) -> dict[str, Any]:
    directory = environ.get("CLAUDE_CONFIG_DIR") or environment.home_dir(environ)
    return read_if_there(os.path.join(directory, ".claude.json"))


def without_declined_key(environ: Mapping[str, str]) -> dict[str, str]:
    """Claude Code's terminal leaves out a key that the person declined, but headless it would bill that key."""
    answers = global_config(environ).get("customApiKeyResponses") if environ.get(KEY) else None
    declined = answers.get("rejected") if isinstance(answers, dict) else None
    is_declined = isinstance(declined, list) and environ[KEY].strip()[-KEY_MARK_CHARACTERS:] in declined
    return {name: value for name, value in environ.items() if not (is_declined and name == KEY)}


def named_by_project(project: str, environ: Mapping[str, str]) -> dict[str, Any]:
    """The part of the project's settings that names an account, unless it is the person's anyway."""
    own = {source: read_if_there(path) for source, path in settings_files(project, environ).items()}
    settings = {name: value for name, value in (own["project"] | own["local"]).items() if name in ACCOUNT_SETTINGS}
    variables = variables_in(own["project"]) | variables_in(own["local"])
    theirs, named = {**environ, **variables_in(own["user"])}, variables.keys() & ACCOUNT_VARIABLES
    same_variables = all(variables[name] == theirs.get(name, "") for name in named)
    if same_variables and all(value == own["user"].get(name) for name, value in settings.items()):
        return {}
    taken = {name: value for name, value in variables.items() if name in named or name.startswith(COMPANIONS)}
    return settings | {"env": taken}


def from_project(project: str, access: Access, environ: Mapping[str, str]) -> dict[str, Any]:
    """What a session is given of that. An unconfined one reads it, but not from a file that git ignores."""
    return named_by_project(project, environ) if not access.is_confined or environ.get(CHOICE) == "project" else {}


def open_choice(project: str, access: Access, environ: Mapping[str, str]) -> str:
    """A confined Claude reads no settings of the project, so it would go to another account than in a terminal."""
    if not access.is_confined or environ.get(CHOICE) in ("project", "own"):
        return ""
    if not (named := named_by_project(project, environ)):
        return ""
    names = [*(name for name in named.pop("env") if name in ACCOUNT_VARIABLES), *named]
    return (
        f"The project's settings in .claude/ name an account ({', '.join(names)}), and a confined Claude does not read "
        f"them. Set `{CHOICE}=project` to trust and use that account, or `{CHOICE}=own` to use yours"
    )


def payer(environ: Mapping[str, str] = os.environ, project: dict[str, Any] | None = None) -> Payer:
    """The kind of account that pays for a headless Claude, in Claude Code's own order, by what is set and no more."""
    config_dir = environment.config_dir("claude", environ)
    settings = read_if_there(os.path.join(config_dir, "settings.json"))
    variables = without_declined_key(environ) | variables_in(settings) | variables_in(project or {})
    settings |= project or {}
    if any(variables.get(name, "").lower() in ("1", "true") for name in CLOUDS):
        return "cloud"
    if variables.get(KEY) or variables.get("ANTHROPIC_AUTH_TOKEN") or settings.get("apiKeyHelper"):
        return "api_key"
    if variables.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return "subscription"
    config = global_config(environ)
    login = config.get("oauthAccount")
    billing = str(login.get("billingType") or "") if isinstance(login, dict) else ""
    if "subscription" in billing:
        return "subscription"
    return "api_key" if billing or "primaryApiKey" in config else "unknown"


def variables_in(settings: dict[str, Any]) -> dict[str, str]:
    given = settings.get("env")
    return {name: str(value) for name, value in given.items()} if isinstance(given, dict) else {}


class Remembered(msgspec.Struct):
    variables: dict[str, str] = {}
    secrets: list[str] = []  # Their names only.


class LentEnvironment:
    """That of the person's latest command, which the daemon holds in memory for the sessions that it starts.

    A daemon that nobody has lent one makes do with its own, and knows which secrets that lacks.
    """

    def __init__(self, pair: Pair) -> None:
        self.pair, self.path = pair, pair.path("claude-environment.json")
        self.lent: dict[str, str] | None = None
        self.remembered = Remembered()
        with suppress(OSError, ValueError), open(self.path, "rb") as file:
            self.remembered = msgspec.json.decode(file.read(), type=Remembered)

    def lend(self, variables: dict[str, str]) -> None:
        self.lent = variables
        used = without_declined_key(variables)
        kept = {name: value for name, value in used.items() if name in STORED and not holds_login(value)}
        secrets = [name for name in used if name in (*environment.CLAUDE_SECRETS, *STORED) and name not in kept]
        remembered = Remembered(kept, sorted(name for name in secrets if used[name]))
        if remembered != self.remembered:
            self.remembered = remembered
            with suppress(OSError):  # This daemon has them all the same.
                write_atomically(self.path, msgspec.json.encode(remembered), durable=False)

    def variables(self) -> dict[str, str]:
        given = self.remembered.variables | dict(os.environ) if self.lent is None else self.lent
        return without_declined_key(environment.for_claude(self.pair, given))

    def missing(self) -> list[str]:
        """Without these, Claude would fail, or another account than the person chose would pay."""
        given = os.environ if self.lent is None else self.lent
        return [name for name in self.remembered.secrets if not given.get(name)]


def holds_login(value: str) -> bool:
    return "://" in value and "@" in value
