"""What is no longer in the daemon's state, read back from the log while the loop goes on."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from bridge.core.state import State
from bridge.core.tasks.state import Task
from bridge.runtime import replay
from protocol.errors import Refused
from protocol.events.tasks import TaskEnded
from store.async_reader import AsyncLog, reading
from store.pairs import Pair

Reader = Callable[[str], AbstractAsyncContextManager[AsyncLog]]


async def state_after(log: AsyncLog, seq: int) -> State:
    snapshot = await log.snapshot(replay.code_mark(), seq)
    state = replay.first_usable([snapshot] if snapshot else [])
    async for rows in log.chunks("seq > ? AND seq <= ? ORDER BY seq", state.seq, seq):
        replay.fold_rows(state, rows, log.path)
    return state


async def ended_task(pair: Pair, task_id: str, reader: Reader = reading) -> tuple[Task, TaskEnded]:
    """The task as it was just before its last end, and that end."""
    async with reader(pair.log) as log:
        end = await anext((end async for end in log.select(TaskEnded) if end.event.task == task_id), None)
        if end and (task := (await state_after(log, end.seq - 1)).tasks.get(task_id)):
            return task, end.event
    raise Refused("unknown_task", f"There is no task {task_id!r}: `{pair.command('task list')}` shows their ids.")
