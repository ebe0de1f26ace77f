"""What the agents do. A Claude Code session counts as a thread."""

from typing import Literal

from protocol.events.base import Event

# A turn is `cut` by a passing failure, and `limited` by its quota. Both are taken up again.
TurnStatus = Literal["completed", "interrupted", "cut", "limited", "failed"]
AskOutcome = Literal["answered", "unanswered", "interrupted", "failed"]


class ThreadBound(Event, frozen=True, tag="thread.bound"):
    """Only what comes after `after_turn`, and is not among `old_items`, may cross.

    `after_at` is when that turn began, in case it is later rolled back. An empty `thread` unbinds.
    """

    agent: str
    thread: str
    after_turn: str = ""
    after_at: float = 0
    old_items: tuple[str, ...] = ()
    transcript: str = ""


class ThreadLost(Event, frozen=True, tag="thread.lost"):
    """The agent can no longer open the thread, and so knows nothing of what it was asked there."""

    agent: str
    thread: str
    reason: str


class TurnStarted(Event, frozen=True, tag="turn.started"):
    agent: str
    thread: str
    turn: str
    key: str


class PersonSpoke(Event, frozen=True, tag="turn.prompted"):
    """The person typed into a turn. What they typed stays in the agent's own history."""

    agent: str
    thread: str
    key: str = ""


class ToolUsed(Event, frozen=True, tag="turn.worked"):
    """A tool other than the bridge's was used, which starts the loop guard's count afresh."""

    agent: str


class InterruptRequested(Event, frozen=True, tag="turn.interrupting"):
    agent: str
    thread: str
    turn: str


class TokensSpent(Event, frozen=True, tag="turn.tokens"):
    """`input` includes `cached`. `totals` is the thread's running count, where the agent keeps one."""

    agent: str
    thread: str
    turn: str
    model: str
    input: int
    cached: int
    output: int
    key: str
    totals: tuple[int, int, int] | None = None
    task: str = ""
    step: str = ""


class TokensBaselined(Event, frozen=True, tag="thread.tokens"):
    """The thread's running count from before the bridge saw it."""

    agent: str
    thread: str
    totals: tuple[int, int, int]


class TurnEnded(Event, frozen=True, tag="turn.ended"):
    """`background` names the jobs and wake-ups that the agent left running, and that may start its next turn."""

    agent: str
    thread: str
    turn: str
    status: TurnStatus
    key: str
    error: str = ""
    background: tuple[str, ...] = ()


class JobEnded(Event, frozen=True, tag="job.ended"):
    """A job that a turn left running is over, and starts no turn by itself."""

    agent: str
    job: str


class AskForgotten(Event, frozen=True, tag="ask.forgotten"):
    """The agent crashed without having saved message `id`, so whatever continues its work must repeat it."""

    agent: str
    id: str


class AskSettled(Event, frozen=True, tag="ask.settled"):
    """The work that message `id` asked for is over."""

    agent: str
    id: str
    outcome: AskOutcome
    text: str = ""
