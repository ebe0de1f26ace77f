"""A stand-in for `codex app-server`, scripted by the file that `ABG_STANDIN_SCRIPT` names."""

import os
import shlex
import sys


def write_shim(directory: str | os.PathLike[str]) -> str:
    """Writes an executable `codex` that runs the stand-in, and returns its path."""
    path = os.path.join(directory, "codex")
    home = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
    # -I keeps the project's own modules, in the working directory or on PYTHONPATH, from shadowing ours.
    code = f"import sys; sys.path.insert(0, {home!r}); from {__name__}.main import main; sys.exit(main())"
    with open(path, "w", encoding="utf-8") as file:
        file.write(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", "-c", code])} "$@"\n')
    os.chmod(path, 0o755)
    return path
