"""Calling the person. `cause` is the `seq` of the event that the alert is about."""

from protocol.events.base import Event


class AlertDue(Event, frozen=True, tag="alert.due"):
    """`routes` holds `desktop` and `command`, as far as they were set up at the time."""

    cause: int
    routes: tuple[str, ...]
    key: str


class AlertFailed(Event, frozen=True, tag="alert.failed"):
    cause: int
    route: str
    reason: str


class AlertSettled(Event, frozen=True, tag="alert.settled"):
    """`outcome` is `sent`, `abandoned` after the last try, or `moot` if nobody needs it any more."""

    cause: int
    route: str
    outcome: str
    key: str


def alert_key(cause: int, route: str = "due") -> str:
    return f"alert:{cause}:{route}"
