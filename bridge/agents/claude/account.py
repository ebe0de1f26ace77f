"""Which account a headless Claude runs on, and the environment that says so. No credential is ever stored."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec

from bridge.agents.claude.settings import read_if_there
from bridge.system import environment
from store.files import write_atomically
from store.pairs import Pair

Payer = Literal["subscription", "api_key", "cloud", "unknown"]

KEY = "ANTHROPIC_API_KEY"
# Claude Code remembers the person's answer about a key by this many of its last characters.
KEY_MARK_CHARACTERS = 20
CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
# These choose where requests go and what is sent home, and hold no secret. They are kept for after a reboot.
STORED = {
    *CLOUDS, "ANTHROPIC_BASE_URL", "ANTHROPIC_MODEL", "ANTHROPIC_VERTEX_PROJECT_ID", "ANTHROPIC_FOUNDRY_RESOURCE",
    "AWS_PROFILE", "AWS_REGION", "CLOUD_ML_REGION", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_TMPDIR", "DISABLE_AUTOUPDATER",
    "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
}  # fmt: skip


def global_config(environ: Mapping[str, str]) -> dict[str, Any]:
    directory = environ.get("CLAUDE_CONFIG_DIR") or environment.home_dir(environ)
    return read_if_there(os.path.join(directory, ".claude.json"))


def without_declined_key(environ: Mapping[str, str]) -> dict[str, str]:
    """Claude Code's terminal leaves out a key that the person declined, but headless it would bill that key."""
    answers = global_config(environ).get("customApiKeyResponses") if environ.get(KEY) else None
    declined = answers.get("rejected") if isinstance(answers, dict) else None
    is_declined = isinstance(declined, list) and environ[KEY].strip()[-KEY_MARK_CHARACTERS:] in declined
    return {name: value for name, value in environ.items() if not (is_declined and name == KEY)}


def payer(environ: Mapping[str, str] = os.environ) -> Payer:
    """The kind of account that pays for a headless Claude, in Claude Code's own order, by what is set and no more."""
    config_dir = environment.config_dir("claude", environ)
    settings = read_if_there(os.path.join(config_dir, "settings.json"))
    variables = without_declined_key(environ) | variables_in(settings)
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
