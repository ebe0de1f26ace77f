"""Search results, as the agents read them."""

from typing import Any

from bridge.core.state import title
from bridge.views import message_text
from bridge.views.phrases import stamp
from protocol.errors import Refused
from protocol.events.base import Record
from protocol.events.mail import MessageQueued
from protocol.events.tasks import TaskAdded, TaskReported, VerdictGiven
from store import async_reader, search
from store.pairs import Pair

# All hits together stay well within one tool result, and few hits are shown more fully.
RESULT_CHARACTERS, HIT_CHARACTERS = 16_000, 4000


def excerpt(text: str, query: str, characters: int) -> str:
    """The part of `text` around the first word of the query."""
    if len(text) <= characters:
        return text
    folded = text.casefold()
    found = max(folded.find(next(iter(search.words_of(query)), "")), 0)
    # Folding lengthens some letters, such as ß, so the place is walked back to where it is in `text`.
    at = min(found, len(text))
    while (excess := len(text[:at].casefold()) - found) > 0:
        at -= max(excess // 3, 1)
    start = max(min(at - characters // 4, len(text) - characters), 0)
    return "…" * (start > 0) + text[start : start + characters] + "…" * (start + characters < len(text))


def source(event: Any) -> str:
    match event:
        case MessageQueued():
            return f"{event.id} from {message_text.sender_of(event)} to {title(event.to)}"
        case TaskAdded():
            return f"the spec of task {event.task}"
        case TaskReported():
            return f"{title(event.agent)}'s report on task {event.task}"
        case VerdictGiven():
            return f"{title(event.reviewer)}'s verdict on task {event.task} ({event.verdict})"
    return f"{title(event.agent)}'s checkpoint"


def hit(record: Record, query: str, characters: int) -> str:
    """Only the bridge can write an `[abg:` line, so no text can pass for another's."""
    text = message_text.defuse(excerpt(search.text_of(record.event), query, characters))
    return f"[abg: {stamp(record.at)}, {source(record.event)}]\n{text}"


async def for_agent(pair: Pair, query: str, limit: int) -> str:
    if not query.strip():
        raise Refused("bad_arguments", "The query is empty: give the words to look for.")
    found = []
    async with async_reader.reading(pair.log) as log:
        async for record in search.search_beside_loop(log, query):
            found.append(record)
            if len(found) > limit:
                break
    if not found:
        return "Nothing matches. Every word must occur, so try fewer."
    shown = found[:limit]
    hits = [hit(record, query, min(RESULT_CHARACTERS // len(shown), HIT_CHARACTERS)) for record in shown]
    more = ["[abg: older matches are left out. Add a word, or raise `limit`.]"] * (len(found) > limit)
    return "\n\n".join(hits + more)
