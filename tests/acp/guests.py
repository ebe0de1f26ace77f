"""Adding the stand-in or a real ACP agent to a sandbox, pointed at a mock model.

`make acp-agents` installs the pinned Gemini CLI. `ABG_TEST_GEMINI`, `ABG_TEST_OPENCODE` and `ABG_TEST_QWEN` name
others.
"""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from bridge.standins.script import Script
from bridge.system.environment import TAG_VARIABLE

from .mocks import GEMINI_MODEL, MockChat, MockGemini

PINNED_GEMINI = Path(sys.prefix) / "acp" / "node_modules" / ".bin" / "gemini"
STANDIN = Path(__file__).with_name("standin.py")
QUIET = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "preventSystemSleep": False},
}


class Guest:
    """`script` drives its model, as `codex_script` does Codex's."""

    def __init__(self, sandbox, kind, *faults, name=None):
        self.sandbox, self.kind, self.name = sandbox, kind, name or kind
        if kind != "standin" and not (sandbox.bin / kind).exists():
            (sandbox.bin / kind).symlink_to(program(kind))
        self.script = Script(sandbox.root / f"{self.name}-script.json")
        self.model = sandbox._mock(MockGemini if kind == "gemini" else MockChat, self.script)
        sandbox.abg("agent", "add", self.name, *getattr(self, f"set_up_{kind}")(), *faults)

    def set_up_standin(self):
        self.sandbox.env["STANDIN_KEY"] = "dummy"
        return ["--writable", "~/.standin", "--key", "STANDIN_KEY", "--", sys.executable, "-I", STANDIN, self.model.url]

    def set_up_gemini(self):
        self.write_settings(".gemini", "gemini-api-key", model={"name": GEMINI_MODEL})
        self.sandbox.env |= {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        return []

    def set_up_qwen(self):
        self.write_settings(".qwen", "openai", memory={"enableManagedAutoMemory": False})
        self.sandbox.env |= {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": f"{self.model.url}/v1", "OPENAI_MODEL": "m1"}
        return []

    def set_up_opencode(self):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"},
            "models": {"m1": {"limit": {"context": 200000, "output": 8000}}},
        }
        config = {
            "model": "mock/m1",
            "share": "disabled",
            "enabled_providers": ["mock"],
            "provider": {"mock": provider},
        }
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")
        self.sandbox.env |= {f"OPENCODE_DISABLE_{what}": "1" for what in off}
        self.sandbox.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
        return []

    def write_settings(self, directory, login, **more):
        (self.sandbox.home / directory).mkdir(exist_ok=True)
        settings = QUIET | {"security": {"auth": {"selectedType": login}}} | more
        (self.sandbox.home / directory / "settings.json").write_text(json.dumps(settings))

    def send(self, text, *options):
        return self.sandbox.abg_json("send", self.name, text, *options)["id"]

    def ask(self, text, *options):
        return self.sandbox.abg_json("send", self.name, text, "--wait", *options)["answer"]

    def said(self, text):
        return [row for row in self.sandbox.history(from_=self.name) if text in row["text"]]

    def runs_of(self, text):
        """How often its model was given this as a message of its own, not as a reminder of one."""
        return sum(text in given.partition("\n## What")[0] for given in self.script.inputs())

    def processes(self, name=None):
        """All that belong to this agent, or to a session of it."""
        found = []
        for process in self.sandbox.processes():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(TAG_VARIABLE) == (name or self.name):
                    found.append(process)
        return found

    def kill(self, name=None):
        """SIGKILL for the agent's own process, and for nothing that it started."""
        started = psutil.Process(self.sandbox.events(type="agent.attached", agent=name or self.name)[-1]["pid"])
        while started.name() == "bwrap":
            started = started.children()[0]
        assert started in self.sandbox.processes()
        started.kill()


def program(kind):
    if named := os.environ.get(f"ABG_TEST_{kind.upper()}"):
        return Path(named).absolute()
    if kind != "gemini":
        pytest.skip(f"`make test-latest` installs {kind}")
    if not (PINNED_GEMINI.exists() and shutil.which("node")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Node.js, and `make acp-agents`")
    return PINNED_GEMINI
