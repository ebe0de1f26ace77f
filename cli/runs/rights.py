"""What the flags that widen the sandbox may hold, and what the person is told of it."""

import os
import re
import stat
from collections.abc import Iterator
from urllib.parse import urlsplit

from bridge.sandbox import credentials
from bridge.sandbox.policy import LOOPBACK, LOWEST_PORT
from bridge.system.environment import CLAUDE_SESSION, forge_keys
from protocol.errors import Refused
from protocol.events.agents import Access


def path(given: str) -> str:
    return os.path.abspath(os.path.expanduser(given))


def variable(given: str) -> str:
    name, equals, _ = given.partition("=")
    if equals:
        raise Refused("usage", f"--env takes only a name, so that no value is logged. Export {name} first.")
    if name not in os.environ:
        raise Refused("usage", f"--env names {name!r}, which is not set here. Export it first.")
    if name in forge_keys(os.environ):
        raise Refused("usage", f"{name} holds a forge's token, which no agent or check gets. Pass another token.")
    return name


def service(given: str) -> str:
    host, _, port = given.rpartition(":")
    if host.strip("[]") in ("", *LOOPBACK) and re.fullmatch(r"[0-9]{1,5}", port) and int(port) < 2**16:
        if int(port) < LOWEST_PORT:
            raise Refused(
                "usage", f"--service cannot open a port below {LOWEST_PORT}. Move the server, or use --network."
            )
        return str(int(port))
    if os.path.exists(socket := path(given)) and stat.S_ISSOCK(os.stat(socket).st_mode):
        return socket
    raise Refused(
        "usage",
        f"--service needs a port of this machine, such as 5432, or the path of a running server's socket. {given!r} "
        "is neither. For a server elsewhere, use --network.",
    )


def host(given: str) -> str:
    """A whole URL will do."""
    try:
        address = urlsplit(given if "://" in given else f"//{given}").netloc.rpartition("@")[2].lower()
    except ValueError:
        address = ""
    if not re.fullmatch(r"((\*\.)?\w[\w.-]*|\[[\d:a-f]+\])(:\d{1,5})?", address, re.ASCII):
        shown = credentials.without_logins(given)
        raise Refused("usage", f"--allow-host needs a host, such as github.com or *.example.com, and not {shown!r}.")
    return address


def described(access: Access) -> str:
    wider = [
        *(["with the network"] if access.network else []),
        *access.writable,
        *(f"the service {'on port' if each.isdigit() else 'at'} {each}" for each in access.services),
        *(f"the host {each}" for each in access.hosts),
        *(f"${name}" for name in access.env),
        *(["one check at a time"] if access.serial_checks else []),
    ]
    return ", ".join([access.permissions, *wider])


def withheld(access: Access) -> Iterator[str]:
    """Name the withheld variables, but for the agents' own keys, which nobody expects a check to get."""
    names = credentials.secret_variables(os.environ, (*access.env, *credentials.AGENTS_KEYS))
    unpassable = {*CLAUDE_SESSION, *forge_keys(os.environ)}
    if names := [name for name in names if name not in unpassable]:
        yield f"Withheld from checks and the agents' commands, as secret: {', '.join(names)}. `--env NAME` passes one."
