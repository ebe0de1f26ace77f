"""Has an editable install of the person's checkout import the worktree. Any Python 3 of a task's runs this first.

The worktree is not simply put on PYTHONPATH. There it would come before the standard library, and before the packages
of every tool that is written in Python.
"""

import importlib.machinery
import importlib.util
import json
import os
import sys


def turn_editable_installs() -> None:
    editable = json.loads(os.environ.get("AGENTBRIDGE_EDITABLE", "{}"))
    for packages in list(sys.path):
        turned = editable.get(os.path.realpath(packages))
        if turned:
            sys.path[:] = [path for path in sys.path if path not in map(os.path.normpath, turned)]
            after = sys.path.index(packages) + 1
            sys.path[after:after] = turned.values()


def run_their_own() -> None:
    """This file hides theirs, by which Homebrew's Python, for one, finds its packages."""
    others = [path for path in sys.path if os.path.abspath(path) != os.path.dirname(os.path.abspath(__file__))]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


run_their_own()
turn_editable_installs()
