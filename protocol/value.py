"""Apart from `events`, so that what events hold can be imported without them."""

import msgspec


class Value(msgspec.Struct, frozen=True, rename="camel"):
    """An immutable part of an event."""
