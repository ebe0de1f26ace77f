"""`python -m tests.latest [PYTEST ARGS]`: the tests marked `real`, on the newest npm releases of all agents."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from bridge.agents.acp.dialects import KNOWN

ROOT = Path(__file__).resolve().parent.parent
# Git ignores it. It is kept, so that a second run downloads only what is new.
INSTALLATION = ROOT / "build" / "latest"
PACKAGES = {"codex": "@openai/codex", "claude": "@anthropic-ai/claude-code"}
PACKAGES |= {name: dialect.package for name, dialect in KNOWN.items()}
NODE = 22  # Qwen Code needs it.


def install():
    if not (npm := shutil.which("npm")):
        sys.exit("npm is not on PATH: install Node.js, or name releases in ABG_TEST_CODEX and ABG_TEST_CLAUDE.")
    if int(subprocess.check_output(["node", "--version"], text=True).lstrip("v").split(".")[0]) < NODE:
        sys.exit(f"The newest agents need Node.js {NODE}: put it first on PATH.")
    INSTALLATION.mkdir(parents=True, exist_ok=True)
    releases = [f"{package}@latest" for package in PACKAGES.values()]
    if subprocess.call([npm, "install", "--prefix", INSTALLATION, "--no-audit", "--no-fund", *releases]):
        sys.exit("npm could not install the agents: its own message is above.")


def main():
    install()
    modules, env = INSTALLATION / "node_modules", dict(os.environ)
    for program, package in PACKAGES.items():
        print(package, json.loads((modules / package / "package.json").read_text())["version"], flush=True)
        env[f"ABG_TEST_{program.upper()}"] = str(modules / ".bin" / program)
    return subprocess.call([sys.executable, "-m", "pytest", "-q", "-m", "real", *sys.argv[1:]], cwd=ROOT, env=env)


if __name__ == "__main__":
    sys.exit(main())
