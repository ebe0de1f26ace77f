"""The two `--json` queries that scripts and status bars call all day."""

import time

from bridge.runtime.replay import replay, state_of
from cli.arguments import selection
from cli.terminal import output
from store.reader import Log


def print_status() -> int:
    from bridge.views.status import status

    pair = selection.pair()
    output.emit_json(status(pair, state_of(pair)))
    return 0


def print_budget(at: float | None = None) -> int:
    from bridge.views.budget import snapshot
    from bridge.views.forecast import of_open_tasks

    pair = selection.existing_pair()
    with Log(pair.log) as log:
        state = replay(log) if at is None else replay(log, until=at)
    now = time.time() if at is None else at
    budget, forecast = snapshot(state.ledger, now), of_open_tasks(state, now)
    output.emit_json({"ok": True, "pairId": pair.id, "budget": budget, "forecast": forecast})
    return 0
