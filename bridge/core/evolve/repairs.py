"""The fold for a salvaged log."""

from bridge.core.evolve.table import folds
from bridge.core.state import State
from protocol.events.repairs import LogSalvaged


@folds(LogSalvaged)
def salvaged(state: State, event: LogSalvaged, at: float) -> None:
    state.counts.messages += event.skipped_ids
    state.counts.entries += event.skipped_ids
    state.counts.tasks += event.skipped_ids
