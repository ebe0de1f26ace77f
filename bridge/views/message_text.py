"""A message as its recipient reads it. Only the bridge can write an `[abg:` line, so no text can fake its sender."""

import hashlib
import re

from bridge.core.dispatch import PAGE_CHARACTERS
from bridge.core.state import BRIDGE, HUMAN, title
from bridge.views import citations
from protocol.events.files import ReviewOpened
from protocol.events.mail import MessageQueued
from store.files import make_private_dir, write_atomically
from store.pairs import Pair
from store.reader import Log

# Codex refuses input over 1,048,576 characters.
TURN_CHARACTERS = 1_040_000
SENDERS = {HUMAN: "the person", BRIDGE: "AgentBridge"}
FORGERY = re.compile(r"\[(?=abg:)", re.IGNORECASE)
TOKEN_DIGITS = 8
RECEIPT = re.compile(r"\[abg:([0-9a-f]{8})\] ([\w-]+) ")


def token(secret: str, message_id: str) -> str:
    """Found nowhere but beside this message's body, so whoever shows it has the body."""
    return hashlib.blake2s(f"{secret}{message_id}".encode(), digest_size=6).hexdigest()[:TOKEN_DIGITS]


def mark(secret: str, message_id: str) -> str:
    return f"[abg:{token(secret, message_id)}] {message_id}"


def receipts(secret: str, text: str) -> tuple[str, ...]:
    """The ids of the messages that `text` proves to have arrived."""
    return tuple(dict.fromkeys(found for shown, found in RECEIPT.findall(text) if shown == token(secret, found)))


def defuse(text: str) -> str:
    return FORGERY.sub(r"[\\", text) if FORGERY.search(text) else text


def cite(log: Log, event: object, only_news: bool = False) -> str:
    """The text of an event that a message cites."""
    if isinstance(event, MessageQueued):
        return f"## What {sender_of(event)} had asked in {event.id}\n\n{body(log, event)}"
    if only_news and isinstance(event, ReviewOpened) and event.news:
        return f"## Diff from your last review\n\n{event.news}"
    return citations.cite(event)


def body(log: Log, event: MessageQueued) -> str:
    if not event.cites:
        return event.text
    return "\n\n".join([event.text, *(cite(log, log.event(seq), event.only_news) for seq in event.cites)])


def sender_of(event: MessageQueued) -> str:
    return SENDERS.get(event.sender) or title(event.sender)


def save_whole(pair: Pair, message_id: str, text: str) -> str:
    """Where the whole of a long text can be read, as the start of a sentence. The log keeps the original."""
    path = pair.path("attachments", f"{message_id}.txt")
    try:
        make_private_dir(pair.path("attachments"))
        write_atomically(path, text.encode())
    except OSError:
        return "The whole text is in `abg history`"
    return f"The whole text is in the file {path}"


def as_turn(pair: Pair, log: Log, event: MessageQueued, steer: bool) -> str:
    """The input of a Codex turn. The person's own words go bare, as if typed."""
    text = body(log, event)
    if event.sender == HUMAN:
        return text
    shown = defuse(text)
    if len(shown) > TURN_CHARACTERS:
        shown = f"{shown[:TURN_CHARACTERS]}\n[abg: cut here. {save_whole(pair, event.id, text)} ]"
    demand = "\n\n[abg: the sender waits for your answer. Open it with [IMPORTANT].]" if event.require_reply else ""
    return f"[abg: {'STEER' if steer else 'message'} from {sender_of(event)}, {event.id}]\n{shown}{demand}"


def as_letter(pair: Pair, log: Log, secret: str, event: MessageQueued, offset: int = 0) -> str:
    """One message for Claude, or one page of it. It runs up to the next `[abg:` line, which the caller adds."""
    text, end = body(log, event), offset + PAGE_CHARACTERS
    about = f" re {event.in_reply_to}" if event.in_reply_to else ""
    letter = f"{mark(secret, event.id)} {sender_of(event)}{about}:\n{defuse(text[offset:end])}"
    if end >= len(text):
        return letter
    whole = "" if offset else f" {save_whole(pair, event.id, text)}"
    return (
        f"{letter}\n[abg: it goes on: this was up to character {end} of {len(text)}. For the next page call "
        f'`get_messages` with message_id "{event.id}" and offset {end}.{whole} ]'
    )
