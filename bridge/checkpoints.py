"""The note that an agent leaves for itself before a pause."""

import os
import stat

from bridge.core.state import Agent

CHECKPOINT_BYTES = 100_000
# File times are coarser than the clock.
SLACK_SECONDS = 0.02


def written_in_turn(project: str, agent: Agent, thread: str) -> str:
    """What `.agent/checkpoint.md` holds, if this paused agent's running turn wrote it. A stale one is never cited."""
    turn = agent.turns.get(thread)
    if turn is None or agent.pause is None:
        return ""
    try:
        # The agent names this file's content, but must not make us read another file, or block.
        descriptor = os.open(
            os.path.join(project, ".agent", "checkpoint.md"), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        )
        with open(descriptor, "rb") as file:
            status = os.fstat(descriptor)
            if (
                not stat.S_ISREG(status.st_mode)
                or status.st_mtime < min(turn.started_at, agent.pause.since) - SLACK_SECONDS
            ):
                return ""
            text = file.read(CHECKPOINT_BYTES).decode(errors="replace")
    except OSError:
        return ""
    return text + ("\n[The rest is in .agent/checkpoint.md.]" if status.st_size > CHECKPOINT_BYTES else "")
