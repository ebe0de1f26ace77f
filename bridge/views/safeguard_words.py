"""What the person is told of a task's old tests, and of files that are in none of its snapshots."""

from collections.abc import Iterator

from bridge.core.state import title
from bridge.core.tasks import cautions
from bridge.views.phrases import listed
from bridge.views.task_view import TaskView
from protocol.events.files import GuardedChange
from protocol.visible import clip

NOTE_CHARACTERS = 300


def broken_tests(view: TaskView) -> str:
    """With what the reviewers made of each change. Empty unless the old tests fail on the reviewed work."""
    is_reviewed = view.snapshot == view.tree or view.outcome == "approved"  # It may have been carried since.
    if not (broken := view.broken_tests) or not is_reviewed:
        return ""
    judged = {
        result.id: f" {title(verdict.reviewer)} {'accepts' if result.passed else 'rejects'} the change to {result.id}: "
        f"{clip(' '.join(result.note.split()), NOTE_CHARACTERS).rstrip('.')}."
        for verdict in view.verdicts
        for result in verdict.results
        if verdict.round == view.round and result.id in broken.paths
    }
    unjudged = [path for path in broken.paths if path not in judged]
    rest = f" No reviewer has judged {listed(unjudged)}." if unjudged else ""
    return f"{cautions.broken_tests(broken)}{''.join(judged.values())}{rest}"


def unproven(view: TaskView) -> list[GuardedChange]:
    """The changes to tests that the old ones have neither cleared nor shown to matter."""
    named = view.broken_tests.paths if view.broken_tests and broken_tests(view) else ()
    return [change for change in view.guarded if change.path not in named]


def unseen_files(view: TaskView) -> Iterator[str]:
    where = f" `abg task show {view.id}` says where they are kept." if view.kept_in else ""
    if view.hidden_files:
        yield cautions.hidden(view.hidden_files) + where
    if view.ignored_changes:
        yield cautions.ignored_changes(view.ignored_changes)
