"""A provider that fails, or that no longer takes an account's login."""

from typing import Literal

from protocol.events.base import Event

OutageCause = Literal["outage", "login"]


class ProviderFailed(Event, frozen=True, tag="outage.met"):
    """A turn of `agent` failed through no fault of its own. The first begins the account's outage."""

    account: str
    agent: str
    cause: OutageCause
    error: str


class ProbeGranted(Event, frozen=True, tag="outage.probed"):
    """Only the work of this member or task may try the provider. With `to` empty, nobody's may."""

    account: str
    to: str


class ProviderAnswered(Event, frozen=True, tag="outage.answered"):
    """All work goes on. A failure soon afterwards still belongs to the same outage."""

    account: str


class OutageEnded(Event, frozen=True, tag="outage.ended"):
    account: str
    reason: Literal["recovered", "person", "unneeded"]
