"""The tasks' own branches, once the person has taken their work."""

from bridge.views.task_view import TaskView
from bridge.worktree import refs
from bridge.worktree.errors import TreeError
from bridge.worktree.task_work import TaskWork
from protocol.events.files import MergeBegan
from store.reader import Log


def find(log: Log, work: TaskWork, views: list[TaskView]) -> dict[str, TaskView]:
    """By name. One on which the person has committed is theirs, and so is one that is checked out or merged into."""
    ended, made = {view.id: view for view in views if view.commit}, [record.event for record in log.select(MergeBegan)]
    shared = {view.into for view in views if not view.outcome}
    if not made:
        return {}
    try:
        repository = work.trees.repository
        there = set(repository.branches()) - shared
        ours = (each for each in made if each.task in ended and each.branch in there)
        untouched = {each.branch: ended[each.task] for each in ours if work.tip(each.branch) == each.commit}
        return {
            name: v for name, v in untouched.items() if work.place_of(v) == "taken" and not repository.checked_out(name)
        }
    except TreeError:
        return {}


def remove(work: TaskWork, name: str, view: TaskView) -> bool:
    """The merged commit stays, since a squash of it is recognised by it."""
    repository, tip = work.trees.repository, work.tip(name)
    assert tip and view.commit
    refs.hold(repository, view.commit)
    return repository.delete_ref(f"refs/heads/{name}", tip)
