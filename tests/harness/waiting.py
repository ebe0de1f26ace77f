"""Waiting for a condition, with a failure that says what was awaited and what was seen."""

import inspect
import time

DEADLINE_S = 30  # Generous: a real agent starts slowly on a loaded two-core machine.
FIRST_POLL_S, SLOWEST_POLL_S = 0.005, 0.2  # Quick for cheap conditions, gentle for those that spawn.


def wait_for(condition, what=None, *, timeout=DEADLINE_S, context=None):
    """Returns the first true value of `condition()`. `context()` is shown if there is none in time."""
    __tracebackhide__ = True
    deadline, pause = time.monotonic() + timeout, FIRST_POLL_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            seen = f"\n{context()}" if context else ""
            raise AssertionError(f"waited {timeout} s for {what or _source(condition)}; got {value!r}{seen}")
        time.sleep(pause)
        pause = min(pause * 1.5, SLOWEST_POLL_S)
    return value


def _source(condition):
    try:
        return f"`{inspect.getsource(condition).strip()}`"
    except (OSError, TypeError):
        return repr(condition)
