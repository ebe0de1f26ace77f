"""Leading a worktree's commands away from the person's checkout, and from the Python environments that serve it."""

import glob
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping

from bridge.sandbox.places import expanded, table, text_of, toml_of
from bridge.sandbox.policy import is_within
from bridge.sandbox.site import Site

_PATH_VARIABLES = ("PATH", "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH")
_START_UP = os.path.join(os.path.dirname(__file__), "python_start_up")
# Then each worktree's environment is its own, and goes with it.
_IN_THE_TREE = {
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    "POETRY_VIRTUALENVS_CREATE": "true",
    "PIPENV_VENV_IN_PROJECT": "1",
}


def variables(site: Site, environ: Mapping[str, str]) -> dict[str, str | None]:
    """Those to change, with None for one to unset."""
    if not site.in_worktree:
        return _keeping_poetrys(environ)
    changes: dict[str, str | None] = {**_IN_THE_TREE, "HATCH_DATA_DIR": os.path.join(site.caches, "hatch-data")}
    given = {name: environ[name].split(os.pathsep) for name in _PATH_VARIABLES if name in environ}
    paths = {name: [site.turned(path) for path in value] for name, value in given.items()}
    # For where no sandbox can show the worktree in the checkout's place.
    if editable := _editable_paths(site, environ):
        changes["AGENTBRIDGE_EDITABLE"] = json.dumps(editable)
        paths["PYTHONPATH"] = [_START_UP, *paths.get("PYTHONPATH", [])]
    if any(not is_within(path, site.top) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") for path in paths.get(name, ())):
        # Their active environment still serves, until a set-up makes one. Poetry installs in any but conda's `base`.
        paths["PATH"] = [os.path.join(site.dir, ".venv", "bin"), *paths.get("PATH", os.defpath.split(os.pathsep))]
        changes |= {"CONDA_DEFAULT_ENV": "base"} if "CONDA_PREFIX" in paths else {}
    changes |= {name: os.pathsep.join(value) for name, value in paths.items() if value != given.get(name)}
    for active in paths.get("VIRTUAL_ENV", ()):
        changes |= {} if is_within(active, site.top) and os.path.isdir(active) else {"VIRTUAL_ENV": None}
    for shared in filter(os.path.isabs, paths.get("UV_PROJECT_ENVIRONMENT", ())):
        changes |= {} if is_within(shared, site.top) else {"UV_PROJECT_ENVIRONMENT": None}
    return changes


def installed_in(site: Site) -> Iterator[str]:
    """The packages in the checkout. The agents' own programs may be among them."""
    for dir in {site.checkout, site.pair.cwd}:
        yield os.path.join(dir, "node_modules")
        for marker in glob.iglob("*/pyvenv.cfg", root_dir=dir, include_hidden=True):
            yield os.path.join(dir, os.path.dirname(marker))


def imported_in(site: Site) -> Iterator[str]:
    """Where, in the worktree, the checkout's own environments would find its editable installs."""
    for prefix in installed_in(site):
        for packages in glob.iglob(f"{glob.escape(prefix)}/lib/python*/*-packages"):
            yield from (site.turned(path) for path in _named_in(packages) if site.turned(path) != path)


def _keeping_poetrys(environ: Mapping[str, str]) -> dict[str, str | None]:
    """It keeps its environments in its cache, and work in the person's directory needs theirs."""
    settings = toml_of(expanded("$POETRY_CONFIG_DIR/config.toml", environ))
    cache = environ.get("POETRY_CACHE_DIR") or settings.get("cache-dir") or "$CACHES/pypoetry"
    theirs = expanded(f"{cache}/virtualenvs", environ)
    is_set = "POETRY_VIRTUALENVS_PATH" in environ or "path" in table(settings, "virtualenvs")
    return {} if is_set or not os.path.isdir(theirs) else {"POETRY_VIRTUALENVS_PATH": theirs}


def _editable_paths(site: Site, environ: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """For each site-packages at hand that imports from the checkout: those directories, and the worktree's."""
    prefixes = {os.path.dirname(os.path.normpath(dir)) for dir in environ.get("PATH", "").split(os.pathsep)}
    prefixes |= {expanded(place, environ) for place in ("$VIRTUAL_ENV", "$CONDA_PREFIX", "~/.local")}
    outside = (prefix for prefix in sorted(prefixes) if os.path.isabs(prefix) and site.turned(prefix) == prefix)
    found = {}
    for prefix, inside in itertools.product(outside, ("lib", "versions/*/lib")):  # The second is pyenv's.
        for packages in glob.iglob(f"{glob.escape(prefix)}/{inside}/python*/*-packages"):
            if turned := {path: site.turned(path) for path in _named_in(packages) if site.turned(path) != path}:
                found[os.path.realpath(packages)] = turned
    return found


def _named_in(packages: str) -> Iterator[str]:
    for name in glob.iglob("*.pth", root_dir=packages):
        yield from re.findall(r"(?m)^/.*\S", text_of(os.path.join(packages, name)))
    for name in glob.iglob("__editable__*finder.py", root_dir=packages):
        for mapping in re.findall(r"(?m)^MAPPING\b.*", text_of(os.path.join(packages, name))):
            for module, path in re.findall(r"'([\w.]+)': '(/[^']*)'", mapping):
                yield os.path.normpath(os.path.join(path, *[os.pardir] * len(module.split("."))))
