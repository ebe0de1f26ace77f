"""Folding events into the state. A fold never decides, and shrugs at an event whose subject is gone."""

# Importing them fills the table.
from bridge.core.evolve import (  # noqa: F401
    agents,
    attention,
    branches,
    budget,
    files,
    fleet,
    mail,
    outages,
    process,
    pulls,
    repairs,
    runs,
    safeguards,
    tasks,
    turns,
)
from bridge.core.evolve.costs import METERS
from bridge.core.evolve.table import FOLDS
from bridge.core.state import State
from protocol.events.base import Event
from protocol.events.upgrades import upgraded


def evolve(state: State, event: Event, at: float) -> None:
    state.seq += 1
    if at > state.at:
        state.at = at
    for meant in upgraded(event):
        if (kind := type(meant)) in METERS:
            METERS[kind](state, meant, at)
        if kind in FOLDS:
            FOLDS[kind](state, meant, at)
