"""Other programs: finding `claude` and `codex`, and asking any a short question."""

import os
import shutil
import subprocess
from collections.abc import Mapping

from protocol.errors import Refused

NAMES = {"claude": "Claude Code", "codex": "Codex"}
INSTALL = {"claude": "npm install -g @anthropic-ai/claude-code@latest", "codex": "npm install -g @openai/codex@latest"}


def locate(name: str, environ: Mapping[str, str] = os.environ) -> str | None:
    return shutil.which(name, path=environ.get("PATH", os.defpath))


def missing(agent: str, then: str = "") -> Refused:
    return Refused(f"{agent}_missing", f"{NAMES[agent]} is not on PATH: install it with `{INSTALL[agent]}`{then}.")


def find(agent: str, environ: Mapping[str, str] = os.environ, then: str = "") -> str:
    if (path := locate(agent, environ)) is None:
        raise missing(agent, then)
    return path


def run_briefly(
    argv: list[str], environ: Mapping[str, str], seconds: float, cwd: str | None = None
) -> subprocess.CompletedProcess[str]:
    """With no input and no terminal, so it cannot ask for a password. Raises OSError or `TimeoutExpired`."""
    return subprocess.run(
        argv,
        cwd=cwd,
        env=environ,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=seconds,
        start_new_session=True,
    )
