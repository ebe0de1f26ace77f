"""What all tool calls share: checked arguments, and keys that make a repeat harmless."""

from typing import TypeVar

import msgspec

from protocol import control
from protocol.errors import Refused

Arguments = TypeVar("Arguments")


def parse(call: control.Tool, kind: type[Arguments]) -> Arguments:
    try:
        return msgspec.convert({name: value for name, value in call.arguments.items() if value is not None}, kind)
    except msgspec.ValidationError as error:
        raise Refused("bad_arguments", f"Bad arguments for {call.name}: {error}.") from None


def sender_key(sender: str, key: str) -> str:
    """In ASCII, since SQLite's JSON functions stop at a NUL."""
    return f"key:{sender}:{key!a}"
