"""Which events call for the person, and what an alert about one says."""

from typing import Any

from bridge.core.state import Concern, title
from bridge.views.history import find_task
from bridge.views.status import remedy
from protocol.errors import Refused
from protocol.events.attention import AttentionRaised, HoldPlaced
from protocol.events.base import Record
from protocol.events.resumes import PauseBegan, PauseEnded
from protocol.events.runs import RunEnded
from protocol.events.tasks import TaskEnded
from protocol.visible import safe
from store.pairs import Pair
from store.reader import Log

# A parked task raises attention, so that is its one alert.
CAUSES = (AttentionRaised, HoldPlaced, TaskEnded, RunEnded, PauseBegan, PauseEnded)
# The person placed these a moment ago.
OWN_HOLDS = ("pause", "esc", "restart")


def is_cause(event: object) -> bool:
    if isinstance(event, RunEnded):
        return event.reason in ("interrupted", "error")  # Every other end has a cause that had its own alert.
    return isinstance(event, CAUSES) and not (isinstance(event, HoldPlaced) and event.kind in OWN_HOLDS)


def task_title(pair: Pair, task: str) -> str:
    try:
        with Log(pair.log) as log:
            return str(find_task(log, task).event.title)
    except Refused:
        return ""  # The alert matters more than its title.


def alert_for(pair: Pair, record: Record) -> dict[str, Any]:
    """What the person's command gets. Its `id` is the same on every try."""
    event, command = record.event, None
    agent, task = getattr(event, "agent", ""), getattr(event, "task", "")
    match event:
        case PauseBegan():
            kind, reason, heading, text = "paused", "quota", f"{title(agent)} paused", event.reason
        case PauseEnded():
            kind, reason, heading, text = "resumed", "quota", f"{title(agent)} resumed", "Its quota pause is over."
        case TaskEnded():
            kind, reason, heading = "ended", event.outcome, f"Task {task} {event.outcome}"
            text = task_title(pair, task)
        case RunEnded():
            kind, reason, heading, text = "ended", event.reason, "A run was interrupted", f"Task {task} is unfinished."
        case _:
            kind, reason, heading, text = "needed", event.kind, "AgentBridge needs you", event.text
            subject = getattr(event, "subject", "")
            command = remedy(pair, Concern(event.id, event.kind, record.at, text, agent, subject, task))
    return {
        "id": f"{pair.id}-{record.seq}-{record.at:.0f}",
        "seq": record.seq,
        "at": record.at,
        "kind": kind,
        "reason": reason,
        "title": heading,
        "text": safe(text),
        "agent": agent or None,
        "task": task or None,
        "command": command,
        "pairId": pair.id,
        "cwd": safe(pair.cwd),
    }
