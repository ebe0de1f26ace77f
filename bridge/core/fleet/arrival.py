"""A delivered commit becomes a task's work at home, if home's own log shows that it was proven."""

from bridge.core import inbox
from bridge.core.fleet.home import take_back
from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks.results import Prepared
from bridge.core.tasks.state import Task
from protocol.events.fleet import WorkReceived


def receive(state: State, task: Task, laid: Prepared) -> Steps:
    lease = state.board.fleet.leases[task.id]
    if laid.base not in lease.bases:  # It would bring a history that nobody has seen.
        yield from take_back(state, task, "refused", "Its commit is not on top of one that it was given.")
    elif not (task.is_proven or task.round.accepted):
        yield from take_back(state, task, "refused", "Its events do not show that its work was checked and approved.")
    else:
        entries = (state.inbox[ours] for ours in lease.entries.values() if ours in state.inbox)
        yield from [inbox.cleared(entry, "settled") for entry in entries if entry.kind not in ("question", "worker")]
        yield WorkReceived(
            task=task.id,
            worker=lease.worker,
            attempt=lease.attempt,
            commit=task.delivered,
            cwd=laid.cwd,
            base=laid.base or "",
            start=laid.start,
            snapshot=laid.snapshot,
        )
