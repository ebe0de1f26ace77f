"""What the installed agents can do, asked of the programs themselves. No model is called."""

import os
import subprocess
import tempfile
from collections.abc import Mapping
from typing import NamedTuple

from bridge.admin.maintenance import release
from bridge.system.programs import INSTALL, find
from protocol.errors import Refused

# The oldest Codex that the tests run, and the first Claude Code with an inbox socket.
OLDEST = {"claude": "2.1.224", "codex": "0.169.0"}
FLAGS = {"claude": ("--mcp-config", "--plugin-dir", "--settings", "--allowedTools"), "codex": ("--remote",)}
# Without any of these, a message cannot be delivered exactly once.
CODEX_PROTOCOL = (
    "thread/start",
    "thread/resume",
    "thread/read",
    "thread/turns/list",
    "thread/loaded/list",
    "thread/settings/update",
    "turn/start",
    "turn/steer",
    "turn/interrupt",
    "clientUserMessageId",
)
# They answer at once, but a first start of a large binary reads it from disk.
ANSWER_SECONDS = 30


class Binary(NamedTuple):
    """`lacks` is None if the program does not describe itself."""

    path: str
    version: str
    is_old: bool
    lacks: list[str] | None


def examine(agent: str, environ: Mapping[str, str]) -> Binary:
    """Raises Refused if the program is missing, or does not run."""
    path = find(agent, environ)
    with tempfile.TemporaryDirectory(prefix="abg-") as scratch:
        # Even `--version` leaves files in an agent's own directory.
        env = {**environ, "CODEX_HOME": scratch, "CLAUDE_CONFIG_DIR": scratch}
        if (version := output_of([path, "--version"], env)) is None:
            raise Refused(f"{agent}_broken", f"`{path} --version` fails: install it again with `{INSTALL[agent]}`.")
        usage = output_of([path, "--help"], env) or ""
        lacks: list[str] | None = [flag for flag in FLAGS[agent] if flag not in usage]
        if agent == "codex":
            schema = codex_schema(path, env, scratch)
            missing = [name for name in CODEX_PROTOCOL if f'"{name}"' not in schema]
            lacks = [*(lacks or ()), *missing] if schema else None
    return Binary(path, " ".join(version.split())[:80], release(version) < release(OLDEST[agent]), lacks)


def codex_schema(path: str, env: Mapping[str, str], scratch: str) -> str:
    output_of([path, "app-server", "generate-json-schema", "--experimental", "--out", scratch], env)
    try:
        with open(os.path.join(scratch, "ClientRequest.json"), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def output_of(argv: list[str], env: Mapping[str, str]) -> str | None:
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, env=env, timeout=ANSWER_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace")


def is_unfit(binary: Binary) -> bool:
    """An old release gets the benefit of the doubt only if it shows that it has all that we need."""
    return binary.is_old if binary.lacks is None else bool(binary.lacks)


def why_unfit(agent: str, binary: Binary) -> str:
    fault = f"lacks {', '.join(binary.lacks)}" if binary.lacks else f"is older than {OLDEST[agent]}"
    return f"{binary.path} ({binary.version}) {fault}: update it with `{INSTALL[agent]}`."
