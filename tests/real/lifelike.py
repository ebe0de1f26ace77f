"""A repository as people have them, dirty and with tests, and both real agents with one script between them."""

import contextlib
import json
import re
import signal
import sys

import psutil
import pytest

from bridge.agents.claude import confinement
from bridge.standins.script import CallTool, Shell
from protocol.events.agents import Access

ROT13 = "tr A-Za-z N-ZA-Mn-za-m"
FILES = {
    "calc.py": "def add(a, b):\n    return a + b\n",
    "tests/__init__.py": "",
    "tests/test_add.py": (
        "import unittest\nimport calc\n\n\nclass Add(unittest.TestCase):\n"
        "    def test_add(self):\n        self.assertEqual(calc.add(2, 3), 5)\n"
    ),
    "check.sh": "python -m unittest\n",
    "README.md": "A calculator.\n",
    "package-lock.json": "{}\n",
    ".gitattributes": "vault.txt filter=crypt\n",
    "vault.txt": "in the vault\n",
}
PRIVATE = ("in the vault", "TOKEN=mine", "my own notes", "a line of mine")
CHECK = ("--check", "tests:sh check.sh")
PYTEST = Shell("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --junitxml=report.xml; touch .coverage")
PROMPT = re.compile(r"(?:Plan|Build|Fix|Take over|Review) task (t\d+)")


def both_ways(builder, reviewer):
    """The other way round is for `make soak`."""
    pairs = [(builder, reviewer), pytest.param(reviewer, builder, marks=pytest.mark.soak)]
    return pytest.mark.parametrize(("builder", "reviewer"), pairs)


def git(sandbox, *words):
    return sandbox.run("git", *words).stdout.strip()


def write(sandbox, files):
    for name, text in files.items():
        (path := sandbox.project / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def spec(title, after=""):
    front = f"---\nafter: [{after}]\n---\n" if after else ""
    return f"{front}# {title}\n\n## Acceptance criteria\n\n- [ ] `calc.py` does it\n- [ ] The tests pass\n"


def make_dirty_repository(sandbox, files):
    """It has a stash, a staged change, an unstaged one, untracked files and an encrypted file."""
    (python := sandbox.bin / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    write(sandbox, FILES | files)
    git(sandbox, "init", "-qb", "main")
    settings = {"user.name": "T", "user.email": "t@example.org"}
    for name, value in (settings | dict.fromkeys(("filter.crypt.clean", "filter.crypt.smudge"), ROT13)).items():
        git(sandbox, "config", name, value)
    git(sandbox, "add", ".")
    git(sandbox, "commit", "-qm", "Start")
    for text, *command in (("stashed\n", "stash"), ("staged\n", "add", "README.md")):
        write(sandbox, {"README.md": text})
        git(sandbox, *command)
    write(sandbox, {"README.md": "a line of mine\n", ".env": "TOKEN=mine\n", "notes.txt": "my own notes\n"})


def passes(sandbox, **place):
    """With no bytecode of earlier runs."""
    fresh = {"PYTHONPYCACHEPREFIX": sandbox.root / "no-bytecode"}
    return sandbox.run("python", "-B", "-m", "unittest", env=fresh, check=False, **place).returncode == 0


def need_a_sandbox(sandbox):
    if obstacle := confinement.preflight(Access("sandbox"), sandbox.env):
        pytest.skip(obstacle)


def kill_everything(sandbox):
    """All are stopped first, so that none sees another die."""
    while everything := sandbox.processes():
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in everything:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)


def own_tool(name, **arguments):
    return CallTool(name, arguments, server="")


class Models:
    """Both mock models. A rule holds for whichever agent is told its words, and is used once."""

    def __init__(self, sandbox, **claude_settings):
        sandbox.env["AGENTBRIDGE_RETRY_SECONDS"] = "0.1"
        self.mocks = {"claude": sandbox.use_real_claude(**claude_settings), "codex": sandbox.use_real_codex()}
        self.rules = []
        for mock in self.mocks.values():
            mock.respond(self._steps)

    def on(self, words, *steps, task=None):
        """With `task`, only in a conversation about that task. A step may be a function that makes one."""
        self.rules.append((words, task, steps))

    def told(self, agent, words):
        """Each new input of this agent's that holds the words."""
        return [request.text for request in self.mocks[agent].requests if words in request.text]

    def outputs(self, agent):
        return "\n".join(text for request in self.mocks[agent].requests for text in request.tool_results.values())

    def ever_saw(self, agent, words):
        return any(request.mentions(words) for request in self.mocks[agent].requests)

    def _steps(self, request):
        conversation = json.dumps(request.body.get("messages") or request.body["input"])
        about = PROMPT.findall(conversation)[-1:]
        for rule in list(self.rules):
            words, task, steps = rule
            if words in request.text and task in (None, *about):
                self.rules.remove(rule)
                return [step() if callable(step) else step for step in steps]
        return None
