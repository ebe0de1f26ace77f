"""The fold for a salvaged log."""

from bridge.core.evolve.table import folds
from bridge.core.state import State
from protocol.events.repairs import LogSalvaged


@folds(LogSalvaged)
def salvaged(state: State, event: LogSalvaged, at: float) -> None:
    state.message_count += event.skipped_ids
    state.concern_count += event.skipped_ids
    state.task_count += event.skipped_ids
