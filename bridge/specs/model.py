"""What every format is read into, and the limits that hold for all of them."""

import itertools
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple, Protocol

from bridge.specs.ids import format_id
from protocol.errors import Refused
from protocol.events.tasks import Criterion

# Far more than anyone writes by hand, and about what one message to an agent can hold.
SPEC_BYTES = 1024 * 1024
# A title fits one line of a listing.
TITLE_CHARACTERS = 100
# More than a night can build. It also bounds the work of ordering them.
BACKLOG_TASKS = 1000

Format = Literal[
    "Markdown", "Spec Kit", "OpenSpec", "Backlog.md", "scenarios", "plan", "task list", "check boxes",
    "Gherkin", "Ralph", "Task Master", "story", "plain text", "unknown",
]  # fmt: skip

Code = Literal["bad_spec", "bad_backlog"]

HOW_TO_MARK = 'List the criteria under a heading "## Acceptance criteria", or start list items with AC-1, AC-2…'


class SpecError(Refused):
    def __init__(self, message: str, code: Code = "bad_spec") -> None:
        super().__init__(code, message)


class Order(NamedTuple):
    """What a spec says about its place in a backlog."""

    id: str = ""
    after: tuple[str, ...] = ()
    # Why it is not to be built, such as `done`.
    closed: str = ""
    rank: float = float("inf")


class Spec(NamedTuple):
    title: str
    criteria: tuple[Criterion, ...]
    warnings: tuple[str, ...]
    format: Format
    order: Order = Order()


class Part(NamedTuple):
    """One task of a file that holds several. Its id is unique in that file only."""

    text: str
    spec: Spec


class Parts(NamedTuple):
    """A file's tasks in the order in which they run. `group` is the file's own name for them, if it has one."""

    parts: list[Part]
    group: str = ""
    warnings: tuple[str, ...] = ()


class Reader(Protocol):
    """A format's module."""

    def read(self, text: str) -> Spec | None:
        """The text as one task, or None if it is not of this format after all."""

    def split(self, text: str) -> Parts | None:
        """The tasks in the text, or None if it is no list of tasks."""


def free_ids(taken: Collection[str | None] = ()) -> Iterator[str]:
    return (name for name in map(format_id, itertools.count(1)) if name not in taken)


def numbered(found: list[tuple[str, str]]) -> tuple[Criterion, ...]:
    """Criteria from texts and bodies."""
    return tuple(Criterion(name, *criterion) for name, criterion in zip(free_ids(), found, strict=False))


def short_title(text: str) -> str:
    return text if len(text) <= TITLE_CHARACTERS else text[: TITLE_CHARACTERS - 1].rstrip() + "…"


def check_count(tasks: int) -> None:
    if tasks > BACKLOG_TASKS:
        raise SpecError(f"There are {tasks} tasks, and a backlog holds {BACKLOG_TASKS}. Hand them over in parts.")


def in_sequence(orders: list[Order]) -> list[Order]:
    """Where no task states a dependency, each open one waits for the open one before it."""
    if any(order.after for order in orders):
        return orders
    chained, previous = [], ""
    for order in orders:
        chained.append(order._replace(after=(previous,)) if previous else order)
        previous = previous if order.closed else order.id
    return chained
