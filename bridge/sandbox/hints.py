"""Telling from a command's output whether the sandbox is why it failed."""

import os
import re
import shlex
import sys

from bridge.sandbox.policy import Policy

_MAYBE = "This may be the sandbox's doing:"
_NO_WRITE = re.compile(r"read-only file system|\bEROFS\b", re.I)
_NO_WRITE_ON_MAC = re.compile(r"operation not permitted|\bEPERM\b", re.I)
_NO_NETWORK = re.compile(
    r"network is unreachable|failure in name resolution|could not resolve host|name or service not known|dns error"
    r"|nodename nor servname|no such host|UnknownHostException|\b(?:ENETUNREACH|EAI_AGAIN|ENOTFOUND)\b",
    re.I,
)
_NO_SERVER = re.compile(
    r"connection refused|\bECONNREFUSED\b|couldn't connect to server|connect to the docker daemon"
    r"|connection to server on socket|server through socket|connect(?:ing)? to (?:Redis at |unix socket: )?/",
    re.I,
)


def hint(policy: Policy, command: str, output: str) -> str:
    """What to say of a failure that looks like the sandbox's doing. Empty if it does not."""
    no_write = _NO_WRITE_ON_MAC if sys.platform == "darwin" else _NO_WRITE
    if line := next(filter(no_write.search, output.splitlines()), None):
        return f"{_MAYBE} {_of_writing(line)}"
    if not policy.network and not policy.hosts and _NO_NETWORK.search(output):
        return f"{_MAYBE} it has no network. Download what is needed with `--setup COMMAND`, or pass `--network`."
    said = [_of_variables(policy, f"{command}\n{output}")]
    if not policy.network and _NO_SERVER.search(output):
        said.append(
            "If this needs a server outside the sandbox, `--service PORT` or `--service SOCKET` lets it reach that."
        )
    return " ".join(filter(None, said))


def _of_variables(policy: Policy, text: str) -> str:
    words = {*re.findall(r"\w+", text)} - {*policy.variables, "VIRTUAL_ENV"}
    name = next((name for name in policy.withheld if name in words), "")
    return name and f"{_MAYBE} it withholds {name}. `--env {name}` passes it."


def _of_writing(line: str) -> str:
    path = _refused_directory(line)
    if ".git" in path.split("/") or ".git/" in line:
        return "a command in it cannot change the git repository."
    if "/site-packages" in line or os.path.exists(os.path.join(path, os.pardir, "pyvenv.cfg")):
        return (
            "your own Python environment is read-only there. Have the set-up make one for the worktree, "
            "as in `python -m venv .venv && .venv/bin/pip install -e .`."
        )
    return (
        "it allows writes only in the work tree, the project's caches and the temporary directory. "
        f"`--writable {shlex.quote(path) if path else 'PATH'}` allows more."
    )


def _refused_directory(line: str) -> str:
    """The nearest directory that exists, of the last path in an error message."""
    paths = re.findall(r"""['"`‘](/[^'"`’]+)['"`’]|(?<!\S)(/[^\s:'"]+)""", line)
    path = "".join(paths[-1]) if paths else "/"
    while not os.path.isdir(path):
        path = os.path.dirname(path)
    return "" if path == "/" else path
