"""What all tool calls share: checked arguments, and keys that make a repeat harmless."""

from typing import TypeVar

import msgspec

from protocol import control, mcp, tools, verdicts
from protocol.errors import Refused

Arguments = TypeVar("Arguments", bound=tools.Arguments)


def parse(call: control.Tool, kind: type[Arguments]) -> Arguments:
    """A null counts as left out, and `"3"` as 3."""
    given = {name: value for name, value in call.arguments.items() if value is not None}
    try:
        return msgspec.convert(verdicts.understand(given) if kind is tools.GiveVerdict else given, kind, strict=False)
    except msgspec.ValidationError as error:
        text = f"Bad arguments for {call.name}: {error}. The form is {mcp.shape(call.name)}."
        raise Refused("bad_arguments", text) from None


def sender_key(sender: str, key: str) -> str:
    """In ASCII, since SQLite's JSON functions stop at a NUL."""
    return f"key:{sender}:{key!a}"
