"""What both the reviewer and the person must know of the work, beside its diff."""

from collections.abc import Iterable, Iterator, Sequence

from protocol.events.files import BrokenTests, ReviewOpened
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
    if review.too_big:
        yield f"These files are over 8 MiB, so no diff shows them: {listed(review.too_big)}."
    if review.empty:
        yield "The work changes no file."


def broken_tests(broken: BrokenTests) -> str:
    checks = f"check {broken.checks[0]} passes" if len(broken.checks) == 1 else f"checks {listed(broken.checks)} pass"
    return f"The old tests fail on this work: {checks} only with its changes to {listed(broken.paths)}."


def hidden(paths: Sequence[str]) -> str:
    return f"Git ignores these new source files, so they are in no review or commit: {listed(paths)}."


def ignored_changes(paths: Sequence[str]) -> str:
    return f"These ignored files were changed or deleted, which no review, commit or undo covers: {listed(paths)}."


def flaky(labels: Iterable[str]) -> Iterator[str]:
    return (f"Check {label} is flaky: it failed, and then passed on the same files." for label in labels)


def listed(paths: Sequence[str]) -> str:
    return first_few(paths, NAMED_FILES)
