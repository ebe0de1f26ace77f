"""Checks the log against what the stand-in agents really received."""

from bridge.runtime.replay import replay
from bridge.views.history import history
from protocol.events.process import DaemonStarted, DaemonStopped
from protocol.events.resumes import ResumeClaimed, ResumeTombstoned
from protocol.events.tasks import TaskEnded
from store.reader import Log


def audit(log: Log, codex_inputs: list[str], claude_heard: str) -> list[tuple[bool, str]]:
    """Each claim, and whether it holds."""
    messages = [entry for entry in history(log, replay(log), None) if entry["state"] not in ("filtered", "cancelled")]
    to_codex = [entry for entry in messages if entry["to"] == "codex"]
    to_claude = [entry for entry in messages if entry["to"] == "claude"]
    ran_once = [sum(entry["id"] in text for text in codex_inputs) == 1 for entry in to_codex]
    lives = [type(record.event) for record in log.select(DaemonStarted, DaemonStopped)]
    claims = [record.event.id for record in log.select(ResumeClaimed)]
    tombstones = [record.event.id for record in log.select(ResumeTombstoned)]
    return [
        (lives[:2] == [DaemonStarted, DaemonStarted], "the daemon crashed, and came back by itself"),
        (all(entry["state"] == "delivered" for entry in messages), f"all {len(messages)} messages have a receipt"),
        (all(ran_once) and len(codex_inputs) == len(to_codex), f"Codex ran each of its {len(to_codex)} exactly once"),
        (all(entry["text"] in claude_heard for entry in to_claude), f"Claude read each of its {len(to_claude)}"),
        (len(claims) == 1 and claims == tombstones, "one resume was claimed, and it has its tombstone"),
        ([record.event.outcome for record in log.select(TaskEnded)] == ["approved"], "the task was approved"),
    ]
