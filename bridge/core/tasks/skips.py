"""How many tests a check skipped, as its runner prints it. Tests that skip themselves pass broken code."""

import re
from collections.abc import Mapping

from bridge.core.tasks.check_output import plain
from protocol.events.files import MoreSkipped

# Each runner's summary. Monorepo tools put a package's name before it, and one check may print many.
_SUMMARY = re.compile(
    "|".join(
        (
            r"\b(?:\d+ [a-z ]{1,20}, ){0,9}(?:\d+ [a-z ]{1,20}|no tests ran) in \d+\.\d+s\b",  # pytest
            r"^(?:OK|FAILED)(?: \(.*\))?$",  # unittest
            r"\bTests:? +\d+ [a-z]+\b.*(?:total|\(\d+\))$",  # Jest and Vitest
            r" \d+ (?:passing \(\w+\)|pending)$",  # Mocha
            r"[#ℹ] skipped \d+$",  # node:test
            r"\btest result: .*",  # Cargo
            r"--- (?:PASS|FAIL|SKIP): ",  # Go, with -v or -json
        )
    ),
    re.M,
)
_COUNT = re.compile(r"(\d+) (?:skipped|pending|ignored)|skipped[= ](\d+)|SKIP")
# All that `pytest -qq` prints.
_PROGRESS = re.compile(r"^([.sxXFE]+) +\[ *\d+%\]$", re.M)


def count(output: str) -> int | None:
    """None if no runner says."""
    text = plain(output)
    if summaries := _SUMMARY.findall(text):
        return sum(int(found[1] or found[2] or 1) for found in _COUNT.finditer("\n".join(summaries)))
    marks = "".join(_PROGRESS.findall(text))
    return marks.count("s") if marks else None


def risen(before: Mapping[str, int | None], after: Mapping[str, int | None]) -> tuple[MoreSkipped, ...]:
    """By the checks' labels. A check that did not run at the start, as in a review, has nothing to compare with."""
    return tuple(
        MoreSkipped(label, before=before[label], after=number)
        for label, number in after.items()
        if number and label in before and number > (before[label] or 0)
    )
