"""A project's own caches. They start with links to what the person has downloaded, which stays read-only."""

import contextlib
import glob
import os
import re
import sys
from collections.abc import Mapping

from bridge.sandbox.places import expanded, make_own_directory, text_of
from bridge.sandbox.site import Site

# Each variable, with its directory among the caches. Most tools need only the first, unless the person has set theirs.
_DIRECTORIES = {
    "XDG_CACHE_HOME": "",
    "UV_CACHE_DIR": "uv",
    "UV_PYTHON_INSTALL_DIR": "uv-python",
    "UV_TOOL_DIR": "uv-tools",
    "PIP_CACHE_DIR": "pip",
    "POETRY_CACHE_DIR": "pypoetry",
    "PDM_CACHE_DIR": "pdm",
    "PIPENV_CACHE_DIR": "pipenv",
    "HATCH_CACHE_DIR": "hatch",
    "VIRTUALENV_OVERRIDE_APP_DATA": "virtualenv",
    "PRE_COMMIT_HOME": "pre-commit",
    "npm_config_cache": "npm",
    "pnpm_config_store_dir": "pnpm-store",
    "pnpm_config_cache_dir": "pnpm",
    "pnpm_config_state_dir": "pnpm-state",
    "PNPM_HOME": "pnpm-home",
    "COREPACK_HOME": "node/corepack",
    "YARN_GLOBAL_FOLDER": "yarn-berry",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go/pkg/mod",
    "GOLANGCI_LINT_CACHE": "golangci-lint",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "COMPOSER_CACHE_DIR": "composer",
    "CCACHE_DIR": "ccache",
    "CLANG_MODULE_CACHE_PATH": "clang",
}
# These are left as they are if the person has set them: their browsers are there.
_BROWSERS = {
    "PLAYWRIGHT_BROWSERS_PATH": "ms-playwright",
    "PUPPETEER_CACHE_DIR": "puppeteer",
    "CYPRESS_CACHE_FOLDER": "Cypress",
}
# A directory among the caches, the person's own of that kind, and the entries there that are each one whole download.
_DOWNLOADS = (
    # uv overlooks a Python whose directory is a link. Those with no patch version are its own links.
    ("uv-python", "$UV_PYTHON_INSTALL_DIR", "*-*.*.*-*/*"),
    ("ms-playwright", "$CACHES/ms-playwright", "*-*"),
    ("puppeteer", "~/.cache/puppeteer", "*/*"),
    ("Cypress", "$CACHES/Cypress", "*"),
    ("electron", "$CACHES/electron", "*"),
    ("node-gyp", "$CACHES/node-gyp", "*"),
    ("prisma", "~/.cache/prisma", "*/*/*"),
    ("node/corepack", "$XDG_CACHE_HOME/node/corepack", "v1/*/*"),
    ("huggingface", "$XDG_CACHE_HOME/huggingface", "hub/*--*"),
    ("torch", "$XDG_CACHE_HOME/torch", "hub/checkpoints/*"),
    ("whisper", "$XDG_CACHE_HOME/whisper", "*"),
    ("cargo", "$CARGO_HOME", "config*"),
    ("cargo", "$CARGO_HOME", "credentials*"),
    ("cargo", "$CARGO_HOME", "bin/*"),
    ("cargo", "$CARGO_HOME", "registry/cache/*/*.crate"),
    ("gradle", "$GRADLE_USER_HOME", "gradle.properties"),
    ("gradle", "$GRADLE_USER_HOME", "init.*"),
    ("gradle", "$GRADLE_USER_HOME", "jdks/*"),
    ("nuget", "~/.nuget/packages", "*/*"),
)
# The person's variables that would win over ours, or have all worktrees build in one place.
DISPLACED = ("NPM_CONFIG_CACHE", "YARN_CACHE_FOLDER", "CARGO_TARGET_DIR")
_GO_SOURCES = ("GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOFLAGS")
_GO_PROXY = "https://proxy.golang.org,direct"


def prepare(site: Site, environ: Mapping[str, str]) -> dict[str, str]:
    """Make the caches, and return the variables that lead tools there."""
    os.makedirs(root := site.caches, 0o700, exist_ok=True)
    for name, place, pattern in _DOWNLOADS:
        theirs, ours = expanded(place, environ), os.path.join(root, name)
        for entry in glob.glob(pattern, root_dir=ours):
            _drop_if_gone(os.path.join(ours, entry))
        for entry in glob.iglob(pattern, root_dir=theirs):
            _link(os.path.join(theirs, entry), os.path.join(ours, entry))
    names = _DIRECTORIES | {name: dir for name, dir in _BROWSERS.items() if name not in environ}
    # npm warns of these two, so they are set only where they are needed.
    if any(os.path.exists(os.path.join(dir, "pnpm-lock.yaml")) for dir in (site.top, site.dir)):
        names["npm_config_store_dir"] = names["pnpm_config_store_dir"]
    if sys.platform == "darwin":
        names["npm_config_devdir"] = "node-gyp"
    variables = {name: os.path.normpath(os.path.join(root, dir)) for name, dir in names.items()}
    return variables | _settings(root, environ)


def _link(theirs: str, ours: str) -> None:
    if not os.path.lexists(ours) and make_own_directory(os.path.dirname(ours)):
        with contextlib.suppress(FileExistsError, FileNotFoundError):  # Another task is at it too.
            os.symlink(theirs, ours)


def _drop_if_gone(link: str) -> None:
    """Once the person has deleted a download, its link would be in the way of a new one."""
    if not os.path.exists(link) and os.path.realpath(dir := os.path.dirname(link)) == dir:
        with contextlib.suppress(OSError):  # Another task was quicker, or the directory holds more.
            os.unlink(link)
            os.rmdir(dir)


def _settings(root: str, environ: Mapping[str, str]) -> dict[str, str]:
    # With hard links, a patch to a package in one worktree would be in the cache, and so in every other.
    settings = {"UV_LINK_MODE": "clone" if sys.platform == "darwin" else "copy"}
    maven = f"-Dmaven.repo.local={root}/maven -Daether.connector.http.useSystemProperties=true"
    if os.path.isdir(theirs := expanded("~/.m2/repository", environ)) and " " not in theirs:
        maven += f" -Dmaven.repo.local.tail={theirs}"
    settings["MAVEN_OPTS"] = f"{environ.get('MAVEN_OPTS', '')} {maven}".lstrip()
    # Go writes in the first of these. Its modules are also a proxy, in which it finds the person's.
    settings["GOPATH"] = os.pathsep.join([os.path.join(root, "go"), expanded("$GOPATH", environ)])
    go = go_settings(environ)
    settings |= {name: go[name] for name in _GO_SOURCES if name in go}  # Their file is hidden if it holds a login.
    if os.path.isdir(modules := expanded("$GOMODCACHE/cache/download", go)):
        settings["GOPROXY"] = f"file://{modules},{go.get('GOPROXY') or _GO_PROXY}"
    return settings


def go_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment, over what `go env -w` has saved."""
    saved = text_of(environ.get("GOENV") or expanded("$SETTINGS/go/env", environ))
    return dict(re.findall(r"(?m)^(GO\w+)=(.*)", saved)) | dict(environ)
