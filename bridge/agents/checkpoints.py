"""The note that an agent leaves for itself before a pause."""

import os
import stat

from bridge.core.state import Agent

CHECKPOINT_BYTES = 100_000
# File times are coarser than the clock.
SLACK_SECONDS = 0.02


def written_in_turn(project: str, agent: Agent, thread: str) -> str:
    """What `.agent/checkpoint.md` holds, if it was written in this pause and its turn. A stale one is never cited."""
    turn, pause = agent.conversation.turns.get(thread), agent.pause
    if turn is None or pause is None:
        return ""
    since = max(pause.since, turn.started_at)  # Both agents write this one file.
    try:
        # The agent names this file's content, but must not make us read another file, or block.
        descriptor = os.open(
            os.path.join(project, ".agent", "checkpoint.md"), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        )
        with open(descriptor, "rb") as file:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_mtime < since - SLACK_SECONDS:
                return ""
            text = file.read(CHECKPOINT_BYTES).decode(errors="replace")
    except OSError:
        return ""
    return text + ("\n[The rest is in .agent/checkpoint.md.]" if status.st_size > CHECKPOINT_BYTES else "")
