"""Which findings `abg review --fix` mends: those of the review before it, if that was of the same work."""

from collections.abc import Callable, Collection, Iterable

from msgspec import Struct

from protocol.events.base import Record
from protocol.events.files import ReviewOpened
from protocol.events.tasks import TaskAdded, VerdictGiven

EVENTS = (TaskAdded, ReviewOpened, VerdictGiven)


class EarlierReview(Struct):
    """`verdicts` says where each reviewer's is in the log, if it leaves anything to mend."""

    task: str = ""
    base: str = ""
    snapshot: str = ""
    paths: frozenset[str] = frozenset()
    verdicts: dict[str, int] = {}


def find(
    records: Iterable[Record], base: str, changed: Collection[str], edited_since: Callable[[str], Collection[str]]
) -> EarlierReview:
    """From the `EVENTS`, oldest first. The person has `changed` these files since the commit `base`.

    A commit or a pull moves the base. It is then the same work if one of its files was not `edited_since` its snapshot.
    """
    reviews: dict[str, EarlierReview] = {}
    last = EarlierReview()
    for record in records:
        event = record.event
        if isinstance(event, TaskAdded) and event.terms.kind in ("review", "fix"):
            reviews[event.task] = EarlierReview(event.task, event.terms.base)
        elif review := reviews.get(event.task):
            take(review, record)
            last = review if has_spoken(record) else last
    shared = last.paths.intersection(changed)
    is_same = shared and (last.base == base or shared.difference(edited_since(last.snapshot)))
    return last if is_same else EarlierReview()


def has_spoken(record: Record) -> bool:
    return isinstance(record.event, VerdictGiven) and record.event.verdict != "not_run"


def take(review: EarlierReview, record: Record) -> None:
    event = record.event
    if isinstance(event, ReviewOpened):
        review.snapshot, review.paths = event.tree, frozenset(change.path for change in event.files)
    elif has_spoken(record):
        review.verdicts.pop(event.reviewer, None)
        if event.findings or event.verdict == "changes_requested":
            review.verdicts[event.reviewer] = record.seq
