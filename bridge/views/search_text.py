"""Search results, as the agents read them."""

from itertools import islice

from bridge import letters
from protocol.events.mail import MessageQueued
from store.pairs import Pair
from store.reader import Log


def for_agent(pair: Pair, query: str, limit: int) -> str:
    words = query.casefold().split()
    with Log(pair.log) as log:
        events = (record.event for record in log.select(MessageQueued, newest_first=True))
        found = islice((event for event in events if all(word in event.text.casefold() for word in words)), limit)
        lines = [f"{event.id} from {letters.sender_of(event)}: {letters.defuse(event.text[:600])}" for event in found]
    return "\n\n".join(lines) or "Nothing matches."
