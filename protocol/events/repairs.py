"""What went wrong with the log itself, and how it was mended."""

from protocol.events.base import Event


class LogRecovered(Event, frozen=True, tag="log.recovered"):
    """Nothing could be recorded from `since` until this event."""

    since: float
    cause: str


class EventLost(Event, frozen=True, tag="log.lost"):
    """Keeps the place of an event that salvage could not read. `was` is its type, if an index still knew it."""

    was: str = ""


class LogSalvaged(Event, frozen=True, tag="log.salvaged"):
    """The next `skipped_ids` ids of each kind stay unused, since lost events may have had them."""

    lost: int
    skipped_ids: int
