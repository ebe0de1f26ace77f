"""What a bundle cannot carry, and what a worker must be told of a project. Every call blocks."""

import os
import tempfile

from bridge.fleet import records
from bridge.worktree import includes
from bridge.worktree.errors import TreeError, listed, spelled
from bridge.worktree.repository import LFS, Repository
from protocol.visible import one_line
from store.pairs import Pair

# Enough to tell that a worker's owner has put the files there.
NAMED_INCLUDES = 20
ELSEWHERE = "To use another machine, run it all there with `--on HOST`."


def obstacle(dir: str) -> str:
    """Why this project's tasks cannot go to workers, with the remedy. Empty if they can."""
    try:
        _check(Repository(dir, tempfile.gettempdir()))
    except TreeError as error:
        return str(error)
    return ""


def _check(repository: Repository) -> None:
    git = repository.git
    if submodules := git.submodules("HEAD"):
        raise TreeError(f"Workers get no submodule, and this project has {listed(submodules)}. {ELSEWHERE}")
    if large := [path for path, name in git.filters(git.paths("HEAD")).items() if name == LFS]:
        raise TreeError(f"Workers get no LFS file, and this project has {listed(large)}. {ELSEWHERE}")
    if repository.is_partial_clone:
        raise TreeError("A partial clone lacks files that workers need. Clone it without --filter; --depth will do.")


def describe(pair: Pair) -> records.Project:
    """Raises Refused if there is an obstacle."""
    _check(repository := Repository(pair.cwd, pair.dir))
    identity = repository.identity()
    needed = sorted(includes.to_copy(repository.top, repository.prefix), key=lambda path: (len(path), path))
    return records.Project(
        id=records.project_id(pair),
        name=one_line(os.path.basename(repository.top)),
        prefix=repository.prefix,
        algorithm=repository.algorithm,
        author=(one_line(identity["GIT_AUTHOR_NAME"]), one_line(identity["GIT_AUTHOR_EMAIL"])),
        included=tuple(path for path in needed[:NAMED_INCLUDES] if path == one_line(spelled(path))),
    )
