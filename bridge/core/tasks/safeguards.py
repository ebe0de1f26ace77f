"""Work that would vanish unnamed, or land unseen: files that git hides, no change at all, and files too big to show."""

from bridge.core.state import State
from bridge.core.steps import Steps
from bridge.core.tasks.cautions import listed
from bridge.core.tasks.endings import park
from bridge.core.tasks.results import NAMED_FILES, Built, Taken
from bridge.core.tasks.state import Task
from protocol.events.safeguards import IgnoredFilesSeen
from protocol.events.tasks import TaskSentBack

# After so many turns about hidden files, new ones are only named to the reviewer and the person.
HIDDEN_RETURNS = 2
# A task that is parked for one of these goes on only on the person's word, or with other work.
DOUBTS = ("no_change", "too_big")


def note_ignored(task: Task, result: Taken) -> Steps:
    """A file that was moved aside before the checks is still hidden, until the work has one at its path."""
    known, added = task.place.ignored, result.changes.added
    directories = tuple(path for path in added if path.endswith("/"))
    moved = (path for path in known.moved if path not in added and not path.startswith(directories))
    hidden, changed = tuple(sorted({*result.hidden, *moved}))[:NAMED_FILES], result.ignored_changes[:NAMED_FILES]
    if (hidden, changed) != (known.hidden, known.changed):
        yield IgnoredFilesSeen(task.id, hidden=hidden, changed=changed, kept_in=result.kept_in if hidden else "")


def send_back_early(task: Task) -> Steps:
    """Return the work before its checks if an earlier review's findings are to be mended, or git hides files."""
    if task.step != "checking" or task.round.accepted:
        return
    if task.terms.mends and not task.counts.reworks:
        yield TaskSentBack(task.id, cause="findings")
    elif untold := untold_hidden(task):
        yield TaskSentBack(task.id, cause="hidden", paths=untold)


def untold_hidden(task: Task) -> tuple[str, ...]:
    """Only where the builder has just reported: files that came later are not its own."""
    ignored = task.place.ignored
    is_builders = task.texts.report > task.texts.review and not task.round.voided_runs
    if not is_builders or len(ignored.told) >= HIDDEN_RETURNS:
        return ()
    return tuple(path for path in ignored.hidden if not any(path in told for told in ignored.told))


def is_unseen(task: Task) -> bool:
    """What `abg review --fix` covers is the person's own work, which they know."""
    return bool(task.round.too_big) and not task.round.accepted and task.terms.kind != "fix"


def park_unseen(state: State, task: Task) -> Steps:
    text = (
        f"Task {task.id} has passed its review, but no reviewer could be shown these files, which are over 8 MiB: "
        f"{listed(task.round.too_big)}. Accept it with them, or continue to have the builder take them out."
    )
    yield from park(state, task, "too_big", text)


def park_unchanged(state: State, task: Task) -> Steps:
    text = (
        f"Task {task.id} has passed its review, but its commit would change nothing. `abg task show {task.id}` has "
        "the builder's reasons. Continue to send it back, accept it as an empty commit, or cancel it."
    )
    yield from park(state, task, "no_change", text)


def park_taken(state: State, task: Task, built: Built) -> Steps:
    """Only the person knows whether the builder's version still mends anything, or would undo their own."""
    text = (
        f"While the builder fitted task {task.id} to the new base, you took its earlier version: {task.terms.into} has "
        f"that from the commit {built.taken_by[:12]}. The new version is on {built.branch}. Accept the task as "
        "you have it, or continue to merge what the new version adds."
    )
    yield from park(state, task, "taken", text)


def send_back(state: State, task_id: str, cause: str) -> Steps:
    """The person lets a task go on that was parked for this `cause`, and has not accepted it."""
    if cause == "no_change":
        yield TaskSentBack(task_id, cause="no_change")
    elif cause == "too_big" and task_id in state.tasks:
        yield TaskSentBack(task_id, cause="too_big", paths=state.tasks[task_id].round.too_big)
