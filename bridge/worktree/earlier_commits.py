"""What a builder should know of the commits under its work. Git is asked, since the person may have changed the branch.

This uses `rev-list`, since `git log` runs whatever the configuration names to verify a signature.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bridge.core.tasks.description import first_sentence
from bridge.worktree import places
from bridge.worktree.errors import TreeError, spelled
from bridge.worktree.repository import Repository
from protocol.events.tasks import EarlierCommit
from protocol.visible import clip, one_line

# Enough to reach past a night of our own commits.
READ_COMMITS = 200
# Every prompt pays for these.
SUBJECTS, LATEST_TASKS, TOLD_COMMITS, TOLD_FILES, SUBJECT_CHARACTERS = 5, 3, 6, 6, 100
BOT = re.compile(r"\bbot\b|^(?:dependabot|renovate)", re.IGNORECASE)
# The forge adds this, and a model would make one up.
PULL_REQUEST = re.compile(r" \([#!]\d+\)$")
OUR_TRAILERS = re.compile(r"^Task: (t\d+)\nBuilder: ", re.MULTILINE)


class LoggedCommit(NamedTuple):
    id: str
    author: str
    subject: str
    body: str

    @property
    def task(self) -> str:
        """Empty for one of the person's."""
        return found[1] if (found := OUR_TRAILERS.search(self.body)) else ""


def before(
    repository: Repository, base: str, after: Sequence[str]
) -> tuple[tuple[str, ...], tuple[EarlierCommit, ...]]:
    """The subjects that show the project's style, and the tasks that this one comes `after` or directly follows."""
    commits = _read(repository, READ_COMMITS, base)
    by_people = [commit for commit in commits if not (commit.task or BOT.search(commit.author))]
    subjects = [PULL_REQUEST.sub("", commit.subject) for commit in by_people or commits]
    by_task = {commit.task: commit for commit in reversed(commits)}
    wanted = [by_task[task] for task in after if task in by_task]
    latest = [commit for commit in commits[:LATEST_TASKS] if commit.task]
    chosen = list(dict.fromkeys([*wanted, *latest]))[:TOLD_COMMITS]
    return tuple(subjects[:SUBJECTS]), tuple(_told(repository, commit) for commit in chosen)


def met(repository: Repository, base: str, tip: str, conflicts: Sequence[str]) -> tuple[EarlierCommit, ...]:
    """Those since `base` that changed the files in conflict. Where a check failed instead, the latest."""
    paths = [f":(top,literal){places.from_top(repository.prefix, path)}" for path in conflicts[:READ_COMMITS]]
    try:
        commits = _read(repository, TOLD_COMMITS, f"{base}..{tip}", paths)
        commits = commits or _read(repository, LATEST_TASKS, f"{base}..{tip}")
        return tuple(_told(repository, commit, conflicts) for commit in commits)
    except TreeError:  # A partial clone may lack the trees in between, and the work can go on without this.
        return ()


def _read(repository: Repository, most: int, span: str, paths: Sequence[str] = ()) -> list[LoggedCommit]:
    """Newest first."""
    form = ("--no-merges", "--encoding=UTF-8", "--format=%x00%H%x00%an%x00%s%x00%b%x00")
    fields = repository.git.run("rev-list", f"-{most}", *form, span, "--", *paths).decode(errors="replace").split("\0")
    rows = zip(*(fields[place::5] for place in (1, 2, 3, 4)), strict=True)
    return [LoggedCommit(id, who, clip(one_line(subject), SUBJECT_CHARACTERS), body) for id, who, subject, body in rows]


def _told(repository: Repository, commit: LoggedCommit, first: Sequence[str] = ()) -> EarlierCommit:
    found = repository.git.records("diff-tree", "-r", "-z", "--root", "--name-only", "--no-commit-id", commit.id)
    paths = [spelled(places.from_project(repository.prefix, path)) for path in found]
    return EarlierCommit(
        id=commit.id,
        task=commit.task,
        title=commit.subject,
        summary=first_sentence(OUR_TRAILERS.split(commit.body)[0]),
        files=tuple(sorted(paths, key=lambda path: path not in first)[:TOLD_FILES]),
        more_files=max(0, len(paths) - TOLD_FILES),
    )
