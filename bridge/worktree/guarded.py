"""Changes to what judges the work. Any of them could make a check pass without making the work right."""

import contextlib
import itertools
import json
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from bridge.worktree import globs, inline_tests
from bridge.worktree.changes import Status, status_of
from bridge.worktree.errors import explained, spelled
from bridge.worktree.objects import LINK
from bridge.worktree.snapshots import Snapshots, differing

Why = Literal["run_by_check", "test_config", "test"]

TESTS = globs.listed("""
    test/ tests/ __tests__/ spec/ e2e/ testdata/ __snapshots__/ test_* test.* tests.* *_test.* *_tests.* *.test.*
    *.spec.* *_spec.* *Test.* *Tests.* *.Tests/ *.bats *.feature
""")
TEST_CONFIG = globs.listed("""
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py .coveragerc sitecustomize.py mypy.ini
    .mypy.ini ruff.toml .ruff.toml .flake8 jest.config.* jest.setup.* vitest.config.* vitest.setup.* vitest.workspace.*
    playwright.config.* cypress.config.* karma.conf.* .mocharc* .nycrc* .eslintrc* .eslintignore eslint.config.*
    tsconfig*.json .rspec phpunit.xml* .golangci.* nextest.toml .github/workflows/ .gitlab-ci.yml
    .pre-commit-config.yaml
""")
# Files that hold much else. Only a change to these parts of them counts.
_SHARED_FILES = ("pyproject.toml", "setup.cfg", "package.json")
_SECTIONS = re.compile(r"^\[+(?:tool[.:])?(?:pytest|coverage|tox|mypy|ruff|flake8|pyright)\b.*?(?=^\[|\Z)", re.M | re.S)
_PACKAGE_KEYS = ("scripts", "jest", "mocha", "ava", "c8", "nyc", "eslintConfig")
# Programs that take their commands from a file which the command line does not name.
_READS = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_SHELL_SCRIPT = re.compile(r"#!.*\b(?:ba|z|da|k)?sh\b")


class Touched(NamedTuple):
    path: str
    status: Status
    why: Why


def protected(paths: Iterable[str], patterns: Iterable[str]) -> list[str]:
    patterns = list(patterns)
    return [path for path in paths if globs.matches(path, patterns)]


def touched(store: Snapshots, old: str, new: str, commands: Iterable[str]) -> list[Touched]:
    """A new test weakens nothing, but new configuration can, and so can a new file that a check runs."""
    with explained(store.dir):
        before, after = Tree(store, old), Tree(store, new)
        run = {path for command in commands for tree in (before, after) for path in tree.run_by(command, set())}
        found = []
        for path in differing(before.files, after.files):
            status = status_of(path, before.files, after.files)
            if globs.matches(path, TEST_CONFIG) or before.test_settings(path) != after.test_settings(path):
                found.append(Touched(spelled(path), status, "test_config"))
            elif path in run:
                found.append(Touched(spelled(path), status, "run_by_check"))
            elif status != "added" and (globs.matches(path, TESTS) or _has_changed_own_tests(before, after, path)):
                found.append(Touched(spelled(path), status, "test"))
        return found


class Tree:
    def __init__(self, store: Snapshots, id: str) -> None:
        self.files = store.files(id)

    def text(self, path: str) -> str:
        return self.files.content(path).decode("utf-8-sig", errors="replace")

    def with_test_settings_of(self, other: "Tree", path: str) -> str | None:
        """None unless the file holds much else."""
        if (name := posixpath.basename(path)) not in _SHARED_FILES:
            return None
        if name == "package.json":
            rest = {key: value for key, value in self._package(path).items() if key not in _PACKAGE_KEYS}
            theirs = {key: value for key, value in other._package(path).items() if key in _PACKAGE_KEYS}
            return json.dumps(rest | theirs, indent=2) + "\n"
        return "\n".join([_SECTIONS.sub("", self.text(path)), *_SECTIONS.findall(other.text(path))])

    def test_settings(self, path: str) -> list[object]:
        name = posixpath.basename(path)
        if name not in _SHARED_FILES:
            return []
        if name == "package.json":
            return [(key, value) for key, value in sorted(self._package(path).items()) if key in _PACKAGE_KEYS]
        return [section.split() for section in _SECTIONS.findall(self.text(path))]

    def _package(self, path: str) -> dict[str, object]:
        with contextlib.suppress(ValueError):
            if isinstance(package := json.loads(self.text(path)), dict):
                return package
        return {}

    def run_by(self, script: str, seen: set[str], dir: str = "") -> Iterator[str]:
        """The files that a shell script names, and those that the scripts among them name in turn."""
        words = _words(script)
        # After `cd sub` or `make -C sub`, a name may be relative to any directory that was named.
        dirs = {"", dir, *(word for flag, word in itertools.pairwise(words) if flag in ("cd", "-C", "--prefix"))}
        names = {name for word in words for name in _files_meant(word)}
        for path in sorted({posixpath.normpath(posixpath.join(dir, name)) for dir in dirs for name in names}):
            if path in self.files and path not in seen:
                seen.add(path)
                if posixpath.basename(path) not in _SHARED_FILES:
                    yield path
                yield from self.run_by(self.commands_in(path), seen, posixpath.dirname(path))

    def commands_in(self, path: str) -> str:
        name, text = posixpath.basename(path), self.text(path)
        if name == "package.json":
            scripts = self._package(path).get("scripts")
            return "\n".join(map(str, scripts.values())) if isinstance(scripts, dict) else ""
        is_script = name.endswith((".sh", ".bash", ".mk")) or _SHELL_SCRIPT.match(text) or self.files[path].mode == LINK
        return text if is_script or any(name in names for names in _READS.values()) else ""


def _has_changed_own_tests(before: Tree, after: Tree, path: str) -> bool:
    if not inline_tests.may_hold(path):
        return False
    versions = path, before.text(path), after.text(path)
    return inline_tests.has_changed_blocks(*versions) or inline_tests.has_lost_examples(*versions)


def _words(script: str) -> list[str]:
    """Near enough to a shell's words. A quoted one counts whole, for its spaces, and in parts, for `sh -c`."""
    words = re.findall(r"""[^\s;&|()<>=:'"`]+""", script)
    with contextlib.suppress(ValueError):
        words += shlex.split(script)
    return words


def _files_meant(word: str) -> Iterator[str]:
    word = word.lstrip("@")  # Make's mark for a quiet command.
    yield re.sub(r"^(\$\{?\w+\}?)?/", "", word)  # As in "$ROOT"/check.sh.
    module = word.replace(".", "/")
    if not word.startswith((".", "-")):  # As in `python -m tools.check`.
        yield from (f"{module}.py", f"{module}/__main__.py")
    yield from _READS.get(word, ())
    if word in _PACKAGE_MANAGERS:
        yield "package.json"
