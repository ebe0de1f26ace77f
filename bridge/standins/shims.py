"""Putting a stand-in on PATH under an agent's name."""

import os
import shlex
import sys


def write(directory: str | os.PathLike[str], name: str, module: str) -> str:
    """Writes an executable `name` that runs the module's `main`, and returns its path."""
    path = os.path.join(directory, name)
    home = os.path.abspath(os.path.join(__file__, *[os.pardir] * 3))
    # -I keeps the project's own modules, in the working directory or on PYTHONPATH, from shadowing ours.
    code = f"import sys; sys.path.insert(0, {home!r}); from {module} import main; sys.exit(main())"
    with open(path, "w", encoding="utf-8") as file:
        file.write(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", "-c", code])} "$@"\n')
    os.chmod(path, 0o755)
    return path
