"""What stops the pair, and what waits for the person."""

from protocol.events.base import Event


class HoldPlaced(Event, frozen=True, tag="hold.placed"):
    """With no `agent`, it holds mail for all."""

    id: str
    kind: str
    text: str
    agent: str = ""
    task: str = ""


class HoldLifted(Event, frozen=True, tag="hold.lifted"):
    id: str
    by: str


class AttentionRaised(Event, frozen=True, tag="attention.raised"):
    """`kind`, `agent` and `subject` name the cause; one cause has one open entry."""

    id: str
    kind: str
    text: str
    agent: str = ""
    subject: str = ""
    task: str = ""
    key: str = ""


class AttentionCleared(Event, frozen=True, tag="attention.cleared"):
    """`how` is `approved`, `denied`, `answered` or `continued` if the person did it, else `settled`."""

    id: str
    how: str
    agent: str = ""
    subject: str = ""


class AllowanceWarned(Event, frozen=True, tag="allowance.warned"):
    text: str
    task: str = ""
