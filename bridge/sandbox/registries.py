"""The package registries that the person's tools are set to, and the logins that a set-up needs for them."""

import glob
import netrc
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from bridge.sandbox import credentials, git_settings
from bridge.sandbox.caches import go_settings
from bridge.sandbox.places import expanded, table, text_of, toml_of, without_comments
from store.files import write_atomically
from store.pairs import top_of, up_to_work_tree

PUBLIC = """
    pypi.org files.pythonhosted.org conda.anaconda.org repo.anaconda.com registry.npmjs.org registry.yarnpkg.com
    repo.yarnpkg.com jsr.io npm.jsr.io crates.io index.crates.io static.crates.io proxy.golang.org sum.golang.org
    rubygems.org index.rubygems.org repo.maven.apache.org repo1.maven.org plugins.gradle.org
    plugins-artifacts.gradle.org api.nuget.org repo.packagist.org repo.hex.pm pub.dev
"""
_PERSONS_FILES = """
    ~/.npmrc $NPM_CONFIG_USERCONFIG $npm_config_userconfig $XDG_CONFIG_HOME/pnpm/rc $XDG_CONFIG_HOME/pnpm/auth.ini
    ~/.yarnrc ~/.yarnrc.yml ~/.bunfig.toml /etc/pip.conf ~/.pip/pip.conf $XDG_CONFIG_HOME/pip/pip.conf
    $SETTINGS/pip/pip.conf $PIP_CONFIG_FILE /etc/uv/uv.toml $XDG_CONFIG_HOME/uv/uv.toml $UV_CONFIG_FILE
    $XDG_DATA_HOME/uv/credentials/credentials.toml $POETRY_CONFIG_DIR/config.toml $POETRY_CONFIG_DIR/auth.toml
    $SETTINGS/pdm/config.toml ~/.condarc $CARGO_HOME/config.toml $CARGO_HOME/config $CARGO_HOME/credentials.toml
    $CARGO_HOME/credentials $SETTINGS/go/env ~/.m2/settings.xml $GRADLE_USER_HOME/gradle.properties ~/.gemrc
    ~/.bundle/config ~/.nuget/NuGet/NuGet.Config $XDG_CONFIG_HOME/composer/auth.json ~/.composer/auth.json
"""
_PROJECTS_FILES = ".npmrc .yarnrc .yarnrc.yml bunfig.toml uv.toml Pipfile .cargo/config.toml Gemfile"
# Those for publishing, such as UV_PUBLISH_TOKEN, are not among them.
_VARIABLE = re.compile(
    r"PIP_(EXTRA_)?INDEX_URL|PIP_FIND_LINKS|UV_(DEFAULT_|EXTRA_)?INDEX(_\w+)?|UV_FIND_LINKS|PDM_PYPI_\w+|GOPROXY"
    r"|POETRY_(HTTP_BASIC|REPOSITORIES)_\w+|P?NPM_CONFIG_(.*REGISTRY|.*_AUTH.*|.*_PASSWORD)|YARN_(NPM_\w+|REGISTRY)"
    r"|BUN_CONFIG_(REGISTRY|TOKEN)|COREPACK_NPM_\w+|CARGO_REGISTRIES_\w+|BUNDLE_\w+__\w+|COMPOSER_AUTH",
    re.I,
)
_PROXY_VARIABLE = re.compile(r"(HTTPS?|ALL)_PROXY", re.I)
_HOST = re.compile(r"\bhttps?://(?:[^\s/]*@)?((?:\w[\w.-]*|\[[\d:a-f]+\])(?::\d{1,5})?)", re.I)
_REFERENCE = re.compile(r"\$\{?(?:env\.)?([A-Za-z_]\w*)")
_LOGIN = re.compile(
    r"""(?:token|password|_auth|AuthIdent|secret|BUNDLE_\w+__COM)["']?[ \t]*[=:>][ \t]*["']?(?:Bearer |Basic )?+"""
    r"""(?![$"'])([^\s"'<,]+)""",
    re.I,
)
# GitLab's registry takes its token as a header.
_HEADER = re.compile(r"<name>[\w-]*(?:Token|Authorization)</name>\s*<value>(?:Bearer |Basic )?+([^$<][^<]*)", re.I)
_MAVENS_LOGINS = re.compile(r"<!--.*?-->|<(servers|[\w.-]*(?:token|password|passphrase|secret))>.*?</\1>", re.I | re.S)
# How a tool is led to a copy of its settings: the variable, and the copy's path from where that points.
_COPIES = {
    ".npmrc": ("npm_config_userconfig", ""),
    "pip.conf": ("PIP_CONFIG_FILE", ""),
    "uv.toml": ("XDG_CONFIG_DIRS", "uv/uv.toml"),
}


class Registries(NamedTuple):
    """`hosts` may each have a port. Only a set-up gets the `files` that hold a login, and the secret `variables`."""

    hosts: list[str]
    files: list[str]
    variables: list[str]


def read(project: str | None, environ: Mapping[str, str]) -> Registries:
    """`project` is the person's own directory, or None where an agent may have written its settings."""
    files = {path: without_comments(text_of(path)) for path in _persons_files(environ)}
    names = [name for name in environ if _VARIABLE.fullmatch(name)]
    texts = [*files.values(), *(_of_project(project) if project else ())]
    names += [name for text in texts for name in _REFERENCE.findall(text) if name in environ]
    hosts = hosts_in(" ".join([*texts, *(environ[name] for name in names)]))
    hosts += re.findall(r"(?:^|,)([^,/]+\.[^,/]+)", go_settings(environ).get("GOPRIVATE", ""))
    names += filter(_PROXY_VARIABLE.fullmatch, environ)
    return Registries(
        hosts=hosts,
        files=[path for path in files if any(_logins_in(text_of(path)))],
        variables=[name for name in credentials.secret_variables(environ) if name in names],
    )


def hosts_in(text: str) -> list[str]:
    return list(dict.fromkeys(host.lower() for host in _HOST.findall(text)))


def logins(project: str, environ: Mapping[str, str]) -> set[str]:
    """The passwords and tokens in files that some confined command can read."""
    found = {login for path in _persons_files(environ) for login in _logins_in(text_of(path))}
    repository = git_settings.directories(top_of(project))[1]
    for path in git_settings.all_files(repository, environ):
        found |= {*git_settings.logins_in(text_of(path))}
    return found | {password for _, _, password in _netrc(environ).values() if password}


def stand_ins(registries: Registries, dir: str, environ: Mapping[str, str]) -> dict[str, str]:
    """Variables by which a tool without the logins still knows its registry. Otherwise it would turn to the public
    one, or find its lock file out of date. The copies that they name are made in `dir`."""
    values = {name: environ[name] for name in registries.variables}
    stripped = {name: credentials.without_logins(value) for name, value in values.items()}
    variables = {name: value for name, value in stripped.items() if value != values[name]}
    # Yarn refuses to run while a variable that its settings name is unset.
    variables |= {name: "" for name in values if name not in variables and not _VARIABLE.fullmatch(name)}
    for path, (variable, inside) in _to_copy(registries.files, environ):
        variables[variable] = os.path.join(dir, variable.lower())
        copy = os.path.normpath(os.path.join(variables[variable], inside))
        lines = credentials.without_logins(text_of(path)).splitlines(keepends=True)
        os.makedirs(os.path.dirname(copy), 0o700, exist_ok=True)
        write_atomically(copy, "".join(line for line in lines if not _LOGIN.search(line)).encode(), durable=False)
    return variables


def _to_copy(hidden: list[str], environ: Mapping[str, str]) -> Iterator[tuple[str, tuple[str, str]]]:
    yield from ((path, _COPIES[name]) for path in hidden if (name := os.path.basename(path)) in _COPIES)
    # Poetry does not start beside a hidden `auth.toml`, so it gets a directory with its other settings alone.
    if (poetrys := expanded("$POETRY_CONFIG_DIR", environ)) in map(os.path.dirname, hidden):
        yield os.path.join(poetrys, "config.toml"), ("POETRY_CONFIG_DIR", "config.toml")


def maven_options(registries: Registries, dir: str, environ: Mapping[str, str]) -> str:
    """Maven does not start if its settings are hidden. So it gets a home in `dir`, whose settings lack the logins."""
    if (theirs := expanded("~/.m2/settings.xml", environ)) not in registries.files:
        return ""
    os.makedirs(ours := os.path.join(dir, "maven", ".m2"), 0o700, exist_ok=True)
    for entry in os.scandir(os.path.dirname(theirs)):
        if not entry.name.startswith("settings"):
            with suppress(FileExistsError):
                os.symlink(entry.path, os.path.join(ours, entry.name))
    text = _MAVENS_LOGINS.sub("", credentials.without_logins(text_of(theirs)))
    write_atomically(os.path.join(ours, "settings.xml"), text.encode(), durable=False)
    return f" -Duser.home={os.path.dirname(ours)}"


def netrc_path(environ: Mapping[str, str]) -> str:
    return environ.get("NETRC") or expanded("~/.netrc", environ)


def netrc_for(hosts: list[str], environ: Mapping[str, str]) -> str:
    """The person's `.netrc`, with these hosts alone."""

    def word(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"' if re.search(r'[\s"\\]', text) or not text else text

    names = {re.sub(r":\d+$", "", host) for host in hosts}
    entries = [(host, login, password) for host, (login, _, password) in _netrc(environ).items() if host in names]
    return "".join("machine {} login {} password {}\n".format(*map(word, entry)) for entry in entries)


def _netrc(environ: Mapping[str, str]) -> dict[str, tuple[str, str, str]]:
    try:
        return netrc.netrc(netrc_path(environ)).hosts
    except (OSError, ValueError, netrc.NetrcParseError):
        return {}


def _persons_files(environ: Mapping[str, str]) -> list[str]:
    return [path for place in _PERSONS_FILES.split() if os.path.isfile(path := expanded(place, environ))]


def _of_project(project: str) -> Iterator[str]:
    for dir in up_to_work_tree(project):
        yield from (without_comments(text_of(os.path.join(dir, name))) for name in _PROJECTS_FILES.split())
        for name in glob.iglob("requirements*.txt", root_dir=dir):
            yield from re.findall(r"(?m)^(?:-i|-f|--(?:extra-)?index-url|--find-links)\b.*", text_of(f"{dir}/{name}"))
        tools = table(toml_of(os.path.join(dir, "pyproject.toml")), "tool")
        yield str([value for key, value in table(tools, "uv").items() if re.search("index|find-links", key)])
        yield str([table(tools, tool).get("source") for tool in ("poetry", "pdm")])


def _logins_in(text: str) -> list[str]:
    in_urls = (login for login in credentials.logins_in_urls(text) if login[0] != "$")  # `$NAME` is no secret itself.
    return [*in_urls, *_LOGIN.findall(text), *_HEADER.findall(text)]
