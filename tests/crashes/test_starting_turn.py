"""A moment that only a long storm hits on the real app-server, pinned here on a stand-in for its history."""

from types import SimpleNamespace

import anyio
import pytest

from bridge.agents.codex.threads import Threads
from bridge.agents.port import Port
from bridge.core.commands import Bind, ServerUp
from bridge.runtime.engine import Engine
from protocol import codex
from protocol.events.turns import TurnEnded
from store.pairs import pair_at, register


@pytest.mark.parametrize(
    ("completed_at", "new_server", "endings"), [(None, False, []), (None, True, ["cut"]), (2, False, ["interrupted"])]
)
def test_a_turn_that_history_shows_with_no_end_may_be_starting(tmp_path, completed_at, new_server, endings):
    register(pair := pair_at(str(tmp_path), "main", str(tmp_path)))

    async def call(request):
        turn = codex.Turn("1", "interrupted", started_at=1, completed_at=completed_at)
        pages = {"thread/turns/list": codex.TurnsPage([turn]), "thread/items/list": codex.ItemsPage([])}
        return pages.get(request.method) or codex.ThreadResult(codex.Thread("thread"))

    async def reconcile():
        engine = Engine(pair)
        await engine.ask(Bind("codex", "thread"))
        if new_server:
            await engine.ask(ServerUp("codex", 0, "", ""))
        threads = Threads(Port(engine, "codex"), SimpleNamespace(call=call))
        await threads.reconcile("thread")
        await engine.committed()
        with engine.log as log:
            return [record.event.status for record in log.select(TurnEnded)]

    assert anyio.run(reconcile) == endings
