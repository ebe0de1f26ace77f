"""Acting on the budget: pauses, checkpoints, resume claims and their tombstones."""

from typing import Literal

from protocol.events.base import Event

ResumeOutcome = Literal[
    "resumed", "declined", "already_running",  # It arrived, or was acknowledged so.
    "self", "person", "hinted",  # The work went on without it.
    "superseded", "expired", "cancelled", "failed",
]  # fmt: skip


class PauseBegan(Event, frozen=True, tag="pause.began"):
    agent: str
    reason: str


class PauseAnnounced(Event, frozen=True, tag="pause.announced"):
    agent: str
    to: str


class PauseEnded(Event, frozen=True, tag="pause.ended"):
    agent: str


class SlotTaken(Event, frozen=True, tag="pause.slot"):
    """Message `id` uses one of the wrap-ups, or the baton, of the window that resets at `window`."""

    kind: Literal["wrap_up", "baton"]
    id: str
    window: float
    account: str = "codex"


class CheckpointSaved(Event, frozen=True, tag="checkpoint.saved"):
    agent: str
    text: str


class GuardRecordFound(Event, frozen=True, tag="guard.found"):
    """agent-quota-guard stopped this agent in mid-work, and this pair has won the right to resume it."""

    agent: str
    key: str


class ResumeClaimed(Event, frozen=True, tag="resume.claimed"):
    id: str
    agent: str
    work: tuple[str, ...]
    checkpoint: int = 0


class ResumeDegraded(Event, frozen=True, tag="resume.degraded"):
    """Every push went unacknowledged. The agent's next session gets a hint."""

    id: str
    agent: str


class ResumeTombstoned(Event, frozen=True, tag="resume.tombstoned"):
    id: str
    agent: str
    outcome: ResumeOutcome
    key: str


def tombstone_key(resume_id: str) -> str:
    return f"tombstone:{resume_id}"
