"""The person's own words: a message, an answer, a note or a plan."""

import sys

from bridge.core.mail import check_text
from protocol.errors import Refused
from protocol.limits import MESSAGE_CHARACTERS


def read_text(text: str) -> str:
    if text == "-":
        # No character takes more than four bytes, so this much is enough to know that it is too long.
        data = sys.stdin.buffer.read(4 * MESSAGE_CHARACTERS + 4)
        if len(data) > 4 * MESSAGE_CHARACTERS:
            raise Refused(
                "too_large",
                f"The message is over the limit of {MESSAGE_CHARACTERS:,} characters: send a file's path.",
            )
        text = data.decode(errors="surrogateescape")
    check_text(text)
    return as_utf8(text)


def as_utf8(text: str) -> str:
    try:
        text.encode()
    except UnicodeError as error:
        raise Refused("bad_text", "The text is not UTF-8: convert it first, as with `iconv -t UTF-8`.") from error
    return text
