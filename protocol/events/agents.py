"""Who is in the team: its members, and the sessions that serve one task each."""

from typing import Literal

from protocol.events.base import Event, Value

AgentKind = Literal["claude", "codex", "acp"]
# A `member` is there for the person. The others are fresh sessions of a member, which a task starts and ends.
Role = Literal["member", "planner", "builder", "reviewer"]
Permissions = Literal["ask", "sandbox", "all", "read-only"]


class Traits(Value, frozen=True):
    """All that the core may know of how an agent behaves."""

    delivery: Literal["turns", "pushes"]  # We start a turn for each message, or it takes many into turns of its own.
    overheard: bool  # What it says becomes mail. Otherwise it sends on purpose, and then waits for the answer.
    acks_resume: bool  # A resume counts once it calls `ack_resume`, rather than once it has arrived.
    resumes_itself: bool  # In a terminal, it may go on by itself when a limit resets.
    shows_history: bool  # Its history holds every message that it may have acted on, so a doubtful send can be settled.
    steers: bool = True  # A message can join its running turn.


class Access(Value, frozen=True):
    """What a session or a check may do. The lists and `network` widen the sandbox.

    `env` names secret variables to pass, `services` are ports and sockets for checks, and `hosts` are for set-ups.
    `serial_checks` take turns with each other, since they share something outside the sandbox.
    """

    permissions: Permissions = "ask"
    network: bool = False
    writable: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    services: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    serial_checks: bool = False

    @property
    def is_confined(self) -> bool:
        """Whether a sandbox stands in for the person's word."""
        return self.permissions in ("sandbox", "read-only")


class AgentJoined(Event, frozen=True, tag="agent.joined"):
    """`account` keys the quota. `reports_to` hears what nobody asked for.

    A session also names the `member` that it is a session of, the `task` that it serves, and how it is run.
    """

    name: str
    kind: AgentKind
    account: str
    traits: Traits
    reports_to: str
    task: str = ""
    cwd: str = ""
    member: str = ""
    role: Role = "member"
    access: Access = Access()
    model: str | None = None
    effort: str | None = None


class AgentLeft(Event, frozen=True, tag="agent.left"):
    name: str


class SessionDied(Event, frozen=True, tag="session.died"):
    """A headless session ended, or never came up, without being told to end."""

    agent: str
    cause: str


class SessionCompacted(Event, frozen=True, tag="session.compacted"):
    """The agent has only a summary of what it was told before."""

    agent: str
    key: str = ""
