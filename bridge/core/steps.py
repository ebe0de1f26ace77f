"""What deciding functions yield, and the small steps that many of them share."""

from collections.abc import Generator
from typing import Any

import msgspec

from bridge.core.state import BRIDGE, State
from protocol.errors import Refused
from protocol.events.base import Event
from protocol.events.mail import MessageCancelled, MessageKind, MessageQueued, end_key

NOTICE_PREFIX = "system_"


class Wake(msgspec.Struct, frozen=True):
    """Not an event: a rule's wish to be asked again at this time."""

    at: float


Steps = Generator[Event | Wake, None, Any]


def elapsed(since: float, seconds: float, now: float) -> Generator[Wake, None, bool]:
    """Whether the time is up; if not, ask to be woken when it is. A clock that went back never prolongs a wait."""
    if since - seconds <= now < since + seconds:
        yield Wake(since + seconds)
        return False
    return True


def check_agents(state: State, *names: str, members_only: bool = False) -> None:
    for name in names:
        if name not in state.agents or (members_only and state.agents[name].profile.task):
            *rest, last = (known for known, agent in state.agents.items() if not agent.profile.task)
            raise Refused("unknown_agent", f"{name!r} is not an agent: name {', '.join(rest)} or {last}.")


def next_message_id(state: State) -> str:
    return f"m{state.counts.messages + 1}-{state.salt}"


def notice(state: State, to: str, topic: str, text: str, kind: MessageKind = "notice", **fields: Any) -> MessageQueued:
    """A message from the bridge itself."""
    message_id = f"system_{topic}_{state.salt}_{state.counts.messages + 1}"
    return MessageQueued(message_id, BRIDGE, to, text, kind=kind, topic=topic, **fields)


def withdraw(state: State, to: str, message_id: str, reason: str) -> Steps:
    """Cancel a message of the bridge's that has lost its point, unless it may already be running."""
    agent = state.agents[to]
    if message_id in agent.mail.waiting or (message_id in agent.mail.unread and not agent.takes_turns):
        yield MessageCancelled(to, message_id, reason, end_key(message_id))
