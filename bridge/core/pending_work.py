"""Whether a pair would do anything if it were left to itself. Idle exit and the watchdog both go by this."""

from bridge.core import holds, pauses, task_flow
from bridge.core.state import CODEX, State

# These lift with time. Every other hold waits for the person, who starts the daemon by lifting it.
PASSING_HOLDS = ("budget", "admission", "restart")


def work_owed(state: State, now: float) -> str:
    """What the pair owes and can do with nobody attached, in words; empty if nothing."""
    codex = state.agents[CODEX]
    if codex.turns or codex.unread:
        return "a turn is running"
    if task_flow.next_job(state):
        return "a task is to be started or checked"
    lasting = [hold for hold in holds.holds_on(state, CODEX, now) if hold not in PASSING_HOLDS]
    if not lasting and (codex.resume or (codex.pause and pauses.unfinished_work(state, CODEX))):
        return "a resume is owed"
    if any(message.waking and not holds.blocker_of(lasting, codex, message) for message in codex.waiting.values()):
        return "mail waits for Codex"
    return ""
