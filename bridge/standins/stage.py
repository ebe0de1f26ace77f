"""A scratch pair with stand-ins for both agents, cut off from the person's own settings, accounts and pairs."""

import os
import shutil
import subprocess
from typing import Self

from bridge.admin import lifecycle
from bridge.standins import headless_claude
from bridge.standins.claude import StandinClaude
from bridge.standins.codex import write_shim
from bridge.standins.script import SCRIPT_VARIABLE, Script
from bridge.system import client, environment
from protocol import control
from protocol.errors import Refused
from store.pairs import DEFAULT_NAME, pair_at


class Stage:
    def __init__(self, root: str, **variables: str) -> None:
        self.root = os.path.realpath(root)
        home, tools, self.project, state = (self.directory(name) for name in ("home", "bin", "project", "state"))
        self.pair = pair_at(self.project, DEFAULT_NAME, state)
        self.script = Script(os.path.join(self.root, "codex-script.json"))
        self.claude_script = Script(os.path.join(self.root, "claude-script.json"))
        write_shim(tools)
        headless_claude.write_shim(tools)
        self.env = {
            "PATH": os.pathsep.join([tools, "/usr/bin", "/bin", os.path.dirname(shutil.which("git") or "/bin/")]),
            "HOME": home,
            "AGENTBRIDGE_STATE_DIR": state,
            "AGENTBRIDGE_ALERT_DESKTOP": "0",
            SCRIPT_VARIABLE: self.script.path,
            headless_claude.SCRIPT_VARIABLE: self.claude_script.path,
            **{name: os.environ[name] for name in ("TZ", "LD_LIBRARY_PATH") if name in os.environ},
            **variables,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.pair.exists:
            lifecycle.kill(self.pair)

    def directory(self, name: str) -> str:
        os.makedirs(path := os.path.join(self.root, name), exist_ok=True)
        return path

    def abg(self, *words: str) -> str:
        return self.run(environment.abg_command(*words), f"abg {' '.join(words)}")

    def git(self, *words: str) -> str:
        if (git := shutil.which("git")) is None:
            raise Refused("no_git", "A backlog is built in git worktrees, and git is not on PATH: install it.")
        return self.run([git, *words], f"git {' '.join(words)}")

    def run(self, command: list[str], name: str) -> str:
        done = subprocess.run(
            command, env=self.env, cwd=self.project, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
        )
        if done.returncode:
            raise Refused("stage", f"`{name}` failed: {done.stderr.strip()}")
        return done.stdout

    def commit_all(self) -> None:
        """Make the project a repository, with its files as the first commit."""
        self.git("init", "-q")
        self.git("config", "user.name", "You")
        self.git("config", "user.email", "you@example.org")
        self.git("add", ".")
        self.git("commit", "-qm", "Start")

    def ask(self, request: control.Request) -> object:
        with client.Connection(self.pair) as connection:
            return connection.call(request)

    def claude(self) -> StandinClaude:
        return StandinClaude(environment.abg_command("mcp"), env=self.env, cwd=self.project)
