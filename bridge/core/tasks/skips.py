"""How many tests a check skipped, as its runner prints it. Tests that skip themselves pass broken code."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# Each runner's summary. Monorepo tools put a package's name before it, and one check may print many.
_SUMMARY = re.compile(
    "|".join(
        (
            r"\b(?:\d+ [a-z ]{1,20}, ){0,9}(?:\d+ [a-z ]{1,20}|no tests ran) in \d+\.\d+s\b",  # pytest
            r"^(?:OK|FAILED)(?: \(.*\))?$",  # unittest
            r"\bTests:? +\d+ [a-z]+\b.*(?:total|\(\d+\))$",  # Jest and Vitest
            r" \d+ (?:passing \(\w+\)|pending)$",  # Mocha
            r"[#ℹ] skipped \d+$",  # noqa: RUF001 (node:test)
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
    text = _COLOUR.sub("", output).replace("\r\n", "\n")
    if summaries := _SUMMARY.findall(text):
        return sum(int(found[1] or found[2] or 1) for found in _COUNT.finditer("\n".join(summaries)))
    marks = "".join(_PROGRESS.findall(text))
    return marks.count("s") if marks else None
