"""Where a command runs."""

import functools
import os
from dataclasses import dataclass

from bridge.sandbox import git_settings
from bridge.sandbox.policy import is_within
from store.pairs import Pair, make_work_dir, top_of


@dataclass(frozen=True)
class Site:
    """`dir` is the pair's project, or the same place in one of its worktrees. `temp` is the command's own.

    The commands that judge a `merge` have caches apart, which no code has written that was not reviewed.
    """

    pair: Pair
    dir: str
    temp: str
    merge: bool = False

    @property
    def in_worktree(self) -> bool:
        return self.dir != self.pair.cwd

    @functools.cached_property
    def checkout(self) -> str:
        return top_of(self.pair.cwd)

    @functools.cached_property
    def top(self) -> str:
        """Not found by its `.git`, which an agent could have moved."""
        return os.path.normpath(os.path.join(self.dir, os.path.relpath(self.checkout, self.pair.cwd)))

    @property
    def repository(self) -> str:
        """The directory that all its work trees share."""
        return os.path.normpath(git_settings.directories(self.checkout)[1])

    @property
    def set_aside(self) -> list[str]:
        """Where the bridge puts what a worktree's builder may want back: ignored files, and the sides of a conflict."""
        parent, name = os.path.split(self.top)
        return [path for path in [os.path.join(parent, f".{name}", "tmp")] if self.in_worktree and os.path.isdir(path)]

    @property
    def stands_for_checkout(self) -> bool:
        """Not where the home directory is itself a repository: all the person's programs lie in that."""
        return self.in_worktree and not is_within(os.path.realpath(os.path.expanduser("~")), self.checkout)

    @functools.cached_property
    def caches(self) -> str:
        return os.path.join(os.path.realpath(make_work_dir(self.pair)), "caches", "merges" if self.merge else "tasks")

    @property
    def tool_settings(self) -> str:
        """For copies of the person's, less their logins."""
        return os.path.join(os.path.dirname(self.caches), "settings")

    def turned(self, path: str) -> str:
        """A path that leads into the checkout, as the same place in the worktree."""
        real = os.path.realpath(path)
        is_inside = self.stands_for_checkout and os.path.isabs(path) and is_within(real, self.checkout)
        return self.top + real.removeprefix(self.checkout) if is_inside else path
