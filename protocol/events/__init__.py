"""Every event of the log, by its type name."""

from typing import Any

import msgspec

from protocol.events import (
    agents,
    alerts,
    attention,
    branches,
    budget,
    files,
    fleet,
    mail,
    outages,
    process,
    pulls,
    repairs,
    resumes,
    runs,
    safeguards,
    tasks,
    turns,
)
from protocol.events.base import Event

MODULES = (
    process,
    agents,
    mail,
    turns,
    attention,
    budget,
    outages,
    resumes,
    tasks,
    files,
    safeguards,
    runs,
    branches,
    fleet,
    pulls,
    alerts,
    repairs,
)


def type_name(kind: type[Event]) -> str:
    return str(kind.__struct_config__.tag)


EVENT_TYPES: dict[str, type[Event]] = {
    type_name(member): member
    for module in MODULES
    for member in vars(module).values()
    if isinstance(member, type) and issubclass(member, Event) and member is not Event
}


class Decoders(dict[str, Any]):
    """Type name to decoding function, each built on first use: a query meets few of the types."""

    def __missing__(self, name: str) -> Any:
        decode = self[name] = msgspec.json.Decoder(EVENT_TYPES[name]).decode
        return decode


DECODERS = Decoders()
