"""What our own processes ask of the daemon.

A request is a JSON line `{"id": N, "op": NAME, ...}`. Its answer is `{"id": N, "result": ...}` or
`{"id": N, "error": TEXT, "code": CODE}`. A line with no `id` is a push from the daemon.

An `abg mcp` outlives upgrades, so ops and fields are only ever added, and unknown fields are ignored.
"""

from typing import Any, Literal

import msgspec

from protocol.events.agents import Permissions
from protocol.events.attention import EntryKind
from protocol.events.pulls import IssueRef
from protocol.events.tasks import Check, Criterion, Limits, Terms
from protocol.forge import Repository

OnBusy = Literal["queue", "steer", "interrupt", "reject"]


class Request(msgspec.Struct, frozen=True, tag_field="op", tag=str.lower):
    pass


class Grant(Request, frozen=True, kw_only=True):
    """Speaks for the person, so it is refused from a process that one of the agents started.

    `by` says from where: `cli`, which the daemon assumes, `dashboard`, or `web:` and a device's id.
    """

    by: str = ""


class Control(Grant, frozen=True, kw_only=True):
    """An act of the person's. A repeat with the same `key` does nothing, and gets the first answer.

    `shown` is the revision of the entry or task that they had before them. If that has changed, it is refused.
    """

    key: str = ""
    shown: str = ""


class Hello(Request, frozen=True):
    """Asks how the daemon is; with `ready`, it answers only once Codex is up or known to be unavailable."""

    ready: bool = False


class Await(Request, frozen=True):
    """Answers with the log's last event, once there is one on disk `after` this. So a screen need not poll."""

    after: int


class Configure(Grant, frozen=True):
    """The setting variables of a launcher's environment."""

    overrides: dict[str, str]


class Lend(Grant, frozen=True):
    """The environment for headless Claude and the added agents. It may hold keys, so it is never stored."""

    variables: dict[str, str]
    guests_only: bool = False
    keeps_tools: bool = False  # A word to a task, from whatever terminal, is no wish for that terminal's PATH.
    again: bool = False  # To a daemon that has started anew, so it is no news of a login.


class Launch(Request, frozen=True):
    """`abg codex` (`tui`) is there for as long as this connection is. Answers `{socket, thread}`.

    `abg claude` only asks for the seat of `agent` to be free.
    """

    role: Literal["tui", "claude"]
    unattended: bool = False
    agent: str = "claude"


class Stop(Request, frozen=True):
    """With `keep_server`, the app-server stays for the next daemon to adopt."""

    reason: str
    keep_server: bool = False


class Send(Grant, frozen=True):
    to: str
    text: str
    key: str = ""
    on_busy: OnBusy = "queue"


class Cancel(Control, frozen=True):
    message: str


class Bind(Control, frozen=True):
    """With no `thread`, the daemon starts a new one."""

    thread: str


class Pause(Control, frozen=True):
    agents: tuple[str, ...]


class Drain(Grant, frozen=True):
    """`abg restart` holds the agent's new turns. The hold also ends when the maintenance lock is let go."""

    agent: str
    on: bool


class Continue(Control, frozen=True):
    target: str = ""
    override_seconds: float = 0


class Permit(Control, frozen=True):
    """`text` is the reason for a denial, or the plan as the person edited it."""

    target: str
    allow: bool
    text: str = ""
    always: bool = False


class Answer(Control, frozen=True):
    target: str
    text: str


class AddCheck(Control, frozen=True):
    check: Check


class RemoveCheck(Control, frozen=True):
    label: str


class AddTask(Grant, frozen=True):
    """`builder` None only records the task; an empty one lets the budget choose.

    It gets `checks`, and the registered ones in `labels`, by default all.
    """

    title: str
    spec: str
    criteria: tuple[Criterion, ...]
    builder: str | None = None
    checks: tuple[Check, ...] = ()
    labels: tuple[str, ...] = ()
    limits: Limits = Limits()
    key: str = ""
    terms: Terms | None = None


class CancelTask(Control, frozen=True):
    task: str


class NoteTask(Control, frozen=True):
    task: str
    text: str


class AmendTask(Control, frozen=True):
    task: str
    title: str
    spec: str
    criteria: tuple[Criterion, ...]


class ReopenTask(Control, frozen=True):
    task: str
    text: str


class AcceptTask(Control, frozen=True):
    task: str


class Item(msgspec.Struct, frozen=True):
    """A spec to run. One of a backlog has a `name`. `after` holds the names or ids of other items or tasks."""

    title: str
    spec: str
    criteria: tuple[Criterion, ...]
    name: str = ""
    after: tuple[str, ...] = ()
    issue: IssueRef | None = None


class Watching(msgspec.Struct, frozen=True):
    """What a run is to follow on a forge, as `ForgeWatched` has it."""

    repository: Repository | None = None
    issues: tuple[int, ...] = ()
    named: tuple[int, ...] = ()
    label: str = ""
    endless: bool = False


class Order(Control, frozen=True):
    """What the person asks of `items`, or of the `tasks` of these ids. Answers an `Admission`.

    An item that is an open task, or is merged, is not added again. What `terms` leaves at its default, an open task
    keeps as it has it. With no `permissions` it keeps those too, unless they are all and the person wants to be `safe`.
    """

    items: tuple[Item, ...] = ()
    tasks: tuple[str, ...] = ()
    builder: str = ""
    checks: tuple[Check, ...] = ()
    unsandboxed: bool = False
    limits: Limits = Limits()
    terms: Terms = Terms()
    permissions: Permissions | None = None
    safe: bool = False
    after: tuple[str, ...] = ()
    backlog: str = ""  # Its name, if the items are one.
    split: bool = False  # The items are parts of one file.
    seen: int | None = None  # The last event that the person can have known of.
    rebase: bool = False  # The branch is first carried onto the base.
    drop: tuple[str, ...] = ()  # The branch is rebuilt without these tasks,
    keep_dependants: bool = False  # even if others build on them.
    forge: Watching | None = None

    @property
    def starts(self) -> bool:
        return True


class AddTasks(Order, frozen=True):
    """Records them, and with a `builder` starts them too."""

    @property
    def starts(self) -> bool:
        return bool(self.builder)


class StartTasks(Order, frozen=True):
    """Starts them, or changes the checks, limits and rights of those that have begun."""


class StartRun(Order, frozen=True):
    """Sees them through, with all that they wait for. It follows on a forge what the run that it `resumes` did."""

    jobs: int = 0
    until: float = 0
    no_input: bool = False
    pid: int = 0
    birth: str = ""
    local_jobs: int | None = None
    resumes: str = ""


class Admission(msgspec.Struct, frozen=True):
    """`ids` are the items' tasks, by name. `done` had ended before, and `follow_ups` run only because of those.

    If there is anything to run, the start of the `run` is the event at `seq`.
    """

    ids: dict[str, str]
    done: tuple[str, ...]
    follow_ups: tuple[str, ...]
    run: str = ""
    seq: int = 0


class JoinRun(Control, frozen=True):
    """Adds a task to an open run, on that run's terms and with its checks. Answers the task's id."""

    run: str
    title: str
    spec: str
    criteria: tuple[Criterion, ...]


class StopRun(Control, frozen=True):
    """With no `run`, all of them."""

    run: str = ""
    reason: Literal["interrupted", "killed"] = "interrupted"


class Raise(Request, frozen=True):
    """Puts something before the person, once per kind, agent and subject. Answers its id."""

    kind: EntryKind
    text: str
    agent: str = ""
    subject: str = ""
    grant: str = ""  # What `approve --always` would cover, for a permission.


class Clear(Request, frozen=True):
    """Withdraws what `Raise` put; with no `subject`, all of that kind and agent."""

    kind: EntryKind
    agent: str = ""
    subject: str | None = None


class Revived(Request, frozen=True):
    """The watchdog's account of why it restarts this daemon."""

    cause: str


class Attach(Request, frozen=True):
    """`abg mcp` asks for Claude's seat. `pushed_through` is the last push that this instance passed on."""

    instance: str
    route: Literal["socket", "channel"]
    pid: int
    pushed_through: int = 0
    launch: str = ""
    headless: bool = False
    unattended: bool = False
    config_dir: str = ""
    agent: str = "claude"


class Tool(Request, frozen=True):
    """An MCP tool call, the same `key` on every retry. Answers `{text, read}`."""

    agent: str
    name: str
    arguments: dict[str, Any]
    key: str


class Read(Request, frozen=True):
    """These messages were written to Claude, in a tool result or a hook's output."""

    ids: tuple[str, ...]
    receipt: str
    agent: str = "claude"


class Hook(Request, frozen=True):
    """A Claude Code hook's input, from the Claude Code of that `launch`. Answers `{text, read}`."""

    input: dict[str, Any]
    launch: str
    agent: str = "claude"


class Pong(Request, frozen=True):
    pass


# `Send` and `AddTask` are no controls: they keep their key in the event that they make.
Keyed = Control | Send | AddTask
AnyRequest = (
    Hello | Configure | Lend | Launch | Stop | Send | Cancel | Bind | Pause | Continue | Permit | Answer
    | AddCheck | RemoveCheck | AddTask | AddTasks | StartTasks | CancelTask | Raise | Clear | Revived
    | NoteTask | AmendTask | ReopenTask | AcceptTask | StartRun | StopRun | JoinRun | Await
    | Drain | Attach | Tool | Read | Hook | Pong
)  # fmt: skip
