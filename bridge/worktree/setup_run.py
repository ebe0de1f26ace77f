"""One run of a set-up in a task's worktree, and which of its changes are work. Every call blocks."""

from bridge.core.tasks.jobs import RunCheck, RunOldTests, TryCheck
from bridge.worktree.manifests import is_manifest
from bridge.worktree.task_files import TaskFiles
from protocol.events.files import COMMAND

CheckJob = RunCheck | TryCheck | RunOldTests


class SetupRun:
    """Made as the set-up begins."""

    def __init__(self, files: TaskFiles, job: CheckJob) -> None:
        self.files, self.setups = files, files.trees.setups(files.tree)
        self.purpose = job.purpose if isinstance(job, RunCheck) else "proof" if isinstance(job, RunOldTests) else ""
        self.is_agents_own = job.check.label == COMMAND
        if self.is_agents_own:
            self.setups.adopt_manifests()
        self.made = files.trees.made(files.tree)
        self.began = self.setups.begin(files.take().id, resumes=self.purpose == "setup")

    def end(self, passed: bool) -> None:
        self.files.trees.note_setup(self.files.tree, self.made)
        self.setups.end(self.began, self.files.take().id, hides=self.hides, installed=passed and not self.is_agents_own)

    def hides(self, path: str, was_hidden: bool) -> bool:
        """On the builder's files, a lock file follows the work. And an agent that asks may be writing meanwhile."""
        return self.purpose == "setup" or (self.purpose == "proof" and was_hidden and not is_manifest(path))
