"""Data goes to standard output, and all else to standard error. Light enough for the hot queries."""

import re
import sys
from collections.abc import Iterable, Mapping

import msgspec

from bridge.views.phrases import clock as clock
from bridge.views.phrases import span as span
from protocol.errors import Refused
from protocol.visible import one_line as one_line
from protocol.visible import safe as safe

# JSON leaves these as they are: the C1 controls, and the characters that reorder text.
RAW_IN_JSON = rb"\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]"
# A long list is written out in pieces of this size.
PIECE_BYTES = 1024 * 1024


def json_bytes(value: object) -> bytes:
    data = msgspec.json.encode(value)
    if not data.isascii():
        data = re.sub(RAW_IN_JSON, lambda found: b"\\u%04x" % ord(found[0].decode()), data)
    return data


def emit_json(value: object) -> None:
    sys.stdout.buffer.write(json_bytes(value) + b"\n")


def emit_json_with_errors(fields: Mapping[str, object], errors: list[str]) -> None:
    """Of a command that goes on past what fails."""
    emit_json({"ok": not errors, **fields} | ({"error": " ".join(errors)} if errors else {}))


def emit_json_list(members: Iterable[object], before: bytes = b"", after: bytes = b"") -> None:
    """A list of any length, in little memory. An error within its first piece leaves none of it printed."""
    piece, begun = bytearray(before + b"["), False
    try:
        for index, member in enumerate(members):
            piece += b"," + json_bytes(member) if index else json_bytes(member)
            if len(piece) >= PIECE_BYTES:
                sys.stdout.buffer.write(piece)
                piece, begun = bytearray(), True
    except Refused:
        if begun:
            sys.stdout.buffer.write(b"\n")  # The error gets the last line to itself.
        raise
    sys.stdout.buffer.write(piece + b"]" + after + b"\n")


def emit_json_with_list(fields: dict[str, object], key: str, members: Iterable[object]) -> None:
    """An object of these fields, and last of all a list of any length."""
    emit_json_list(members, json_bytes({**fields, key: []}).removesuffix(b"[]}"), b"}")


def say(text: str) -> None:
    print(safe(text))


def note(text: str) -> None:
    print(safe(text), file=sys.stderr)


def warn(*texts: str) -> None:
    for text in texts:
        note(f"abg: {text}")


def result(as_json: bool, fields: Mapping[str, object], text: str, remark: str = "") -> None:
    """Of a command that has succeeded: `fields` for a script, or else `text` and perhaps a `remark` for a person."""
    if as_json:
        emit_json({"ok": True, **fields})
        return
    say(text)
    if remark:
        note(remark)


def listing(as_json: bool, fields: Mapping[str, object], lines: Iterable[str], if_empty: str) -> None:
    if as_json:
        emit_json({"ok": True, **fields})
    elif text := "\n".join(lines):
        say(text)
    else:
        note(if_empty)


def agrees(question: str) -> bool:
    """No answer is a no."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.buffer.readline(100) if sys.stdin else b""
    if not (answer.endswith(b"\n") and sys.stdin.isatty()):
        note("")
    return answer.strip().lower() in (b"y", b"yes")
