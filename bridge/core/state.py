"""What replaying the log yields. It holds only open business: bodies and finished work stay on disk."""

from typing import Any

from msgspec import Struct, field

from bridge.core.budget.costs import Costs
from bridge.core.budget.ledger import Ledger
from bridge.core.fleet.state import Fleet
from bridge.core.inbox_kinds import Entry as Entry
from bridge.core.pair import FOUNDERS
from bridge.core.pulls.state import ForgeState, Watch
from bridge.core.tasks.state import AllowanceUse, Run, SpentWorktree, Task
from protocol.events.agents import AgentJoined, Traits
from protocol.events.branches import ResetIntended
from protocol.events.mail import MessageKind, Mode
from protocol.events.outages import OutageCause
from protocol.events.tasks import Check
from protocol.settings import Settings

HUMAN, BRIDGE = "human", "bridge"


def title(agent: str) -> str:
    return agent.capitalize()


class Message(Struct, array_like=True, gc=False):
    """A message with no receipt yet. Its text is in the event at `seq`."""

    id: str
    seq: int
    at: float
    sender: str
    kind: MessageKind
    mode: Mode
    waking: bool
    size: int
    require_reply: bool
    attended: bool
    thread: str
    task: str
    step: str
    topic: str
    needs_no_answer: bool
    delay_seconds: float
    moved_at: float  # When it was queued, sent or requeued.
    hold: str = ""
    attempts: int = 0
    sent_seq: int = 0
    sent_as: str = ""

    @property
    def sort(self) -> str:
        """All that decides whether it may go."""
        return f"{self.sender} {self.kind} {self.mode} {self.waking} {self.hold}"


class Ask(Struct):
    """A delivered message whose work is not over. It opens on its receipt, and is settled as its turn ends.

    A turn that is cut leaves it with no `turn`, until a continuation or a resume adopts it. If the agent may no
    longer know its text it is `forgotten`, and only a continuation that repeats the text can adopt it.
    """

    id: str
    seq: int
    sender: str
    thread: str
    turn: str
    require_reply: bool = False
    attended: bool = False
    needs_no_answer: bool = False
    answered: bool = False
    forgotten: bool = False
    carrier: str = ""  # The message that brings its text, until the agent is known to have saved that.
    cut_seq: int = 0  # Where its last turn ended.
    also: list[int] = []  # Where the later pushes are that the same turn took in.
    prompts: dict[int, str] = {}  # Which of all these asked for a move, and on which task.


class Turn(Struct):
    id: str
    seq: int
    started_at: float
    by_person: bool = False
    for_others: bool = False  # The person or another agent asked for something in it.
    interrupting: bool = False
    let_down: bool = False  # It is being interrupted since its provider fails, and is to be continued.
    words: str = ""  # The last that it said in a task's turn.


class Cursor(Struct):
    """Where a thread's history begins for the pair, and its token count."""

    after_turn: str = ""
    after_at: float = 0
    old_items: tuple[str, ...] = ()
    totals: tuple[int, int, int] | None = None


class Process(Struct):
    pid: int
    birth: str


class Pause(Struct):
    since: float
    seq: int
    messages: dict[str, str] = {}  # The slowdown, baton or handoff, by kind: each is queued once.
    stopped: bool = False  # The agent received one of those, so it left work behind.
    limited: bool = False
    announced: bool = False
    guarded: bool = False
    stopped_others: bool = False  # It stopped a turn that was for more than the bridge.
    checkpoint: int = 0
    recovered_at: float | None = None


class Resume(Struct):
    id: str
    work: tuple[str, ...]
    checkpoint: int
    message: str = ""
    pushes: int = 0
    pushed_at: float | None = None
    degraded_at: float | None = None


class Link(Struct):
    """How the daemon reaches an agent."""

    attached: bool = False
    attached_at: float = 0  # When this instance first attached.
    route: str = ""
    instance: str = ""
    process: Process | None = None
    socket: str = ""
    restarted: bool = False  # Its server is new, so a turn that reads "interrupted" was cut.
    launched: bool = False  # By us, so its process is known to be the agent itself.
    headless: bool = False
    unattended: bool = False
    config_dir: str = ""
    deaths: int = 0  # Since its last completed turn.
    unattended_threads: dict[str, dict[str, Any]] = {}


class Conversation(Struct):
    thread: str = ""
    transcript: str = ""
    bound_at: float = 0
    threads: dict[str, Cursor] = {}
    turns: dict[str, Turn] = {}  # By thread.
    idle_since: float = 0
    idle_seq: int = 0
    background: dict[str, float] = {}  # What its last turn left running, and since when.
    briefed_task: str = ""  # The task that it has been told of, up to the prompt at `briefed_seq`.
    briefed_seq: int = 0
    tier: str = "full"


class Work(Struct):
    """What an agent has been asked to do. It outlives a conversation."""

    asks: dict[str, Ask] = {}
    cut: bool = False  # A limit cut a turn, whoever started it.
    retries: int = 0
    continuation: str = ""
    task: str = ""
    step: str = ""

    @property
    def cut_asks(self) -> list[Ask]:
        return [ask for ask in self.asks.values() if not ask.turn]


class Mailbox(Struct):
    waiting: dict[str, Message] = {}
    unread: dict[str, Message] = {}
    sorts: dict[str, dict[str, None]] = {}  # The ids in `waiting`, by their sort.
    released_at: float = 0  # When a hold on some of it was last lifted.
    gives_receipts: bool = False
    push_clock: float = 0
    reminders: int = 0
    reminded_at: float = 0
    refused: list[str] = []

    @property
    def count(self) -> int:
        return len(self.waiting) + len(self.unread)


class Agent(Struct):
    profile: AgentJoined
    link: Link = field(default_factory=Link)
    conversation: Conversation = field(default_factory=Conversation)
    work: Work = field(default_factory=Work)
    mail: Mailbox = field(default_factory=Mailbox)
    pause: Pause | None = None
    resume: Resume | None = None

    @property
    def traits(self) -> Traits:
        return self.profile.traits

    @property
    def account(self) -> str:
        return self.profile.account

    @property
    def member(self) -> str:
        """Its own name, or that of the member that it is a session of."""
        return self.profile.member or self.profile.name

    @property
    def starts_on_mail(self) -> bool:
        """The daemon runs it only while it has work."""
        return not self.profile.task and self.profile not in FOUNDERS

    @property
    def runs_on_demand(self) -> bool:
        """It is away on purpose while it is not wanted."""
        return bool(self.profile.task) or self.starts_on_mail

    @property
    def has_work(self) -> bool:
        """A turn runs, or mail is free to start one."""
        mail = (*self.mail.unread.values(), *self.samples)
        return bool(self.conversation.turns) or any(message.waking and not message.hold for message in mail)

    @property
    def takes_turns(self) -> bool:
        return self.profile.traits.delivery == "turns"

    @property
    def turn(self) -> Turn | None:
        return self.conversation.turns.get(self.conversation.thread)

    @property
    def stopped_more_than_a_task(self) -> bool:
        """Whether work remains to be resumed even if its task needs it no longer."""
        asked = any(ask.sender != BRIDGE for ask in self.work.asks.values())
        return asked or bool(self.pause and self.pause.stopped_others)

    @property
    def samples(self) -> list[Message]:
        """One waiting message of each sort. Rules run after every event, so they ask these, and not thousands."""
        return [self.mail.waiting[next(iter(ids))] for ids in self.mail.sorts.values()]

    def knows(self, task: str) -> bool:
        return self.conversation.briefed_task == task

    def message(self, message_id: str) -> Message | None:
        return self.mail.waiting.get(message_id) or self.mail.unread.get(message_id)


class Slots(Struct):
    window: float = 0
    taken: dict[str, str] = {}  # Message id to kind.


class Outage(Struct):
    """An account whose provider fails. `member` is in whose name the person is told."""

    member: str
    since: float
    cause: OutageCause = "outage"
    error: str = ""
    failures: int = 0
    failed_at: float = 0
    failed_seq: int = 0
    probe: str = ""  # The member or task that may try it now.
    probed_at: float = 0
    tried: dict[str, int] = {}  # Where each of those last did.
    answered_at: float | None = None
    announced: bool = False


class Config(Struct):
    """How the settings were come by."""

    loaded: bool = False
    overrides: dict[str, str] = {}
    warnings: tuple[str, ...] = ()
    error: str | None = None


class Counts(Struct):
    """How many ids of each kind have been given out."""

    messages: int = 0
    entries: int = 0
    tasks: int = 0


class Activity(Struct):
    """What the members have been doing, for the limits on idle talk and on spending."""

    at: float = 0
    exchanges: int = 0  # Changes of speaker since anyone worked or the person spoke.
    speaker: str = ""
    spend: AllowanceUse = field(default_factory=AllowanceUse)


class Board(Struct):
    """Where the tasks stand, so that no rule has to go through them all."""

    ready: dict[str, None] = {}  # The queued tasks that wait for no other.
    working: dict[str, None] = {}  # Those that are being prepared, or have begun.
    stranded: dict[str, None] = {}  # Those that come after a task that ended unapproved.
    active_task: str = ""
    follow_ups: dict[str, int] = {}  # By the first task of their line.
    spent_worktrees: dict[str, SpentWorktree] = {}
    last_end_seq: int = 0  # Of a task or a reset, or where an end was taken back.
    resets: dict[str, ResetIntended] = {}  # By branch.
    # By task: the commit that a reset took off its branch. It is blank once the person has it, and wants more.
    carrying: dict[str, str] = {}
    checks_by_backlog: dict[str, tuple[Check, ...]] = {}
    checks_by_branch: dict[str, tuple[Check, ...]] = {}
    green: dict[str, int] = {}  # When the checks last passed on each branch that open tasks are for.
    stopped: dict[str, Run] = {}  # The runs that have ended, and left open tasks.
    fleet: Fleet = field(default_factory=Fleet)


class State(Struct):
    seq: int = 0
    at: float = 0  # The latest time of any event.
    salt: str = ""
    secret: str = ""
    running: bool = False
    settings: Settings = field(default_factory=Settings)
    config: Config = field(default_factory=Config)
    counts: Counts = field(default_factory=Counts)
    agents: dict[str, Agent] = field(default_factory=lambda: {founder.name: Agent(founder) for founder in FOUNDERS})
    holds: dict[str, Entry] = {}
    inbox: dict[str, Entry] = {}
    grants: dict[str, tuple[str, ...]] = {}  # What the person always allows, until all of these tasks are over.
    activity: Activity = field(default_factory=Activity)
    ledger: Ledger = field(default_factory=Ledger)
    costs: Costs = field(default_factory=Costs)
    slots: dict[str, Slots] = {}  # By account.
    outages: dict[str, Outage] = {}  # By account.
    checks: dict[str, Check] = {}
    tasks: dict[str, Task] = {}
    board: Board = field(default_factory=Board)
    runs: dict[str, Run] = {}
    forge: ForgeState = field(default_factory=ForgeState)

    @property
    def tasks_under_way(self) -> tuple[str, ...]:
        return tuple(task.id for task in self.tasks.values() if task.step != "draft")

    def grant_key(self, name: str, grant: str) -> str:
        """A grant holds for all agents of one kind, so for the sessions of every task."""
        return f"{self.agents[name].profile.kind}:{grant}" if name in self.agents else ""

    def is_granted(self, name: str, grant: str) -> bool:
        return any(task in self.tasks for task in self.grants.get(self.grant_key(name, grant), ()))

    @property
    def task(self) -> Task | None:
        """The one task that has the person's own files."""
        return self.tasks.get(self.board.active_task)

    @property
    def working_tasks(self) -> list[Task]:
        return [self.tasks[task_id] for task_id in self.board.working]

    @property
    def watches(self) -> list[Watch]:
        """What the runs that go on follow on a forge."""
        return [watch for run, watch in self.forge.watches.items() if run in self.runs]

    def task_of(self, name: str) -> Task | None:
        """The task in whose crew this agent is."""
        if not self.tasks:
            return None
        if (agent := self.agents.get(name)) and agent.profile.task:
            return self.tasks.get(agent.profile.task)
        return task if (task := self.task) and name in task.agents else None

    def awaits_answers(self, sender: str) -> bool:
        """Whether this sender is an agent that sends on purpose and then waits."""
        return sender in self.agents and not self.agents[sender].traits.overheard
