"""Gathers the facts that an order of the person's depends on, and has the core decide on both."""

from bridge.core.admission import selection
from bridge.core.admission.facts import HISTORY_EVENTS, Facts, history_of
from bridge.core.admission.intake import Admit
from bridge.core.controls import Relay
from bridge.daemon.disk import Disk
from bridge.runtime.engine import Engine
from protocol import control
from protocol.errors import Refused

# The facts are gathered again if a task ends meanwhile, which may happen a few times in a busy run.
GATHERINGS = 10


async def take(engine: Engine, disk: Disk, order: control.Order) -> object:
    for left in reversed(range(GATHERINGS)):
        is_repeat = order.key and engine.log.find(order.key)  # What is true by now must not refuse it.
        facts = Facts(0, {}) if is_repeat else await gather(engine, disk, order)
        try:
            return await engine.ask(Relay(order, Admit(order, facts)))
        except Refused as refusal:
            if refusal.code != "stale" or not left:
                raise
    raise AssertionError("the last refusal is raised")


async def gather(engine: Engine, disk: Disk, order: control.Order) -> Facts:
    while True:
        seq = engine.state.seq
        await engine.committed()
        async with engine.reader(engine.pair.log) as log:
            history = history_of(reversed([record async for record in log.select(*HISTORY_EVENTS, through=seq)]))
        if engine.state.board.last_end_seq <= seq:
            break
    inquiry = selection.inquiry_for(engine.state, order, history)
    ancestry = await disk.call(disk.ancestry, inquiry) if inquiry else None
    return Facts(seq, history, ancestry, engine.pair.command("").strip())
