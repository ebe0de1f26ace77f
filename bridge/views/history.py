"""The conversation, with each message's delivery state."""

from collections.abc import Iterator
from itertools import islice

from msgspec import field

from bridge.core.state import BRIDGE, HUMAN, State
from bridge.runtime.replay import catch_up
from bridge.views.phrases import listed
from bridge.views.team import Team
from protocol.errors import Refused
from protocol.events.agents import AgentJoined
from protocol.events.base import Record, Value
from protocol.events.mail import MessageCancelled, MessageQueued, end_key
from protocol.events.tasks import TaskAdded, TaskEnded, TaskStarted
from store import search
from store.reader import Log


class MessageView(Value, frozen=True):
    id: str
    seq: int
    at: float
    sender: str = field(name="from")
    to: str
    text: str
    state: str
    reason: str | None
    urgency: str
    in_reply_to: str | None
    task: str | None

    @property
    def is_aside(self) -> bool:
        """What an agent said in its own session, to nobody. It is stored as a message to the person."""
        return self.to == HUMAN and self.urgency == "filtered"


def delivery(log: Log, state: State, event: MessageQueued) -> tuple[str, str | None]:
    """The message's state as of `state`, and the reason for it if there is one."""
    if event.urgency == "filtered":
        return "filtered", None
    agent = state.agents.get(event.to)  # It may have left since.
    if agent and (message := agent.mail.waiting.get(event.id)):
        return ("held", message.hold) if message.hold else ("queued", None)
    if agent and event.id in agent.mail.unread:
        return "sent", None
    if (end := log.find(end_key(event.id))) and end.seq <= state.seq:
        return "cancelled" if isinstance(end.event, MessageCancelled) else "failed", end.event.reason
    return "delivered", None


def message_view(log: Log, state: State, record: Record) -> MessageView:
    event: MessageQueued = record.event
    delivery_state, reason = delivery(log, state, event)
    return MessageView(
        id=event.id,
        seq=record.seq,
        at=record.at,
        sender=event.sender,
        to=event.to,
        text=event.text,
        state=delivery_state,
        reason=reason,
        urgency=event.urgency,
        in_reply_to=event.in_reply_to or None,
        task=event.task or None,
    )


class TaskMail:
    """A task's messages: those marked for it, all that its own sessions say and get, and the answers.

    While it runs in place, also what the members start between them.
    """

    def __init__(self, task: str, team: Team) -> None:
        self.task, self.team = task, team
        self.running = self.has_sessions = False
        self.ids: set[str] = set()

    def see(self, event: object) -> None:
        match event:
            case TaskStarted() | TaskEnded() if event.task == self.task:
                self.running = isinstance(event, TaskStarted)
            case AgentJoined(task=self.task):
                self.has_sessions |= event.role != "planner"
            case MessageQueued() if self.is_of_the_task(event):
                self.ids.add(event.id)

    def is_of_the_task(self, event: MessageQueued) -> bool:
        if owner := event.task or self.team.task_of(event.sender) or self.team.task_of(event.to):
            return owner == self.task
        if event.in_reply_to:
            return event.in_reply_to in self.ids
        return self.running and not (self.has_sessions or event.attended) and event.sender in self.team.profiles


class MessageFilter:
    """Which messages are wanted. A member as `sender` stands for its sessions too."""

    def __init__(self, log: Log, query: str = "", sender: str = "", since: float = 0, task: str = "") -> None:
        self.query, self.words, self.sender, self.since = query, search.words_of(query), sender, since
        self.after = seq_before(log, since) if since else 0
        self.team = Team(log if sender or task else None)
        if sender not in ("", HUMAN, BRIDGE, *self.team.profiles):
            names = listed([*self.team.members, HUMAN, BRIDGE], last="or")
            raise Refused("usage", f"{sender!r} is no sender in this pair: name {names}.")
        self.task_mail = TaskMail(task, self.team) if task else None
        if self.task_mail:
            added = find_task(log, task).seq
            self.after = max(self.after, added)
            for record in log.select(MessageQueued, TaskStarted, TaskEnded, AgentJoined, after=added):
                self.task_mail.see(record.event)

    def see(self, event: object) -> None:
        """Take in an event that is newer than the filter."""
        self.team.see(event)
        if self.task_mail:
            self.task_mail.see(event)

    def passes(self, record: Record) -> bool:
        event: MessageQueued = record.event
        return (
            (self.task_mail is None or event.id in self.task_mail.ids)
            and self.sender in ("", event.sender, self.team.member_of(event.sender))
            and record.at >= self.since
            and (not self.words or search.matches(event.text, self.words))
        )


def seq_before(log: Log, at: float) -> int:
    """No event up to this one is as late as `at`, even if the clock once went back."""
    row = log.db.execute("SELECT seq - 1 FROM events WHERE at >= ? ORDER BY seq LIMIT 1", (at,)).fetchone()
    return row[0] if row else log.last_seq


def find_task(log: Log, task: str) -> Record:
    for record in log.select(TaskAdded, newest_first=True):
        if record.event.task == task:
            return record
    raise Refused("unknown_task", f"There is no task {task!r}: `abg task list` shows their ids.")


def history(log: Log, state: State, count: int | None, wanted: MessageFilter | None = None) -> Iterator[MessageView]:
    """The last `count` messages as of `state`, or all, oldest first."""
    wanted = wanted or MessageFilter(log)
    backwards = count is not None or bool(wanted.words)
    if wanted.words:
        records = search.search(log, wanted.query, [MessageQueued], wanted.after, state.seq)
    else:
        records = log.select(MessageQueued, after=wanted.after, through=state.seq, newest_first=backwards)
    found = filter(wanted.passes, records)
    in_order = reversed(list(islice(found, count))) if backwards else found
    return (message_view(log, state, record) for record in in_order)


def follow(log: Log, state: State, wanted: MessageFilter) -> Iterator[MessageView | None]:
    """Each message after `state`, for ever, with a None each time that it has caught up."""
    for record in log.follow(state.seq):
        if record is None:
            yield None
            continue
        wanted.see(record.event)
        if isinstance(record.event, MessageQueued) and wanted.passes(record):
            yield message_view(log, catch_up(state, log), record)
