"""Running git, gh and ssh beside a token."""

import os
import shutil
import subprocess
from collections.abc import Mapping

from bridge.sandbox.policy import is_within
from store.pairs import top_of

ANSWER_SECONDS = 20  # A locked keychain may hold `gh` up for ever.


def path_outside(project: str, environ: Mapping[str, str]) -> str:
    """PATH, less the places in the project, such as its virtual environment: an agent could put a `git` there."""
    top = os.path.realpath(top_of(project))
    places = filter(os.path.isabs, os.get_exec_path(environ))
    return os.pathsep.join(place for place in places if not is_within(os.path.realpath(place), top))


def answer_of(argv: list[str], project: str, environ: Mapping[str, str]) -> str:
    """What the program prints. Empty if it is missing or fails."""
    env = {**environ, "PATH": path_outside(project, environ)}
    if not (program := shutil.which(argv[0], path=env["PATH"])):
        return ""
    try:
        done = subprocess.run(
            [program, *argv[1:]],
            cwd="/",
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=ANSWER_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        return ""
    return done.stdout.strip()
