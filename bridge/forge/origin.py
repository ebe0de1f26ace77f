"""Which repository a project's `origin` is, and the token for its forge. These block, and contact no forge."""

import contextlib
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from bridge.config import forges
from bridge.forge import programs
from bridge.forge.errors import refused
from bridge.system.environment import GITHUB_KEYS
from bridge.worktree.errors import TreeError
from bridge.worktree.git import Git
from protocol.errors import Refused
from protocol.forge import Repository

_SCP = re.compile(r"(?:[^@/]+@)?(?P<host>\[[\da-fA-F:]+\]|[\w.-]+):(?!//)(?P<path>.+)")
_NAME = re.compile(r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+", re.ASCII)
_ISSUE_URL = re.compile(r"(https?://[^\s?#]+)/issues/([0-9]{1,9})/?(?:[?#]\S*)?")
_GITHUB_HOSTS = ("github.com", "www.github.com", "ssh.github.com")


class Remote(NamedTuple):
    host: str
    path: str
    web: str = ""  # The whole address, unless it is reached by SSH.


class Token(NamedTuple):
    value: str
    source: str

    def __repr__(self) -> str:
        return f"the token from {self.source}"


def parse(url: str) -> Remote | None:
    """None for a path, or whatever else is on no host."""
    url = url.rstrip("/").removesuffix(".git")
    if found := _SCP.fullmatch(url):
        return Remote(found["host"].strip("[]").lower(), found["path"].strip("/"))
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.scheme in ("http", "https", "ssh", "git+ssh", "ssh+git", "git"):
            web = forges.spelled(url) if parts.scheme.startswith("http") else ""
            return Remote(parts.hostname, parts.path.strip("/"), web)
    return None


def match(remote: Remote, addresses: Collection[str]) -> Repository | None:
    if remote.host in _GITHUB_HOSTS:
        found = [Repository(forges.GITHUB, remote.path)]
    elif remote.web:
        below = (address for address in addresses if remote.web.startswith(f"{address}/"))
        found = [Repository(address, remote.web.removeprefix(f"{address}/")) for address in below]
    else:  # SSH has a port of its own, and knows of no sub-path.
        found = [Repository(address, remote.path) for address in addresses if urlsplit(address).hostname == remote.host]
    found = [repository for repository in found if _NAME.fullmatch(repository.name)]
    if len(found) > 1:
        raise refused(f"You have added several forges on {remote.host}. Give `origin` the web address of its own.")
    return found[0] if found else None


def locate(project: str, environ: Mapping[str, str]) -> Repository:
    git = Git(project)
    try:
        written = git.line("config", "--get", "remote.origin.url", may_fail=True)
        # `insteadOf` may spell out a short name, or lead to a mirror.
        urls = [written, git.line("remote", "get-url", "origin")] if written else []
    except TreeError as error:
        raise refused(str(error)) from None
    if not urls:
        raise refused("This project has no remote named origin. Add it with `git remote add origin URL`.")
    addresses, remotes = named(environ), [remote for url in dict.fromkeys(urls) if (remote := parse(url))]
    for remote in remotes:
        if found := match(remote, addresses) or match(_without_alias(remote, project, environ), addresses):
            return found
    if not remotes or not _NAME.fullmatch("/".join(remotes[-1].path.split("/")[-2:])):
        raise refused("The remote origin is on no forge. Set it with `git remote set-url origin URL`.")
    host, _, web = remotes[-1]
    if web.startswith("http:") and not forges.is_loopback(host):
        raise refused(f"The remote origin is plain HTTP, which would show your token. Use https://{host}, or SSH.")
    raise refused(_unknown(web.rsplit("/", 2)[0] or f"https://{host}"))


def _without_alias(remote: Remote, project: str, environ: Mapping[str, str]) -> Remote:
    """People with two accounts name each in ~/.ssh/config. `ssh -G` only reads that."""
    settings = "" if remote.web else programs.answer_of(["ssh", "-G", "--", remote.host], project, environ)
    found = re.search(r"(?m)^hostname (\S+)", settings)
    return remote._replace(host=found[1]) if found else remote


def _unknown(address: str) -> str:
    return f"No token goes to {address} until you name it: `abg forge add {address} --key VARIABLE`."


def named(environ: Mapping[str, str]) -> dict[str, str]:
    try:
        return forges.load(environ)
    except Refused as refusal:
        raise refused(str(refusal)) from None


def token_for(address: str, project: str, environ: Mapping[str, str]) -> Token:
    """Only github.com's comes from `gh`, which would hand out GH_ENTERPRISE_TOKEN for any other host at all."""
    variable = named(environ).get(address)
    if not variable and address != forges.GITHUB:
        raise refused(_unknown(address))
    names = [variable] if variable else GITHUB_KEYS
    token = next((Token(value, name) for name in names if (value := environ.get(name, "").strip())), None)
    if not token and not variable:
        quiet = {**environ, "GH_TELEMETRY": "0", "GH_NO_UPDATE_NOTIFIER": "1"}
        value = programs.answer_of(["gh", "auth", "token", "--hostname", "github.com"], project, quiet)
        token = Token(value, "`gh auth token`") if value else None
    if not token:
        remedy = f"Export {variable}" if variable else "Run `gh auth login` or export GH_TOKEN"
        raise refused(f"There is no token for {address}, and none is ever stored. {remedy}, and run the command again.")
    if not re.fullmatch(r"[!-~]+", token.value):
        raise refused(f"What {token.source} gives is no token, as it has spaces or odd characters. Copy it again.")
    return token


def issue_number(word: str, repository: Repository) -> int | None:
    """None if the word is not the address of an issue of this repository."""
    with contextlib.suppress(ValueError):
        if (found := _ISSUE_URL.fullmatch(word)) and forges.spelled(found[1]).lower() == repository.url.lower():
            return int(found[2])
    return None
