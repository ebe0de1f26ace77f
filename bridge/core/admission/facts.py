"""What an order depends on that the state does not hold: the tasks that have ended, and git's ancestry."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from protocol import control
from protocol.events.base import Record
from protocol.events.tasks import Criterion, SpecReplaced, TaskAdded, TaskEnded, TaskReopened
from protocol.text import digest_of

HISTORY_EVENTS = (TaskAdded, SpecReplaced, TaskEnded, TaskReopened)
# In a question to git, the commit from which a worktree would start now.
START = "start"


class Known(Struct, frozen=True):
    """A task as the log has it. One that is over has its `end`, at `end_seq`."""

    id: str
    name: str
    title: str
    criteria: tuple[Criterion, ...]
    digest: str
    amended: bool = False
    end: TaskEnded | None = None
    end_seq: int = 0

    @property
    def commit(self) -> str:
        return self.end.commit if self.end else ""

    @property
    def branch(self) -> str:
        return self.end.branch if self.end else ""

    def is_of(self, item: control.Item) -> bool:
        """An edited spec is the same spec. One with another title and other criteria only has its file's name."""
        if not item.name:
            return self.digest == digest_of(item.spec)
        return self.name == item.name and (self.title == item.title or self.criteria == item.criteria)


# By id. The task that was added or ended last comes first.
History = dict[str, Known]


def history_of(records: Iterable[Record]) -> History:
    """From the `HISTORY_EVENTS`, oldest first."""
    known: History = {}
    for record in records:
        event = record.event
        if isinstance(event, TaskAdded):
            known[event.task] = Known(event.task, event.name, event.title, event.criteria, digest_of(event.spec))
        elif event.task not in known:
            continue  # A salvaged log may have lost it.
        elif isinstance(event, SpecReplaced):
            spec = {"title": event.title, "criteria": event.criteria, "digest": digest_of(event.spec)}
            known[event.task] = replace(known[event.task], amended=True, **spec)
        else:
            end = event if isinstance(event, TaskEnded) else None
            known[event.task] = replace(known.pop(event.task), end=end, end_seq=record.seq if end else 0)
    return dict(reversed(known.items()))


class Inquiry(Struct, frozen=True):
    """What git is asked: where the ref `base` and the branch `into` stand, and which of these `pairs` hold.

    A pair is a commit, a ref or `START`, and a commit or `START` that its history may have.
    """

    base: str
    into: str
    pairs: frozenset[tuple[str, str]] = frozenset()


class Ancestry(Struct, frozen=True):
    """Git's answers. `warnings` say what a worktree will lack."""

    inquiry: Inquiry
    base: str
    tip: str | None = None
    holds: frozenset[tuple[str, str]] = frozenset()
    warnings: tuple[str, ...] = ()


class Facts(Struct, frozen=True):
    """As of the event `seq`. `abg` is how the person's commands for this pair begin."""

    seq: int
    history: History
    ancestry: Ancestry | None = None
    abg: str = "abg"
