"""Messages, and each step of their delivery."""

from typing import Literal

import msgspec

from protocol.events.base import Event

MessageKind = Literal[
    "message", "answer", "wrap_up", "task", "continuation", "resume", "notice", "slowdown", "baton", "handoff"
]
Mode = Literal["queue", "steer", "interrupt"]
Urgency = Literal["waking", "quiet", "filtered"]


class MessageQueued(Event, frozen=True, tag="message.queued"):
    """`kind` picks a row in the table of holds; `mode` says what to do if the recipient is busy.

    `cites` lists earlier events whose text goes with this message, so that a spec or a diff is stored once.
    `interim` marks running commentary. `topic` says what a notice from the bridge is about.
    With `only_news`, a cited review shows only what has changed since the one before.
    """

    id: str
    sender: str = msgspec.field(name="from")
    to: str
    text: str
    key: str = ""
    kind: MessageKind = "message"
    mode: Mode = "queue"
    urgency: Urgency = "waking"
    require_reply: bool = False
    in_reply_to: str = ""
    attended: bool = False
    thread: str = ""
    delay_seconds: float = 0
    cites: tuple[int, ...] = ()
    resume_id: str = ""
    task: str = ""
    step: str = ""
    interim: bool = False
    topic: str = ""
    needs_no_answer: bool = False
    only_news: bool = False


class MessagesSent(Event, frozen=True, tag="message.sent"):
    """Committed before the write, so that a crash leaves a doubt to settle and never a secret send.

    `reserves` counts one turn against the allowances.
    """

    to: str
    ids: tuple[str, ...]
    how: Literal["turn", "steer", "push"]
    thread: str = ""
    turn: str = ""
    reserves: bool = False
    tier: str = ""
    model: str | None = None
    effort: str | None = None


class MessagesDelivered(Event, frozen=True, tag="message.delivered"):
    to: str
    ids: tuple[str, ...]
    receipt: str
    thread: str = ""


class MessagesRequeued(Event, frozen=True, tag="message.requeued"):
    """The agent is known not to have these."""

    to: str
    ids: tuple[str, ...]
    reason: str
    delay_seconds: float = 0


class MessagesHeld(Event, frozen=True, tag="message.held"):
    to: str
    ids: tuple[str, ...]
    hold: str


class MessagesReleased(Event, frozen=True, tag="message.released"):
    to: str
    ids: tuple[str, ...]


class MessagesQuieted(Event, frozen=True, tag="message.quieted"):
    """Too old to wake a new session for."""

    to: str
    ids: tuple[str, ...]


class MessageCancelled(Event, frozen=True, tag="message.cancelled"):
    to: str
    id: str
    reason: str
    key: str


class MessageFailed(Event, frozen=True, tag="message.failed"):
    to: str
    id: str
    reason: str
    key: str


class Reminded(Event, frozen=True, tag="message.reminded"):
    agent: str
    unread: int


class SenderRefused(Event, frozen=True, tag="sender.refused"):
    sender: str
    to: str
    code: str


class SenderWoken(Event, frozen=True, tag="sender.woken"):
    sender: str
    to: str


def end_key(message_id: str) -> str:
    """The key of the event that cancelled or failed a message."""
    return f"end:{message_id}"
