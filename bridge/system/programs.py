"""Finding `claude` and `codex`."""

import os
import shutil
from collections.abc import Mapping

from protocol.errors import Refused

NAMES = {"claude": "Claude Code", "codex": "Codex"}
INSTALL = {"claude": "npm install -g @anthropic-ai/claude-code@latest", "codex": "npm install -g @openai/codex@latest"}


def locate(agent: str, environ: Mapping[str, str] = os.environ) -> str | None:
    return shutil.which(agent, path=environ.get("PATH", os.defpath))


def missing(agent: str, then: str = "") -> Refused:
    return Refused(f"{agent}_missing", f"{NAMES[agent]} is not on PATH: install it with `{INSTALL[agent]}`{then}.")


def find(agent: str, environ: Mapping[str, str] = os.environ, then: str = "") -> str:
    if (path := locate(agent, environ)) is None:
        raise missing(agent, then)
    return path
