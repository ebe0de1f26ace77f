"""What the events of format 1 mean in today's terms. The folds see only these, and the log keeps what it has."""

from protocol.events.base import Event
from protocol.events.runs import RunStarted
from protocol.events.tasks import ChangesRequested, ReviewVoided, TaskPassed, TaskReported, VerdictGiven

CHANGED_TYPES = frozenset({RunStarted, VerdictGiven, ReviewVoided})


def upgraded(event: Event) -> tuple[Event, ...]:
    if type(event) not in CHANGED_TYPES:
        return (event,)
    match event:
        case RunStarted(run=""):  # The process was the run, so the daemon has none to go on with.
            return ()
        case VerdictGiven(tree="", verdict="changes_requested"):  # One reviewer's word counted at once.
            return event, ChangesRequested(event.task)
        case ReviewVoided(tree=""):  # A reviewer that had edited became the builder, of work that is ready for checks.
            return event, TaskReported(event.task, event.reviewer, summary=""), TaskPassed(event.task, event.reviewer)
    return (event,)
