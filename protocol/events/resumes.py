"""Acting on the budget: pauses, checkpoints, resume claims and their tombstones."""

from protocol.events.base import Event


class PauseBegan(Event, tag="pause.began"):
    agent: str
    reason: str


class PauseAnnounced(Event, tag="pause.announced"):
    agent: str
    to: str


class PauseEnded(Event, tag="pause.ended"):
    agent: str


class SlotTaken(Event, tag="pause.slot"):
    """Message `id` uses one of the wrap-ups, or the baton, of the window that resets at `window`."""

    kind: str
    id: str
    window: float


class CheckpointSaved(Event, tag="checkpoint.saved"):
    agent: str
    text: str


class GuardRecordFound(Event, tag="guard.found"):
    """agent-quota-guard stopped this agent in mid-work, and this pair has won the right to resume it."""

    agent: str
    key: str


class ResumeClaimed(Event, tag="resume.claimed"):
    id: str
    agent: str
    work: tuple[str, ...]
    checkpoint: int = 0


class ResumeDegraded(Event, tag="resume.degraded"):
    """Every push went unacknowledged. The agent's next session gets a hint."""

    id: str
    agent: str


class ResumeTombstoned(Event, tag="resume.tombstoned"):
    id: str
    agent: str
    outcome: str
    key: str


def tombstone_key(resume_id: str) -> str:
    return f"tombstone:{resume_id}"
