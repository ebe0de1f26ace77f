"""What every format is read into, and the limits that hold for all of them."""

import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple, Protocol

from bridge.specs.ids import format_id, split_id
from protocol.errors import Refused
from protocol.events.tasks import Criterion

# Far more than anyone writes by hand, and about what one message to an agent can hold.
SPEC_BYTES = 1024 * 1024
# A title fits one line of a listing.
TITLE_CHARACTERS = 100
# More than a night can build. It also bounds the work of ordering them.
BACKLOG_TASKS = 1000

Format = Literal[
    "Markdown",
    "Spec Kit",
    "OpenSpec",
    "Backlog.md",
    "scenarios",
    "plan",
    "task list",
    "check boxes",
    "Gherkin",
    "Ralph",
    "Task Master",
    "story",
    "issue",
    "issue list",
    "plain text",
    "unknown",
]

Code = Literal["bad_spec", "bad_backlog"]

EMPTY_LIST = "The list is empty. Export it again, with the issues that are to be built."
HOW_TO_MARK = 'List the criteria under a heading "## Acceptance criteria", or start list items with AC-1, AC-2…'


class SpecError(Refused):
    def __init__(self, message: str, code: Code = "bad_spec") -> None:
        super().__init__(code, message)


class Claim(NamedTuple):
    """A criterion before it is numbered. Its text may still start with an id."""

    text: str
    body: str


class Order(NamedTuple):
    """What a spec says about its place in a backlog."""

    id: str = ""
    after: tuple[str, ...] = ()
    # Why it is not to be built, such as `done`.
    closed: str = ""
    rank: float = float("inf")
    # Why its dependencies cannot be read. That matters only in a backlog.
    fault: str = ""


class Spec(NamedTuple):
    title: str
    criteria: tuple[Criterion, ...]
    warnings: tuple[str, ...]
    format: Format
    order: Order = Order()

    def with_order(self, **changes: Any) -> "Spec":
        return self._replace(order=self.order._replace(**changes))


class Part(NamedTuple):
    """One task of a file that holds several. Its id is unique in that file only."""

    text: str
    spec: Spec


class PartList(NamedTuple):
    """A file's tasks in the order in which they run. `group` is the file's own name for them, if it has one."""

    parts: list[Part]
    group: str = ""
    warnings: tuple[str, ...] = ()


class Reader(Protocol):
    """A format's module."""

    def read(self, text: str) -> Spec | None:
        """The text as one task, or None if it is not of this format after all."""

    def split(self, text: str) -> PartList | None:
        """The tasks in the text, or None if it is no list of tasks."""


def free_ids(taken: Collection[str | None] = ()) -> Iterator[str]:
    return (name for name in map(format_id, itertools.count(1)) if name not in taken)


def numbered(claims: list[Claim]) -> tuple[Criterion, ...]:
    """Ids that the texts state are kept, unless one comes twice, as where each story counts from 1."""
    split = [split_id(claim.text) for claim in claims]
    stated = [name for name, _ in split if name]
    if len(set(stated)) < len(stated):
        split, stated = [(None, claim.text) for claim in claims], []
    free = free_ids(set(stated))
    return tuple(
        Criterion(name or next(free), rest or claim.text, claim.body)
        for (name, rest), claim in zip(split, claims, strict=True)
    )


def in_sequence(parts: list[Part]) -> list[Part]:
    """Where no task states a dependency, each waits for the open one before it."""
    if any(spec.order.after for _, spec in parts):
        return parts
    chained, previous = [], tuple[str, ...]()
    for text, spec in parts:
        chained.append(Part(text, spec.with_order(after=previous)))
        previous = previous if spec.order.closed else (spec.order.id,)
    return chained


def distinct(ids: list[str]) -> list[str]:
    """A second `task-1` becomes `task-1-2`."""
    counts: dict[str, int] = {}
    names = []
    for name in ids:
        count = counts[name.casefold()] = counts.get(name.casefold(), 0) + 1
        names.append(name if count == 1 else f"{name}-{count}")
    return names


def slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:80] or "task"


def printable(text: str) -> str:
    """JSON and file names can hold half of a character, which could be neither printed nor stored."""
    return text.encode(errors="replace").decode()


def short_title(text: str) -> str:
    return text if len(text) <= TITLE_CHARACTERS else text[: TITLE_CHARACTERS - 1].rstrip() + "…"


def check_count(tasks: int) -> None:
    if tasks > BACKLOG_TASKS:
        raise SpecError(f"There are {tasks} tasks, and a backlog holds {BACKLOG_TASKS}. Hand them over in parts.")
