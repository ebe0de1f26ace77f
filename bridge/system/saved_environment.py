"""The environment that a pair runs in. It must outlive its daemon, and no secret of it may be stored."""

import contextlib
from collections.abc import Mapping

import msgspec

from bridge.system import processes, roster
from store.files import read_json, write_atomically
from store.pairs import Pair

FILE = "environment.json"
# Where Codex keeps its threads. With other values, a new app-server would not find the pair's.
ACCOUNT = ("HOME", "CODEX_HOME", "CODEX_SQLITE_HOME")
# Places and languages only. Whatever is not listed may be a secret.
_PLACES = """
    PATH SHELL USER LOGNAME TMPDIR TZ LANG LC_ALL LC_CTYPE CLAUDE_CONFIG_DIR XDG_CONFIG_HOME XDG_CACHE_HOME
    XDG_DATA_HOME XDG_STATE_HOME VIRTUAL_ENV CONDA_PREFIX SSL_CERT_FILE SSL_CERT_DIR CODEX_CA_CERTIFICATE
    NODE_EXTRA_CA_CERTS NO_PROXY no_proxy BUDGET_PROBE BUDGET_STATE_DIR AGENTBRIDGE_QUOTA_PROBE
    AGENTBRIDGE_LOG_MAX_BYTES AGENTBRIDGE_LOG_ROTATE_KEEP CLAUDE_CODE_TMPDIR CLAUDE_ENV_FILE
    CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD GIT_CONFIG_GLOBAL
"""
STORED = {*ACCOUNT, *_PLACES.split()}
# Stored unless they hold a user and a password.
PROXIES = {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"}


def remember(pair: Pair, environ: Mapping[str, str]) -> None:
    kept = {name: value for name, value in environ.items() if name in STORED or (name in PROXIES and "@" not in value)}
    if kept != stored(pair):
        with contextlib.suppress(OSError, UnicodeError):  # The daemon runs without it.
            write_atomically(pair.path(FILE), msgspec.json.encode(kept))


def stored(pair: Pair) -> dict[str, str]:
    return read_json(pair.path(FILE), dict[str, str]) or {}


def recalled(pair: Pair, environ: Mapping[str, str]) -> dict[str, str]:
    """`environ`, with the places of the pair's last daemon in place of its own."""
    if not (places := stored(pair)):
        return dict(environ)
    return {name: value for name, value in environ.items() if name not in STORED} | places


def carried_on(pair: Pair, environ: Mapping[str, str]) -> dict[str, str]:
    """For a daemon that adopts a running app-server: `environ`, and from that server all that it lacks, keys too."""
    if not (servers := roster.living(pair, "server")):
        return dict(environ)
    if not (before := stored(pair) | processes.environment_of(servers[0].pid)):
        return dict(environ)
    return before | {name: value for name, value in environ.items() if name not in ACCOUNT}
