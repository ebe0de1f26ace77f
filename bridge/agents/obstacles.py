"""Can this agent start here? A run asks before it spends a token, the daemon before each process, and `doctor` too."""

import subprocess
from collections.abc import Mapping

from bridge.agents.acp import launch
from bridge.agents.claude import account, admittance, confinement
from bridge.agents.codex import config
from bridge.agents.errors import LOGGED_OUT, Obstacle
from bridge.agents.quota import payers
from bridge.sandbox import confine
from bridge.system import environment, programs
from protocol.events.agents import Access, AgentJoined, AgentKind
from protocol.mcp import SERVER_NAME
from store.pairs import Pair

NO_SANDBOX, WHICH_ACCOUNT, SERVER_FORBIDDEN = "no_sandbox", "which_account", "server_forbidden"
# Even a dry run fails on these. Of a program that is missing it only warns, as it may be for another machine.
OF_THE_ACCOUNT = (LOGGED_OUT, WHICH_ACCOUNT, SERVER_FORBIDDEN)
CLAUDE_LOGIN = "It is not logged in: run `claude auth login`, or set ANTHROPIC_API_KEY"
CODEX_LOGIN = "It is not logged in: run `codex login`, or `printenv OPENAI_API_KEY | codex login --with-api-key`"


def in_sight(pair: Pair, profile: AgentJoined, access: Access, environ: Mapping[str, str]) -> Obstacle | None:
    """What a look at files shows, which is cheap enough to repeat."""
    try:
        find_program(profile, environ)
    except Obstacle as missing:
        return missing
    if profile.kind == "claude" and access.permissions == "sandbox" and (text := confinement.missing_programs(environ)):
        return Obstacle(text, NO_SANDBOX)
    if profile.kind == "claude" and (text := account.open_choice(pair.cwd, access, environ)):
        return Obstacle(text, WHICH_ACCOUNT)
    return None


def find_program(profile: AgentJoined, environ: Mapping[str, str]) -> None:
    if profile.kind not in programs.NAMES:
        launch.find(launch.setting_of(profile.member or profile.name).command, environ)
    elif not programs.locate(profile.kind, environ):
        missing = programs.missing(profile.kind)
        raise Obstacle(str(missing), missing.code)


def with_its_login(pair: Pair, kind: AgentKind, access: Access, environ: Mapping[str, str]) -> Obstacle | None:
    """What only the agent can say. It blocks. An ACP agent cannot be asked before it has work."""
    if kind == "claude" and admittance.is_logged_out(pair.cwd, access, environment.for_claude(pair, environ)):
        return Obstacle(CLAUDE_LOGIN, LOGGED_OUT)
    if kind == "codex" and payers.is_codex_logged_out(pair) and not has_codex_gateway(pair):
        return Obstacle(CODEX_LOGIN, LOGGED_OUT)
    return None


def has_codex_gateway(pair: Pair) -> bool:
    """Without a login Codex still sends its requests, and another server than OpenAI's may take them."""
    layers = config.layers(pair.cwd, pair.cwd)
    return any(layer.get("openai_base_url") or layer.get("model_provider", "openai") != "openai" for layer in layers)


def by_policy(pair: Pair, kind: AgentKind, environ: Mapping[str, str]) -> Obstacle | None:
    """What an administrator forbids. It blocks."""
    if kind == "claude" and (ban := admittance.server_ban(pair.cwd, environment.for_claude(pair, environ))):
        return Obstacle(f"{ban} Ask your administrator to allow `{SERVER_NAME}`", SERVER_FORBIDDEN)
    return None


def in_its_sandbox(pair: Pair, kind: AgentKind, access: Access, environ: Mapping[str, str]) -> Obstacle | None:
    """What only a try shows. It blocks."""
    if not access.is_confined:
        return None
    if kind == "claude":
        fault = confinement.preflight(access, environ)
    else:
        fault = codex_sandbox_fault(pair, environ) if kind == "codex" else confine.probe(environ)
    cause = "\n".join(line for line in fault.split("\n") if "--unsandboxed" not in line)  # That is for checks.
    return Obstacle(cause, NO_SANDBOX) if fault else None


def codex_sandbox_fault(pair: Pair, environ: Mapping[str, str]) -> str:
    # The person's own settings may ask for no sandbox at all, and a session does not go by them.
    read_only = ["-c", 'default_permissions=":read-only"']
    try:
        tried = subprocess.run(
            [programs.find("codex", environ), "sandbox", *read_only, "--", "/bin/sh", "-c", ":"],
            cwd=pair.cwd,
            env=environment.for_codex(pair),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=confine.PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        return f"Codex's sandbox does not start: {error}"
    return f"Codex's sandbox cannot work here:\n{tried.stderr.strip()}" if tried.returncode else ""
