"""What an order depends on that the state does not hold: the tasks that have ended, and git's ancestry."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from bridge.core.tasks.state import Task
from protocol import control
from protocol.events.base import Record
from protocol.events.branches import TaskCarried, TaskDropped
from protocol.events.tasks import Criterion, SpecReplaced, TaskAdded, TaskEnded, TaskReopened
from protocol.text import digest_of

HISTORY_EVENTS = (TaskAdded, SpecReplaced, TaskEnded, TaskReopened, TaskCarried, TaskDropped)
# In a question to git, the commit from which a worktree would start now.
START = "start"


class Known(Struct, frozen=True):
    """A task as the log has it. One that is over has its `end`, at `end_seq`.

    `merges` are all its ends that made a commit, and `asked` all the criteria that it ever had. One that is
    reopened and then cancelled is again what it was `before`, since what was merged stays merged.
    """

    id: str
    name: str
    title: str
    criteria: tuple[Criterion, ...]
    digest: str
    amended: bool = False
    end: TaskEnded | None = None
    end_seq: int = 0
    added_seq: int = 0
    after: tuple[str, ...] = ()  # By id or name.
    origin: str = ""
    asked: tuple[Criterion, ...] = ()
    merges: tuple[TaskEnded, ...] = ()
    dropped: bool = False
    is_carried: bool = False  # It is open only to be merged again.
    as_written: bool = False
    before: "Known | None" = None

    @property
    def commit(self) -> str:
        return self.merges[-1].commit if self.end and self.merges else ""

    @property
    def branch(self) -> str:
        return (self.merges[-1] if self.merges else self.end).branch if self.end else ""

    @property
    def is_merged_whole(self) -> bool:
        return bool(self.end and self.end.commit)

    @property
    def stands_as_approved(self) -> bool:
        """Though its reopening was cancelled."""
        return bool(self.commit) and not self.is_merged_whole and self.merges[-1].outcome == "approved"

    def is_like(self, item: control.Item) -> bool:
        """Whatever its file is called now."""
        return bool(self.criteria) and (self.title, self.criteria) == (item.title, item.criteria)

    def is_of(self, item: control.Item) -> bool:
        """An edited spec is the same spec. One with another title and other criteria only has its file's name."""
        if item.name and self.name != item.name:
            return False
        is_edited = bool(item.name) and (self.title == item.title or self.criteria == item.criteria)
        return is_edited or self.digest == digest_of(item.spec)


# By id. The task that was added or ended last comes first.
History = dict[str, Known]


def history_of(records: Iterable[Record]) -> History:
    """From the `HISTORY_EVENTS`, oldest first."""
    known: History = {}
    for record in records:
        event = record.event
        if isinstance(event, TaskAdded):
            task = Known(event.task, event.name, event.title, event.criteria, digest_of(event.spec))
            after, origin = (*event.after, *event.builds_on), event.origin
            known[event.task] = replace(task, added_seq=record.seq, after=after, origin=origin, asked=event.criteria)
        elif event.task in known:  # A salvaged log may have lost it.
            task = known.pop(event.task) if isinstance(event, TaskEnded | TaskReopened) else known[event.task]
            known[event.task] = updated(task, record)
    return dict(reversed(known.items()))


def updated(task: Known, record: Record) -> Known:
    match event := record.event:
        case SpecReplaced():
            spec = {"title": event.title, "criteria": event.criteria, "digest": digest_of(event.spec)}
            return replace(task, amended=True, asked=(*task.asked, *event.criteria), **spec)
        case TaskEnded(outcome="cancelled") if task.before:
            return replace(task.before, end=event, end_seq=record.seq)
        case TaskEnded():
            merges = (*task.merges, event) if event.commit else task.merges
            return replace(task, end=event, end_seq=record.seq, merges=merges, is_carried=False, before=None)
        case TaskCarried():
            return replace(task, is_carried=True, as_written=event.as_written)
        case TaskDropped():
            return replace(task, dropped=True)
    return replace(task, end=None, end_seq=0, dropped=False, before=task if task.merges else None)


class Inquiry(Struct, frozen=True):
    """What git is asked: where the ref `base` and the branch `into` stand, and which of these `pairs` hold.

    A pair is a commit, a ref or `START`, and a commit or `START` that its history may have. The work of the
    `commits` is looked for in the base and on the branch, however it came there.
    """

    base: str
    into: str
    pairs: frozenset[tuple[str, str]] = frozenset()
    commits: frozenset[str] = frozenset()
    lists_branch: bool = False
    may_be_checked_out: bool = False


class Found(Struct, frozen=True):
    """Some work came into a history `by` this commit."""

    by: str
    reverted: bool = False


class BranchCommit(Struct, frozen=True):
    """One that `only_updates` is a merge of what the base has."""

    id: str
    parent: str
    message: str
    only_updates: bool = False


class Ancestry(Struct, frozen=True):
    """Git's answers. `warnings` say what a worktree will lack.

    The branch `is_behind` if it lacks commits of the base. `ahead` are those that only it has, oldest first, if they
    were to be listed. Their work is looked for too.
    """

    inquiry: Inquiry
    base: str
    tip: str | None = None
    holds: frozenset[tuple[str, str]] = frozenset()
    warnings: tuple[str, ...] = ()
    is_behind: bool = False
    ahead: tuple[BranchCommit, ...] = ()
    in_base: dict[str, Found] = {}
    on_branch: dict[str, Found] = {}
    elsewhere: dict[str, str] = {}  # For work that is in neither: the main branch that has it, if one does.


class Facts(Struct, frozen=True):
    """As of the event `seq`. `abg` is how the person's commands for this pair begin."""

    seq: int
    history: History
    ancestry: Ancestry | None = None
    abg: str = "abg"
    ended: dict[str, Task] = {}  # Those that a reset needs, each as it was just before its end.
