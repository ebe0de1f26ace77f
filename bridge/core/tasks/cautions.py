"""What both the reviewer and the person must know of the work, beside its diff."""

from collections.abc import Iterable, Iterator, Sequence

from protocol.events.files import ReviewOpened
from protocol.visible import first_few

NAMED_FILES = 20


def of(review: ReviewOpened) -> Iterator[str]:
    for rise in review.more_skipped:
        before = "with no count from" if rise.before is None else f"up from {rise.before}"
        tests = "test" if rise.after == 1 else "tests"
        yield f"Check {rise.label} now skips {rise.after} {tests}, {before} before the work."
    if review.packages:
        yield f"The work adds dependencies: {listed(review.packages)}."
    if outside := [change.path for change in review.files if change.path.startswith("../")]:
        yield f"The work changes files outside the project's directory: {listed(outside)}."
    if review.withheld:
        yield f"These files may hold secrets, and are left out of the review and any commit: {listed(review.withheld)}."
    if review.exposed:
        yield f"Git no longer ignores these private files, so `git add` would take them: {listed(review.exposed)}."


def flaky(labels: Iterable[str]) -> Iterator[str]:
    return (f"Check {label} is flaky: it failed, and then passed on the same files." for label in labels)


def listed(paths: Sequence[str]) -> str:
    return first_few(paths, NAMED_FILES)
