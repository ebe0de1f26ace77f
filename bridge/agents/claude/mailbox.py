"""Mail that Claude comes for, as opposed to mail that is pushed."""

import time

import msgspec

from bridge.core import dispatch
from bridge.core.state import CLAUDE
from bridge.runtime.engine import Engine
from bridge.views import message_text
from protocol.errors import Refused


class Page(msgspec.Struct):
    """Text for Claude. Once it is written, the messages in `read` count as delivered."""

    text: str = ""
    read: tuple[str, ...] = ()
    warning: str = ""  # For the person, in Claude's terminal.


def next_page(engine: Engine, characters: int | None = None) -> Page:
    """The oldest unread messages. With `characters`, that is a hard limit, and the page may be empty."""
    state = engine.state
    unread = dispatch.fetchable(state, CLAUDE, time.time())
    room = characters or dispatch.PAGE_CHARACTERS
    texts: list[str] = []
    ids = []
    for message in unread:
        text = message_text.as_letter(engine.pair, engine.log, state.secret, engine.log.event(message.seq))
        room -= len(text) + 2
        if room < 0 and (texts or characters):
            break
        texts.append(text)
        ids.append(message.id)
    if not unread:
        return Page()
    remaining = len(unread) - len(ids)
    more = f"{remaining} more remain: call `get_messages` for them." if remaining else "None remain."
    return Page(
        "\n\n".join([f"AgentBridge: {len(ids)} unread, oldest first.", *texts, f"[abg:end] {more}"]), tuple(ids)
    )


def page_of(engine: Engine, message_id: str, offset: int) -> Page:
    record = engine.log.find_message(message_id)
    if record is None:
        raise Refused("unknown_message", f"There is no message {message_id}.")
    return Page(message_text.as_letter(engine.pair, engine.log, engine.state.secret, record.event, max(offset, 0)))
