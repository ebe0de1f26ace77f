"""The passwords in the commands of checks. A command is logged with `[secret 1]` in place of each.

The log is shown, exported and quoted to agents, so the passwords themselves are in a private file beside it.
"""

import re
from collections.abc import Iterator

import msgspec

from bridge.sandbox import credentials, masking
from protocol.errors import Refused
from store.files import read_json, write_atomically
from store.pairs import Pair, unwritable

FILE = "passwords.json"

_VALUE = r"""(?:"(?P<double>[^"]+)"|'(?P<single>[^']+)'|(?P<bare>[^\s"';&|()<>`-][^\s"';&|()<>`]*))"""
_NAMED = (re.compile(rf"(?=(?<![\w-])(?P<name>[\w-]+)={_VALUE})"), re.compile(rf"(?=--(?P<name>[\w-]+) +{_VALUE})"))
# Programs and headers that take a password under a name which does not say so.
_UNNAMED = re.compile(
    r"(?:\b(?:mysql|mariadb)\w*\b[^;&|]*? -p|\bredis-cli\b[^;&|]*? -a +|\b(?:sshpass|login|mongosh)\b[^;&|]*? -p +"
    r"""|\bcurl\b[^;&|]*? (?:-u|--user) *["']?[^\s:]*:|\b(?:Bearer|Authorization: \w+|(?:Api-Key|Token):) +)"""
    + _VALUE,
    re.I,
)
_SEALED = re.compile(r"\[secret (\d+)\]")


def known(pair: Pair) -> masking.Secrets:
    """Those that are unusual enough to be masked wherever they appear."""
    found: masking.Secrets = {}
    for number, (name, value) in enumerate(_stored(pair), 1):
        found |= dict.fromkeys(masking.in_setting(name, value), str(number))
    return found


def sealed(pair: Pair, command: str, mask: masking.Mask) -> str:
    """`mask` finds the secrets that a shell has put into the command, and learns the new ones."""
    stored = _stored(pair)
    count, parts, position = len(stored), [], 0
    for start, end, name in sorted(_spans(command, mask), key=lambda span: (span[0], -span[1])):
        value = command[start:end]
        if start >= position and not re.match(r"\$[{(A-Za-z_]|\[secret", value):
            if value not in (values := [each for _, each in stored]):
                stored.append((name, value))
                values.append(value)
            parts += [command[position:start], masking.placeholder(str(values.index(value) + 1))]
            position = end
    if len(stored) > count:
        try:
            write_atomically(pair.path(FILE), msgspec.json.encode(stored))
        except OSError as error:
            raise unwritable(pair, error) from None
        mask.learn(known(pair))
    return "".join([*parts, command[position:]])


def restored(pair: Pair, command: str) -> str:
    if not _SEALED.search(command):
        return command
    stored = _stored(pair)
    try:
        return _SEALED.sub(lambda found: stored[int(found[1]) - 1][1], command)
    except IndexError:
        raise Refused(
            "lost_password", f"The check's password is no longer in {pair.path(FILE)}. Give the check again."
        ) from None


def _spans(command: str, mask: masking.Mask) -> Iterator[tuple[int, int, str]]:
    for found in (*credentials.URL_LOGIN.finditer(command), *_UNNAMED.finditer(command)):
        yield (*found.span(found.lastgroup or 0), "PASSWORD")
    for found in (each for pattern in _NAMED for each in pattern.finditer(command)):
        name, value = found["name"].lstrip("-").replace("-", "_"), found[found.lastgroup or 0]
        # Of an address only the password is secret, and `--no-auth tests` or `--pass-with-no-tests src` give none.
        if "://" not in value and not re.match("no_|pass_", name) and credentials.looks_secret(name, value):
            yield (*found.span(found.lastgroup or 0), name)
    for value in mask.secrets:
        yield from ((*found.span(), "PASSWORD") for found in re.finditer(re.escape(value), command))


def _stored(pair: Pair) -> list[tuple[str, str]]:
    """The name under which each was given, and its value."""
    return read_json(pair.path(FILE), list[tuple[str, str]]) or []
