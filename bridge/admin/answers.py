"""Following the log until a message has had its answer."""

import time
from collections.abc import Callable

from bridge.admin import maintenance
from bridge.core import holds
from bridge.core.state import title
from bridge.runtime.replay import replay
from protocol.errors import Refused
from protocol.events import mail
from protocol.events.turns import AskSettled, TurnEnded
from store.pairs import Pair
from store.reader import Log

# How often a waiting sender makes sure that there is a daemon to do the work.
REVIVE_SECONDS = 1
ENDINGS = {
    "failed": "The turn for {id} failed: {text}",
    "interrupted": "The turn for {id} was interrupted.",
    "unanswered": "The turn for {id} ended with no answer.",
}


def await_answer(pair: Pair, message_id: str, seq: int, tell: Callable[[str], None]) -> str:
    """All that the agent said in the turn that took this message. `tell` hears why it takes long."""
    said: list[str] = []
    told: set[str] = set()
    delivered, checked_at = False, 0.0
    with Log(pair.log) as log:
        to = log.event(seq).to
        for record in log.follow(seq):
            match event := record and record.event:
                case None if time.monotonic() - checked_at > REVIVE_SECONDS:
                    maintenance.ensure_daemon(pair)
                    tell_once(obstacles(log, to) if checked_at else {}, told, tell)
                    checked_at = time.monotonic()
                case mail.MessagesDelivered() if message_id in event.ids:
                    delivered = True
                case mail.MessageQueued() if delivered and event.sender == to and event.in_reply_to:
                    said.append(event.text)
                    if event.in_reply_to == message_id and has_no_turn(log, to):
                        return event.text
                case mail.MessageCancelled() | mail.MessageFailed() if event.id == message_id:
                    raise Refused("not_delivered", f"Message {message_id} was not delivered: {event.reason}.")
                case AskSettled() if event.id == message_id:
                    if event.outcome != "answered":
                        raise Refused(event.outcome, ENDINGS[event.outcome].format(id=message_id, text=event.text))
                    return event.text or "\n\n".join(said)
                case TurnEnded(status="cut") if delivered and event.agent == to:
                    tell("The turn was cut short, and will be continued.")
    raise AssertionError("following a log never ends")


def tell_once(news: dict[str, str], told: set[str], tell: Callable[[str], None]) -> None:
    for cause, words in news.items():
        if cause not in told:
            told.add(cause)
            tell(words)


def has_no_turn(log: Log, name: str) -> bool:
    """A client with no hooks answers outside any turn, so there is no end of one to wait for."""
    agent = replay(log).agents.get(name)
    return bool(agent and not agent.traits.overheard and not agent.turn)


def obstacles(log: Log, name: str) -> dict[str, str]:
    """By cause, since the words for one cause change with its countdown."""
    state, now = replay(log), time.time()
    if name not in state.agents:
        return {}  # It has left, which cancels its mail.
    found = {hold: holds.explain(state, name, hold, now) for hold in holds.holds_on(state, name, now)}
    if not (state.agents[name].link.attached or state.agents[name].starts_on_mail):
        found["absent"] = f"Waiting for {title(name)}, which is not attached."
    return found | {c.id: c.text for c in state.inbox.values() if c.agent == name and c.kind != "failed"}
