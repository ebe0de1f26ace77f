"""The person's word on a task that a worker holds. Home logs it, and the worker's own rules say what it does."""

from bridge.core import inbox
from bridge.core.state import Entry, State, title
from bridge.core.steps import Steps
from bridge.core.tasks.endings import unpark
from bridge.core.tasks.state import Task
from protocol import control
from protocol.events.fleet import Instruction, WorkerInstructed, WorkReturned
from protocol.events.tasks import TaskNoted


def instruct(state: State, task: str, instruction: Instruction) -> WorkerInstructed:
    return WorkerInstructed(task, state.board.fleet.leases[task].worker, instruction)


def id_on_worker(state: State, entry: Entry) -> str:
    """Empty for an entry of home's own, and once it is too late for the worker to act on it."""
    lease = state.board.fleet.leases.get(entry.task)
    if lease is None or state.tasks[entry.task].is_moving_branch:
        return ""
    return next((theirs for theirs, ours in lease.entries.items() if ours == entry.id), "")


def permit(state: State, entry: Entry, command: control.Permit) -> Steps:
    theirs = id_on_worker(state, entry)
    yield inbox.cleared(entry, "approved" if command.allow else "denied", "" if command.allow else command.text)
    verb = Instruction("approve" if command.allow else "deny", theirs, command.text, command.always)
    yield instruct(state, entry.task, verb)


def answer(state: State, entry: Entry, text: str) -> Steps:
    """Home keeps it as a note too, for whoever may have to build the task again."""
    theirs, task = id_on_worker(state, entry), state.tasks[entry.task]
    yield inbox.cleared(entry, "answered", text)
    if not task.machine:  # Its agent went on without the answer, and the work has come home.
        lease = state.board.fleet.leases[task.id]
        yield from unpark(state, task)
        yield WorkReturned(task.id, lease.worker, lease.attempt)
    asked = f"{title(entry.agent)} asked: {entry.text}\n\nMy answer: " if entry.traits.asks else ""
    yield TaskNoted(entry.task, asked + text)
    yield instruct(state, entry.task, Instruction("answer", theirs, text, cites=(state.seq,)))


def accept(state: State, task: Task) -> Steps:
    yield instruct(state, task.id, Instruction("accept"))
