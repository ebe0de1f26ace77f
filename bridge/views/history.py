"""The conversation, with each message's delivery state."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from bridge.core.state import State
from protocol.events.base import Record
from protocol.events.mail import MessageCancelled, MessageQueued, end_key
from store.reader import Log


def delivery(log: Log, state: State, event: MessageQueued) -> tuple[str, str | None]:
    """The message's state as of `state`, and the reason for it if there is one."""
    if event.urgency == "filtered":
        return "filtered", None
    agent = state.agents[event.to]
    if message := agent.waiting.get(event.id):
        return ("held", message.hold) if message.hold else ("queued", None)
    if event.id in agent.unread:
        return "sent", None
    if (end := log.find(end_key(event.id))) and end.seq <= state.seq:
        return "cancelled" if isinstance(end.event, MessageCancelled) else "failed", end.event.reason
    return "delivered", None


def entry(log: Log, state: State, record: Record) -> dict[str, Any]:
    event: MessageQueued = record.event
    delivery_state, reason = delivery(log, state, event)
    return {
        "id": event.id,
        "seq": record.seq,
        "at": record.at,
        "from": event.sender,
        "to": event.to,
        "text": event.text,
        "state": delivery_state,
        "reason": reason,
        "urgency": event.urgency,
        "inReplyTo": event.in_reply_to or None,
    }


def entries(log: Log, state: State, records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    return (entry(log, state, record) for record in records)


def history(log: Log, state: State, count: int | None) -> Iterator[dict[str, Any]]:
    """The last `count` messages as of `state`, or all, oldest first."""
    records = log.select(MessageQueued, through=state.seq, newest_first=count is not None)
    return entries(log, state, records if count is None else reversed(list(islice(records, count))))


def find_message(log: Log, message_id: str) -> Record | None:
    """Ids are asked for soon after they are made, so the search runs from the newest."""
    records = log.select(MessageQueued, newest_first=True)
    return next((record for record in records if message_id in (record.event.id, record.event.id.split("-")[0])), None)
