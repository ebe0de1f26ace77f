"""What the adapters tell the core. The person's commands are the requests of `protocol.control`.

A command with a `key` takes effect once: a repeat is answered with the event that the first one made.
"""

from typing import Any, Literal

import msgspec

from bridge.core.state import Cursor
from bridge.core.tasks.state import Task
from protocol.control import AddTask, OnBusy
from protocol.events.agents import AgentJoined
from protocol.events.alerts import alert_key
from protocol.events.resumes import ResumeOutcome
from protocol.events.tasks import Finding, Result
from protocol.events.turns import TurnStatus
from protocol.quota import Reading
from protocol.settings import Settings


class Command(msgspec.Struct, frozen=True):
    pass


class Confirm(Command, frozen=True):
    """Stands for a control that an adapter has carried out, so that its key and caller are logged."""

    answer: str


class StartDaemon(Command, frozen=True):
    """`salt` and `secret` are random, and count only if the log is new."""

    pid: int
    version: str
    pair_id: str
    salt: str
    secret: str


class StopDaemon(Command, frozen=True):
    reason: str


class RecoverLog(Command, frozen=True):
    since: float
    cause: str


class TakeSpooled(Command, frozen=True):
    key: str


class Configure(Command, frozen=True):
    settings: Settings
    overrides: dict[str, str] = {}
    warnings: tuple[str, ...] = ()
    error: str | None = None


class BeginAlert(Command, frozen=True):
    cause: int
    routes: tuple[str, ...]

    @property
    def key(self) -> str:
        return alert_key(self.cause)


class FailAlert(Command, frozen=True):
    cause: int
    route: str
    reason: str


class SettleAlert(Command, frozen=True):
    cause: int
    route: str
    outcome: str

    @property
    def key(self) -> str:
        return alert_key(self.cause, self.route)


class Post(Command, frozen=True):
    sender: str
    to: str
    text: str
    key: str = ""
    on_busy: OnBusy = "queue"
    require_reply: bool = False
    wrap_up: bool = False
    defer: bool = False
    in_reply_to: str = ""
    needs_no_answer: bool = False


class ServerUp(Command, frozen=True):
    """`birth` tells this process from a later one with the same pid."""

    agent: str
    pid: int
    birth: str
    socket: str


class ServerDown(Command, frozen=True):
    agent: str
    reason: str


class Connect(Command, frozen=True):
    """The agent can be reached. If it takes pushes, this `instance` has passed on those up to `pushed_through`."""

    agent: str
    route: str
    pid: int = 0
    birth: str = ""
    instance: str = ""
    headless: bool = False
    unattended: bool = False
    config_dir: str = ""
    launched: bool = False
    pushed_through: int = 0


class Disconnect(Command, frozen=True):
    agent: str
    reason: str


class Override(Command, frozen=True):
    """The thread's permissions are about to be changed. `settings` are those that it has now."""

    agent: str
    thread: str
    settings: dict[str, Any]


class Restore(Command, frozen=True):
    """The thread has the person's own permissions again."""

    agent: str
    thread: str


class Bind(Command, frozen=True):
    """The agent is in this thread now. What comes before `cursor` is none of the pair's business."""

    agent: str
    thread: str
    cursor: Cursor = msgspec.field(default_factory=Cursor)
    transcript: str = ""


class Receive(Command, frozen=True):
    agent: str
    ids: tuple[str, ...]
    receipt: str
    thread: str = ""


class Bounce(Command, frozen=True):
    """The agent does not have this message, and with `for_good` never will."""

    agent: str
    id: str
    reason: str
    for_good: bool = False
    refused: bool = False


class Doubt(Command, frozen=True):
    """This message was sent, and nothing shows that it arrived. `searched`: not even the agent's history."""

    agent: str
    id: str
    searched: bool


class Enrol(Command, frozen=True):
    """All the members that the person's settings add to the pair."""

    members: tuple[AgentJoined, ...]


class InTurn(Command, frozen=True):
    agent: str
    thread: str
    turn: str

    def key_of(self, what: str, item: str = "") -> str:
        return f"{what}:{self.agent}:{self.thread}:{self.turn}:{item}"


class Begin(InTurn, frozen=True):
    """With a `cursor`, a thread that has just been let go is bound again there."""

    cursor: Cursor | None = None

    @property
    def key(self) -> str:
        return self.key_of("turn")


class TypeIn(InTurn, frozen=True):
    """The person typed into this turn."""

    item: str = ""

    @property
    def key(self) -> str:
        return self.key_of("prompt", self.item) if self.item else ""


class Say(InTurn, frozen=True):
    item: str
    text: str
    final: bool = True

    @property
    def key(self) -> str:
        return self.key_of("item", self.item)


class Compact(Command, frozen=True):
    """The agent has replaced what it was told by a summary."""

    agent: str
    key: str = ""


class LoseThread(Command, frozen=True):
    """The agent can no longer open this thread. With `unless_in_doubt`, it stays while the person is asked of mail."""

    agent: str
    thread: str
    reason: str
    unless_in_doubt: bool = False


class Work(Command, frozen=True):
    agent: str


class Spend(InTurn, frozen=True):
    """One model response, as (input, cached, output). With `totals`, any that were missed are counted too."""

    response: str
    model: str
    tokens: tuple[int, int, int]
    totals: tuple[int, int, int] | None = None

    @property
    def key(self) -> str:
        return f"tokens:{self.agent}:{self.response}"


# Why a request failed, where that is known: the provider is down, has dropped the login, or refuses this conversation.
Fault = Literal["", "outage", "login", "conversation"]


class Finish(InTurn, frozen=True):
    """`checkpoint` is what the agent wrote there during this turn."""

    status: TurnStatus
    error: str = ""
    fault: Fault = ""
    reset_at: float | None = None
    capped: bool = False  # The limit is one of money, as a spend cap is, so waiting may not end it.
    answer: str = ""
    checkpoint: str = ""
    forgotten: bool = False  # The agent may have lost what it was asked, except the messages in `kept`.
    kept: tuple[str, ...] = ()
    background: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return self.key_of("ended")


class EndJob(Command, frozen=True):
    """A job of the agent's is over, and starts no turn by itself."""

    agent: str
    job: str


class ComeToRest(Command, frozen=True):
    """The agent is about to end its turn. `enqueued` is the mail in its own queue. `again`: it was held back before."""

    agent: str
    enqueued: frozenset[str] = frozenset()
    again: bool = False


class Hear(Command, frozen=True):
    """How long it is since the agent's running turn last gave a sign of life."""

    agent: str
    silent_seconds: float


class Retry(InTurn, frozen=True):
    """The agent tries its provider again by itself, which has failed it for these `seconds` on end."""

    error: str
    seconds: float


class FailToOpen(Command, frozen=True):
    """The agent could open no session, since its provider is failing."""

    agent: str
    error: str


class Die(Command, frozen=True):
    agent: str
    cause: str


class TakeReading(Command, frozen=True):
    agent: str
    reading: Reading


class LoseProbe(Command, frozen=True):
    agent: str
    problem: str


class FindGuardRecord(Command, frozen=True):
    """agent-quota-guard has stopped some work of this agent's."""

    agent: str
    key: str


class Advise(Command, frozen=True):
    cooldown_free: bool


class SettleResume(Command, frozen=True):
    """With no `id`, whichever resume the agent is owed."""

    agent: str
    outcome: ResumeOutcome
    id: str = ""


class Delegate(Command, frozen=True):
    """An agent's task, which may follow up `origin`."""

    agent: str
    request: AddTask
    origin: Task | None = None

    @property
    def key(self) -> str:
        return self.request.key


class Reopen(Command, frozen=True):
    """`task` is as it was just before it ended, and `commit` is what it became."""

    task: Task
    text: str
    commit: str = ""


class FromFleet(Command, frozen=True):
    """One of `bridge.core.fleet.facts`."""

    fact: Any


class ReportDone(Command, frozen=True):
    agent: str
    task: str
    summary: str
    key: str = ""
    keep: tuple[str, ...] = ()
    commit_message: str = ""


class Judge(Command, frozen=True):
    agent: str
    task: str
    verdict: Literal["approved", "changes_requested"]
    summary: str = ""
    results: tuple[Result, ...] = ()
    findings: tuple[Finding, ...] = ()
    key: str = ""


class Question(Command, frozen=True):
    """With a `thread`, its terminal shows the question too, and the person may answer there."""

    agent: str
    text: str
    key: str = ""
    thread: str = ""
