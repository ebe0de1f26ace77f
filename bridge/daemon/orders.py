"""Gathers the facts that an order of the person's depends on, and has the core decide on both."""

import anyio
from msgspec.structs import replace

from bridge.core.admission import resets, selection
from bridge.core.admission.carrying import ReopenMerged
from bridge.core.admission.facts import HISTORY_EVENTS, Facts, History, history_of
from bridge.core.admission.intake import Admit
from bridge.core.commands import Reopen
from bridge.core.controls import Relay
from bridge.core.pulls import rounds
from bridge.daemon.disk import Disk
from bridge.runtime.engine import Engine
from protocol import control
from protocol.errors import Refused

# The facts are gathered again if a task ends meanwhile, which may happen a few times in a busy run.
GATHERINGS = 10
# A branch that is being moved is where it belongs within moments.
PAUSE_SECONDS = 0.3


async def take(engine: Engine, disk: Disk, order: control.Order) -> object:
    for left in reversed(range(GATHERINGS)):
        is_repeat = order.key and engine.log.find(order.key)  # It gets its first answer, whatever the facts are now.
        try:
            facts = Facts(0, {}) if is_repeat else await gather(engine, disk, order)
            return await engine.ask(Relay(order, Admit(order, facts)))
        except Refused as refusal:
            if refusal.code != "stale" or not left:
                raise
        await anyio.sleep(PAUSE_SECONDS if order.rebase or order.drop else 0)
    raise AssertionError("the last refusal is raised")


async def gather(engine: Engine, disk: Disk, order: control.Order) -> Facts:
    seq, history = await read_history(engine)
    inquiry = selection.inquiry_for(engine.state, order, history)
    ancestry = await disk.call(disk.ancestry, inquiry) if inquiry else None
    facts = Facts(seq, history, ancestry, engine.pair.command("").strip())
    reset = resets.plan(engine.state, order, facts)
    return replace(facts, ended={task: (await engine.ended_task(task))[0] for task in (reset.tasks if reset else ())})


async def read_history(engine: Engine) -> tuple[int, History]:
    while True:
        seq = engine.state.seq
        await engine.committed()
        async with engine.reading() as log:
            history = history_of(reversed([record async for record in log.select(*HISTORY_EVENTS, through=seq)]))
        if engine.state.board.last_end_seq <= seq:
            return seq, history


async def reopen(engine: Engine, disk: Disk, request: control.ReopenTask) -> None:
    if rounds.is_in_pull(engine.state, request.task):
        await engine.ask(request)
        return
    seq, history = await read_history(engine)
    task = engine.state.tasks.get(request.task) or (await engine.ended_task(request.task))[0]
    command: Reopen | ReopenMerged = Reopen(task, request.text)
    if (known := history.get(task.id)) and known.is_merged_whole:
        ancestry = await disk.call(disk.ancestry, selection.inquiry_to_reopen(known, task))
        command = ReopenMerged(task, request.text, Facts(seq, history, ancestry))
    await engine.ask(Relay(request, command))
