"""Which files are secrets as a whole, and which values in a file of settings are. No I/O."""

import contextlib
import posixpath
import re
from collections.abc import Iterator

import msgspec

from bridge.sandbox import masking

# Settings and keys are short. A longer file is data, in which much would look like a secret by chance.
SETTINGS_BYTES = 64 * 1024

_VARIABLES = re.compile(r"\.env([._-].*)?|.+\.env|\.dev\.vars(\..*)?", re.I)
_EXAMPLE = re.compile(r"(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults?|schema)([._-]|$)", re.I)
_SOURCE = re.compile(r".*\.([cm]?[jt]sx?|py|rb|go|rs|md)", re.I)
_KEYS = re.compile(
    r"id_(rsa|dsa|ecdsa|ed25519)(_sk)?|[._]netrc|\.pgpass|\.git-credentials|master\.key|.*\.(p12|pfx|jks|keystore|ppk)",
    re.I,
)
# Projects commit these too, so only what is in one makes it a secret.
_PERHAPS = re.compile(
    r"\.env\.(test|testing|ci)|\.envrc|\.npmrc|\.pypirc|\.yarnrc\.yml|.*\.(tfvars|pem|key)"
    r"|\.?(credentials|secrets?|client_secret.*)(\.(json|ya?ml|toml|ini|txt))?",
    re.I,
)
_USUAL = re.compile("|".join(each.pattern for each in (_VARIABLES, _KEYS, _PERHAPS)), re.I)
_KEY_FILE = re.compile(
    rb"\s*(\xef\xbb\xbf)?(-----BEGIN|Bag Attributes|# created: |AGE-SECRET-KEY-|\{.*\"private_key\")", re.S
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|\Z)|(AGE-SECRET-KEY-\w+)", re.S)
_SETTING = re.compile(
    r"""([A-Za-z_][\w.-]*)["']?[ \t]*(?:=>?|:(?!//))[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s{\[]\S*))"""
)
_LOGINS = {"netrc": re.compile(r"\bpassword\s+(\S+)"), "pgpass": re.compile(r"^(?:[^:\n]*:){4}(\S+)", re.M)}


def may_be_secret(path: str) -> bool:
    """By its name alone."""
    name = path.rpartition("/")[2]
    return bool(_USUAL.fullmatch(name)) and not _EXAMPLE.search(name) and not _SOURCE.fullmatch(name)


def is_secret(path: str, data: bytes) -> bool:
    """Source that quotes a key is not: it has to be reviewed, and the work would be broken without it."""
    if len(data) <= SETTINGS_BYTES and _KEY_FILE.match(data) and _PRIVATE_KEY.search(_text(data)):
        return True
    return may_be_secret(path) and (not _PERHAPS.fullmatch(posixpath.basename(path)) or bool(values_in(path, data)))


def values_in(path: str, data: bytes) -> masking.Secrets:
    if len(data) > SETTINGS_BYTES:
        return {}
    text, file = _text(data), posixpath.basename(path)
    with contextlib.suppress(ValueError, RecursionError):  # In JSON of one line, a number would run on to the end.
        text = msgspec.json.format(text)
    found = dict.fromkeys(_key_lines(text), file) | masking.in_urls(file, text)
    settings = [(name, "".join(values)) for name, *values in _SETTING.findall(text)]
    if logins := _LOGINS.get(file.lstrip("._")):
        settings = [("password", value) for value in logins.findall(text)]
    # A file may hold one token and nothing else. In other files than these, a long number is a hash or an id.
    is_private = may_be_secret(path)
    for name, value in settings or [(file, text.strip())]:
        is_token = (is_private or not settings) and masking.looks_random(value)
        found |= {value: name} if is_token else masking.in_setting(name, value)
    return found


def _key_lines(text: str) -> Iterator[str]:
    """Each line apart, since a copy may be indented or quoted. The first is the same in all of OpenSSH's keys."""
    for body, age in _PRIVATE_KEY.findall(text):
        lines = re.findall(r"[\w+/=-]{40,}", (body or age).replace("\\n", "\n"))
        yield from lines[1:] or lines


def _text(data: bytes) -> str:
    is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
