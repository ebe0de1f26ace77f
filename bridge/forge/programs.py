"""Running git, gh and ssh beside a token."""

import os
import shutil
import subprocess
from collections.abc import Mapping

from bridge.sandbox.policy import is_within
from bridge.system.programs import run_briefly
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
        done = run_briefly([program, *argv[1:]], env, ANSWER_SECONDS, cwd="/")
    except subprocess.TimeoutExpired:
        return ""
    return "" if done.returncode else done.stdout.strip()
