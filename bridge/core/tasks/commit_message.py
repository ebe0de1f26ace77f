"""What a task's commit says. It claims only what the log shows of this very snapshot."""

from collections.abc import Sequence

from msgspec import Struct

from bridge.core.tasks.state import Task
from protocol.events.tasks import Criterion
from protocol.visible import one_line


class Credits(Struct, frozen=True):
    """`spec` is where its criteria are in the log."""

    title: str
    spec: int
    accepted: bool
    trailers: tuple[str, ...]


def credits(task: Task) -> Credits:
    """A check goes by its label, since its command may hold a password."""
    labels = [check.label for check in task.checks if check.lane != "setup"]
    checks = [f"Check: {label} ({task.proof.results.get(label, 'not run')})" for label in labels] or ["Check: none"]
    reviewers = [f"Reviewer: {member}" for member in task.proof.approvals]
    trailers = (f"Task: {task.id}", f"Builder: {task.crew.builder}", *reviewers, *checks)
    return Credits(task.spec.title, task.spec.seq, task.round.accepted, trailers)


def compose(credits: Credits, criteria: Sequence[Criterion]) -> str:
    lines = [one_line(credits.title), ""]
    if criteria:
        lines += ["Criteria:", *(f"- {criterion.id}: {one_line(criterion.text)}" for criterion in criteria), ""]
    if credits.accepted:
        lines += ["The person accepted this work as it is, in place of a review.", ""]
    return "\n".join([*lines, *credits.trailers])
