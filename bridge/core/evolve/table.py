"""The table of folds, one for each event type that changes the state."""

from collections.abc import Callable
from typing import Any, TypeVar

from bridge.core.state import State

Fold = TypeVar("Fold", bound=Callable[[State, Any, float], None])

FOLDS: dict[type, Callable[[State, Any, float], None]] = {}


def folds(*kinds: type) -> Callable[[Fold], Fold]:
    def register(fold: Fold) -> Fold:
        FOLDS.update(dict.fromkeys(kinds, fold))
        return fold

    return register
