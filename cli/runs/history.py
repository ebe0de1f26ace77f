"""What became of earlier tasks, so that the same command again builds only what is missing."""

from typing import NamedTuple

from bridge.core.state import State
from bridge.worktree.repository import Repository
from protocol import control
from protocol.events.tasks import Criterion, SpecReplaced, TaskAdded, TaskEnded
from protocol.text import digest_of
from store.reader import Log


class Ended(NamedTuple):
    name: str
    title: str
    criteria: tuple[Criterion, ...]
    digest: str
    end: TaskEnded

    def is_of(self, item: control.Item) -> bool:
        """An edited spec is the same spec. One with another title and other criteria only has its file's name."""
        if not item.name:
            return self.digest == digest_of(item.spec)
        return self.name == item.name and (self.title == item.title or self.criteria == item.criteria)

    def is_in(self, repository: Repository, start: str) -> bool:
        """Whether a worktree that starts from this commit has its work."""
        commit = self.end.commit and repository.resolve(self.end.commit)
        return bool(commit) and repository.merge_base(start, self.end.commit) == commit


def ended_tasks(log: Log, state: State) -> dict[str, Ended]:
    """By id, the last to end first."""
    specs: dict[str, tuple[str, tuple[Criterion, ...], str]] = {}
    names: dict[str, str] = {}
    ends: dict[str, TaskEnded] = {}
    for record in log.select(TaskAdded, SpecReplaced, TaskEnded, through=state.seq):
        event = record.event
        if isinstance(event, TaskEnded):
            ends.pop(event.task, None)
            ends[event.task] = event
            continue
        specs[event.task] = (event.title, event.criteria, digest_of(event.spec))
        if isinstance(event, TaskAdded):
            names[event.task] = event.name
    return {task: Ended(names[task], *specs[task], ends[task]) for task in reversed(ends) if task not in state.tasks}
