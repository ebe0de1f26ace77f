"""Which values are secrets, and putting a name in the place of each.

A mask that takes an ordinary word for a secret spoils every diff. So the less a name says, the more its value must
look like a secret.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from urllib.parse import quote, unquote

from bridge.sandbox import credentials

# Each value, with the name that is shown in its place.
Secrets = dict[str, str]

_PASSWORD_NAME = re.compile(r"(PASSWORD|PASSWD|PASSPHRASE|_PASS|_PWD|SECRET|TOKEN|(API|ACCESS|PRIVATE|SECRET)_?KEY)$")
_STOCK = re.compile(
    r"true|false|none|null|test(ing)?|dummy|pass(word)?|secret|admin|root|guest|postgres(ql)?|mysql|redis|minioadmin"
    r"|ollama|example|default|local(host)?|development|production|undefined|required|string|change.?me.*|your[-_ ].*"
    r"|placeholder|.*x{6}.*|<.*>|\$[{(].*|\$[A-Z_]+|\[secret .*"
    # Code that fetches a secret, in a file of settings that is a program.
    r"|[\w.]*\b(environ|getenv|env|config)(\.\w+)?[\[(].*|process\.env\..*",
    re.I,
)


def placeholder(name: str) -> str:
    return f"[secret {name}]"


def looks_random(value: str) -> bool:
    """One word, with a long run of letters and digits mixed. An address is none, whatever ids it holds."""
    runs = re.findall(r"[A-Za-z0-9+]{16,}", value)
    return not re.search(r"\s|://|^/", value) and any(map(_is_mixed, runs)) and not _STOCK.fullmatch(value)


def _is_mixed(value: str) -> bool:
    return bool(re.search(r"\d", value) and re.search("[A-Za-z]", value))


def _is_password(value: str) -> bool:
    return len(value) >= (8 if value.isdigit() else 6) and not _STOCK.fullmatch(value)


def in_urls(name: str, text: str) -> Secrets:
    logins = credentials.logins_in_urls(text)
    return {form: name for login in logins for form in (login, unquote(login)) if _is_password(form)}


def in_setting(name: str, value: str) -> Secrets:
    """What is secret of a variable, or of a line of a file."""
    spelled = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).upper()
    if credentials.URL_LOGIN.search(value):
        return in_urls(name, value)
    if not credentials.looks_secret(spelled, value) or not _is_password(value) or _is_path(value):
        return {}
    is_address = "://" in value and not re.search(r"[A-Za-z0-9]{20}", value)
    is_unusual = len(value) >= 20 or (len(value) >= 8 and _is_mixed(value))
    return {value: name} if _PASSWORD_NAME.search(spelled) or (is_unusual and not is_address) else {}


def in_environment(environ: Mapping[str, str], passed: Collection[str] = ()) -> Secrets:
    """Of a variable that the person has `passed` by name, the whole value counts, whatever it looks like."""
    found: Secrets = {}
    for name, value in environ.items():
        found |= in_setting(name, value)
        if name in passed and len(value) >= 4 and not _STOCK.fullmatch(value) and not _is_path(value):
            found[value] = name
    return found


def _is_path(value: str) -> bool:
    return value.startswith(("/", "~/", "./")) and os.path.exists(os.path.expanduser(value))


def _forms(value: str) -> set[str]:
    """As programs print it. A value of many lines may come indented, or in a diff."""
    lines = [line.strip() for line in value.splitlines() if "-----" not in line]
    whole = {value, json.dumps(value)[1:-1], quote(value, safe="")}
    return whole | {line for line in lines if len(line) >= 20}


class Mask:
    """It only ever learns. Threads may use it meanwhile. `sift` is asked once of each value whether it is a secret."""

    def __init__(self, secrets: Secrets | None = None, sift: Callable[[Secrets], Secrets] = dict) -> None:
        self.secrets: Secrets = {}
        self.sift, self.ordinary = sift, set[str]()
        self.learn(secrets or {})

    def learn(self, secrets: Secrets) -> None:
        # What is no valid Unicode cannot be in the log.
        valid = {value: name for value, name in secrets.items() if not re.search("[\ud800-\udfff]", value)}
        unknown = {value: valid[value] for value in valid if value not in self.secrets and value not in self.ordinary}
        sifted = self.sift(unknown)
        self.ordinary |= unknown.keys() - sifted.keys()
        if new := {form: name for value, name in sifted.items() for form in _forms(value)}:
            # The longest first, since one may hold another.
            self.secrets = dict(sorted((new | self.secrets).items(), key=lambda item: -len(item[0])))

    def text(self, text: str) -> str:
        for value, name in self.secrets.items():
            if value in text:
                text = text.replace(value, placeholder(name))
        return text

    def data(self, data: bytes) -> bytes:
        for value, name in self.found_in(data).items():
            data = data.replace(value.encode(), placeholder(name).encode(errors="replace"))
        return data

    def found_in(self, data: bytes) -> Secrets:
        return {value: name for value, name in self.secrets.items() if value.encode() in data}
