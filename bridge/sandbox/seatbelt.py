"""A policy as a Seatbelt profile, for macOS. It cannot mount, and has no loopback but the machine's."""

import os
from collections.abc import Iterator, Mapping

from bridge.sandbox.policy import Policy

PROGRAM = "/usr/bin/sandbox-exec"
_FORMS = {
    "write": "(allow file-read-data file-write* network* (subpath {0}))",
    "read": "(allow file-read-data (subpath {0})) (deny file-write* (subpath {0}))",
    "hide": "(deny file-read-data file-write* network* (subpath {0}))",
    "list": "(allow file-read-data (literal {0}))",
    "connect": "(allow network-outbound (literal {0}))",
}
_CLOSED = (
    "(deny network*)",
    # A test's server often binds 0.0.0.0 or `::`, which "localhost" does not cover.
    '(allow network-bind network-inbound (local ip "*:*"))',
    '(allow network-outbound (remote ip "localhost:*"))',
)


def prefix(policy: Policy, environ: Mapping[str, str]) -> list[str]:
    """Paths go in as parameters, never as text."""
    profile = ["(version 1)", "(allow default)", "(deny file-write*)", '(allow file-write* (subpath "/dev"))']
    profile += ["(deny appleevent-send)", "(deny lsopen)", *(() if policy.network else _CLOSED)]
    words = [PROGRAM]
    for number, (form, path) in enumerate(_rules(policy, environ)):
        words += ["-D", f"PATH{number}={path}"]
        profile.append(_FORMS[form].format(f'(param "PATH{number}")'))
    # The policy's own has a path that is too long for a socket.
    return [*words, "-p", "\n".join(profile), "--", "/usr/bin/env", f"TMPDIR={environ.get('TMPDIR') or policy.temp}"]


def _rules(policy: Policy, environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    # Apple's tools use the person's own temporary directory whatever TMPDIR says, and clang the `C` beside it.
    temp = os.path.realpath(environ.get("TMPDIR") or policy.temp)
    policy = policy.giving("write", [temp, os.path.join(os.path.dirname(temp), "C", "clang")])
    yield from ((right, path) for path, right in policy.paths.items())
    # Bun, among others, lists each directory above the one that it works in.
    dir = os.path.realpath(policy.dir)
    while dir != (dir := os.path.dirname(dir)):
        yield "list", dir
    yield from (("connect", os.path.realpath(path)) for path in policy.sockets)
