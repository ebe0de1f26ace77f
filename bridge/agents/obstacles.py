"""Can this agent start here? A run asks before it spends a token, the daemon before each process, and `doctor` too."""

import subprocess
from collections.abc import Mapping

from bridge.agents.acp import launch
from bridge.agents.claude import confinement
from bridge.agents.errors import Obstacle
from bridge.sandbox import confine
from bridge.system import environment, programs
from protocol.events.agents import Access, AgentJoined, AgentKind
from store.pairs import Pair

NO_SANDBOX = "no_sandbox"


def in_sight(pair: Pair, profile: AgentJoined, access: Access, environ: Mapping[str, str]) -> Obstacle | None:
    """What a look at files shows, which is cheap enough to repeat."""
    try:
        find_program(profile, environ)
    except Obstacle as missing:
        return missing
    if profile.kind == "claude" and access.permissions == "sandbox" and (text := confinement.missing_programs(environ)):
        return Obstacle(text, NO_SANDBOX)
    return None


def find_program(profile: AgentJoined, environ: Mapping[str, str]) -> None:
    if profile.kind not in programs.NAMES:
        launch.find(launch.setting_of(profile.member or profile.name).command, environ)
    elif not programs.locate(profile.kind, environ):
        missing = programs.missing(profile.kind)
        raise Obstacle(str(missing), missing.code)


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
