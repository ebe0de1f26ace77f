"""Why the log cannot be written: the one fact that the log itself cannot hold.

The file always has the same size and is written in place, so that a full disk still has room for it.
"""

import os

import msgspec

from store import web
from store.files import open_private, read_json

# One disk block.
FILE_BYTES = 4096
# JSON writes no character in more than six bytes.
TEXT_CHARACTERS = 650


class Trouble(msgspec.Struct, frozen=True):
    code: str
    text: str
    since: float


def record(log_path: str, trouble: Trouble | None) -> None:
    """None says that all is well, and reserves the room."""
    data = msgspec.json.encode(trouble and Trouble(trouble.code, trouble.text[:TEXT_CHARACTERS], trouble.since))
    try:
        with open(open_private(f"{log_path}.trouble", os.O_WRONLY), "wb", buffering=0) as file:
            file.write(data.ljust(FILE_BYTES))
    except OSError:
        pass  # Each refused request still says why.
    web.ring(os.path.join(os.path.dirname(log_path), os.pardir, os.pardir))  # No event will tell a page.


def read(log_path: str) -> Trouble | None:
    return read_json(f"{log_path}.trouble", Trouble)
