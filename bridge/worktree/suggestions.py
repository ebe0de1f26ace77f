"""The set-up and checks that a project's own files imply. They are only ever shown: the person gives each check."""

import os
import re
import shlex

from bridge.worktree import disk

# By lock file: how to install, and how to run a script.
_NODE = {
    "pnpm-lock.yaml": ("pnpm install --frozen-lockfile", "pnpm"),
    "yarn.lock": ("yarn install", "yarn"),
    "bun.lock": ("bun install --frozen-lockfile", "bun run"),
    "package-lock.json": ("npm ci", "npm run"),
    "package.json": ("npm install", "npm run"),
}
_VENV = "python3 -m venv .venv && .venv/bin/pip install"
# By the first of these files that is there: the set-up, and the tests.
_PYTHON = {
    "uv.lock": ("uv sync", "uv run pytest -q"),
    "poetry.lock": ("poetry install", "poetry run pytest -q"),
    "tox.ini": ("tox run -e py --develop --notest", "tox run -e py --develop --skip-pkg-install"),
    "requirements.txt": (f"{_VENV} -r requirements.txt pytest", ".venv/bin/python -m pytest -q"),
    "pyproject.toml": (f"{_VENV} -e . pytest", ".venv/bin/python -m pytest -q"),
}
_OTHERS = {"Cargo.toml": ("cargo fetch", "cargo test"), "go.mod": ("go mod download", "go test ./...")}


def flags(dir: str, *, with_setup: bool) -> str:
    """Empty if nothing is recognised."""

    def first(table: dict[str, tuple[str, str]]) -> tuple[str, str] | None:
        return next((row for name, row in table.items() if os.path.isfile(os.path.join(dir, name))), None)

    found = [row for row in (first(_PYTHON), first(_OTHERS)) if row]
    has_script = re.search(r'"test"\s*:\s*"(?!echo \\"Error: no test)', disk.read(os.path.join(dir, "package.json")))
    if has_script and (node := first(_NODE)):
        found.append((node[0], f"{node[1]} test"))
    if not found and re.search(r"^test\s*:", disk.read(os.path.join(dir, "Makefile")), re.M):
        found.append(("", "make test"))
    setup, tests = (" && ".join(filter(None, (row[column] for row in found))) for column in (0, 1))
    words = ["--setup", setup] if setup and with_setup else []
    return shlex.join([*words, "--check", f"tests:{tests}"]) if found else ""
