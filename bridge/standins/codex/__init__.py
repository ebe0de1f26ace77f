"""A stand-in for `codex app-server`, scripted by the file that `ABG_STANDIN_SCRIPT` names."""

import os

from bridge.standins import shims


def write_shim(directory: str | os.PathLike[str]) -> str:
    """Writes an executable `codex` that runs the stand-in, and returns its path."""
    return shims.write(directory, "codex", f"{__name__}.main")
