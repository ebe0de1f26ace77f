"""What the person had before them. A control that names it is refused once that has gone or changed."""

from bridge.core.actions import task_id_of
from bridge.core.state import Entry, State
from bridge.core.tasks.state import Task
from protocol.errors import Refused
from protocol.text import digest_of


def of_task(task: Task) -> str:
    return f"{task.id}:{digest_of(task.spec.digest + task.proof.snapshot)}"


def of_entry(state: State, entry: Entry) -> str:
    """A salvaged log may give an id out again. Where work can be accepted, the entry stands for those very files."""
    task = state.tasks.get(task_id_of(state, entry)) if "accept" in entry.traits.verbs else None
    return f"{entry.id}:{digest_of(f'{entry.since} {entry.kind} {task and of_task(task)} {entry.text}')}"


def check(state: State, shown: str) -> None:
    name = shown.partition(":")[0]
    entry, task = state.inbox.get(name) or state.holds.get(name), state.tasks.get(name)
    present = of_entry(state, entry) if entry else of_task(task) if task else ""
    if not present:
        raise Refused("settled", f"{name} was settled meanwhile, so nothing was done.")
    if present != shown:
        raise Refused("changed", f"{name} has changed since it was shown, so nothing was done. Read it again.")
