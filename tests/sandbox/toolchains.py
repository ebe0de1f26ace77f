"""A small project for each toolchain, with the person's settings for its index, and two pieces of work on it.

Each project depends on the package `one`. The second piece of work needs `two` as well. Its first test prints
its environment, as a careless test does.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.harness import programs
from tests.harness.package_index import TOKEN


class Project(NamedTuple):
    files: dict[str, str]
    home: dict[str, str]
    setup: str
    test: str
    passed: str  # What the test runner prints then.
    first: dict[str, str]
    second: dict[str, str]


def install(sandbox, *names):
    for name in names:
        (sandbox.bin / name).symlink_to(Path(programs.require(name)).resolve())


def install_pinned(sandbox, path):
    if not (program := Path(sys.prefix, path)).exists():
        programs.unavailable(f"{program.name} is missing: run `make toolchains`")
    (sandbox.bin / program.name).symlink_to(program.resolve())


def python(sandbox, index):
    (sandbox.bin / "python3").symlink_to(os.path.realpath(sys.executable))
    for name in ("pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        index.add_installed_wheel(name)
    index.add_wheel("colorama", {})  # The lock file is for Windows too.
    index.add_wheel("one", {"one.py": "VALUE = 1\n"})
    index.add_wheel("two", {"two.py": "VALUE = 2\n"})


def python_work(name, package, value, more="", dir="src/calc"):
    test = f"import os\nfrom calc.{name} import VALUE\n\ndef test_it():\n    {more}\n    assert VALUE == {value}\n"
    return {f"{dir}/{name}.py": f"from {package} import VALUE\n", f"tests/test_{name}.py": test}


def uv(sandbox, index):
    install(sandbox, "uv")
    python(sandbox, index)
    environment = sandbox.project / ".venv"  # The person has it active.
    sandbox.env |= {"VIRTUAL_ENV": str(environment), "PATH": f"{environment}/bin{os.pathsep}{sandbox.env['PATH']}"}

    def manifest(*packages):
        project = (
            f'[project]\nname = "calc"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = {list(packages)}\n'
        )
        tools = '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
        tools += '[tool.pytest.ini_options]\naddopts = "-s"\n'
        return {"pyproject.toml": f'{project}[dependency-groups]\ndev = ["pytest"]\n{tools}'}

    settings = f'python-downloads = "never"\n[[index]]\nurl = "http://me:{TOKEN}@{index.host}/pypi"\ndefault = true\n'
    return Project(
        files=manifest("one") | python_work("base", "one", 1, "print(os.environ)") | {"src/calc/__init__.py": ""},
        home={".config/uv/uv.toml": settings},
        setup="uv sync",
        test="uv run pytest -q",
        passed=" passed in ",
        first=python_work("first", "one", 1),
        second=python_work("second", "two", 2) | manifest("one", "two"),
    )


def poetry(sandbox, index):
    install_pinned(sandbox, "poetry/bin/poetry")
    python(sandbox, index)
    (sandbox.bin / "python").symlink_to(os.path.realpath(sys.executable))
    manifest = '[project]\nname = "calc"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["one", "pytest"]\n'
    manifest += f'[[tool.poetry.source]]\nname = "own"\nurl = "http://{index.host}/pypi"\n'
    return Project(
        files={"pyproject.toml": manifest, "src/calc/__init__.py": ""} | python_work("base", "one", 1),
        home={".config/pypoetry/auth.toml": f'[http-basic.own]\nusername = "me"\npassword = "{TOKEN}"\n'},
        setup="poetry install",
        test="poetry run pytest -q",
        passed=" passed in ",
        first=python_work("first", "one", 1),
        second=python_work("second", "two", 2),
    )


def pip(sandbox, index):
    python(sandbox, index)
    settings = f"[global]\nindex-url = http://me:{TOKEN}@{index.host}/pypi\ndisable-pip-version-check = true\n"
    return Project(
        files={"requirements.txt": "one\npytest\n"} | python_work("base", "one", 1, dir="calc"),
        home={".config/pip/pip.conf": settings},
        setup="true",
        test=".venv/bin/python -m pytest -q",
        passed=" passed in ",
        first=python_work("first", "one", 1, dir="calc"),
        second=python_work("second", "two", 2, dir="calc") | {"requirements.txt": "one\npytest\ntwo\n"},
    )


def npm(sandbox, index):
    install(sandbox, "npm")
    index.add_npm("one", "module.exports = 1\n")
    index.add_npm("two", "module.exports = 2\n")

    def manifest(*packages, **scripts):
        fields = {"scripts": {"test": "node --test --test-reporter=tap"} | scripts}
        return {"package.json": json.dumps({"name": "calc", "dependencies": dict.fromkeys(packages, "1.0.0")} | fields)}

    def work(name, package, value, more=""):
        test = f"{more}; require('node:assert').equal(require('./{name}'), {value})"
        return {
            f"{name}.js": f"module.exports = require('{package}')\n",
            f"{name}.test.js": f"require('node:test')('{name}', () => {{ {test} }})\n",
        }

    settings = f"registry=http://{index.host}/npm/\n//{index.host}/npm/:_authToken={TOKEN}\n"
    return Project(
        files=manifest("one") | work("base", "one", 1, "console.log(process.env)"),
        home={".npmrc": f"{settings}audit=false\nupdate-notifier=false\n"},
        setup="npm install",
        test="npm test",
        passed="# fail 0",
        first=work("first", "one", 1),
        second=work("second", "two", 2) | manifest("one", "two", postinstall="env; cat ~/.npmrc; true"),
    )


def pnpm(sandbox, index):
    install_pinned(sandbox, "pnpm/node_modules/.bin/pnpm")
    project = npm(sandbox, index)
    second = {name: text for name, text in project.second.items() if name != "package.json"}
    return project._replace(setup="pnpm install", test="pnpm test", second=second)


def cargo(sandbox, index):
    """Its tests are inside the source, and the second piece of work changes what the first test expects."""
    root = subprocess.check_output([programs.require("rustc"), "--print", "sysroot"], text=True).strip()
    for name in ("cargo", "rustc", "rustdoc"):
        (sandbox.bin / name).symlink_to(Path(root, "bin", name))
    index.add_crate("one", "pub const VALUE: u8 = 1;")
    index.add_crate("two", "pub const VALUE: u8 = 2;")

    def work(package, value):
        test = f"#[cfg(test)]\nmod tests {{\n    #[test]\n    fn it() {{ assert_eq!(super::VALUE, {value}); }}\n}}\n"
        return {"src/lib.rs": f"pub use {package}::VALUE;\n\n{test}"}

    manifest = '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\none = "1"\n'
    settings = (
        f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+http://{index.host}/cargo/"\n'
    )
    return Project(
        files={"Cargo.toml": manifest} | work("one", 1),
        home={
            ".cargo/config.toml": settings,
            ".cargo/credentials.toml": f'[registry]\ntoken = "{TOKEN}"\n',
        },
        setup="cargo fetch",
        test="cargo test",
        passed="test result: ok. 1 passed",
        first={},
        second=work("two", 2),
    )


def go(sandbox, index):
    install(sandbox, "go")
    index.add_go("example.com/one", "package one\n\nconst Value = 1\n")
    index.add_go("example.com/two", "package two\n\nconst Value = 2\n")

    def work(name, package, value, logged="os.Args"):
        test = f"func Test{name}(t *testing.T) {{ t.Log({logged}); if {name} != {value} {{ t.Fail() }} }}\n"
        return {
            f"{name.lower()}.go": f'package calc\n\nimport "example.com/{package}"\n\nconst {name} = {package}.Value\n',
            f"{name.lower()}_test.go": f'package calc\n\nimport ("os"; "testing")\n\n{test}',
        }

    settings = f"GOPROXY=http://{index.host}/go\nGOSUMDB=off\nGOTOOLCHAIN=local\nCGO_ENABLED=0\n"
    settings += "GOFLAGS=-modcacherw -vet=off -gcflags=all=-l\n"  # The last two shorten the first build.
    folder = "Library/Application Support" if sys.platform == "darwin" else ".config"
    return Project(
        files={"go.mod": "module calc\n\ngo 1.19\n"} | work("Base", "one", 1, "os.Environ()"),
        home={f"{folder}/go/env": settings, f"{folder}/go/telemetry/mode": "off"},
        setup="go mod tidy",
        test="go test -v ./...",
        passed="ok  \tcalc",
        first=work("First", "one", 1),
        second=work("Second", "two", 2),
    )
