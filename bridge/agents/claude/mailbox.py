"""Mail as Claude gets it: a push, or a page that it comes for."""

import functools
from datetime import UTC, datetime
from typing import Any

import msgspec

from bridge.agents.port import Port
from bridge.core import dispatch
from bridge.core.state import Message
from protocol.events.base import Record
from protocol.events.mail import Reminded

# Claude Code presents what comes by its inbox as another Claude session's, to be answered with SendMessage.
PREFACE = "AgentBridge mail; answer by `reply`."
UNCONFIRMED = "Earlier mail is unconfirmed: if you have not seen it, call `get_messages` first."


class Page(msgspec.Struct):
    """Text for Claude. Once it is written, the messages in `read` count as delivered."""

    text: str = ""
    read: tuple[str, ...] = ()
    warning: str = ""  # For the person, in Claude's terminal.


def next_page(port: Port, characters: int | None = None) -> Page:
    """The oldest unread messages. With `characters`, that is a hard limit, and the page may be empty."""
    if not (unread := port.fetchable()):
        return Page()
    room = characters or dispatch.PAGE_CHARACTERS
    texts: list[str] = []
    for message in unread:
        text = port.text_of(message)
        room -= len(text) + 2
        if room < 0 and (texts or characters):
            break
        texts.append(text)
    remaining = len(unread) - len(texts)
    more = f"{remaining} more remain: call `get_messages` for them." if remaining else "None remain."
    parts = [f"AgentBridge: {len(texts)} unread, oldest first.", *texts, f"[abg:end] {more}"]
    return Page("\n\n".join(parts), tuple(message.id for message in unread[: len(texts)]))


def compose(port: Port, record: Record) -> dict[str, Any] | None:
    """The push for a `MessagesSent` or a `Reminded`, unless its mail has been read since."""
    event, agent = record.event, port.agent
    if isinstance(event, Reminded):
        name = f"system_reminder_{record.seq}"
        text = f"{port.mark(name)} AgentBridge: {event.unread} unread. Call `get_messages`."
        return {"push": "reminder", "letters": [envelope(name, "bridge", record.at, text)]}
    messages = [message for message_id in event.ids if (message := agent.mail.unread.get(message_id))]
    if not messages:
        return None
    letters = [letter(port, message, text) for message, text in zip(messages, port.letters(messages), strict=True)]
    preface = [] if agent.link.route == "stdin" or agent.profile.task else [PREFACE]
    if next(iter(agent.mail.unread)) not in event.ids:
        preface.append(UNCONFIRMED)
    # The number keeps Claude Code from dropping a second attempt as a repeat. A channel shows each letter alone.
    for last in letters if agent.link.route == "channel" else letters[-1:]:
        last["text"] += f"\n[abg:end {record.seq}]"
    return {"push": "mail", "seq": record.seq, "preface": " ".join(preface), "letters": letters}


def letter(port: Port, message: Message, text: str) -> dict[str, str]:
    fields = envelope(message.id, message.sender, message.at, text)
    if message.kind == "resume":
        fields["resume_id"] = port.queued(message).resume_id
    return fields


def envelope(message_id: str, sender: str, at: float, text: str) -> dict[str, str]:
    return {"id": message_id, "from": sender, "ts": timestamp(int(at)), "text": text}


@functools.lru_cache(maxsize=1)
def timestamp(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat()
