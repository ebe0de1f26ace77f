"""A task that has ended, and so is no longer in the state."""

from bridge.core.tasks.state import Task
from bridge.runtime.replay import replay
from protocol.errors import Refused
from protocol.events.tasks import TaskEnded
from store.pairs import Pair
from store.reader import Log


def ended_task(pair: Pair, task_id: str) -> tuple[Task, TaskEnded]:
    """The task as it was just before its last end, and that end. It blocks, on a connection of its own."""
    with Log(pair.log) as log:
        end = next((end for end in log.select(TaskEnded, newest_first=True) if end.event.task == task_id), None)
        if end and (task := replay(log, end.seq - 1).tasks.get(task_id)):
            return task, end.event
    raise Refused("unknown_task", f"There is no task {task_id!r}: `{pair.command('task list')}` shows their ids.")
