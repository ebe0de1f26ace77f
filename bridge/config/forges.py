"""The forges that the person has named: `forges` in the user-level file. It holds a variable's name, never a token."""

import ipaddress
import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from bridge.config import sections
from bridge.system import environment, saved_environment
from protocol.errors import Refused

KEY = "forges"
GITHUB = "https://github.com"
_USUAL_PORTS = {"https": 443, "http": 80}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def spelled(url: str) -> str:
    """One spelling for each address, without a login. Raises ValueError."""
    parts = urlsplit(url)
    if parts.scheme not in _USUAL_PORTS or not re.fullmatch(r"[\w.:-]+", host := parts.hostname or "", re.ASCII):
        raise ValueError(url)
    port = "" if parts.port in (None, _USUAL_PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}{parts.path.rstrip('/')}"


def address_of(given: str) -> str:
    """The address of the forge's front page. That of its API will do. No error repeats it, as it may hold a token."""
    if re.search(r"[@?#\s]", given):
        raise Refused("usage", "A forge's address holds no login, query or space. Give it as https://git.example.com.")
    try:
        address = re.sub(r"/api/v[13]$", "", spelled(given if "://" in given else f"https://{given}"))
    except ValueError:
        raise Refused("usage", "That is no forge's address. Give it as https://git.example.com.") from None
    host = urlsplit(address).hostname or ""
    if address.startswith("http:") and not is_loopback(host):
        raise Refused("usage", f"Plain HTTP would show your token to the network. Use https://{host}, or a tunnel.")
    return GITHUB if host in ("github.com", "www.github.com", "api.github.com") else address


def variable_of(given: str) -> str:
    is_token = re.match(r"gh[pousr]_|github_pat_|[\da-f]{40}", given)
    if is_token or not re.fullmatch(r"[A-Za-z_]\w{0,63}", given, re.ASCII):
        raise Refused("usage", "--key takes the name of a variable and not its value, as in --key GITEA_TOKEN.")
    if given in (*saved_environment.STORED, *environment.CLAUDE_SECRETS, *environment.CODEX_SECRETS):
        raise Refused("usage", f"{given} has another use. Keep the token in a variable of its own.")
    return given


def load(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Each address, with the variable that holds its token."""
    path, forges = environment.user_config_path(environ), {}
    for url, entry in sections.load(path, KEY).items():
        variable = entry.get(environment.FORGE_KEY_FIELD) if isinstance(entry, dict) else None
        try:
            forges[address_of(url)] = variable_of(variable if isinstance(variable, str) else "")
        except Refused:
            example = f'"https://git.example.com": {{"{environment.FORGE_KEY_FIELD}": "GITEA_TOKEN"}}'
            raise Refused("bad_config", f"{path}: each entry of {KEY} must look like {example}.") from None
    return forges


def save(address: str, variable: str | None) -> bool:
    """Add, replace or remove one. Return whether it was there before."""
    return sections.save(KEY, address, {environment.FORGE_KEY_FIELD: variable} if variable else None)
