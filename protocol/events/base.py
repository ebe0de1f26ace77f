"""What every log event has in common."""

from typing import Any

import msgspec

from protocol.value import Value as Value


class Event(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, tag_field="type"):
    """A fact or a decision. Its tag, field names and defaults are the log's format.

    An event with a `key` field can be found by that key, which is how repeats are recognised.
    """


class Record(msgspec.Struct, frozen=True):
    """An event with its place in the log."""

    seq: int
    at: float
    event: Any
